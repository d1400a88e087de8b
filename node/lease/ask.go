package lease

import (
	"slices"
	"time"

	"tercet/node/queue"
)

// orphanLife is how long a queue that deletes itself waits for a consumer that was lost, and did not leave.
const orphanLife = 10 * time.Second

func (d *Dispatcher) serve(a ask) {
	b := d.backlogs[a.queue]
	switch {
	case a.session.over:
	case a.verb == opBarrier || a.verb == opDetach && b == nil:
		a.answer(event{})
	case a.verb == opDetach:
		b.detach(a)
	case b == nil || b.retiring:
		a.answer(event{outcome: absent})
	case a.verb == opAttach:
		b.attach(a)
	case a.verb == opTake && b.nextLaneOf(a.partitions) == nil:
		a.answer(event{})
	case !a.confirmed:
		d.confirm(a)
	case a.verb == opPurge:
		b.purge(a)
	case a.verb == opGet || a.verb == opInspect || a.verb == opTake || a.verb == opLocate:
		b.asks, b.usedAt = append(b.asks, a), d.Loop.Uptime()
		b.schedule()
	default:
		a.answer(event{outcome: absent})
	}
}

// confirm is for an ask that must see every message that has been acknowledged. A follower may have applied one
// first, and told its publisher.
func (d *Dispatcher) confirm(a ask) {
	d.shard.Confirm(func(err error) {
		if a.confirmed = err == nil; a.confirmed {
			d.Loop.Later(func() { d.serve(a) })
		} else {
			d.Loop.After(retryPause, func() { d.serve(a) })
		}
	})
}

// detach is answered only when a queue that ends with its last consumer has.
func (b *backlog) detach(a ask) {
	if t := a.session.takers[a.consumer]; t != nil {
		t.detach()
	}
	if b.Home && b.AutoDelete && b.used && len(b.takers) == 0 {
		b.retire(func() { a.answer(event{}) })
	} else {
		a.answer(event{})
	}
}

func (b *backlog) purge(a ask) {
	var purged Census
	for _, l := range b.lanes {
		l.follow()
		purged.Messages += l.waiting
		bytes := l.waitingBytes()
		for _, span := range slices.Clone(l.ready) {
			l.condemn(span, queue.Done, bytes)
			bytes = 0
		}
	}
	b.dispatcher.settler.afterwards(func() { a.answer(event{Census: purged}) })
}

// age deletes a queue that has gone unused for as long as it may.
func (b *backlog) age() {
	life := int64(never)
	if b.IdleMillis != nil {
		life = *b.IdleMillis
	}
	if b.AutoDelete && b.used {
		life = min(life, orphanLife.Milliseconds())
	}
	if !b.Home || life == never || len(b.takers) > 0 || b.retiring {
		return
	}
	if left := life - (b.dispatcher.Loop.Uptime() - b.usedAt).Milliseconds(); left > 0 {
		b.wakeIn(millis(left))
	} else {
		b.retire(func() {})
	}
}

// retire takes no consumer from now on, so it tries until it has succeeded.
func (b *backlog) retire(done func()) {
	d := b.dispatcher
	b.retiring = true
	d.shard.Retire(b.Queue, func(err error) {
		if err == nil || b.ended || d.closed {
			done()
		} else {
			d.Loop.After(retryPause, func() { b.retire(done) })
		}
	})
}
