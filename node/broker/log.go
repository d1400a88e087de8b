package broker

import (
	"fmt"
	"time"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/storage/batch"
	"tercet/transport/probe"
)

// maxAppendTimeout bounds how long a write holds memory while its shard has no majority.
const maxAppendTimeout = 30 * time.Second

// A Log is a partition that this node leads. It is good until the caller next waits.
type Log struct {
	broker    *Broker
	shard     *ledShard
	topic     *controller.Topic
	partition *partition.Partition
}

// Led returns one of a topic's partitions, or [shard.ErrNotLeader] if it is led elsewhere.
func (b *Broker) Led(topic *controller.Topic, index int32) (Log, error) {
	if index < 0 || int(index) >= len(topic.Partitions) {
		return Log{}, ErrUnknownPartition
	}
	led := b.led[topic.Partitions[index].Shard]
	if led == nil {
		return Log{}, shard.ErrNotLeader
	}
	p := led.partitions.Partition(topic.Partitions[index].ID)
	if p == nil {
		return Log{}, partition.ErrAbsent
	}
	return Log{broker: b, shard: led, topic: topic, partition: p}, nil
}

// Epoch rises with every change of leader.
func (l Log) Epoch() int32 { return l.shard.epoch }

// Start is the first offset.
func (l Log) Start() int64 { return l.partition.Start() }

// End is the offset after the last committed record that this node knows of.
func (l Log) End() int64 { return l.partition.End() }

// EpochAt is [partition.Partition.EpochAt].
func (l Log) EpochAt(offset int64) int32 { return l.partition.EpochAt(offset, l.Epoch()) }

// EndOfEpoch is [partition.Partition.EndOfEpoch].
func (l Log) EndOfEpoch(epoch int32) (int32, int64) { return l.partition.EndOfEpoch(epoch, l.Epoch()) }

// Available is [partition.Partition.Available].
func (l Log) Available(offset int64, atMost int) int { return l.partition.Available(offset, atMost) }

// Confirm succeeds if this node still leads, so that no later record has been acknowledged.
func (l Log) Confirm(done func(error)) { l.shard.Confirm(done) }

// Append writes a valid batch, which must never change, and answers once a majority has synced it.
// If the leader changes meanwhile, the write follows it. Only [shard.ErrTimeout] is indefinite.
func (l Log) Append(written batch.Batch, timeout time.Duration, done func(baseOffset int64, err error)) {
	b, replica := l.broker, l.shard.replica
	if limit := l.topic.MaxMessageBytes(); len(written) > limit {
		done(0, fmt.Errorf("%w: it has %d bytes, and the topic's max.message.bytes is %d",
			ErrTooLarge, len(written), limit))
		return
	}
	if needed, inSync := max(l.topic.MinInSync(), replica.Quorum()), len(replica.InSync()); inSync < needed {
		done(0, fmt.Errorf("%w: %d, and the topic needs %d", ErrNotEnoughReplicas, inSync, needed))
		return
	}
	if node := replica.FullNode(); node != 0 {
		b.options.Probe.Mark(probe.DiskFull)
		done(0, fmt.Errorf("%w: node %d's; delete topics or records, or add space", ErrDiskFull, node))
		return
	}
	count, size := uint64(written.Count()), uint64(len(written))
	head := partition.AppendHead(l.partition.ID())
	l.shard.change(head, written, min(timeout, maxAppendTimeout), func(baseOffset int64, err error) {
		if err != nil && b.host.ReformedSince(replica.ID(), uint64(l.Epoch())) {
			err = shard.ErrTimeout // only one of its histories is known to have refused it
		}
		if err == nil {
			b.traffic.AppendedMessages += count
			b.traffic.AppendedBytes += size
		}
		done(baseOffset, err)
	})
}

// DeleteBefore deletes the records before the offset, or all for -1, and returns the new start.
func (l Log) DeleteBefore(offset int64, timeout time.Duration, done func(start int64, err error)) {
	if !l.topic.Deletes() {
		done(0, ErrNotDeletable)
		return
	}
	l.shard.change(nil, partition.Trim{Offset: offset}.Command(l.partition.ID()), timeout, done)
}

// SkipTo makes the offset the next to be written. Those before it that are unused name no message.
func (l Log) SkipTo(offset int64, timeout time.Duration, done func(error)) {
	l.shard.change(nil, partition.SkipCommand(l.partition.ID(), offset), timeout, func(_ int64, err error) { done(err) })
}

// change submits a command to the shard's partitions, and decodes its result.
func (s *ledShard) change(head, body []byte, timeout time.Duration, done func(int64, error)) {
	s.host.Submit(s.replica.ID(), shard.KindPartitions, head, body, timeout, func(result []byte, err error) {
		if err != nil {
			done(0, err)
			return
		}
		done(partition.DecodeResult(result))
	})
}

// Read returns whole batches, from the one that holds the offset, up to maxBytes. With atLeastOne the
// first is returned whatever its size. What this node lacks comes from a peer.
func (l Log) Read(offset int64, maxBytes int, atLeastOne bool, done func([]partition.Stored, error)) {
	b := l.broker
	request := partition.Request{Span: partition.Span{From: offset, To: l.End()}, MaxBytes: maxBytes, AtLeastOne: atLeastOne}
	b.keeper.Read(l.shard.replica, l.partition, request, func(batches []partition.Stored, err error) {
		for _, stored := range batches {
			b.traffic.FetchedBytes += uint64(len(stored.Batch))
		}
		done(batches, err)
	})
}

// OffsetForTime finds the first record whose timestamp is at or after millis.
func (l Log) OffsetForTime(millis int64, done func(partition.Found, error)) {
	l.broker.reader.FindTime(l.partition, millis, l.noteError(done))
}

// OffsetOfMaxTime finds the first record with the latest timestamp.
func (l Log) OffsetOfMaxTime(done func(partition.Found, error)) {
	l.broker.reader.FindLatest(l.partition, l.noteError(done))
}

func (l Log) noteError(done func(partition.Found, error)) func(partition.Found, error) {
	return func(found partition.Found, err error) {
		l.broker.keeper.NoteError(l.shard.replica, l.partition, err)
		done(found, err)
	}
}
