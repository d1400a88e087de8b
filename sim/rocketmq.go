package sim

import (
	"fmt"
	"slices"
	"time"

	"tercet/checker"
	"tercet/node"
	"tercet/sim/workload"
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
