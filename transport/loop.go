// Package transport is the boundary between a node's logic and the world: the loop it runs on,
// its clock, its randomness and its network. The sub-packages hold the real implementations; the
// simulator supplies the others.
package transport

import (
	"math/rand/v2"
	"time"
)

// A Loop runs callbacks one at a time, so the state they share needs no lock.
//
// Every method must be called on the loop. No method calls back before it returns.
type Loop interface {
	// Now is the wall clock. It can jump, and differs between nodes: use it only for timestamps.
	Now() time.Time
	// Uptime is a monotonic clock, for measuring intervals.
	Uptime() time.Duration
	// After runs fn once the delay has passed.
	After(delay time.Duration, fn func()) Timer
	// Later runs fn at the end of this turn, after the events that arrived together, in the order
	// of the calls. It is how work is batched. A function that fn passes to Later also runs in
	// this turn.
	Later(fn func())
	// Offload runs work off the loop, in parallel with it and with other work, and then done on
	// the loop. Work may block on the disk. It must not touch the loop or the loop's state.
	Offload(work, done func())
	// Rand is the loop's only source of randomness.
	Rand() *rand.Rand
}

// A Timer is a pending call from [Loop.After].
type Timer interface {
	// Stop guarantees that the call will not start. Stopping a fired timer does nothing.
	Stop()
}
