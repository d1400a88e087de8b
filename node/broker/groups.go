package broker

import (
	"cmp"
	"slices"

	"tercet/node/controller"
	"tercet/node/group"
)

// catalog is the [group.Catalog]: the stored topics and the offsets topic, to which a consumer may subscribe too.
type catalog struct{ *Broker }

func (c catalog) Topics() []*controller.Topic {
	if offsets := c.metadata.OffsetsTopic(); offsets != nil {
		return append(c.Broker.Topics(), offsets)
	}
	return c.Broker.Topics()
}

func (c catalog) Topic(name string) *controller.Topic {
	if name == controller.OffsetsTopicName {
		return cmp.Or(c.Broker.Topic(name), c.metadata.OffsetsTopic())
	}
	return c.Broker.Topic(name)
}

func (c catalog) TopicByID(id controller.TopicID) *controller.Topic {
	if offsets := c.metadata.OffsetsTopic(); offsets != nil && offsets.ID == id {
		return offsets
	}
	return c.Broker.TopicByID(id)
}

func (c catalog) TopicOfPartition(id controller.PartitionID) (*controller.Topic, int32) {
	if offsets := c.metadata.OffsetsTopic(); offsets != nil {
		if i := slices.IndexFunc(offsets.Partitions, func(p controller.Partition) bool { return p.ID == id }); i >= 0 {
			return offsets, int32(i)
		}
	}
	return c.Broker.TopicOfPartition(id)
}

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
