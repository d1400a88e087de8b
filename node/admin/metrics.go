package admin

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"tercet/node/broker"
	"tercet/node/doctor"
	"tercet/node/operator"
	"tercet/node/upkeep"
	"tercet/transport/latency"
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

	broker.Figures
	PeerMessages         uint64
	TurnTimes, SyncTimes latency.Histogram
	Version              string
	Certificates         []doctor.Certificate
	// Flows is [operator.Operator.Flows].
	Flows []operator.LedFlow
}

// ShardStatus describes this node's replica of a shard.
type ShardStatus struct {
	ID                uint32
	Term, Applied     uint64
	Leading, Reformed bool
}

// A metric is a description and its type. The number of series grows only with the numbers of shards and nodes, and
// up to [worstFlows] with those of groups and queues.
type metric struct {
	description *prometheus.Desc
	kind        prometheus.ValueType
}

func gauge(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("tercet_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("tercet_"+name, help, labels, nil), prometheus.CounterValue}
}

func histogram(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("tercet_"+name, help, nil, nil)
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

var (
	publishedMessages = counter("published_messages_total", "Messages that this node's clients have published.", "protocol")
	publishedBytes    = counter("published_bytes_total", "Bytes that this node's clients have published.", "protocol")
	failedMessages    = counter("failed_messages_total", "Messages whose write was refused or timed out.", "protocol")
	deliveredMessages = counter("delivered_messages_total", "Messages sent to this node's consumers.", "protocol")
	deliveredBytes    = counter("delivered_bytes_total", "Bytes sent to this node's consumers.", "protocol")
	writeSeconds      = histogram("write_seconds", "From taking a batch until it can be acknowledged.")
	pendingBytes      = gauge("pending_write_bytes", "Writes that are taken and not yet answered.")
	maxPendingBytes   = gauge("pending_write_limit_bytes", "The most that may be taken and not yet answered.")

	clusterNodes      = gauge("nodes", "Nodes in the cluster.")
	leaderlessShards  = gauge("leaderless_shards", "Shards whose leader this node does not hear.")
	shortShards       = gauge("under_replicated_shards", "Shards that have a leader, and a replica that is not in sync.")
	shardInSync       = gauge("shard_in_sync_replicas", "Replicas in sync, of a shard that this node leads.", "shard")
	replicationLag    = gauge("replication_lag_entries", "Committed entries that a peer lacks, of the shards that this node leads.", "peer")
	peerMessages      = counter("peer_messages_total", "Messages sent to other nodes.")
	fsyncSeconds      = histogram("fsync_seconds", "Syncs of the log's files.")
	diskTotalBytes    = gauge("disk_size_bytes", "The size of the disk of the log.")
	diskReserveBytes  = gauge("disk_reserve_bytes", "The free space below which new messages are refused.")
	diskStalled       = gauge("disk_stalled", "1 if a write has been with the disk for seconds.")
	loopTurnSeconds   = histogram("loop_turn_seconds", "Turns of the event loop. The rate of the sum is the loop's load, from 0 to 1.")
	clockOffset       = gauge("clock_offset_seconds", "How far this node's clock is ahead of the cluster's median.")
	certificateExpiry = gauge("certificate_expiry_timestamp_seconds", "When the first certificate in use from a file expires.", "flag")
	buildInfo         = gauge("build_info", "1, with the release.", "version")
)

// A scrape takes the samples of one.
type scrape chan<- prometheus.Metric

func (s scrape) emit(m metric, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(m.description, m.kind, value, labels...)
}

func (s scrape) emitTimes(description *prometheus.Desc, times latency.Histogram) {
	count, buckets := uint64(0), map[float64]uint64{}
	for i, bound := range latency.Bounds {
		count += times.Counts[i]
		buckets[bound.Seconds()] = count
	}
	s <- prometheus.MustNewConstHistogram(description, count+times.Counts[len(latency.Bounds)], times.Seconds, buckets)
}

// A collector asks the node at each scrape.
type collector struct{ bridge *bridge }

// Describe sends nothing, so registering needs no running loop.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(samples chan<- prometheus.Metric) {
	s := scrape(samples)
	type report struct {
		Status
		ready bool
	}
	node := c.bridge.node
	r, answered := ask(c.bridge, func() report { return report{node.Status(), node.Ready() == nil} })
	s.emit(ready, oneIf(r.ready))
	if !answered {
		// Zeros would read as a reset of the counters. The runtime's metrics still go out.
		return
	}
	s.emitContents(&r.Status)
	s.emitTraffic(&r.Status)
	s.emitFlows(r.Flows)
	s.emitStorage(&r.Status)
	s.emitReplication(&r.Status)
	s.emitProcess(&r.Status)
}

func (s scrape) emitContents(r *Status) {
	s.emit(connections, float64(r.Connections))
	s.emit(topics, float64(r.Topics))
	s.emit(partitions, float64(r.Partitions))
	s.emit(queues, float64(r.Queues))
	s.emit(queueConsumers, float64(r.QueueConsumers))
	s.emit(unacknowledged, float64(r.Unacknowledged))
	s.emit(heldMessages, float64(r.HeldMessages))
}

func (s scrape) emitTraffic(r *Status) {
	s.emit(appendedMessages, float64(r.AppendedMessages))
	s.emit(appendedBytes, float64(r.AppendedBytes))
	s.emit(fetchedBytes, float64(r.FetchedBytes))
	for i, meter := range r.Meters {
		protocol := broker.Protocol(i).String()
		s.emit(publishedMessages, float64(meter.PublishedMessages), protocol)
		s.emit(publishedBytes, float64(meter.PublishedBytes), protocol)
		s.emit(failedMessages, float64(meter.FailedMessages), protocol)
		s.emit(deliveredMessages, float64(meter.DeliveredMessages), protocol)
		s.emit(deliveredBytes, float64(meter.DeliveredBytes), protocol)
	}
	s.emitTimes(writeSeconds, r.WriteTimes)
	s.emit(pendingBytes, float64(r.PendingBytes))
	s.emit(maxPendingBytes, float64(r.MaxPendingBytes))
}

func (s scrape) emitStorage(r *Status) {
	s.emit(repairedBytes, float64(r.RepairedBytes))
	s.emit(scrubbedBytes, float64(r.ScrubbedBytes))
	s.emit(movedBytes, float64(r.MovedBytes))
	s.emit(freedBytes, float64(r.FreedBytes))
	s.emit(compactedRecords, float64(r.CompactedRecords))
	s.emit(scrubs, float64(r.Scrubs))
	s.emit(missingOffsets, float64(r.MissingOffsets))
	s.emit(diskFreeBytes, float64(r.FreeBytes))
	s.emit(diskTotalBytes, float64(r.TotalBytes))
	s.emit(diskReserveBytes, float64(r.ReserveBytes))
	s.emit(diskFull, oneIf(r.Full))
	s.emit(diskStalled, oneIf(r.DiskStalled))
	s.emitTimes(fsyncSeconds, r.SyncTimes)
}

func (s scrape) emitReplication(r *Status) {
	s.emit(clusterNodes, float64(r.Nodes))
	s.emit(peersUp, float64(r.PeersUp))
	s.emit(peerMessages, float64(r.PeerMessages))
	s.emit(whole, oneIf(r.Whole))
	var leaderless, short float64
	inSync := map[uint32]int{}
	for _, view := range r.Views {
		leaderless += oneIf(view.Leader == 0)
		short += oneIf(view.Short())
		inSync[uint32(view.ID)] = len(view.InSync)
	}
	s.emit(leaderlessShards, leaderless)
	s.emit(shortShards, short)
	for peer, entries := range r.Behind {
		s.emit(replicationLag, float64(entries), strconv.Itoa(int(peer)))
	}
	for _, shard := range r.Shards {
		id := strconv.FormatUint(uint64(shard.ID), 10)
		s.emit(shardLeader, oneIf(shard.Leading), id)
		s.emit(shardReformed, oneIf(shard.Reformed), id)
		s.emit(shardTerm, float64(shard.Term), id)
		s.emit(shardApplied, float64(shard.Applied), id)
		if shard.Leading {
			s.emit(shardInSync, float64(inSync[shard.ID]), id)
		}
	}
}

func (s scrape) emitProcess(r *Status) {
	s.emit(buildInfo, 1, r.Version)
	s.emitTimes(loopTurnSeconds, r.TurnTimes)
	s.emit(clockOffset, r.ClockOffset.Seconds())
	first := map[string]int64{}
	for _, c := range r.Certificates {
		if known, seen := first[c.Flag]; !seen || c.NotAfter.Unix() < known {
			first[c.Flag] = c.NotAfter.Unix()
		}
	}
	for flag, expiry := range first {
		s.emit(certificateExpiry, float64(expiry), flag)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
