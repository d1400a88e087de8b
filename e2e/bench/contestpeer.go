package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"
)

const (
	warmingUp = ", warming up"
	// maxRepeats is how many of a peer's runs may fail and be repeated.
	maxRepeats = 10
	// A warm-up goes on while CPU per message falls to under this part of what it was, but no longer than
	// maxOvertime past its floor.
	fallingShare = 0.95
	maxOvertime  = 2 * time.Minute
)

// jvmWarmup is how long, by cluster size, a JVM's code takes to settle on two cores.
var jvmWarmup = map[int]time.Duration{1: 2 * time.Minute, 3: 5 * time.Minute}

// A peer is a running cluster of another broker, which is warmed up once and takes every run of a contest.
type peer struct {
	server
	// These name its columns: at equal durability, and at its defaults. It may lack either.
	syncedName, defaultsName string
	// floor is its shortest warm-up.
	floor time.Duration
	// pauses is whether it is held with SIGSTOP between its turns. If not, it is left idle.
	pauses bool
	// recover, if set, waits until it serves again after a pause.
	recover func(context.Context) error

	held    bool
	repeats int
	// warmedUp tells how its warm-up went.
	warmedUp string
}

// name leaves the setting out if the cluster has both.
func (p *peer) name() string {
	if product, _, _ := strings.Cut(p.syncedName, ","); product != "" && p.defaultsName != "" {
		return product
	}
	return cmp.Or(p.syncedName, p.defaultsName)
}

func (p *peer) entrants() (all []*entrant) {
	for i, name := range []string{p.syncedName, p.defaultsName} {
		if defaults := i == 1; name != "" {
			all = append(all, &entrant{name: name, peer: p, defaults: defaults, turn: func(run func(venue) error) error {
				return run(venue{server: p.server, isPeer: true, defaults: defaults})
			}})
		}
	}
	return all
}

// giveFloor holds every peer that can be held, but for the one whose turn it is, if any.
func giveFloor(ctx context.Context, peers []*peer, next *peer) error {
	for _, p := range peers {
		if p != next && p.pauses {
			if err := p.hold(true); err != nil {
				return err
			}
		}
	}
	if next == nil || !next.held {
		return nil
	}
	if err := next.hold(false); err != nil {
		return err
	}
	return next.settle(ctx)
}

func (p *peer) hold(held bool) error {
	signal := resume
	if p.held = held; held {
		signal = suspend
	}
	for _, node := range p.brokers.Nodes {
		if err := signal(node); err != nil {
			return err
		}
	}
	return nil
}

func (p *peer) settle(ctx context.Context) error {
	if err := p.brokers.Crashed(); err != nil || p.recover == nil {
		return err
	}
	return p.recover(ctx)
}

// warm goes in passes. In each, every setting takes the first workload, and then briefly the next of the others.
func (b *bench) warm(ctx context.Context, c contest, p *peer) error {
	floor, start := cmp.Or(b.warmup, p.floor), time.Now()
	log.Printf("warming %s up for at least %v", p.name(), floor)
	brief, others := c, slices.DeleteFunc(slices.Clone(c.workloads[1:]), func(w workload) bool { return w.keepsTopic })
	brief.duration /= 2
	var cpuMicros samples
	for pass := 0; ; pass++ {
		var sum float64
		for _, e := range p.entrants() {
			e.name += warmingUp
			err := b.runEntrant(ctx, c, c.workloads[0], e)
			if err == nil && len(others) > 0 {
				err = b.runEntrant(ctx, brief, others[pass%len(others)], e)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", e.name, err)
			}
			sum += e.cpuMicros[0]
		}
		cpuMicros = append(cpuMicros, sum)
		elapsed, settled := time.Since(start), hasSettled(cpuMicros)
		if elapsed >= floor && (settled || b.warmup > 0 || elapsed >= floor+maxOvertime) {
			p.warmedUp = fmt.Sprintf("%.0f s", elapsed.Seconds())
			if !settled {
				p.warmedUp += ", **which was too short to see its CPU per message stop falling**"
			}
			return nil
		}
	}
}

// rehearse gives each of a peer's settings an untimed run.
func (b *bench) rehearse(ctx context.Context, c contest, peers []*peer, p *peer, w workload) error {
	err := giveFloor(ctx, peers, p)
	for _, e := range p.entrants() {
		if e.name += warmingUp; err == nil {
			err = b.runEntrant(ctx, c, w, e)
		}
	}
	return err
}

// hasSettled compares the last quarter of a warm-up's passes with the quarter before.
func hasSettled(cpuMicros samples) bool {
	end, quarter := len(cpuMicros), (len(cpuMicros)+3)/4
	return end > 1 && cpuMicros[end-quarter:].median() >= fallingShare*cpuMicros[end-2*quarter:end-quarter].median()
}
