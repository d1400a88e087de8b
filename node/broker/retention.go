package broker

import (
	"time"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/shard"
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
	b.expire(led, led.partitions.Partitions())
}

// expire goes through the partitions, and reads the index for one at a time.
func (b *Broker) expire(led *ledShard, partitions []*partition.Partition) {
	now := b.host.NowMillis()
	for i := 0; i < len(partitions) && b.led[led.replica.ID()] == led; i++ {
		p := partitions[i]
		topic, _ := b.TopicOfPartition(p.ID())
		if topic == nil || !p.MayExpire(topic.Retention(), now) {
			continue
		}
		b.reader.FindExpiry(p, topic.Retention(), now, func(trim partition.Trim, err error) {
			b.keeper.NoteError(led.replica, p, err)
			if err == nil && trim != (partition.Trim{Offset: p.Start()}) && b.led[led.replica.ID()] == led {
				b.options.Probe.Mark(probe.Expired)
				// If this fails, the next round tries again.
				b.changePartitions(led.replica.ID(), nil, trim.Command(p.ID()), trimTimeout, func(int64, error) {})
			}
			b.expire(led, partitions[i+1:])
		})
		return
	}
	b.retention.busy = false
}

// reconcile repeats the controller's orders to a shard that was reformed, and so may have lost them.
func (b *Broker) reconcile(led *ledShard) {
	if led.reconciled || led.replica.Epoch() == 0 {
		return
	}
	led.reconciled = true
	b.Refresh(func(err error) {
		if led.reconciled = err == nil; err != nil {
			return
		}
		var lost, dropped []controller.PartitionID
		for _, topic := range b.Topics() {
			for _, p := range topic.Partitions {
				if p.Shard == led.replica.ID() && led.partitions.Partition(p.ID) == nil {
					lost = append(lost, p.ID)
				}
			}
		}
		for _, p := range led.partitions.Partitions() {
			// A controller that was reformed too may have lost the topic, which is no reason to delete it.
			if b.controller.Epoch() == 0 && b.metadata.WasDropped(p.ID()) {
				dropped = append(dropped, p.ID())
			}
		}
		if len(lost) > 0 {
			b.options.Probe.Mark(probe.PartitionRestored)
		}
		b.repeatOrder(led, controller.OrderEnsure, lost)
		b.repeatOrder(led, controller.OrderDrop, dropped)
	})
}

func (b *Broker) repeatOrder(led *ledShard, verb byte, ids []controller.PartitionID) {
	if len(ids) == 0 {
		return
	}
	order := controller.EncodeOrder(verb, ids)
	b.host.Submit(led.replica.ID(), shard.KindPartitions, nil, order, trimTimeout, func(_ []byte, err error) {
		led.reconciled = led.reconciled && err == nil
	})
}
