package world

import (
	"math/rand/v2"
	"time"

	"tercet/transport"
)

const (
	// longestTurn bounds how long a busy turn keeps later events waiting.
	longestTurn = 400 * time.Microsecond
	// longestTimer is further off than any run goes, and keeps sums of times from overflowing.
	longestTimer = 365 * 24 * time.Hour
)

// A Process is one life of a program on a host. It is a [transport.Loop] and a
// [transport.Network]. Once it has ended, nothing of it runs again.
type Process struct {
	world    *World
	host     *Host
	rand     *rand.Rand
	born     time.Duration
	driftPPM int64

	dead, paused bool
	waking       bool // a turn is scheduled
	busyUntil    time.Duration

	inbox, spare []task // events for the next turn, and the last turn's emptied slice
	later        []func()
	unflushed    []*stream // sent on during this turn
	frozen       []*worker // offloaded work that became due during a pause

	conns     []*conn
	listeners []*listener
}

var (
	_ transport.Loop    = (*Process)(nil)
	_ transport.Network = (*Process)(nil)
)

// Do runs fn on the loop: at once, unless the process is paused or another turn is running.
func (p *Process) Do(fn func()) {
	if p.world.turn != nil || p.world.job != nil {
		p.post(call(fn))
	} else if !p.dead {
		p.inbox = append(p.inbox, call(fn))
		p.takeTurn()
	}
}

// Crash ends the process, as kill -9 does. Its peers see resets, and the page cache survives.
func (p *Process) Crash() { p.end() }

// Pause stops the loop and its offloaded work, as SIGSTOP does. The host still accepts
// connections and bytes.
func (p *Process) Pause() { p.paused = true }

// Resume ends a pause. Everything that became due meanwhile arrives in one turn.
func (p *Process) Resume() {
	p.paused = false
	for _, worker := range p.frozen {
		p.world.schedule(p.world.upTo(longestTurn), worker)
	}
	p.frozen = nil
	p.wake()
}

// Paused reports whether the process is between Pause and Resume.
func (p *Process) Paused() bool { return p.paused }

func (p *Process) end() {
	if p.dead {
		return
	}
	p.Resume() // frozen work must wake to be unwound
	p.dead = true
	p.host.process = nil
	for _, l := range p.listeners {
		l.Close()
	}
	for len(p.conns) > 0 {
		p.conns[0].abandon()
	}
}

// Now is the host's wall clock.
func (p *Process) Now() time.Time { return p.host.Clock() }

// Uptime is the time since Start, by the host's monotonic clock.
func (p *Process) Uptime() time.Duration { return drifted(p.world.now-p.born, p.driftPPM) }

// Rand is the process's own seeded source.
func (p *Process) Rand() *rand.Rand { return p.rand }

// After implements [transport.Loop].
func (p *Process) After(delay time.Duration, fn func()) transport.Timer {
	p.mustBeOnLoop()
	delay = min(delay, longestTimer)
	if p.driftPPM != 0 && delay > 0 {
		// Rounded up, so that the timer is never early by Uptime.
		delay = time.Duration(float64(delay)*1e6/float64(1e6+p.driftPPM)) + 4
	}
	t := &timer{process: p, fn: fn}
	p.world.schedule(delay, t)
	return t
}

// Later implements [transport.Loop].
func (p *Process) Later(fn func()) {
	p.mustBeOnLoop()
	p.later = append(p.later, fn)
	p.wakeUnlessRunning()
}

func (p *Process) mustBeOnLoop() {
	if p.world.job != nil {
		panic("offloaded work used the loop")
	}
}

// deliver gives the loop an event from the scheduler, which is never inside a turn.
func (p *Process) deliver(t task) {
	if p.waking || p.world.now < p.busyUntil {
		p.post(t)
	} else if !p.dead {
		p.inbox = append(p.inbox, t)
		p.takeTurn()
	}
}

// post keeps an event for a later turn.
func (p *Process) post(t task) {
	if !p.dead {
		p.inbox = append(p.inbox, t)
		p.wake()
	}
}

func (p *Process) wakeUnlessRunning() {
	if p.world.turn != p {
		p.wake()
	}
}

func (p *Process) wake() {
	if !p.waking {
		p.waking = true
		p.world.schedule(p.busyUntil-p.world.now, (*wakeUp)(p))
	}
}

type wakeUp Process

func (u *wakeUp) run() {
	u.waking = false
	(*Process)(u).takeTurn()
}

func (p *Process) takeTurn() {
	if p.paused || p.dead {
		return
	}
	w := p.world
	w.turn = p
	events := p.inbox
	p.inbox = p.spare
	for i := 0; i < len(events) && p.running(); i++ {
		events[i].run()
	}
	clear(events)
	p.spare = events[:0]
	for i := 0; i < len(p.later) && p.running(); i++ {
		w.count()
		p.later[i]()
	}
	clear(p.later)
	p.later = p.later[:0]
	for i := 0; i < len(p.unflushed) && p.running(); i++ {
		p.unflushed[i].awaitsFlush = false
		p.unflushed[i].transmit()
	}
	p.unflushed = p.unflushed[:0]
	w.turn = nil
	if w.chance(w.Tuning.BusyChance) {
		p.busyUntil = w.now + w.upTo(longestTurn)
	}
}

func (p *Process) running() bool { return !p.dead && p.world.failure == nil }

// A timer runs twice: as the scheduler's event, and then in its process's turn.
type timer struct {
	process *Process
	fn      func() // nil once stopped
	due     bool
}

func (t *timer) Stop() { t.fn = nil }

func (t *timer) run() {
	switch {
	case t.fn == nil:
	case t.due:
		t.fn()
	default:
		t.due = true
		t.process.deliver(t)
	}
}
