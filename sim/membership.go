package sim

import (
	"fmt"
	"slices"
	"time"

	"tercet/node"
	"tercet/node/controller"
	"tercet/node/peer"
	"tercet/sim/scenario"
	"tercet/sim/workload"
)

// Placed is the promise that [run.checkPlacement] holds a healed cluster to.
const Placed = "replicas end up on enough serving nodes, in different racks, and nowhere else"

// operatorPause is how long the operator waits before repeating a command.
const operatorPause = 500 * time.Millisecond

// A roll is what the run knows of the cluster's nodes. Those that are in it are [run.members].
type roll struct {
	everyone, spares []*member
	// dismissing is set once a removal has been asked for, and removals counts the nodes that have then stopped.
	dismissing bool
	removals   int
	// replicated is set once a cluster that was founded by fewer has three replicas of everything.
	replicated bool
}

func (r *run) layOutNodes() {
	for id := range int32(r.plan.Nodes + r.plan.SpareNodes) {
		m := newMember(r, id+1)
		m.recordClock()
		if r.everyone = append(r.everyone, m); int(id) >= r.plan.Nodes {
			m.joined, r.spares = true, append(r.spares, m)
			m.downs++
			continue
		}
		r.members = append(r.members, m)
		// Nodes start at different times, or their timers would tick together.
		r.world.After(r.upTo(300*time.Millisecond), m.start)
	}
}

func (m *member) rack() string {
	if m.run.plan.Racks == 0 {
		return ""
	}
	return fmt.Sprint("rack", int(m.id-1)%m.run.plan.Racks+1)
}

func (m *member) peerAddress() string { return fmt.Sprint(m.host.Name(), ":", 7400+m.relocations) }

// configurePeers gives a node the flags that docs/clustering.md asks of an operator.
func (m *member) configurePeers(config *node.Config) {
	r := m.run
	config.Cluster, config.PeerAddress = map[int32]string{m.id: m.peerAddress()}, m.peerAddress()
	config.Rack, config.RebuildAfter = m.rack(), r.plan.Settings.RebuildAfter.Duration
	if m.outdated {
		config.FeatureLevel = peer.FeatureLevel - 1
	}
	if m.joined = m.joined || m.sick != nil && (r.plan.Nodes == 1 && len(r.members) > 1 || r.dismissing); m.joined {
		m.seeds = r.peerAddresses()
		config.Join = m.seeds
		return
	}
	for _, founder := range r.everyone[:r.plan.Nodes] {
		config.Cluster[founder.id] = founder.peerAddress()
	}
}

func (r *run) peerAddresses() (all []string) {
	for _, m := range r.members {
		all = append(all, m.peerAddress())
	}
	return all
}

func (r *run) addresses() (all workload.Nodes) {
	for _, m := range r.members {
		all.IDs = append(all.IDs, m.id)
		all.Kafka, all.AMQP = append(all.Kafka, kafkaAddress(m.id)), append(all.AMQP, amqpAddress(m.id))
		all.Brokers, all.NameServers = append(all.Brokers, brokerAddress(m.id)), append(all.NameServers, nameServerAt(m.host.Name()))
	}
	return all
}

// changeNodes is [run.inflict] for what an operator does.
func (r *run) changeNodes(kind scenario.Kind, victims []*member, span time.Duration) (done []*member) {
	for _, m := range victims {
		switch kind {
		case scenario.Join:
			if len(r.spares) == 0 {
				return done
			}
			m, r.spares = r.spares[0], r.spares[1:]
			r.members = append(r.members, m)
			r.workload.SetNodes(r.addresses())
			m.downs--
			m.start()
		case scenario.Remove:
			r.dismissing = true
			m.assign(controller.Leaving)
		case scenario.Drain:
			m.assign(controller.Draining)
			r.repairAfter(span, func() {
				if m.duty == controller.Draining {
					m.assign(controller.Serving)
				}
			})
		case scenario.Relocate:
			m.relocations++
			m.restart(span)
		default:
			m.outdated = false
			m.restart(span)
		}
		done = append(done, m)
	}
	return done
}

func (m *member) restart(span time.Duration) {
	m.run.repairAfter(span, m.keepDown())
	m.stop()
}

// assign has the operator repeat a command at any node until it is accepted. One that takes a node away is given up
// when the faults end.
func (m *member) assign(duty controller.Duty) {
	r := m.run
	m.duty, m.orders = duty, m.orders+1
	order := m.orders
	var try func()
	try = func() {
		if m.orders != order || r.healed && duty != controller.Serving {
			return
		}
		r.world.After(operatorPause, try)
		through := shuffled(r, r.members)[0]
		if !through.awake() {
			return
		}
		life := through.node
		through.host.Process().Do(func() {
			if b := life.Broker(); b != nil {
				b.AssignDuty(controller.Assignment{Node: m.id, Duty: duty}, func(err error) {
					if err == nil && m.orders == order {
						m.orders++
					}
				})
			}
		})
	}
	try()
}

// leave ends a node that the cluster has removed. Its id may join again, with an empty disk.
func (m *member) leave() {
	r := m.run
	if !r.dismissing {
		r.broken(Placed, "at %s, %s was told that it had been removed, which nobody had asked for", seconds(r.world.Now()), m.host.Name())
	}
	if !slices.Contains(r.members, m) {
		return
	}
	r.note(m.host.Name(), faultEvent, "has been removed")
	r.history.RecordRemoval(m.id, r.world.Now())
	r.members = r.except(m)
	r.workload.SetNodes(r.addresses())
	r.removals, m.orders = r.removals+1, m.orders+1
	m.downs++
	if m.node != nil {
		m.crash()
	}
	r.noteOutage()
	disk := m.host.Disk()
	disk.Wipe()
	disk.ReadErrorChance, disk.FailNextSync = 0, false // it is no longer sick
	m.index.discard()
	m.sick, m.duty, m.joined, r.spares = nil, controller.Serving, true, append(r.spares, m)
}

// finishChanges ends a rolling upgrade, and corrects the flags of a node that is waiting for seeds that have moved.
func (r *run) finishChanges() {
	isGone := func(seed string) bool { return !slices.Contains(r.peerAddresses(), seed) }
	for _, m := range r.everyone {
		restarts := m.awake() && (m.outdated || m.node.Ready() != nil && slices.ContainsFunc(m.seeds, isGone))
		if m.outdated = false; restarts {
			m.stop()
			r.noteOutage()
		}
	}
}

// isReplicated reports whether damage to one node leaves a majority of every shard.
func (r *run) isReplicated() bool {
	r.replicated = r.replicated || r.plan.Nodes > 1 || r.unsettled() == "" && r.members[0].node.Broker().DefaultTopic().ReplicationFactor == 3
	return r.replicated
}

// unsettled names a node that is not whole, has work left for the balancer, or disagrees about who is in the cluster.
func (r *run) unsettled() (problem string) {
	for _, m := range r.members {
		if !m.awake() {
			return m.host.Name() + " was not running"
		}
		if err := m.node.Whole(); err != nil {
			return fmt.Sprintf("%s was not whole: %v", m.host.Name(), err)
		}
		b := m.node.Broker()
		if nodes := b.Members(); len(nodes) != len(r.members) || !b.Balanced() {
			return fmt.Sprintf("%s saw %d nodes of %d, or moves to be made: %+v; %+v", m.host.Name(), len(nodes), len(r.members), nodes, b.Shards())
		}
	}
	return ""
}

// checkPlacement goes by the replicas that the nodes have, and not by what the controller wants.
func (r *run) checkPlacement() {
	var serving []*member
	var racks []string
	for _, known := range r.members[0].node.Broker().Members() {
		if known.Duty == controller.Serving {
			m := r.everyone[known.ID.Node()-1]
			serving, racks = append(serving, m), appendUnique(racks, m.rack())
		}
	}
	for id := range uint32(r.plan.Settings.ShardsPerClass) {
		var holders []*member
		var spread []string
		for _, m := range r.members {
			if slices.ContainsFunc(m.node.Status().Shards, func(s node.ShardStatus) bool { return s.ID == id+1 }) {
				holders, spread = append(holders, m), appendUnique(spread, m.rack())
			}
		}
		misplaced := slices.ContainsFunc(holders, func(m *member) bool { return !slices.Contains(serving, m) })
		if misplaced || len(holders) != min(3, len(serving)) || len(spread) != min(3, len(racks)) {
			r.broken(Placed, "shard %d is on %s, in racks %q, though %s serve", id+1, names(hostsOf(holders)), spread, names(hostsOf(serving)))
		}
	}
	if r.removals < r.plan.Expect.Removals {
		r.broken(EnoughWork, "only %d of %d nodes were removed", r.removals, r.plan.Expect.Removals)
	}
}
