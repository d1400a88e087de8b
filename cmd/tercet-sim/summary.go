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
	began                                                 time.Time
	runs, failed                                          uint64
	acked, operations                                     int
	simulated                                             time.Duration
	faults                                                map[scenario.Kind]int
	marks                                                 map[probe.Mark]int
	rocketRuns, amqpRuns, txnRuns, accessRuns, replayRuns int
	feats                                                 workload.Tally
	world                                                 world.Stats
}

func newSummary() *summary {
	return &summary{began: time.Now(), faults: map[scenario.Kind]int{}, marks: map[probe.Mark]int{}, feats: workload.Tally{}}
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
	if result.Feats != nil {
		s.rocketRuns++
	}
	for feat, count := range result.Feats {
		s.feats[feat] += count
	}
	if result.AMQPFeats != nil {
		s.amqpRuns++
	}
	for feat, count := range result.AMQPFeats {
		s.feats[feat] += count
	}
	if result.TxnFeats != nil {
		s.txnRuns++
	}
	for feat, count := range result.TxnFeats {
		s.feats[feat] += count
	}
	if result.AccessFeats != nil {
		s.accessRuns++
	}
	for feat, count := range result.AccessFeats {
		s.feats[feat] += count
	}
	if result.ReplayFeats != nil {
		s.replayRuns++
	}
	for feat, count := range result.ReplayFeats {
		s.feats[feat] += count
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
	counts := func(protocol string, runs int, feats []workload.Feat) {
		if runs == 0 {
			return
		}
		row(protocol, "%-31s%d", "runs", runs)
		for _, feat := range feats {
			row("", "%-31s%d", feat, s.feats[feat])
		}
	}
	counts("RocketMQ", s.rocketRuns, workload.Feats)
	counts("AMQP", s.amqpRuns, workload.AMQPFeats)
	counts("Transactions", s.txnRuns, workload.TxnFeats)
	counts("Access", s.accessRuns, workload.AccessFeats)
	counts("Replay", s.replayRuns, workload.ReplayFeats)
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
