package sim

import (
	"time"

	"tercet/checker"
)

const (
	// A node goes by the median of the clocks that it has heard of if its own is a minute from that. What it has
	// heard may be as old as a connection can stall, which is 40 s.
	trustedClockError = time.Minute - 40*time.Second
	// clockNewsDelay is how long after healing every node has heard from every other.
	clockNewsDelay = 5 * time.Second
)

func (m *member) clockReading() time.Duration { return time.Duration(m.host.Clock().UnixNano()) }

// recordClock must follow every change to the member's wall clock.
func (m *member) recordClock() {
	m.run.history.RecordClock(checker.Clock{Node: m.id, From: m.run.world.Now(), Reading: m.clockReading(), GainPPM: m.wallGainPPM})
}

// advanceClocks sets every clock to the latest time that any has shown. Otherwise a timer that one leader took
// could wait for hours by the clock of the next, and the run could not tell it from one that is stuck.
func (r *run) advanceClocks() {
	now := r.world.Now()
	latest := max(r.history.HighestReading(now), time.Duration(r.clients.Now().UnixNano()))
	for _, m := range r.members {
		if behind := latest - m.clockReading(); behind > 0 {
			m.host.JumpClock(behind)
			m.recordClock()
		}
	}
	if since, apart := r.history.ClocksApart(trustedClockError, now); apart {
		r.history.RecordClockDispute(checker.Span{Start: since, End: now + clockNewsDelay})
	}
}
