package broker

import (
	"time"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/peer"
	"tercet/transport/probe"
)

const (
	// retentionInterval is the least time between two looks at one shard.
	retentionInterval = time.Second
	trimTimeout       = 10 * time.Second
)

// A retentionRound looks at the shards that this node leads, one at a time.
type retentionRound struct {
	queue  []*ledShard
	nextAt time.Duration
	busy   bool
}

func (b *Broker) tickRetention() {
	round, now := &b.retention, b.loop.Uptime()
	if len(round.queue) == 0 && now >= round.nextAt && b.caughtUp {
		round.nextAt = now + retentionInterval
		for _, r := range b.host.Replicas() {
			if led := b.led[r.ID()]; led != nil {
				round.queue = append(round.queue, led)
			}
		}
	}
	if round.busy || len(round.queue) == 0 {
		return
	}
	led := round.queue[0]
	round.queue, round.busy = round.queue[1:], true
	b.reconcile(led)
	b.endOrphans(led)
	partitions := led.partitions.Occupied()
	b.expire(led, partitions, func() { b.replan(led, partitions) })
}

// replan goes through the partitions that are compacted or purged, and ends the look at the shard.
func (b *Broker) replan(led *ledShard, partitions []*partition.Partition) {
	r := led.replica
	for i := 0; i < len(partitions) && b.led[r.ID()] == led && b.Supports(peer.LevelTransactions); i++ {
		p := partitions[i]
		var policy *controller.Compaction
		if topic, _ := b.TopicOfPartition(p.ID()); topic != nil {
			policy = topic.Compaction()
		}
		if policy == nil && len(p.Aborts()) == 0 {
			continue
		}
		planner := partition.Planner{
			Self: b.NodeID(), Seats: r.Seats(), NowMillis: b.NowMillis(), Purging: led.partitions.Purging() || b.options.Probe.Force(probe.PurgeEarly),
			Whole: len(r.InSync()) == len(r.Seats()) && !r.Repairing() && !r.PeerRepairing(),
		}
		b.reader.Replan(p, policy, planner, func(plan partition.Plan, err error) {
			b.keeper.NoteError(r, p, err)
			if err == nil && plan != p.Plan() && b.led[r.ID()] == led {
				b.changePartitions(r.ID(), nil, plan.Command(p.ID(), r.Term()), trimTimeout, func(int64, error) {})
			}
			b.loop.Later(func() { b.replan(led, partitions[i+1:]) })
		})
		return
	}
	b.retention.busy = false
}

// expire goes through the partitions, and reads the index for one at a time.
func (b *Broker) expire(led *ledShard, partitions []*partition.Partition, done func()) {
	now := b.host.NowMillis()
	for i := 0; i < len(partitions) && b.led[led.replica.ID()] == led; i++ {
		p := partitions[i]
		limits := b.retentionOf(p.ID())
		if !p.MayExpire(limits, now) {
			continue
		}
		b.reader.FindExpiry(p, limits, now, func(trim partition.Trim, err error) {
			b.keeper.NoteError(led.replica, p, err)
			if err == nil && trim != (partition.Trim{Offset: p.Start()}) && b.led[led.replica.ID()] == led {
				b.options.Probe.Mark(probe.Expired)
				// If this fails, the next round tries again.
				b.changePartitions(led.replica.ID(), nil, trim.Command(p.ID()), trimTimeout, func(int64, error) {})
			}
			b.expire(led, partitions[i+1:], done)
		})
		return
	}
	done()
}

// retentionOf gives no limits for a partition that only its consumers empty.
func (b *Broker) retentionOf(id controller.PartitionID) controller.Retention {
	if topic, _ := b.TopicOfPartition(id); topic != nil {
		return topic.Retention()
	}
	if q := b.metadata.QueueOfPartition(id); q != nil && q.Stream != nil {
		return *q.Stream
	}
	return controller.Retention{Millis: -1, Bytes: -1}
}
