package shard

import (
	"slices"
	"time"
)

// maxClockError is how far this node's wall clock may be from the cluster's before it is not believed.
const maxClockError = time.Minute

// NowMillis is the time for stamping entries and expiring messages. It is this node's wall clock, unless
// most nodes disagree: one wrong clock could otherwise delete every replica's messages.
func (h *Host) NowMillis() int64 {
	own, median := h.Loop.Now().UnixMilli(), (h.medianClock + h.Loop.Uptime()).Milliseconds()
	if max(own-median, median-own) > maxClockError.Milliseconds() {
		return median
	}
	return own
}

func (h *Host) noteClock(node int32, wallMillis int64) {
	h.clocks.set(node, time.Duration(wallMillis)*time.Millisecond-h.Loop.Uptime())
}

// tickClock counts the nodes that are down too. Of two middle clocks it takes the earlier, which deletes less.
func (h *Host) tickClock() {
	if h.ticks%lagTicks == lagTicks-1 {
		for _, removed := range except(h.clocks.keys, h.mesh.Peers()) {
			h.clocks.remove(removed)
			h.conditions.remove(removed)
		}
	}
	h.noteClock(h.self.Node(), h.Loop.Now().UnixMilli())
	h.medianClock = slices.Sorted(slices.Values(h.clocks.values))[(len(h.clocks.values)-1)/2]
}
