package partition

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/storage"
	"tercet/storage/batch"
	"tercet/storage/codec"
	"tercet/storage/index"
	"tercet/transport/failpoint"
)

// bytesPerKey is about what one key takes in a [Compaction]'s map.
const bytesPerKey = 64

// A progress is the goal that this node's copy has reached. It is stored with the patches that reach it, and is zero
// again once anything has been copied from a peer, which may lag.
//
//	SpaceCompacted, partition:  version, goal, bytes
type progress struct {
	Goal
	bytes int64
	// known is unset until it has been read from the index.
	known, unsaved bool
}

func progressKey(id controller.PartitionID) []byte { return partitionKey(shard.SpaceCompacted, id) }

func (p *Partition) saveProgress(changes *index.Batch) {
	if p.compacted.unsaved {
		w := codec.Writer{Buf: []byte{formatVersion}}
		p.compacted.write(&w)
		w.Int(p.compacted.bytes)
		changes.Set(progressKey(p.id), w.Buf)
		p.compacted.unsaved = false
	}
}

func readProgress(store index.Store, id controller.PartitionID) (progress, error) {
	found, key := progress{known: true}, progressKey(id)
	var damage error
	err := store.Scan(key, index.PrefixEnd(key), func(_, value []byte) bool {
		r := codec.NewReader(value)
		r.Version(formatVersion)
		found.Goal, found.bytes = readGoal(r), r.Int()
		damage = r.Finish()
		return false
	})
	return found, errors.Join(err, damage)
}

// ForgetCompaction goes with the adoption of a peer's batches.
func (p *Partition) ForgetCompaction() {
	if p.plan != (Plan{}) {
		p.compacted = progress{known: true, unsaved: true}
	}
}

// NeedsCompaction reports whether this node's copy may be short of the plan's goal.
func (p *Partition) NeedsCompaction() bool {
	return p.plan.Goal != Goal{} && (!p.compacted.known || p.compacted.Goal != p.plan.Goal)
}

// ReportCommand is nil if the node has nothing new to report. What it reports must be in a durable checkpoint.
func (p *Partition) ReportCommand(node int32) []byte {
	own := p.compacted
	if own.Goal == (Goal{}) || own.unsaved || p.reportOf(node).covers(own.Goal) {
		return nil
	}
	w := newCommand(verbReport, p.id)
	report{node: node, Goal: own.Goal, bytes: own.bytes}.write(&w)
	return w.Buf
}

// A Compaction takes one partition to a goal, in passes. Each maps as many keys as fit to their latest offsets, and
// then sweeps the partition from its start up to where the map ends. So a tombstone never goes before its key's
// earlier records have, wherever the work is cut off.
type Compaction struct {
	goal    Goal
	aborts  Aborts
	had     progress
	maxKeys int

	// latest is by hash. It is nil while no pass is under way.
	latest map[[16]byte]int64
	// The map covers the offsets up to mapped. The sweep has come to swept, which is -1 while the map is being made.
	mapped, swept int64
	// keptBytes is what the sweep has left below the goal's Keys.
	keptBytes int64
	done      bool

	// Records and Tombstones count what has been removed.
	Records, Tombstones int64
}

// StartCompaction aims at the plan's present goal, whose offsets must be in [Partition.Indexed]. It keeps about
// memoryBytes of keys.
func (p *Partition) StartCompaction(memoryBytes int) *Compaction {
	return &Compaction{goal: p.plan.Goal, aborts: p.aborts, had: p.compacted, maxKeys: max(memoryBytes/bytesPerKey, 1), mapped: -1}
}

// Done reports whether the last step has been taken.
func (c *Compaction) Done() bool { return c.done }

// FinishCompaction has the next checkpoint store that a compaction is done.
func (m *Machine) FinishCompaction(p *Partition, c *Compaction) {
	if !p.dropped {
		p.compacted = progress{Goal: c.goal, bytes: c.keptBytes, known: true, unsaved: true}
		m.touch(p)
	}
}

// Step returns work that reads about maxBytes. Its bundles must be adopted, and in a checkpoint, before the next
// step. After an error, which may be a [Missing], the compaction is over. The work blocks.
func (c *Compaction) Step(p *Partition, store *storage.Store, maxBytes int) func() (changed []Bundle, read int, err error) {
	v := p.view(store.Index)
	return func() (changed []Bundle, read int, err error) {
		if c.mapped < 0 {
			err = c.begin(v)
		}
		for err == nil && !c.done && read < maxBytes {
			mapping := c.swept < 0
			span := Span{From: max(c.swept, v.start), To: c.sweepEnd()}
			if mapping {
				span = Span{From: max(c.mapped, v.start), To: c.goal.Keys}
			}
			if span.From >= span.To {
				if c.turn(); !mapping {
					break // the next pass reads what this one has written
				}
				continue
			}
			var b Bundle
			if b, err = v.export(store.Log, span, min(maxBytes, exportStepBytes)); err != nil {
				break
			}
			if read += max(b.Bytes(), 1); mapping {
				err = c.mapKeys(b, span.From)
			} else {
				changed, err = c.sweep(b, changed)
			}
		}
		return changed, read, err
	}
}

func (c *Compaction) begin(v view) (err error) {
	if !c.had.known {
		c.had, err = readProgress(v.store, v.id)
	}
	if !c.goal.covers(c.had.Goal) {
		c.had = progress{} // it is of a history that a reform has replaced
	}
	c.mapped, c.swept, c.latest = c.had.Keys, -1, map[[16]byte]int64{}
	if c.had.Keys == c.goal.Keys && c.had.Tombstones == c.goal.Tombstones {
		// Only aborted batches are to go, and none lies before the first of those.
		c.swept = c.goal.Aborted
		for _, aborted := range c.aborts.from(c.had.Aborted) {
			c.swept = min(c.swept, aborted.First)
		}
		c.keptBytes, c.done = c.had.bytes, c.had.Goal == c.goal
		c.latest = nil
	}
	return err
}

func (c *Compaction) sweepEnd() int64 {
	if c.mapped < c.goal.Keys {
		return c.mapped
	}
	return c.goal.Aborted
}

// turn ends a map or a sweep that has reached its end.
func (c *Compaction) turn() {
	switch {
	case c.swept < 0:
		c.mapped, c.swept, c.keptBytes = c.goal.Keys, 0, 0
	case c.mapped < c.goal.Keys:
		clear(c.latest)
		c.swept = -1
	default:
		c.done = true
	}
}

func hashKey(key []byte) [16]byte {
	sum := sha256.Sum256(key)
	return [16]byte(sum[:16])
}

// mapKeys starts the sweep early if the map fills.
func (c *Compaction) mapKeys(b Bundle, from int64) error {
	for _, stored := range b.Batches() {
		if stored.Batch.IsMarker() || c.aborts.Hides(stored.BaseOffset, stored.Batch) && !failpoint.Bug("compact-by-aborted") {
			continue
		}
		err := stored.Batch.Each(func(delta int32, _ int64, content batch.Content) bool {
			offset, key := stored.BaseOffset+int64(delta), content.Key()
			if offset < from || key == nil {
				return true
			}
			hash := hashKey(key)
			if _, known := c.latest[hash]; !known && len(c.latest) >= c.maxKeys {
				c.mapped, c.swept, c.keptBytes = offset, 0, 0
				return false
			}
			c.latest[hash] = offset
			return true
		})
		if err != nil || c.swept == 0 {
			return err
		}
	}
	c.mapped = b.Span().To
	return nil
}

// sweep adds to changed the batches that have lost records, and the gaps that they leave.
func (c *Compaction) sweep(b Bundle, changed []Bundle) ([]Bundle, error) {
	run, runBytes := Bundle{ID: b.ID}, 0
	endRun := func() (err error) {
		if len(run.extents) > 0 {
			run, err = run.sealed()
			changed, run = append(changed, run), Bundle{ID: b.ID}
		}
		return err
	}
	for i, e := range b.extents {
		kept, err := c.filter(e, b.batches[i])
		if e.base < c.goal.Keys && c.latest != nil {
			c.keptBytes += int64(len(kept))
		}
		switch {
		case err != nil:
		case len(kept) > controller.MaxBatchBytes+controller.MaxBatchBytes/8:
			err = fmt.Errorf("the batch at offset %d would grow to %d bytes", e.base, len(kept))
		case e.size() == 0 || kept != nil && kept.Count() == b.batches[i].Count():
			err = endRun()
		default:
			// Compressed anew, batches can grow, and a run is one record of the log.
			if runBytes += len(kept); runBytes > controller.MaxBatchBytes {
				err, runBytes = endRun(), len(kept)
			}
			run.replace(e, kept)
		}
		if err != nil {
			return nil, err
		}
	}
	c.swept = b.Span().To
	err := endRun()
	return changed, err
}

// filter returns what stays of a batch.
func (c *Compaction) filter(e extent, b batch.Batch) (batch.Batch, error) {
	// A consumer can pass a gap only by reading what follows it.
	spent := func(offset int64) bool {
		return offset < min(c.goal.Tombstones, c.mapped) && offset != c.goal.Keys-1 && offset != c.goal.Aborted-1
	}
	switch aborted, isAborted := c.aborts.find(e.base, b); {
	case isAborted && aborted.Marker < c.goal.Aborted:
		c.Records += int64(b.Count())
		return nil, nil
	case isAborted || e.size() == 0 || e.base >= c.mapped:
		return b, nil
	case b.IsMarker():
		// Purged is never below Tombstones, so no reader is told to wait for this marker.
		if spent(e.base) {
			return nil, nil
		}
		return b, nil
	}
	return b.Filter(func(delta int32, content batch.Content) bool {
		offset, key := e.base+int64(delta), content.Key()
		switch {
		case key == nil:
			return true
		case c.latest[hashKey(key)] > offset:
			c.Records++
		case content.Value() == nil && spent(offset):
			c.Tombstones++
		default:
			return true
		}
		return false
	})
}
