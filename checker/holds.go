package checker

import (
	"fmt"
	"slices"
	"time"
)

// A Hold says when a message may enter its log. A send with one has a single attempt.
type Hold struct {
	// Delay counts from when a broker takes the message. Until is a time since 1970. A timer has one of them.
	Delay, Until time.Duration
	// Half marks a message that waits for a [Decision]. The broker may abandon it after Delay.
	Half bool
}

// A Decision is one try at ending a transaction. The client fills in End and Outcome: [Acked] if this decision
// was taken, and [Refused] if the message had been decided before.
type Decision struct {
	Span
	Client  string
	ID      uint64
	Commit  bool
	Outcome Outcome
}

func (d *Decision) String() string {
	if d.Commit {
		return fmt.Sprintf("the commit by %s %s", d.Client, d.Span)
	}
	return fmt.Sprintf("the rollback by %s %s", d.Client, d.Span)
}

// An Abandoned is a half message that the final read found among those that the broker gave up on. The
// broker copies it there and then rolls it back, so a commit may still be first.
type Abandoned struct {
	At time.Duration
	ID uint64
	// Stamp is when it gave up, in milliseconds by its clock.
	Stamp int64
}

// RecordDecision records a decision before it is sent.
func (h *History) RecordDecision(decision *Decision) {
	decision.End = never
	h.decisions = append(h.decisions, decision)
}

// RecordAbandoned records a half message that no check-back decided.
func (h *History) RecordAbandoned(abandoned Abandoned) { h.abandoned = append(h.abandoned, abandoned) }

// A held is a send with a hold, and what became of it.
type held struct {
	*Attempt
	id   uint64
	hold Hold
	// slot is nil if it never appeared. Otherwise some client had it by seen.
	slot *slot
	seen time.Duration
	// missed is set if the final read would have found it.
	missed bool
}

func (m held) String() string {
	return fmt.Sprintf("message %d, sent by %s to %s %s,", m.id, m.send.Client, m.send.Partition, m.Span)
}

// checkHolds checks when, and whether, held messages appeared. The log checkers find those that are doubled.
func checkHolds(h, firm *History, all catalog, v *verdict) {
	pulled := h.firstPulled()
	decisions := map[uint64][]*Decision{}
	for _, d := range h.decisions {
		doubted := *d
		if h.inWindow(d.Span) {
			doubted.Outcome = Unknown
		}
		decisions[d.ID] = append(decisions[d.ID], &doubted)
	}
	for _, attempt := range firm.attempts {
		send := attempt.send
		if send.Hold == nil {
			continue
		}
		m, l := held{Attempt: attempt, id: send.Messages[0].ID, hold: *send.Hold}, all.log(send.Partition)
		if copies := l.copies[send]; len(copies) > 0 {
			m.slot, m.seen = copies[0], copies[0].poll.End
			if at, ok := pulled[m.id]; ok {
				m.seen = min(m.seen, at)
			}
		}
		m.missed = m.slot == nil && l.drain != nil && l.drain.First == 0 && len(h.stalls) == 0
		if m.hold.Half {
			m.checkTransaction(h, decisions[m.id], v)
		} else {
			m.checkTimer(h, v)
		}
	}
}

// stampedEarly reports whether a broker's own timestamp shows that it had not waited for the hold.
func (m held) stampedEarly(h *History, stamp int64, by time.Duration) bool {
	taken := takenDuring(m.Span, m.Outcome)
	taken.End = min(taken.End, by)
	lowest, _ := h.readings(taken)
	at := time.Duration(stamp)*time.Millisecond + clockGrain
	return at < m.hold.Until || m.hold.Delay > 0 && at-m.hold.Delay < lowest && !h.inDispute(taken)
}

// abandonedEarly allows for a clock that was set back while the message waited, which lowers the stamp by as much.
func (m held) abandonedEarly(h *History, a Abandoned) bool {
	return m.stampedEarly(h, a.Stamp+h.setBack(Span{m.Start, a.At}).Milliseconds(), a.At)
}

func (m held) checkTimer(h *History, v *verdict) {
	if m.slot == nil {
		if m.missed && m.Outcome == Accepted {
			v.broken(TimersKept, "%s was accepted, but the final read lacks it", m)
		}
		return
	}
	_, highest := h.readings(Span{m.Start, m.seen})
	stamp := time.Duration(m.slot.Stamp) * time.Millisecond
	switch {
	case highest+clockGrain < m.hold.Until && !h.inDispute(Span{m.Start, m.seen}):
		v.broken(NeverEarly, "%s was read at %s, when it was still %v off by the fastest clock",
			m, seconds(m.seen), m.hold.Until-highest)
	case !h.mayHaveWaited(m.hold.Delay, takenDuring(m.Span, m.Outcome), m.seen):
		v.broken(NeverEarly, "%s was read at %s, though it was to wait for %v", m, seconds(m.seen), m.hold.Delay)
	case m.stampedEarly(h, m.slot.Stamp, m.seen):
		v.broken(NeverEarly, "%s has the timestamp %d, which is before it was due", m, m.slot.Stamp)
	case h.expected.TimersWithin > 0 && m.Outcome == Accepted:
		_, accepted := h.readings(Span{m.End, m.End})
		if late := stamp - max(m.hold.Until, accepted+m.hold.Delay); late > h.expected.TimersWithin {
			v.broken(TimersPrompt, "%s was released %v late, and the limit is %v", m, late, h.expected.TimersWithin)
		}
	}
}

// mayBeFirst returns the decisions of which each may be the one that stands, and those that were said to.
func mayBeFirst(decisions []*Decision) (candidates, taken []*Decision) {
	decidedBy := never
	for _, d := range decisions {
		if d.Outcome != Unknown {
			decidedBy = min(decidedBy, d.End)
		}
		if d.Outcome == Acked {
			taken = append(taken, d)
		}
	}
	if len(taken) > 0 {
		return taken, taken
	}
	return without(decisions, func(d *Decision) bool { return d.Outcome == Refused || d.Start > decidedBy }), nil
}

func (m held) checkTransaction(h *History, decisions []*Decision, v *verdict) {
	candidates, taken := mayBeFirst(decisions)
	commits := func(d *Decision) bool { return d.Commit && d.Start <= m.seen }
	rollsBack := func(d *Decision) bool { return !d.Commit }
	abandoned := slices.IndexFunc(h.abandoned, func(a Abandoned) bool { return a.ID == m.id })
	switch {
	case m.slot != nil && !slices.ContainsFunc(candidates, commits):
		v.broken(OnlyCommitted, "%s was read at %s, but the first decision was among %v", m, seconds(m.seen), candidates)
	case len(taken) > 1:
		v.broken(OnlyCommitted, "%s was decided twice: by %s, and by %s", m, taken[0], taken[1])
	case m.missed && len(taken) > 0 && taken[0].Commit:
		v.broken(CommitsKept, "%s is not in the final read, though %s was taken", m, taken[0])
	case m.missed && m.Outcome == Accepted && abandoned < 0 && !slices.ContainsFunc(candidates, rollsBack):
		v.broken(CommitsKept, "%s is neither in the final read nor abandoned, and the first decision was among %v",
			m, candidates)
	case abandoned >= 0 && m.abandonedEarly(h, h.abandoned[abandoned]):
		v.broken(CommitsKept, "%s was abandoned before its check-backs, which take %v, were over", m, m.hold.Delay)
	}
}
