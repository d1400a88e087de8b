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
	watch  *stopwatch
	next   []int64 // by queue

	mutex sync.Mutex
	// unclaimed has the messages that no receipt accounts for yet. One may come before its sender has the answer.
	unclaimed map[uint64]arrival
	possible  map[uint64]bool
	progress  atomic.Int64
	claiming  atomic.Bool
}

type arrival struct {
	queue  int
	offset int64
	at     time.Time
}

var errWorkDone = errors.New("the work is done")

func (s server) newAudit(topic string, queues int, timers bool) *audit {
	return &audit{
		server: s, topic: topic, timers: timers, next: make([]int64, queues),
		unclaimed: map[uint64]arrival{}, possible: map[uint64]bool{},
	}
}

// await reads on until these messages have come too, and returns when each one did.
func (a *audit) await(ctx context.Context, all sent) (arrivals []time.Time, err error) {
	err = a.readDuring(ctx, func(ctx context.Context) (err error) {
		arrivals, err = a.claim(ctx, all)
		return err
	})
	return arrivals, err
}

// readDuring reads while work runs, which must claim all that it sends.
func (a *audit) readDuring(parent context.Context, work func(context.Context) error) error {
	watched, stop := watch(parent, &a.progress)
	defer stop(nil)
	group, ctx := errgroup.WithContext(watched)
	group.Go(func() error { return a.readQueues(ctx, true) })
	group.Go(func() error {
		if err := work(ctx); err != nil {
			return err
		}
		return errWorkDone
	})
	err := group.Wait()
	if errors.Is(err, errWorkDone) {
		// A copy may lie beyond the last that was claimed.
		err = errors.Join(a.readQueues(watched, false), a.checkRest())
	}
	if err != nil {
		return fmt.Errorf("while reading %s: %w", a.topic, errors.Join(err, context.Cause(watched)))
	}
	return nil
}

// readQueues reads until ctx ends if it is to wait, and else to the end of each queue.
func (a *audit) readQueues(parent context.Context, wait bool) error {
	group, ctx := errgroup.WithContext(parent)
	for queue := range a.next {
		group.Go(func() error {
			return withRemoting(ctx, a.server.broker, func(c *remotingConn) error {
				if wait && !a.timers {
					// A long poll that just misses a queue's last message sleeps for up to 5 s in RocketMQ. That is no part of its rate.
					c.overdue = a.claiming.Load
				}
				for {
					messages, err := c.pull(a.topic, queue, a.next[queue], wait)
					if err != nil || len(messages) == 0 && !wait {
						return err
					}
					if err := a.take(queue, messages); err != nil {
						return fmt.Errorf("offset %d of queue %d: %w", a.next[queue], queue, err)
					}
				}
			})
		})
	}
	return group.Wait()
}

func (a *audit) take(queue int, messages []remoting.Message) error {
	now := time.Now()
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, m := range messages {
		if m.QueueOffset != a.next[queue] || len(m.Body) != valueBytes {
			return fmt.Errorf("got %d bytes of offset %d", len(m.Body), m.QueueOffset)
		}
		id := binary.BigEndian.Uint64(m.Body)
		if _, twice := a.unclaimed[id]; twice {
			return fmt.Errorf("message %d is a copy", id)
		}
		if !bytes.Equal(m.Body[idBytes:], noiseOf(id)) {
			return fmt.Errorf("message %d has another body", id)
		}
		a.watch.received(id)
		a.unclaimed[id] = arrival{queue, m.QueueOffset, now}
		a.next[queue]++
		a.progress.Add(1)
	}
	return nil
}

// claim waits until each acknowledged message has been read where its receipt says, and returns when that was.
func (a *audit) claim(ctx context.Context, all sent) ([]time.Time, error) {
	a.claiming.Store(true)
	defer a.claiming.Store(false)
	for _, id := range all.failed {
		a.possible[id] = true
	}
	arrivals := make([]time.Time, 0, len(all.receipts))
	for _, r := range all.receipts {
		came, found := a.remove(r.id)
		for ; !found; came, found = a.remove(r.id) {
			if sleep(ctx, time.Millisecond) != nil {
				return nil, fmt.Errorf("message %d has not come", r.id)
			}
		}
		if !a.timers && (r.queue != came.queue || r.offset != came.offset) {
			return nil, fmt.Errorf("message %d was acknowledged at offset %d of queue %d, and is at %d of %d",
				r.id, r.offset, r.queue, came.offset, came.queue)
		}
		arrivals = append(arrivals, came.at)
	}
	return arrivals, nil
}

func (a *audit) remove(id uint64) (arrival, bool) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	came, found := a.unclaimed[id]
	delete(a.unclaimed, id)
	return came, found
}

// checkRest is for when nothing reads any more.
func (a *audit) checkRest() error {
	for id := range a.unclaimed {
		if !a.possible[id] {
			return fmt.Errorf("message %d is a copy, or should not be here", id)
		}
	}
	return nil
}
