// Package world simulates everything below a node: time, processes, TCP and disks. All of it runs
// on the caller's goroutine and draws from one seed, so a run repeats exactly.
//
//	w := world.New(seed)
//	defer w.Close()
//	host := w.Host("n1")
//	process := host.Start() // a transport.Loop and a transport.Network
//	process.Do(func() { start(process, process, host.Disk()) })
//	err := w.RunUntil(ready, time.Minute)
//	host.LosePower()
package world

import (
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"runtime/debug"
	"time"
)

// ErrDeadline reports that the condition of [World.RunUntil] did not come true in time.
var ErrDeadline = errors.New("the simulated deadline passed")

// A World is one simulation. Its methods are for the code that directs the run; simulated code
// sees only a [Process], a [Disk] and an index.
type World struct {
	// Tuning may be changed at any time, and holds from then on.
	Tuning Tuning
	// Stats counts what has happened so far.
	Stats Stats

	now     time.Duration
	queue   eventQueue
	rand    *rand.Rand
	hash    uint64
	failure error

	hosts       []*Host
	hostsByName map[string]*Host

	turn    *Process // whose loop is running, if any
	job     *worker  // whose offloaded work is running, if any
	workers []*worker
	idle    []*worker
}

// Tuning is the world's ordinary behaviour, between faults. Chances run from 0 to 1.
type Tuning struct {
	// Latency is the mean one-way delay of the network.
	Latency time.Duration
	// SpikeChance is the chance that a packet is delayed by up to SpikeDelay more.
	SpikeChance float64
	SpikeDelay  time.Duration
	// SplitChance is the chance that bytes sent together arrive in two parts.
	SplitChance float64
	// SocketBytes is how much a stream holds between its sender and its reader.
	SocketBytes int
	// BusyChance is the chance that a turn takes time, so that events gather for the next.
	BusyChance float64
	// DiskLatency is the mean time of a sync or an index commit. Other calls take a tenth of it.
	DiskLatency time.Duration
	// MaxEvents fails a run that goes on for longer, such as one that loops in zero time.
	MaxEvents int
}

// Stats counts events, and the faults that the world chose for itself.
type Stats struct {
	Events       int
	DelaySpikes  int
	DialTimeouts int
	// StreamTimeouts counts connections that died waiting for a link to heal.
	StreamTimeouts int
	// What power losses did to unsynced pages and directory operations.
	PagesKept, PagesDropped, PagesTorn int
	DirectoryOperationsUndone          int
}

// New returns an empty world at time zero.
func New(seed uint64) *World {
	return &World{
		Tuning: Tuning{
			Latency:     300 * time.Microsecond,
			SplitChance: 0.05,
			SocketBytes: 256 << 10,
			BusyChance:  0.25,
			DiskLatency: time.Millisecond,
			MaxEvents:   20_000_000,
		},
		rand:        rand.New(rand.NewPCG(seed, 0x7465726365740001)),
		hash:        seed,
		hostsByName: map[string]*Host{},
	}
}

// Close ends every process and frees the coroutines of their offloaded work.
func (w *World) Close() {
	for _, worker := range w.workers {
		worker.stop()
	}
	w.workers, w.idle, w.queue = nil, nil, eventQueue{}
}

// Now is the true time since the world began.
func (w *World) Now() time.Duration { return w.now }

// Rand is the seeded source that the world itself draws from.
func (w *World) Rand() *rand.Rand { return w.rand }

// Hash digests the time and order of every event so far, and every byte received or written.
func (w *World) Hash() uint64 { return w.hash }

// After runs fn, outside any process, once the delay has passed.
func (w *World) After(delay time.Duration, fn func()) { w.schedule(delay, call(fn)) }

// Fail ends the run: the current and every later Run call returns the first such error.
func (w *World) Fail(err error) {
	if w.failure == nil {
		w.failure = err
	}
}

// RunFor advances time. A panic in simulated code is returned as an error, with its stack.
func (w *World) RunFor(span time.Duration) error {
	if err := w.RunUntil(func() bool { return false }, span); !errors.Is(err, ErrDeadline) {
		return err
	}
	return nil
}

// RunUntil advances time until done, which it asks between events, returns true. It returns
// [ErrDeadline] if that takes longer than the limit.
func (w *World) RunUntil(done func() bool, limit time.Duration) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			w.failWithPanic(cause)
			w.turn, err = nil, w.failure
		}
	}()
	deadline := w.now + limit
	for w.failure == nil && !done() {
		if !w.queue.hasDue(deadline) {
			w.now = deadline
			return ErrDeadline
		}
		next := w.queue.pop()
		w.now = next.at
		w.mix(uint64(next.at) ^ next.order<<40)
		w.count()
		next.task.run()
	}
	return w.failure
}

func (w *World) failWithPanic(cause any) {
	where := "the simulator"
	if w.job != nil {
		where = "offloaded work on " + w.job.process.host.name
	} else if w.turn != nil {
		where = w.turn.host.name
	}
	w.Fail(fmt.Errorf("panic in %s: %v\n%s", where, cause, debug.Stack()))
}

func (w *World) schedule(delay time.Duration, t task) { w.queue.push(w.now+max(delay, 0), t) }

func (w *World) count() {
	if w.Stats.Events++; w.Stats.Events > w.Tuning.MaxEvents {
		w.Fail(fmt.Errorf("still running after %d events, at %v: something loops without making progress",
			w.Tuning.MaxEvents, w.now))
	}
}

func (w *World) mix(value uint64) {
	w.hash = bits.RotateLeft64((w.hash^value)*0x9e3779b97f4a7c15, 29)
}

func (w *World) chance(p float64) bool { return p > 0 && w.rand.Float64() < p }

// upTo draws a duration in (0, limit].
func (w *World) upTo(limit time.Duration) time.Duration {
	return 1 + time.Duration(w.rand.Int64N(int64(max(limit, 1))))
}

// around draws a duration within half of the mean.
func (w *World) around(mean time.Duration) time.Duration { return mean/2 + w.upTo(mean) }
