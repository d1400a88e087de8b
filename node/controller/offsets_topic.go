package controller

import "fmt"

// OffsetsTopicName is where Kafka keeps groups. Its tools look for it.
const OffsetsTopicName = "__consumer_offsets"

// firstOffsetsPartition is beyond any id that the counter reaches. Groups may have stored offsets under it.
const firstOffsetsPartition PartitionID = 1 << 62

// ErrOffsetsTopic refuses any change to [Machine.OffsetsTopic].
var ErrOffsetsTopic = fmt.Errorf("%w: %s only shows where groups are coordinated, and cannot be made, written or changed",
	ErrInvalidName, OffsetsTopicName)

var offsetsTopicID = TopicID([]byte("consumer_offsets"))

// OffsetsTopic shows each of [Machine.Homes] as a partition. It is not stored, and no shard has its partitions.
// It is nil while a topic that an earlier release made has the name.
func (m *Machine) OffsetsTopic() *Topic {
	if m.topics[OffsetsTopicName] != nil {
		return nil
	}
	return m.offsetsTopic
}

// ShowsGroups reports whether the topic is [Machine.OffsetsTopic].
func (t *Topic) ShowsGroups() bool { return t.ID == offsetsTopicID }

// CheckWritable refuses records for [Machine.OffsetsTopic].
func (t *Topic) CheckWritable() error {
	if t.ShowsGroups() {
		return ErrOffsetsTopic
	}
	return nil
}

func newOffsetsTopic(homes []Shard, replication int) *Topic {
	topic := &Topic{Name: OffsetsTopicName, ID: offsetsTopicID, ReplicationFactor: replication, Config: TopicConfig{cleanupName: "compact"}}
	for i, home := range homes {
		topic.Partitions = append(topic.Partitions, Partition{ID: firstOffsetsPartition + PartitionID(i), Shard: home.ID})
	}
	return topic
}

func checkNotReserved(name string) error {
	if name == OffsetsTopicName {
		return ErrOffsetsTopic
	}
	return nil
}
