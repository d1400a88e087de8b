package realtime

import (
	"container/heap"
	"math"
	"time"

	"tercet/transport"
)

// never is an uptime that is not reached.
const never time.Duration = math.MaxInt64

// A timer is a record in the loop's own heap, so making or stopping one takes no lock and does
// not involve the Go runtime. It is in the heap exactly while fn is not nil.
type timer struct {
	loop     *Loop
	fn       func()
	due      time.Duration
	sequence uint64
	position int
}

// After implements [transport.Loop].
func (l *Loop) After(delay time.Duration, fn func()) transport.Timer {
	now := l.Uptime()
	l.timersMade++
	t := &timer{loop: l, fn: fn, due: now + min(max(delay, 0), never-now), sequence: l.timersMade}
	heap.Push(&l.timers, t)
	return t
}

func (t *timer) Stop() {
	if t.fn != nil {
		t.fn = nil
		heap.Remove(&t.loop.timers, t.position)
	}
}

// fireTimers runs the timers that are due. Those that they make wait for the next turn, so a
// timer that renews itself cannot starve the network.
func (l *Loop) fireTimers() {
	now := l.Uptime()
	for len(l.timers) > 0 && l.timers[0].due < now {
		t := l.timers[0]
		fn := t.fn
		t.Stop()
		fn()
	}
}

// An alarm is the one runtime timer that wakes a sleeping loop.
type alarm struct {
	timer *time.Timer
	due   time.Duration
}

func newAlarm() *alarm { return &alarm{timer: time.NewTimer(never), due: never} }

// ringBy only ever moves the alarm earlier. Most timers are stopped before they fire, and an
// empty turn now and then is cheaper than a reset on every turn.
func (a *alarm) ringBy(due time.Duration, l *Loop) {
	if due < a.due {
		a.due = due
		a.timer.Reset(due - l.Uptime())
	}
}

// timerHeap implements heap.Interface, earliest first.
type timerHeap []*timer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	if h[i].due != h[j].due {
		return h[i].due < h[j].due
	}
	return h[i].sequence < h[j].sequence
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].position, h[j].position = i, j
}

func (h *timerHeap) Push(item any) {
	t := item.(*timer)
	t.position = len(*h)
	*h = append(*h, t)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return t
}
