package rate

import "time"

// A Quiet keeps what may happen without end from flooding the log. Its zero value lets the first line through.
type Quiet struct{ until time.Duration }

// Allows reports whether a line may be logged at this uptime. If so, no other may until the pause has passed.
func (q *Quiet) Allows(now, pause time.Duration) bool {
	if now < q.until {
		return false
	}
	q.until = now + pause
	return true
}
