// Package realtime is the [transport.Loop] of a real process: one goroutine, the system's clocks,
// and a goroutine for each piece of offloaded work.
package realtime

import (
	cryptorand "crypto/rand"
	"math/rand/v2"
	"sync"
	"time"

	"tercet/transport"
	"tercet/transport/latency"
)

// A Loop runs in turns. A turn is the functions that were posted since the last one, then the
// timers that are due, then the functions given to Later.
//
// Post and Stop may be called from any goroutine. The other methods belong on the loop.
type Loop struct {
	started time.Time
	random  *rand.Rand
	timers  timerHeap
	// timersMade orders timers that are due at the same instant.
	timersMade uint64
	later      []func()
	turns      latency.Histogram

	// wake holds a token whenever posted is not empty, or stopped is set, and the loop may not
	// have seen it.
	wake chan struct{}

	mu sync.Mutex
	// posted is bounded by those who post: each has a window or a limit of its own.
	posted  []func()
	stopped bool
}

var _ transport.Loop = (*Loop)(nil)

// New returns a loop that waits for [Loop.Run].
func New() *Loop {
	var seed [32]byte
	_, _ = cryptorand.Read(seed[:]) // It never returns an error.
	return &Loop{
		started: time.Now(),
		random:  rand.New(rand.NewChaCha8(seed)),
		wake:    make(chan struct{}, 1),
	}
}

// Run is the loop. It returns after [Loop.Stop].
func (l *Loop) Run() {
	var batch []func()
	alarm := newAlarm()
	defer alarm.timer.Stop()
	for {
		l.mu.Lock()
		batch, l.posted = l.posted, batch[:0]
		stopped := l.stopped
		l.mu.Unlock()
		if stopped {
			return
		}

		began := l.Uptime()
		for i, fn := range batch {
			batch[i] = nil
			fn()
		}
		l.fireTimers()
		l.runLater()
		l.turns.Observe(l.Uptime() - began)

		if len(l.timers) > 0 {
			alarm.ringBy(l.timers[0].due, l)
		}
		select {
		case <-l.wake:
		case <-alarm.timer.C:
			alarm.due = never
		}
	}
}

func (l *Loop) runLater() {
	for i := 0; i < len(l.later); i++ { // The list grows as it runs.
		fn := l.later[i]
		l.later[i] = nil
		fn()
	}
	l.later = l.later[:0]
}

// Post runs fn on the loop, after everything posted before it. It never blocks. A stopped loop
// drops fn.
func (l *Loop) Post(fn func()) {
	l.mu.Lock()
	first := len(l.posted) == 0
	if !l.stopped {
		l.posted = append(l.posted, fn)
	}
	l.mu.Unlock()
	if first {
		l.signal()
	}
}

// Stop makes Run return at the end of the current turn. It does not wait for offloaded work.
func (l *Loop) Stop() {
	l.mu.Lock()
	l.stopped = true
	l.mu.Unlock()
	l.signal()
}

func (l *Loop) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// Turns has how long each took. Their sum is the time that the loop has been busy.
func (l *Loop) Turns() latency.Histogram { return l.turns }

// Now implements [transport.Loop].
func (l *Loop) Now() time.Time { return time.Now().Round(0) }

// Uptime implements [transport.Loop].
func (l *Loop) Uptime() time.Duration { return time.Since(l.started) }

// Later implements [transport.Loop].
func (l *Loop) Later(fn func()) { l.later = append(l.later, fn) }

// Offload implements [transport.Loop].
func (l *Loop) Offload(work, done func()) {
	go func() {
		work()
		l.Post(done)
	}()
}

// Rand implements [transport.Loop].
func (l *Loop) Rand() *rand.Rand { return l.random }
