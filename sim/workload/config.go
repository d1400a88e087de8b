package workload

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// Config is the mix of clients. Start from [Draw]; scenario files override fields by their keys. What it
// does not fix, such as versions, byte limits and group protocols, each client draws for itself.
type Config struct {
	// Topics is the number of topics, and Partitions how many each starts with.
	Topics     int `toml:"topics"`
	Partitions int `toml:"partitions"`
	// ReplicationFactor must not exceed the number of nodes. With MixedReplication it holds for the
	// first topic, and each other draws one up to it.
	ReplicationFactor int  `toml:"replication_factor"`
	MixedReplication  bool `toml:"mixed_replication"`
	// FollowDefault leaves the replication factor to the cluster.
	FollowDefault bool `toml:"follow_default"`
	// MinInsyncReplicas is lowered to a topic's replication factor where that is less.
	MinInsyncReplicas int `toml:"min_insync_replicas"`
	// AutoCreate leaves the last topic to be created on first use, with the nodes' defaults. It is
	// ignored for a topic that needs a setting of its own.
	AutoCreate bool `toml:"auto_create"`
	// Grow adds a partition to the first topic during the run.
	Grow bool `toml:"grow"`
	// Scratch keeps creating, filling and deleting one more topic.
	Scratch bool `toml:"scratch"`

	// RetentionMillis and RetentionBytes limit the first topic. At 0 it is kept for ever, as the others are.
	RetentionMillis int `toml:"retention_ms"`
	RetentionBytes  int `toml:"retention_bytes"`
	// DeleteRecords deletes the start of that topic's partitions now and then.
	DeleteRecords bool `toml:"delete_records"`
	// Lossy makes the clients carry on after the cluster has lost acknowledged writes.
	Lossy bool `toml:"lossy"`
	// Unclean creates the topics with unclean.leader.election.enable.
	Unclean bool `toml:"unclean"`
	// Access adds users whose rights are granted and revoked. No seed draws it.
	Access bool `toml:"access"`
	// Replay adds dead letters, and operators who replay them. No seed draws it.
	Replay bool `toml:"replay"`
	// Operator adds questions about lag. No seed draws it.
	Operator bool `toml:"operator"`

	IdempotentProducers int `toml:"idempotent_producers"`
	PlainProducers      int `toml:"plain_producers"`
	// MessagesPerSecond is the rate that the producers aim at together.
	MessagesPerSecond int `toml:"messages_per_second"`
	MaxBatchMessages  int `toml:"max_batch_messages"`
	MaxMessageBytes   int `toml:"max_message_bytes"`
	// CompressedPercent is the share of batches that are compressed.
	CompressedPercent int `toml:"compressed_percent"`
	// RequestTimeoutMillis is how long a client waits for an answer, beyond any wait that it asked for.
	RequestTimeoutMillis int `toml:"request_timeout_ms"`

	// Consumers read outside any group.
	Consumers int `toml:"consumers"`
	// OffsetReaders ask any node, leader or not, for offsets: each every ProbeIntervalMillis on average,
	// and FailoverProbes times in quick succession when a leader seems to have gone.
	OffsetReaders       int `toml:"offset_readers"`
	ProbeIntervalMillis int `toml:"probe_interval_ms"`
	FailoverProbes      int `toml:"failover_probes"`

	// Groups is the number of consumer groups, and GroupMembers the size of each.
	Groups       int `toml:"groups"`
	GroupMembers int `toml:"group_members"`
	// ConsumerProtocolPercent is the chance that a group uses the consumer protocol, and not the classic one.
	ConsumerProtocolPercent int `toml:"consumer_protocol_percent"`
	// MemberLifetimeMillis is how long a member stays, on average, before it leaves or vanishes for a
	// while. At 0 it stays for good.
	MemberLifetimeMillis int `toml:"member_lifetime_ms"`

	RocketMQ RocketConfig `toml:"rocketmq"`
	AMQP     AMQPConfig   `toml:"amqp"`
	Txn      TxnConfig    `toml:"txn"`
}

// Draw returns a random mix for a cluster of the given size.
func Draw(rng *rand.Rand, nodes int) Config {
	c := Config{
		Topics:               between(rng, 1, 3),
		Partitions:           between(rng, 1, 3),
		ReplicationFactor:    min(nodes, pick(rng, 3, 3, 5)),
		MixedReplication:     chance(rng, 25),
		MinInsyncReplicas:    pick(rng, 1, 1, 2, 2, 2, 3),
		Grow:                 chance(rng, 50),
		Scratch:              chance(rng, 50),
		IdempotentProducers:  between(rng, 1, 3),
		PlainProducers:       between(rng, 0, 2),
		MessagesPerSecond:    between(rng, 35, 50),
		MaxBatchMessages:     between(rng, 4, 7),
		MaxMessageBytes:      pick(rng, 32, 200, 200, 1000, 8000),
		CompressedPercent:    pick(rng, 0, 0, 3, 10),
		RequestTimeoutMillis: pick(rng, 500, 1000, 1000, 2000, 4000),
		Consumers:            between(rng, 1, 2),
		OffsetReaders:        between(rng, 1, 2),
		ProbeIntervalMillis:  between(rng, 300, 700),
		FailoverProbes:       pick(rng, 0, 10, 25),
		Groups:               pick(rng, 0, 1, 1, 1, 1, 2),
		MemberLifetimeMillis: pick(rng, 0, 4000, 15000, 30000),
	}
	c.ConsumerProtocolPercent = 40
	c.AutoCreate = c.Topics > 1 && chance(rng, 40)
	c.GroupMembers = between(rng, 2, 4-max(c.Groups, 1))
	if chance(rng, 33) {
		// Each of the seven ways to have at least one of the three.
		ways := between(rng, 1, 7)
		if ways&1 != 0 {
			c.RetentionMillis = pick(rng, 3000, 15_000, 40_000)
		}
		if ways&2 != 0 {
			c.RetentionBytes = pick(rng, 1000, 8000, 40_000)
		}
		c.DeleteRecords = ways&4 != 0
	}
	return c
}

type keyRange struct {
	key              string
	value, low, high int
}

// Validate names the first key whose value is out of range.
func (c Config) Validate() error {
	ranges := []keyRange{
		{"topics", c.Topics, 1, 16},
		{"partitions", c.Partitions, 1, 64},
		{"replication_factor", c.ReplicationFactor, 1, 9},
		{"min_insync_replicas", c.MinInsyncReplicas, 1, 9},
		{"retention_ms", c.RetentionMillis, 0, 3_600_000},
		{"retention_bytes", c.RetentionBytes, 0, 1 << 30},
		{"idempotent_producers", c.IdempotentProducers, 0, 32},
		{"plain_producers", c.PlainProducers, 0, 32},
		{"messages_per_second", c.MessagesPerSecond, 1, 10_000},
		{"max_batch_messages", c.MaxBatchMessages, 1, 100},
		{"max_message_bytes", c.MaxMessageBytes, idBytes, maxBatchBytes},
		{"compressed_percent", c.CompressedPercent, 0, 100},
		{"request_timeout_ms", c.RequestTimeoutMillis, 10, 60_000},
		{"consumers", c.Consumers, 0, 32},
		{"offset_readers", c.OffsetReaders, 0, 32},
		{"probe_interval_ms", c.ProbeIntervalMillis, 1, 60_000},
		{"failover_probes", c.FailoverProbes, 0, 1000},
		{"groups", c.Groups, 0, 8},
		{"group_members", c.GroupMembers, 1, 16},
		{"consumer_protocol_percent", c.ConsumerProtocolPercent, 0, 100},
		{"member_lifetime_ms", c.MemberLifetimeMillis, 0, 3_600_000},
	}
	if c.RocketMQ.Enabled {
		ranges = append(ranges, c.RocketMQ.ranges()...)
	}
	if c.AMQP.Enabled {
		ranges = append(ranges, c.AMQP.ranges()...)
	}
	if c.Txn.Enabled {
		ranges = append(ranges, c.Txn.ranges()...)
	}
	for _, field := range ranges {
		if field.value < field.low || field.value > field.high {
			return fmt.Errorf("%s is %d, but must be from %d to %d", field.key, field.value, field.low, field.high)
		}
	}
	if c.Operator && (c.limited() || c.DeleteRecords || c.Lossy) {
		return fmt.Errorf("operator needs a first topic that keeps all of its messages, so no retention, delete_records or lossy")
	}
	if c.IdempotentProducers+c.PlainProducers == 0 {
		return fmt.Errorf("idempotent_producers and plain_producers are both 0, but a run needs a producer")
	}
	return c.validateAMQP()
}

func millis(n int) time.Duration { return time.Duration(n) * time.Millisecond }
