package partition

import (
	"maps"
	"slices"

	"tercet/node/shard"
)

var _ shard.Heir = (*Machine)(nil)

// Inherit keeps the batches that this node already has. The offsets between the old end and the new
// are missing until they are copied from a peer.
func (m *Machine) Inherit(predecessor shard.Machine, mayDiverge bool) {
	old := predecessor.(*Machine)
	m.abandoned = old.abandoned
	for _, p := range old.unsaved {
		if p.dropped {
			m.abandoned = append(m.abandoned, p.id)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(old.partitions)) {
		before := old.partitions[id]
		before.dropped = true
		if p := m.partitions[id]; p != nil {
			p.inherit(before, mayDiverge)
		} else {
			m.abandoned = append(m.abandoned, id)
		}
	}
	for _, p := range m.Partitions() {
		p.indexed, p.abortsSaved = Span{}, 0
		m.touch(p)
	}
}

func (p *Partition) inherit(before *Partition, mayDiverge bool) {
	p.inherited = slices.Concat(before.inherited, before.recent[before.saved:])
	p.distrusted, p.mustErase, p.trustedEnd = before.distrusted, before.mustErase, before.trustedEnd
	if before.compacted == (progress{known: true, unsaved: true}) {
		p.compacted = before.compacted // the index is yet to hear that its progress is void
	}
	// Only a copy that has gone back in time can have missed a goal that every replica has reported.
	outdated := before.plan.Aborted < p.plan.Purged
	if !mayDiverge && !outdated {
		p.inheritLingering(before.aborts)
		return
	}
	common := commonEnd(before, p)
	if p.start < before.start {
		common = 0 // the index may still list deleted batches, whose segments are gone
	}
	if outdated || before.plan.Aborted > common || !p.plan.covers(before.plan.Goal) {
		common, p.compacted = 0, progress{known: true, unsaved: true} // it was compacted by another history
	}
	if p.inheritLingering(before.aborts.below(common)); common == before.end {
		return
	}
	p.inherited = slices.DeleteFunc(p.inherited, func(e extent) bool { return e.end() > common })
	if !p.mustErase || common < p.trustedEnd {
		p.distrusted, p.mustErase, p.trustedEnd = true, true, common
	}
}

// commonEnd is an offset before which two histories of a partition are the same. One leader wrote all
// of an epoch, so they agree up to where the last epoch that they share ends in either.
func commonEnd(a, b *Partition) int64 {
	endOf := func(p *Partition, i int) int64 {
		if i+1 < len(p.epochs) {
			return p.epochs[i+1].offset
		}
		return p.end
	}
	for i, start := range slices.Backward(a.epochs) {
		if j := slices.Index(b.epochs, start); j >= 0 {
			return min(endOf(a, i), endOf(b, j))
		}
	}
	return 0
}

var _ shard.Hoarder = (*Machine)(nil)

// Abandon implements [shard.Hoarder].
func (m *Machine) Abandon() {
	heir := NewMachine()
	heir.Inherit(m, false)
	*m = *heir
}
