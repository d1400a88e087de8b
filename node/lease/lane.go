package lease

import (
	"maps"
	"slices"
	"time"

	"tercet/node/queue"
	"tercet/node/rate"
	"tercet/transport/failpoint"
	"tercet/transport/probe"
)

// A lane is a dispatcher's view of one partition of one queue. Each live message below end is in one state:
//
//	ready     in ready: any consumer may have it
//	leased    in leases
//	doomed    in neither: the dispatcher's own settlement of it is on its way to the log
type lane struct {
	*queue.Lane
	backlog    *backlog
	start, end int64
	ready      queue.Spans
	// waiting is ready.Count().
	waiting int64
	leases  map[int64]lease
	// leased sums the leases up, and doomedBytes the bodies of the doomed.
	leased      queue.Amount
	doomedBytes int64

	// seen holds those that may have been delivered before.
	seen    queue.Spans
	returns queue.Tallies
	// These are for operators.
	setbacks queue.Tallies
	outflow  *rate.Meter
	// awaited is where the end was when consumers began to wait.
	awaited int64
	// known is the last head that was looked at.
	known struct{ offset, deadline int64 }

	laneCache
	laneProgress
	retryAt time.Duration
}

type lease struct {
	node  int32
	token uint32
	size  int64
}

func newLane(b *backlog, state *queue.Lane) *lane {
	l := &lane{Lane: state, backlog: b, returns: slices.Clone(state.Returns)}
	l.known.offset = -1
	l.follow()
	l.reach = min(state.Mark, l.end)
	l.limit, l.mark = state.Mark, state.Mark
	if !failpoint.Bug("forget-redelivered") {
		l.seen.Add(queue.Span{From: state.Floor, To: l.reach})
	}
	if state.Leased != l.leased {
		l.report()
	}
	return l
}

// follow catches up with both ends of the partition.
func (l *lane) follow() {
	span, exists := l.backlog.dispatcher.shard.Span(l.Partition)
	if !exists {
		span.From = l.end
	}
	if span.From > l.start {
		l.forget(queue.Span{From: l.start, To: span.From})
		l.start = span.From
	}
	if span.To > l.end {
		for _, live := range l.Live(queue.Span{From: max(l.end, l.start), To: span.To}) {
			l.ready.Add(live)
			l.waiting += live.To - live.From
		}
		l.end = span.To
	}
}

func (l *lane) waitingBytes() int64 { return max(l.Bytes-l.leased.Bytes-l.doomedBytes, 0) }

func (l *lane) unready(span queue.Span) {
	l.waiting -= l.ready.Within(span).Count()
	l.ready.Remove(span)
}

// takeHead is unready for the first message.
func (l *lane) takeHead() {
	if l.ready[0].From++; l.ready[0].From == l.ready[0].To {
		l.ready = l.ready[1:]
	}
	l.waiting--
	l.popCache()
}

// forget is for messages that are no longer live.
func (l *lane) forget(span queue.Span) {
	l.unready(span)
	l.seen.Remove(span)
	l.returns.Remove(span)
	l.setbacks.Remove(span)
	if span.To-span.From > int64(len(l.leases)) {
		maps.DeleteFunc(l.leases, func(offset int64, held lease) bool {
			gone := span.From <= offset && offset < span.To
			if gone {
				l.countLease(held, -1)
			}
			return gone
		})
	} else {
		for offset := span.From; offset < span.To; offset++ {
			if held, found := l.leases[offset]; found {
				l.endLease(offset, held)
			}
		}
	}
}

func (l *lane) countLease(held lease, sign int64) {
	l.leased = queue.Amount{Count: l.leased.Count + sign, Bytes: l.leased.Bytes + sign*held.size}
	if l.backlog.RefusesOverflow {
		l.report()
	}
}

func (l *lane) startLease(offset int64, to *session, token uint32, size int64) {
	if l.leases == nil {
		l.leases = map[int64]lease{}
	}
	held := lease{node: to.node, token: token, size: size}
	l.leases[offset], to.hasHeld, l.reach = held, true, max(l.reach, offset+1)
	l.countLease(held, 1)
}

func (l *lane) endLease(offset int64, held lease) {
	delete(l.leases, offset)
	l.countLease(held, -1)
}

// lease gives the head away, and makes a grant of the event.
func (l *lane) lease(m *Message, to *session, e *event) {
	d := l.backlog.dispatcher
	d.lastToken++
	e.outcome, e.message = granted, *m
	e.ticket = ticket{queue: l.backlog.Queue, partition: l.Partition, offset: m.Offset, token: d.lastToken}
	e.redelivered, e.returns = l.seen.Has(m.Offset), l.returns.Of(m.Offset)
	l.startLease(m.Offset, to, e.token, m.size)
	l.takeHead()
}

// reclaim believes a node that says that it holds a message, unless that has gone elsewhere since.
func (l *lane) reclaim(by *session, t ticket, size int64) {
	if l.follow(); l.ready.Has(t.offset) {
		l.backlog.dispatcher.Probe.Mark(probe.HoldingsReclaimed)
		l.unready(queue.One(t.offset))
		l.startLease(t.offset, by, t.token, size)
	}
}

func (l *lane) restore(offset int64) {
	l.ready.Add(queue.One(offset))
	l.waiting++
	l.backlog.schedule()
}

// takeBack may hear of one return several times, and after its lease has gone with its session.
func (l *lane) takeBack(from int32, o *op) {
	if held, found := l.leases[o.offset]; found && held.node == from && held.token == o.token {
		l.endLease(o.offset, held)
		if l.restore(o.offset); o.delivered {
			l.noteSetback(o.offset)
		}
	}
	if l.follow(); !o.delivered || !l.ready.Has(o.offset) {
		return
	}
	l.seen.Add(queue.One(o.offset))
	switch limit, returns := l.backlog.MaxReturns, o.amount.Count; {
	case limit == nil || returns <= l.returns.Of(o.offset):
	case returns > *limit:
		l.condemn(queue.One(o.offset), queue.Exhausted, o.amount.Bytes)
	default:
		l.returns.Set(queue.Tally{Offset: o.offset, Returns: returns})
		l.unreported.Add(queue.One(o.offset))
		l.report()
	}
}

// revoke ends a node's leases. They do not count as returns, since no application is known to be at fault.
func (l *lane) revoke(node int32) (found bool) {
	for _, offset := range slices.Sorted(maps.Keys(l.leases)) {
		if held := l.leases[offset]; held.node == node {
			l.endLease(offset, held)
			l.restore(offset)
			l.seen.Add(queue.One(offset))
			found = true
		}
	}
	return found
}

// isLate reports whether the head has expired.
func (l *lane) isLate(m *Message, now int64) bool {
	if l.known.offset != m.Offset {
		l.known.offset, l.known.deadline = m.Offset, m.deadline(&l.backlog.Policy)
	}
	if len(l.backlog.hungry) > 0 && m.Offset >= l.awaited && !l.seen.Has(m.Offset) {
		now -= awaitedGrace
	}
	return now >= l.known.deadline
}

func (l *lane) condemnHead(m *Message, fate queue.Fate) {
	l.condemn(queue.One(m.Offset), fate, m.size)
}

// condemn settles messages that are all ready.
func (l *lane) condemn(span queue.Span, fate queue.Fate, bytes int64) {
	b := l.backlog
	d := b.dispatcher
	l.unready(span)
	d.settler.add(settlementKey{queue: b.Queue, partition: l.Partition, term: d.term, fate: fate}, span, bytes, true)
	if b.MaxBytes != nil {
		l.doomedBytes += bytes
		d.settler.afterwards(func() {
			l.doomedBytes -= bytes
			b.schedule()
		})
	}
}
