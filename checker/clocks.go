package checker

import (
	"slices"
	"time"
)

// A Clock is how one broker's wall clock runs, from a time until the next that is recorded for it.
type Clock struct {
	Node int32
	From time.Duration
	// Reading is what it showed then, as the time since 1970. It gains GainPPM parts per million.
	Reading time.Duration
	GainPPM int64

	to time.Duration
}

// RecordClock records a broker's clock at the start, and after each jump.
func (h *History) RecordClock(clock Clock) {
	for i := range h.clocks {
		if c := &h.clocks[i]; c.Node == clock.Node {
			c.to = min(c.to, clock.From)
		}
	}
	clock.to = never
	h.clocks = append(h.clocks, clock)
}

// RecordClockDispute records a time in which a broker may go by an old reading of another's clock, because its
// own is too far from the rest. That can cut any delay short.
func (h *History) RecordClockDispute(during Span) { h.dispute = &during }

func (h *History) inDispute(s Span) bool {
	return h.dispute != nil && s.Start <= h.dispute.End && s.End >= h.dispute.Start
}

// ClocksApart returns when the clocks first differed by more than a limit, if they did by a time. It looks just
// before and after each jump, where drift has had its greatest effect, and answers with the jump before.
func (h *History) ClocksApart(limit, by time.Duration) (since time.Duration, apart bool) {
	for i, c := range h.clocks {
		until := by
		if i+1 < len(h.clocks) {
			until = max(c.From, h.clocks[i+1].From-1)
		}
		for _, at := range []time.Duration{c.From, until} {
			if lowest, highest := h.readings(Span{max(0, at-1), at}); highest-lowest > limit {
				return c.From, true
			}
		}
	}
	return 0, false
}

// setBack adds up the backward jumps of the clocks in a span.
func (h *History) setBack(s Span) (total time.Duration) {
	last := map[int32]Clock{}
	for _, c := range h.clocks {
		if before, found := last[c.Node]; found && s.Start <= c.From && c.From <= s.End {
			total += max(before.at(c.From)-c.Reading, 0)
		}
		last[c.Node] = c
	}
	return total
}

// HighestReading returns the latest time that any broker's clock has shown by a time.
func (h *History) HighestReading(by time.Duration) time.Duration {
	_, highest := h.readings(Span{0, by})
	return highest
}

func (c Clock) at(at time.Duration) time.Duration {
	const million = 1_000_000
	elapsed := at - c.From
	return c.Reading + elapsed + elapsed/million*time.Duration(c.GainPPM)
}

func (c Clock) runsDuring(s Span) bool { return c.From <= s.End && c.to > s.Start }

// clocksAgree reports whether all clocks kept one pace and one time throughout.
func (h *History) clocksAgree() bool {
	return !slices.ContainsFunc(h.clocks, func(c Clock) bool { return c.GainPPM != 0 || c.at(0) != h.clocks[0].at(0) })
}

// readings returns the range of what the clocks showed during a span that has an end.
func (h *History) readings(during Span) (lowest, highest time.Duration) {
	lowest = never
	for _, c := range h.clocks {
		if c.runsDuring(during) {
			lowest, highest = min(lowest, c.at(max(c.From, during.Start))), max(highest, c.at(min(c.to, during.End)))
		}
	}
	return lowest, highest
}

// takenDuring returns the span in which a broker took a request, if it did.
func takenDuring(request Span, outcome Outcome) Span {
	if outcome == Unknown {
		request.End = never
	}
	return request
}

// mayHaveWaited reports whether one clock, read when a request was taken, and any clock, read between then
// and a later time, can have differed by the delay.
func (h *History) mayHaveWaited(delay time.Duration, taken Span, by time.Duration) bool {
	taken.End = min(taken.End, by)
	return h.inDispute(Span{taken.Start, by}) || slices.ContainsFunc(h.clocks, func(c Clock) bool {
		if !c.runsDuring(taken) {
			return false
		}
		began := max(c.From, taken.Start)
		_, highest := h.readings(Span{began, by})
		return highest-c.at(began)+clockGrain >= delay
	})
}
