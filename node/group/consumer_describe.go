package group

import "slices"

// ConsumerInfo describes one consumer. Its MemberInfo has no metadata or assignment.
type ConsumerInfo struct {
	MemberInfo
	// Epoch is AwayEpoch for a static member that has stopped.
	Epoch         int32
	Rack, Pattern string
	Topics        []string
	// Assigned and Target are sorted.
	Assigned, Target []Partition
}

func (g *consumerGroup) state() State {
	behind := func(m *consumer) bool {
		return !m.settled && (m.epoch < g.targetEpoch && !m.away || m.isRevoking() || !slices.Equal(m.assigned(), m.target))
	}
	switch {
	case len(g.byID) == 0:
		return Empty
	case g.shares:
		return Stable
	case g.stale:
		return Assigning
	case slices.ContainsFunc(g.members(), behind):
		return Reconciling
	default:
		return Stable
	}
}

func (g *consumerGroup) describe(into *Description) {
	into.Protocol, into.Epoch, into.TargetEpoch = g.assignor(), g.epoch, g.targetEpoch
	for _, m := range g.members() {
		info := ConsumerInfo{
			MemberInfo: MemberInfo{ID: m.id, InstanceID: m.instanceID, ClientID: m.clientID, ClientHost: m.clientHost},
			Epoch:      m.epoch, Rack: m.rack, Pattern: m.pattern, Topics: m.topics, Assigned: m.assigned(), Target: m.target,
		}
		if m.away {
			info.Epoch = AwayEpoch
		}
		if g.shares {
			info.Assigned = g.shared(m)
		}
		into.Consumers = append(into.Consumers, info)
	}
}
