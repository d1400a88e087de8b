package checker

import "time"

// A LossWindow is a time in which the cluster was allowed to lose what it acknowledged or delivered.
type LossWindow struct {
	From, To time.Duration
}

// RecordLossWindow excuses the loss of what was acknowledged or read in a window.
func (h *History) RecordLossWindow(window LossWindow) { h.windows = append(h.windows, window) }
