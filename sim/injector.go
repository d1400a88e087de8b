package sim

import (
	"slices"
	"time"

	"tercet/sim/scenario"
)

const (
	// retryInterval is how often a fault looks again for a target that was not there.
	retryInterval = 100 * time.Millisecond
	// momentPatience is how long a fault waits for its moment before it chooses a target again.
	momentPatience = 2 * time.Second
)

// An injector makes one fault of the plan happen, each time that it is due.
type injector struct {
	run   *run
	fault scenario.Fault
	due   int  // times that it has come due
	fired int  // times that it has struck
	armed bool // it is due, and waits for a target or a moment; coming due again adds nothing
}

func startInjector(r *run, fault scenario.Fault) *injector {
	in := &injector{run: r, fault: fault}
	first := fault.At.Duration
	if fault.Random {
		first += in.vary(fault.Every.Duration)
	}
	r.world.After(first, in.comeDue)
	return in
}

func (in *injector) vary(mean time.Duration) time.Duration {
	if in.fault.Random {
		return in.run.upTo(2 * mean)
	}
	return mean
}

func (in *injector) comeDue() {
	if in.run.healed {
		return
	}
	if in.due++; in.fault.Every.Duration > 0 && in.due != in.fault.Times {
		in.run.world.After(in.vary(in.fault.Every.Duration), in.comeDue)
	}
	if !in.armed {
		in.armed = true
		in.aim()
	}
}

// aim chooses the victims, and strikes them when the moment comes.
func (in *injector) aim() {
	r := in.run
	if r.healed {
		return
	}
	if in.fault.Target.IsNameServer() {
		in.settle(r.strikeNameServers(in.fault, in.vary(in.fault.For.Duration)))
		return
	}
	var victims []*member
	if len(r.members) > 1 || !in.fault.NeedsPeers() {
		victims = r.choose(in.fault.Target, in.fired)
	}
	if len(victims) == 0 {
		r.world.After(retryInterval, in.aim)
		return
	}
	settled := false
	once := func(fn func()) func() {
		return func() {
			if !settled {
				settled = true
				fn()
			}
		}
	}
	strike := once(func() { r.world.After(in.fault.Delay.Duration, func() { in.strike(victims) }) })
	switch first := victims[0]; in.fault.When {
	case scenario.Syncing:
		first.onSync = append(first.onSync, strike)
	case scenario.Applied:
		first.onApply = append(first.onApply, strike)
	default:
		strike()
	}
	r.world.After(momentPatience, once(in.aim))
}

func (in *injector) strike(victims []*member) {
	r := in.run
	if r.healed {
		return
	}
	victims = slices.DeleteFunc(victims, func(m *member) bool { return !slices.Contains(r.members, m) || !m.exposedTo(in.fault.Kind) })
	if r.plan.Damages(in.fault.Kind) {
		victims = r.mayDamage(victims)
	}
	in.settle(len(victims) > 0 && r.inflict(in.fault, victims, in.vary(in.fault.For.Duration)))
}

// settle counts a strike, or tries again after a miss.
func (in *injector) settle(struck bool) {
	if !struck {
		in.run.world.After(retryInterval, in.aim)
		return
	}
	in.fired++
	in.armed = false
}

// A repair ends a fault, when its time is up or the run heals.
type repair struct{ undo func() }

func (r *run) repairAfter(span time.Duration, undo func()) {
	pending := &repair{undo}
	r.repairs = append(r.repairs, pending)
	r.world.After(span, func() {
		if at := slices.Index(r.repairs, pending); at >= 0 {
			r.repairs = slices.Delete(r.repairs, at, at+1)
			undo()
		}
	})
}

func (r *run) heal() {
	r.healed = true
	r.world.Tuning.SpikeChance = 0
	clear(r.switches.chances)
	for _, pending := range r.repairs {
		pending.undo()
	}
	r.repairs = nil
	r.finishChanges()
	if r.hasRocketMQ() || r.hasAMQP() || r.hasTxn() {
		r.advanceClocks()
	}
}

func (r *run) checkFaultsFired() {
	for i, in := range r.injectors {
		if in.fired == 0 && r.plan.FaultsMustFire {
			r.broken(FaultsFire, "fault %d (%s of %s) found no target, or no moment to strike, in %v",
				i+1, in.fault.Kind, in.fault.Target, r.plan.Duration)
		}
	}
}

func (r *run) countFaults() map[scenario.Kind]int {
	counts := map[scenario.Kind]int{}
	for _, in := range r.injectors {
		counts[in.fault.Kind] += in.fired
	}
	return counts
}
