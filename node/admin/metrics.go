package admin

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"tercet/node/upkeep"
)

// Status is what a node reports for its metrics.
type Status struct {
	Connections, Topics, Partitions, PeersUp             int
	AppendedMessages, AppendedBytes, FetchedBytes        uint64
	HeldMessages, Queues, QueueConsumers, Unacknowledged int
	upkeep.Stats
	// Whole is set if every replica has a leader and all of its messages.
	Whole  bool
	Shards []ShardStatus
}

// ShardStatus describes this node's replica of a shard.
type ShardStatus struct {
	ID                uint32
	Term, Applied     uint64
	Leading, Reformed bool
}

// A metric is a description and its type. No label holds anything that a client chooses, so the
// number of series grows only with the number of shards.
type metric struct {
	description *prometheus.Desc
	kind        prometheus.ValueType
}

func gauge(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("tercet_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string) metric {
	return metric{prometheus.NewDesc("tercet_"+name, help, nil, nil), prometheus.CounterValue}
}

var (
	ready            = gauge("ready", "1 if the node can serve.")
	connections      = gauge("connections", "Open client connections.")
	topics           = gauge("topics", "Topics in the cluster.")
	partitions       = gauge("partitions", "Partitions in the cluster.")
	queues           = gauge("queues", "Queues in the cluster.")
	queueConsumers   = gauge("queue_consumers", "Consumers of queues that are connected to this node.")
	unacknowledged   = gauge("unacknowledged_messages", "Messages of queues that this node's clients hold.")
	peersUp          = gauge("peers_up", "Other nodes that this node is connected to.")
	appendedMessages = counter("appended_messages_total", "Messages appended.")
	appendedBytes    = counter("appended_bytes_total", "Bytes of record batches appended.")
	fetchedBytes     = counter("fetched_bytes_total", "Bytes of record batches read by consumers.")
	heldMessages     = gauge("held_messages", "Delayed and undecided messages on this node's replicas.")
	whole            = gauge("whole", "1 if every replica here has a leader and all of its messages.")
	repairedBytes    = counter("repaired_bytes_total", "Bytes of record batches copied from peers.")
	scrubbedBytes    = counter("scrubbed_bytes_total", "Bytes of record batches checked by scrubs.")
	movedBytes       = counter("moved_bytes_total", "Bytes of record batches moved by the cleaner.")
	compactedRecords = counter("compacted_records_total", "Records that compaction has removed from this node.")
	freedBytes       = counter("freed_bytes_total", "Bytes of segments deleted by the cleaner.")
	scrubs           = counter("scrubs_total", "Scrubs completed.")
	missingOffsets   = gauge("missing_offsets", "Offsets that this node cannot read from its own disk.")
	diskFreeBytes    = gauge("disk_free_bytes", "Free space on the disk of the log.")
	diskFull         = gauge("disk_full", "1 if the disk is too full for new messages.")
	shardReformed    = gauge("shard_reformed", "1 if the shard has ever gone on without a majority.", "shard")
	shardLeader      = gauge("shard_leader", "1 if this node leads the shard.", "shard")
	shardTerm        = gauge("shard_term", "The Raft term of this node's replica.", "shard")
	shardApplied     = gauge("shard_applied_index", "The last Raft entry that the replica applied.", "shard")
)

// A collector asks the node at each scrape.
type collector struct{ bridge *bridge }

// Describe sends nothing, so registering needs no running loop.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(samples chan<- prometheus.Metric) {
	emit := func(m metric, value float64, labels ...string) {
		samples <- prometheus.MustNewConstMetric(m.description, m.kind, value, labels...)
	}
	type report struct {
		Status
		ready bool
	}
	node := c.bridge.node
	r, answered := ask(c.bridge, func() report { return report{node.Status(), node.Ready() == nil} })
	emit(ready, oneIf(r.ready))
	if !answered {
		// Zeros would read as a reset of the counters. The runtime's metrics still go out.
		return
	}
	emit(connections, float64(r.Connections))
	emit(topics, float64(r.Topics))
	emit(partitions, float64(r.Partitions))
	emit(queues, float64(r.Queues))
	emit(queueConsumers, float64(r.QueueConsumers))
	emit(unacknowledged, float64(r.Unacknowledged))
	emit(peersUp, float64(r.PeersUp))
	emit(appendedMessages, float64(r.AppendedMessages))
	emit(appendedBytes, float64(r.AppendedBytes))
	emit(fetchedBytes, float64(r.FetchedBytes))
	emit(heldMessages, float64(r.HeldMessages))
	emit(whole, oneIf(r.Whole))
	emit(repairedBytes, float64(r.RepairedBytes))
	emit(scrubbedBytes, float64(r.ScrubbedBytes))
	emit(movedBytes, float64(r.MovedBytes))
	emit(freedBytes, float64(r.FreedBytes))
	emit(compactedRecords, float64(r.CompactedRecords))
	emit(scrubs, float64(r.Scrubs))
	emit(missingOffsets, float64(r.MissingOffsets))
	emit(diskFreeBytes, float64(r.FreeBytes))
	emit(diskFull, oneIf(r.Full))
	for _, shard := range r.Shards {
		id := strconv.FormatUint(uint64(shard.ID), 10)
		emit(shardLeader, oneIf(shard.Leading), id)
		emit(shardReformed, oneIf(shard.Reformed), id)
		emit(shardTerm, float64(shard.Term), id)
		emit(shardApplied, float64(shard.Applied), id)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
