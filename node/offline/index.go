package offline

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"tercet/storage/codec"
	"tercet/storage/commitlog"
	"tercet/storage/index"
)

var errForeignIndex = errors.New("it belongs to another commit log")

// A frozenIndex is a node's index, opened read-only. Commits succeed and go nowhere.
type frozenIndex struct{ db *pebble.DB }

// unlockedFS leaves Pebble's lock file alone. The data directory's lock stands in for it.
type unlockedFS struct{ vfs.FS }

func (unlockedFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

type quietLogger struct{}

func (quietLogger) Infof(string, ...any)              {}
func (quietLogger) Errorf(string, ...any)             {}
func (quietLogger) Fatalf(format string, args ...any) { panic(fmt.Errorf(format, args...)) }

// catchPanic turns one into an error, since Pebble has some damage end the process.
func catchPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%w: %v", index.ErrCorrupt, cause)
	}
}

func openFrozenIndex(dir string) (_ index.Store, err error) {
	defer catchPanic(&err)
	db, err := pebble.Open(dir, &pebble.Options{
		ReadOnly: true, FS: unlockedFS{vfs.Default}, Logger: quietLogger{}, MaxOpenFiles: 256,
		EventListener: &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) {}},
	})
	if err != nil {
		return nil, err
	}
	return frozenIndex{db}, nil
}

func (frozenIndex) Commit(*index.Batch) error { return nil }

func (f frozenIndex) Close() error { return f.db.Close() }

func (f frozenIndex) Scan(from, to []byte, visit func(key, value []byte) bool) (err error) {
	defer catchPanic(&err)
	keys, err := f.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return err
	}
	for valid := keys.First(); valid; valid = keys.Next() {
		value, err := keys.ValueAndErr()
		if err != nil {
			return errors.Join(err, keys.Close())
		}
		if !visit(keys.Key(), value) {
			break
		}
	}
	return keys.Close()
}

// checkIndex reads every key, and returns the position of the last checkpoint. It applies the rules of
// package storage, which itself cannot open an index without a superblock.
func checkIndex(store index.Store, log *commitlog.Inspection) (position commitlog.Position, _ error) {
	var anchored, foreign bool
	var count, lowest, last, oldest uint64
	var malformed error
	err := store.Scan(nil, nil, func(key, value []byte) bool {
		if key[0] != 0 {
			return true
		}
		r := codec.NewReader(value)
		r.Version(1)
		if string(key) == "\x00a" {
			anchored, foreign = true, r.Uint() != log.LogID
		} else if len(key) == 10 && key[1] == 'c' {
			last, oldest = binary.BigEndian.Uint64(key[2:]), r.Uint()
			position = commitlog.Position{Segment: r.Uint(), Offset: uint32(r.Uint())}
			if count++; count == 1 {
				lowest = last
			}
		}
		malformed = r.Finish()
		return malformed == nil
	})
	switch {
	case foreign:
		return position, errForeignIndex
	case err != nil || malformed != nil:
		return position, errors.Join(err, malformed)
	case !anchored:
		return position, errors.New("it is empty, or has lost its oldest key")
	case last < max(log.Checkpoint, 1):
		return position, fmt.Errorf("it ends at checkpoint %d, but the log knows of checkpoint %d", last, log.Checkpoint)
	case lowest != oldest || count != last-oldest+1:
		return position, fmt.Errorf("it should hold checkpoints %d to %d, but has %d of them", oldest, last, count)
	}
	return position, nil
}
