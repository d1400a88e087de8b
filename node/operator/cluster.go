package operator

import (
	"slices"
	"time"

	"tercet/node/api"
	"tercet/node/await"
	"tercet/node/broker"
	"tercet/node/doctor"
	"tercet/node/shard"
)

// ReachTimeout is how long [Process.Reach] may take, so that its node still answers in time.
const ReachTimeout = 2 * time.Second

// A Process is what the operator needs of the one that it runs in, to speak of its node's health.
type Process struct {
	// Vitals fills in what the broker does not know.
	Vitals func() doctor.Vitals
	// Reach connects to an address and hangs up.
	Reach func(address string, done func(error))
}

type clusterState struct {
	// awaitingCheckup share the one that is under way, so that no number of requests opens more connections than one does.
	awaitingCheckup []func(api.Checkup)
}

const (
	// askVitals names the shards whose leader the asker does not hear.
	askVitals  = procedure[[]shard.ID, *doctor.Vitals](firstClusterProcedure)
	askToReach = procedure[[]api.Address, []doctor.Miss](firstClusterProcedure + 1)
)

func (o *Operator) serveCluster() {
	askVitals.serve(o, func(leaderless []shard.ID, reply func(*doctor.Vitals, error)) {
		v := o.Process.Vitals()
		v.Condition, v.Traffic, v.Uptime, v.Clock = o.Broker.Condition(), o.Broker.Traffic(), o.Loop.Uptime(), o.Loop.Now().UTC()
		v.Led = slices.DeleteFunc(o.Broker.ShardViews(), func(s broker.ShardView) bool {
			return s.Leader == 0 || !slices.Contains(leaderless, s.ID)
		})
		reply(&v, nil)
	})
	askToReach.serve(o, o.reachAll)
}

// Cluster needs no quorum. The caller must have checked the right to describe the cluster, as for [Operator.Checkup].
func (o *Operator) Cluster(done func(api.Cluster)) {
	o.gatherEvidence(func(e *doctor.Evidence) {
		status := e.Status()
		status.ID, status.Queues = o.Broker.ClusterID(), o.Broker.QueueCount()
		status.Topics, status.Partitions = o.Broker.Count()
		done(status)
	})
}

// Checkup makes the checks of [Operator.Cluster], and also has the nodes connect to each other's addresses.
func (o *Operator) Checkup(done func(api.Checkup)) {
	if o.cluster.awaitingCheckup = append(o.cluster.awaitingCheckup, done); len(o.cluster.awaitingCheckup) > 1 {
		return
	}
	o.gatherEvidence(func(e *doctor.Evidence) {
		o.probeAddresses(e, func() {
			findings, waiting := e.Findings(), o.cluster.awaitingCheckup
			o.cluster.awaitingCheckup = nil
			checkup := api.Checkup{
				Health: findings[0].Health, Findings: findings, Addresses: e.Addresses(), Time: e.ClusterTime(o.Loop.Now()).UnixMilli(),
			}
			for _, done := range waiting {
				done(checkup)
			}
		})
	})
}

// gatherEvidence starts over, once, if a node dies meanwhile: what the rest said before that is too hopeful.
func (o *Operator) gatherEvidence(done func(*doctor.Evidence)) {
	o.askForVitals(func(e *doctor.Evidence) {
		if slices.ContainsFunc(e.Nodes, func(n doctor.Node) bool { return n.Alive && !o.Broker.Alive(n.ID.Node()) }) {
			o.askForVitals(done)
		} else {
			done(e)
		}
	})
}

func (o *Operator) askForVitals(done func(*doctor.Evidence)) {
	members := o.Broker.Members()
	e := &doctor.Evidence{Self: o.Broker.NodeID(), Nodes: make([]doctor.Node, len(members)), Shards: o.Broker.ShardViews(), Contents: o.Broker}
	var leaderless []shard.ID
	for _, s := range e.Shards {
		if s.Leader == 0 {
			leaderless = append(leaderless, s.ID)
		}
	}
	await.Each(len(members), func(i int, finished func()) {
		wall, began := o.Loop.Now(), o.Loop.Uptime()
		askVitals.ask(o, members[i].ID.Node(), leaderless, func(v *doctor.Vitals, err error) {
			n := doctor.Node{Member: members[i], Silence: err}
			if err == nil && v != nil {
				// It read its clock at some moment of the round trip.
				n.Vitals, n.Doubt = v, (o.Loop.Uptime()-began)/2
				n.Ahead = v.Clock.Sub(wall) - n.Doubt
			}
			e.Nodes[i] = n
			finished()
		})
	}, func() { done(e) })
}

func (o *Operator) probeAddresses(e *doctor.Evidence, done func()) {
	all, misses := e.Addresses(), make([][]doctor.Miss, len(e.Nodes))
	await.Each(len(e.Nodes), func(i int, finished func()) {
		n := &e.Nodes[i]
		if n.Vitals == nil {
			finished()
			return
		}
		askToReach.ask(o, n.ID.Node(), e.Triable(n.ID.Node(), all), func(found []doctor.Miss, err error) {
			misses[i], n.Silence = found, err
			finished()
		})
	}, func() {
		e.Probed, e.Misses = true, slices.Concat(misses...)
		done()
	})
}

func (o *Operator) reachAll(addresses []api.Address, reply func([]doctor.Miss, error)) {
	misses := make([]doctor.Miss, len(addresses))
	await.Each(len(addresses), func(i int, finished func()) {
		o.Process.Reach(addresses[i].Address, func(err error) {
			if err != nil {
				misses[i] = doctor.Miss{Address: addresses[i], From: o.Broker.NodeID(), Cause: err.Error()}
			}
			finished()
		})
	}, func() { reply(slices.DeleteFunc(misses, func(m doctor.Miss) bool { return m.From == 0 }), nil) })
}
