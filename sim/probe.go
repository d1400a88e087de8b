package sim

import (
	"math/rand/v2"
	"slices"

	"tercet/checker"
	"tercet/transport/probe"
)

// A switchboard serves every node's probes. Each switch is on for some runs, and then fires now and then.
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
	probe.MoveHeld:        0.1,
	probe.ReopenSession:   0.03,
	probe.PurgeEarly:      0.1,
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

// damageMarks show a node mending itself. On a sound disk that would hide a bug of its own.
var damageMarks = []probe.Mark{probe.LogDamageAccepted, probe.EntryDamageAccepted, probe.DataSetAside, probe.DamageFound}

// Reached implements [probe.Hook].
func (m *member) Reached(mark probe.Mark) {
	r := m.run
	if mark == probe.Reformed {
		r.reformers = appendUnique(r.reformers, m)
		r.history.RecordReform(r.world.Now())
	}
	if r.switches.marks[mark]++; m.sick == nil && slices.Contains(damageMarks, mark) {
		m.harmedItself(string(mark))
	}
}

func (m *member) harmedItself(evidence string) {
	r := m.run
	if !slices.ContainsFunc(r.violations, func(v checker.Violation) bool { return v.Promise == NoSelfHarm }) {
		r.broken(NoSelfHarm, "at %s, on %s: %s", seconds(r.world.Now()), m.host.Name(), evidence)
	}
}

// A ballot names one incarnation's replica of a shard.
type ballot struct {
	shard uint32
	voter uint64
}

// Voted implements [probe.Hook].
func (m *member) Voted(shard uint32, voter, term uint64) { m.votes[ballot{shard, voter}] = term }

// Resumed implements [probe.Hook].
func (m *member) Resumed(shard uint32, voter, term uint64) {
	if voted := m.votes[ballot{shard, voter}]; term < voted {
		m.run.broken(VotesLast, "at %s, %s started shard %d in term %d, though it had voted in term %d",
			seconds(m.run.world.Now()), m.host.Name(), shard, term, voted)
	}
}

// Forces implements [probe.Hook].
func (m *member) Forces(name probe.Switch) bool {
	s := m.run.switches
	chance := s.chances[name]
	return chance > 0 && s.rand.Float64() < chance
}
