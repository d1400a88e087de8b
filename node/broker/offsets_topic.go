package broker

import (
	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/shard"
)

// OffsetsTopic is [controller.Machine.OffsetsTopic]. It is also nil until this node has learned the cluster's
// topics, one of which may have the name.
func (b *Broker) OffsetsTopic() *controller.Topic {
	if !b.caughtUp {
		return nil
	}
	return b.metadata.OffsetsTopic()
}

// HomeCount is the number of shards that hold groups.
func (b *Broker) HomeCount() int { return len(b.metadata.Homes()) }

// emptyLog stands for a partition of the offsets topic.
func (b *Broker) emptyLog(topic *controller.Topic, index int32) (Log, error) {
	led := b.led[topic.Partitions[index].Shard]
	if led == nil {
		return Log{}, shard.ErrNotLeader
	}
	return Log{broker: b, shard: led, topic: topic, partition: new(partition.Partition)}, nil
}
