package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"tercet/e2e/cluster"
)

const (
	usualBodyBytes, largestBodyBytes = 1 << 10, 10 << 20
	serialBytes                      = 8
	// fillerStarts is how many places a body's filler may start at.
	fillerStarts = 1 << 20
)

var filler = sync.OnceValue(func() []byte {
	random := make([]byte, fillerStarts+largestBodyBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // never fails
	return random
})

// A strand is one sender's numbered messages, dealt out in turn to lanes: partitions or queues. It checks every
// byte and each lane's order, and knows how many acknowledged messages have yet to arrive.
type strand struct {
	name        string
	lanes, size int
	// aheadBytes is what a sender of AMQP or RocketMQ has under way at most, and what an AMQP consumer holds.
	aheadBytes int
	// copies get the same messages, and have receivers of their own.
	copies []*strand

	sent, acked, refused, received atomic.Int64

	mutex   sync.Mutex
	states  []uint8 // by serial
	lowest  []int64 // the serial that may come next, by lane
	missing int
}

const stateAcked, stateReceived = 1, 2

func newStrand(name string, lanes, size int) *strand {
	return &strand{name: name, lanes: lanes, size: size, aheadBytes: 1 << 20, lowest: make([]int64, lanes)}
}

func (s *strand) fillerOf(serial int64) []byte {
	return filler()[serial*1031%fillerStarts:][:s.size-serialBytes]
}

func (s *strand) window() int { return max(s.aheadBytes/s.size, 2) }

func (s *strand) nextSerial() int64 {
	for _, other := range s.copies {
		other.nextSerial()
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.states = append(s.states, 0)
	return s.sent.Add(1) - 1
}

func (s *strand) next() (serial int64, lane int, body []byte) {
	serial = s.nextSerial()
	body = binary.BigEndian.AppendUint64(make([]byte, 0, s.size), uint64(serial))
	return serial, int(serial) % s.lanes, append(body, s.fillerOf(serial)...)
}

// answered notes the broker's answer. A refused message may arrive all the same.
func (s *strand) answered(serial int64, stored bool) {
	for _, other := range s.copies {
		other.answered(serial, stored)
	}
	if !stored {
		s.refused.Add(1)
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.acked.Add(1)
	if s.states[serial] |= stateAcked; s.states[serial] == stateAcked {
		s.missing++
	}
}

// arrived checks a message. Only one that is marked as redelivered may come twice, or out of order.
func (s *strand) arrived(lane int, body []byte, redelivered bool) error {
	if len(body) != s.size {
		return fmt.Errorf("a message has %d bytes, and not %d", len(body), s.size)
	}
	serial := int64(binary.BigEndian.Uint64(body))
	if serial < 0 || serial >= s.sent.Load() || int(serial)%s.lanes != lane {
		return fmt.Errorf("message %d was never sent to lane %d", serial, lane)
	}
	if !bytes.Equal(body[serialBytes:], s.fillerOf(serial)) {
		return fmt.Errorf("message %d has another body", serial)
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if serial < s.lowest[lane] && !redelivered {
		return fmt.Errorf("message %d came after message %d", serial, s.lowest[lane]-1)
	}
	s.lowest[lane] = max(s.lowest[lane], serial+1)
	if s.states[serial] == stateAcked {
		s.missing--
	}
	s.states[serial] |= stateReceived
	s.received.Add(1)
	return nil
}

func (s *strand) awaited() int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.missing
}

// A carrier takes a strand through one protocol.
type carrier interface {
	tally() *strand
	create(ctx context.Context) error
	remove(ctx context.Context) error
	// send goes on for as long as more says so, and then waits for every answer.
	send(ctx context.Context, more func() bool) error
	// receive goes on until ctx ends or a message is wrong.
	receive(ctx context.Context) error
}

func (s *strand) tally() *strand { return s }

// receiveDuring receives while work runs, and then until every acknowledged message has arrived.
func receiveDuring(parent context.Context, c carrier, work func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(parent)
	var receiver errgroup.Group
	defer func() { stop(nil); _ = receiver.Wait() }()
	receiver.Go(func() error { stop(c.receive(ctx)); return nil })
	err := work(ctx)
	if err == nil {
		err = c.tally().awaitAll(ctx)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c.tally().name, errors.Join(err, context.Cause(ctx)))
	}
	return nil
}

// awaitAll waits for the acknowledged messages for as long as some keep coming.
func (s *strand) awaitAll(ctx context.Context) error {
	for left, since := s.awaited(), time.Now(); left > 0; {
		if err := sleep(ctx, time.Millisecond); err != nil {
			return err
		}
		if now := s.awaited(); now != left {
			left, since = now, time.Now()
		} else if time.Since(since) > cluster.Patience {
			return fmt.Errorf("%d of %d acknowledged messages did not arrive", left, s.acked.Load())
		}
	}
	return nil
}

// carry sends and receives at once.
func carry(ctx context.Context, c carrier, more func() bool) error {
	return receiveDuring(ctx, c, func(ctx context.Context) error { return c.send(ctx, more) })
}

// upTo is a limit for [carrier.send].
func upTo(count int) func() bool {
	return func() bool { count--; return count >= 0 }
}

// atRate lets that many messages a second through, in bursts, until ctx ends.
func atRate(ctx context.Context, perSecond int) func() bool {
	const burstInterval = 50 * time.Millisecond
	start, count := time.Now(), 0
	return func() bool {
		if count++; float64(count) > time.Since(start).Seconds()*float64(perSecond) {
			return sleep(ctx, burstInterval) == nil
		}
		return ctx.Err() == nil
	}
}

// A carrierStep is done to a carrier. Its arguments are in the order of a method expression's.
type carrierStep func(carrier, context.Context) error

// forEach runs use on all carriers at once.
func forEach(parent context.Context, all []carrier, use carrierStep) error {
	group, ctx := errgroup.WithContext(parent)
	for _, one := range all {
		group.Go(func() error { return use(one, ctx) })
	}
	return group.Wait()
}

// receiveAllDuring is [receiveDuring] for several carriers.
func receiveAllDuring(ctx context.Context, all []carrier, work func(context.Context) error) error {
	if len(all) == 0 {
		return work(ctx)
	}
	return receiveDuring(ctx, all[0], func(ctx context.Context) error { return receiveAllDuring(ctx, all[1:], work) })
}

// drain receives what has been sent.
func drain(c carrier, ctx context.Context) error { //nolint:revive // it has the shape of a carrier's methods
	return receiveDuring(ctx, c, func(context.Context) error { return nil })
}
