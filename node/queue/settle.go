package queue

import (
	"errors"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/storage/codec"
)

// ErrReformed is for a settlement that a reform may have made void. The command's result does not show that, so its
// sender must ask [shard.Host.ReformedSince]. Like a timeout, it leaves the outcome open.
var ErrReformed = errors.New("the shard was reformed after it gave the message out, so the message may come again")

// A Settlement takes messages out of one lane. It leaves alone those that have already gone.
//
//	command  count x (queue | partition | term | fate | bytes | spans)
//	result   for each that is Taken: the spans that it did not win
type Settlement struct {
	Queue     controller.QueueID
	Partition controller.PartitionID
	// Term is that of the leader that gave the messages out. After a reform, their offsets could name others.
	Term uint64
	Fate Fate
	// Bytes is the size of their bodies.
	Bytes int64
	Spans Spans
}

// SettleCommand is one that any node may submit, any number of times.
func SettleCommand(settlements []Settlement) []byte {
	w := newCommand(verbSettle)
	w.Count(len(settlements))
	for _, s := range settlements {
		w.Uint(uint64(s.Queue))
		w.Uint(uint64(s.Partition))
		w.Uint(s.Term)
		w.Byte(byte(s.Fate))
		w.Int(s.Bytes)
		s.Spans.encode(&w)
	}
	return w.Buf
}

// Missed returns, for each of the settlements that is [Taken], the messages that it did not win.
func Missed(settlements []Settlement, result []byte) ([]Spans, error) {
	if err := Refusal(result); err != nil {
		return nil, err
	}
	r, missed := codec.NewReader(result[1:]), make([]Spans, len(settlements))
	for i, s := range settlements {
		if s.Fate == Taken {
			missed[i] = decodeSpans(r)
		}
	}
	return missed, r.Finish()
}

func (m *Machine) applySettle(at *shard.Applying, r *codec.Reader, result *codec.Writer) error {
	for range r.Count() {
		s := Settlement{
			Queue: controller.QueueID(r.Uint()), Partition: controller.PartitionID(r.Uint()), Term: r.Uint(), Fate: Fate(r.Byte()),
			Bytes: r.Int(), Spans: decodeSpans(r),
		}
		if r.Err() != nil || s.Fate >= fateCount {
			return codec.ErrMalformed
		}
		won := m.settle(at, s)
		if s.Fate == Taken {
			for _, span := range won {
				s.Spans.Remove(span)
			}
			s.Spans.encode(result)
		}
	}
	return r.Finish()
}

func (m *Machine) settle(at *shard.Applying, s Settlement) (won Spans) {
	c, found := m.open(s.Queue, s.Partition)
	if !found || s.Term < at.Reform || c.subscription.Passive {
		return nil
	}
	for _, span := range s.Spans {
		won = append(won, c.Live(Span{From: span.From, To: min(span.To, c.end)})...)
	}
	dies := s.Fate > Taken && c.subscription.DeadLetters
	if dies && c.Dying == nil {
		c.Dying = new([fateCount]Spans)
	}
	for _, span := range won {
		if c.Gone.Add(span); dies {
			c.Dying[s.Fate].Add(span)
		}
		if c.Returns.Remove(span); m.listener != nil {
			m.listener.Gone(c.subscription, c.index, span)
		}
	}
	if count := won.Count(); count > 0 && c.subscription.Limited() {
		// If some were settled twice, their share of the bytes is a guess. An empty lane corrects it.
		bytes := s.Bytes
		if all := s.Spans.Count(); count < all {
			bytes = s.Bytes / all * count
		}
		if c.Bytes = max(c.Bytes-bytes, 0); c.liveCount() == 0 {
			c.Bytes = 0
		}
		c.Leased = Amount{Count: max(c.Leased.Count-count, 0), Bytes: max(c.Leased.Bytes-bytes, 0)}
	}
	m.trim(at, c)
	return won
}

func (c cursor) liveCount() int64 { return c.end - c.Floor - c.Gone.Count() }

// trim raises the floor, and has a partition of the queue's own delete what lies below it.
func (m *Machine) trim(at *shard.Applying, c cursor) {
	before := c.Floor
	if c.raiseFloor(before); c.Floor > before && c.subscription.Trims {
		m.partitions.Apply(at, partition.Trim{Offset: c.Floor}.Command(c.Partition))
	}
}
