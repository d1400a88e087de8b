package kafka

import "time"

const (
	defaultTimeout = 30 * time.Second
	maxTimeout     = 5 * time.Minute
)

// requestTimeout is how long to work on a request that asks for millis. Several clients send 0
// when the user has not chosen.
func requestTimeout(millis int32) time.Duration {
	if millis <= 0 {
		return defaultTimeout
	}
	return min(time.Duration(millis)*time.Millisecond, maxTimeout)
}

// oneByOne runs step for each i from 0 to count, each once the one before has called next, and
// then done. Steps that finish at once do not deepen the stack.
func oneByOne(count int, step func(i int, next func()), done func()) {
	var state struct {
		started, finished int
		looping           bool
		next              func()
	}
	run := func() {
		state.looping = true
		for state.started == state.finished && state.started < count {
			state.started++
			step(state.started-1, state.next)
		}
		state.looping = false
		if state.finished == count {
			done()
		}
	}
	state.next = func() {
		if state.finished++; !state.looping {
			run()
		}
	}
	run()
}
