package upkeep

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/storage/commitlog"
	"tercet/transport/failpoint"
	"tercet/transport/probe"
)

const (
	// A census reads the whole index, so the next waits this many times as long as it took.
	censusRest = 10
	// fullCleanInterval replaces a longer interval while the disk is full.
	fullCleanInterval = time.Second
	// A segment is rewritten once it is more dead than live by this much, so that rewriting gains.
	minGainBytes = 8 << 10
	// One in which only this share is live is rewritten at once, though it may still be shrinking.
	nearlyDeadDivisor = 16
	fullGainDivisor   = 8
	// The newest segment is ended early if this share of a full one is dead in it, and nothing is
	// being written that would soon end it anyway.
	rollDivisor = 32
	// maxMoves bounds the batches that are listed for moving.
	maxMoves = 1 << 17
	// Scattered batches cost a seek each, and repairs wait for a step of moves. So the steps start small, and grow
	// only while they are quick.
	firstMoveBytes = 16 << 10
	quickMove      = time.Second
)

var errFileGone = errors.New("a segment is missing, or has been cut short")

// A cleaner counts what is live in each segment, deletes those that are dead, and moves what is left
// in those that are nearly so. It keeps no accounts that could go wrong: a segment goes only if a
// census of the durable index finds nothing in it.
type cleaner struct {
	// urgent asks for a census whatever the time. again asks for one though nothing has been written.
	// counting is set while an urgent one runs.
	urgent, again, counting bool
	failure                 error
	restUntil, countedAt    time.Duration
	// countedBytes is the log's Bytes at the last census, and live what that found in each segment.
	countedBytes int64
	live         map[uint64]int64

	moves []*partition.Move
	// owners and victims are those of the moves. A move without an owner is out of date.
	owners  map[controller.PartitionID]held
	victims []uint64
	// stride is the size of the next step of moves. moved is set if the last job was such a step.
	stride int
	moved  bool
}

func (k *Keeper) censusDue() bool {
	c, now := &k.cleaner, k.Loop.Uptime()
	written, interval := k.Host.Store.Log.Bytes()-c.countedBytes, k.CleanInterval
	if k.stats.Full {
		interval = min(interval, fullCleanInterval)
	}
	switch {
	case c.urgent:
		return true
	case now < c.restUntil || written == 0 && !c.again:
		return false
	}
	return now-c.countedAt >= interval || written >= 2*int64(k.SegmentBytes) || k.Probe.Force(probe.CleanEarly)
}

func (k *Keeper) startCensus() bool {
	c, store := &k.cleaner, k.Host.Store
	if !k.censusDue() {
		return false
	}
	written := store.Log.Bytes() - c.countedBytes
	c.counting = c.counting || c.urgent
	c.urgent, c.again, c.countedBytes = false, written > 0, store.Log.Bytes()
	k.Host.Checkpoint(func(needs shard.Needs) {
		began, all := k.Loop.Uptime(), k.everything()
		expected := make([]partition.Holdings, len(all))
		for i, h := range all {
			expected[i] = partition.Holdings{ID: h.ID(), Indexed: h.Indexed()}
		}
		var uses []partition.SegmentUse
		var err error
		k.offload(func() { uses, err = partition.TakeCensus(store, expected) }, func() {
			now := k.Loop.Uptime()
			c.counting, c.countedAt, c.restUntil = false, now, now+censusRest*(now-began)
			if c.failure = err; err != nil {
				k.noteFailure(err)
				k.tellReplicas()
				k.busy, c.again = false, true
				return
			}
			for i, h := range all {
				cause := partition.ErrNotCopied
				// A snapshot may have rewritten the index, and lengthened the log, during the count.
				if expected[i].Lost && !h.Dropped() {
					cause = errFileGone
				}
				for _, span := range spans(expected[i].Missing).within(partition.Span{From: h.Start(), To: h.End()}) {
					k.lack(h, span, cause)
				}
			}
			k.reviewAll(false)
			k.considerRolling(uses, needs, written)
			// The index may describe an earlier history of a partition that has no checkpoint yet.
			owners := make(map[controller.PartitionID]held, len(all))
			for i, h := range all {
				if expected[i].Indexed.To > 0 {
					owners[h.ID()] = h
				}
			}
			k.sweep(uses, needs, owners)
		})
	})
	return true
}

func (k *Keeper) considerRolling(uses []partition.SegmentUse, needs shard.Needs, written int64) {
	log := k.Host.Store.Log
	if len(uses) == 0 || uses[len(uses)-1].Number < needs.From {
		k.Logger.Error("the segment that was being written has been deleted; starting another")
		k.roll()
		return
	}
	newest, threshold := uses[len(uses)-1], max(int64(k.SegmentBytes)/rollDivisor, 4*minGainBytes)
	if k.stats.Full {
		threshold = min(threshold, k.space.Reserve/8)
	}
	if used := min(newest.Bytes, log.NewestBytes()); used-2*newest.LiveBytes >= threshold && (k.stats.Full || written < threshold) {
		k.roll()
	}
}

func (k *Keeper) roll() {
	k.Host.Store.Log.Roll()
	k.Host.Store.Log.AppendCopy(commitlog.Record{Kind: shard.RecordBatches})
}

// sweep deletes the dead segments, and lists the batches to move out of the sparse ones. One that has
// shrunk since the last census is left, because retention may be about to empty it.
func (k *Keeper) sweep(uses []partition.SegmentUse, needs shard.Needs, owners map[controller.PartitionID]held) {
	c, store := &k.cleaner, k.Host.Store
	var dead, candidates []partition.SegmentUse
	live := make(map[uint64]int64, len(uses))
	for _, use := range uses {
		live[use.Number] = use.LiveBytes
		switch {
		case needs.Includes(use.Number):
		case use.LiveBytes == 0:
			dead = append(dead, use)
		case !k.worthRewriting(use):
		case c.live[use.Number] == use.LiveBytes || use.LiveBytes <= use.Bytes/nearlyDeadDivisor:
			candidates = append(candidates, use)
		default:
			c.again = true
		}
	}
	c.live = live
	sparse := k.chooseVictims(candidates)
	if len(dead) > 0 {
		k.Probe.Mark(probe.SegmentDeleted)
		k.Reader.NoteCleaning()
	}
	var moves []*partition.Move
	var freed int64
	var removal, err error
	k.offload(func() {
		for _, use := range dead {
			if failure := store.Log.Remove(use.Number); failure != nil {
				removal = failure
			} else {
				freed += use.Bytes
			}
			failpoint.Crash("segment-deleted")
		}
		if len(sparse) > 0 {
			moves, err = partition.FindMoves(store.Index, sparse, maxMoves)
		}
	}, func() {
		k.busy = false
		k.stats.FreedBytes += uint64(freed)
		if removal != nil {
			k.Logger.Error("cannot delete a dead segment", "cause", removal)
		}
		if freed > 0 {
			k.space.checkAt = 0
		}
		if err != nil {
			k.noteFailure(err)
		} else if len(moves) > 0 {
			c.moves, c.victims, c.owners, c.stride = moves, sparse, owners, firstMoveBytes
		}
	})
}

// worthRewriting takes a smaller gain when the disk is full.
func (k *Keeper) worthRewriting(use partition.SegmentUse) bool {
	dead, cost := use.Bytes-use.LiveBytes, use.LiveBytes
	if k.stats.Full {
		cost /= fullGainDivisor
	}
	return dead-cost >= minGainBytes || k.Probe.Force(probe.MoveAnySegment)
}

// chooseVictims takes the emptiest segments whose batches fit in half of the free space, since none comes
// back until all of a segment's are moved. The result is in order.
func (k *Keeper) chooseVictims(candidates []partition.SegmentUse) (victims []uint64) {
	if len(k.cleaner.moves) > 0 {
		return nil
	}
	slices.SortStableFunc(candidates, func(a, b partition.SegmentUse) int { return cmp.Compare(a.LiveBytes, b.LiveBytes) })
	room := k.space.Free / 2
	for _, use := range candidates {
		if room -= use.LiveBytes; room >= 0 {
			victims = append(victims, use.Number)
		}
	}
	slices.Sort(victims)
	return victims
}

// startMove appends some listed batches again. Their old segments go at a later census, so the order
// is always copy, sync, checkpoint, delete.
func (k *Keeper) startMove() bool {
	c := &k.cleaner
	room := int(min(stepBytes, k.space.Free/2))
	if len(c.moves) == 0 || room < minGainBytes {
		return false
	}
	room, c.moved = min(room, c.stride), true
	began, moved := k.Loop.Uptime(), 0
	var step func()
	conclude := func() {
		failpoint.Crash("batches-moved")
		if k.Loop.Uptime()-began < quickMove {
			c.stride = min(8*c.stride, stepBytes)
		} else {
			c.stride = max(c.stride/2, firstMoveBytes)
		}
		if failpoint.Bug("clean-before-checkpoint") && len(c.moves) == 0 {
			victims := slices.Clone(c.victims)
			k.Reader.NoteCleaning()
			k.offload(func() {
				for _, segment := range victims {
					_ = k.Host.Store.Log.Remove(segment)
				}
			}, func() {})
		}
		k.Host.Checkpoint(func(shard.Needs) {
			k.stats.MovedBytes += uint64(moved)
			if moved > 0 && len(c.moves) == 0 {
				c.again, c.countedAt = true, -k.CleanInterval // the victims can go now
			}
			k.finish(began, moved)
		})
	}
	step = func() {
		if len(c.moves) == 0 || moved >= room {
			conclude()
			return
		}
		move := c.moves[0]
		h, known := c.owners[move.ID]
		if !known || h.Dropped() {
			c.moves = c.moves[1:]
			k.Loop.Later(step)
			return
		}
		k.move(h, move, room-moved, func(bytes int) {
			moved += bytes
			if !move.Done() {
				conclude() // one partition takes one patch at a time
				return
			}
			c.moves = c.moves[1:]
			step()
		})
	}
	step()
	return true
}

func (k *Keeper) move(h held, move *partition.Move, maxBytes int, done func(bytes int)) {
	log, within := k.Host.Store.Log, partition.Span{From: h.Start(), To: h.Indexed().To}
	var bundles []partition.Bundle
	var unreadable []*partition.Missing
	k.offload(func() { bundles, unreadable = move.Take(log, within, maxBytes) }, func() {
		for _, missing := range unreadable {
			k.lack(h, missing.Span, missing.Cause)
		}
		var copied partition.Copy
		bytes := 0
		for _, bundle := range bundles {
			k.Probe.Mark(probe.BatchesMoved)
			copied.Append(log, h.replica.ID(), bundle)
			bytes += bundle.Bytes()
		}
		k.adopt(h, &copied, func(bool) { done(bytes) })
	})
}
