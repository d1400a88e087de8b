package lease

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"tercet/node/egress"
	"tercet/node/queue"
	"tercet/node/shard"
	"tercet/storage/codec"
	"tercet/transport/probe"
)

const (
	// askPatience outlasts an election, and the new leader's wait for reports.
	askPatience = 15 * time.Second
	// heartbeat keeps a session alive while its poll is held up.
	heartbeat = maxSilence / 2
)

// A link is a client's side of its sessions with one shard's leaders. It has one tell and one poll out at a time.
type link struct {
	client  *Client
	shard   shard.ID
	settler settler

	// session.number is zero while there is none.
	session           header
	leader            int32
	telling, flushing bool
	calledAt, retryAt time.Duration
	// Until excusedUntil, an ask for messages may be late because this node had no memory, though its leader answered.
	excusedUntil time.Duration

	// These are for the next tell. Those in afterTell wait for it to be taken, or for a report in its place.
	ops       codec.Writer
	dirty     []*source
	afterTell []func()
	// returning has the returns that count, until a leader has taken them. No report could say as much.
	returning []op

	sources  map[uint64]*source
	requests map[uint64]*request
	holdings roster[*Delivery]
}

// A request is an ask, which is repeated in each session until it is answered. done never gets a nil event.
type request struct {
	op
	// deadline is zero for none.
	deadline time.Duration
	done     func(*event, error)
	// each is given the messages of a take.
	each func(*Delivery)
}

func (l *link) follow() {
	c := l.client
	leader := c.Leader(l.shard)
	if c.ended || leader.Node == 0 {
		return
	}
	if leader.Node != l.leader || leader.Term != l.session.term || l.session.number == 0 && c.Loop.Uptime() >= l.retryAt {
		l.leader, l.session.term = leader.Node, leader.Term
		l.open()
	}
}

// open starts a session, with a report of all that this node has.
func (l *link) open() {
	c := l.client
	l.session = header{shard: l.shard, term: l.session.term, life: c.life, number: c.number(), opening: true}
	l.ops.Buf, l.telling = nil, false
	for _, d := range slices.SortedFunc(slices.Values(l.holdings), func(a, b *Delivery) int { return cmp.Compare(a.offset, b.offset) }) {
		(&op{verb: opHold, ticket: d.ticket, term: d.term, amount: queue.Amount{Bytes: d.size}}).encode(&l.ops)
	}
	for i := range l.returning {
		l.returning[i].encode(&l.ops)
	}
	for _, number := range slices.Sorted(maps.Keys(l.sources)) {
		l.sources[number].restart()
	}
	// The consumers that it had go first, or an ask would be answered as if they had left.
	for _, rejoining := range []bool{true, false} {
		for _, number := range slices.Sorted(maps.Keys(l.requests)) {
			if r := l.requests[number]; r.rejoins() == rejoining {
				r.encode(&l.ops)
			}
		}
	}
	l.flushLater()
}

func (l *link) fail() {
	l.session.number, l.retryAt = 0, l.client.Loop.Uptime()+retryPause
	l.client.Loop.After(retryPause, l.follow)
}

func (l *link) tick() {
	c := l.client
	now := c.Loop.Uptime()
	for _, number := range slices.Sorted(maps.Keys(l.requests)) {
		if r := l.requests[number]; r != nil && r.deadline != 0 && now >= r.deadline && (!r.takesMessages() || now >= l.excusedUntil) {
			delete(l.requests, number)
			r.done(&event{}, fmt.Errorf("%w: shard %d has no leader that answers", shard.ErrTimeout, l.shard))
		}
	}
	switch {
	case l.session.number == 0:
	case len(l.holdings) > 0 && c.Probe.Force(probe.ReopenSession):
		l.fail()
	case now-l.calledAt >= heartbeat:
		l.flushLater()
	}
}

// tell adds an op. Without a session it is dropped: the next report says as much.
func (l *link) tell(o *op) {
	if l.session.number != 0 {
		o.encode(&l.ops)
		l.flushLater()
	}
}

// afterwards calls done once the leader knows all that has been told.
func (l *link) afterwards(done func()) {
	l.afterTell = append(l.afterTell, done)
	l.flushLater()
}

func (l *link) ask(o op, done func(*event, error)) *request {
	r := l.prepare(o, done)
	r.deadline = l.client.Loop.Uptime() + askPatience
	l.tell(&r.op)
	return r
}

func (l *link) prepare(o op, done func(*event, error)) *request {
	o.ask = l.client.number()
	r := &request{op: o, done: done}
	l.requests[r.ask] = r
	return r
}

func (l *link) flushLater() {
	if !l.flushing && !l.telling {
		l.flushing = true
		l.client.Loop.Later(l.flush)
	}
}

func (l *link) flush() {
	c, session := l.client, l.session
	if l.flushing = false; l.telling || session.number == 0 || c.ended {
		return
	}
	for _, s := range l.dirty {
		s.tellCredit()
	}
	waiting, returned := len(l.afterTell), len(l.returning)
	if l.dirty = nil; len(l.ops.Buf)+waiting == 0 && !session.opening && c.Loop.Uptime()-l.calledAt < heartbeat {
		return
	}
	call := append(session.encode(), l.ops.Buf...)
	l.ops.Buf, l.telling, l.session.opening, l.calledAt = nil, true, false, c.Loop.Uptime()
	c.Tell(l.leader, call, callTimeout, func(_ []byte, err error) {
		switch {
		case !l.hears(session.number):
			return
		case err != nil:
			l.fail()
			return
		case session.opening:
			l.poll(session.number)
		}
		told := l.afterTell[:waiting:waiting]
		l.afterTell, l.returning, l.telling = l.afterTell[waiting:], l.returning[returned:], false
		if len(l.ops.Buf)+len(l.dirty)+len(l.afterTell) > 0 {
			l.flushLater()
		}
		for _, done := range told {
			done()
		}
	})
}

// poll takes no more messages while the node has no memory for them, but it never keeps an ask from its answer.
func (l *link) poll(number uint64) {
	c := l.client
	if !l.hears(number) {
		return
	}
	cramped, session := !c.budget.HasRoom(), l.session
	if cramped && len(l.requests) == 0 {
		l.pollLater(number)
		return
	}
	l.calledAt, session.opening = c.Loop.Uptime(), cramped
	if d := c.dispatchers[l.shard]; d != nil && l.leader == c.NodeID() {
		d.poll(l.leader, session, func(events []event, err error) {
			for i := 0; i < len(events) && l.hears(number); i++ {
				l.receive(&events[i])
			}
			l.pollAgain(number, cramped, err)
		})
		return
	}
	c.Poll(l.leader, session.encode(), callTimeout, func(events []byte, err error) {
		r := codec.NewReader(events)
		var e event
		for r.Len() > 0 && l.hears(number) {
			if e = decodeEvent(r); r.Err() == nil {
				l.receive(&e)
			}
		}
		l.pollAgain(number, cramped, cmp.Or(err, r.Err()))
	})
}

// hears reports whether that session is still the link's.
func (l *link) hears(number uint64) bool { return l.session.number == number && !l.client.ended }

func (l *link) pollLater(number uint64) { l.client.Loop.After(egress.Retry, func() { l.poll(number) }) }

func (l *link) pollAgain(number uint64, wasCramped bool, err error) {
	switch {
	case !l.hears(number):
	case err != nil:
		l.fail()
	case wasCramped:
		l.excusedUntil = l.client.Loop.Uptime() + askPatience
		l.pollLater(number)
	default:
		l.poll(number)
	}
}

func (l *link) receive(e *event) {
	c, r := l.client, l.requests[e.ask]
	switch {
	case r == nil && e.outcome != granted:
	case r == nil:
		if d, s := l.hold(e), l.sources[e.consumer]; s != nil {
			s.receive(d)
		} else {
			d.giveBack(false)
		}
	case e.outcome == granted && r.verb == opTake:
		d := l.hold(e)
		r.amount = queue.Amount{Count: r.amount.Count - 1, Bytes: r.amount.Bytes - int64(len(d.Content))}
		r.each(d)
		d.Content = nil
	case e.outcome == absent && c.QueueByID(r.queue) != nil:
		// Either the shard or this node has yet to hear from the controller.
		number := l.session.number
		c.Loop.After(retryPause, func() {
			if l.requests[r.ask] == r && l.session.number == number {
				l.tell(&r.op)
			}
		})
	default:
		delete(l.requests, e.ask)
		r.done(e, errorOf[e.outcome])
	}
}
