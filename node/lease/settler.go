package lease

import (
	"time"

	"tercet/node/controller"
	"tercet/node/queue"
	"tercet/node/shard"
	"tercet/transport"
)

// settlePace is the least time between the commands of settlements that nobody waits for. Otherwise a consumer that
// acknowledges each message would double the commits, and every publish would queue behind one.
const settlePace = 10 * time.Millisecond

// A settler brings settlements to one shard's log. It has one command out at a time, which it repeats until it has
// been applied, so whatever gathers meanwhile shares the next.
type settler struct {
	*Env
	shard   shard.ID
	next    *settlements
	busy    bool
	stopped bool
	// pause is set while next waits until settlePace after submittedAt.
	pause       transport.Timer
	submittedAt time.Duration
}

// settlements are those of one command.
type settlements struct {
	list       []queue.Settlement
	positions  map[settlementKey]int
	deliveries []*Delivery
	waiting    []func()
	urgent     bool
}

type settlementKey struct {
	queue     controller.QueueID
	partition controller.PartitionID
	term      uint64
	fate      queue.Fate
}

func (s *settler) gather(urgent bool) *settlements {
	if s.next == nil {
		if s.next = (&settlements{positions: map[settlementKey]int{}}); !s.busy {
			s.busy = true
			s.Loop.Later(s.submitNext)
		}
	}
	if urgent {
		s.hurry()
	}
	return s.next
}

// hurry has what has gathered go as soon as it can.
func (s *settler) hurry() {
	if s.next != nil {
		s.next.urgent = true
	}
	if s.pause != nil {
		s.pause.Stop()
		s.pause = nil
		s.Loop.Later(s.submitNext)
	}
}

// add returns the position of the settlement that the span has joined.
func (s *settler) add(key settlementKey, span queue.Span, bytes int64, urgent bool) int {
	next := s.gather(urgent)
	at, found := next.positions[key]
	if !found {
		at, next.positions[key] = len(next.list), len(next.list)
		next.list = append(next.list, queue.Settlement{Queue: key.queue, Partition: key.partition, Term: key.term, Fate: key.fate})
	}
	next.list[at].Spans.Add(span)
	next.list[at].Bytes += bytes
	return at
}

func (s *settler) settle(d *Delivery, fate queue.Fate, urgent bool) {
	d.settlement = s.add(settlementKey{queue: d.queue, partition: d.partition, term: d.term, fate: fate}, queue.One(d.offset), d.size, urgent)
	s.next.deliveries = append(s.next.deliveries, d)
}

// afterwards calls done once all that has been added has been applied.
func (s *settler) afterwards(done func()) {
	next := s.gather(true)
	next.waiting = append(next.waiting, done)
}

func (s *settler) submitNext() {
	batch, now := s.next, s.Loop.Uptime()
	switch s.pause, s.busy = nil, batch != nil; {
	case batch == nil:
	case !batch.urgent && now < s.submittedAt+settlePace:
		s.pause = s.Loop.After(s.submittedAt+settlePace-now, s.submitNext)
	default:
		s.next, s.submittedAt = nil, now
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
