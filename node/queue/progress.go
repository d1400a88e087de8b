package queue

import (
	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/storage/codec"
)

// Progress is what a leader knows of one lane, and the next leader will need.
//
//	term | count x (queue | partition | used | mark | leased count | leased bytes | tallies)
type Progress struct {
	Queue     controller.QueueID
	Partition controller.PartitionID
	Used      bool
	Mark      int64
	Leased    Amount
	// Returns has only the tallies that have changed.
	Returns Tallies
}

// ProgressCommand takes effect only in the given term.
func ProgressCommand(term uint64, all []Progress) []byte {
	w := newCommand(verbProgress)
	w.Uint(term)
	w.Count(len(all))
	for _, p := range all {
		w.Uint(uint64(p.Queue))
		w.Uint(uint64(p.Partition))
		w.Bool(p.Used)
		w.Int(p.Mark)
		w.Int(p.Leased.Count)
		w.Int(p.Leased.Bytes)
		p.Returns.encode(&w)
	}
	return w.Buf
}

func (m *Machine) applyProgress(at *shard.Applying, r *codec.Reader) error {
	if r.Uint() != at.Term && r.Err() == nil {
		return ErrStale
	}
	for range r.Count() {
		p := Progress{
			Queue: controller.QueueID(r.Uint()), Partition: controller.PartitionID(r.Uint()), Used: r.Bool(), Mark: r.Int(),
			Leased: Amount{Count: r.Int(), Bytes: r.Int()}, Returns: decodeTallies(r),
		}
		c, found := m.open(p.Queue, p.Partition)
		if !found || r.Err() != nil {
			continue
		}
		c.Mark, c.Leased, c.subscription.Used = p.Mark, p.Leased, c.subscription.Used || p.Used
		for _, tally := range p.Returns {
			if c.Floor <= tally.Offset && tally.Offset < c.end && !c.Gone.Has(tally.Offset) {
				c.Returns.Set(tally)
			}
		}
	}
	return r.Finish()
}
