package node

import (
	"cmp"
	"errors"
	"io"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/exchange"
	"tercet/node/operator"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/node/upkeep"
)

// Status is a node's account of itself. It is zero until the node has joined a cluster.
type Status struct {
	Connections, Topics, Partitions, PeersUp, HeldMessages int
	// Queues counts the cluster's. QueueConsumers counts this node's, and Unacknowledged what they hold.
	Queues, QueueConsumers, Unacknowledged int
	// PeerMessages counts those sent since the node started.
	PeerMessages uint64
	broker.Traffic
	upkeep.Stats
	Shards []ShardStatus
}

// ShardStatus describes one replica on this node.
type ShardStatus struct {
	ID                   uint32
	Epoch, Term, Applied uint64
	Leading              bool
}

// ShardAudit sums up what one replica has stored.
type ShardAudit = shard.Audit

// Ready is nil if the node can serve clients, or else says why not.
func (n *Node) Ready() error {
	switch {
	case n.stopped != nil:
		return errors.New("the node is stopping")
	case n.host == nil:
		return errors.New("the node is reading its data directory")
	}
	if err := cmp.Or(n.broker.Ready(), n.broker.Gate().Ready()); err != nil {
		return err
	}
	if n.rocketMQ.registrar != nil && n.rocketMQ.registrar.Starting() {
		return errors.New("registering with the name servers")
	}
	return nil
}

// Whole is nil once the node is ready, and every replica on it has a leader and all of its messages.
func (n *Node) Whole() error {
	if err := n.Ready(); err != nil {
		return err
	}
	return n.broker.Whole()
}

// Broker is the node's API, or nil until it has joined a cluster.
func (n *Node) Broker() *broker.Broker {
	if !n.formed() || n.stopped != nil {
		return nil
	}
	return n.broker
}

// Gate judges logins. It is nil until the node has read its data directory, and once it is stopping.
func (n *Node) Gate() *auth.Gate {
	if n.broker == nil || n.stopped != nil {
		return nil
	}
	return n.broker.Gate()
}

func (n *Node) formed() bool { return n.broker != nil && n.broker.Formed() }

// Status may be called at any time.
func (n *Node) Status() Status {
	if !n.formed() {
		return Status{}
	}
	status := Status{
		Connections: n.replies.Connections(), HeldMessages: n.broker.HeldMessages(),
		PeersUp: n.broker.PeersUp(), PeerMessages: n.mesh.Sent(), Traffic: n.broker.Traffic(),
		Stats: n.broker.Upkeep(),
	}
	status.Queues = n.broker.QueueCount()
	status.QueueConsumers, status.Unacknowledged = n.broker.Leases().Count()
	status.Topics, status.Partitions = n.broker.Count()
	for _, r := range n.host.Replicas() {
		status.Shards = append(status.Shards,
			ShardStatus{ID: uint32(r.ID()), Epoch: r.Epoch(), Term: r.Term(), Applied: r.Applied(), Leading: r.Leading()})
	}
	return status
}

// Leader returns the node that this one believes to lead a partition.
func (n *Node) Leader(topic string, index int32) (node int32, known bool) {
	if !n.formed() {
		return 0, false
	}
	found := n.broker.Topic(topic)
	if found == nil || index < 0 || int(index) >= len(found.Partitions) {
		return 0, false
	}
	leader := n.broker.Placement(found.Partitions[index]).Leader
	return leader, leader > 0
}

// QueueLeader returns the node that this one believes to lead a queue's home shard.
func (n *Node) QueueLeader(vhost, name string) (node int32, known bool) {
	if !n.formed() {
		return 0, false
	}
	q := n.broker.Queue(exchange.Name{Vhost: vhost, Name: name})
	if q == nil {
		return 0, false
	}
	leader := n.broker.Placement(q.Partitions[0]).Leader
	return leader, leader > 0
}

// Audit digests each replica, messages included, as it reads back from the disk.
func (n *Node) Audit(done func([]ShardAudit, error)) {
	if !n.formed() || n.stopped != nil {
		done(nil, n.Ready())
		return
	}
	store := n.host.Store
	n.host.Audit(func(restore func(shard.Kind, shard.Machine) error, digest io.Writer) error {
		partitions := partition.NewMachine()
		if err := restore(shard.KindPartitions, partitions); err != nil {
			return err
		}
		return partitions.Audit(store, digest)
	}, done)
}

// Operator may be used while [Node.Broker] is not nil.
func (n *Node) Operator() *operator.Operator { return n.operator }
