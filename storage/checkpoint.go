package storage

import (
	"encoding/binary"
	"errors"
	"fmt"

	"tercet/storage/codec"
	"tercet/storage/commitlog"
	"tercet/storage/index"
)

// ErrIndexDamaged reports an index that has lost keys, or is not the log's own.
var ErrIndexDamaged = errors.New("the index is damaged")

// ErrIndexForeign is the [ErrIndexDamaged] of an index that says nothing about this log.
var ErrIndexForeign = fmt.Errorf("%w: it belongs to another commit log", ErrIndexDamaged)

// Pebble can take damage for a torn write, and open without its newest batches or its older
// tables. So each checkpoint leaves a key of its own, and the run of them is checked on open.
//
//	00 'a'                         version, log id                    written once, with checkpoint 1
//	00 'c' number (8, big-endian)  version, oldest, segment, offset   the newest keptCheckpoints
const (
	anchorKey        = "\x00a"
	checkpointPrefix = "\x00c"
	indexVersion     = 1
	keptCheckpoints  = 4096
)

// A checkpoint says that the index describes the log up to position. The first, number 1, describes
// the empty log.
type checkpoint struct {
	number uint64
	// oldest is the lowest number whose key the index still holds.
	oldest   uint64
	position commitlog.Position
}

func checkpointKey(number uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte(checkpointPrefix), number)
}

// advance returns the checkpoint after c, and adds its changes to the batch.
func (c checkpoint) advance(position commitlog.Position, batch *index.Batch) checkpoint {
	next := checkpoint{number: c.number + 1, oldest: c.oldest, position: position}
	for ; next.number-next.oldest >= keptCheckpoints; next.oldest++ {
		batch.Delete(checkpointKey(next.oldest))
	}
	var value codec.Writer
	value.Byte(indexVersion)
	value.Uint(next.oldest)
	value.Uint(position.Segment)
	value.Uint(uint64(position.Offset))
	batch.Set(checkpointKey(next.number), value.Buf)
	return next
}

func decodeCheckpoint(key, value []byte) (checkpoint, error) {
	if len(key) != len(checkpointPrefix)+8 {
		return checkpoint{}, codec.ErrMalformed
	}
	r := codec.NewReader(value)
	r.Version(indexVersion)
	c := checkpoint{
		number:   binary.BigEndian.Uint64(key[len(checkpointPrefix):]),
		oldest:   r.Uint(),
		position: commitlog.Position{Segment: r.Uint(), Offset: uint32(r.Uint())},
	}
	return c, r.Finish()
}

func isEmpty(store index.Store) (bool, error) {
	empty := true
	err := store.Scan(nil, nil, func(_, _ []byte) bool {
		empty = false
		return false
	})
	if err != nil {
		return false, fmt.Errorf("cannot read the index: %w", err)
	}
	return empty, nil
}

// initIndex ties an empty index to a new log. It comes before the log's first record, so a log with
// records always knows that it has an index.
func initIndex(store index.Store, log *commitlog.Log) (checkpoint, error) {
	var batch index.Batch
	var anchor codec.Writer
	anchor.Byte(indexVersion)
	anchor.Uint(log.ID())
	batch.Set([]byte(anchorKey), anchor.Buf)
	first := checkpoint{oldest: 1}.advance(commitlog.Position{}, &batch)
	if err := store.Commit(&batch); err != nil {
		return checkpoint{}, fmt.Errorf("cannot write the index: %w", err)
	}
	return first, nil
}

// VerifyIndex checks an index as [Open] does, for a log that is only inspected. It returns how much of the log the
// index describes.
func VerifyIndex(store index.Store, log *commitlog.Inspection) (commitlog.Position, error) {
	last, err := verifyIndex(store, log.LogID, log.Checkpoint)
	return last.position, err
}

// verifyIndex returns the newest checkpoint, if the index shows no sign of loss. The log knows of checkpoint known.
func verifyIndex(store index.Store, logID, known uint64) (checkpoint, error) {
	if err := verifyAnchor(store, logID); err != nil {
		return checkpoint{}, err
	}
	var last checkpoint
	var count, lowest uint64
	err := scanPrefix(store, checkpointPrefix, func(key, value []byte) (err error) {
		count++
		last, err = decodeCheckpoint(key, value)
		if err == nil && count == 1 {
			lowest = last.number
		}
		return err
	})
	switch {
	case err != nil:
		return checkpoint{}, err
	case last.number < max(known, 1):
		return checkpoint{}, fmt.Errorf(
			"%w: it ends at checkpoint %d, but the commit log knows of checkpoint %d",
			ErrIndexDamaged, last.number, max(known, 1))
	case lowest != last.oldest || count != last.number-last.oldest+1:
		return checkpoint{}, fmt.Errorf(
			"%w: it should hold checkpoints %d to %d, but has %d of them, from %d",
			ErrIndexDamaged, last.oldest, last.number, count, lowest)
	}
	return last, nil
}

func verifyAnchor(store index.Store, want uint64) error {
	var found bool
	var logID uint64
	err := scanPrefix(store, anchorKey, func(_, value []byte) error {
		r := codec.NewReader(value)
		r.Version(indexVersion)
		found, logID = true, r.Uint()
		return r.Finish()
	})
	switch {
	case err != nil:
		return err
	case !found:
		return fmt.Errorf("%w: its oldest key is gone", ErrIndexDamaged)
	case logID != want:
		return ErrIndexForeign
	}
	return nil
}

func scanPrefix(store index.Store, prefix string, visit func(key, value []byte) error) error {
	var visitErr error
	err := store.Scan([]byte(prefix), index.PrefixEnd([]byte(prefix)), func(key, value []byte) bool {
		visitErr = visit(key, value)
		return visitErr == nil
	})
	if err := errors.Join(err, visitErr); err != nil {
		return fmt.Errorf("cannot read the index: %w", err)
	}
	return nil
}
