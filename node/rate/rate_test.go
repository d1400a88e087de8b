package rate

import (
	"math"
	"testing"
)

func TestAMeterFollowsASteadyRateAndForgetsIt(t *testing.T) {
	var m *Meter
	now := int64(1_000_000_123)
	for _, perSecond := range []int64{100, 2000, 10} {
		for range 400 {
			now += 100
			m = m.Add(now, perSecond/10)
		}
		if got := m.PerSecond(now); math.Abs(got/float64(perSecond)-1) > 0.01 {
			t.Errorf("%d a second were measured as %v", perSecond, got)
		}
	}
	if got := m.PerSecond(now + WindowMillis); got != 0 || m.Last() != now {
		t.Errorf("a window later the rate is %v, and the last event was at %d, not %d", got, m.Last(), now)
	}
}

func TestAMeterStartsAfreshAfterAPauseOrAClockThatIsSetBack(t *testing.T) {
	for _, next := range []int64{500_000 + WindowMillis, 100_000} {
		m := (*Meter)(nil).Add(500_000, 1e6).Add(next, 50)
		if got := m.PerSecond(next + 10_000); got != 5 {
			t.Errorf("at %d: 50 events in 10 s were measured as %v a second", next, got)
		}
	}
}
