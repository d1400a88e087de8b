package latency

import (
	"testing"
	"time"
)

func TestABoundBelongsToItsOwnBucket(t *testing.T) {
	var h Histogram
	for _, d := range []time.Duration{0, Bounds[0], Bounds[0] + 1, time.Hour} {
		h.Observe(d)
	}
	if want := ([len(Bounds) + 1]uint64{0: 2, 1: 1, len(Bounds): 1}); h.Counts != want || int(h.Seconds) != 3600 {
		t.Errorf("got %+v", h)
	}
}

// This is what timing adds to a turn of the loop, a batch or a sync.
func BenchmarkTiming(b *testing.B) {
	var h Histogram
	started := time.Now()
	for b.Loop() {
		began := time.Since(started)
		h.Observe(time.Since(started) - began + time.Millisecond)
	}
}
