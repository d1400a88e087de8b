package lease

import (
	"time"

	"tercet/node/controller"
	"tercet/node/queue"
	"tercet/transport"
)

const (
	// maxSteps is how many messages a backlog deals with before it lets the loop do something else.
	maxSteps = 4096
	// awaitedGrace is how late a message may be for a consumer that was waiting before it came.
	awaitedGrace = 1000
	// maxSleep keeps a timer right though the clock is set.
	maxSleep = time.Minute
)

// A backlog is one queue's part in a dispatcher.
type backlog struct {
	*queue.Subscription
	seat
	dispatcher *Dispatcher
	lanes      []*lane
	// takers is in order of precedence, and hungry in the order of their turns.
	takers, hungry []*taker
	// asks holds those that wait for a read or a mark.
	asks []ask
	// turn is where the choice among lanes stands.
	turn  int
	steps int
	// doubts holds it still while messages that were taken from a node may yet turn out to be settled.
	doubts int

	scheduled, running, ended bool
	waitsToRead, waitsToBury  bool
	used, retiring, isBurying bool
	usedAt, wakeAt, buryAfter time.Duration
	knownAt, gotAt            time.Duration
	timer                     transport.Timer
}

// schedule has it run at the end of the turn.
func (b *backlog) schedule() {
	d := b.dispatcher
	if b.number == 0 && !b.ended {
		d.stirred.add(b)
	}
	if b.scheduled || b.running || !d.open {
		return
	}
	if b.scheduled = true; len(d.due) == 0 {
		d.Loop.Later(d.runDue)
	}
	d.due = append(d.due, b)
}

// wakeIn has it run after the delay, or sooner.
func (b *backlog) wakeIn(delay time.Duration) {
	loop := b.dispatcher.Loop
	delay = min(max(delay, 0), maxSleep)
	if b.timer != nil && b.wakeAt <= loop.Uptime()+delay {
		return
	}
	b.stopTimer()
	b.wakeAt, b.timer = loop.Uptime()+delay, loop.After(delay, func() {
		b.timer = nil
		b.run()
	})
}

func (b *backlog) stopTimer() {
	if b.timer != nil {
		b.timer.Stop()
		b.timer = nil
	}
}

func millis(count int64) time.Duration {
	return time.Duration(min(count, maxSleep.Milliseconds())) * time.Millisecond
}

// run does all that can be done now, and arranges to be called when there may be more.
func (b *backlog) run() {
	d := b.dispatcher
	if b.running || b.ended || b.doubts > 0 || d.closed || !d.open {
		return
	}
	b.running, b.steps = true, 0
	now := d.NowMillis()
	for _, l := range b.lanes {
		l.follow()
	}
	if b.Passive {
		b.answerAsks(true)
	} else {
		b.feed(now)
		b.answerAsks(b.expire(now) && b.shed())
		for _, l := range b.lanes {
			l.planMark()
		}
		b.bury()
	}
	b.age()
	if b.running = false; b.steps >= maxSteps {
		b.wakeIn(0)
	}
}

func (b *backlog) step() bool {
	b.steps++
	return b.steps < maxSteps
}

// nextLane returns the one to take a message from, or nil if none has any.
func (b *backlog) nextLane() *lane {
	count := len(b.lanes)
	for i := range count {
		at := count - 1 - i
		switch {
		case b.Order == controller.InTurn:
			at = (b.turn + i) % count
		case b.Order == controller.TwoToOne && b.turn%3 == 2:
			at = i
		}
		if l := b.lanes[at]; l.waiting > 0 && !l.damaged() {
			if b.Order == controller.InTurn {
				b.turn = at
			}
			return l
		}
	}
	return nil
}

func (b *backlog) feed(now int64) {
	for t := b.nextTaker(); t != nil && b.step(); t = b.nextTaker() {
		l := b.nextLane()
		if l == nil {
			return
		}
		switch m := l.head(); {
		case m == nil:
			return
		case l.isLate(m, now):
			l.condemnHead(m, queue.Expired)
		case m.Offset >= l.limit:
			return
		default:
			size := len(m.Content)
			b.grant(l, m, t.session, event{consumer: t.consumer}, false)
			b.served(t, size)
		}
	}
}

// grant, if it counts, also says how many messages are left.
func (b *backlog) grant(l *lane, m *Message, to *session, e event, counts bool) {
	l.lease(m, to, &e)
	if counts {
		e.Messages, b.gotAt = b.waiting().Count, b.dispatcher.Loop.Uptime()
	}
	to.send(&e)
	// A lane of a topic keeps its turn for as long as one read lasts.
	if b.Order != controller.InTurn || len(l.cache) == 0 {
		b.turn++
	}
}

// expire drops the late messages at the head of each lane, and reports whether it has seen every head.
func (b *backlog) expire(now int64) (finished bool) {
	finished = true
	for _, l := range b.lanes {
		for l.waiting > 0 && !l.damaged() {
			if l.known.offset == l.ready[0].From && l.known.deadline > now {
				if l.known.deadline != never {
					b.wakeIn(millis(l.known.deadline - now))
				}
				break
			}
			m := l.head()
			if m == nil || !b.step() {
				finished = false
				break
			}
			if l.isLate(m, now) {
				l.condemnHead(m, queue.Expired)
			} else if l.known.deadline <= now {
				b.wakeIn(retryPause) // it is in its grace
				break
			}
		}
	}
	return finished
}

func (b *backlog) waiting() (sum queue.Amount) {
	for _, l := range b.lanes {
		sum.Count += l.waiting
		sum.Bytes += l.waitingBytes()
	}
	return sum
}

// shed drops the oldest messages of a queue that is over its limit, and reports whether it has finished. Those
// that a consumer is about to get are not over it.
func (b *backlog) shed() (finished bool) {
	if !b.Limited() || b.RefusesOverflow || len(b.hungry) > 0 {
		return true
	}
	for waiting := b.waiting(); b.Exceeds(waiting); waiting = b.waiting() {
		l := b.nextLane()
		if l == nil {
			break
		}
		if b.MaxBytes == nil {
			first := l.ready[0]
			l.condemn(queue.Span{From: first.From, To: min(first.To, first.From+waiting.Count-*b.MaxLength)}, queue.Overflowed, 0)
			continue
		}
		m := l.head()
		if m == nil || !b.step() {
			return false
		}
		l.condemnHead(m, queue.Overflowed)
	}
	return true
}

// answerAsks goes on only while the queue is tidy: nothing in it is known to be late, or over a limit.
func (b *backlog) answerAsks(tidy bool) {
	for tidy && len(b.asks) > 0 {
		switch a, l := b.asks[0], b.nextLane(); {
		case a.session.over:
		case a.verb == opLocate:
			b.locate(a)
		case a.verb == opTake:
			if !b.take(&b.asks[0]) {
				return
			}
		case a.verb == opInspect || l == nil || b.Passive:
			a.answer(event{Census: Census{Messages: b.waiting().Count, Consumers: int64(len(b.takers))}})
		case a.session.full():
			a.session.stalledGets = append(a.session.stalledGets, a)
		default:
			m := l.head()
			if m == nil || m.Offset >= l.limit {
				return
			}
			b.grant(l, m, a.session, event{ask: a.ask}, true)
			tidy = b.expire(b.dispatcher.NowMillis())
		}
		b.asks[0], b.asks = ask{}, b.asks[1:]
	}
}

// end is for a queue that has been deleted.
func (b *backlog) end() {
	if b.ended = true; b.number != 0 {
		b.dispatcher.stirred.remove(b)
	}
	b.stopTimer()
	for _, t := range b.takers {
		t.detached = true
		delete(t.session.takers, t.consumer)
	}
	for _, a := range b.asks {
		a.answer(event{outcome: absent})
	}
}
