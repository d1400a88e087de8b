package lease

import (
	"cmp"
	"slices"

	"tercet/node/controller"
	"tercet/node/queue"
)

// A taker is a consumer, as a dispatcher sees it.
type taker struct {
	backlog        *backlog
	session        *session
	consumer       uint64
	priority, rank int64
	exclusive      bool
	// Both count from the start of the session. The bytes are those of whole contents.
	credit, given queue.Amount
	// hungry and stalled say that it is in its backlog's list of that name, or its session's.
	hungry, stalled, detached bool
}

func (b *backlog) attach(a ask) {
	d := b.dispatcher
	t := a.session.takers[a.consumer]
	if t == nil {
		if len(b.takers) > 0 && (a.exclusive || b.takers[0].exclusive) {
			a.answer(event{outcome: excluded})
			return
		}
		t = &taker{backlog: b, session: a.session, consumer: a.consumer, priority: a.priority, rank: a.rank, exclusive: a.exclusive}
		if t.rank == 0 {
			t.rank = max(d.lastRank+1, d.NowMillis())
		}
		d.lastRank, a.session.takers[t.consumer] = max(d.lastRank, t.rank), t
		at, _ := slices.BinarySearchFunc(b.takers, t, func(x, y *taker) int {
			return cmp.Or(cmp.Compare(y.priority, x.priority), cmp.Compare(x.rank, y.rank))
		})
		if b.takers = slices.Insert(b.takers, at, t); len(b.takers) > 1 {
			b.takers[1].review() // it may have been the single active one
		}
		if len(b.lanes) > 1 && b.Order != controller.InTurn && len(b.takers) == 1 {
			// A follower may have confirmed an urgent message that has yet to be applied here.
			b.doubts++
			d.catchUp(func() {
				b.doubts--
				b.schedule()
			})
		}
		if b.AutoDelete && !b.used {
			b.used = true
			b.lanes[0].report()
		}
	}
	a.answer(event{rank: t.rank})
}

func (t *taker) detach() {
	b := t.backlog
	t.detached, b.takers, b.usedAt = true, without(b.takers, t), b.dispatcher.Loop.Uptime()
	delete(t.session.takers, t.consumer)
	if t.review(); len(b.takers) > 0 {
		b.takers[0].review()
	}
	b.schedule()
}

func (t *taker) wants() bool {
	return !t.detached && !t.session.over && t.given.Count < t.credit.Count && t.given.Bytes < t.credit.Bytes &&
		!t.backlog.Passive && (!t.backlog.SingleActive || t.backlog.takers[0] == t)
}

// review puts it in the list in which it belongs.
func (t *taker) review() {
	b, wants := t.backlog, t.wants()
	if wants && !t.stalled && t.session.full() {
		t.stalled, t.session.stalled = true, append(t.session.stalled, t)
	}
	switch hungry := wants && !t.stalled; {
	case hungry == t.hungry:
		return
	case !hungry:
		b.hungry = without(b.hungry, t)
	default:
		if len(b.hungry) == 0 {
			for _, l := range b.lanes {
				l.awaited = l.end
			}
		}
		b.enqueue(t)
	}
	t.hungry = !t.hungry
	b.schedule()
}

// enqueue puts a hungry taker behind those of its priority.
func (b *backlog) enqueue(t *taker) {
	at := len(b.hungry)
	for at > 0 && b.hungry[at-1].priority < t.priority {
		at--
	}
	b.hungry = slices.Insert(b.hungry, at, t)
}

// nextTaker returns the one whose turn it is, or nil.
func (b *backlog) nextTaker() *taker {
	for len(b.hungry) > 0 {
		t := b.hungry[0]
		if t.review(); t.hungry {
			return t
		}
	}
	return nil
}

// served sends the first hungry taker to the back.
func (b *backlog) served(t *taker, size int) {
	t.given = queue.Amount{Count: t.given.Count + 1, Bytes: t.given.Bytes + int64(size)}
	if len(b.hungry) > 1 {
		b.hungry[0], b.hungry = nil, b.hungry[1:]
		b.enqueue(t)
	}
	t.review()
}
