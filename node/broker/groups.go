package broker

import "tercet/node/group"

// WatchTopics implements [group.Catalog].
func (b *Broker) WatchTopics() func() (changed []string, known bool) {
	seen := b.Version()
	return func() ([]string, bool) {
		last := seen
		if seen = b.Version(); seen == last {
			return nil, true
		}
		return b.ChangedAfter(last)
	}
}

// CoordinatorNode returns the node that leads the group's shard.
func (b *Broker) CoordinatorNode(name string) (Node, error) {
	if err := group.CheckName(name); err != nil {
		return Node{}, err
	}
	node, alive := b.node(b.host.Leader(b.metadata.HomeOf(name)).Node)
	if !alive {
		return Node{}, ErrNoLeader
	}
	return node, nil
}

// Coordinator returns the group's coordinator, if that is on this node.
func (b *Broker) Coordinator(name string) (*group.Coordinator, error) {
	if err := group.CheckName(name); err != nil {
		return nil, err
	}
	led := b.led[b.metadata.HomeOf(name)]
	if led == nil {
		return nil, group.ErrNotCoordinator
	}
	return led.coordinator, nil
}

// Coordinators lists those on this node.
func (b *Broker) Coordinators() []*group.Coordinator {
	var coordinators []*group.Coordinator
	for _, r := range b.host.Replicas() {
		if led := b.led[r.ID()]; led != nil && led.coordinator != nil {
			coordinators = append(coordinators, led.coordinator)
		}
	}
	return coordinators
}
