package world_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"tercet/sim/world"
)

func newWorld(t *testing.T, seed uint64) *world.World {
	w := world.New(seed)
	t.Cleanup(w.Close)
	return w
}

func run(t *testing.T, w *world.World, span time.Duration) {
	t.Helper()
	if err := w.RunFor(span); err != nil {
		t.Fatal(err)
	}
}

func TestTurnOrder(t *testing.T) {
	w := newWorld(t, 1)
	p := w.Host("a").Start()
	var got []string
	note := func(s string) func() { return func() { got = append(got, s) } }
	p.Do(func() {
		p.After(2*time.Second, note("second"))
		p.After(time.Second, note("first"))
		p.After(time.Second, note("stopped")).Stop()
		p.Later(func() { p.Later(note("nested")) })
		p.Later(note("later"))
		note("turn")()
	})
	run(t, w, time.Minute)
	if want := []string{"turn", "later", "nested", "first", "second"}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestSomeTurnsBatchEvents(t *testing.T) {
	w := newWorld(t, 1)
	p := w.Host("a").Start()
	sizes, size := map[int]int{}, 0
	for i := range 200 {
		p.After(time.Duration(i)*50*time.Microsecond, func() {
			if size++; size == 1 {
				p.Later(func() { sizes[min(size, 2)]++; size = 0 })
			}
		})
	}
	run(t, w, time.Second)
	if sizes[1] == 0 || sizes[2] == 0 {
		t.Fatalf("turns by size: %v", sizes)
	}
}

func TestPauseHoldsTimersAndOffloadedWork(t *testing.T) {
	w := newWorld(t, 1)
	p := w.Host("a").Start()
	var firedAt time.Duration
	worked := false
	var doomed interface{ Stop() }
	p.After(time.Second, func() { firedAt = p.Uptime(); doomed.Stop() })
	doomed = p.After(2*time.Second, func() { t.Error("a timer ran after Stop") })
	p.Offload(func() { worked = true }, func() {})
	p.Pause()
	run(t, w, 5*time.Second)
	if firedAt != 0 || worked {
		t.Fatal("a paused process ran")
	}
	p.Resume()
	run(t, w, time.Second)
	if firedAt < 5*time.Second || !worked {
		t.Fatalf("after resuming: fired at %v, worked %v", firedAt, worked)
	}
}

func TestClocks(t *testing.T) {
	for _, ppm := range []int64{-200, 200} {
		w := newWorld(t, 1)
		host := w.Host("a")
		host.DriftClocks(10_000, ppm)
		p := host.Start()
		began := p.Now()
		var firedAt time.Duration
		p.After(7*time.Second, func() { firedAt = p.Uptime() })
		run(t, w, 100*time.Second)
		host.JumpClock(-time.Hour)
		if got := p.Now().Sub(began); got != 101*time.Second-time.Hour {
			t.Errorf("the wall clock moved by %v", got)
		}
		if got := p.Uptime() - 100*time.Second; got != time.Duration(ppm)*100*time.Microsecond {
			t.Errorf("the monotonic clock gained %v", got)
		}
		if firedAt < 7*time.Second || firedAt > 7*time.Second+time.Microsecond {
			t.Errorf("the timer fired at %v", firedAt)
		}
	}
}

func explode() { panic("boom") }

func TestFailuresEndTheRun(t *testing.T) {
	for want, start := range map[string]func(*world.World, *world.Process){
		"panic in a: boom":   func(_ *world.World, p *world.Process) { p.After(0, explode) },
		"world_test.explode": func(_ *world.World, p *world.Process) { p.Offload(explode, func() {}) },
		"used the loop":      func(_ *world.World, p *world.Process) { p.Offload(func() { p.Later(nil) }, nil) },
		"blocking call": func(w *world.World, p *world.Process) {
			p.Later(func() { _ = w.Host("a").Disk().Sync() })
		},
		"still running after": func(_ *world.World, p *world.Process) {
			var again func()
			again = func() { p.Later(again) }
			again()
		},
	} {
		w := newWorld(t, 1)
		w.Tuning.MaxEvents = 1000
		start(w, w.Host("a").Start())
		if err := w.RunFor(time.Second); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
