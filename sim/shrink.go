package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pelletier/go-toml/v2"

	"tercet/checker"
	"tercet/sim/scenario"
)

const (
	// MaxShrinkRuns bounds the runs that [Shrink] makes.
	MaxShrinkRuns = 200
	// nearbySeeds is how many seeds each smaller plan gets: any change reshuffles a run's timing.
	nearbySeeds = 5
)

// A Shrunk is a plan and a seed that break a promise.
type Shrunk struct {
	Plan    scenario.Plan
	Seed    uint64
	Promise string
	// File is the plan as a scenario file.
	File []byte
}

// Shrink greedily drops faults, shortens them and the run, and removes clients, for as long as the first
// promise that the run breaks stays broken.
func Shrink(plan scenario.Plan, seed uint64) (Shrunk, error) {
	violations := Run(plan, seed).Violations
	// Shrinking would break these two by itself.
	i := slices.IndexFunc(violations, func(v checker.Violation) bool {
		return v.Promise != EnoughWork && v.Promise != FaultsFire
	})
	if i < 0 {
		return Shrunk{}, errors.New("the run breaks no promise that a smaller one could show")
	}
	s := &shrinker{best: Shrunk{Plan: plan, Seed: seed, Promise: violations[i].Promise}, runs: 1}
	if !s.try(func(p *scenario.Plan) { p.Description = fmt.Sprintf("Breaks the promise that %s.", s.best.Promise) }) {
		return Shrunk{}, errors.New("the plan does not fail when it is read from a scenario file")
	}
	for before := ""; before != string(s.best.File) && s.runs < MaxShrinkRuns; {
		before = string(s.best.File)
		s.dropFaults()
		s.shortenRun()
		s.removeClients()
		s.shortenFaults()
	}
	return s.best, nil
}

type shrinker struct {
	best Shrunk
	runs int
}

// try keeps a change if the plan still fails. It runs the plan as read back from its file, which
// rejects an invalid one and makes sure that the file replays.
func (s *shrinker) try(change func(*scenario.Plan)) bool {
	plan := s.best.Plan
	plan.Faults = slices.Clone(plan.Faults)
	change(&plan)
	file, err := toml.Marshal(plan)
	if err != nil || slices.Equal(file, s.best.File) {
		return false
	}
	parsed, err := scenario.Parse("shrunk.toml", file)
	if err != nil {
		return false
	}
	samePromise := func(v checker.Violation) bool { return v.Promise == s.best.Promise }
	for i := uint64(0); i < nearbySeeds && s.runs < MaxShrinkRuns; i++ {
		seed := s.best.Seed + i
		s.runs++
		if plan, err = parsed.Plan(seed); err == nil && slices.ContainsFunc(Run(plan, seed).Violations, samePromise) {
			s.best.Plan, s.best.Seed, s.best.File = plan, seed, file
			return true
		}
	}
	return false
}

// repeat makes a change for as long as it is kept.
func (s *shrinker) repeat(change func(*scenario.Plan)) {
	for kept := true; kept; {
		kept = s.try(change)
	}
}

func (s *shrinker) dropFaults() {
	for i := len(s.best.Plan.Faults) - 1; i >= 0; i-- {
		s.try(func(p *scenario.Plan) { p.Faults = slices.Delete(p.Faults, i, i+1) })
	}
}

func (s *shrinker) shortenRun() {
	s.try(func(p *scenario.Plan) { p.MinDuration.Duration, p.MinAcked = 0, 1 })
	s.repeat(func(p *scenario.Plan) {
		p.Duration.Duration = (p.Duration.Duration / 2).Truncate(time.Second)
		for i := range p.Faults {
			if at := &p.Faults[i].At; at.Duration >= p.Duration.Duration {
				at.Duration /= 2
			}
		}
	})
}

func (s *shrinker) removeClients() {
	for _, remove := range []func(*scenario.Plan){
		func(p *scenario.Plan) { p.Workload.Access = false },
		func(p *scenario.Plan) { p.Workload.Replay = false },
		func(p *scenario.Plan) { p.Workload.Operator = false },
		func(p *scenario.Plan) { p.Workload.Txn.Enabled = false },
		func(p *scenario.Plan) { p.Workload.Txn.Tables = 0 },
		func(p *scenario.Plan) { p.Workload.Txn.Processors = 0 },
		func(p *scenario.Plan) { p.Workload.Txn.Sharers = 0 },
		func(p *scenario.Plan) { p.Workload.Txn.TakeoverMillis = 0 },
		func(p *scenario.Plan) { p.Workload.Txn.LatePercent, p.Workload.Txn.AbandonPercent = 0, 0 },
		func(p *scenario.Plan) { p.Workload.AMQP.Enabled = false },
		func(p *scenario.Plan) { p.Workload.AMQP.Topic = false },
		func(p *scenario.Plan) { p.Workload.AMQP.Stream, p.Workload.AMQP.DelayMillis = false, 0 },
		func(p *scenario.Plan) { p.Workload.AMQP.Requests, p.Workload.AMQP.LateBinding = false, false },
		func(p *scenario.Plan) { p.Workload.AMQP.Lone, p.Workload.AMQP.SingleActive = false, false },
		func(p *scenario.Plan) { p.Workload.AMQP.NoAck, p.Workload.AMQP.SlowConsumer = false, false },
		func(p *scenario.Plan) { p.Workload.AMQP.TTLMillis, p.Workload.AMQP.Overflow = 0, "none" },
		func(p *scenario.Plan) { p.Workload.AMQP.DeliveryLimit, p.Workload.AMQP.TxPublishers = 0, 0 },
		func(p *scenario.Plan) { p.Workload.AMQP.LifetimeMillis = 0 },
		func(p *scenario.Plan) { p.Workload.RocketMQ.Enabled = false },
		func(p *scenario.Plan) { p.Workload.RocketMQ.Groups = 0 },
		func(p *scenario.Plan) { p.Workload.RocketMQ.OrderlyGroups = 0 },
		func(p *scenario.Plan) { p.Workload.RocketMQ.MovingGroup = false },
		func(p *scenario.Plan) { p.Workload.RocketMQ.TimerPercent = 0 },
		func(p *scenario.Plan) { p.Workload.RocketMQ.TransactionPercent = 0 },
		func(p *scenario.Plan) { p.Workload.RocketMQ.BatchPercent, p.Workload.RocketMQ.RequestPercent = 0, 0 },
		func(p *scenario.Plan) { p.Workload.RocketMQ.FailPercent = 0 },
		func(p *scenario.Plan) { p.Workload.RocketMQ.LifetimeMillis = 0 },
		func(p *scenario.Plan) { p.Workload.Groups = 0 },
		func(p *scenario.Plan) { p.Workload.Consumers = 0 },
		func(p *scenario.Plan) { p.Workload.OffsetReaders = 0 },
		func(p *scenario.Plan) { p.Workload.Scratch, p.Workload.Grow = false, false },
		func(p *scenario.Plan) { p.Workload.DeleteRecords = false },
		func(p *scenario.Plan) { p.Workload.RetentionMillis, p.Workload.RetentionBytes = 0, 0 },
		func(p *scenario.Plan) { p.Workload.PlainProducers = 0 },
		func(p *scenario.Plan) { p.Workload.IdempotentProducers = min(p.Workload.IdempotentProducers, 1) },
		func(p *scenario.Plan) { p.Workload.Topics, p.Workload.AutoCreate = 1, false },
		func(p *scenario.Plan) { p.Workload.Partitions = 1 },
	} {
		s.try(func(p *scenario.Plan) {
			// A change to clients that do not run would spend runs for nothing.
			before := p.Workload
			if remove(p); !before.Txn.Enabled {
				p.Workload.Txn = before.Txn
			}
			if !before.AMQP.Enabled {
				p.Workload.AMQP = before.AMQP
			}
			if !before.RocketMQ.Enabled {
				p.Workload.RocketMQ = before.RocketMQ
			}
		})
	}
}

func (s *shrinker) shortenFaults() {
	for i := range s.best.Plan.Faults {
		for _, times := range []int{1, 2, 4} {
			if f := s.best.Plan.Faults[i]; f.Every.Duration > 0 && (f.Times == 0 || f.Times > times) {
				s.try(func(p *scenario.Plan) { p.Faults[i].Times = times })
			}
		}
		s.repeat(func(p *scenario.Plan) {
			if lasts := &p.Faults[i].For; lasts.Duration >= 200*time.Millisecond {
				lasts.Duration = (lasts.Duration / 2).Truncate(time.Millisecond)
			}
		})
	}
}
