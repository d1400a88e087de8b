package checker

import (
	"slices"
	"time"
)

// Expectations are bounds that hold only under a scenario's own faults. Each is off at 0.
type Expectations struct {
	// SendsResume is how long after the start of an outage a send may still begin, and fail.
	SendsResume time.Duration
	// TimersWithin is how late a timer may be released.
	TimersWithin time.Duration
}

// A SendFailure is a plain synchronous send that failed for the application, after all its attempts.
type SendFailure struct {
	Span
	Client, Cause string
}

// Expect sets the bounds.
func (h *History) Expect(expected Expectations) { h.expected = expected }

// RecordOutage records that a fault has struck a broker.
func (h *History) RecordOutage(at time.Duration) { h.outages = append(h.outages, at) }

// RecordSendFailure records a send that the client's own retries did not save.
func (h *History) RecordSendFailure(failure SendFailure) {
	h.sendFailures = append(h.sendFailures, failure)
}

func checkSendFailures(h *History, v *verdict) {
	grace := h.expected.SendsResume
	for _, failure := range h.sendFailures {
		excuses := func(outage time.Duration) bool { return failure.End >= outage && failure.Start < outage+grace }
		if grace > 0 && !slices.ContainsFunc(h.outages, excuses) {
			v.broken(SendsResume, "a send of %s failed %s, with no broker's fault in the %v before: %s",
				failure.Client, failure.Span, grace, failure.Cause)
		}
	}
}
