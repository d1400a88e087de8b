package loadtest

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// watchEvery is how often a run looks whether it has ended or is stuck.
	watchEvery    = 20 * time.Millisecond
	progressEvery = time.Second
	maxDials      = 16
)

// A Progress is where a run stands. Its counts include the warm-up.
type Progress struct {
	Elapsed                time.Duration
	Acknowledged, Received int64
	Faults                 Faults
}

type run struct {
	Plan
	press   *press
	ledgers []*ledger
	start   time.Time
	// fail breaks the run off. Only the first cause is kept.
	fail context.CancelCauseFunc

	sent, acknowledged, received                *tally
	duplicated, reordered, corrupt, redelivered atomic.Int64
	// sending counts the producers that have not ended, and sendingEnded is when the last one did.
	sending, sendingEnded atomic.Int64
}

// Run carries out the plan, and calls show each second. It gives an error if it could not finish, with a report
// unless it could not begin. Faults are no error: they are in the report.
func Run(ctx context.Context, plan Plan, protocol Protocol, show func(Progress)) (*Report, error) {
	clients, err := connect(ctx, plan, protocol)
	if err != nil {
		clients.close()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	r := &run{
		Plan: plan, press: newPress(plan.Size),
		sent: newTally(plan.Warmup), acknowledged: newTally(plan.Warmup), received: newTally(plan.Warmup),
	}
	for range plan.Partitions {
		r.ledgers = append(r.ledgers, newLedger(plan.Producers, plan.Window()))
	}
	ctx, r.fail = context.WithCancelCause(ctx)
	r.sending.Store(int64(plan.Producers))
	r.start = time.Now()

	var workers sync.WaitGroup
	for number, consumer := range clients.consumers {
		workers.Go(func() { r.fail(fmt.Errorf("consumer %d: %w", number+1, consumer.Consume(ctx, r.receive))) })
	}
	for number, producer := range clients.producers {
		workers.Go(func() {
			r.produce(ctx, number, producer)
			r.sendingEnded.Store(int64(r.now()))
			r.sending.Add(-1)
		})
	}
	err = r.watch(ctx, show)
	r.fail(nil)
	clients.close()
	workers.Wait()
	return r.report(err == nil), err
}

// clients has nil for those that did not connect.
type clients struct {
	producers []Producer
	consumers []Consumer
}

func connect(ctx context.Context, plan Plan, protocol Protocol) (clients, error) {
	c := clients{make([]Producer, plan.Producers), make([]Consumer, plan.Consumers)}
	dials, ctx := errgroup.WithContext(ctx)
	dials.SetLimit(maxDials)
	dial := func(role string, number int, open func(context.Context) error) {
		dials.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, connectTimeout)
			defer cancel()
			if err := open(ctx); err != nil {
				return fmt.Errorf("connecting %s %d: %w", role, number+1, err)
			}
			return nil
		})
	}
	for i := range c.producers {
		dial("producer", i, func(ctx context.Context) (err error) {
			c.producers[i], err = protocol.Producer(ctx, i, plan.InFlight)
			return err
		})
	}
	for i := range c.consumers {
		dial("consumer", i, func(ctx context.Context) (err error) {
			c.consumers[i], err = protocol.Consumer(ctx, i, plan.partitionsOf(i))
			return err
		})
	}
	return c, dials.Wait()
}

// close does all at once, since each may wait for a node that hangs.
func (c clients) close() {
	var closing sync.WaitGroup
	for _, producer := range c.producers {
		if producer != nil {
			closing.Go(producer.Close)
		}
	}
	for _, consumer := range c.consumers {
		if consumer != nil {
			closing.Go(consumer.Close)
		}
	}
	closing.Wait()
}

func (r *run) now() time.Duration { return time.Since(r.start) }

// produce sends every message whose turn, among all producers' messages, is this one's.
func (r *run) produce(ctx context.Context, number int, producer Producer) {
	idle := make(chan *Message, r.InFlight)
	for range r.InFlight {
		m := &Message{}
		m.Done = func(err error) {
			if err != nil {
				r.fail(fmt.Errorf("producer %d: %w", number+1, err))
				return
			}
			r.acknowledged.add(m.due, r.now())
			idle <- m
		}
		idle <- m
	}
	mayStart := ctx
	if r.Messages == 0 {
		var cancel func()
		mayStart, cancel = context.WithDeadline(ctx, r.start.Add(r.Warmup+r.Duration))
		defer cancel()
	}
	ended, pace := mayStart.Done(), time.NewTimer(0)
	for turn, partition := int64(number), number; r.Messages == 0 || turn < int64(r.Messages); turn += int64(r.Producers) {
		due := r.dueAt(turn)
		if r.Rate > 0 && due > r.now() {
			pace.Reset(due - r.now())
			if _, ok := take(pace.C, ended); !ok {
				return
			}
		}
		partition = (partition + 1) % r.Partitions
		m, ok := take(idle, ended)
		if !ok || mayStart.Err() != nil || !put(r.ledgers[partition].unread, ended) {
			return
		}
		now := r.now()
		if m.Partition, m.due = partition, due; r.Rate == 0 {
			m.due = now
		}
		if m.Body == nil {
			m.Body = make([]byte, r.Size)
		}
		r.press.write(m.Body, stamp{number, partition, r.ledgers[partition].number(number), m.due})
		r.sent.add(m.due, now)
		producer.Send(ctx, m)
	}
}

// dueAt follows the rate alone. A cluster that stalls is so charged for the messages that it kept from being sent.
func (r *run) dueAt(turn int64) time.Duration {
	if r.Rate == 0 {
		return 0
	}
	rate := int64(r.Rate)
	return time.Duration(turn/rate)*time.Second + time.Duration(turn%rate)*time.Second/time.Duration(rate)
}

// take and put try without waiting first, which spares each message the lock of the channel that all share.
func take[T any](from <-chan T, ended <-chan struct{}) (value T, ok bool) {
	select {
	case value = <-from:
		return value, true
	default:
	}
	select {
	case value = <-from:
		return value, true
	case <-ended:
		return value, false
	}
}

func put(into chan<- struct{}, ended <-chan struct{}) bool {
	select {
	case into <- struct{}{}:
		return true
	default:
	}
	select {
	case into <- struct{}{}:
		return true
	case <-ended:
		return false
	}
}

func (r *run) receive(d Delivery) {
	now, found := r.now(), foreign
	s, intact := r.press.read(d.Body)
	if intact && s.partition == d.Partition {
		found = r.ledgers[d.Partition].enter(s.producer, s.sequence)
	}
	switch {
	case found == foreign:
		r.corrupt.Add(1)
	case found == repeated && d.Redelivered:
		r.redelivered.Add(1)
	case found == repeated:
		r.duplicated.Add(1)
	default:
		if found == overtaken && !d.Redelivered && !r.SharesPartitions() {
			r.reordered.Add(1)
		}
		r.received.add(s.due, now)
	}
}

// watch returns nil when every message has been acknowledged, and has either arrived or been waited for in vain.
func (r *run) watch(ctx context.Context, show func(Progress)) error {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	var before Progress
	var owedSince, shownAt time.Duration
	for {
		if _, ok := take(ticker.C, ctx.Done()); !ok || ctx.Err() != nil {
			return context.Cause(ctx)
		}
		allSent := r.sending.Load() == 0
		now := Progress{r.now(), r.acknowledged.count(), r.received.count(), r.faults()}
		sent := r.sent.count()
		settled := now.Acknowledged == sent && now.Received == sent
		if settled || now.Acknowledged != before.Acknowledged || now.Received != before.Received {
			owedSince = now.Elapsed
		}
		switch stuck := now.Elapsed-owedSince >= patience; {
		case settled && allSent:
			time.Sleep(afterword)
			return nil
		case stuck && now.Acknowledged < sent:
			return fmt.Errorf("nothing was acknowledged for %s, with %d messages waiting; 'tercet doctor' may give the cause", patience, sent-now.Acknowledged)
		case stuck:
			return nil
		case now.Elapsed-shownAt >= progressEvery:
			shownAt = now.Elapsed.Truncate(progressEvery)
			show(now)
		}
		before = now
	}
}

func (r *run) faults() Faults {
	return Faults{Duplicated: r.duplicated.Load(), Reordered: r.reordered.Load(), Corrupt: r.corrupt.Load()}
}

func (r *run) report(complete bool) *Report {
	ended := time.Duration(r.sendingEnded.Load())
	report := &Report{
		Complete: complete, Faults: r.faults(), Redelivered: r.redelivered.Load(),
		Sent: r.sent.stage(r.Size, ended), Acknowledged: r.acknowledged.stage(r.Size, ended), Received: r.received.stage(r.Size, ended),
	}
	if complete {
		report.Faults.Lost = report.Sent.Messages - report.Received.Messages
	}
	return report
}
