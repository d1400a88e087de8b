package partition

import (
	"encoding/binary"
	"errors"
	"slices"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/storage"
	"tercet/storage/batch"
	"tercet/storage/commitlog"
	"tercet/storage/index"
)

// Holdings says which offsets of a partition the index should cover. [TakeCensus] adds those that it
// does not.
type Holdings struct {
	ID      controller.PartitionID
	Indexed Span
	Missing []Span
	// Lost is set if some of those are indexed, but their file is gone or too short.
	Lost bool

	// covered is where the batches that have been seen end.
	covered int64
}

func (h *Holdings) lack(from, to int64) {
	from, to = max(from, h.Indexed.From), min(to, h.Indexed.To)
	switch last := len(h.Missing) - 1; {
	case from >= to:
	case last >= 0 && h.Missing[last].To == from:
		h.Missing[last].To = to
	default:
		h.Missing = append(h.Missing, Span{From: from, To: to})
	}
}

// A SegmentUse says how much of a segment is batches that the index needs.
type SegmentUse struct {
	commitlog.Segment
	LiveBytes int64
}

func scanAllRuns(store index.Store, visit func(controller.PartitionID, []extent) bool) error {
	return scanRuns(store, []byte{shard.SpaceBatches}, []byte{shard.SpaceBatches + 1}, func(key []byte, run []extent) bool {
		return visit(controller.PartitionID(binary.BigEndian.Uint64(key[1:])), run)
	})
}

// TakeCensus reads the whole index, and no batch. The batches of a partition that is not listed all
// count as live. It blocks.
func TakeCensus(store *storage.Store, expected []Holdings) ([]SegmentUse, error) {
	segments, err := store.Log.Segments()
	if err != nil {
		return nil, err
	}
	uses, useOf := make([]SegmentUse, len(segments)), make(map[uint64]*SegmentUse, len(segments))
	for i, segment := range segments {
		uses[i].Segment, useOf[segment.Number] = segment, &uses[i]
	}
	holdingsOf := make(map[controller.PartitionID]*Holdings, len(expected))
	for i := range expected {
		holdingsOf[expected[i].ID] = &expected[i]
	}
	err = scanAllRuns(store.Index, func(id controller.PartitionID, run []extent) bool {
		h := holdingsOf[id]
		if h == nil {
			h = new(Holdings)
		}
		h.lack(h.covered, run[0].base)
		h.covered = run[len(run)-1].end()
		for _, e := range run {
			switch use := useOf[e.place.Segment]; {
			case e.end() <= h.Indexed.From || e.size() == 0:
			case use != nil && int64(e.place.Offset)+int64(e.size()) <= use.Bytes:
				use.LiveBytes += int64(e.size())
			default:
				h.Lost = h.Lost || e.base < h.Indexed.To
				h.lack(e.base, e.end())
				if use != nil {
					use.LiveBytes += int64(e.size()) // it may have been written since the files were listed
				}
			}
		}
		return true
	})
	for i := range expected {
		expected[i].lack(expected[i].covered, expected[i].Indexed.To)
	}
	return uses, err
}

// A Move is batches of one partition that lie in segments that are to be deleted.
type Move struct {
	ID      controller.PartitionID
	extents []extent
}

// FindMoves lists, by partition, about limit batches that lie in the segments. It blocks.
func FindMoves(store index.Store, segments []uint64, limit int) (moves []*Move, err error) {
	err = scanAllRuns(store, func(id controller.PartitionID, run []extent) bool {
		for _, e := range run {
			if _, found := slices.BinarySearch(segments, e.place.Segment); !found || e.size() == 0 {
				continue
			}
			if len(moves) == 0 || moves[len(moves)-1].ID != id {
				moves = append(moves, &Move{ID: id})
			}
			last := moves[len(moves)-1]
			last.extents = append(last.extents, e)
			limit--
		}
		return limit > 0
	})
	return moves, err
}

// Done reports whether every batch has been taken.
func (m *Move) Done() bool { return len(m.extents) == 0 }

// Take reads about maxBytes of the batches that are within the span, as bundles that are ready to be
// appended. It also returns those that it could not read. It blocks.
func (m *Move) Take(log *commitlog.Log, within Span, maxBytes int) (bundles []Bundle, unreadable []*Missing) {
	m.extents = slices.DeleteFunc(m.extents, func(e extent) bool { return e.end() <= within.From || e.end() > within.To })
	taken := selection{Request: Request{Span: within, MaxBytes: maxBytes, AtLeastOne: true}}
	for i := 0; i < len(m.extents) && taken.add(m.extents[i]); {
		i++
	}
	m.extents = m.extents[len(taken.extents):]
	for _, run := range cutRuns(taken.extents, len(taken.extents)) {
		for len(run) > 0 {
			b := Bundle{ID: m.ID, extents: run, batches: make([]batch.Batch, len(run))}
			missing, failed := errors.AsType[*Missing](b.fill(log))
			if run = run[len(b.extents):]; failed {
				unreadable, run = append(unreadable, missing), run[firstAfter(run, missing.To):]
			}
			if len(b.extents) == 0 {
				continue
			}
			if decoded, err := b.sealed(); err == nil {
				bundles = append(bundles, decoded)
			}
		}
	}
	return bundles, unreadable
}
