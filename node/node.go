// Package node assembles one Tercet node from its storage, its shards and its front ends. It takes
// the world through an [Env], so the same code runs in production and in the simulator.
package node

import (
	"fmt"
	"maps"
	"slices"

	"tercet/node/broker"
	"tercet/node/group"
	"tercet/node/kafka"
	"tercet/node/peer"
	"tercet/node/shard"
	"tercet/storage"
	"tercet/storage/commitlog"
	"tercet/transport"
)

// A Node is recovering until it has a host. It then listens, waits for its cluster to form if it is
// empty, and serves. Every method must be called on its loop.
type Node struct {
	config Config
	env    Env

	host      *shard.Host
	mesh      *peer.Mesh
	broker    *broker.Broker
	kafka     *kafka.Server
	listeners []transport.Listener
	ticker    transport.Timer

	// stopped is set by Stop, and called once everything is closed.
	stopped func()
}

// Start begins to recover a node. A failure goes to [Env.Fatal].
func Start(config Config, env Env) *Node {
	n := &Node{config: config, env: env}
	fresh := commitlog.Identity{NodeID: config.NodeID, Incarnation: max(env.Loop.Rand().Uint32(), 1)}
	var host *shard.Host
	var err error
	env.Loop.Offload(func() { host, err = n.recover(fresh) }, func() {
		switch {
		case err != nil:
			env.Fatal(err)
		case n.stopped != nil:
			host.Store.Close(n.stopped)
		default:
			n.serve(host)
		}
	})
	return n
}

// recover blocks. It closes nothing on failure, since the process is about to end.
func (n *Node) recover(fresh commitlog.Identity) (*shard.Host, error) {
	config, env := n.config, n.env
	index, err := env.OpenIndex()
	if err != nil {
		return nil, fmt.Errorf("opening the index: %w", err)
	}
	store, err := storage.Open(storage.Options{
		Loop: env.Loop, Dir: env.LogDir, Index: index, Fresh: fresh,
		SegmentBytes: config.SegmentBytes, TailBytes: config.TailBytes, Fatal: env.Fatal,
	})
	if err != nil {
		return nil, err
	}
	if owner := store.Log.Identity().NodeID; owner != config.NodeID {
		return nil, fmt.Errorf("the data directory belongs to node %d, not node %d; correct --node-id or --data-dir",
			owner, config.NodeID)
	}
	host, err := shard.Recover(shard.Options{
		Loop: env.Loop, Logger: env.Logger, Store: store, NewMachines: broker.NewMachines,
		Fatal: env.Fatal, OnApply: env.OnApply,
		PendingBytes: config.PendingBytes, ReplicationBytes: config.ReplicationBytes,
		CheckpointBytes: config.CheckpointBytes, CheckpointInterval: config.CheckpointInterval,
	})
	if err != nil || host.Genesis() == nil {
		return host, err
	}
	return host, host.Genesis().Check(slices.Sorted(maps.Keys(config.Cluster)))
}

func (n *Node) serve(host *shard.Host) {
	config, env := n.config, n.env
	n.host = host
	n.mesh = peer.New(peer.Options{
		Loop: env.Loop, Network: env.Network, Logger: env.Logger, Self: host.Self(),
		Profile:   peer.Profile{Rack: config.Rack, KafkaAddress: config.KafkaAdvertised},
		Addresses: config.Cluster, ShardsPerClass: config.ShardsPerClass,
		Decode: shard.DecodeMessage, Adopt: n.join,
	})
	n.broker = broker.New(broker.Options{
		Loop: env.Loop, Logger: env.Logger, Host: host, Mesh: n.mesh,
		AutoCreateTopics: config.AutoCreateTopics, DefaultPartitions: config.DefaultPartitions,
		Groups: group.Config{
			InitialRebalanceDelay: config.InitialRebalanceDelay, MinSessionTimeout: config.MinSessionTimeout,
		},
	})
	n.kafka = kafka.NewServer(env.Loop, env.Logger, n.broker, config.ReplyBytes)
	if !n.listen("peers", config.PeerAddress, n.mesh.Accept) ||
		!n.listen("Kafka clients", config.KafkaAddress, n.kafka.Accept) {
		return
	}
	if host.Genesis() != nil {
		n.broker.Start()
	}
	n.tick()
}

func (n *Node) listen(whom, address string, accept func(transport.Conn)) bool {
	listener, err := n.env.Network.Listen(address, accept)
	if err != nil {
		n.env.Fatal(fmt.Errorf("cannot listen for %s: %w", whom, err))
		return false
	}
	n.listeners = append(n.listeners, listener)
	return true
}

func (n *Node) join(genesis *peer.Genesis) {
	n.host.Adopt(genesis, func() {
		n.env.Logger.Info("joined a new cluster", "cluster_id", genesis.ClusterID, "nodes", genesis.Nodes())
		n.broker.Start()
	})
}

func (n *Node) tick() {
	n.ticker = n.env.Loop.After(shard.TickInterval, n.tick)
	n.mesh.Tick()
	if n.broker.Formed() {
		n.broker.Tick()
	}
}

// Stop closes every connection, takes a checkpoint and closes the files. It is called once.
func (n *Node) Stop(done func()) {
	n.stopped = done
	if n.host == nil {
		return
	}
	if n.ticker != nil {
		n.ticker.Stop()
	}
	for _, listener := range n.listeners {
		listener.Close()
	}
	n.kafka.Close()
	n.broker.Close()
	n.mesh.Close()
	n.host.Stop(func() { n.host.Store.Close(done) })
}
