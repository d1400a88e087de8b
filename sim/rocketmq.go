package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"tercet/checker"
	"tercet/node"
	"tercet/sim/workload"
	"tercet/sim/world"
)

const (
	// A node goes by the median of the clocks that it has heard of if its own is a minute from that. What it has
	// heard may be as old as a connection can stall, which is 40 s.
	trustedClockError = time.Minute - 40*time.Second
	// clockNewsDelay is how long after healing every node has heard from every other.
	clockNewsDelay = 5 * time.Second
)

func brokerAddress(id int32) string   { return hostName(id) + ":10911" }
func nameServerAt(host string) string { return host + ":9876" }

func (r *run) hasRocketMQ() bool { return r.plan.Workload.RocketMQ.Enabled }

// configureRocketMQ opens a node's ports, with the intervals that the clients count on.
func (m *member) configureRocketMQ(config *node.Config) {
	mix := m.run.plan.Workload.RocketMQ
	config.RocketMQAddress, config.RocketMQAdvertised = brokerAddress(m.id), brokerAddress(m.id)
	config.NameServerAddress = nameServerAt(m.host.Name())
	for _, s := range m.run.nameServers {
		config.NameServers = append(config.NameServers, nameServerAt(s.host.Name()))
	}
	config.NameServerHeartbeat = time.Duration(mix.HeartbeatMillis) * time.Millisecond
	config.LockLife = workload.LockLife
	config.RocketMQ.Alias = mix.Alias
	config.RocketMQ.DelayLevels = workload.DelayLevels()
	config.RocketMQ.CheckAfter, config.RocketMQ.CheckInterval = workload.CheckAfter, workload.CheckInterval
	config.RocketMQ.MaxChecks, config.RocketMQ.MemberLife = workload.MaxChecks, workload.MemberLife
}

// startRocketMQ starts the standalone name servers, and returns what the clients need.
func (r *run) startRocketMQ() workload.RocketEnv {
	env := workload.RocketEnv{Holding: r.holding, Silence: r.silence}
	for _, m := range r.everyone {
		env.EveryBroker = append(env.EveryBroker, brokerAddress(m.id))
	}
	for i := range r.plan.Workload.RocketMQ.NameServers {
		s := &nameServer{run: r, host: r.world.Host(fmt.Sprintf("names%d", i+1))}
		r.nameServers, env.Standalone = append(r.nameServers, s), append(env.Standalone, nameServerAt(s.host.Name()))
		r.world.After(r.upTo(300*time.Millisecond), s.start)
	}
	expect := r.plan.Expect
	r.history.Expect(checker.Expectations{SendsResume: expect.SendsResume.Duration, TimersWithin: expect.TimersWithin.Duration})
	return env
}

func (r *run) holding() bool {
	return slices.ContainsFunc(r.members, func(m *member) bool { return !m.awake() || m.node.Status().HeldMessages > 0 })
}

// silence pauses a node or, if it is down, keeps it so.
func (r *run) silence(index int) (resume func()) {
	m := r.members[index]
	r.note(m.host.Name(), faultEvent, "pauses, for the name servers to drop it")
	release, process := m.keepDown(), m.host.Process()
	if process == nil {
		return func() { r.world.After(0, release) }
	}
	process.Pause()
	return func() {
		r.world.After(0, release)
		process.Resume()
	}
}

func (m *member) clockReading() time.Duration { return time.Duration(m.host.Clock().UnixNano()) }

// recordClock must follow every change to the member's wall clock.
func (m *member) recordClock() {
	m.run.history.RecordClock(checker.Clock{Node: m.id, From: m.run.world.Now(), Reading: m.clockReading(), GainPPM: m.wallGainPPM})
}

// advanceClocks sets every clock to the latest time that any has shown. Otherwise a timer that one leader took
// could wait for hours by the clock of the next, and the run could not tell it from one that is stuck.
func (r *run) advanceClocks() {
	now := r.world.Now()
	latest := max(r.history.HighestReading(now), time.Duration(r.clients.Now().UnixNano()))
	for _, m := range r.members {
		if behind := latest - m.clockReading(); behind > 0 {
			m.host.JumpClock(behind)
			m.recordClock()
		}
	}
	if since, apart := r.history.ClocksApart(trustedClockError, now); apart {
		r.history.RecordClockDispute(checker.Span{Start: since, End: now + clockNewsDelay})
	}
}

// noteOutage tells the checkers and the clients' bookkeeping that a fault has struck some nodes.
func (r *run) noteOutage() {
	if r.hasRocketMQ() {
		r.history.RecordOutage(r.world.Now())
	}
	r.workload.NoteOutage()
}

// checkFeats fails a run that did less than any must, or less than its scenario expects.
func (r *run) checkFeats() {
	tally, mix := workload.Tally{}, r.plan.Workload
	maps.Copy(tally, r.workload.Tally())
	maps.Copy(tally, r.workload.AMQPTally())
	maps.Copy(tally, r.workload.TxnTally())
	maps.Copy(tally, r.workload.AccessTally())
	maps.Copy(tally, r.workload.ReplayTally())
	if r.desk != nil {
		maps.Copy(tally, r.desk.tally)
	}
	for _, wanted := range []workload.Tally{mix.RocketMQ.Minimum(), mix.AMQP.Minimum(), mix.Txn.Minimum(), r.plan.Expect.AtLeast} {
		if short := tally.Shortfall(wanted); short != "" {
			r.broken(EnoughWork, "the clients counted only %s", short)
		}
	}
}

func (r *run) nameServerHosts() []*world.Host {
	hosts := make([]*world.Host, len(r.nameServers))
	for i, s := range r.nameServers {
		hosts[i] = s.host
	}
	return hosts
}
