package broker

import (
	"time"

	"tercet/node/controller"
	"tercet/node/exchange"
	"tercet/node/lease"
	"tercet/node/shard"
)

// topologyTimeout outlasts several elections.
const topologyTimeout = 15 * time.Second

// Queue returns the queue of that name, or nil. Like all of this node's metadata, it may lag: see [Broker.Freshen].
func (b *Broker) Queue(name exchange.Name) *controller.Queue { return b.metadata.Queue(name) }

// QueueByID returns the queue with that id, or nil.
func (b *Broker) QueueByID(id controller.QueueID) *controller.Queue { return b.metadata.QueueByID(id) }

// QueueCount is the number of queues in the cluster.
func (b *Broker) QueueCount() int { return b.metadata.QueueCount() }

// Exchanges is [controller.Machine.Exchanges].
func (b *Broker) Exchanges() *exchange.Table { return b.metadata.Exchanges() }

// Leases is how this node's consumers take messages from queues.
func (b *Broker) Leases() *lease.Client { return b.leases }

// ChangeTopology answers once this node's metadata has the change. Only [shard.ErrTimeout] is indefinite.
func (b *Broker) ChangeTopology(change controller.Topology, done func(error)) {
	b.submitChange(controller.Command{Topology: &change}, topologyTimeout, done)
}

// cluster is the broker as package lease sees it.
type cluster struct{ *Broker }

func (b cluster) Members() []int32 { return append(b.options.Mesh.Peers(), b.NodeID()) }

func (b cluster) Leader(id shard.ID) shard.Leader { return b.host.Leader(id) }

func (b cluster) ReformedSince(id shard.ID, term uint64) bool { return b.host.ReformedSince(id, term) }

func (b cluster) Submit(target shard.ID, kind shard.Kind, head, body []byte, timeout time.Duration, done func([]byte, error)) {
	b.host.Submit(target, kind, head, body, timeout, done)
}

func (b cluster) Tell(node int32, call []byte, timeout time.Duration, done func([]byte, error)) {
	b.Call(node, procTell, call, timeout, done)
}

func (b cluster) Poll(node int32, call []byte, timeout time.Duration, done func([]byte, error)) {
	b.Call(node, procPoll, call, timeout, done)
}

func (b *Broker) handleLeases() {
	handle := func(p Procedure, serve func(*lease.Dispatcher, int32, []byte, func([]byte, error))) {
		b.Handle(p, func(from int32, call []byte, reply func([]byte, error)) {
			if led := b.led[lease.ShardOf(call)]; led != nil && !b.closed {
				serve(led.dispatcher, from, call, reply)
			} else {
				reply(nil, shard.ErrNotLeader)
			}
		})
	}
	handle(procPoll, (*lease.Dispatcher).Poll)
	handle(procTell, func(d *lease.Dispatcher, from int32, call []byte, reply func([]byte, error)) {
		reply(nil, d.Tell(from, call))
	})
}
