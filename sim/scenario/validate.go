package scenario

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"tercet/sim/workload"
)

const (
	maxNodes    = 64
	maxDuration = 30 * time.Minute
	maxBytes    = 1 << 30
	maxJump     = 24 * time.Hour

	needsAMQP = "needs workload.amqp.enabled"
	needsTxn  = "needs workload.txn.enabled"
)

// A mistake is a bad value, at a path of [keyLines].
type mistake struct{ key, problem string }

func unless(ok bool, key, problem string) *mistake {
	if ok {
		return nil
	}
	return &mistake{key, problem}
}

func within[T cmp.Ordered](key string, value, low, high T) *mistake {
	if value >= low && value <= high {
		return nil
	}
	return &mistake{key, fmt.Sprintf("is %v, but must be from %v to %v", value, low, high)}
}

func oneOf[T ~string](key string, value T, choices ...T) *mistake {
	if slices.Contains(choices, value) {
		return nil
	}
	return &mistake{key, fmt.Sprintf("is %q, but must be one of %q", value, choices)}
}

func (m *mistake) under(table string) *mistake {
	if m == nil {
		return nil
	}
	return &mistake{table + "." + m.key, m.problem}
}

func (p Plan) firstMistake() *mistake {
	found := cmp.Or(
		unless(p.Description != "", "description", "is missing: say in a sentence what the scenario shows"),
		within("nodes", p.Nodes, 1, maxNodes),
		within("spare_nodes", p.SpareNodes, 0, maxNodes-p.Nodes),
		within("racks", p.Racks, 0, maxNodes),
		within("duration", p.Duration.Duration, time.Second, maxDuration),
		within("min_duration", p.MinDuration.Duration, 0, maxDuration),
		within("min_acked", p.MinAcked, 1, 1_000_000),
		oneOf("index", p.Index, MemoryIndex, PebbleIndex),
		p.Settings.firstMistake().under("settings"),
		p.World.firstMistake().under("world"),
		p.workloadMistake().under("workload"),
		p.expectMistake().under("expect"),
	)
	for i, fault := range p.Faults {
		found = cmp.Or(found, fault.firstMistake(p).under(fmt.Sprintf("fault.%d", i)))
	}
	return found
}

func (p Plan) workloadMistake() *mistake {
	if err := p.Workload.Validate(); err != nil {
		key, problem, _ := strings.Cut(err.Error(), " ") // the message begins with the key
		return &mistake{key, problem}
	}
	return within("replication_factor", p.Workload.ReplicationFactor, 1, p.Nodes)
}

func (p Plan) expectMistake() *mistake {
	const needsClients = "needs workload.rocketmq.enabled"
	e, enabled := p.Expect, p.Workload.RocketMQ.Enabled
	found := cmp.Or(
		within("removals", e.Removals, 0, 1000),
		within("sends_resume", e.SendsResume.Duration, 0, maxDuration),
		within("timers_within", e.TimersWithin.Duration, 0, maxDuration),
		unless(enabled || e.SendsResume.Duration == 0, "sends_resume", needsClients),
		unless(enabled || e.TimersWithin.Duration == 0, "timers_within", needsClients),
	)
	for _, feat := range slices.Sorted(maps.Keys(e.AtLeast)) {
		key := "at_least." + string(feat)
		var known []workload.Feat
		var uncounted *mistake
		for _, family := range workload.Families {
			if known = append(known, family.Feats...); slices.Contains(family.Feats, feat) {
				uncounted = unless(family.Enabled(p.Workload), key, "needs "+family.Key)
			}
		}
		found = cmp.Or(found, oneOf(key, feat, known...), within(key, e.AtLeast[feat], 0, 1_000_000), uncounted)
	}
	return found
}

func (f Fault) nameServerMistake(p Plan) *mistake {
	if !f.Target.IsNameServer() {
		return nil
	}
	least, mix := 1, p.Workload.RocketMQ
	if f.Target == NameServersButOne {
		least = 2
	}
	return cmp.Or(
		unless(mix.Enabled && mix.NameServers >= least, "target",
			fmt.Sprintf("needs workload.rocketmq.enabled, and workload.rocketmq.name_servers of at least %d", least)),
		oneOf("kind", f.Kind, nameServerKinds...),
		unless(f.When == "", "when", "is only for nodes"),
		unless(f.Delay.Duration == 0, "delay", "is only for nodes"),
	)
}

func (s Settings) firstMistake() *mistake {
	return cmp.Or(
		within("shards_per_class", s.ShardsPerClass, 1, 64),
		within("default_partitions", s.DefaultPartitions, 1, 64),
		within("segment_bytes", s.SegmentBytes, 16<<10, maxBytes),
		within("tail_bytes", s.TailBytes, 1, maxBytes),
		within("pending_bytes", s.PendingBytes, 1, maxBytes),
		within("reply_bytes", s.ReplyBytes, 1<<10, maxBytes),
		within("checkpoint_bytes", s.CheckpointBytes, 1, maxBytes),
		within("checkpoint_interval", s.CheckpointInterval.Duration, 10*time.Millisecond, time.Hour),
		within("replication_bytes", s.ReplicationBytes, 1, 1<<20),
		within("initial_rebalance_delay", s.InitialRebalanceDelay.Duration, 0, time.Minute),
		within("min_session_timeout", s.MinSessionTimeout.Duration, time.Millisecond, time.Minute),
		within("kept_entries", s.KeptEntries, 1, 1_000_000),
		oneOf("flush", s.Flush, SyncFlush, AsyncFlush),
		within("clean_interval", s.CleanInterval.Duration, 100*time.Millisecond, time.Hour),
		within("scrub_interval", s.ScrubInterval.Duration, 100*time.Millisecond, 24*time.Hour),
		within("rebuild_after", s.RebuildAfter.Duration, 0, 24*time.Hour),
		within("repair_rate", s.RepairRate, 1<<10, maxBytes),
		within("compaction_bytes", s.CompactionBytes, 1, maxBytes),
		within("switch_percent", s.SwitchPercent, 0, 100),
	)
}

func (w World) firstMistake() *mistake {
	return cmp.Or(
		within("latency", w.Latency.Duration, time.Microsecond, time.Second),
		within("spike_percent", w.SpikePercent, 0, 100),
		within("spike_delay", w.SpikeDelay.Duration, 0, time.Minute),
		within("split_percent", w.SplitPercent, 0, 100),
		within("socket_bytes", w.SocketBytes, 1, maxBytes),
		within("busy_percent", w.BusyPercent, 0, 100),
		within("disk_latency", w.DiskLatency.Duration, time.Microsecond, time.Second),
		within("clock_skew", w.ClockSkew.Duration, 0, maxJump),
	)
}

func (f Fault) firstMistake(p Plan) *mistake {
	repeats := f.Every.Duration != 0
	return cmp.Or(
		oneOf("kind", f.Kind, Kinds...),
		oneOf("target", f.Target, targets...),
		f.nameServerMistake(p),
		unless(f.Target != QueueLeader || p.Workload.AMQP.Enabled, "target", needsAMQP),
		unless(f.Target != TxnLeader && f.Target != TxnCoordinator || p.Workload.Txn.Enabled, "target", needsTxn),
		unless(!f.NeedsPeers() || p.Nodes+p.SpareNodes >= 3, "target", "this fault needs at least 3 nodes"),
		unless(f.Target != Rack || p.Racks > 0, "target", "needs the key racks"),
		unless(f.Kind != Upgrade || p.OldRelease, "kind", "needs the key old_release"),
		unless(!f.damages(p) || p.Workload.Lossy ||
			(p.Workload.ReplicationFactor > 1 || p.Workload.FollowDefault && p.SpareNodes >= 2) && !p.Workload.MixedReplication,
			"kind", "would destroy the only copy of some messages; replicate every topic, or set workload.lossy"),
		unless(f.Kind != Recover || p.Workload.Lossy, "kind", "loses messages, so it needs workload.lossy"),
		unless(!f.Kind.DividesNodes() || f.Target != All, "target", "leaves no node on the other side"),
		unless(f.At.Duration >= 0 && f.At.Duration < p.Duration.Duration, "at",
			fmt.Sprintf("is %v, but faults go on from 0s until the duration, %v", f.At, p.Duration)),
		unless(!repeats || f.Every.Duration >= 10*time.Millisecond, "every", "must be at least 10ms"),
		within("every", f.Every.Duration, 0, maxDuration),
		within("times", f.Times, 0, 1_000_000),
		unless(repeats || f.Times <= 1, "times", "needs the key every"),
		unless(repeats || !f.Random, "random", "needs the key every"),
		within("for", f.For.Duration, 0, maxJump),
		unless(f.For.Duration > 0 || f.Kind.Instant(), "for", "is missing: say how long the fault lasts"),
		unless(f.For.Duration == 0 || f.Kind != Reset && f.Kind != Join && f.Kind != Remove, "for", "means nothing for a "+string(f.Kind)),
		oneOf("when", cmp.Or(f.When, Syncing), Syncing, Applied),
		within("delay", f.Delay.Duration, 0, time.Minute),
		unless(!f.SplitClients || f.Kind.DividesNodes(), "split_clients", "is only for partitions and cuts"),
		within("latency", f.Latency.Duration, 0, time.Minute),
		unless((f.Latency.Duration > 0) == (f.Kind == SlowDisk), "latency",
			"is needed by a slow-disk fault, and by no other"),
	)
}
