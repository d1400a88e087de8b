package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"tercet/sim"
	"tercet/sim/scenario"
	"tercet/sim/workload"
	"tercet/sim/world"
	"tercet/transport/probe"
)

// A summary adds up the results of a batch.
type summary struct {
	began             time.Time
	runs, failed      uint64
	acked, operations int
	simulated         time.Duration
	faults            map[scenario.Kind]int
	marks             map[probe.Mark]int
	familyRuns        map[string]int
	feats             workload.Tally
	world             world.Stats
}

func newSummary() *summary {
	return &summary{
		began: time.Now(), faults: map[scenario.Kind]int{}, marks: map[probe.Mark]int{}, familyRuns: map[string]int{}, feats: workload.Tally{},
	}
}

func (s *summary) add(result sim.Result) {
	s.runs++
	if len(result.Violations) > 0 {
		s.failed++
	}
	s.acked += result.Acked
	s.operations += result.Operations
	s.simulated += result.Simulated
	for _, kind := range scenario.Kinds {
		s.faults[kind] += result.Faults[kind]
	}
	for mark, count := range result.Marks {
		s.marks[mark] += count
	}
	for family, tally := range result.Feats {
		if tally != nil {
			s.familyRuns[family]++
		}
		for feat, count := range tally {
			s.feats[feat] += count
		}
	}
	s.world.Events += result.World.Events
	s.world.DelaySpikes += result.World.DelaySpikes
	s.world.DialTimeouts += result.World.DialTimeouts
	s.world.StreamTimeouts += result.World.StreamTimeouts
	s.world.PagesKept += result.World.PagesKept
	s.world.PagesDropped += result.World.PagesDropped
	s.world.PagesTorn += result.World.PagesTorn
	s.world.DirectoryOperationsUndone += result.World.DirectoryOperationsUndone
}

func (s *summary) String() string {
	var text strings.Builder
	row := func(label, format string, args ...any) {
		fmt.Fprintf(&text, "%-14s%s\n", label, fmt.Sprintf(format, args...))
	}
	elapsed := time.Since(s.began)
	text.WriteString("\n")
	row("Runs", "%d passed, %d failed, in %v: %.0f seeds a minute",
		s.runs-s.failed, s.failed, elapsed.Round(10*time.Millisecond), float64(s.runs)/elapsed.Minutes())
	row("Simulated", "%v, in %d events", s.simulated.Round(time.Second), s.world.Events)
	row("Checked", "%d operations, %d acknowledged messages", s.operations, s.acked)
	label := "Faults fired"
	for _, kind := range scenario.Kinds {
		if s.faults[kind] > 0 {
			row(label, "%-18s%d", kind, s.faults[kind])
			label = ""
		}
	}
	for _, family := range workload.Families {
		if runs := s.familyRuns[family.Name]; runs > 0 {
			row(family.Name, "%-31s%d", "runs", runs)
			for _, feat := range family.Feats {
				row("", "%-31s%d", feat, s.feats[feat])
			}
		}
	}
	row("Network", "%d delay spikes; %d dials and %d connections timed out",
		s.world.DelaySpikes, s.world.DialTimeouts, s.world.StreamTimeouts)
	row("Power losses", "%d unsynced pages kept, %d dropped, %d torn; %d directory operations undone",
		s.world.PagesKept, s.world.PagesDropped, s.world.PagesTorn, s.world.DirectoryOperationsUndone)
	missed := slices.DeleteFunc(slices.Clone(probe.Marks), func(mark probe.Mark) bool { return s.marks[mark] > 0 })
	row("Coverage", "%d of %d marks reached", len(probe.Marks)-len(missed), len(probe.Marks))
	label = "Not reached"
	for _, mark := range missed {
		row(label, "%s", mark)
		label = ""
	}
	return text.String()
}
