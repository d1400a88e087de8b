package checker

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// RetentionGrace is how long a healed cluster may take to trim a partition that is over its limits.
const RetentionGrace = 10 * time.Second

const (
	// slackDivisor gives the share of a limit by which a partition may overrun it.
	slackDivisor = 16
	// clockGrain allows for brokers that count in whole milliseconds.
	clockGrain = 2 * time.Millisecond
)

// A Retention is a topic's limits, of which 0 is none. A topic without one is kept for ever.
type Retention struct {
	Topic string
	Age   time.Duration
	Bytes int
	// TrueClocks means that the brokers' wall clocks keep the history's time. Otherwise no age is checked.
	TrueClocks bool
}

// A StartRead is an answer to "which is the first offset that is kept?", from a broker that was leader
// at some time in the span.
type StartRead struct {
	Span
	Client    string
	Partition Partition
	Offset    int64
	// Final marks the reads that are made during and after a [Drain].
	Final bool
}

// A Deletion is one try at deleting the messages before an offset. The client fills in End, Outcome and
// NewStart.
type Deletion struct {
	Span
	Client    string
	Partition Partition
	// Before is -1 for all that there are.
	Before   int64
	Outcome  Outcome
	NewStart int64
}

// RecordRetention records a topic's limits.
func (h *History) RecordRetention(limits Retention) { h.retentions = append(h.retentions, limits) }

// RecordStartRead records a read of a partition's start.
func (h *History) RecordStartRead(read StartRead) { h.startReads = append(h.startReads, read) }

// RecordDeletion records a deletion before it is sent.
func (h *History) RecordDeletion(deletion *Deletion) { h.deletions = append(h.deletions, deletion) }

// first returns the offset from which the final read is whole.
func (l *log) first() int64 {
	if l.drain == nil {
		return l.startAtMost(never)
	}
	return l.drain.First
}

// startAtLeast returns the highest start that was seen before a time.
func (l *log) startAtLeast(at time.Duration) (start int64) {
	for _, read := range l.startReads {
		if read.End < at {
			start = max(start, read.Offset)
		}
	}
	return start
}

// startAtMost returns the lowest start that was seen after a time.
func (l *log) startAtMost(at time.Duration) int64 {
	if l.limits.Age == 0 && l.limits.Bytes == 0 && len(l.deletions) == 0 {
		return 0
	}
	start := int64(math.MaxInt64)
	for _, read := range l.startReads {
		if read.Start >= at {
			start = min(start, read.Offset)
		}
	}
	return start
}

// A placement is a copy of a send that was acknowledged or read, and so was stored by a known time.
type placement struct {
	send     *Send
	from, to int64
	storedBy time.Duration
}

// placements returns them in the order of the log.
func (l *log) placements() []placement {
	var all []placement
	for _, send := range l.sends {
		size := int64(len(send.Messages))
		for _, attempt := range send.attempts {
			if attempt.Outcome == Acked {
				all = append(all, placement{send, attempt.Offset, attempt.Offset + size, attempt.End})
			}
		}
		for _, s := range l.copies[send] {
			all = append(all, placement{send, s.Offset, s.Offset + size, s.poll.End})
		}
	}
	slices.SortStableFunc(all, func(a, b placement) int {
		return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.storedBy, b.storedBy))
	})
	return slices.CompactFunc(all, func(a, b placement) bool { return a.from == b.from })
}

// checkStarts finds starts that fall, that rise without cause, and that fail to rise.
func (l *log) checkStarts(h *History, v *verdict) {
	for _, d := range l.deletions {
		if d.Outcome == Acked && d.NewStart < d.Before {
			v.broken(StartHolds, "%s deleted %s up to offset %d %s, and was told that it starts at %d",
				d.Client, l.partition, d.Before, d.Span, d.NewStart)
		}
	}
	placed := l.placements()
	var highest int64
	for _, read := range l.startReads {
		const saw = "%s saw %s start at offset %d %s, but "
		if least := l.startAtLeast(read.Start); read.Offset < least {
			v.broken(StartHolds, saw+"it had already started at %d",
				read.Client, l.partition, read.Offset, read.Span, least)
		}
		// The first sight of a start is the hardest to excuse.
		if read.Offset > highest && !l.mayStartAt(read.Offset, read.End, placed) {
			v.broken(DeletedForCause, saw+"neither a request nor a limit lets offset %d go",
				read.Client, l.partition, read.Offset, read.Span, read.Offset-1)
		}
		highest = max(highest, read.Offset)
	}
	if l.drain != nil && l.drain.First > highest {
		v.broken(DeletedForCause, "the final read of %s began at offset %d, but it was never seen to start after %d",
			l.partition, l.drain.First, highest)
	}
	if n := len(l.startReads); n > 0 && h.healed && l.startReads[n-1].Start >= h.healedAt+RetentionGrace {
		l.checkTrimmed(l.startReads[n-1], placed, v)
	}
}

// mayStartAt reports whether something allowed the message before an offset to be deleted by a time.
func (l *log) mayStartAt(start int64, at time.Duration, placed []placement) bool {
	for _, d := range l.deletions {
		before := d.Before
		if before < 0 && d.Outcome == Acked {
			before = d.NewStart // which is checked as a read of the end
		}
		if d.Outcome != Refused && d.Start <= at && (before < 0 || start <= before) {
			return true
		}
	}
	if l.limits.Age > 0 {
		// A batch is stored after it is sent, and after those before it in the log.
		var storedAfter time.Duration
		for _, p := range placed {
			if p.from < start {
				storedAfter = max(storedAfter, p.send.earliest())
			}
		}
		if !l.limits.TrueClocks || at-storedAfter+clockGrain > l.limits.Age {
			return true
		}
	}
	return l.limits.Bytes > 0 && l.mostBytesFrom(start, at, placed) >= l.limits.Bytes
}

// mostBytesFrom bounds the size of the batches from an offset on, at a time.
func (l *log) mostBytesFrom(start int64, at time.Duration, placed []placement) (bytes int) {
	copies := map[*Send]int{}
	next, gaps := start, l.drain == nil
	for _, p := range placed {
		copies[p.send]++
		if p.to <= start {
			continue
		}
		gaps, next = gaps || p.from > next, p.to
		if p.send.earliest() <= at {
			bytes += p.send.Bytes
		}
	}
	if !gaps && next >= l.drain.End {
		return bytes
	}
	// Any attempt that is not accounted for may have filled the offsets that nobody read.
	for _, send := range l.sends {
		possible := len(send.attempts) - send.count(Refused)
		if send.Idempotent {
			possible = min(possible, 1)
		}
		if send.earliest() <= at {
			bytes += max(possible-copies[send], 0) * send.Bytes
		}
	}
	return bytes
}

// checkTrimmed finds a partition that was well over a limit for all of the grace before a read.
func (l *log) checkTrimmed(read StartRead, placed []placement, v *verdict) {
	const kept = "%s still started at offset %d at %s, though "
	due, limits, behindFirst := read.Start-RetentionGrace, l.limits, 0
	for _, p := range placed {
		if p.to <= read.Offset || p.storedBy > due {
			continue
		}
		if limits.Age > 0 && limits.TrueClocks && due-p.storedBy > limits.Age+limits.Age/slackDivisor+clockGrain {
			v.broken(RetentionActs, kept+"offset %d was stored by %s and the limit is %v",
				l.partition, read.Offset, seconds(read.Start), p.to-1, seconds(p.storedBy), limits.Age)
			return
		}
		if p.from > read.Offset {
			behindFirst += p.send.Bytes
		}
	}
	if limits.Bytes > 0 && behindFirst > limits.Bytes+limits.Bytes/slackDivisor {
		v.broken(RetentionActs, kept+"%d bytes had followed its first batch by %s and the limit is %d",
			l.partition, read.Offset, seconds(read.Start), behindFirst, seconds(due), limits.Bytes)
	}
}
