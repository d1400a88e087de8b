package controller

import (
	"cmp"
	"maps"
	"slices"

	"tercet/node/shard"
	"tercet/storage/codec"
)

// The orders to a shard's queues. Each is its verb, a version and a JSON list.
const (
	// OrderSubscribe lists [Subscription]s, and adds the partitions that each does not read yet.
	OrderSubscribe byte = 3
	// OrderUnsubscribe lists queue ids.
	OrderUnsubscribe byte = 4
)

// A Subscription is a queue's part in one shard. Its JSON form is stored.
type Subscription struct {
	Queue QueueID `json:"queue"`
	Terms
	Partitions []PartitionID `json:"partitions"`
	// FromEnd skips what the partitions already hold.
	FromEnd bool `json:"from_end,omitempty"`
}

// Terms is what never changes about a subscription.
type Terms struct {
	Policy
	// Home is set in the queue's home shard.
	Home bool `json:"home,omitempty"`
	// Trims has the partitions drop what has been settled.
	Trims bool `json:"trims,omitempty"`
	// Passive is set for a stream, whose consumers are counted and given nothing.
	Passive bool `json:"passive,omitempty"`
	// DeadLetters keeps a message that is given up until it has been sent on.
	DeadLetters bool `json:"dead_letters,omitempty"`
}

// Subscription is the queue's part in a shard, from its partition of that index on. Partitions that a topic gains
// later are read from their start.
func (q *Queue) Subscription(in shard.ID, from int) Subscription {
	s := Subscription{Queue: q.ID, FromEnd: q.Topic != nil && !q.FromStart && from == 0, Terms: Terms{
		Policy: q.Policy, Home: in == q.Home(), Trims: q.Topic == nil && q.Stream == nil, Passive: q.Stream != nil,
		DeadLetters: q.DeadLetter != nil,
	}}
	for _, p := range q.Partitions[from:] {
		if p.Shard == in {
			s.Partitions = append(s.Partitions, p.ID)
		}
	}
	return s
}

func subscriptionOrders(queues []*Queue, from int) (orders []order) {
	byShard := map[shard.ID][]Subscription{}
	for _, q := range queues {
		for _, id := range q.Shards() {
			if s := q.Subscription(id, from); len(s.Partitions) > 0 {
				byShard[id] = append(byShard[id], s)
			}
		}
	}
	for _, target := range slices.Sorted(maps.Keys(byShard)) {
		orders = append(orders, order{target: target, kind: shard.KindQueues, body: EncodeSubscriptions(byShard[target])})
	}
	return orders
}

// EncodeSubscriptions returns an [OrderSubscribe].
func EncodeSubscriptions(list []Subscription) []byte {
	return append([]byte{OrderSubscribe}, encode(list)...)
}

// EncodeUnsubscriptions returns an [OrderUnsubscribe].
func EncodeUnsubscriptions(list []QueueID) []byte {
	return append([]byte{OrderUnsubscribe}, encode(list)...)
}

// DecodeList reads either.
func DecodeList[T Subscription | QueueID](order []byte) (list []T, err error) {
	if len(order) == 0 {
		return nil, codec.ErrMalformed
	}
	err = decode(order[1:], &list)
	return list, err
}

func compareQueues(a, b *Queue) int { return cmp.Compare(a.ID, b.ID) }
