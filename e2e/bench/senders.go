package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
	"golang.org/x/sync/errgroup"
)

const (
	idBytes = 8
	// maxFailuresInARow is where a sender gives up on a broker.
	maxFailuresInARow = 20
)

// lastMessageID numbers every attempt to send, so that no message can pass for one of another run.
var lastMessageID atomic.Uint64

// newMessage makes a body of a new id and a window on noise that the id chooses.
func newMessage() (id uint64, body []byte) {
	id = lastMessageID.Add(1)
	return id, appendBody(make([]byte, 0, valueBytes), id)
}

func appendBody(buffer []byte, id uint64) []byte {
	return append(binary.BigEndian.AppendUint64(buffer, id), noiseOf(id)...)
}

func noiseOf(id uint64) []byte { return noise[id*1031%mib:][:valueBytes-idBytes] }

// A receipt is an acknowledged send.
type receipt struct {
	id     uint64
	queue  int
	offset int64
}

// sent is what came of some sends. A failed one may have been stored all the same.
type sent struct {
	receipts []receipt
	failed   []uint64
}

func (s *sent) add(more sent) {
	s.receipts, s.failed = append(s.receipts, more.receipts...), append(s.failed, more.failed...)
}

// senders are rocketmq-client-go's producers, with a connection each, for one topic.
type senders struct {
	topic     string
	watch     *stopwatch
	producers []rocketmq.Producer
}

// withSenders starts the producers and calls use. They do not retry, so that every failure is counted.
func (s server) withSenders(topic string, watch *stopwatch, use func(*senders) error) (err error) {
	rlog.SetLogLevel("fatal")
	all := &senders{topic: topic, watch: watch}
	defer func() {
		for _, p := range all.producers {
			err = errors.Join(err, p.Shutdown())
		}
	}()
	for i := range loadProducers {
		p, err := rocketmq.NewProducer(producer.WithGroupName(benchGroup), producer.WithRetry(0),
			producer.WithNsResolver(primitive.NewPassthroughResolver([]string{s.nameServer})),
			producer.WithInstanceName(fmt.Sprint(topic, "-", i)))
		if err == nil {
			err = p.Start()
		}
		if err != nil {
			return err
		}
		all.producers = append(all.producers, p)
	}
	return use(all)
}

// prime gets the routes and opens the connections. Each producer's first send goes alone: the client fails
// those that start while it stores a topic's first route.
func (s *senders) prime(ctx context.Context) (all sent, err error) {
	for _, p := range s.producers {
		if err := s.sendOne(ctx, p, &all); err != nil {
			return sent{}, err
		}
	}
	return all, nil
}

// send has that many goroutines each send a message, and wait for its answer, for as long as more says so.
func (s *senders) send(parent context.Context, goroutines int, more func() bool) (all sent, err error) {
	group, ctx := errgroup.WithContext(parent)
	each := make([]sent, goroutines)
	for i := range each {
		group.Go(func() error {
			for more() {
				if err := s.sendOne(ctx, s.producers[i%len(s.producers)], &each[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err = group.Wait()
	for _, one := range each {
		all.add(one)
	}
	return all, err
}

// sendOne tries new messages until one is acknowledged. Its latency includes the failures.
func (s *senders) sendOne(ctx context.Context, p rocketmq.Producer, into *sent) (err error) {
	due := s.watch.due()
	for range maxFailuresInARow {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		id, body := newMessage()
		s.watch.sending(id, due)
		message := primitive.NewMessage(s.topic, body)
		var result *primitive.SendResult
		if result, err = p.SendSync(ctx, message); err == nil && result.Status != primitive.SendOK {
			err = fmt.Errorf("the status is %d", result.Status)
		}
		if err == nil {
			into.receipts = append(into.receipts, receipt{id, result.MessageQueue.QueueId, result.QueueOffset})
			return nil
		}
		into.failed = append(into.failed, id)
	}
	return fmt.Errorf("%d sends in a row failed: %w", maxFailuresInARow, err)
}

// during and times are limits for [senders.send] and a [flow].
func during(duration time.Duration) func() bool {
	deadline := time.Now().Add(duration)
	return func() bool { return time.Now().Before(deadline) }
}

func times(count int) func() bool {
	var begun atomic.Int64
	return func() bool { return begun.Add(1) <= int64(count) }
}
