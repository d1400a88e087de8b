package partition

import (
	"slices"

	"tercet/node/shard"
	"tercet/storage/codec"
	"tercet/transport/failpoint"
)

// The shard forgets an aborted transaction once every replica has reported that its records are gone. But a replica
// that loses its disk afterwards can get them again, by replaying the log. So each replica keeps such a transaction,
// as a lingering one, until it knows that its own copy is without them. No limit counts them.

// Lingering is the start of [Partition.Aborts] whose markers may be gone. A reader that needs the marker to see the
// end of a transaction must be told of none of these, and so be given none of their batches.
func (p *Partition) Lingering() Aborts { return p.aborts.below(p.plan.Purged) }

func (p *Partition) sharedAborts() int { return len(p.aborts.from(p.plan.Purged)) }

// forgetAborts drops those whose records have been deleted, or removed from every replica.
func (m *Machine) forgetAborts(p *Partition) {
	purged := min(p.plan.Purged, p.purgedHere)
	if failpoint.Bug("trust-own-report") {
		purged = p.plan.Purged
	}
	if kept := p.aborts.from(max(p.start, purged)); len(kept) < len(p.aborts) {
		m.aborted -= p.sharedAborts()
		p.aborts, p.abortsForgotten = slices.Clone(kept), true
		m.aborted += p.sharedAborts()
		m.touch(p)
	}
}

// NoteCompacted is told when a finished compaction is in a durable checkpoint. It may change what is to be saved.
func (m *Machine) NoteCompacted(p *Partition, c *Compaction) {
	if !p.dropped {
		p.purgedHere = c.goal.Aborted
		m.forgetAborts(p)
	}
}

// MayMislead returns a test for what is read from now on: whether a peer that has forgotten the transactions below an
// offset could take an aborted batch of the bundle for a committed one.
func (p *Partition) MayMislead(peerPurged int64) func(Bundle) bool {
	lingering, behind := p.Lingering(), max(p.plan.Purged, p.purgedHere) < peerPurged
	return func(b Bundle) bool {
		return slices.ContainsFunc(b.Batches(), func(s Stored) bool {
			return behind && s.BaseOffset < peerPurged && s.Batch.Transactional() || lingering.Has(s)
		})
	}
}

// inheritLingering adds to a snapshot's transactions those that matter to the batches that this node keeps.
func (p *Partition) inheritLingering(kept Aborts) {
	if own := kept.below(p.plan.Purged).from(p.start); len(own) > 0 {
		p.aborts, p.abortsForgotten = slices.Concat(own, p.aborts), true
	}
}

func (p *Partition) saveLingering(w shard.StateWriter) {
	key, lingering := partitionKey(keyLingering, p.id), p.Lingering()
	if len(lingering) == 0 {
		w.Delete(key)
		return
	}
	value := codec.Writer{Buf: []byte{formatVersion}}
	value.Count(len(lingering))
	for _, a := range lingering {
		for _, number := range [...]int64{a.Marker, a.Producer, a.First, a.stable} {
			value.Int(number)
		}
	}
	w.Set(key, value.Buf)
}

func (p *Partition) restoreLingering(r *codec.Reader) {
	var lingering Aborts
	for range r.Count() {
		lingering = append(lingering, Aborted{Marker: r.Int(), Producer: r.Int(), First: r.Int(), stable: r.Int()})
	}
	p.aborts = slices.Concat(lingering, p.aborts)
}
