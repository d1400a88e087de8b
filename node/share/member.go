package share

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/lease"
	"tercet/node/queue"
	"tercet/node/shard"
	"tercet/transport"
	"tercet/transport/failpoint"
)

const (
	// MaxHeld is the most records that a member holds at one node.
	MaxHeld = 20_000
	// ackPatience is how long an acknowledgement waits for its shard. It may still take effect afterwards.
	ackPatience = 5 * time.Second
)

// ErrNotHeld refuses all of the acknowledgements for one partition.
var ErrNotHeld = errors.New("the member does not hold the record: its lock has run out, or it has been acknowledged")

// A Verdict is what a member says of a record, by Kafka's number for it.
type Verdict = int8

// The verdicts. All but Release and Renew finish with the record.
const (
	Gap Verdict = iota
	Accept
	Release
	Reject
	Renew
)

// An Ack has one verdict for all of its offsets, or one for each.
type Ack struct {
	First, Last int64
	Verdicts    []Verdict
}

// A Member is what one member of a group holds at this node.
type Member struct {
	// ID is for operators.
	ID     string
	groups *Groups
	group  string
	// No map within holds is empty. held is the sum of their sizes.
	holds map[controller.PartitionID]map[int64]hold
	held  int
	fetch *fetch
}

type hold struct {
	*lease.Delivery
	lock *lock
}

// A lock ends the holds that were made or renewed together. Its timer runs for as long as it has any.
type lock struct {
	offsets []int64
	holds   int
	timer   transport.Timer
}

// NewMember returns one that holds nothing.
func (g *Groups) NewMember(group string) *Member {
	return &Member{groups: g, group: group, holds: map[controller.PartitionID]map[int64]hold{}}
}

// LockDuration is that of the next records that it is given.
func (m *Member) LockDuration() time.Duration {
	return time.Duration(m.groups.number(m.group, lockMillis)) * time.Millisecond
}

// lock starts to hold some deliveries of one partition.
func (m *Member) lock(deliveries []*lease.Delivery) {
	if len(deliveries) == 0 {
		return
	}
	id, l := deliveries[0].Partition(), &lock{offsets: make([]int64, len(deliveries)), holds: len(deliveries)}
	claim := &lease.Claim{Name: m.ID, Since: m.groups.loop.Uptime()}
	for i, d := range deliveries {
		d.Claim = cmp.Or(d.Claim, claim) // a renewal keeps its age
		if l.offsets[i] = d.Offset(); m.holds[id][d.Offset()].Delivery != nil {
			new(lease.Holder).Restore(m.unlock(id, d.Offset())) // this node had lost that lease
		}
		if m.holds[id] == nil {
			m.holds[id] = map[int64]hold{}
		}
		m.holds[id][d.Offset()] = hold{d, l}
		m.held++
	}
	l.timer = m.groups.loop.After(m.LockDuration(), func() {
		if failpoint.Bug("keep-expired-locks") {
			return
		}
		expired := m.ending()
		for _, offset := range l.offsets {
			if m.holds[id][offset].lock == l {
				expired.release(m.unlock(id, offset))
			}
		}
		expired.then(func() {})
	})
}

func (m *Member) unlock(id controller.PartitionID, offset int64) *lease.Delivery {
	h := m.holds[id][offset]
	if delete(m.holds[id], offset); len(m.holds[id]) == 0 {
		delete(m.holds, id)
	}
	if m.held, h.lock.holds = m.held-1, h.lock.holds-1; h.lock.holds == 0 {
		h.lock.timer.Stop()
	}
	return h.Delivery
}

// An ending is some deliveries that end together.
type ending struct {
	lease.Holder
	groups *Groups
	limit  int64
	// refilled lists the queues that have records back.
	refilled []controller.QueueID
}

func (m *Member) ending() *ending {
	return &ending{groups: m.groups, limit: m.groups.number(m.group, deliveryLimit)}
}

func (e *ending) release(d *lease.Delivery) {
	if d.Returns+1 >= e.limit {
		e.Settle(d, queue.Exhausted)
	} else {
		e.refill(d)
		e.Return(d)
	}
}

func (e *ending) restore(d *lease.Delivery) {
	e.refill(d)
	e.Restore(d)
}

func (e *ending) refill(d *lease.Delivery) {
	if !slices.Contains(e.refilled, d.Queue()) {
		e.refilled = append(e.refilled, d.Queue())
	}
}

// then calls done, perhaps at once, when all has taken effect.
func (e *ending) then(done func()) {
	e.Afterwards(func() {
		for _, id := range e.refilled {
			for _, s := range slices.Clone(e.groups.waiting[id]) {
				s.wake()
			}
		}
		done()
	})
}

// Acknowledge takes all of the acks or none. They must rise, and not overlap. Once it has succeeded, a record that
// it finished with never comes again. It may call done at once.
func (m *Member) Acknowledge(id controller.PartitionID, acks []Ack, done func(error)) {
	for _, ack := range acks {
		for offset := ack.First; offset <= ack.Last; offset++ {
			if m.holds[id][offset].Delivery == nil {
				done(fmt.Errorf("offset %d: %w", offset, ErrNotHeld))
				return
			}
		}
	}
	var renewed []*lease.Delivery
	ended := m.ending()
	for _, ack := range acks {
		for offset := ack.First; offset <= ack.Last; offset++ {
			switch d := m.unlock(id, offset); ack.Verdicts[(offset-ack.First)%int64(len(ack.Verdicts))] {
			case Renew:
				renewed = append(renewed, d)
			case Release:
				ended.release(d)
			case Reject:
				ended.Settle(d, queue.Rejected)
			default:
				ended.Settle(d, queue.Done)
			}
		}
	}
	m.lock(renewed)
	answer := func(err error) {
		if first := done; first != nil {
			done = nil
			first(err)
		}
	}
	if failpoint.Bug("confirm-ack-early") {
		answer(nil)
	}
	timer := m.groups.loop.After(ackPatience, func() { answer(shard.ErrTimeout) })
	ended.then(func() {
		timer.Stop()
		answer(ended.TakeDoubt())
	})
}

// DropMoved gives back, uncounted, what it holds of partitions that this node no longer leads. Clients send their
// acknowledgements only to the leader.
func (m *Member) DropMoved() {
	b, dropped := m.groups.broker, m.ending()
	for _, id := range slices.Sorted(maps.Keys(m.holds)) {
		if topic, index := b.TopicOfPartition(id); topic != nil {
			if _, err := b.Led(topic, index); err == nil {
				continue
			}
		}
		m.unlockAll(id, dropped.restore)
	}
	dropped.then(func() {})
}

func (m *Member) unlockAll(id controller.PartitionID, end func(*lease.Delivery)) {
	for _, offset := range slices.Sorted(maps.Keys(m.holds[id])) {
		end(m.unlock(id, offset))
	}
}

// Close ends its fetch with nothing, and releases all that it holds.
func (m *Member) Close() {
	m.Abandon()
	released := m.ending()
	for _, id := range slices.Sorted(maps.Keys(m.holds)) {
		m.unlockAll(id, released.release)
	}
	released.then(func() {})
}
