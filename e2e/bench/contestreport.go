package main

import (
	"fmt"
	"slices"

	"tercet/e2e/bench/page"
)

// diskShare is the part of the disk's synced write rate that is enough, where a target needs more than all of it.
const diskShare = 0.8

// A gauge is one row of a workload's results.
type gauge struct {
	name    string
	of      func(*entrant) samples
	charted bool
	// target is nil for a row that is only shown. Less is better, but for a rate.
	target func(goal) float64
	isRate bool
}

var (
	rateGauge = gauge{
		name: "Messages/s", of: func(e *entrant) samples { return e.perSecond }, charted: true,
		target: func(g goal) float64 { return g.rate }, isRate: true,
	}
	cpuGauge = gauge{
		name: "Broker CPU per message, µs", of: func(e *entrant) samples { return e.cpuMicros }, charted: true,
		target: func(g goal) float64 { return g.cpu },
	}
	memoryGauge = gauge{
		name: "Peak RSS, MiB", of: func(e *entrant) samples { return e.peakMiB },
		target: func(g goal) float64 { return g.memory },
	}
	speedGauges = []gauge{
		rateGauge, cpuGauge,
		{name: "Client CPU per message, µs", of: func(e *entrant) samples { return e.clientMicros }},
		memoryGauge,
	}
	latencyGauges = []gauge{
		{name: "p50, ms", of: func(e *entrant) samples { return e.p50 }},
		{
			name: "p99, ms", of: func(e *entrant) samples { return e.p99 }, charted: true,
			target: func(g goal) float64 { return g.p99 },
		},
		{name: "p99.9, ms", of: func(e *entrant) samples { return e.p999 }},
		cpuGauge, memoryGauge,
	}
)

func (b *bench) printContest(c contest, peers []*peer, heats []heat) {
	table := page.Table{Title: c.title(), Header: []string{"Load", "Measure", "Tercet"}}
	for _, e := range heats[0].entrants[1:] {
		table.Header = append(table.Header, e.name, "Times better")
	}
	for _, p := range peers {
		table.Notes = append(table.Notes, fmt.Sprintf("The warm-up of %s took %s.", p.name(), p.warmedUp))
		if p.repeats > 0 {
			table.Notes = append(table.Notes, fmt.Sprintf("%d of its runs failed, and were repeated.", p.repeats))
		}
	}
	for _, h := range heats {
		b.addHeat(&table, c, h)
	}
	publish(table)
}

func (b *bench) addHeat(table *page.Table, c contest, h heat) {
	gauges, label, tercet := speedGauges, h.name, h.entrants[0]
	if h.paced {
		gauges = latencyGauges
	}
	for _, g := range gauges {
		row := []string{label, g.name, g.of(tercet).precise()}
		for _, e := range h.entrants[1:] {
			row = append(row, g.of(e).precise(), b.verdict(c, h, g, e))
		}
		table.Rows, label = append(table.Rows, row), ""
		if g.charted {
			table.Chart = append(table.Chart, h.panel(g))
		}
	}
	if len(h.diskMiB) > 0 {
		table.Notes = append(table.Notes,
			fmt.Sprintf("Between the runs of \"%s\" the disk synced %v MiB/s.", h.name, h.diskMiB))
	}
	for _, e := range h.entrants {
		if e.failed > 0 {
			table.Notes = append(table.Notes, fmt.Sprintf("%s refused %d sends of \"%s\".", e.name, e.failed, h.name))
		}
	}
	b.judge(tercet.failed == 0, fmt.Sprintf("%s, %s: no refused send", c.title(), h.name))
}

// verdict is the cell that says how many times better than a peer Tercet is, and whether that is enough.
func (b *bench) verdict(c contest, h heat, g gauge, rival *entrant) string {
	ours, theirs, against := g.of(h.entrants[0]).median(), g.of(rival).median(), h.synced
	if rival.defaults {
		against = h.defaults
	}
	ratio := theirs / ours
	if g.isRate {
		ratio = ours / theirs
	}
	if g.target == nil || g.target(against) == 0 {
		return fmt.Sprintf("%.2f", ratio)
	}
	target := g.target(against)
	met, wanted := ratio >= target, fmt.Sprint(target)
	if g.isRate && !met {
		// All replicas share the one disk.
		if diskRate := h.diskMiB.median() * mib / float64(h.valueBytes*c.size); diskRate < target*theirs {
			met = ours >= diskShare*diskRate
			wanted += fmt.Sprintf(" is beyond the disk, so %.0f%% of its rate, %.0f", 100*diskShare, diskShare*diskRate)
		}
	}
	what := fmt.Sprintf("%s, %s: %s is %.2f times better than with %s; target %s",
		c.title(), h.name, g.name, ratio, rival.name, wanted)
	return fmt.Sprintf("%.2f (target %s: %s)", ratio, wanted, b.judge(met, what))
}

func (h heat) panel(g gauge) page.Panel {
	panel := page.Panel{Title: h.name + ": " + g.name}
	for _, e := range h.entrants {
		values := g.of(e)
		panel.Bars = append(panel.Bars, page.Bar{
			Name: e.name, Label: figure(values.median()),
			Value: values.median(), Low: slices.Min(values), High: slices.Max(values),
		})
	}
	return panel
}
