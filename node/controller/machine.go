// Package controller is the cluster's metadata: its topics, queues and exchanges, its shards, and which shard holds
// each partition. It is the state machine of one Raft group, of which every node has a replica.
//
// Shards know nothing of topics. The controller tells them to create and drop partitions by id,
// with orders that go through its replicated outbox.
package controller

import (
	"maps"
	"slices"

	"tercet/node/auth"
	"tercet/node/exchange"
	"tercet/node/peer"
	"tercet/node/shard"
)

// Machine is the controller's replicated state. It starts from the genesis alone, so a new cluster
// needs no entry to be usable.
type Machine struct {
	genesis  *peer.Genesis
	founders []Node
	counters counters
	// The first genesis.ShardsPerClass of them are the homes.
	shards []Shard
	topics map[string]*Topic
	notes  map[string]string
	// offsetsTopic follows from the genesis.
	offsetsTopic *Topic

	queues    queueTable
	exchanges *exchange.Table
	access    *auth.Table

	// Derived from topics.
	topicsByID map[TopicID]*Topic
	partitions map[PartitionID]partitionOwner

	savedShards int
	// movedShards holds the positions of those that have changed since, and staffings counts such commands.
	movedShards   map[int]struct{}
	staffings     int
	unsavedTopics map[string]struct{}
	unsavedNotes  map[string]struct{}
	journal       journal
}

var _ shard.Machine = (*Machine)(nil)

// counters hold the next ids to give out, and what else is too small for a key of its own. The JSON form is stored.
type counters struct {
	Partition PartitionID `json:"partition"`
	Producer  int64       `json:"producer"`
	// Reform is that of the last command.
	Reform uint64 `json:"reform,omitempty"`
	// Queues counts all that have been made.
	Queues uint64 `json:"queues,omitempty"`
	Lives  []Life `json:"lives,omitempty"`
	// Nodes, Council and Replication follow from the genesis until they are set.
	Nodes       []Node `json:"nodes,omitempty"`
	Council     *Shard `json:"council,omitempty"`
	Replication int    `json:"replication,omitempty"`
}

type partitionOwner struct {
	topic *Topic
	index int32
}

// NewMachine returns the state of a cluster that has just been founded.
func NewMachine(genesis *peer.Genesis) *Machine {
	m := &Machine{
		genesis: genesis, counters: counters{Partition: 1},
		topics: map[string]*Topic{}, topicsByID: map[TopicID]*Topic{},
		partitions: map[PartitionID]partitionOwner{}, unsavedTopics: map[string]struct{}{},
		movedShards: map[int]struct{}{}, notes: map[string]string{}, unsavedNotes: map[string]struct{}{},
		queues: newQueueTable(), exchanges: exchange.NewTable(), access: auth.NewTable(),
	}
	for _, id := range genesis.Members {
		m.founders = append(m.founders, Node{ID: id})
	}
	first := m.draft(false)
	first.class(m.DefaultReplication())
	m.shards, m.offsetsTopic = first.shards, newOffsetsTopic(first.shards, m.DefaultReplication())
	return m
}

// Topic returns the topic of that name, or nil.
func (m *Machine) Topic(name string) *Topic { return m.topics[name] }

// TopicByID returns the topic with that id, or nil.
func (m *Machine) TopicByID(id TopicID) *Topic { return m.topicsByID[id] }

// TopicOfPartition returns a partition's topic, or nil, and its index there.
func (m *Machine) TopicOfPartition(id PartitionID) (*Topic, int32) {
	owner := m.partitions[id]
	return owner.topic, owner.index
}

// Topics lists the topics by name.
func (m *Machine) Topics() []*Topic {
	topics := make([]*Topic, 0, len(m.topics))
	for _, name := range slices.Sorted(maps.Keys(m.topics)) {
		topics = append(topics, m.topics[name])
	}
	return topics
}

// WasDropped reports whether the partition was made, and has been deleted since.
func (m *Machine) WasDropped(id PartitionID) bool {
	return id < m.counters.Partition && m.partitions[id].topic == nil && m.QueueOfPartition(id) == nil
}

// Count returns the numbers of topics and partitions.
func (m *Machine) Count() (topics, partitions int) { return len(m.topics), len(m.partitions) }

// put adds a topic, or replaces it by a changed one.
func (m *Machine) put(topic *Topic) {
	m.topics[topic.Name], m.topicsByID[topic.ID] = topic, topic
	for i, partition := range topic.Partitions {
		m.partitions[partition.ID] = partitionOwner{topic: topic, index: int32(i)}
	}
}

func (m *Machine) remove(topic *Topic) {
	delete(m.topics, topic.Name)
	delete(m.topicsByID, topic.ID)
	for _, partition := range topic.Partitions {
		delete(m.partitions, partition.ID)
	}
}
