package partition

import (
	"slices"

	"tercet/node/shard"
	"tercet/node/txn"
	"tercet/storage/batch"
)

func (s *GleanedShard) applyMarker(at *shard.Applying, command []byte) {
	marker, _, _ := txn.DecodeMarker(command) // an intact marker parses
	s.machine.Apply(at, command)
	for _, id := range marker.Partitions {
		p := s.machine.partitions[id]
		if p == nil || IsHolding(id) || len(p.recent) == 0 {
			continue
		}
		known := s.Partition(id)
		known.Aborts = append(known.Aborts, p.aborts.from(p.end-1)...)
		s.report(p)
	}
}

// A Standing is what has become of a batch.
type Standing int

// The standings.
const (
	// Counts is for a batch that was committed, or is of no transaction.
	Counts Standing = iota
	// Void is for a marker, and for a batch that was aborted.
	Void
	// Undecided is for a batch whose transaction has no marker here, or whose marker may be lost.
	Undecided
)

// StandingOf judges a batch at an offset, which may be [Adrift]. It gives the ticket of one that is still open.
func (p *Gleaned) StandingOf(offset int64, b batch.Batch) (Standing, txn.Ticket) {
	switch {
	case !b.Transactional():
		return Counts, txn.Ticket{}
	case b.IsMarker() || p.Aborts.Hides(offset, b):
		return Void, txn.Ticket{}
	case offset == Adrift || p.home == nil || p.home.machine.partitions[p.ID] == nil:
		return Undecided, txn.Ticket{}
	}
	if open, found := p.home.machine.partitions[p.ID].OpenOf(b.ProducerID()); found && open.First <= offset {
		return Undecided, open.Ticket
	}
	if p.adrift && !p.endedBefore(offset, b) {
		return Undecided, txn.Ticket{}
	}
	return Counts, txn.Ticket{}
}

// endedBefore reports whether the batch's transaction had ended when the partition went adrift.
func (p *Gleaned) endedBefore(offset int64, b batch.Batch) bool {
	return !slices.ContainsFunc(p.openAtLoss, func(o Open) bool { return o.ID == b.ProducerID() && o.First <= offset })
}
