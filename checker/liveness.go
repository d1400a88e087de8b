package checker

import (
	"fmt"
	"slices"
)

// stalls lists what clients left undone. All are listed, since any of them may name the cause.
func stalls(h *History) []Violation {
	var violations []Violation
	for _, stall := range h.stalls {
		detail := fmt.Sprintf("after healing at %s, %s could not %s",
			seconds(h.healedAt), stall.Client, stall.Goal)
		if stall.Obstacle != "" {
			detail += "; its last error was " + stall.Obstacle
		}
		violations = append(violations, Violation{Liveness, detail})
	}
	return violations
}

// checkLiveness demands a write and a full read after healing. Without the read, loss could hide.
func (l *log) checkLiveness(h *History, v *verdict) {
	if len(h.stalls) > 0 {
		return // the run has failed already, with a better explanation
	}
	if l.drain == nil {
		v.broken(Liveness, "%s was never read to its end", l.partition)
		return
	}
	resumed := func(a *Attempt) bool { return (a.Outcome == Acked || a.doubted) && a.Start >= h.healedAt }
	if h.healed && !slices.ContainsFunc(l.attempts, resumed) {
		v.broken(Liveness, "%s acknowledged no write after healing at %s", l.partition, seconds(h.healedAt))
	}
}
