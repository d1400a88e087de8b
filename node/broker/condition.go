package broker

import (
	"slices"

	"tercet/node/controller"
	"tercet/node/shard"
)

// A ShardView is what one node knows of a shard's replicas.
type ShardView struct {
	ID shard.ID `json:"id"`
	// Leader is zero if no live node is known to lead.
	Leader int32 `json:"leader"`
	// Replicas are the nodes that it should be on, and Former those that it is moving from.
	Replicas []int32 `json:"replicas"`
	Former   []int32 `json:"former"`
	InSync   []int32 `json:"in_sync"`
	// Electing is set while it has been without a leader so briefly that writes wait for the next.
	Electing bool `json:"electing"`
}

// Short reports whether it has a leader, and fewer replicas in sync than it should. A move makes it no shorter.
func (v ShardView) Short() bool {
	return v.Leader != 0 && len(v.InSync) < len(v.Replicas) && (len(v.Former) == 0 || len(v.InSync) < len(v.Former))
}

// ShardViews lists every shard, with the controller first. The caller may keep them.
func (b *Broker) ShardViews() (views []ShardView) {
	for _, s := range append([]controller.Shard{b.metadata.Council()}, b.metadata.Shards()...) {
		leader, lost := b.host.Leader(s.ID), b.host.LeaderlessFor(s.ID)
		views = append(views, ShardView{
			ID: s.ID, Leader: leader.Node, Replicas: slices.Clone(s.Nodes()), Former: slices.Clone(s.Former),
			InSync: slices.Clone(leader.InSync), Electing: leader.Node == 0 && leader.Term > 0 && lost <= leaderPatience,
		})
	}
	return views
}

// A Condition is what only a node itself can say of its health.
type Condition struct {
	// Hears lists the nodes that it has heard just now, itself included.
	Hears []int32 `json:"hears"`
	// Starved lists the shards that it leads without a majority in sync.
	Starved []shard.ID `json:"starved"`
	// CaughtUp is set once it has learned the cluster's topics.
	CaughtUp bool `json:"caught_up"`
	// The sizes are zero until the disk has been measured.
	DiskFree       int64 `json:"disk_free"`
	DiskTotal      int64 `json:"disk_total"`
	DiskReserve    int64 `json:"disk_reserve"`
	DiskFull       bool  `json:"disk_full"`
	DiskStalled    bool  `json:"disk_stalled"`
	MissingOffsets int64 `json:"missing_offsets"`
}

// Condition touches no disk, so it is known while that has stalled.
func (b *Broker) Condition() Condition {
	stats := b.keeper.Stats()
	c := Condition{
		CaughtUp: b.caughtUp, DiskFree: stats.FreeBytes, DiskTotal: stats.TotalBytes, DiskReserve: stats.ReserveBytes,
		DiskFull: stats.Full, DiskStalled: b.host.Stalled(), MissingOffsets: stats.MissingOffsets,
	}
	c.Hears = slices.DeleteFunc(b.members(), func(node int32) bool { return !b.Alive(node) })
	for _, r := range b.host.Replicas() {
		if r.Leading() && len(r.InSync()) < r.Quorum() {
			c.Starved = append(c.Starved, r.ID())
		}
	}
	return c
}

// A Toll counts what lies on some shards.
type Toll struct {
	Topics, Partitions, Queues int
	// Groups is set if consumer groups do.
	Groups bool
}

// TollOf walks every partition and queue.
func (b *Broker) TollOf(shards []shard.ID) Toll {
	among := map[shard.ID]bool{}
	for _, id := range shards {
		among[id] = true
	}
	toll := b.countPartitions(func(id shard.ID, _ int) bool { return among[id] })
	toll.Groups = slices.ContainsFunc(shards, func(id shard.ID) bool { return controller.IsHome(id, b.host.Genesis()) })
	for _, q := range b.metadata.Queues() {
		if slices.ContainsFunc(q.Partitions, func(p controller.Partition) bool { return among[p.Shard] }) {
			toll.Queues++
		}
	}
	return toll
}

// BelowMinInSync counts the partitions on those shards that refuse writes because of their topic's min.insync.replicas.
func (b *Broker) BelowMinInSync(shards []ShardView) Toll {
	inSync := map[shard.ID]int{}
	for _, s := range shards {
		inSync[s.ID] = len(s.InSync)
	}
	return b.countPartitions(func(id shard.ID, needed int) bool {
		has, listed := inSync[id]
		return listed && has < needed
	})
}

func (b *Broker) countPartitions(counts func(id shard.ID, minInSync int) bool) (toll Toll) {
	for _, topic := range b.Topics() {
		before, needed := toll.Partitions, topic.MinInSync()
		for _, p := range topic.Partitions {
			if counts(p.Shard, needed) {
				toll.Partitions++
			}
		}
		if toll.Partitions > before {
			toll.Topics++
		}
	}
	return toll
}
