package scenario

import (
	"math/rand/v2"
	"time"
)

// addMembership has nodes join, leave and move while the drawn faults strike. Those were drawn for three nodes or more.
func (p *Plan) addMembership(rng *rand.Rand) {
	p.SpareNodes, p.Racks = pick(rng, 1, 2, 2), pick(rng, 0, 0, 2, 3)
	p.Settings.RebuildAfter = millis(rng, 2000, 4000, 600_000)
	p.OldRelease = percent(rng, 20)
	// A second costs more with more nodes, and the spares are soon used up.
	p.Duration, p.MinDuration, p.MinAcked = Duration{35 * time.Second}, Duration{40 * time.Second}, 500
	w := &p.Workload
	// An orderly group that has fallen behind replies only to senders that are long gone.
	if w.RocketMQ.RequestPercent > 0 {
		w.RocketMQ.Groups = max(w.RocketMQ.Groups, 1)
	}
	w.ReplicationFactor = min(w.ReplicationFactor, 3)
	if percent(rng, 30) {
		p.Nodes, p.SpareNodes = 1, p.SpareNodes+2
		w.ReplicationFactor, w.MixedReplication = 1, false
		w.FollowDefault = true
	}
	add := func(kind Kind, every, span float64) {
		p.Faults = append(p.Faults, Fault{
			Kind: kind, Target: pick(rng, Any, Any, Leader, Controller), Random: true,
			At: millis(rng, 0, 2000), Every: millis(rng, every/2, every, 2*every), For: millis(rng, span),
		})
	}
	add(Join, 3000, 0)
	if percent(rng, 75) {
		add(Remove, 6000, 0)
	}
	if percent(rng, 35) {
		add(Drain, 8000, pick(rng, 500.0, 5000))
	}
	if percent(rng, 25) {
		add(Relocate, 8000, pick(rng, 100.0, 3000))
	}
	if p.OldRelease {
		p.Faults = append(p.Faults, Fault{
			Kind: Upgrade, Target: Next, Random: true, Every: Duration{2 * time.Second}, Times: p.Nodes + 2, For: millis(rng, 100, 1000),
		})
	}
	if p.Racks > 0 && percent(rng, 70) {
		add(pick(rng, Crash, Crash, Partition), 12_000, pick(rng, 3000.0, 8000))
		p.Faults[len(p.Faults)-1].Target = Rack
	}
}
