package broker

import (
	"errors"
	"time"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/node/txn"
	"tercet/storage/batch"
	"tercet/transport/probe"
)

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
	if topic.ShowsGroups() {
		return b.emptyLog(topic, index)
	}
	log, err := b.ledPartition(topic.Partitions[index])
	log.topic = topic
	return log, err
}

// ledPartition returns a log that cannot be changed, since it knows no topic.
func (b *Broker) ledPartition(wanted controller.Partition) (Log, error) {
	led := b.led[wanted.Shard]
	if led == nil {
		return Log{}, shard.ErrNotLeader
	}
	p := led.partitions.Partition(wanted.ID)
	if p == nil {
		return Log{}, partition.ErrAbsent
	}
	return Log{broker: b, shard: led, partition: p}, nil
}

// Epoch rises with every change of leader.
func (l Log) Epoch() int32 { return l.shard.epoch }

// Start is the first offset.
func (l Log) Start() int64 { return l.partition.Start() }

// End is the offset after the last committed record that this node knows of.
func (l Log) End() int64 { return l.partition.End() }

// Stable is [partition.Partition.Stable].
func (l Log) Stable() int64 { return l.partition.Stable() }

// Aborts is [partition.Partition.Aborts].
func (l Log) Aborts() partition.Aborts { return l.partition.Aborts() }

// Lingering is [partition.Partition.Lingering].
func (l Log) Lingering() partition.Aborts { return l.partition.Lingering() }

// OpenOf is [partition.Partition.OpenOf].
func (l Log) OpenOf(producerID int64) (partition.Open, bool) { return l.partition.OpenOf(producerID) }

// Writers is [partition.Partition.Writers].
func (l Log) Writers() []partition.Writer { return l.partition.Writers() }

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
	l.broker.write(l.topic, l.shard.replica.ID(), partition.AppendHead(l.partition.ID()), written, timeout, done)
}

// AppendWithin is [Log.Append] for a batch of a transaction.
func (l Log) AppendWithin(ticket txn.Ticket, written batch.Batch, timeout time.Duration, done func(baseOffset int64, err error)) {
	head := partition.AppendHeadWithin(l.partition.ID(), ticket)
	l.broker.write(l.topic, l.shard.replica.ID(), head, written, timeout, func(baseOffset int64, err error) {
		if errors.Is(err, txn.ErrEnded) || errors.Is(err, partition.ErrStaleProducerEpoch) {
			l.broker.options.Probe.Mark(probe.LateWriteRefused)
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
	l.change(partition.Trim{Offset: offset}.Command(l.partition.ID()), timeout, done)
}

// SkipTo makes the offset the next to be written. Those before it that are unused name no message.
func (l Log) SkipTo(offset int64, timeout time.Duration, done func(error)) {
	l.change(partition.SkipCommand(l.partition.ID(), offset), timeout, func(_ int64, err error) { done(err) })
}

func (l Log) change(command []byte, timeout time.Duration, done func(int64, error)) {
	l.broker.changePartitions(l.shard.replica.ID(), nil, command, timeout, done)
}

// Watch calls wake once, never at once, when the partition grows, is deleted or loses this node
// as its leader. Cancelling is always safe.
func (l Log) Watch(wake func()) (cancel func()) {
	return l.broker.watch(l.shard.replica.ID(), l.partition.ID(), wake)
}

// Read returns batches as they are stored, markers and aborted ones too. What this node lacks comes from a peer.
func (l Log) Read(request partition.Request, done func([]partition.Stored, error)) {
	l.broker.read(l.shard.replica, l.partition, request, done)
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
