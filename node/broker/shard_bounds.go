package broker

import (
	"tercet/node/controller"
	"tercet/node/shard"
)

// LedSpans returns the start and the end of many partitions of a shard that this node leads, after one confirmation.
// Both are -1 for a partition that the shard does not have.
func (b *Broker) LedSpans(id shard.ID, partitions []controller.PartitionID, done func([][2]int64, error)) {
	led := b.led[id]
	if led == nil {
		done(nil, shard.ErrNotLeader)
		return
	}
	led.Confirm(func(err error) {
		if err != nil {
			done(nil, err)
			return
		}
		spans := make([][2]int64, len(partitions))
		for i, wanted := range partitions {
			spans[i] = [2]int64{-1, -1}
			if p := led.partitions.Partition(wanted); p != nil {
				spans[i] = [2]int64{p.Start(), p.End()}
			}
		}
		done(spans, nil)
	})
}
