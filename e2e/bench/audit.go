package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"tercet/node/remoting"
)

// An audit reads a RocketMQ topic from its start. It must hold each acknowledged message once, each failed one
// at most once, and nothing else.
type audit struct {
	server server
	topic  string
	// timers have no offset until they are released, so their receipts name none.
	timers bool
	next   []int64 // by queue

	mutex    sync.Mutex
	awaited  map[uint64]receipt
	possible map[uint64]bool
	arrivals []time.Time // of the acknowledged messages
	progress atomic.Int64
}

var errAllArrived = errors.New("every message has arrived")

func (s server) newAudit(topic string, queues int, timers bool) *audit {
	return &audit{
		server: s, topic: topic, timers: timers, next: make([]int64, queues),
		awaited: map[uint64]receipt{}, possible: map[uint64]bool{},
	}
}

// await reads on until these messages have come too, and returns when each one did.
func (a *audit) await(parent context.Context, all sent) ([]time.Time, error) {
	a.arrivals = make([]time.Time, 0, len(all.receipts))
	for _, r := range all.receipts {
		a.awaited[r.id] = r
	}
	for _, id := range all.failed {
		a.possible[id] = true
	}
	ctx, stop := watch(parent, &a.progress)
	defer stop(nil)
	err := a.readQueues(ctx, true)
	if errors.Is(err, errAllArrived) {
		err = a.readQueues(ctx, false) // a copy may lie beyond the last that was awaited
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s back: %w", a.topic, errors.Join(err, context.Cause(ctx)))
	}
	return a.arrivals, nil
}

// readQueues reads until every message has arrived if it is to wait, and else to the end of each queue.
func (a *audit) readQueues(parent context.Context, wait bool) error {
	group, ctx := errgroup.WithContext(parent)
	for queue := range a.next {
		group.Go(func() error {
			return withRemoting(ctx, a.server.brokerAddress(), func(c *remotingConn) error {
				for {
					messages, err := c.pull(a.topic, queue, a.next[queue], wait)
					if err != nil || len(messages) == 0 && !wait {
						return err
					}
					complete, err := a.take(queue, messages)
					if err != nil {
						return fmt.Errorf("offset %d of queue %d: %w", a.next[queue], queue, err)
					}
					if complete && wait {
						return errAllArrived
					}
				}
			})
		})
	}
	return group.Wait()
}

func (a *audit) take(queue int, messages []remoting.Message) (complete bool, err error) {
	now := time.Now()
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, m := range messages {
		if m.QueueOffset != a.next[queue] || len(m.Body) != valueBytes {
			return false, fmt.Errorf("got %d bytes of offset %d", len(m.Body), m.QueueOffset)
		}
		id := binary.BigEndian.Uint64(m.Body)
		r, acknowledged := a.awaited[id]
		switch {
		case !acknowledged && !a.possible[id]:
			return false, fmt.Errorf("message %d is a copy, or should not be here", id)
		case !bytes.Equal(m.Body[idBytes:], noiseOf(id)):
			return false, fmt.Errorf("message %d has another body", id)
		case acknowledged && !a.timers && (r.queue != queue || r.offset != m.QueueOffset):
			return false, fmt.Errorf("message %d was acknowledged at offset %d of queue %d", id, r.offset, r.queue)
		case acknowledged:
			a.arrivals = append(a.arrivals, now)
		}
		delete(a.awaited, id)
		delete(a.possible, id)
		a.next[queue]++
		a.progress.Add(1)
	}
	return len(a.awaited) == 0, nil
}
