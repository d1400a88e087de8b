package sim

import (
	"math/rand/v2"

	"tercet/transport/probe"
)

// A switchboard is the nodes' [probe.Hook]. Each switch is on for some runs, and then fires now and then.
type switchboard struct {
	rand    *rand.Rand
	chances map[probe.Switch]float64
	marks   map[probe.Mark]int
}

// usualChances suit how often each switch is asked, which for most is at every tick of every replica.
var usualChances = map[probe.Switch]float64{
	probe.CheckpointEarly: 0.02,
	probe.ForgetEntries:   0.02,
	probe.ResendCommands:  0.2,
	probe.HandOver:        0.01,
	probe.CleanEarly:      0.05,
	probe.MoveAnySegment:  0.1,
}

func newSwitchboard(seed uint64, percent float64) *switchboard {
	s := &switchboard{
		rand:    rand.New(rand.NewPCG(seed, 0x7465726365740004)),
		chances: map[probe.Switch]float64{}, marks: map[probe.Mark]int{},
	}
	for _, name := range probe.Switches {
		if s.rand.Float64()*100 < percent {
			s.chances[name] = usualChances[name]
		}
	}
	return s
}

// Reached implements [probe.Hook].
func (s *switchboard) Reached(m probe.Mark) { s.marks[m]++ }

// Forces implements [probe.Hook].
func (s *switchboard) Forces(name probe.Switch) bool {
	chance := s.chances[name]
	return chance > 0 && s.rand.Float64() < chance
}
