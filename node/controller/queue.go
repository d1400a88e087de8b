package controller

import (
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"tercet/node/auth"
	"tercet/node/exchange"
	"tercet/node/shard"
)

// The limits on queues.
const (
	MaxQueues = 100_000
	// MaxQueuePartitions counts a topic's once for each queue that reads it.
	MaxQueuePartitions = 250_000
	// MaxLanes is the most partitions that one queue has of its own: one for each priority.
	MaxLanes = 256
)

// The reasons for which a change to a queue is refused.
var (
	ErrQueueExists  = errors.New("the queue already exists")
	ErrUnknownQueue = errors.New("no such queue")
)

// QueueID is drawn from the same numbers as partitions, so it is never reused.
type QueueID uint64

// A Queue is a named subscription: to partitions of its own, which lie in one shard, or to all of a topic's. It
// is never changed: a change makes a new one. Its JSON form is stored.
type Queue struct {
	QueueSpec
	ID QueueID `json:"id"`
	// Index is that of the last entry that sent orders about it.
	Index      uint64      `json:"index"`
	Partitions []Partition `json:"partitions"`
}

// A QueueSpec is a request for a queue.
type QueueSpec struct {
	exchange.Name
	// Lanes is how many partitions it has of its own. With none, it reads Topic.
	Lanes int `json:"lanes,omitempty"`
	// Replicas is lowered to the number of nodes. Zero leaves the choice to the cluster.
	Replicas int      `json:"replicas,omitempty"`
	Topic    *TopicID `json:"topic,omitempty"`
	// FromStart has it read what the topic already holds.
	FromStart bool `json:"from_start,omitempty"`
	// Durable has it outlast a time when no node ran.
	Durable bool `json:"durable,omitempty"`
	// Owner is set if it goes with a connection.
	Owner  *Owner `json:"owner,omitempty"`
	Policy Policy `json:"policy"`
	// DeadLetter says where dead letters go, if anywhere.
	DeadLetter *DeadLetter `json:"dead_letter,omitempty"`
	// Stream is set if reading takes nothing away, and these limits do.
	Stream *Retention `json:"stream,omitempty"`
	// Arguments is what it was declared with, in the front end's own form.
	Arguments []byte `json:"arguments,omitempty"`
}

// A DeadLetter is a route for the messages that a queue gives up on.
type DeadLetter struct {
	Exchange string `json:"exchange"`
	// Key replaces a message's own keys.
	Key *string `json:"key,omitempty"`
	// Insist has even a full queue take them.
	Insist bool `json:"insist,omitempty"`
	// Declarer is the user who made the route, if one did. Its rights are checked when the route is followed.
	Declarer auth.Principal `json:"declarer,omitzero"`
}

// A Policy is what a shard needs to know of a queue. A nil limit is none. Its JSON form is stored.
type Policy struct {
	// MaxLength and MaxBytes limit the messages that no consumer holds, and their bodies.
	MaxLength *int64 `json:"max_length,omitempty"`
	MaxBytes  *int64 `json:"max_bytes,omitempty"`
	// RefusesOverflow refuses new messages at those limits. Otherwise the oldest go.
	RefusesOverflow bool   `json:"refuses_overflow,omitempty"`
	TTLMillis       *int64 `json:"ttl_millis,omitempty"`
	// IgnoresTTL keeps even a message that has a time to live of its own.
	IgnoresTTL bool `json:"ignores_ttl,omitempty"`
	// MaxReturns is how often a message may come back and be delivered again.
	MaxReturns *int64 `json:"max_returns,omitempty"`
	// IdleMillis is how long the queue lasts without use.
	IdleMillis *int64 `json:"idle_millis,omitempty"`
	// AutoDelete ends the queue with its last consumer.
	AutoDelete   bool  `json:"auto_delete,omitempty"`
	SingleActive bool  `json:"single_active,omitempty"`
	Order        Order `json:"order,omitempty"`
}

// Limited reports whether it has a limit on length.
func (p *Policy) Limited() bool { return p.MaxLength != nil || p.MaxBytes != nil }

// An Order is a way of choosing among partitions that have messages. The numbers are stored.
type Order uint8

// The orders.
const (
	// HighestFirst takes the last partition that has any.
	HighestFirst Order = iota
	// InTurn takes one from each.
	InTurn
	// TwoToOne takes two from the second for each one from the first.
	TwoToOne
)

// Home is the shard that decides what concerns the whole queue, such as whether it has consumers.
func (q *Queue) Home() shard.ID { return q.Partitions[0].Shard }

// Shards lists those that it has partitions in, from its home on.
func (q *Queue) Shards() (shards []shard.ID) {
	for _, p := range q.Partitions {
		if !slices.Contains(shards, p.Shard) {
			shards = append(shards, p.Shard)
		}
	}
	return shards
}

// delayMark starts the name of the queue in which an exchange keeps delayed messages. No client's name has it.
const delayMark = "\n"

// DelayQueue names that queue.
func DelayQueue(of exchange.Name) exchange.Name {
	return exchange.Name{Vhost: of.Vhost, Name: delayMark + of.Name}
}

// Delays reports whether it is such a queue. Its messages die as they fall due, back to their exchange.
func (s *QueueSpec) Delays() bool { return s.Name.Name != "" && s.Name.Name[:1] == delayMark }

// ShareQueue names the queue through which a share group reads a topic. No client can open its vhost.
func ShareQueue(group, topic string) exchange.Name {
	return exchange.Name{Name: url.PathEscape(group) + "/" + topic}
}

// ReplayQueue names the queue that has those of a dead-letter topic's messages which no operator has replayed. It is
// the share queue of a group without a name, which no client can be in.
func ReplayQueue(topic string) exchange.Name { return ShareQueue("", topic) }

// RemembersReplays reports whether it is such a queue.
func (q *Queue) RemembersReplays() bool {
	return q.Vhost == "" && strings.HasPrefix(q.Name.Name, ReplayQueue("").Name)
}

// Queue returns the queue of that name, or nil.
func (m *Machine) Queue(name exchange.Name) *Queue { return m.queues.byName[name] }

// QueueByID returns the queue with that id, or nil.
func (m *Machine) QueueByID(id QueueID) *Queue { return m.queues.byID[id] }

// QueueOfPartition returns the queue that has the partition as its own, or nil.
func (m *Machine) QueueOfPartition(id PartitionID) *Queue { return m.queues.byPartition[id] }

// Queues lists the queues, by id.
func (m *Machine) Queues() (all []*Queue) {
	for _, id := range slices.Sorted(maps.Keys(m.queues.byID)) {
		all = append(all, m.queues.byID[id])
	}
	return all
}

// QueueCount is their number.
func (m *Machine) QueueCount() int { return len(m.queues.byID) }

// Exchanges is the graph of exchanges and bindings. The caller must not change it.
func (m *Machine) Exchanges() *exchange.Table { return m.exchanges }

// A queueTable holds the queues, and finds them.
type queueTable struct {
	byName      map[exchange.Name]*Queue
	byID        map[QueueID]*Queue
	byPartition map[PartitionID]*Queue
	byOwner     queueSets[Owner]
	byTopic     queueSets[TopicID]
	// lanes is the sum of the partitions that each reads.
	lanes   int
	unsaved map[QueueID]struct{}
}

type queueSets[K comparable] map[K]map[QueueID]struct{}

func (s queueSets[K]) add(key *K, id QueueID) {
	if key == nil {
		return
	}
	if s[*key] == nil {
		s[*key] = map[QueueID]struct{}{}
	}
	s[*key][id] = struct{}{}
}

func (s queueSets[K]) remove(key *K, id QueueID) {
	if key == nil {
		return
	}
	if delete(s[*key], id); len(s[*key]) == 0 {
		delete(s, *key)
	}
}

func newQueueTable() queueTable {
	return queueTable{
		byName: map[exchange.Name]*Queue{}, byID: map[QueueID]*Queue{}, byPartition: map[PartitionID]*Queue{},
		byOwner: queueSets[Owner]{}, byTopic: queueSets[TopicID]{}, unsaved: map[QueueID]struct{}{},
	}
}

func (t *queueTable) list(ids map[QueueID]struct{}) (queues []*Queue) {
	for _, id := range slices.Sorted(maps.Keys(ids)) {
		queues = append(queues, t.byID[id])
	}
	return queues
}

func (t *queueTable) put(q *Queue) {
	t.lanes += len(q.Partitions)
	t.byName[q.Name], t.byID[q.ID] = q, q
	t.byOwner.add(q.Owner, q.ID)
	t.byTopic.add(q.Topic, q.ID)
	for _, p := range q.Partitions[:q.Lanes] {
		t.byPartition[p.ID] = q
	}
}

func (t *queueTable) remove(q *Queue) {
	t.lanes -= len(q.Partitions)
	delete(t.byName, q.Name)
	delete(t.byID, q.ID)
	t.byOwner.remove(q.Owner, q.ID)
	t.byTopic.remove(q.Topic, q.ID)
	for _, p := range q.Partitions[:q.Lanes] {
		delete(t.byPartition, p.ID)
	}
}
