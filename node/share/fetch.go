package share

import (
	"cmp"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/egress"
	"tercet/node/lease"
	"tercet/node/queue"
	"tercet/node/shard"
	"tercet/storage/batch"
	"tercet/transport"
)

// takePatience is how long one shard can hold up the records of the others.
const takePatience = time.Second

// A Wanted is a partition that this node leads, of a topic that the group has opened.
type Wanted struct {
	Queue controller.QueueID
	Topic *controller.Topic
	Index int32
}

// A Record is one that a member has been given.
type Record struct {
	Offset, TimeMillis int64
	Content            batch.Content
	// Deliveries counts this one, and those that ended in a release or with their lock. A new leader may not
	// know of the latest, since they reach the log in the background.
	Deliveries int16

	delivery *lease.Delivery
}

// Acquired has each partition's records, by rising offset.
type Acquired map[controller.PartitionID][]Record

// A fetch asks one shard at a time, so that it never holds more than the member wants.
type fetch struct {
	*Member
	sources []*source
	turn    int
	left    queue.Amount
	got     []Record
	bytes   int
	done    func(Acquired)

	timer   transport.Timer
	expired bool
	// weighing is set while a call of weigh is due.
	weighing bool
	// interrupt is set while it is waiting for a shard, or for memory.
	interrupt func()
}

// A source is one queue's part in one shard.
type source struct {
	lease.Take
	fetch *fetch
	// due says that it may have records.
	due bool
	// unwatch is by partition, in no order.
	unwatch []func()
}

// Fetch gives the records that are ready as soon as there are any, or nothing after the wait. It first abandons the
// member's previous fetch. It may call done at once.
func (m *Member) Fetch(wanted []Wanted, most queue.Amount, wait time.Duration, done func(Acquired)) {
	m.Abandon()
	g := m.groups
	most.Count = min(most.Count, int64(MaxHeld-m.held))
	f := &fetch{Member: m, left: most, done: done, expired: wait <= 0}
	m.fetch, f.timer = f, g.loop.After(wait, m.Hurry)
	type key struct {
		controller.QueueID
		shard.ID
	}
	sources := map[key]*source{}
	for _, w := range wanted {
		p := w.Topic.Partitions[w.Index]
		s := sources[key{w.Queue, p.Shard}]
		if s == nil {
			s = &source{Take: lease.Take{Queue: w.Queue, Shard: p.Shard}, fetch: f, due: true}
			sources[key{w.Queue, p.Shard}], f.sources, g.waiting[w.Queue] = s, append(f.sources, s), append(g.waiting[w.Queue], s)
		}
		s.Partitions, s.unwatch = append(s.Partitions, p.ID), append(s.unwatch, func() {})
		s.watch(w, len(s.unwatch)-1)
	}
	for _, s := range f.sources {
		slices.Sort(s.Partitions)
	}
	f.turn = g.loop.Rand().IntN(max(len(f.sources), 1))
	f.proceed()
}

func (s *source) watch(w Wanted, slot int) {
	log, err := s.fetch.groups.broker.Led(w.Topic, w.Index)
	if err != nil {
		s.fetch.expired = true // the next fetch tells the client
		return
	}
	s.unwatch[slot] = log.Watch(func() {
		if s.fetch.done != nil {
			s.watch(w, slot)
			s.wake()
		}
	})
}

func (s *source) wake() {
	s.due = true
	s.fetch.proceed()
}

// Hurry ends the wait of its fetch, if it has one.
func (m *Member) Hurry() {
	if f := m.fetch; f != nil {
		f.expired = true
		f.proceed()
	}
}

// Abandon ends its fetch, if it has one, with nothing.
func (m *Member) Abandon() {
	if f := m.fetch; f != nil {
		unsent := m.ending()
		for _, r := range f.got {
			unsent.restore(r.delivery)
		}
		f.got = nil
		f.finish()
		unsent.then(func() {})
	}
}

func (f *fetch) proceed() {
	if f.interrupt != nil || f.done == nil {
		return
	}
	for range f.sources {
		f.turn = (f.turn + 1) % len(f.sources)
		if s := f.sources[f.turn]; s.due && f.left.Count > 0 && f.left.Bytes > 0 {
			f.take(s)
			return
		}
	}
	if f.expired || len(f.got) > 0 {
		f.finish()
	}
}

func (f *fetch) take(s *source) {
	g := f.groups
	resume := func() {
		f.interrupt()
		f.interrupt = nil
		f.proceed()
	}
	room := g.replies.HasRoom()
	if f.done == nil { // its own connection was ended to make room
		return
	}
	if !room {
		if f.expired || len(f.got) > 0 {
			f.finish()
		} else {
			timer := g.loop.After(egress.Retry, resume)
			f.interrupt = func() { timer.Stop() }
		}
		return
	}
	s.due, s.Most = false, f.left
	timer := g.loop.After(takePatience, resume)
	abandon := g.broker.Leases().Take(s.Take, f.receive, func(error) { resume() })
	f.interrupt = func() {
		timer.Stop()
		abandon()
	}
}

func (f *fetch) receive(d *lease.Delivery) {
	if !f.weighing {
		f.weighing = true
		f.groups.loop.Later(f.weigh)
	}
	size := len(d.Content)
	f.left, f.bytes = queue.Amount{Count: f.left.Count - 1, Bytes: f.left.Bytes - int64(size)}, f.bytes+size
	f.groups.replies.Reserve(size)
	f.got = append(f.got, Record{
		Offset: d.Offset(), TimeMillis: d.TimeMillis, Content: slices.Clone(d.Content), Deliveries: int16(d.Returns + 1), delivery: d,
	})
}

// weigh ends a fetch that has spent the budget. Until that is freed, the shard grants this node no more.
func (f *fetch) weigh() {
	if f.weighing = false; !f.groups.replies.HasRoom() && f.done != nil {
		f.finish()
	}
}

func (f *fetch) finish() {
	g, done := f.groups, f.done
	f.done, f.fetch = nil, nil
	if f.timer.Stop(); f.interrupt != nil {
		f.interrupt()
	}
	for _, s := range f.sources {
		for _, cancel := range s.unwatch {
			cancel()
		}
		if g.waiting[s.Queue] = slices.DeleteFunc(g.waiting[s.Queue], func(other *source) bool { return other == s }); len(g.waiting[s.Queue]) == 0 {
			delete(g.waiting, s.Queue)
		}
	}
	g.replies.Reserve(-f.bytes)
	done(f.acquire())
}

func (f *fetch) acquire() Acquired {
	slices.SortStableFunc(f.got, func(a, b Record) int {
		return cmp.Or(cmp.Compare(a.delivery.Partition(), b.delivery.Partition()), cmp.Compare(a.Offset, b.Offset))
	})
	acquired := Acquired{}
	var deliveries []*lease.Delivery
	for i, r := range f.got {
		id := r.delivery.Partition()
		last := i+1 == len(f.got) || f.got[i+1].delivery.Partition() != id
		if !last && f.got[i+1].Offset == r.Offset {
			new(lease.Holder).Restore(r.delivery) // this node lost that lease, and has another
			continue
		}
		if acquired[id], deliveries = append(acquired[id], r), append(deliveries, r.delivery); last {
			f.lock(deliveries)
			deliveries = deliveries[:0]
		}
	}
	return acquired
}
