package broker

import (
	"cmp"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/storage/batch"
	"tercet/storage/codec"
	"tercet/transport/failpoint"
	"tercet/transport/probe"
)

// These reads work on any node. Records come from this node's own replica if that is in sync, since whatever it
// has applied is committed, and otherwise from the leader. Whatever a client acts on for good comes from a leader
// that a majority has confirmed.

const (
	// MaxAwait is the longest that [Broker.Await] waits, so that its caller notices a replica that has stalled.
	MaxAwait = 2 * time.Second
	// maxFetchBytes keeps an answer within a message between nodes, even if its last batch is of the largest size.
	maxFetchBytes = 4 << 20
)

// Bounds describes a partition, which holds the offsets in [Start, End).
type Bounds struct {
	Start, End int64
	// FirstMillis is at most when the first record was stored, and LatestMillis the latest timestamp, or -1.
	FirstMillis, LatestMillis int64
}

func boundsOf(p *partition.Partition) Bounds {
	first, latest := p.Times()
	return Bounds{Start: p.Start(), End: p.End(), FirstMillis: first, LatestMillis: latest}
}

func (b Bounds) encode() codec.Writer { return numbers(b.Start, b.End, b.FirstMillis, b.LatestMillis) }

func decodeBounds(r *codec.Reader) Bounds {
	return Bounds{Start: r.Int(), End: r.Int(), FirstMillis: r.Int(), LatestMillis: r.Int()}
}

func numbers(values ...int64) (w codec.Writer) {
	for _, value := range values {
		w.Int(value)
	}
	return w
}

func partitionArgs(p controller.Partition, values ...int64) []byte {
	return numbers(append([]int64{int64(p.Shard), int64(p.ID)}, values...)...).Buf
}

// Bounds succeeds with an end that no acknowledged record lies beyond.
func (b *Broker) Bounds(p controller.Partition, done func(Bounds, error)) {
	b.callLeader(p.Shard, procBounds, partitionArgs(p), shard.FailoverPatience, func(r *codec.Reader, err error) {
		done(decodeBounds(r), cmp.Or(err, r.Err()))
	})
}

// FindOffset finds the first record whose timestamp is at or after millis, or else the partition's end.
func (b *Broker) FindOffset(p controller.Partition, millis int64, done func(offset int64, err error)) {
	b.callLeader(p.Shard, procFindOffset, partitionArgs(p, millis), shard.FailoverPatience, func(r *codec.Reader, err error) {
		done(r.Int(), cmp.Or(err, r.Err()))
	})
}

// Fetched is whole batches of committed records, and their partition's bounds on the replica that gave them. The
// end is no later than its first open transaction.
type Fetched struct {
	Bounds
	Batches []partition.Stored
}

// Fetch returns the batches from the one that holds the offset, up to maxBytes or at least one. With none, no
// record lies between the offset and the end. [partition.ErrOffsetOutOfRange] comes with confirmed bounds.
// It does not wait for an election.
func (b *Broker) Fetch(p controller.Partition, offset int64, maxBytes int, done func(Fetched, error)) {
	finish := func(fetched Fetched, err error) {
		if err != nil || fetched.Start <= offset && offset <= fetched.End {
			done(fetched, err)
			return
		}
		if failpoint.Bug("offset-moved-from-follower") {
			done(fetched, partition.ErrOffsetOutOfRange)
			return
		}
		b.callLeader(p.Shard, procBounds, partitionArgs(p), 0, func(r *codec.Reader, err error) {
			switch confirmed := decodeBounds(r); {
			case err != nil:
				done(Fetched{}, err)
			case offset < confirmed.Start || offset > confirmed.End:
				done(Fetched{Bounds: confirmed}, partition.ErrOffsetOutOfRange)
			default:
				b.options.Probe.Mark(probe.ReaderAheadOfReplica)
				fetched.Start, fetched.End = confirmed.Start, offset
				done(fetched, nil)
			}
		})
	}
	if r, found := b.readable(p); found != nil {
		b.fetchFrom(r, found, offset, maxBytes, finish)
		return
	}
	b.options.Probe.Mark(probe.ReadForwarded)
	b.callLeader(p.Shard, procFetch, partitionArgs(p, offset, int64(maxBytes)), 0, func(r *codec.Reader, err error) {
		var fetched Fetched
		b.loop.Offload(func() {
			if err == nil {
				fetched, err = decodeFetched(r)
			}
		}, func() { finish(fetched, err) })
	})
}

// readable returns this node's replica of a partition, if that is fit to be read.
func (b *Broker) readable(p controller.Partition) (*shard.Replica, *partition.Partition) {
	r := b.host.Replica(p.Shard)
	if r == nil || !r.Leading() && (!r.Current() || !slices.Contains(b.host.Leader(p.Shard).InSync, b.NodeID())) {
		return nil, nil
	}
	return r, machineOf[*partition.Machine](r, shard.KindPartitions).Partition(p.ID)
}

// Within reports whether this node knows the partition to have fewer than count offsets from that one on.
func (b *Broker) Within(p controller.Partition, offset, count int64) bool {
	_, found := b.readable(p)
	return found != nil && found.Stable()-count < offset
}

// fetchFrom gives only the bounds for an offset outside them.
func (b *Broker) fetchFrom(r *shard.Replica, p *partition.Partition, offset int64, maxBytes int, done func(Fetched, error)) {
	fetched := Fetched{Bounds: boundsOf(p)}
	if fetched.End = p.Stable(); offset < p.Start() || offset >= fetched.End {
		done(fetched, nil)
		return
	}
	request := partition.Request{Span: partition.Span{From: offset, To: fetched.End}, MaxBytes: min(maxBytes, maxFetchBytes), AtLeastOne: true}
	b.readCommitted(r, p, request, func(batches []partition.Stored, err error) {
		if !slices.ContainsFunc(batches, func(s partition.Stored) bool { return !s.Hidden }) && len(batches) > 0 {
			fetched.End = batches[len(batches)-1].End()
		}
		if fetched.Batches = slices.DeleteFunc(batches, func(s partition.Stored) bool { return s.Hidden }); offset < p.Start() {
			fetched, err = Fetched{Bounds: boundsOf(p)}, nil
		}
		done(fetched, err)
	})
}

// readCommitted marks the batches that are hidden. The request must end by the stable offset.
func (b *Broker) readCommitted(r *shard.Replica, p *partition.Partition, request partition.Request, done func([]partition.Stored, error)) {
	aborts := p.Aborts()
	b.read(r, p, request, func(batches []partition.Stored, err error) {
		for i, stored := range batches {
			batches[i].Hidden = aborts.Hides(stored.BaseOffset, stored.Batch)
		}
		done(batches, err)
	})
}

func (b *Broker) read(r *shard.Replica, p *partition.Partition, request partition.Request, done func([]partition.Stored, error)) {
	b.keeper.Read(r, p, request, func(batches []partition.Stored, err error) {
		for _, stored := range batches {
			b.traffic.FetchedBytes += uint64(len(stored.Batch))
		}
		done(batches, err)
	})
}

func (f Fetched) encode() []byte {
	w := f.Bounds.encode()
	for _, stored := range f.Batches {
		w.Int(stored.BaseOffset)
		w.Int(int64(stored.Epoch))
		w.Bytes(stored.Batch)
	}
	return w.Buf
}

func decodeFetched(r *codec.Reader) (Fetched, error) {
	f := Fetched{Bounds: decodeBounds(r)}
	for r.Len() > 0 {
		stored := partition.Stored{BaseOffset: r.Int(), Epoch: int32(r.Int()), Batch: batch.Batch(r.Bytes())}
		if err := stored.Batch.Verify(); err != nil {
			return Fetched{}, err
		}
		f.Batches = append(f.Batches, stored)
	}
	return f, r.Err()
}

// Await calls done, never at once, when a [Broker.Fetch] from the offset may find something, or when the wait or
// [MaxAwait] is over.
func (b *Broker) Await(p controller.Partition, offset int64, wait time.Duration, done func()) {
	wait = min(wait, MaxAwait)
	if r, found := b.readable(p); found != nil {
		b.awaitHere(r.ID(), found, offset, wait, done)
		return
	}
	b.callLeader(p.Shard, procAwait, partitionArgs(p, offset, int64(wait)), 0, func(_ *codec.Reader, err error) {
		if err != nil {
			b.loop.After(min(wait, shard.TickInterval), done)
		} else {
			b.loop.Later(done)
		}
	})
}

func (b *Broker) awaitHere(id shard.ID, p *partition.Partition, offset int64, wait time.Duration, done func()) {
	if offset < p.Stable() {
		b.loop.Later(done)
		return
	}
	var cancel func()
	timer := b.loop.After(wait, func() {
		cancel()
		done()
	})
	cancel = b.watch(id, p.ID(), func() {
		timer.Stop()
		done()
	})
}

func (b *Broker) handleReads() {
	// handle serves a procedure whose arguments start with a partition that this node must lead.
	handle := func(p Procedure, confirm bool, serve func(Log, *codec.Reader, func([]byte, error))) {
		b.Handle(p, func(_ int32, args []byte, reply func([]byte, error)) {
			r := codec.NewReader(args)
			wanted := controller.Partition{Shard: shard.ID(r.Int()), ID: controller.PartitionID(r.Int())}
			open := func(err error) {
				log, unled := b.ledPartition(wanted)
				if err = cmp.Or(err, unled); err != nil {
					reply(nil, err)
					return
				}
				serve(log, r, reply)
			}
			if led := b.led[wanted.Shard]; confirm && led != nil {
				led.Confirm(open)
			} else {
				open(nil)
			}
		})
	}
	handle(procBounds, true, func(log Log, _ *codec.Reader, reply func([]byte, error)) {
		reply(boundsOf(log.partition).encode().Buf, nil)
	})
	handle(procFindOffset, true, func(log Log, r *codec.Reader, reply func([]byte, error)) {
		end := log.End()
		log.OffsetForTime(max(r.Int(), 0), func(found partition.Found, err error) {
			if found.Offset < 0 {
				found.Offset = end
			}
			reply(numbers(found.Offset).Buf, err)
		})
	})
	handle(procFetch, false, func(log Log, r *codec.Reader, reply func([]byte, error)) {
		b.fetchFrom(log.shard.replica, log.partition, r.Int(), int(r.Int()), func(fetched Fetched, err error) {
			var encoded []byte
			b.loop.Offload(func() { encoded = fetched.encode() }, func() { reply(encoded, err) })
		})
	})
	handle(procAwait, false, func(log Log, r *codec.Reader, reply func([]byte, error)) {
		b.awaitHere(log.shard.replica.ID(), log.partition, r.Int(), min(time.Duration(r.Int()), MaxAwait), func() { reply(nil, nil) })
	})
}
