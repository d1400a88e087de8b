package sim

import (
	"slices"

	"tercet/node"
	"tercet/sim/scenario"
	"tercet/sim/world"
)

const controllerShard = 0

// choose returns the members that the target means now, or none if it means nobody yet. The turn
// is how often the fault has fired.
func (r *run) choose(target scenario.Target, turn int) []*member {
	size := len(r.members)
	minority := max(1, (size-1)/2)
	switch target {
	case scenario.Leader, scenario.Follower, scenario.LeaderSide:
		leader := r.partitionLeader()
		if leader == nil {
			return nil
		}
		others := shuffled(r, r.except(leader))
		switch target {
		case scenario.Follower:
			return others[:1]
		case scenario.LeaderSide:
			return append([]*member{leader}, others[:minority-1]...)
		}
		return []*member{leader}
	case scenario.QueueLeader:
		return r.queueLeader()
	case scenario.TxnLeader:
		return r.txnLeader()
	case scenario.TxnCoordinator:
		return r.txnCoordinator()
	case scenario.Controller:
		return r.controllerLeader()
	case scenario.Rack:
		rack := shuffled(r, r.members)[0].rack()
		return slices.DeleteFunc(slices.Clone(r.members), func(m *member) bool { return m.rack() != rack })
	case scenario.Next:
		return []*member{r.members[turn%size]}
	case scenario.Any:
		return shuffled(r, r.members)[:1]
	case scenario.Minority:
		return shuffled(r, r.members)[:minority]
	case scenario.Majority:
		return shuffled(r, r.members)[:size/2+1]
	}
	return shuffled(r, r.members)
}

// partitionLeader draws a partition, and returns a member that believes itself its leader.
func (r *run) partitionLeader() *member {
	topics := r.workload.Topics()
	if len(topics) == 0 {
		return nil
	}
	return r.leaderOf(topics[r.rand.IntN(len(topics))], r.rand.Int32N(int32(r.plan.Workload.Partitions)))
}

func (r *run) leaderOf(topic string, partition int32) *member {
	for _, m := range shuffled(r, r.members) {
		if m.awake() {
			if leader, known := m.node.Leader(topic, partition); known && leader == m.id {
				return m
			}
		}
	}
	return nil
}

func (r *run) controllerLeader() []*member {
	leads := func(shard node.ShardStatus) bool { return shard.ID == controllerShard && shard.Leading }
	for _, m := range shuffled(r, r.members) {
		if m.awake() && slices.ContainsFunc(m.node.Status().Shards, leads) {
			return []*member{m}
		}
	}
	return nil
}

func (r *run) except(excluded ...*member) []*member {
	return slices.DeleteFunc(slices.Clone(r.members), func(m *member) bool {
		return slices.Contains(excluded, m)
	})
}

func shuffled[T any](r *run, items []T) []T {
	items = slices.Clone(items)
	r.rand.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

func hostsOf(members []*member) []*world.Host {
	hosts := make([]*world.Host, len(members))
	for i, m := range members {
		hosts[i] = m.host
	}
	return hosts
}

func appendUnique[T comparable](items []T, item T) []T {
	if slices.Contains(items, item) {
		return items
	}
	return append(items, item)
}
