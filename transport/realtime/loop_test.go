package realtime

import (
	"slices"
	"sync"
	"testing"
	"time"
)

// run runs the loop until it is stopped, and fails the test if that takes too long.
func run(t *testing.T, l *Loop) {
	t.Helper()
	watchdog := time.AfterFunc(20*time.Second, l.Stop)
	l.Run()
	if !watchdog.Stop() {
		t.Fatal("the loop was never stopped")
	}
}

func TestATurnIsItsEventsAndThenLater(t *testing.T) {
	l := New()
	var order []string
	note := func(name string) func() { return func() { order = append(order, name) } }
	l.Post(func() {
		l.Post(func() { note("next turn")(); l.Stop() })
		l.Later(func() { l.Later(note("nested later")); note("later 1")() })
		note("event 1")()
	})
	l.Post(func() { l.Later(note("later 2")); note("event 2")() })
	run(t, l)
	want := []string{"event 1", "event 2", "later 1", "later 2", "nested later", "next turn"}
	if !slices.Equal(order, want) {
		t.Fatalf("got %q, want %q", order, want)
	}
}

func TestTimersFireInOrderAndNeverEarly(t *testing.T) {
	l := New()
	type window struct{ from, to time.Duration }
	var fired []window
	pending := 0
	l.Post(func() {
		l.After(never, func() { t.Error("the longest delay fired") })
		for i := range 200 {
			delay := time.Duration(l.Rand().IntN(20)) * time.Millisecond
			due := window{from: l.Uptime() + delay}
			timer := l.After(delay, func() {
				if i%3 == 0 || l.Uptime() < due.from {
					t.Errorf("timer %d fired early or after Stop", i)
				}
				if fired = append(fired, due); len(fired) == pending {
					l.Stop()
				}
			})
			due.to = l.Uptime() + delay
			if i%3 == 0 {
				l.Later(timer.Stop)
				timer.Stop()
			} else {
				pending++
			}
		}
	})
	run(t, l)
	for i := 1; i < len(fired); i++ {
		if fired[i].to < fired[i-1].from {
			t.Fatalf("the timer due at %v fired after the one due at %v", fired[i], fired[i-1])
		}
	}
}

func TestStoppingADueTimerInTheSameTurn(t *testing.T) {
	l := New()
	l.Post(func() {
		var first, second interface{ Stop() }
		first = l.After(0, func() { first.Stop(); second.Stop() })
		second = l.After(0, func() { t.Error("a stopped timer fired") })
		l.After(0, l.Stop)
	})
	run(t, l)
}

func TestARenewingTimerDoesNotStarvePosts(t *testing.T) {
	l := New()
	var renew func()
	renew = func() { l.After(0, renew) }
	l.Post(func() {
		renew()
		l.After(time.Millisecond, func() { go l.Post(l.Stop) })
	})
	run(t, l)
}

func TestOffloadedWorkRunsBesideTheLoop(t *testing.T) {
	l := New()
	gate := make(chan struct{})
	result, got := 0, 0
	l.Post(func() {
		l.Offload(func() { <-gate; result = 42 }, func() { got = result; l.Stop() })
		l.Offload(func() {}, func() { close(gate) })
	})
	run(t, l)
	if got != 42 {
		t.Fatalf("done saw %d", got)
	}
}

func TestPostsKeepEachSendersOrder(t *testing.T) {
	const senders, each = 8, 5000
	l := New()
	var next [senders]int
	var group sync.WaitGroup
	for sender := range senders {
		group.Go(func() {
			for i := range each {
				l.Post(func() {
					if next[sender] == i {
						next[sender]++
					}
				})
			}
		})
	}
	go func() { group.Wait(); l.Post(l.Stop) }()
	run(t, l)
	for sender, count := range next {
		if count != each {
			t.Errorf("sender %d: %d of %d posts ran in order", sender, count, each)
		}
	}
}

func TestLoopsAreSeededDifferently(t *testing.T) {
	if first, second := New().Rand().Uint64(), New().Rand().Uint64(); first == second {
		t.Fatal("two loops drew the same number")
	}
}

func BenchmarkTimer(b *testing.B) {
	l := New()
	for i := range 10_000 {
		l.After(time.Duration(i)*time.Second, func() {})
	}
	for b.Loop() {
		l.After(30*time.Second, func() {}).Stop()
	}
}
