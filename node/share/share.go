// Package share reads topics for Kafka's share groups, whose members take records one by one, as from a queue.
//
// A group reads each topic through a queue of its own, so package queue remembers what it has finished with, and
// package lease gives each record to one node at a time. This package adds what is particular to share groups: a
// [Member] holds records under locks that run out, and names them by partition and offset. Who belongs to a group is
// its coordinator's affair.
package share

import (
	"errors"
	"math"
	"time"

	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/egress"
	"tercet/node/lease"
	"tercet/transport"
)

// changeTimeout outlasts several elections.
const changeTimeout = 15 * time.Second

// Groups is one node's part in all share groups.
type Groups struct {
	loop    transport.Loop
	broker  *broker.Broker
	replies *egress.Budget
	// waiting lists the fetches under way, by the queues that they read.
	waiting map[controller.QueueID][]*source
}

// New counts the records that are on their way to members in the budget.
func New(loop transport.Loop, b *broker.Broker, replies *egress.Budget) *Groups {
	return &Groups{loop: loop, broker: b, replies: replies, waiting: map[controller.QueueID][]*source{}}
}

// Queue is nil until the group has opened the topic.
func (g *Groups) Queue(group string, topic *controller.Topic) *controller.Queue {
	return g.broker.Queue(controller.ShareQueue(group, topic.Name))
}

// Topics lists, by name, those that the group has opened.
func (g *Groups) Topics(group string) (opened []*controller.Topic) {
	for _, topic := range g.broker.Topics() {
		if g.Queue(group, topic) != nil {
			opened = append(opened, topic)
		}
	}
	return opened
}

// Open fixes where the group starts in a topic, unless that has been done. It may call done at once.
func (g *Groups) Open(group string, topic *controller.Topic, done func(error)) {
	if g.Queue(group, topic) != nil {
		done(nil)
		return
	}
	g.broker.Refresh(func(err error) { // for the group's configs
		if err != nil {
			done(err)
			return
		}
		spec := controller.QueueSpec{
			Name: controller.ShareQueue(group, topic.Name), Topic: &topic.ID, Durable: true,
			FromStart: g.value(group, offsetReset) == "earliest",
			// The queue only counts. The group's limit can change, so members apply it.
			Policy: controller.Policy{Order: controller.InTurn, IgnoresTTL: true, MaxReturns: new(int64(math.MaxInt16 - 1))},
		}
		g.broker.ChangeTopology(controller.Topology{CreateQueue: &spec}, func(err error) {
			if q := g.Queue(group, topic); q != nil {
				// Once the shards know of the queue, no later record can fall before its start.
				g.broker.Leases().Inspect(q, func(lease.Census, error) { done(nil) })
			} else if err == nil || errors.Is(err, controller.ErrQueueExists) {
				done(controller.ErrUnknownTopic) // it has been deleted since
			} else {
				done(err)
			}
		})
	})
}

// Forget undoes Open. It may call done at once.
func (g *Groups) Forget(group string, topic *controller.Topic, done func(error)) {
	if q := g.Queue(group, topic); q != nil {
		g.broker.ChangeTopology(controller.Topology{DeleteQueue: q.ID}, done)
	} else {
		done(nil)
	}
}

// Locate gives -1 for both numbers if the group has not opened the topic. It may call done at once.
func (g *Groups) Locate(group string, topic *controller.Topic, index int32, done func(lease.Position, error)) {
	if q := g.Queue(group, topic); q != nil && index >= 0 && int(index) < len(q.Partitions) {
		g.broker.Leases().Locate(q.ID, q.Partitions[index], done)
	} else {
		done(lease.Position{Start: -1, Lag: -1}, nil)
	}
}

// Seek has the group start afresh at an offset, in a topic that it has opened. It may call done at once.
func (g *Groups) Seek(group string, topic *controller.Topic, index int32, offset int64, done func(error)) {
	if q := g.Queue(group, topic); q != nil && index >= 0 && int(index) < len(q.Partitions) {
		g.broker.Leases().Seek(q.ID, q.Partitions[index], offset, changeTimeout, done)
	} else {
		done(broker.ErrUnknownPartition)
	}
}
