package interop

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"tercet/e2e/cluster"
)

// A checklist is a program that runs checks of its own, and prints the start, pass and fail events that
// clients/rocketmqgo describes.
type checklist struct {
	name string
	// sample is one of its checks, which shows that it ran them.
	sample string
	start  func(handler) *driver
}

// runChecklists runs the programs at once, and reports each check as a subtest. A check that has an excuse is
// skipped if it fails.
func (r *rig) runChecklists(lists []checklist, excuses map[string]string) {
	outcomes := map[string][]string{} // the last event about each CLIENT/FEATURE
	var programs []*driver
	for _, list := range lists {
		program := list.start(func(event string, fields []string) error {
			outcomes[list.name+"/"+fields[0]] = append([]string{event}, fields[1:]...)
			return nil
		})
		r.mu.Lock()
		program.killed = true // how it ends is judged below, so that the others are still heard
		r.mu.Unlock()
		watchdog := time.AfterFunc(2*cluster.Patience, program.kill)
		defer watchdog.Stop()
		programs = append(programs, program)
	}
	for _, program := range programs {
		if err := program.process.Wait(); err != nil {
			r.Errorf("%s: %v", program.name, err)
		}
		program.stop()
	}
	for _, list := range lists {
		if outcomes[list.name+"/"+list.sample] == nil {
			r.Errorf("%s has not run its checks", list.name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(outcomes)) {
		subtest(r.T, name, func(t *testing.T) {
			event, detail := outcomes[name][0], strings.Join(outcomes[name][1:], " ")
			switch excuse := excuses[path.Base(name)]; {
			case event == "pass":
				t.Log(detail, "ms")
			case excuse != "":
				t.Skipf("%s: %s", excuse, detail)
			default:
				(&rig{T: t}).Error(cmp.Or(strings.ReplaceAll(detail, "|", "\n"), "the check did not end"))
			}
		})
	}
}
