package upkeep

import (
	"errors"
	"time"

	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/transport/failpoint"
	"tercet/transport/probe"
)

// partitionsPerRound bounds a round of small repairs, which share one checkpoint.
const partitionsPerRound = 256

// A round repairs some partitions, one after another, and then takes a checkpoint.
type round struct {
	*Keeper
	began time.Duration
	// queue is the part of all that has not been tried.
	all, queue []due
	bytes      int
	// committed runs once the index has the repairs.
	committed []func()
}

func (k *Keeper) startRepair() bool {
	r := &round{Keeper: k, began: k.Loop.Uptime()}
	if r.queue = k.takeDue(partitionsPerRound); len(r.queue) == 0 {
		return false
	}
	r.all = r.queue
	r.nextPartition()
	return true
}

func (r *round) nextPartition() {
	if len(r.queue) == 0 || r.bytes >= stepBytes {
		failpoint.Crash("repair-copied")
		r.Host.Checkpoint(func(shard.Needs) {
			for _, fn := range r.committed {
				fn()
			}
			r.putBack(r.all)
			r.finish(r.began, r.bytes)
		})
		return
	}
	h := r.queue[0].held
	w := r.queue[0].want
	// What is newer than the index waits for this round's checkpoint.
	job := &repair{round: r, held: h, want: w, copy: h.CopyFromPeers(), todo: w.missing.without(w.deferred...).within(h.Indexed())}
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
	j.todo = j.todo.within(partition.Span{From: j.Start(), To: j.End()})
	if len(j.todo) == 0 || j.Dropped() || r.bytes >= stepBytes || r.Full() {
		j.end()
		return
	}
	request := partition.Request{Span: j.todo[0], MaxBytes: int(min(maxFetchBytes, max(r.Room(), 0))), AtLeastOne: true}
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
		w.backOff(r.Loop.Uptime())
	}
	w.deferred = w.deferred.with(span)
	if len(spans{span}.without(w.reported...)) > 0 {
		w.reported = w.reported.with(span)
		r.Probe.Mark(probe.NoCopyFound)
		r.Logger.Error("no live replica has a good copy of these messages; readers get an error there",
			append(r.describe(j.ID(), span), "absent_nodes", absent)...)
	}
	if len(absent) == 0 {
		w.lost = w.lost.with(span)
	}
}

func (j *repair) end() {
	r := j.round
	r.adopt(j.held, &j.copy, func(adopted bool) {
		if adopted {
			r.Probe.Mark(probe.Repaired)
			delete(r.cleaner.owners, j.ID())
			r.compactor.forget(j.held)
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
