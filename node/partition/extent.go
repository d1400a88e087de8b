package partition

import (
	"slices"

	"tercet/storage/codec"
	"tercet/storage/commitlog"
)

// An extent is one batch. Until it is compacted, all but the segment and the offset of its place is equal on every replica.
// An extent of no bytes is a gap: its offsets name no message.
type extent struct {
	base, count int64
	epoch       int32
	// maxTime is the latest timestamp in the batch, and reach the latest in it or before it.
	maxTime, reach int64
	// storedAt is the shard's time when it was appended.
	storedAt int64
	// position counts the bytes that the partition took before it.
	position int64
	place    commitlog.Place
}

func (e extent) end() int64         { return e.base + e.count }
func (e extent) size() int          { return int(e.place.Length) }
func (e extent) endPosition() int64 { return e.position + int64(e.place.Length) }

// gap returns a gap in place of some of the extent's offsets.
func (e extent) gap(from, to int64) extent {
	e.base, e.count, e.maxTime, e.place = from, to-from, -1, commitlog.Place{}
	return e
}

// joinGaps makes one of each run of gaps, in place.
func joinGaps(extents []extent) []extent {
	joined := extents[:0]
	for _, e := range extents {
		if last := len(joined) - 1; last >= 0 && e.size() == 0 && joined[last].size() == 0 && joined[last].end() == e.base {
			e.position = joined[last].position
			joined[last] = e.gap(joined[last].base, e.end())
		} else {
			joined = append(joined, e)
		}
	}
	return joined
}

// encodeExtents writes batches that follow each other, and lets withEach add to each:
//
//	base, position, count x (records, epoch, maxTime, reach, storedAt, size, ...)
//
// maxTime and storedAt are differences from the batch before, and reach from maxTime.
func encodeExtents(w *codec.Writer, extents []extent, withEach func(i int)) {
	w.Int(extents[0].base)
	w.Int(extents[0].position)
	w.Count(len(extents))
	var before extent
	for i, e := range extents {
		w.Int(e.count)
		w.Int(int64(e.epoch))
		w.Int(e.maxTime - before.maxTime)
		w.Int(e.reach - e.maxTime)
		w.Int(e.storedAt - before.storedAt)
		w.Count(e.size())
		withEach(i)
		before = e
	}
}

// maxPresized bounds the room that is made on the word of a count.
const maxPresized = 1024

// decodeExtents appends to a list. withEach reads what was added, and completes the place.
func decodeExtents(r *codec.Reader, extents []extent, withEach func(*commitlog.Place)) []extent {
	before := extent{base: r.Int(), position: r.Int()}
	count := r.Count()
	extents = slices.Grow(extents, min(count, maxPresized))
	for ; count > 0 && r.Err() == nil; count-- {
		e := extent{base: before.end(), position: before.endPosition(), count: r.Int(), epoch: int32(r.Int())}
		e.maxTime = before.maxTime + r.Int()
		e.reach = e.maxTime + r.Int()
		e.storedAt = before.storedAt + r.Int()
		e.place.Length = uint32(r.Uint())
		extents = append(extents, e)
		withEach(&extents[len(extents)-1].place)
		before = e
	}
	return extents
}

// cutRuns splits batches, which are in order, where offsets are missing and at the given length.
func cutRuns(extents []extent, maxLength int) (runs [][]extent) {
	for len(extents) > 0 {
		n := 1
		for n < min(len(extents), maxLength) && extents[n].base == extents[n-1].end() {
			n++
		}
		runs, extents = append(runs, extents[:n]), extents[n:]
	}
	return runs
}
