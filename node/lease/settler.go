package lease

import (
	"tercet/node/controller"
	"tercet/node/queue"
	"tercet/node/shard"
)

// A settler brings settlements to one shard's log. It has one command out at a time, which it repeats until it has
// been applied, so whatever gathers meanwhile shares the next.
type settler struct {
	*Env
	shard   shard.ID
	next    *settlements
	busy    bool
	stopped bool
}

// settlements are those of one command.
type settlements struct {
	list       []queue.Settlement
	positions  map[settlementKey]int
	deliveries []*Delivery
	waiting    []func()
}

type settlementKey struct {
	queue     controller.QueueID
	partition controller.PartitionID
	term      uint64
	fate      queue.Fate
}

func (s *settler) gather() *settlements {
	if s.next == nil {
		if s.next = (&settlements{positions: map[settlementKey]int{}}); !s.busy {
			s.busy = true
			s.Loop.Later(s.submitNext)
		}
	}
	return s.next
}

// add returns the position of the settlement that the span has joined.
func (s *settler) add(key settlementKey, span queue.Span, bytes int64) int {
	next := s.gather()
	at, found := next.positions[key]
	if !found {
		at, next.positions[key] = len(next.list), len(next.list)
		next.list = append(next.list, queue.Settlement{Queue: key.queue, Partition: key.partition, Term: key.term, Fate: key.fate})
	}
	next.list[at].Spans.Add(span)
	next.list[at].Bytes += bytes
	return at
}

func (s *settler) settle(d *Delivery, fate queue.Fate) {
	d.settlement = s.add(settlementKey{queue: d.queue, partition: d.partition, term: d.term, fate: fate}, queue.One(d.offset), d.size)
	s.next.deliveries = append(s.next.deliveries, d)
}

// afterwards calls done once all that has been added has been applied.
func (s *settler) afterwards(done func()) {
	next := s.gather()
	next.waiting = append(next.waiting, done)
}

func (s *settler) submitNext() {
	batch := s.next
	if s.next, s.busy = nil, batch != nil; s.busy {
		s.submit(batch)
	}
}

func (s *settler) submit(batch *settlements) {
	if s.stopped {
		return
	}
	s.Submit(s.shard, shard.KindQueues, nil, queue.SettleCommand(batch.list), commandTimeout, func(result []byte, err error) {
		var missed []queue.Spans
		if err == nil {
			missed, err = queue.Missed(batch.list, result)
		}
		if err != nil || s.stopped {
			s.Loop.After(retryPause, func() { s.submit(batch) })
			return
		}
		for _, d := range batch.deliveries {
			won := !missed[d.settlement].Has(d.offset)
			if won && d.claimed != nil {
				missed[d.settlement].Add(queue.One(d.offset)) // this node may have two leases on it
			}
			d.settled(won)
		}
		for _, done := range batch.waiting {
			done()
		}
		s.Loop.Later(s.submitNext)
	})
}
