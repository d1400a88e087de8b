package lease

import (
	"errors"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/queue"
	"tercet/node/shard"
)

// These serve clients that fetch, and that know a queue's partitions and offsets. They need feature level 4.

// A Take asks one shard for the messages that are ready now.
type Take struct {
	Queue controller.QueueID
	Shard shard.ID
	// Partitions rise.
	Partitions []controller.PartitionID
	// Most may be passed by part of one message's bytes.
	Most queue.Amount
}

// Take calls each for every message, and then done. No message comes whose settlement had taken effect before the
// call. After abandon neither is called.
func (c *Client) Take(t Take, each func(*Delivery), done func(error)) (abandon func()) {
	l := c.linkTo(t.Shard)
	if c.holdings >= 2*maxHoldings {
		t.Most = queue.Amount{}
	}
	r := l.ask(op{verb: opTake, ticket: ticket{queue: t.Queue}, amount: t.Most, partitions: t.Partitions},
		func(_ *event, err error) { done(err) })
	r.each = each
	return func() { delete(l.requests, r.ask) }
}

// nextLaneOf is nextLane among some partitions.
func (b *backlog) nextLaneOf(rising []controller.PartitionID) *lane {
	for i := range b.lanes {
		at := (b.turn + i) % len(b.lanes)
		l := b.lanes[at]
		if _, wanted := slices.BinarySearch(rising, l.Partition); !wanted {
			continue
		}
		if l.follow(); l.waiting > 0 && !l.damaged() {
			b.turn = at
			return l
		}
	}
	return nil
}

// take reports whether it has finished. If not, the backlog will run again.
func (b *backlog) take(a *ask) (finished bool) {
	for a.amount.Count > 0 && a.amount.Bytes > 0 {
		l := b.nextLaneOf(a.partitions)
		if l == nil || a.given && a.session.full() {
			break
		}
		if a.session.full() {
			a.session.stalledGets = append(a.session.stalledGets, *a)
			return true
		}
		m := l.head()
		if m != nil && m.Offset >= l.limit && a.given {
			break
		}
		if m == nil || m.Offset >= l.limit || !b.step() {
			return false
		}
		a.amount, a.given = queue.Amount{Count: a.amount.Count - 1, Bytes: a.amount.Bytes - int64(len(m.Content))}, true
		b.grant(l, m, a.session, event{ask: a.ask}, false)
		l.wantedAt = b.dispatcher.Loop.Uptime()
	}
	a.answer(event{})
	return true
}

// A Position is how far a queue has come in one partition.
type Position struct {
	// Start is the first offset that is not settled, and Lag counts all that are not.
	Start, Lag int64
}

// Locate sees every settlement that has taken effect.
func (c *Client) Locate(q controller.QueueID, p controller.Partition, done func(Position, error)) {
	c.linkTo(p.Shard).ask(op{verb: opLocate, ticket: ticket{queue: q, partition: p.ID}}, func(e *event, err error) {
		done(Position{Start: e.rank, Lag: e.Messages}, err)
	})
}

func (b *backlog) locate(a ask) {
	if l := b.dispatcher.laneOf(a.ticket); l == nil {
		a.answer(event{outcome: absent})
	} else {
		a.answer(event{rank: max(l.Floor, l.start), Census: Census{Messages: l.waiting + l.leased.Count}})
	}
}

// Seek is [queue.SeekCommand]. Only [shard.ErrTimeout] is indefinite.
func (c *Client) Seek(q controller.QueueID, p controller.Partition, offset int64, timeout time.Duration, done func(error)) {
	deadline := c.Loop.Uptime() + timeout
	c.Submit(p.Shard, shard.KindQueues, nil, queue.SeekCommand(q, p.ID, offset), timeout, func(result []byte, err error) {
		if err == nil {
			err = queue.Refusal(result)
		}
		switch left := deadline - c.Loop.Uptime() - retryPause; {
		case !errors.Is(err, partition.ErrAbsent):
			done(err)
		case c.QueueByID(q) == nil:
			done(controller.ErrUnknownQueue)
		case left <= 0:
			done(shard.ErrTimeout)
		default: // the shard has yet to hear from the controller
			c.Loop.After(retryPause, func() { c.Seek(q, p, offset, left, done) })
		}
	})
}
