package partition

import (
	"cmp"
	"slices"
)

// occupied reports whether retention or compaction could have anything to do with the partition.
func (p *Partition) occupied() bool {
	return !p.dropped && (p.start < p.end || p.plan != Plan{} || len(p.aborts) > 0)
}

// Occupied lists, by id, the partitions that have records, a plan or aborted transactions. Its cost does not
// depend on the others, of which a shard with idle queues has thousands.
func (m *Machine) Occupied() []*Partition {
	m.pruneSuspects()
	slices.SortFunc(m.suspects, func(a, b *Partition) int { return cmp.Compare(a.id, b.id) })
	return slices.Clone(m.suspects)
}

func (m *Machine) suspect(p *Partition) {
	if !p.suspected {
		p.suspected, m.suspects = true, append(m.suspects, p)
	}
}

func (m *Machine) pruneSuspects() {
	m.suspects = slices.DeleteFunc(m.suspects, func(p *Partition) bool {
		p.suspected = p.occupied()
		return !p.suspected
	})
}
