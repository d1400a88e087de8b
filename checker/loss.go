package checker

import (
	"slices"
	"time"
)

// A LossWindow is a time in which the cluster was allowed to lose what it acknowledged or delivered. It
// must last until no node serves the lost state any more.
type LossWindow struct {
	From, To time.Duration
}

// RecordLossWindow excuses the loss of what was acknowledged or read in a window.
func (h *History) RecordLossWindow(window LossWindow) { h.windows = append(h.windows, window) }

// inWindow reports whether the answer to a request may have been made in a window.
func (h *History) inWindow(s Span) bool {
	return slices.ContainsFunc(h.windows, func(w LossWindow) bool { return s.Start <= w.To && s.End >= w.From })
}

// lossBy reports whether a window had opened by a time.
func (h *History) lossBy(at time.Duration) bool { return h.inWindow(Span{0, at}) }

// withoutWindows returns the history that must hold whatever was lost. What was acknowledged in a window
// has an unknown outcome, and what was read in one is left out, except by the final read.
func (h *History) withoutWindows() *History {
	if len(h.windows) == 0 {
		return h
	}
	firm := *h
	firm.sends, firm.attempts, firm.commits, firm.deletions = nil, nil, nil, nil
	doubt := func(s Span, outcome Outcome) Outcome {
		if (outcome == Acked || outcome == Accepted) && h.inWindow(s) {
			return Unknown
		}
		return outcome
	}
	twins := make(map[*Send]*Send, len(h.sends))
	for _, send := range h.sends {
		twin := *send
		twin.attempts, twins[send] = nil, &twin
		firm.RecordSend(&twin)
	}
	for _, a := range h.attempts {
		twin := firm.RecordAttempt(twins[a.send], a.stream, a.Start)
		twin.End, twin.Outcome, twin.Offset = a.End, doubt(a.Span, a.Outcome), a.Offset
		twin.doubted = a.Outcome == Acked && twin.Outcome != Acked
	}
	for _, commit := range h.commits {
		twin := *commit
		twin.Outcome = doubt(commit.Span, commit.Outcome)
		firm.RecordCommit(&twin)
	}
	for _, deletion := range h.deletions {
		twin := *deletion
		twin.Outcome = doubt(deletion.Span, deletion.Outcome)
		firm.RecordDeletion(&twin)
	}
	firm.polls = without(h.polls, func(p Poll) bool { return !p.Final && h.inWindow(p.Span) })
	firm.startReads = without(h.startReads, func(r StartRead) bool { return !r.Final && h.inWindow(r.Span) })
	firm.endReads = without(h.endReads, func(r EndRead) bool { return h.inWindow(r.Span) })
	firm.lookups = without(h.lookups, func(l TimeLookup) bool { return h.inWindow(l.Span) })
	firm.epochEnds = without(h.epochEnds, func(e EpochEnd) bool { return h.inWindow(e.Span) })
	firm.commitReads = without(h.commitReads, func(r CommitRead) bool { return h.inWindow(r.Span) })
	firm.assignments = without(h.assignments, func(a Assignment) bool { return h.inWindow(Span{a.Asked, a.At}) })
	firm.faults = without(h.faults, func(f Fault) bool { return f.LossExplains && h.lossBy(f.At) })
	return &firm
}

func without[T any](items []T, drop func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), drop)
}

// checkWindowReads checks what [History.withoutWindows] leaves out. A read in a window may see what is
// later lost, but nothing invented, and nothing in the place of a message that was already safe.
func checkWindowReads(h *History, logs []*log, v *verdict) {
	if len(h.windows) == 0 {
		return
	}
	origins := originsOf(h)
	for _, l := range logs {
		placed := l.placements()
		for i := range h.polls {
			poll := &h.polls[i]
			if poll.Partition != l.partition || poll.Final || !h.inWindow(poll.Span) {
				continue
			}
			l.checkContiguous(poll, v)
			for _, record := range poll.Records {
				l.checkOrigin(&slot{Record: record, origin: origins[record.ID], poll: poll}, v)
				l.checkUnreplaced(poll, record, placed, v)
			}
		}
	}
	type tagged struct {
		cursor
		tag uint64
	}
	commits := map[tagged]*Commit{}
	for _, commit := range h.commits {
		commits[tagged{cursor{commit.Group, commit.Partition}, commit.Tag}] = commit
	}
	for _, r := range h.commitReads {
		if h.inWindow(r.Span) && h.subscription(r.Group) == nil {
			at := cursor{r.Group, r.Partition}
			known := map[uint64]*Commit{r.Tag: commits[tagged{at, r.Tag}]}
			known[0] = &Commit{Offset: -1}
			(&commitLog{cursor: at, reads: []CommitRead{r}}).readsByTag(known, v)
		}
	}
}

func (l *log) checkUnreplaced(poll *Poll, record Record, placed []placement, v *verdict) {
	i, found := slices.BinarySearchFunc(placed, record.Offset, func(p placement, offset int64) int {
		return int(min(max(offset, p.from), p.to-1) - offset)
	})
	if !found || placed[i].storedBy >= poll.Start {
		return
	}
	if safe := placed[i].send.Messages[record.Offset-placed[i].from]; safe.ID != record.ID {
		v.broken(OneMessage, "%s offset %d was message %d by %s, outside any loss window, and message %d for %s at %s",
			l.partition, record.Offset, safe.ID, seconds(placed[i].storedBy), record.ID, poll.Client, seconds(poll.End))
	}
}
