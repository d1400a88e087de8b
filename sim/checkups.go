package sim

import (
	"slices"
	"time"

	"tercet/checker"
	"tercet/node"
	"tercet/node/api"
)

const (
	examineInterval = 250 * time.Millisecond
	// A node's absence must be noticed after noticedAfter, and a cluster well again after calmAfter.
	noticedAfter = 4 * time.Second
	calmAfter    = 10 * time.Second
	checkupLimit = 12 * time.Second
)

// An examiner keeps asking any node for a checkup, as `tercet doctor` does, and records each with what was true.
type examiner struct {
	run *run
	// awakeAt is when each node last ran, and troubledAt when a fault was last in force.
	awakeAt    map[int32]time.Duration
	troubledAt time.Duration
	// open is the checkup under way, of that life of that member.
	open   *checker.Checkup
	member *member
	life   *node.Node
	// These count the checkups that had to find each thing.
	lostQuorums, wrongClocks int
	finished                 bool
}

func (e *examiner) tick() {
	r := e.run
	if e.finished {
		return
	}
	r.world.After(examineInterval, e.tick)
	e.observe()
	if e.open != nil && r.world.Now()-e.open.Start > checkupLimit {
		e.record()
	}
	if m := r.members[r.rand.IntN(len(r.members))]; e.open == nil && m.awake() && m.node.Broker() != nil && r.acked() > 0 {
		e.ask(m)
	}
}

// observe narrows the open checkup's truth to what has held throughout.
func (e *examiner) observe() {
	r, now := e.run, e.run.world.Now()
	for _, m := range r.members {
		if m.node != nil && !m.host.Process().Paused() {
			e.awakeAt[m.id] = now
		}
		if !m.awake() || len(r.repairs) > 0 {
			e.troubledAt = now
		}
	}
	if e.open != nil && (!e.member.awake() || e.member.node != e.life) {
		e.open = nil
	}
	if c := e.open; c != nil {
		skew := e.skew()
		c.LeastSkew, c.MostSkew, c.Calm = min(c.LeastSkew, skew), max(c.MostSkew, skew), c.Start-e.troubledAt > calmAfter
		c.Down = slices.DeleteFunc(c.Down, func(id int32) bool { return c.Start-e.awakeAt[id] < noticedAfter })
	}
}

func (e *examiner) skew() time.Duration {
	var readings []time.Duration
	for _, m := range e.run.members {
		readings = append(readings, m.clockReading())
	}
	return slices.Max(readings) - slices.Min(readings)
}

func (e *examiner) ask(m *member) {
	c := &checker.Checkup{Node: m.id, Nodes: len(e.run.members), LeastSkew: e.skew(), MostSkew: e.skew()}
	c.Start = e.run.world.Now()
	for _, other := range e.run.members {
		c.Down = append(c.Down, other.id)
	}
	e.open, e.member, e.life = c, m, m.node
	life := m.node
	m.host.Process().Do(func() {
		life.Operator().Checkup(func(answer api.Checkup) {
			if e.observe(); e.open == c {
				noteFindings(c, answer.Findings)
				e.record()
			}
		})
	})
}

func noteFindings(c *checker.Checkup, findings []api.Finding) {
	c.Answered = true
	for _, f := range findings {
		switch f.Check {
		case api.CheckQuorums:
			c.QuorumsFailing, c.QuorumsHealthy = c.QuorumsFailing || f.Health == api.Failing, f.Health == api.Healthy
			c.BlamedNodes = append(c.BlamedNodes, f.Nodes...)
		case api.CheckClocks:
			c.BlamedClocks = append(c.BlamedClocks, f.Nodes...)
		default:
			continue
		}
		c.Said += f.Summary + "; "
	}
}

func (e *examiner) record() {
	c := e.open
	e.open, c.End = nil, e.run.world.Now()
	e.run.history.RecordCheckup(*c)
	if 2*len(c.Down) >= c.Nodes {
		e.lostQuorums++
	}
	if c.Calm && len(c.BlamedClocks) > 0 {
		e.wrongClocks++
	}
}

// finish fails a run whose checkups never met what they are for.
func (e *examiner) finish() {
	e.finished, e.open = true, nil
	if e.lostQuorums == 0 || e.wrongClocks == 0 {
		e.run.broken(EnoughWork, "%d checkups met a lost quorum, and %d a wrong clock in a calm cluster", e.lostQuorums, e.wrongClocks)
	}
}
