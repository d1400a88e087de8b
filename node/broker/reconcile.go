package broker

import (
	"slices"

	"tercet/node/controller"
	"tercet/node/queue"
	"tercet/node/shard"
	"tercet/transport/probe"
)

// maxRepeatedSubscriptions is the most that one order has.
const maxRepeatedSubscriptions = 1024

// reconcile repeats the controller's orders to a shard that was reformed, and so may have lost them.
func (b *Broker) reconcile(led *ledShard) {
	if led.reconciled || led.replica.Epoch() == 0 {
		return
	}
	led.reconciled = true
	b.Refresh(func(err error) {
		if led.reconciled = err == nil; err == nil {
			b.reconcilePartitions(led)
			b.reconcileQueues(led)
		}
	})
}

func (b *Broker) reconcilePartitions(led *ledShard) {
	var lost, dropped []controller.PartitionID
	expect := func(partitions []controller.Partition) {
		for _, p := range partitions {
			if p.Shard == led.replica.ID() && led.partitions.Partition(p.ID) == nil {
				lost = append(lost, p.ID)
			}
		}
	}
	for _, topic := range b.Topics() {
		expect(topic.Partitions)
	}
	for _, q := range b.metadata.Queues() {
		expect(q.Partitions[:q.Lanes])
	}
	for _, p := range led.partitions.Partitions() {
		// A controller that was reformed too may have lost the topic, which is no reason to delete it.
		if b.controller.Epoch() == 0 && b.metadata.WasDropped(p.ID()) {
			dropped = append(dropped, p.ID())
		}
	}
	if len(lost) > 0 {
		b.options.Probe.Mark(probe.PartitionRestored)
		b.repeatOrder(led, shard.KindPartitions, controller.EncodeOrder(controller.OrderEnsure, lost))
	}
	if len(dropped) > 0 {
		b.repeatOrder(led, shard.KindPartitions, controller.EncodeOrder(controller.OrderDrop, dropped))
	}
}

func (b *Broker) reconcileQueues(led *ledShard) {
	machine := machineOf[*queue.Machine](led.replica, shard.KindQueues)
	var lost []controller.Subscription
	for _, q := range b.metadata.Queues() {
		wanted, had := q.Subscription(led.replica.ID(), 0), machine.Subscription(q.ID)
		if len(wanted.Partitions) > 0 && (had == nil || len(had.Lanes) < len(wanted.Partitions)) {
			wanted.FromEnd = false // a repeat is better than a loss
			lost = append(lost, wanted)
		}
	}
	for some := range slices.Chunk(lost, maxRepeatedSubscriptions) {
		b.repeatOrder(led, shard.KindQueues, controller.EncodeSubscriptions(some))
	}
	var deleted []controller.QueueID
	for _, s := range machine.Subscriptions() {
		if b.controller.Epoch() == 0 && b.QueueByID(s.Queue) == nil && b.metadata.WasDropped(controller.PartitionID(s.Queue)) {
			deleted = append(deleted, s.Queue)
		}
	}
	if len(deleted) > 0 {
		b.repeatOrder(led, shard.KindQueues, controller.EncodeUnsubscriptions(deleted))
	}
}

func (b *Broker) repeatOrder(led *ledShard, kind shard.Kind, order []byte) {
	b.host.Submit(led.replica.ID(), kind, nil, order, trimTimeout, func(_ []byte, err error) {
		led.reconciled = led.reconciled && err == nil
	})
}
