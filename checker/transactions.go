package checker

import (
	"cmp"
	"slices"
	"strings"
)

// A fate is what the history shows of a transaction.
type fate struct {
	*Transaction
	// acked is set if its commit was acknowledged, outside every loss window.
	acked bool
	// seen is the first of its entries that was read as committed.
	seen *fact
	// doubted is set if a loss window may have taken a part of it. Each entry then stands for itself.
	doubted bool
	// traceable is set if it has an entry that nothing may remove, so that the final read shows its fate.
	traceable bool
}

func (w *sparseWorld) newFate(t *Transaction) *fate {
	f := &fate{Transaction: t}
	if t.Commit != nil {
		effect := t.Commit.Span
		if t.Commit.Outcome == Unknown {
			effect.End = never
		}
		f.doubted = w.inWindow(effect)
		f.acked = t.Commit.Outcome == Acked && !f.doubted
	}
	return f
}

func (f *fate) committed() bool { return f.acked || f.seen != nil }

// checkStableOffsets finds one that had passed a transaction whose commit was yet to be asked for.
func (w *sparseWorld) checkStableOffsets(l *sparseLog) {
	if l.Age > 0 {
		return // the start may carry it past
	}
	// latest[i] is, of the first i facts, the one whose commit was asked for last.
	latest := make([]*fact, len(l.placed)+1)
	for i, f := range l.placed {
		latest[i+1] = latest[i]
		if f.fate != nil && f.fate.acked && !f.fate.doubted && (latest[i] == nil || f.visibleFrom() > latest[i].visibleFrom()) {
			latest[i+1] = f
		}
	}
	for _, scan := range l.scans {
		if f := latest[l.below(scan.Stable)]; f != nil && f.visibleFrom() > scan.End {
			w.broken(NoDirtyReads, "%s was given the stable offset %d at %s, past %s, which was open until %s",
				scan.Client, scan.Stable, seconds(scan.End), f, seconds(f.visibleFrom()))
		}
	}
}

// checkMarkers finds a marker between two writes of one transaction. A node ends such a second part by itself
// after a while, which would hide it from every other check.
func (w *sparseWorld) checkMarkers(l *sparseLog) {
	markers := map[int64][]int64{}
	for _, scan := range l.scans {
		for _, m := range scan.Markers {
			if i, known := slices.BinarySearch(markers[m.ProducerID], m.Offset); !known {
				markers[m.ProducerID] = slices.Insert(markers[m.ProducerID], i, m.Offset)
			}
		}
	}
	first := map[*fate]*fact{}
	for _, f := range l.placed {
		if f.fate == nil || f.fate.Leaky || f.fate.doubted {
			continue
		}
		first[f.fate] = cmp.Or(first[f.fate], f)
		own := markers[f.fate.ProducerID]
		if i, _ := slices.BinarySearch(own, first[f.fate].offset); i < len(own) && own[i] < f.offset {
			w.broken(MarkerIsLast, "%s was sent at %s, and lies after the marker at offset %d", f, seconds(f.write.Start), own[i])
		}
	}
}

// checkFencing finds a commit that was first asked for when a successor had the id.
func (w *sparseWorld) checkFencing() {
	for _, t := range w.sparse.transactions {
		if f := w.fates[t]; t.Commit == nil || !f.committed() || w.inWindow(t.Producer.Span) {
			continue
		}
		i := slices.IndexFunc(w.sparse.incarnations, func(next *Incarnation) bool {
			return next.Start > t.Producer.End && next.End < t.Commit.Start && next.ID == t.Producer.ID && !w.inWindow(next.Span)
		})
		if i >= 0 {
			next := w.sparse.incarnations[i]
			w.broken(FencedOut, "%s was committed from %s on, though %s had taken the id %s by %s",
				t, seconds(t.Commit.Start), next.Client, next.ID, seconds(next.End))
		}
	}
}

// checkProcessing counts the outputs of each message in the final read of a source.
func (w *sparseWorld) checkProcessing(l *sparseLog) {
	if len(w.stalls) > 0 || !slices.ContainsFunc(w.sparse.topics, func(t SparseTopic) bool { return t.Source == l.Name }) {
		return
	}
	outputs, excused := map[uint64][]string{}, map[uint64]bool{}
	for _, write := range w.sparse.writes {
		for _, entry := range write.Entries {
			if f := w.facts[entry.ID]; f.Input != 0 && f.final {
				outputs[f.Input] = append(outputs[f.Input], f.String())
			}
			if fate := w.fates[write.Transaction]; fate != nil && fate.doubted {
				excused[entry.Input] = true
			}
		}
	}
	// What comes to lie where a processor has read in a loss window is not owed to it.
	for _, scan := range w.sparse.scans {
		if scan.Feeds && scan.Partition == l.partition && w.inWindow(scan.Span) {
			for _, f := range l.placed[l.below(scan.From):l.below(scan.Next)] {
				excused[f.ID] = true
			}
		}
	}
	for _, f := range l.placed {
		if made := outputs[f.ID]; f.final && len(made) != 1 && !excused[f.ID] {
			w.broken(ExactlyOnce, "%s has %d committed outputs: [%s]", f, len(made), strings.Join(made, "; "))
		}
	}
}
