package main

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// minMemory leaves room in every share for a batch of the largest size.
const minMemory = 256 << 20

// programBytes is kept from the Go runtime's limit, which does not count the binary's own pages.
const programBytes = 40 << 20

// overshootShare of the memory is kept from that limit too. The limit is soft: the heap grows while a collection runs.
const overshootShare = 16

// heldMessageShare is how much of --memory allows one delayed or undecided message, which takes 64 to 128 bytes.
const heldMessageShare = 512

// memoryShares divide --memory. What they leave is for resident state and connections.
type memoryShares struct {
	requests, replies, tail, pending, indexCache int
	// garbage is how far a busy heap may grow between collections.
	garbage int
}

func divideMemory(total int) memoryShares {
	return memoryShares{
		requests:   total / 16,
		replies:    total / 8,
		tail:       total / 8,
		pending:    total / 4,
		indexCache: total / 16,
		garbage:    total / 16 * 3,
	}
}

const (
	paceInterval = 250 * time.Millisecond
	// A node is busy from an interval in which it allocates busyBytes, until calmIntervals pass
	// without another.
	busyBytes     = 4 << 20
	calmIntervals = 20

	// A busy node collects so often in an interval, but not before it has leastGarbage.
	collectionsPerInterval = 2
	leastGarbage           = 32 << 20

	idlePercent = 100
	// leastHeap is the heap that the Go runtime assumes, however little is live.
	leastHeap = 4 << 20
)

// A pacer chooses the garbage collector's percentage. No fixed one will do: frames are large and
// short-lived, so at 100 a small heap is collected every few frames, and much more makes an idle
// node large. A busy node gets as much garbage between collections as keeps them rare.
type pacer struct {
	garbage   uint64
	allocated uint64
	// busyFor is the number of intervals until the node counts as idle.
	busyFor int
}

// next is given, once an interval, the bytes ever allocated and the bytes now live. It returns
// the percentage, and whether the node has just become idle.
func (p *pacer) next(allocated, live uint64) (percent int, calmed bool) {
	fresh := allocated - p.allocated
	if fresh >= busyBytes {
		p.busyFor = calmIntervals
	} else if p.busyFor > 0 {
		p.busyFor--
		calmed = p.busyFor == 0
	}
	p.allocated = allocated
	if p.busyFor == 0 {
		return idlePercent, calmed
	}
	// Whole hundreds change rarely, and each change stops the world.
	garbage := min(max(fresh/collectionsPerInterval, leastGarbage), p.garbage)
	return max(idlePercent, int(garbage/max(live, leastHeap))*100), false
}

// manageMemory sets up the garbage collector, except where the Go runtime's own variables do.
func manageMemory(total int) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(total - programBytes - total/overshootShare))
	}
	if os.Getenv("GOGC") == "" {
		go paceCollector(&pacer{garbage: uint64(divideMemory(total).garbage)})
	}
}

func paceCollector(p *pacer) {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	current := idlePercent
	for range time.Tick(paceInterval) {
		metrics.Read(samples)
		percent, calmed := p.next(samples[0].Value.Uint64(), samples[1].Value.Uint64())
		if percent != current {
			current = percent
			debug.SetGCPercent(percent)
		}
		if calmed {
			debug.FreeOSMemory()
		}
	}
}

// compactionShare of the memory is for the keys of the partition that is being compacted.
const compactionShare = 32
