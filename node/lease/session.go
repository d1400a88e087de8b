package lease

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"tercet/node/shard"
	"tercet/storage/codec"
	"tercet/transport/failpoint"
	"tercet/transport/probe"
)

const (
	// maxUnpolled is how many bytes of events a session gathers before its consumers have to wait.
	maxUnpolled = 1 << 20
	// eventOverhead is roughly what an event takes in memory, besides its message.
	eventOverhead = 176
)

var errNoSession = errors.New("the session is over")

// A session is a dispatcher's side of one client's link.
type session struct {
	dispatcher   *Dispatcher
	node         int32
	life, number uint64
	heardAt      time.Duration
	// Once it is over it sends and takes nothing. It keeps its consumers and leases until overAt + lossGrace.
	over   bool
	overAt time.Duration
	// hasHeld saves a search for leases.
	hasHeld bool
	// While it is cramped, its node has no memory for messages, and is granted none.
	cramped bool

	takers map[uint64]*taker
	// These wait for room among the events.
	stalled     []*taker
	stalledGets []ask

	// unpolled is the size of the events. spare is the memory of the last answer, for the next but one.
	events, spare []event
	unpolled      int
	poll          func([]event, error)
	polledAt      time.Duration
	flushing      bool
}

// An ask is an op that awaits its answer.
type ask struct {
	op
	session *session
	// confirmed says that the dispatcher has applied all that was committed before it came.
	confirmed bool
	// given says that a take has been granted something.
	given bool
}

func (a ask) answer(e event) {
	e.ask = a.ask
	a.session.send(&e)
}

func (d *Dispatcher) sessionOf(node int32) *session {
	if at := slices.IndexFunc(d.sessions, func(s *session) bool { return s.node == node }); at >= 0 {
		return d.sessions[at]
	}
	return nil
}

// admit finds the session of a call, or opens it.
func (d *Dispatcher) admit(from int32, h header) (*session, error) {
	s := d.sessionOf(from)
	sameLife := s != nil && s.life == h.life
	switch {
	case h.term != d.term:
		return nil, fmt.Errorf("%w in term %d", shard.ErrNotLeader, h.term)
	case h.opening && (!sameLife || s.number < h.number):
		if s != nil {
			s.discard()
		}
		s = &session{dispatcher: d, node: from, life: h.life, number: h.number, takers: map[uint64]*taker{}}
		d.sessions = append(d.sessions, s)
	case h.opening || !sameLife || s.number != h.number || s.over:
		return nil, errNoSession
	}
	s.heardAt = d.Loop.Uptime()
	return s, nil
}

// Tell takes a client's ops.
func (d *Dispatcher) Tell(from int32, call []byte) error {
	r := codec.NewReader(call)
	s, err := d.admit(from, decodeHeader(r))
	if err != nil {
		return err
	}
	for r.Len() > 0 {
		if o := decodeOp(r); r.Err() == nil {
			s.obey(&o)
		}
	}
	d.tryToOpen()
	return r.Err()
}

func (s *session) obey(o *op) {
	d := s.dispatcher
	switch {
	case o.verb == opHold:
		if l := d.laneOf(o.ticket); l != nil && o.term >= d.shard.Reform() {
			l.reclaim(s, o.ticket, o.amount.Bytes)
		}
	case o.verb == opReturn:
		if l := d.laneOf(o.ticket); l != nil && o.term >= d.shard.Reform() {
			l.takeBack(s.node, o)
		}
	case o.verb == opCredit:
		if t := s.takers[o.consumer]; t != nil {
			t.credit = o.amount
			t.review()
		}
	case d.open || o.rejoins():
		d.serve(ask{op: *o, session: s})
	default:
		d.deferred = append(d.deferred, ask{op: *o, session: s})
	}
}

// Poll answers with the session's events, as soon as there are any.
func (d *Dispatcher) Poll(from int32, call []byte, reply func([]byte, error)) {
	d.poll(from, decodeHeader(codec.NewReader(call)), func(events []event, err error) { reply(encodeEvents(events), err) })
}

// poll lends the events to reply.
func (d *Dispatcher) poll(from int32, h header, reply func([]event, error)) {
	cramped := h.opening
	h.opening = false
	s, err := d.admit(from, h)
	if err != nil || s.poll != nil {
		reply(nil, errNoSession)
		return
	}
	if s.poll, s.polledAt = reply, d.Loop.Uptime(); len(s.events) > 0 || cramped || s.cramped {
		s.flushLater()
	}
	s.cramped = cramped
}

func (s *session) send(e *event) {
	if !s.over {
		s.events, s.unpolled = append(s.events, *e), s.unpolled+len(e.message.Content)+eventOverhead
		s.flushLater()
	}
}

func (s *session) full() bool { return s.cramped || s.unpolled >= maxUnpolled }

func (s *session) flushLater() {
	if !s.flushing && s.poll != nil {
		s.flushing = true
		s.dispatcher.Loop.Later(s.flush)
	}
}

func (s *session) flush() {
	reply, events := s.poll, s.events
	if s.flushing = false; reply == nil {
		return
	}
	if s.poll, s.events, s.spare, s.unpolled = nil, s.spare, nil, 0; !s.cramped {
		s.resume()
	}
	if reply(events, nil); len(events) > 0 { // an idle session keeps no memory
		clear(events)
		s.spare = events[:0]
	}
}

func (s *session) resume() {
	takers, gets := s.stalled, s.stalledGets
	s.stalled, s.stalledGets = nil, nil
	for _, t := range takers {
		t.stalled = false
		t.review()
	}
	for _, a := range gets {
		s.dispatcher.serve(a)
	}
}

func (s *session) tick() {
	d := s.dispatcher
	switch now := d.Loop.Uptime(); {
	case s.over:
		if now-s.overAt >= lossGrace && !failpoint.Bug("keep-lost-leases") {
			if s.hasHeld {
				d.Probe.Mark(probe.LeasesLost)
			}
			s.discard()
		}
	case now-s.heardAt > maxSilence || !d.Alive(s.node):
		s.end()
	case s.poll != nil && now-s.polledAt >= pollWait:
		s.flushLater()
	}
}

func (s *session) sortedTakers() (all []*taker) {
	for _, id := range slices.Sorted(maps.Keys(s.takers)) {
		all = append(all, s.takers[id])
	}
	return all
}

func (s *session) end() {
	if s.over {
		return
	}
	s.over, s.overAt, s.events, s.unpolled = true, s.dispatcher.Loop.Uptime(), nil, 0
	for _, t := range s.sortedTakers() {
		t.review()
	}
	if reply := s.poll; reply != nil {
		s.poll = nil
		s.dispatcher.Loop.Later(func() { reply(nil, errNoSession) })
	}
}

// discard takes back all that the session had.
func (s *session) discard() {
	d := s.dispatcher
	s.end()
	d.sessions = without(d.sessions, s)
	for _, t := range s.sortedTakers() {
		t.detach()
	}
	if !s.hasHeld || failpoint.Bug("keep-lost-leases") {
		return
	}
	var doubted []*backlog
	d.eachBacklog(func(b *backlog) {
		for _, l := range b.lanes {
			if l.revoke(s.node) {
				b.doubts, doubted = b.doubts+1, append(doubted, b)
			}
		}
	})
	d.catchUp(func() {
		for _, b := range doubted {
			b.doubts--
			b.schedule()
		}
	})
}
