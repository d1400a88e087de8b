package offline

import (
	"errors"
	"fmt"
	"io"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"tercet/storage"
	"tercet/storage/commitlog"
	"tercet/storage/index"
)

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

// checkIndex returns the position of the last checkpoint. Unlike a node that starts, it also reads every key.
func checkIndex(store index.Store, log *commitlog.Inspection) (commitlog.Position, error) {
	position, err := storage.VerifyIndex(store, log)
	if err != nil {
		return position, err
	}
	return position, store.Scan(nil, nil, func(_, _ []byte) bool { return true })
}
