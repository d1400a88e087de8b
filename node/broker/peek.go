package broker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/lease"
	"tercet/node/partition"
	"tercet/node/queue"
	"tercet/node/shard"
	"tercet/storage/batch"
	"tercet/storage/codec"
)

// A peek reads for an operator. It takes no lease and commits no offset, and a majority confirms its leader, so it
// sees every write and every settlement that has been acknowledged.

const (
	// maxPeekedOffsets bounds the walk over a queue's state.
	maxPeekedOffsets = 8192
	// removalPatience outlasts several elections.
	removalPatience = 30 * time.Second
)

// A Peek asks for committed records of a partition.
type Peek struct {
	Partition controller.Partition
	// Queue, if set, leaves out what has left that queue.
	Queue controller.QueueID
	// HeldFor, if the partition is a holding log, leaves only what still waits there to enter that one.
	HeldFor controller.PartitionID
	partition.Span
	// MaxBytes may be passed by one batch. With zero nothing is read.
	MaxBytes int
}

// Peeked is what a [Peek] found.
type Peeked struct {
	// The partition's committed records lie in [Start, End). If nothing was to be read, Left counts the offsets there
	// that the queue has.
	Start, End, Left int64
	// Term is the leader's.
	Term uint64
	// Batches may begin before the offsets in Wanted, and end after them. Next follows all that was looked at.
	Batches []partition.Stored
	Wanted  queue.Spans
	Next    int64
	// Grants has those of the wanted that a consumer holds.
	Grants []lease.Grant
	// Dying is set if the first offset asked for is on its way out as a dead letter.
	Dying bool
}

// Peek asks the partition's leader. It waits out an election, and a queue that the shard has yet to hear of.
func (b *Broker) Peek(p Peek, done func(Peeked, error)) {
	b.peekBy(b.loop.Uptime()+shard.FailoverPatience, p, done)
}

func (b *Broker) peekBy(deadline time.Duration, p Peek, done func(Peeked, error)) {
	args := partitionArgs(p.Partition, int64(p.Queue), int64(p.HeldFor), p.From, p.To, int64(p.MaxBytes))
	b.callLeader(p.Partition.Shard, procPeek, args, shard.FailoverPatience, func(r *codec.Reader, err error) {
		var found Peeked
		switch {
		case errors.Is(err, partition.ErrAbsent) && b.QueueByID(p.Queue) != nil && b.loop.Uptime() < deadline:
			b.loop.After(callRetry, func() { b.peekBy(deadline, p, done) })
		case err != nil:
			done(found, err)
		default:
			b.loop.Offload(func() { found, err = decodePeeked(r) }, func() { done(found, err) })
		}
	})
}

func (b *Broker) servePeek(_ int32, args []byte, reply func([]byte, error)) {
	r := codec.NewReader(args)
	p := Peek{
		Partition: controller.Partition{Shard: shard.ID(r.Int()), ID: controller.PartitionID(r.Int())},
		Queue:     controller.QueueID(r.Int()), HeldFor: controller.PartitionID(r.Int()),
		Span: partition.Span{From: r.Int(), To: r.Int()}, MaxBytes: int(r.Int()),
	}
	led := b.led[p.Partition.Shard]
	if led == nil {
		reply(nil, shard.ErrNotLeader)
		return
	}
	led.Confirm(func(err error) {
		log, unled := b.ledPartition(p.Partition)
		if err = cmp.Or(err, r.Finish(), unled); err != nil {
			reply(nil, err)
			return
		}
		log.peek(p, func(found Peeked, err error) {
			var encoded []byte
			b.loop.Offload(func() { encoded = found.encode() }, func() { reply(encoded, err) })
		})
	})
}

func (l Log) peek(p Peek, done func(Peeked, error)) {
	found, err := l.choose(p)
	if err != nil || len(found.Wanted) == 0 || p.MaxBytes <= 0 {
		done(found, err)
		return
	}
	span := partition.Span{From: found.Wanted[0].From, To: found.Next}
	request := partition.Request{Span: span, MaxBytes: min(p.MaxBytes, maxFetchBytes), AtLeastOne: true}
	l.broker.readCommitted(l.shard.replica, l.partition, request, func(batches []partition.Stored, err error) {
		switch found.Batches = batches; {
		case l.Start() > span.From: // it was trimmed meanwhile
			found.Batches, found.Next, err = nil, min(l.Start(), span.To), nil
		case len(batches) > 0:
			found.Next = min(span.To, batches[len(batches)-1].End())
		}
		done(found, err)
	})
}

// choose finds the offsets that a peek wants.
func (l Log) choose(p Peek) (Peeked, error) {
	found := Peeked{Start: l.Start(), End: l.Stable(), Term: l.shard.replica.Term()}
	span := partition.Span{From: max(p.From, found.Start), To: min(p.To, found.End)}
	if p.HeldFor != 0 {
		found.Next = max(span.From, l.shard.partitions.Held().EachFor(p.HeldFor, span.From, span.To, maxPeekedOffsets, func(offset int64) {
			found.Wanted.Add(queue.One(offset))
		}))
		return found, nil
	}
	if p.Queue == 0 {
		found.Left, found.Next = found.End-found.Start, max(span.From, span.To)
		found.Wanted.Add(span)
		return found, nil
	}
	s := machineOf[*queue.Machine](l.shard.replica, shard.KindQueues).Subscription(p.Queue)
	if s == nil || s.LaneOf(p.Partition.ID) < 0 {
		return found, partition.ErrAbsent
	}
	lane := s.Lanes[s.LaneOf(p.Partition.ID)]
	if span.From = lane.NextLive(span.From); span.To-span.From > maxPeekedOffsets {
		span.To = span.From + maxPeekedOffsets
	}
	if p.MaxBytes <= 0 {
		found.Left, found.Dying = lane.Live(partition.Span{From: found.Start, To: found.End}).Count(), lane.IsDying(p.From)
	}
	found.Wanted, found.Next = lane.Live(span), max(span.From, span.To)
	var known bool
	if found.Grants, known = l.shard.dispatcher.Grants(p.Queue, p.Partition.ID, found.Wanted); !known && len(found.Wanted) > 0 {
		return found, fmt.Errorf("%w: the new one has yet to hear what consumers hold", shard.ErrNotLeader)
	}
	return found, nil
}

func (p Peeked) encode() []byte {
	w := numbers(p.Start, p.End, p.Left, int64(p.Term), p.Next)
	w.Bool(p.Dying)
	w.Count(len(p.Wanted))
	for _, span := range p.Wanted {
		w.Int(span.From)
		w.Int(span.To)
	}
	w.Count(len(p.Grants))
	for _, grant := range p.Grants {
		w.Int(grant.Offset)
		w.Int(int64(grant.Node))
	}
	for _, stored := range p.Batches {
		if !stored.Hidden {
			w.Int(stored.BaseOffset)
			w.Int(stored.StoredAt)
			w.Bytes(stored.Batch)
		}
	}
	return w.Buf
}

func decodePeeked(r *codec.Reader) (Peeked, error) {
	p := Peeked{Start: r.Int(), End: r.Int(), Left: r.Int(), Term: uint64(r.Int()), Next: r.Int(), Dying: r.Bool()}
	for range r.Count() {
		p.Wanted.Add(partition.Span{From: r.Int(), To: r.Int()})
	}
	for range r.Count() {
		p.Grants = append(p.Grants, lease.Grant{Offset: r.Int(), Node: int32(r.Int())})
	}
	for r.Len() > 0 {
		stored := partition.Stored{BaseOffset: r.Int(), StoredAt: r.Int(), Batch: batch.Batch(r.Bytes())}
		if err := stored.Batch.Verify(); err != nil {
			return Peeked{}, err
		}
		p.Batches = append(p.Batches, stored)
	}
	return p, r.Err()
}

// Settle takes messages that were peeked at out of their queues in one shard. After an error it may still take effect.
func (b *Broker) Settle(id shard.ID, settlements []queue.Settlement, done func(error)) {
	command, deadline := queue.SettleCommand(settlements), b.loop.Uptime()+removalPatience
	var attempt func()
	attempt = func() {
		b.host.Submit(id, shard.KindQueues, nil, command, removalPatience, func(result []byte, err error) {
			switch {
			case err == nil && slices.ContainsFunc(settlements, func(s queue.Settlement) bool { return b.host.ReformedSince(id, s.Term) }):
				done(queue.ErrReformed)
			case err == nil:
				done(queue.Refusal(result))
			case IsTransient(err) && b.loop.Uptime() < deadline && !b.closed:
				b.loop.After(callRetry, attempt)
			default:
				done(err)
			}
		})
	}
	attempt()
}
