package admin

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
)

// Status is what a node reports for its metrics.
type Status struct {
	Connections, Topics, Partitions, PeersUp      int
	AppendedMessages, AppendedBytes, FetchedBytes uint64
	Shards                                        []ShardStatus
}

// ShardStatus describes this node's replica of a shard.
type ShardStatus struct {
	ID            uint32
	Term, Applied uint64
	Leading       bool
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
	peersUp          = gauge("peers_up", "Other nodes that this node is connected to.")
	appendedMessages = counter("appended_messages_total", "Messages appended.")
	appendedBytes    = counter("appended_bytes_total", "Bytes of record batches appended.")
	fetchedBytes     = counter("fetched_bytes_total", "Bytes of record batches read by consumers.")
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
	emit(peersUp, float64(r.PeersUp))
	emit(appendedMessages, float64(r.AppendedMessages))
	emit(appendedBytes, float64(r.AppendedBytes))
	emit(fetchedBytes, float64(r.FetchedBytes))
	for _, shard := range r.Shards {
		id := strconv.FormatUint(uint64(shard.ID), 10)
		emit(shardLeader, oneIf(shard.Leading), id)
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
