package lease

import (
	"time"

	"tercet/node/controller"
	"tercet/node/queue"
)

// maxSetbacks is how many messages of one lane have their returns counted for operators.
const maxSetbacks = 64

// A Standing is how one lane is doing. To ask for it is no use of the queue.
type Standing struct {
	// Oldest is the first offset that is not settled.
	Oldest, Ready, Held int64 `json:",omitzero"`
	Consumers           int   `json:",omitzero"`
	// Outflow is the messages that have lately left it each second.
	Outflow float64 `json:",omitzero"`
	// Still is how long ago one last did, and Polled how long ago one was taken by a get. Both count from the start of
	// the term at most, and Polled is negative without any.
	Still, Polled time.Duration
	// Failing is the message that has come back most often.
	Failing queue.Tally `json:",omitzero"`
}

// Survey fails for a lane that the shard has yet to hear of.
func (d *Dispatcher) Survey(id controller.QueueID, p controller.PartitionID) (_ Standing, found bool) {
	l := d.laneOf(ticket{queue: id, partition: p})
	if l == nil {
		return Standing{}, false
	}
	l.follow()
	b, now := l.backlog, d.Loop.Uptime()
	s := Standing{
		Oldest: max(l.Floor, l.start), Ready: l.waiting, Held: l.leased.Count, Consumers: len(b.takers), Polled: -1,
		Outflow: l.outflow.PerSecond(now.Milliseconds()), Still: now - max(b.knownAt, time.Duration(l.outflow.Last())*time.Millisecond),
	}
	if len(l.Gone) > 0 && l.Gone[0].From <= s.Oldest { // the floor waits for dead letters
		s.Oldest = max(s.Oldest, l.Gone[0].To)
	}
	if b.gotAt != 0 {
		s.Polled = now - b.gotAt
	}
	for _, tallies := range [...]queue.Tallies{l.setbacks, l.returns[:min(len(l.returns), maxSetbacks)]} {
		for _, tally := range tallies {
			if tally.Returns > s.Failing.Returns {
				s.Failing = tally
			}
		}
	}
	return s, true
}

// noteSetback counts a return whether or not the queue has a delivery limit. It keeps the oldest messages'.
func (l *lane) noteSetback(offset int64) {
	l.setbacks.Set(queue.Tally{Offset: offset, Returns: l.setbacks.Of(offset) + 1})
	l.setbacks = l.setbacks[:min(len(l.setbacks), maxSetbacks)]
}

// Stirring lists the queues at home here that may have a backlog or a rate. An idle one is looked at once, and then not
// until it stirs.
func (d *Dispatcher) Stirring(inflow func(controller.PartitionID) float64) (ids []controller.QueueID) {
	now := d.Loop.Uptime().Milliseconds()
	for i := len(d.stirred) - 1; i >= 0; i-- {
		b := d.stirred[i]
		stirs := !b.Trims && !b.Passive // its topic may be written in other shards
		for _, l := range b.lanes {
			stirs = stirs || !b.Passive && l.waiting+l.leased.Count > 0 || l.outflow.PerSecond(now) > 0 || inflow(l.Partition) > 0
		}
		if stirs && b.Home {
			ids = append(ids, b.Queue)
		} else {
			d.stirred.remove(b)
		}
	}
	return ids
}

// A Claim says who has some deliveries, and since when.
type Claim struct {
	Name  string
	Since time.Duration
}

// Claimed visits the deliveries of a queue on this node that have a [Claim].
func (c *Client) Claimed(q *controller.Queue, visit func(*Delivery)) {
	for _, l := range c.links {
		for _, d := range l.holdings {
			if d.queue == q.ID && d.Claim != nil && d.holder == nil {
				visit(d)
			}
		}
	}
}
