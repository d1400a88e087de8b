package doctor

import (
	"fmt"
	"slices"
	"strings"

	"tercet/node/api"
	"tercet/node/broker"
	"tercet/node/shard"
)

type shardState int

const (
	whole shardState = iota
	// short has a majority in sync, and not every replica.
	short
	electing
	// stuck has a majority of its nodes up, and cannot commit all the same.
	stuck
	quorumLost
)

func (s shardState) health() api.Health {
	switch s {
	case whole:
		return api.Healthy
	case short, electing:
		return api.Degraded
	}
	return api.Failing
}

type judgedShard struct {
	broker.ShardView
	state shardState
	// absent lists its nodes that nobody hears.
	absent []int32
}

// down lists the nodes that neither the asker hears, nor any that answered it.
func (e *Evidence) down() (nodes []int32) {
	answered := e.answered()
	for _, n := range e.Nodes {
		if !n.Alive && !slices.ContainsFunc(answered, func(by Node) bool { return slices.Contains(by.Vitals.Hears, n.id()) }) {
			nodes = append(nodes, n.id())
		}
	}
	return nodes
}

// judgeShards takes another node's word for a leader that the asker does not hear.
func (e *Evidence) judgeShards() (judged []judgedShard) {
	down, hearsay, starved := e.down(), map[shard.ID]broker.ShardView{}, map[shard.ID]bool{}
	for _, n := range e.answered() {
		for _, view := range n.Vitals.Led {
			hearsay[view.ID] = view
		}
		for _, id := range n.Vitals.Starved {
			starved[id] = true
		}
	}
	for _, view := range e.Shards {
		if heard, led := hearsay[view.ID]; led && view.Leader == 0 {
			view = heard
		}
		s, voters := judgedShard{ShardView: view}, view.Replicas
		if len(view.Former) > 0 {
			voters = view.Former
		}
		s.absent = slices.DeleteFunc(slices.Clone(voters), func(node int32) bool { return !slices.Contains(down, node) })
		switch stopped := view.Leader == 0 || starved[view.ID]; {
		case stopped && 2*len(s.absent) >= len(voters):
			s.state = quorumLost
		case view.Electing:
			s.state = electing
		case stopped:
			s.state = stuck
		case view.Short():
			s.state = short
		}
		judged = append(judged, s)
	}
	return judged
}

func (e *Evidence) checkQuorums() []api.Finding {
	r, byState := &report{check: api.CheckQuorums}, map[shardState][]judgedShard{}
	for _, s := range e.judgeShards() {
		byState[s.state] = append(byState[s.state], s)
	}
	e.reportLost(r, byState[quorumLost])
	if ids := shardIDs(byState[stuck]); len(ids) > 0 {
		r.add(api.Failing, nil, fmt.Sprintf("%s cannot commit, though most of %s nodes are up. %s",
			Named("shard", ids), agreeing(ids, "its", "their"), e.toll(ids)),
			"Look at the findings on disks and on nodes that do not hear each other. A node that lost its data cannot vote "+
				"until it has caught up, so start any node that is down.")
	}
	serves := len(r.findings) == 0
	e.reportNodes(r, serves)
	e.reportShort(r, byState[short])
	if ids := shardIDs(byState[electing]); len(ids) > 0 {
		r.add(api.Degraded, nil, Named("shard", ids)+agreeing(ids, " is", " are")+" electing a leader",
			"Writes wait for it, usually for under a second. Ask again.")
	}
	return r.orElse(fmt.Sprintf("%s up, and each of %d shards has a leader and every replica in sync",
		Counted(len(e.Nodes), "node")+agreeing(e.Nodes, " is", " are"), len(e.Shards)))
}

func shardIDs(shards []judgedShard) (ids []shard.ID) {
	for _, s := range shards {
		ids = append(ids, s.ID)
	}
	return ids
}

func distinct(nodes []int32) []int32 { return slices.Compact(slices.Sorted(slices.Values(nodes))) }

func (e *Evidence) reportLost(r *report, lost []judgedShard) {
	if len(lost) == 0 {
		return
	}
	var absent []int32
	for _, s := range lost {
		absent = append(absent, s.absent...)
	}
	ids, absent := shardIDs(lost), distinct(absent)
	advice := "Start " + Named("node", absent) + "."
	if 2*len(e.down()) > len(e.Nodes) {
		advice += fmt.Sprintf(" If they are running, node %d is cut off from them, and they may be serving: ask one of them.", e.Self)
	}
	r.add(api.Failing, absent, fmt.Sprintf("%s lost the quorum, without %s. %s",
		Named("shard", ids)+agreeing(ids, " has", " have"), Named("node", absent), e.toll(ids)),
		advice+" Only if "+agreeing(absent, "it is", "they are")+" gone for good, run `tercet cluster recover`, which lists what may be lost and asks first.")
}

// toll says what cannot be used while the shards are stopped.
func (e *Evidence) toll(shards []shard.ID) string {
	var parts []string
	toll := e.Contents.TollOf(shards)
	if toll.Topics > 0 {
		parts = append(parts, Counted(toll.Partitions, "partition")+" of "+Counted(toll.Topics, "topic"))
	}
	if toll.Queues > 0 {
		parts = append(parts, Counted(toll.Queues, "queue"))
	}
	if toll.Groups {
		parts = append(parts, "consumer groups")
	}
	if slices.Contains(shards, shard.ControllerID) {
		parts = append(parts, "changes to topics, queues and users")
	}
	if len(parts) == 0 {
		return "Nothing is stored there yet"
	}
	return "Unavailable: " + strings.Join(parts, "; ")
}

// reportNodes leaves out that nodes are not ready while that is only because shards have stopped.
func (e *Evidence) reportNodes(r *report, serves bool) {
	down := e.down()
	if len(down) > 0 && serves {
		r.add(api.Degraded, down, Named("node", down)+agreeing(down, " is", " are")+" down, or cut off from the rest",
			"Start "+agreeing(down, "it", "them")+", and stop no other node until then. If a node is gone for good, run `tercet node remove ID`.")
	}
	for _, n := range e.Nodes {
		self, v := []int32{n.id()}, n.Vitals
		if v == nil {
			if n.Alive {
				r.add(api.Degraded, self, fmt.Sprintf("node %d is connected, and %s", n.id(), n.excuse()),
					"Its disk, clock and certificates were not checked. Look at its log and its load.")
			}
			continue
		}
		if v.Unready != "" && (serves || !v.CaughtUp) {
			r.add(api.Degraded, self, fmt.Sprintf("node %d is not ready: %s", n.id(), v.Unready), "If this lasts, read its log.")
		}
		var unheard []int32
		for _, other := range e.Nodes {
			if !slices.Contains(v.Hears, other.id()) && !slices.Contains(down, other.id()) {
				unheard = append(unheard, other.id())
			}
		}
		if len(unheard) > 0 {
			r.add(api.Degraded, distinct(append(self, unheard...)),
				fmt.Sprintf("node %d does not hear %s, though others do", n.id(), Named("node", unheard)),
				"Check the network and the firewalls between them, in both directions, on the peer port.")
		}
	}
}

func (e *Evidence) reportShort(r *report, shards []judgedShard) {
	if len(shards) == 0 {
		return
	}
	down := e.down()
	var views []broker.ShardView
	var behind []int32
	var waiting []shard.ID
	for _, s := range shards {
		views = append(views, s.ShardView)
		live := slices.DeleteFunc(slices.Clone(s.Replicas), func(node int32) bool {
			return slices.Contains(s.InSync, node) || slices.Contains(down, node)
		})
		if len(live) > 0 {
			behind, waiting = append(behind, live...), append(waiting, s.ID)
		}
	}
	if behind = distinct(behind); len(behind) > 0 {
		r.add(api.Degraded, behind, fmt.Sprintf("%s up, and not in sync in %s", Named("node", behind)+agreeing(behind, " is", " are"), Named("shard", waiting)),
			"A node catches up by itself, at --repair-rate. Stop no other node until it has. If it does not, look at its disk and its log.")
	}
	if toll := e.Contents.BelowMinInSync(views); toll.Topics > 0 {
		r.add(api.Failing, nil, fmt.Sprintf("writes are refused in %s of %s, with fewer replicas in sync than min.insync.replicas",
			Counted(toll.Partitions, "partition"), Counted(toll.Topics, "topic")),
			"Bring the missing replicas back, or lower min.insync.replicas with `tercet topic alter`.")
	}
}
