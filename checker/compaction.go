package checker

import (
	"slices"
	"time"
)

// replacesFrom is the earliest time at which the entry may remove the earlier ones of its key.
func (w *sparseWorld) replacesFrom(f *fact) time.Duration {
	if t := f.fate; t != nil && t.traceable && !t.doubted && !t.committed() && len(w.stalls) == 0 {
		return never
	}
	return f.visibleFrom()
}

func (w *sparseWorld) findReplacements(l *sparseLog) {
	earliest := map[string]time.Duration{}
	note := func(f *fact) {
		if from, known := earliest[f.Key]; !known || w.replacesFrom(f) < from {
			earliest[f.Key] = w.replacesFrom(f)
		}
	}
	for _, f := range l.facts {
		if f.offset < 0 {
			note(f) // it may be anywhere
		}
	}
	for _, f := range slices.Backward(l.placed) {
		if from, known := earliest[f.Key]; known {
			f.replacedFrom = from
		}
		note(f)
	}
}

// grace is the part of a tombstone's life that can be checked. Nodes count in milliseconds.
func (l *sparseLog) grace() time.Duration {
	if !l.TrueClocks {
		return 0
	}
	return max(0, l.TombstoneLife-time.Millisecond)
}

// mayLack reports whether compaction may have removed a committed entry by the end of a scan.
func (l *sparseLog) mayLack(f *fact, scan *Scan) bool {
	return l.Compacted && (f.replacedFrom <= scan.End || f.Tombstone && f.visibleFrom() <= scan.End-l.grace())
}

// checkRevivals finds a value that was read too late for its reader to be sure of meeting its tombstone.
func (w *sparseWorld) checkRevivals(l *sparseLog) {
	type burial struct {
		tombstone *fact
		// gone is the first scan to lack it, though nothing had replaced it.
		gone *Scan
	}
	burials, buried := map[string][]burial{}, map[*fact]bool{}
	for _, scan := range l.scans {
		for _, f := range l.omitted(scan) {
			if f.Tombstone && f.committed() && f.replacedFrom > scan.End && !buried[f] {
				burials[f.Key], buried[f] = append(burials[f.Key], burial{f, scan}), true
			}
		}
	}
	for _, scan := range l.scans {
		for _, record := range scan.Records {
			f := l.byOffset[record.Offset]
			if f == nil || f.Tombstone || !f.committed() {
				continue
			}
			for _, b := range burials[f.Key] {
				if b.tombstone.offset > f.offset && scan.Start > b.gone.End-l.grace() {
					w.broken(NoRevival, "%s read %s %s, but %s was gone for %s at %s",
						scan.Client, f, scan.Span, b.tombstone, b.gone.Client, seconds(b.gone.End))
				}
			}
		}
	}
}

// checkCompacted demands that the last pass over everything found only the last value of each key.
func (w *sparseWorld) checkCompacted(l *sparseLog) {
	kept := map[string]*fact{}
	for _, scan := range l.scans {
		if !scan.Final || scan.Committed || len(w.stalls) > 0 {
			continue
		}
		for _, record := range scan.Records {
			f := l.byOffset[record.Offset]
			if f == nil {
				continue
			}
			at, healed := seconds(scan.End), seconds(w.healedAt)
			switch {
			case kept[f.Key] != nil:
				w.broken(CompactionActs, "at %s, after healing at %s, %s was still there before %s", at, healed, kept[f.Key], f)
			case f.Tombstone || f.visibleFrom() == never:
				w.broken(CompactionActs, "at %s, after healing at %s, %s was still there, and is no live value", at, healed, f)
			}
			kept[f.Key] = f
		}
	}
}
