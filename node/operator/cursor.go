package operator

import (
	"encoding/base64"
	"fmt"

	"tercet/node/api"
	"tercet/node/partition"
	"tercet/storage/codec"
)

// A cursor has what a sweep has left to read. It holds no right, and names the shelf only to catch mistakes:
//
//	the first partition's id | count x (from | 1 + how many offsets follow, or 0 for all)
const (
	// maxCursorPartitions keeps a cursor within the limit on a request's headers.
	maxCursorPartitions = 512
	// fromEnd is where a partition goes on whose end could not be asked.
	fromEnd = openEnd - 1
)

// resume gives a sweep its tracks: one for the partition, or else for each. A partition that is new since the
// cursor was made is read from its start.
func (w *sweep) resume(only *int32, cursor string) error {
	first, count := 0, len(w.shelf.partitions)
	if only != nil {
		if err := w.shelf.checkPartition(*only); err != nil {
			return err
		}
		first, count = int(*only), 1
	} else if count > maxCursorPartitions {
		return fmt.Errorf("%w: %v has over %d partitions, so choose one", api.ErrInvalid, w.shelf, maxCursorPartitions)
	}
	for i := range count {
		w.add(first+i, partition.Span{To: openEnd})
	}
	if cursor == "" {
		return nil
	}
	encoded, err := base64.RawURLEncoding.DecodeString(cursor)
	r := codec.NewReader(encoded)
	id, known := r.Uint(), r.Count()
	valid := err == nil && id == uint64(w.shelf.partitions[first].ID) && known <= count
	for i := 0; i < known && valid; i++ {
		span := partition.Span{From: int64(r.Uint()), To: openEnd}
		if length := int64(r.Uint()); length != 0 {
			span.To = span.From + length - 1
		}
		w.tracks[i].unread, valid = span, 0 <= span.From && span.From <= span.To
	}
	if !valid || r.Finish() != nil {
		return fmt.Errorf("%w: the cursor is not from this %s, or that has been made anew", api.ErrInvalid, w.shelf.Kind)
	}
	return nil
}

// cursor says where to go on, and whether there is more there already. With closed, it leaves out whatever is written
// from now on.
func (w *sweep) cursor(closed bool) (cursor string, more bool) {
	var out codec.Writer
	out.Uint(uint64(w.shelf.partitions[w.tracks[0].index].ID))
	out.Count(len(w.tracks))
	for _, t := range w.tracks {
		span := t.unread
		switch {
		case w.newest:
			span = partition.Span{From: min(t.end, fromEnd), To: openEnd}
		case closed:
			span.To = max(span.From, min(span.To, t.end))
		}
		if out.Uint(uint64(span.From)); span.To == openEnd {
			out.Uint(0)
		} else {
			out.Uint(uint64(span.To-span.From) + 1)
		}
		more = more || !w.newest && t.err == nil && t.hasMore()
	}
	return base64.RawURLEncoding.EncodeToString(out.Buf), more
}
