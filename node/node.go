// Package node assembles one Tercet node from its storage, its shards and its front ends. It takes
// the world through an [Env], so the same code runs in production and in the simulator.
package node

import (
	"fmt"

	"tercet/node/amqp"
	"tercet/node/broker"
	"tercet/node/egress"
	"tercet/node/group"
	"tercet/node/kafka"
	"tercet/node/operator"
	"tercet/node/peer"
	"tercet/node/shard"
	"tercet/node/upkeep"
	"tercet/storage"
	"tercet/storage/commitlog"
	"tercet/transport"
)

// A Node is recovering until it has a host. It then listens, waits for its cluster to form if it is
// empty, and serves. Every method must be called on its loop.
type Node struct {
	config Config
	env    Env
	// segmentBytes is the configured size, which recovery lowers on a small disk.
	segmentBytes int
	// space is the disk as recovery found it.
	space storage.Space

	host      *shard.Host
	mesh      *peer.Mesh
	broker    *broker.Broker
	replies   *egress.Budget
	kafka     *kafka.Server
	amqp      *amqp.Server
	rocketMQ  rocketMQ
	operator  *operator.Operator
	listeners []transport.Listener
	ticker    transport.Timer

	// condemning is set once the index has been found damaged, and asideGone once no old files are kept.
	condemning, asideGone bool
	// rebuilding is set by recovery if the node is empty, and has files that were set aside.
	rebuilding    bool
	company       storage.Company
	notingCompany bool
	// stopped is set by Stop, and called once everything is closed.
	stopped func()
}

// Start begins to recover a node. A failure goes to [Env.Fatal].
func Start(config Config, env Env) *Node {
	n := &Node{config: config, env: env, segmentBytes: config.SegmentBytes}
	fresh := commitlog.Identity{NodeID: config.NodeID, Incarnation: max(env.Loop.Rand().Uint32(), 1)}
	var host *shard.Host
	var err error
	env.Loop.Offload(func() { host, err = n.recover(fresh) }, func() {
		switch {
		case err != nil:
			env.Fatal(err)
		case host.Store.Log.Loss() != nil && host.Genesis() != nil:
			// From this checkpoint on, no recovery meets the damage again.
			host.Checkpoint(func(shard.Needs) { n.recovered(host) })
		default:
			n.recovered(host)
		}
	})
	return n
}

func (n *Node) recovered(host *shard.Host) {
	if n.stopped != nil {
		host.Store.Close(n.stopped)
		return
	}
	config, env := n.config, n.env
	n.host = host
	n.mesh = peer.New(peer.Options{
		Loop: env.Loop, Network: env.Network, Logger: env.Logger, Self: host.Self(),
		Profile: peer.Profile{
			Rack: config.Rack, PeerAddress: config.Cluster[config.NodeID],
			KafkaAddress: config.KafkaAdvertised, RocketMQAddress: config.RocketMQAdvertised,
		},
		Addresses: config.Cluster, NeverFounds: n.mayHaveGrown(), Seeds: config.Join, Level: config.FeatureLevel,
		ShardsPerClass: config.ShardsPerClass,
		Decode:         shard.DecodeMessage, Adopt: n.join, Raise: host.SetGenesis, Rebuilding: n.rebuilding,
	})
	n.replies = egress.New(env.Loop, config.ReplyBytes)
	n.broker = broker.New(broker.Options{
		Loop: env.Loop, Logger: env.Logger, Host: host, Mesh: n.mesh, Probe: env.Probe,
		Upkeep: upkeep.Options{
			Config: config.Upkeep, Dir: env.LogDir, Space: n.space, SegmentBytes: n.segmentBytes,
		},
		AutoCreateTopics: config.AutoCreateTopics, DefaultPartitions: config.DefaultPartitions,
		Groups: group.Config{
			InitialRebalanceDelay: config.InitialRebalanceDelay, MinSessionTimeout: config.MinSessionTimeout,
			ConsumerSessionTimeout: config.ConsumerSessionTimeout, OffsetRetention: config.OffsetRetention,
			LockLife: config.LockLife, SubscribedTopics: kafka.SubscribedTopics,
		},
		RebuildAfter: config.RebuildAfter, NoteCompany: n.noteCompany, Removed: env.Removed,
		MaxHeld: config.MaxHeld, Replies: n.replies, Auth: config.Auth, Audit: env.Audit,
	})
	n.kafka = kafka.NewServer(env.Loop, env.Logger, n.broker, n.replies, kafka.Settings{
		DataDir: env.DataPath, Rack: config.Rack, Address: config.KafkaAddress, Advertised: config.KafkaAdvertised,
		SegmentBytes: n.segmentBytes, AsyncFlush: config.AsyncFlush, Protocol: config.KafkaProtocol,
	})
	n.amqp = amqp.NewServer(amqp.Options{
		Config: config.AMQP, Loop: env.Loop, Logger: env.Logger, Broker: n.broker, Replies: n.replies, PendingBytes: config.PendingBytes / 4,
	})
	n.assembleRocketMQ()
	n.operator = operator.New(operator.Options{
		Loop:   env.Loop,
		Logger: env.Logger,
		Broker: n.broker,
		AMQP:   n.amqp,

		Process: n.process(),
	})
	if !n.listen("peers", config.PeerAddress, n.mesh.Accept) ||
		!n.listen("Kafka clients", config.KafkaAddress, n.kafka.Accept) || !n.listenForRocketMQ() ||
		config.AMQPAddress != "" && !n.listen("AMQP clients", config.AMQPAddress, n.amqp.Accept) {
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
		n.env.Logger.Info("joined a cluster", "cluster_id", genesis.ClusterID, "nodes", genesis.Nodes())
		n.broker.Start()
	})
}

func (n *Node) tick() {
	n.ticker = n.env.Loop.After(shard.TickInterval, n.tick)
	n.mesh.Tick()
	if n.broker.Formed() {
		n.broker.Tick()
		n.amqp.Tick()
		n.rocketMQ.tick()
		n.discardAside()
	}
}

// Resign hands the node's leaderships over, so that a [Node.Stop] that follows pauses no partition.
func (n *Node) Resign(done func()) {
	if !n.formed() || n.stopped != nil {
		done()
		return
	}
	n.host.Resign(done)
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
	n.amqp.Close()
	n.rocketMQ.close()
	n.broker.Close()
	n.mesh.Close()
	n.host.Stop(func() { n.host.Store.Close(func() { n.broker.AfterClose(done) }) })
}
