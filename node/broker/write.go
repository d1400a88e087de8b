package broker

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/storage/batch"
	"tercet/transport/probe"
)

const (
	// maxAppendTimeout bounds how long a write holds memory while its shard has no majority.
	maxAppendTimeout = 30 * time.Second
	// leaderPatience is how long after a shard has lost its leader writes are still taken, to wait for the next.
	leaderPatience = 3 * time.Second
)

// Append writes a valid batch, which must never change, to a partition that any node may lead. It answers once
// a majority has synced it. Only [shard.ErrTimeout] is indefinite.
func (b *Broker) Append(topic *controller.Topic, index int32, written batch.Batch, timeout time.Duration,
	done func(baseOffset int64, err error),
) {
	b.writeAnywhere(topic, index, written, timeout, func(p controller.Partition) []byte { return partition.AppendHead(p.ID) }, done)
}

// AppendFrom calls appends, whose batches all lie in one request of the size. They are copied unless they fill most of it.
// It may submit nothing but valid batches, since the log takes their checksums on trust.
func (b *Broker) AppendFrom(size int, appends func()) {
	b.host.SubmitFrom(size, func(body []byte) (int, uint32) { return batch.Batch(body).Checksummed() }, appends)
}

// writeAnywhere waits out a partition that the controller has made, and its shard not yet.
func (b *Broker) writeAnywhere(topic *controller.Topic, index int32, written batch.Batch, timeout time.Duration,
	head func(controller.Partition) []byte, done func(int64, error),
) {
	if index < 0 || int(index) >= len(topic.Partitions) {
		done(0, ErrUnknownPartition)
		return
	}
	p, began := topic.Partitions[index], b.loop.Uptime()
	b.write(topic, p.Shard, head(p), written, timeout, func(result int64, err error) {
		left := min(timeout-(b.loop.Uptime()-began), deliveryPatience) - callRetry
		if !errors.Is(err, partition.ErrAbsent) || left <= 0 || b.TopicByID(topic.ID) == nil {
			done(result, err)
			return
		}
		b.loop.After(callRetry, func() { b.writeAnywhere(topic, index, written, left, head, done) })
	})
}

// write submits a command that ends with a batch, if the topic and its shard can take that.
func (b *Broker) write(topic *controller.Topic, id shard.ID, head []byte, written batch.Batch, timeout time.Duration,
	done func(int64, error),
) {
	if err := cmp.Or(topic.CheckWritable(), checkSize(topic, len(written)), b.admitTo(id, topic.MinInSync())); err != nil {
		done(0, err)
		return
	}
	count, size, began := uint64(written.Count()), uint64(len(written)), b.loop.Uptime()
	b.changePartitions(id, head, written, min(timeout, maxAppendTimeout), func(result int64, err error) {
		if err == nil {
			b.noteStored(count, size, began)
		}
		done(result, err)
	})
}

func checkSize(topic *controller.Topic, size int) error {
	if limit := topic.MaxMessageBytes(); size > limit {
		return fmt.Errorf("%w: it has %d bytes, and the topic's max.message.bytes is %d", ErrTooLarge, size, limit)
	}
	return nil
}

// admitTo judges a shard that is led elsewhere by what its leader last announced.
func (b *Broker) admitTo(id shard.ID, needed int) error {
	if err := b.options.Mesh.Usurping(); err != nil {
		return fmt.Errorf("%w: %w", ErrNoLeader, err)
	}
	var inSync int
	var full int32
	switch led, leader := b.led[id], b.host.Leader(id); {
	case led != nil:
		needed, inSync, full = max(needed, led.replica.Quorum()), len(led.replica.InSync()), led.replica.FullNode()
	case leader.Node != 0:
		inSync, full = len(leader.InSync), b.host.FullNode(id)
	case b.InMinority() || b.host.LeaderlessFor(id) > leaderPatience:
		return ErrNoLeader
	default:
		return nil
	}
	if inSync < needed {
		return fmt.Errorf("%w: %d, and the topic needs %d", ErrNotEnoughReplicas, inSync, needed)
	}
	if full != 0 {
		b.options.Probe.Mark(probe.DiskFull)
		return fmt.Errorf("%w: node %d's; delete topics or records, or add space", ErrDiskFull, full)
	}
	return nil
}

// changePartitions submits a command to a shard's partitions, and decodes its result.
func (b *Broker) changePartitions(id shard.ID, head, body []byte, timeout time.Duration, done func(int64, error)) {
	term := b.host.Leader(id).Term
	b.host.Submit(id, shard.KindPartitions, head, body, timeout, func(encoded []byte, err error) {
		var result int64
		if err == nil {
			result, err = partition.DecodeResult(encoded)
		}
		if err != nil && b.host.ReformedSince(id, term) {
			err = shard.ErrTimeout // only one of its histories is known to have refused it
		}
		done(result, err)
	})
}
