package broker

import (
	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/shard"
)

// DiskSpace measures the file system that holds the log.
func (b *Broker) DiskSpace(done func(free, total int64, err error)) {
	var free, total int64
	var err error
	dir := b.options.Upkeep.Dir
	b.loop.Offload(func() { free, total, err = dir.Space() }, func() { done(free, total, err) })
}

// StoredBytes is the size of the batches in this node's replica of a partition, or [partition.ErrAbsent] if it has none.
func (b *Broker) StoredBytes(wanted controller.Partition, done func(int64, error)) {
	var p *partition.Partition
	if r := b.host.Replica(wanted.Shard); r != nil {
		p = machineOf[*partition.Machine](r, shard.KindPartitions).Partition(wanted.ID)
	}
	if p == nil {
		done(0, partition.ErrAbsent)
		return
	}
	b.reader.Measure(p, done)
}
