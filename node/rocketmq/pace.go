package rocketmq

import (
	"cmp"
	"time"

	"tercet/transport"
)

// A turnstile lets so many run at once, and the rest in order.
type turnstile struct {
	loop    transport.Loop
	free    int
	waiting []func()
}

// enter calls run, at once if there is room. leave must follow.
func (t *turnstile) enter(run func()) {
	if t.free == 0 {
		t.waiting = append(t.waiting, run)
		return
	}
	t.free--
	run()
}

func (t *turnstile) leave() {
	if len(t.waiting) == 0 {
		t.free++
		return
	}
	t.loop.Later(t.waiting[0])
	t.waiting[0], t.waiting = nil, t.waiting[1:]
}

// forEach runs step for each i below count, a few at a time, and then done with the first error. None starts
// after an error.
func (s *Server) forEach(count int, step func(i int, next func(error)), done func(error)) {
	const width = 16
	var failure error
	started, lanes := 0, width
	var lane func()
	lane = func() {
		if started == count || failure != nil {
			if lanes--; lanes == 0 {
				done(failure)
			}
			return
		}
		started++
		step(started-1, func(err error) {
			failure = cmp.Or(failure, err)
			s.Loop.Later(lane)
		})
	}
	for range width {
		lane()
	}
}

const meterWindow = 10 * time.Second

// A meter gives the rate of messages over the last whole window.
type meter struct {
	count     int
	since     time.Duration
	perSecond float64
}

func (m *meter) tick(now time.Duration) {
	if elapsed := now - m.since; elapsed >= meterWindow {
		*m = meter{since: now, perSecond: float64(m.count) / elapsed.Seconds()}
	}
}
