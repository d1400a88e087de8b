package node

import (
	"log/slog"
	"net/netip"
	"time"

	"tercet/node/amqp"
	"tercet/node/auth"
	"tercet/node/rocketmq"
	"tercet/node/upkeep"
	"tercet/storage/disk"
	"tercet/storage/index"
	"tercet/transport"
	"tercet/transport/probe"
)

// Env is everything that a node takes from the world. Production and the simulator differ here
// and nowhere else.
type Env struct {
	Loop    transport.Loop
	Network transport.Network
	// MayRegister, if set, says which of the name server's connections may register a broker.
	MayRegister func(transport.Conn) bool
	// LogDir holds the commit log.
	LogDir disk.Dir
	// DataPath is what clients are told the data directory is.
	DataPath string
	// OpenIndex is called off the loop. The node closes the index when it stops.
	OpenIndex func() (index.Store, error)
	// SetIndexAside makes the next OpenIndex give an empty index. It is called off the loop, while none is open.
	SetIndexAside func() error
	Logger        *slog.Logger
	// Audit, if set, gets the logins, refusals and administrative changes.
	Audit *slog.Logger
	// Fatal is called on the loop when the node cannot go on. It must end the process, and start
	// another at once if the error is an [ErrRestart].
	Fatal func(error)
	// Removed is called on the loop when the cluster has removed this node. It should stop the node for good.
	Removed func()
	// OnApply, if set, hears a digest of each applied entry and its results. Every replica of a
	// shard must report the same digest for an epoch and an index, in every life.
	OnApply func(shard uint32, epoch, index, digest uint64)
	Probe   probe.Probe
	Outside Outside
}

// Config is a node's settings. Start from [DefaultConfig].
type Config struct {
	// NodeID is this node's number, from 1 to [MaxNodeID].
	NodeID int32
	// Cluster maps the id of every founding node, this one included, to its peer address.
	Cluster map[int32]string
	// Join lists peer addresses in a running cluster. A node that has any founds none, and Cluster has only itself.
	Join []string
	Rack string
	// RebuildAfter is how long a node may be silent before its replicas are rebuilt on others. At zero they never are.
	RebuildAfter time.Duration

	// PeerAddress and KafkaAddress are where the node listens.
	PeerAddress  string
	KafkaAddress string
	// KafkaAdvertised is the "host:port" that Kafka clients are told to use.
	KafkaAdvertised string
	// KafkaProtocol is the security.protocol that they are told the port has. Empty is PLAINTEXT.
	KafkaProtocol string
	// AMQPAddress is where it listens for AMQP clients, unless it is empty.
	AMQPAddress string
	AMQP        amqp.Config
	// RocketMQAddress and NameServerAddress are where it listens for RocketMQ clients, unless they are empty.
	RocketMQAddress    string
	NameServerAddress  string
	RocketMQAdvertised string
	// RocketMQHost goes into message ids, which have no room for a name. It is needed only if RocketMQAdvertised has one.
	RocketMQHost netip.AddrPort
	RocketMQ     rocketmq.Config
	// NameServers lists those to register with besides the nodes' own, at every NameServerHeartbeat.
	NameServers         []string
	NameServerHeartbeat time.Duration

	// Auth says whether clients must log in.
	Auth auth.Config

	// AutoCreateTopics creates a topic, of DefaultPartitions partitions, on first use.
	AutoCreateTopics  bool
	DefaultPartitions int32
	// InitialRebalanceDelay is how long an empty consumer group waits for more members.
	InitialRebalanceDelay time.Duration
	// MinSessionTimeout is the shortest session that a group member may ask for.
	MinSessionTimeout time.Duration
	// ConsumerSessionTimeout is the session of a member with group.protocol=consumer, which cannot choose one.
	ConsumerSessionTimeout time.Duration
	// OffsetRetention is how long a group's offsets are kept once they are out of use. At zero none expire.
	OffsetRetention time.Duration
	// LockLife is how long a consumer's lock on a partition lasts after its last renewal.
	LockLife time.Duration

	// FeatureLevel, unless it is zero, is the highest that the node admits to. The simulator plays older releases with it.
	FeatureLevel int
	// ShardsPerClass is the number of Raft groups for each replication factor. The founding
	// node's value holds for the cluster's life.
	ShardsPerClass int
	// SegmentBytes is the size at which the commit log starts a new file.
	SegmentBytes int
	// TailBytes is how much of the newest log stays in memory for readers and followers.
	TailBytes int
	// PendingBytes bounds the writes that have been accepted and not yet answered.
	PendingBytes int
	// ReplyBytes bounds the messages that are being read for consumers, or wait to be sent to them.
	ReplyBytes int
	// MaxHeld bounds the delayed and undecided messages on this node.
	MaxHeld int
	// A checkpoint is taken after CheckpointBytes of log, or CheckpointInterval with any.
	CheckpointBytes    int
	CheckpointInterval time.Duration
	// ReplicationBytes is the most that one Raft message carries, unless one entry is larger.
	ReplicationBytes int
	// KeptEntries is how far, in entries, a follower may lag before it needs a snapshot.
	KeptEntries int

	// AsyncFlush acknowledges messages and offsets once they are written, and syncs within 100 ms.
	AsyncFlush bool
	// UncleanDelay is how long a shard of topics that allow unclean elections waits for a majority.
	UncleanDelay time.Duration
	Upkeep       upkeep.Config
}

// MaxNodeID is the highest node id.
const MaxNodeID = 1<<16 - 1

// DefaultConfig is a one-node cluster on loopback, with no ports for AMQP or RocketMQ.
func DefaultConfig() Config {
	return Config{
		NodeID:                 1,
		Cluster:                map[int32]string{1: "127.0.0.1:7400"},
		PeerAddress:            "127.0.0.1:7400",
		KafkaAddress:           "127.0.0.1:9092",
		KafkaAdvertised:        "127.0.0.1:9092",
		AutoCreateTopics:       true,
		DefaultPartitions:      1,
		InitialRebalanceDelay:  300 * time.Millisecond,
		MinSessionTimeout:      6 * time.Second,
		ConsumerSessionTimeout: 45 * time.Second,
		OffsetRetention:        7 * 24 * time.Hour,
		LockLife:               time.Minute,
		AMQP:                   amqp.DefaultConfig(),
		RocketMQ:               rocketmq.DefaultConfig(),
		NameServerHeartbeat:    time.Second,
		MaxHeld:                2 << 20,
		ShardsPerClass:         15,
		SegmentBytes:           128 << 20,
		TailBytes:              128 << 20,
		PendingBytes:           256 << 20,
		ReplyBytes:             128 << 20,
		CheckpointBytes:        64 << 20,
		CheckpointInterval:     10 * time.Second,
		ReplicationBytes:       1 << 20,
		KeptEntries:            4096,
		RebuildAfter:           10 * time.Minute,
		UncleanDelay:           10 * time.Second,
		Upkeep: upkeep.Config{
			ReserveBytes: 1 << 30, RepairRate: 256 << 20, ScrubRate: 32 << 20, ScrubInterval: 24 * time.Hour,
			CompactionBytes: 32 << 20,
			CleanInterval:   5 * time.Second,
		},
	}
}
