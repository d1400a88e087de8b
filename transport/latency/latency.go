// Package latency counts durations in fixed buckets, for code that has no locks and may not allocate.
package latency

import "time"

// Bounds are the buckets' upper limits, inclusive.
var Bounds = [...]time.Duration{
	25 * time.Microsecond, 100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 10 * time.Second,
}

// A Histogram is a plain value, so a copy is a snapshot.
type Histogram struct {
	// Counts has one for each of the [Bounds], and a last for what is beyond them.
	Counts [len(Bounds) + 1]uint64
	// Seconds is the sum. A Duration would overflow within days, under many writes at once that each take long.
	Seconds float64
}

// Observe counts one duration.
func (h *Histogram) Observe(d time.Duration) {
	i := 0
	for i < len(Bounds) && d > Bounds[i] {
		i++
	}
	h.Counts[i]++
	h.Seconds += float64(d) / float64(time.Second)
}
