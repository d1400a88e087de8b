// Package rate measures how fast something has happened lately, and limits how often it is logged. A meter is moved by
// the events themselves, so it costs nothing while there are none.
package rate

const (
	stepMillis = 5000
	steps      = 6
	// WindowMillis is how far back a meter remembers.
	WindowMillis = steps * stepMillis
)

// A Meter counts events by any one clock. Nil has seen none.
type Meter struct {
	counts [steps]int64
	// first began the events that have followed each other within the window.
	first, last int64
}

// Add returns the meter, which is new if it was nil, had run out, or has seen the clock set back.
func (m *Meter) Add(nowMillis, count int64) *Meter {
	if count <= 0 || nowMillis < 0 {
		return m
	}
	if m == nil || nowMillis-m.last >= WindowMillis || m.last-nowMillis >= stepMillis {
		m = &Meter{first: nowMillis, last: nowMillis}
	}
	for step := m.last/stepMillis + 1; step <= nowMillis/stepMillis; step++ {
		m.counts[step%steps] = 0
	}
	m.last = max(m.last, nowMillis)
	m.counts[m.last/stepMillis%steps] += count
	return m
}

// PerSecond is the mean over the window, or since the events began if that is later.
func (m *Meter) PerSecond(nowMillis int64) float64 {
	if m == nil || m.last-nowMillis >= stepMillis {
		return 0
	}
	oldest, sum := max(max(nowMillis, m.last)/stepMillis-steps+1, 0), int64(0)
	for step := oldest; step <= m.last/stepMillis; step++ {
		sum += m.counts[step%steps]
	}
	return float64(sum) * 1000 / float64(max(nowMillis-max(m.first, oldest*stepMillis), stepMillis))
}

// Last is when the last event was, or zero.
func (m *Meter) Last() (millis int64) {
	if m == nil {
		return 0
	}
	return m.last
}
