package broker

import (
	"slices"
	"time"

	"tercet/node/controller"
)

// electionPatience is how long after a leader is lost a client is kept waiting for the next. An
// answer without a leader would cost it a back-off, which is longer than most elections.
const electionPatience = 500 * time.Millisecond

// A Node is a member of the cluster, as clients see it.
type Node struct {
	ID                 int32
	Rack, KafkaAddress string
	// RocketMQAddress is empty if it does not serve that protocol.
	RocketMQAddress string
}

// Placement says where a partition is.
type Placement struct {
	// Leader is -1 if none is known.
	Leader                    int32
	Epoch                     int32
	Replicas, InSync, Offline []int32
}

// NodeID is this node's id.
func (b *Broker) NodeID() int32 { return b.host.Self().Node() }

// ClusterID is the id that was drawn when the cluster formed.
func (b *Broker) ClusterID() string { return b.host.Genesis().ClusterID }

// PeersUp counts the other nodes that this one hears.
func (b *Broker) PeersUp() int { return b.options.Mesh.PeersUp() }

// Alive reports whether a node is this one, or was heard from just now.
func (b *Broker) Alive(node int32) bool { return b.options.Mesh.Alive(node) }

// InMinority reports whether this node hears neither most nodes nor most of the controller's voters. The others may be
// serving without it.
func (b *Broker) InMinority() bool {
	nodes, voters := 0, 0
	for _, n := range b.roster.nodes {
		if b.Alive(n.ID.Node()) {
			nodes++
		}
	}
	for _, node := range b.controller.Seats() {
		if b.Alive(node) {
			voters++
		}
	}
	return 2*nodes <= len(b.roster.nodes) && 2*voters <= len(b.controller.Seats())
}

// KnowsAnyLeader reports whether any shard has a leader, as far as this node knows.
func (b *Broker) KnowsAnyLeader() bool {
	return slices.ContainsFunc(b.metadata.Shards(), func(s controller.Shard) bool { return b.host.Leader(s.ID).Node != 0 })
}

// Nodes lists the live nodes, by id. A node in a minority cannot tell which those are, and lists all
// that it has heard from.
func (b *Broker) Nodes() []Node {
	var nodes []Node
	inMinority := b.InMinority()
	// A node that has just joined may lead before this one's roster has it.
	ids := append(b.options.Mesh.Peers(), b.NodeID())
	slices.Sort(ids)
	for _, id := range ids {
		if known, _ := b.metadata.Node(id); known.Duty == controller.Removed && id != b.NodeID() {
			continue
		}
		if node, alive := b.node(id); alive || inMinority && node.KafkaAddress != "" {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (b *Broker) node(id int32) (node Node, alive bool) {
	profile, alive := b.options.Mesh.ProfileOf(id)
	return Node{ID: id, Rack: profile.Rack, KafkaAddress: profile.KafkaAddress, RocketMQAddress: profile.RocketMQAddress}, alive
}

// Topics lists the topics by name. Like all of this node's metadata, it may lag: see
// [Broker.Refresh].
func (b *Broker) Topics() []*controller.Topic { return b.metadata.Topics() }

// Topic returns the topic of that name, or nil.
func (b *Broker) Topic(name string) *controller.Topic { return b.metadata.Topic(name) }

// TopicByID returns the topic with that id, or nil.
func (b *Broker) TopicByID(id controller.TopicID) *controller.Topic { return b.metadata.TopicByID(id) }

// TopicOfPartition returns a partition's topic, or nil, and its index there.
func (b *Broker) TopicOfPartition(id controller.PartitionID) (*controller.Topic, int32) {
	return b.metadata.TopicOfPartition(id)
}

// Count returns the numbers of topics and partitions.
func (b *Broker) Count() (topics, partitions int) { return b.metadata.Count() }

// Note is [controller.Machine.Note].
func (b *Broker) Note(key string) string { return b.metadata.Note(key) }

// NoteKeys is [controller.Machine.NoteKeys].
func (b *Broker) NoteKeys(prefix string) []string { return b.metadata.NoteKeys(prefix) }

// Shards is [controller.Machine.Shards].
func (b *Broker) Shards() []controller.Shard { return b.metadata.Shards() }

// A Version says how new a node's metadata is. Equal versions are equal metadata.
type Version struct{ Epoch, Index uint64 }

// Before orders versions.
func (v Version) Before(other Version) bool {
	return v.Epoch < other.Epoch || v.Epoch == other.Epoch && v.Index < other.Index
}

// Version is that of this node's metadata.
func (b *Broker) Version() Version {
	return Version{Epoch: b.controller.Epoch(), Index: b.controller.Applied()}
}

// ChangedAfter is [controller.Machine.ChangedAfter].
func (b *Broker) ChangedAfter(v Version) (names []string, known bool) {
	names, known = b.metadata.ChangedAfter(v.Index)
	return names, known && v.Epoch == b.controller.Epoch()
}

// InTouch reports whether this node has learned the cluster's topics since it started, and hears a majority.
func (b *Broker) InTouch() bool { return b.caughtUp && !b.InMinority() }

// OnChange has changed called when the metadata may have changed, and when it is first known to be current.
func (b *Broker) OnChange(changed func()) { b.onChange = append(b.onChange, changed) }

func (b *Broker) noteChange() {
	for _, changed := range b.onChange {
		changed()
	}
}

// Refresh succeeds once this node knows of every change that was made before the call. It fails
// after about a second without the controller.
func (b *Broker) Refresh(done func(error)) { b.controller.CatchUp(done) }

// Placement returns what this node knows of a partition's replicas.
func (b *Broker) Placement(p controller.Partition) Placement {
	leader, s := b.host.Leader(p.Shard), b.metadata.Shard(p.Shard)
	placement := Placement{Leader: leader.Node, Epoch: int32(leader.Term), Replicas: s.Nodes(), InSync: leader.InSync}
	// During a move, clients expect the replicas to include all that serve.
	for _, node := range leader.InSync {
		if !slices.Contains(placement.Replicas, node) {
			placement.Replicas = append(slices.Clip(placement.Replicas), node)
		}
	}
	if leader.Node == 0 {
		placement.Leader = -1
	}
	placement.Offline = slices.DeleteFunc(slices.Clone(placement.Replicas), b.options.Mesh.Alive)
	return placement
}

// An electionWait holds the callers of [Broker.AwaitElections].
type electionWait struct {
	waiting []func()
	since   time.Duration
}

// AwaitElections calls done once the shards that have just lost their leaders have new ones, or
// after about half a second.
func (b *Broker) AwaitElections(done func()) {
	if !b.host.LeaderLostWithin(electionPatience) {
		done()
		return
	}
	if len(b.elections.waiting) == 0 {
		b.elections.since = b.loop.Uptime()
	}
	b.elections.waiting = append(b.elections.waiting, done)
}

func (b *Broker) checkElections() {
	waiting := b.elections.waiting
	if len(waiting) == 0 ||
		b.host.LeaderLostWithin(electionPatience) && b.loop.Uptime()-b.elections.since < electionPatience {
		return
	}
	b.elections.waiting = nil
	for _, done := range waiting {
		b.loop.Later(done)
	}
}
