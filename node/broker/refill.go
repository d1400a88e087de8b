package broker

import (
	"errors"
	"time"

	"tercet/node/controller"
	"tercet/node/peer"
	"tercet/node/queue"
)

// A Refill writes the state of queues as it was on another node. Only a salvage has one.
type Refill struct{ broker *Broker }

// BeginRefill is for a lone node that has no queues yet. Until it restarts, nothing in them is delivered, expires
// or is dead-lettered.
func (b *Broker) BeginRefill() (Refill, error) {
	if !b.Supports(peer.LevelAMQP) {
		return Refill{}, errors.New("the node does not support queues yet")
	}
	for _, s := range b.metadata.Homes() {
		if b.led[s.ID] == nil {
			return Refill{}, ErrNoLeader
		}
	}
	for _, s := range b.metadata.Homes() {
		b.led[s.ID].dispatcher.Close()
	}
	return Refill{b}, nil
}

// Ready is nil once the shards have all the queues that the controller has made.
func (r Refill) Ready() error {
	b := r.broker
	for _, s := range b.metadata.Shards() {
		if !b.controller.DeliveredThrough(s.ID, b.controller.Applied()) {
			return errors.New("a shard has yet to hear of its queues")
		}
	}
	return nil
}

// Term is the one that commands for a partition must name.
func (r Refill) Term(p controller.Partition) uint64 { return r.broker.host.Leader(p.Shard).Term }

// Submit sends a command, of which the route has the start and the body the rest, and judges its result.
func (r Refill) Submit(route queue.Route, body []byte, timeout time.Duration, done func(error)) {
	r.broker.host.Submit(route.Shard, route.Kind, route.Head, body, timeout, func(result []byte, err error) {
		if err == nil {
			err = route.Refusal(result)
		}
		done(err)
	})
}
