package partition

import (
	"cmp"
	"errors"
	"slices"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/storage/codec"
	"tercet/storage/commitlog"
	"tercet/storage/index"
)

// The index describes a partition in runs of batches. Places and the cuts between runs differ from
// node to node, so none of this is replicated state. Offsets that no run covers are missing here.
//
//	SpaceBatches, partition, last offset:  version, extents, each with its segment and offset
const (
	extentsPerRun = 128
	// keptExtents stay in memory after they are indexed, for readers that are just behind the end.
	keptExtents = 16
)

func runsPrefix(id controller.PartitionID) []byte { return partitionKey(shard.SpaceBatches, id) }

func runKey(id controller.PartitionID, lastOffset int64) []byte {
	return withNumber(runsPrefix(id), lastOffset)
}

func setRuns(changes *index.Batch, id controller.PartitionID, extents []extent) {
	for _, run := range cutRuns(extents, extentsPerRun) {
		var w codec.Writer
		w.Byte(formatVersion)
		encodeExtents(&w, run, func(i int) {
			w.Uint(run[i].place.Segment)
			w.Uint(uint64(run[i].place.Offset))
		})
		changes.Set(runKey(id, run[len(run)-1].end()-1), w.Buf)
	}
}

// scanRuns visits the runs with keys in [from, to) until visit returns false. A run is good only
// during its visit. It blocks.
func scanRuns(store index.Store, from, to []byte, visit func(key []byte, run []extent) bool) error {
	var run []extent
	var damage error
	err := store.Scan(from, to, func(key, value []byte) bool {
		r := codec.NewReader(value)
		r.Version(formatVersion)
		run = decodeExtents(r, run[:0], func(place *commitlog.Place) {
			place.Segment, place.Offset = r.Uint(), uint32(r.Uint())
		})
		if damage = r.Finish(); damage == nil && len(run) == 0 {
			damage = codec.ErrMalformed
		}
		return damage == nil && visit(key, run)
	})
	return errors.Join(err, damage)
}

// A view is what work off the loop knows of a partition: the index, and then these recent batches.
type view struct {
	store      index.Store
	id         controller.PartitionID
	start, end int64
	recent     []extent
	// distrusted hides an index that still holds batches from before a reform.
	distrusted bool
}

func (p *Partition) view(store index.Store) view {
	return view{store: store, id: p.id, start: p.start, end: p.end, recent: p.recent, distrusted: p.distrusted}
}

// walk visits the batches that this node has, from the one that holds the offset, until visit
// returns false. It blocks, unless they are all recent.
func (v view) walk(offset int64, visit func(extent) bool) error {
	indexedEnd, more := v.end, true
	if len(v.recent) > 0 {
		indexedEnd = v.recent[0].base
	}
	if offset < indexedEnd && !v.distrusted {
		err := scanRuns(v.store, runKey(v.id, offset), index.PrefixEnd(runsPrefix(v.id)), func(_ []byte, run []extent) bool {
			for _, e := range run {
				if e.base >= indexedEnd {
					return false
				}
				if e.end() > indexedEnd && e.size() == 0 {
					e = e.gap(e.base, indexedEnd) // it was compacted after the view was taken
				}
				if more = e.end() <= offset || visit(e); !more {
					return false
				}
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	for i := firstAfter(v.recent, offset); more && i < len(v.recent); i++ {
		more = visit(v.recent[i])
	}
	return nil
}

// follow is walk for a reader that cannot skip. Meeting offsets that this node lacks ends it with a
// [Missing].
func (v view) follow(offset int64, visit func(extent) bool) error {
	resume, more := v.end, true
	err := v.walk(offset, func(e extent) bool {
		if e.base > offset {
			resume = e.base
			return false
		}
		offset, more = e.end(), visit(e)
		return more
	})
	if err == nil && more && offset < resume {
		return &Missing{Span: Span{From: offset, To: resume}, Cause: ErrNotCopied}
	}
	return err
}

// A patch replaces the runs that end in [from, to) by these batches.
type patch struct {
	from, to int64
	extents  []extent
}

// makePatch gives batches new places, or adds those that the index lacks. It blocks.
func makePatch(store index.Store, id controller.PartitionID, placed []extent) (patch, error) {
	p := patch{from: placed[0].base, to: placed[len(placed)-1].end(), extents: slices.Clone(placed)}
	last := p.to
	err := scanRuns(store, runKey(id, p.from), index.PrefixEnd(runsPrefix(id)), func(_ []byte, run []extent) bool {
		if run[0].base >= last {
			return false
		}
		for _, e := range run {
			p.extents = appendUncovered(p.extents, e, placed[firstAfter(placed, e.base):])
		}
		p.to = max(p.to, run[len(run)-1].end())
		return true
	})
	slices.SortFunc(p.extents, func(a, b extent) int { return cmp.Compare(a.base, b.base) })
	p.extents = joinGaps(p.extents)
	return p, err
}

// appendUncovered adds what the placed batches leave of an old one. Where the two differ in length, compaction has
// shortened one, so the rest is a gap.
func appendUncovered(extents []extent, old extent, placed []extent) []extent {
	if len(placed) == 0 || placed[0].base >= old.end() {
		return append(extents, old)
	}
	from := old.base
	for i := 0; i < len(placed) && placed[i].base < old.end(); i++ {
		if from < placed[i].base {
			extents = append(extents, old.gap(from, placed[i].base))
		}
		from = placed[i].end()
	}
	if from < old.end() {
		extents = append(extents, old.gap(from, old.end()))
	}
	return extents
}

// saveIndex adds to a checkpoint what has happened to the partition's batches. It returns what to do
// once the index has that.
func (p *Partition) saveIndex(changes *index.Batch) (committed func()) {
	if p.mustErase {
		changes.DeleteRange(runKey(p.id, p.trustedEnd), index.PrefixEnd(runsPrefix(p.id)))
	}
	for _, change := range p.patches {
		changes.DeleteRange(runKey(p.id, change.from), runKey(p.id, change.to))
		setRuns(changes, p.id, change.extents)
	}
	setRuns(changes, p.id, p.inherited)
	setRuns(changes, p.id, p.recent[p.saved:])
	patched := len(p.patches) > 0
	if p.start > p.indexed.From || patched && p.start > 0 {
		changes.DeleteRange(runKey(p.id, 0), runKey(p.id, p.start))
	}
	p.patches, p.inherited, p.saved, p.mustErase = nil, nil, len(p.recent), false

	span := Span{From: p.start, To: p.end}
	return func() {
		p.indexed, p.distrusted = span, false
		count := p.saved - keptExtents
		if patched {
			count = p.saved // their places may have changed
		}
		if count > 0 {
			p.recent = slices.Clone(p.recent[count:])
			p.saved -= count
		}
	}
}
