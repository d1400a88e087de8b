package upkeep

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/transport/failpoint"
	"tercet/transport/probe"
)

// Offsets that no peer could give are asked for again after this long, and then twice as long.
const (
	minRetryDelay = 500 * time.Millisecond
	maxRetryDelay = 10 * time.Minute
	// partitionsPerRound bounds a round of small repairs, which share one checkpoint.
	partitionsPerRound = 256
)

// A want is what this node lacks of one partition. It is not stored: a census and a scrub find it again.
type want struct {
	replica *shard.Replica
	missing spans
	// deferred is not asked for until retryAt. refused is all that has ever been deferred.
	deferred, refused   spans
	retryAt, retryDelay time.Duration
	// copied counts the offsets that have been repaired.
	copied int64
}

// lack notes offsets to repair.
func (k *Keeper) lack(h held, span partition.Span, cause error) {
	w := k.wants[h.ID()]
	if w == nil {
		w = &want{replica: h.replica}
		k.wants[h.ID()] = w
	}
	if len(spans{span}.without(w.missing...)) == 0 {
		return
	}
	w.missing = w.missing.with(span)
	h.replica.SetRepairing(true)
	if errors.Is(cause, partition.ErrNotCopied) {
		k.Logger.Info("messages are missing on this node", k.describe(h.ID(), span)...)
	} else {
		k.Probe.Mark(probe.DamageFound)
		k.Logger.Warn("messages are damaged on this node", append(k.describe(h.ID(), span), "cause", cause)...)
	}
}

func (k *Keeper) describe(id controller.PartitionID, span partition.Span) []any {
	return append(k.Describe(id), "offsets", fmt.Sprintf("%d-%d", span.From, span.To-1))
}

func (k *Keeper) wantedIDs() []controller.PartitionID { return slices.Sorted(maps.Keys(k.wants)) }

// review forgets what has been deleted or repaired, and tells each replica whether it is repairing.
func (k *Keeper) review() {
	var repairing []*shard.Replica
	for _, id := range k.wantedIDs() {
		w := k.wants[id]
		if h, found := find(w.replica, id); found {
			w.missing = w.missing.within(partition.Span{From: h.Start(), To: h.End()})
		} else {
			w.missing = nil
		}
		switch {
		case len(w.missing) == 0:
			if delete(k.wants, id); w.copied > 0 {
				k.Logger.Info("repaired a partition from its peers", append(k.Describe(id), "messages", w.copied)...)
			}
		case len(w.missing.without(w.refused...)) > 0 && !slices.Contains(repairing, w.replica):
			repairing = append(repairing, w.replica)
		}
	}
	if !k.cleaner.urgent {
		for _, r := range k.Host.Replicas() {
			r.SetRepairing(slices.Contains(repairing, r))
		}
	}
}

func (k *Keeper) repairing() bool {
	return slices.ContainsFunc(k.Host.Replicas(), (*shard.Replica).Repairing)
}

func (k *Keeper) countMissing() (count int64) {
	for _, id := range k.wantedIDs() {
		for _, span := range k.wants[id].missing {
			count += span.To - span.From
		}
	}
	return count
}

// A round repairs some partitions, one after another, and then takes a checkpoint.
type round struct {
	*Keeper
	began time.Duration
	queue []held
	bytes int
	// committed runs once the index has the repairs.
	committed []func()
}

func (k *Keeper) startRepair() bool {
	if len(k.wants) == 0 {
		return false
	}
	k.review()
	r := &round{Keeper: k, began: k.Loop.Uptime()}
	// Starting after the last partition that was tried keeps a large one from holding up the rest.
	ids := k.wantedIDs()
	at, _ := slices.BinarySearch(ids, k.lastTried+1)
	for _, id := range slices.Concat(ids[at:], ids[:at]) {
		w := k.wants[id]
		if r.began >= w.retryAt {
			w.deferred = nil
		}
		// Until a leader is heard of, peers that are up may not have connected yet.
		if h, _ := find(w.replica, id); len(r.queue) < partitionsPerRound &&
			len(w.missing.without(w.deferred...)) > 0 && k.Host.Leader(w.replica.ID()).Term > 0 {
			r.queue = append(r.queue, h)
		}
	}
	if len(r.queue) > 0 {
		r.nextPartition()
	}
	return len(r.queue) > 0
}

func (r *round) nextPartition() {
	if len(r.queue) == 0 || r.bytes >= stepBytes {
		r.committed = append(r.committed, r.review)
		failpoint.Crash("repair-copied")
		r.Host.Checkpoint(func(shard.Needs) {
			for _, fn := range r.committed {
				fn()
			}
			r.finish(r.began, r.bytes)
		})
		return
	}
	h := r.queue[0]
	w := r.wants[h.ID()]
	r.lastTried = h.ID()
	// What is newer than the index waits for this round's checkpoint.
	job := &repair{round: r, held: h, want: w, todo: w.missing.without(w.deferred...).within(h.Indexed())}
	r.Loop.Later(job.step)
}

// A repair is one partition's part of a round.
type repair struct {
	round *round
	held
	want    *want
	todo    spans
	copy    partition.Copy
	fetched spans
}

// step looks at this node's disk once more, since a read can fail for a passing reason.
func (j *repair) step() {
	r := j.round
	if j.todo = j.todo.within(partition.Span{From: j.Start(), To: j.End()}); len(j.todo) == 0 || j.Dropped() || r.bytes >= stepBytes {
		j.end()
		return
	}
	request := partition.Request{Span: j.todo[0], MaxBytes: maxFetchBytes, AtLeastOne: true}
	r.Reader.Verify(j.Partition, request, func(own partition.Bundle, err error) {
		switch {
		case r.closed:
		case err == nil:
			j.want.missing, j.todo = j.want.missing.without(own.Span()), j.todo.without(own.Span())
			r.Loop.Later(j.step)
		case errors.Is(err, partition.ErrDamaged):
			r.fetch(j.held, request, j.received)
		default:
			r.noteFailure(err)
			j.end()
		}
	})
}

func (j *repair) received(bundle partition.Bundle, refused *refusal) {
	r, span := j.round, bundle.Span()
	switch {
	case j.Dropped() || refused != nil && refused.interrupted:
		j.todo = nil
	case refused != nil:
		span = partition.Span{From: j.todo[0].From, To: refused.resume}
		j.postpone(span, refused.absent)
	default:
		j.copy.Append(r.Host.Store.Log, j.replica.ID(), bundle)
		j.fetched = j.fetched.with(span)
		r.bytes += max(bundle.Bytes(), 1)
		r.stats.RepairedBytes += uint64(bundle.Bytes())
	}
	j.todo = j.todo.without(span)
	r.Loop.Later(j.step)
}

func (j *repair) postpone(span partition.Span, absent []int32) {
	r, w := j.round, j.want
	if len(w.deferred) == 0 {
		w.retryDelay = min(max(2*w.retryDelay, minRetryDelay), maxRetryDelay)
		w.retryAt = r.Loop.Uptime() + w.retryDelay
	}
	if len(spans{span}.without(w.refused...)) > 0 {
		r.Probe.Mark(probe.NoCopyFound)
		r.Logger.Error("no live replica has a good copy of these messages; readers get an error there",
			append(r.describe(j.ID(), span), "absent_nodes", absent)...)
	}
	w.deferred, w.refused = w.deferred.with(span), w.refused.with(span)
}

func (j *repair) end() {
	r := j.round
	r.adopt(j.held, &j.copy, func(adopted bool) {
		if adopted {
			r.Probe.Mark(probe.Repaired)
			delete(r.cleaner.owners, j.ID())
			r.committed = append(r.committed, func() {
				for _, span := range j.fetched {
					j.want.copied += span.To - span.From
				}
				j.want.missing = j.want.missing.without(j.fetched...)
			})
		}
		r.queue = r.queue[1:]
		r.nextPartition()
	})
}

// retryNow is for when the live peers have changed.
func (k *Keeper) retryNow() {
	for _, id := range k.wantedIDs() {
		k.wants[id].retryAt, k.wants[id].retryDelay = 0, 0
	}
}
