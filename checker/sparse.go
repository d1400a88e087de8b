package checker

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A sparseLog is one partition of a [SparseTopic].
type sparseLog struct {
	SparseTopic
	partition Partition
	facts     []*fact
	// placed has the facts whose offsets are known, in order.
	placed   []*fact
	byOffset map[int64]*fact
	// scans leaves out those in a loss window, except the final ones.
	scans []*Scan
}

// A fact is an entry, and what the whole history shows of it.
type fact struct {
	Entry
	write *Write
	// fate is nil for a plain write.
	fate *fate
	// offset is -1 unless it was acknowledged or read outside every loss window.
	offset int64
	// witness is the first such scan to give it as committed, and final is set if the last one did.
	witness *Scan
	final   bool
	// replacedFrom is when a later message with its key may first have been committed.
	replacedFrom time.Duration
}

func (f *fact) String() string {
	text := fmt.Sprintf("message %d", f.ID)
	if f.Tombstone {
		text = fmt.Sprintf("tombstone %d", f.ID)
	}
	if f.fate != nil {
		text += " of " + f.fate.String()
	}
	return fmt.Sprintf("%s (%s offset %d, key %q)", text, f.write.Partition, f.offset, f.Key)
}

// visibleFrom is the earliest time at which the entry may count as committed.
func (f *fact) visibleFrom() time.Duration {
	switch {
	case f.write.Outcome == Refused:
		return never
	case f.fate == nil:
		return f.write.Start
	case f.fate.Commit == nil || f.fate.Commit.Outcome == Refused:
		return never
	}
	return f.fate.Commit.Start
}

// committed reports whether every reader is owed the entry.
func (f *fact) committed() bool {
	return f.offset >= 0 && (f.fate == nil || f.witness != nil || f.fate.committed() && !f.fate.doubted)
}

// sparseWorld is every sparse log, and the transactions across them.
type sparseWorld struct {
	*History
	*verdict
	logs  []*sparseLog
	facts map[uint64]*fact
	fates map[*Transaction]*fate
}

func checkSparseTopics(h *History, v *verdict) {
	w := &sparseWorld{History: h, verdict: v, facts: map[uint64]*fact{}, fates: map[*Transaction]*fate{}}
	w.assemble()
	for _, l := range w.logs {
		w.checkStableOffsets(l)
		w.checkMarkers(l)
		if l.Compacted {
			w.findReplacements(l)
			w.checkRevivals(l)
			w.checkCompacted(l)
		}
		w.checkOmissions(l)
		w.checkSparseStart(l)
		w.checkFinalScans(l)
		w.checkProcessing(l)
		w.checkShares(l)
	}
	w.checkFencing()
	for _, t := range h.sparse.open {
		v.broken(NoneStaysOpen, "at %s, after healing at %s, the transaction of %s was still %s",
			seconds(t.At), seconds(h.healedAt), t.ID, t.State)
	}
}

func (w *sparseWorld) assemble() {
	logs := map[Partition]*sparseLog{}
	for _, topic := range w.sparse.topics {
		for index := range int32(topic.Partitions) {
			l := &sparseLog{SparseTopic: topic, partition: Partition{topic.Name, index}, byOffset: map[int64]*fact{}}
			logs[l.partition], w.logs = l, append(w.logs, l)
		}
	}
	for _, t := range w.sparse.transactions {
		w.fates[t] = w.newFate(t)
	}
	for _, write := range w.sparse.writes {
		l, fate := logs[write.Partition], w.fates[write.Transaction]
		safe := write.Outcome == Acked && !w.inWindow(write.Span)
		if fate != nil {
			fate.doubted = fate.doubted || w.inWindow(write.Span)
			fate.traceable = fate.traceable || safe && !l.Compacted && l.Age == 0
		}
		for i, entry := range write.Entries {
			f := &fact{Entry: entry, write: write, fate: fate, offset: -1, replacedFrom: never}
			w.facts[f.ID], l.facts = f, append(l.facts, f)
			if safe {
				w.place(l, f, write.Offset+int64(i), write.Client, write.End)
			}
		}
	}
	for _, scan := range w.sparse.scans {
		l, firm := logs[scan.Partition], scan.Final || !w.inWindow(scan.Span)
		if firm {
			l.scans = append(l.scans, scan)
		}
		w.checkDeliveries(l, scan, firm)
	}
	for _, l := range w.logs {
		slices.SortFunc(l.placed, func(a, b *fact) int { return cmp.Compare(a.offset, b.offset) })
	}
}

// place notes the offset that a client was given for an entry.
func (w *sparseWorld) place(l *sparseLog, f *fact, offset int64, client string, at time.Duration) {
	switch other := l.byOffset[offset]; {
	case other == f:
	case f.offset >= 0:
		w.broken(OffsetsStay, "%s was at offset %d for %s at %s", f, offset, client, seconds(at))
	case other != nil:
		w.broken(OneMessage, "message %d was in the place of %s for %s at %s", f.ID, other, client, seconds(at))
	default:
		f.offset, l.byOffset[offset], l.placed = offset, f, append(l.placed, f)
	}
}

// checkDeliveries finds what a scan should not have had. Only a firm one is evidence of what is stored.
func (w *sparseWorld) checkDeliveries(l *sparseLog, scan *Scan, firm bool) {
	next := scan.From
	for _, record := range scan.Records {
		f := w.facts[record.ID]
		promise, reason := objection(f, record, scan)
		if record.Offset < next || record.Offset >= scan.Next {
			promise, reason = PollsContiguous, fmt.Sprintf("its place was from %d to %d", next, scan.Next)
		}
		if next = record.Offset + 1; promise != "" {
			w.broken(promise, "%s read message %d at %s offset %d at %s, but %s",
				scan.Client, record.ID, l.partition, record.Offset, seconds(scan.End), reason)
			continue
		}
		if !firm {
			continue
		}
		if w.place(l, f, record.Offset, scan.Client, scan.End); scan.Committed {
			f.witness, f.final = cmp.Or(f.witness, scan), f.final || scan.Final
			if f.fate != nil {
				f.fate.seen = cmp.Or(f.fate.seen, f)
			}
		}
	}
}

func objection(f *fact, record Record, scan *Scan) (promise, reason string) {
	switch {
	case f == nil || f.write.Start > scan.End:
		return NoInvention, "nobody had sent it"
	case f.write.Partition != scan.Partition:
		return NoInvention, "it was sent to " + f.write.Partition.String()
	case scan.Portable && record.Digest != f.Portable || !scan.Portable && record.Digest != f.Digest:
		return NoInvention, "it differs from what " + f.write.Client + " sent"
	case f.write.Outcome == Refused:
		return RefusedAbsent, "every try was refused, " + f.write.String()
	case !scan.Committed || f.visibleFrom() <= scan.End:
		return "", ""
	case f.visibleFrom() == never:
		return NoDirtyReads, f.fate.String() + " was never committed"
	}
	return NoDirtyReads, fmt.Sprintf("the commit of %s was not asked for until %s", f.fate, seconds(f.visibleFrom()))
}

// below counts the placed facts below an offset.
func (l *sparseLog) below(offset int64) int {
	i, _ := slices.BinarySearchFunc(l.placed, offset, func(f *fact, offset int64) int { return cmp.Compare(f.offset, offset) })
	return i
}

// omitted lists the placed facts that a scan passed over.
func (l *sparseLog) omitted(scan *Scan) (facts []*fact) {
	records := scan.Records
	for _, f := range l.placed[l.below(scan.From):l.below(max(scan.From, scan.Next))] {
		for len(records) > 0 && records[0].Offset < f.offset {
			records = records[1:]
		}
		if len(records) == 0 || records[0].Offset != f.offset {
			facts = append(facts, f)
		}
	}
	return facts
}

func (w *sparseWorld) checkOmissions(l *sparseLog) {
	for _, scan := range l.scans {
		for _, f := range l.omitted(scan) {
			owed := f.committed() || !scan.Committed && !l.Compacted && !l.Purged
			if owed && !l.mayLack(f, scan) {
				w.lost(l, f, fmt.Sprintf("%s read from %d to %d at %s", scan.Client, scan.From, scan.Next, seconds(scan.End)))
			}
		}
	}
}

func (w *sparseWorld) lost(l *sparseLog, f *fact, read string) {
	switch {
	case l.Compacted && f.Tombstone:
		w.broken(NoRevival, "%s without %s, which was sent at %s and must stay for %v",
			read, f, seconds(f.write.Start), l.TombstoneLife)
	case l.Compacted:
		w.broken(LastValueKept, "%s without %s, which nothing committed had replaced", read, f)
	case f.fate == nil || !f.committed():
		w.broken(NoLoss, "%s without %s", read, f)
	case f.fate.acked:
		w.broken(AllOrNothing, "%s without %s, whose commit was acknowledged at %s", read, f, seconds(f.fate.Commit.End))
	default:
		seen := f.fate.seen
		w.broken(AllOrNothing, "%s without %s, though %s read %s at %s",
			read, f, seen.witness.Client, seen, seconds(seen.witness.End))
	}
}

// checkSparseStart demands a cause for each start, by when it was first seen.
func (w *sparseWorld) checkSparseStart(l *sparseLog) {
	var start int64
	for _, scan := range l.scans {
		for _, f := range l.placed[l.below(start):l.below(max(start, scan.LogStart))] {
			if l.Age == 0 || l.TrueClocks && scan.End < f.write.Start+l.Age-time.Millisecond {
				w.broken(DeletedForCause, "%s started at %d for %s at %s, past %s, which was sent at %s",
					l.partition, scan.LogStart, scan.Client, seconds(scan.End), f, seconds(f.write.Start))
			}
		}
		start = max(start, scan.LogStart)
	}
}

// checkFinalScans demands that the last pass reached every message. Otherwise a loss at the end could hide.
func (w *sparseWorld) checkFinalScans(l *sparseLog) {
	var last *Scan
	for _, scan := range l.scans {
		if scan.Final && scan.Committed {
			last = scan
		}
	}
	switch {
	case len(w.stalls) > 0: // the run has failed already, with a better explanation
	case last == nil:
		w.broken(Liveness, "%s was never read to its end", l.partition)
	case last.Stable < last.LogEnd:
		w.broken(NoneStaysOpen, "at %s, after healing at %s, %s ended at %d, but its stable offset was %d",
			seconds(last.End), seconds(w.healedAt), l.partition, last.LogEnd, last.Stable)
	default:
		for _, f := range l.placed[l.below(last.Next):] {
			w.broken(NoLoss, "the final read ended at %d, before %s", last.Next, f)
		}
	}
}
