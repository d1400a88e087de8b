// Package storage joins a node's commit log to its index. A checkpoint in the index describes the
// state at one position of the log, and recovery replays the log from there.
//
// Index keys that start with byte 0 belong to this package; the rest are the caller's.
package storage

import (
	"errors"
	"fmt"

	"tercet/storage/commitlog"
	"tercet/storage/disk"
	"tercet/storage/index"
	"tercet/transport"
	"tercet/transport/failpoint"
)

// Options configures [Open].
type Options struct {
	Loop  transport.Loop
	Dir   disk.Dir
	Index index.Store
	// Fresh is stored if the directory is new.
	Fresh commitlog.Identity
	// These are as in [commitlog.Options].
	AcceptLoss, Async       bool
	SegmentBytes, TailBytes int
	// Fatal is called on the loop if the log or the index cannot be written.
	Fatal func(error)
}

// A Store is a log and the index that belongs to it. Its methods belong on the loop unless they
// say otherwise.
type Store struct {
	Log   *commitlog.Log
	Index index.Store

	loop  transport.Loop
	fatal func(error)

	last          checkpoint // the newest that is durable
	markedBytes   int64      // the log's Bytes at the last call of Checkpoint
	checkpointing bool
	onClosed      func() // set by Close
}

// Open opens the log and checks that the index is its own, and whole. It blocks, and does not use
// the loop. If it fails, the index is still the caller's to close.
func Open(options Options) (*Store, error) {
	indexEmpty, err := isEmpty(options.Index)
	if err != nil {
		return nil, err
	}
	log, err := commitlog.Open(commitlog.Options{
		Loop:         options.Loop,
		Dir:          options.Dir,
		Fresh:        options.Fresh,
		MustExist:    !indexEmpty,
		AcceptLoss:   options.AcceptLoss,
		Async:        options.Async,
		SegmentBytes: options.SegmentBytes,
		TailBytes:    options.TailBytes,
		Fatal:        options.Fatal,
	})
	if errors.Is(err, commitlog.ErrNoLog) {
		return nil, fmt.Errorf("%w: the index is there, but its commit log is missing", commitlog.ErrDamaged)
	}
	if err != nil {
		return nil, err
	}
	s := &Store{Log: log, Index: options.Index, loop: options.Loop, fatal: options.Fatal}
	switch {
	case !indexEmpty:
		s.last, err = verifyIndex(s.Index, log.ID(), log.Checkpoint())
	case log.Checkpoint() > 0:
		err = fmt.Errorf("%w: the commit log is there, but its index is missing or empty", ErrIndexDamaged)
	default:
		s.last, err = initIndex(s.Index, log)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Replay visits, in order, the records appended after the last checkpoint; the visitor may keep
// their bodies. It then makes them durable and readies the log for appending. It blocks, does not
// use the loop, and is called once.
func (s *Store) Replay(visit func(commitlog.Record, commitlog.Place) error) error {
	return s.Log.Replay(s.last.position, s.last.number, visit)
}

// BytesSinceCheckpoint is how much was appended or replayed since the last call of Checkpoint.
func (s *Store) BytesSinceCheckpoint() int { return int(s.Log.Bytes() - s.markedBytes) }

// FirstNeededSegment is where a replay would start, after the last checkpoint that is durable.
func (s *Store) FirstNeededSegment() uint64 { return s.last.position.Segment }

// Checkpoint stores the batch, which describes the state as of the log's end at this call, once the
// log is durable up to there. The batch is the store's from now on. The caller waits for done
// before it takes another. After Close it does nothing.
func (s *Store) Checkpoint(batch *index.Batch, done func()) {
	if s.onClosed != nil {
		return
	}
	if s.checkpointing {
		panic("storage: Checkpoint called while one is in progress")
	}
	s.checkpointing, s.markedBytes = true, s.Log.Bytes()
	next := s.last.advance(s.Log.Mark(), batch)
	sync := s.Log.Sync
	if failpoint.Bug("checkpoint-before-sync") {
		sync = s.loop.Later
	}
	sync(func() {
		s.offload("write a checkpoint", func() error {
			failpoint.Crash("checkpoint-synced")
			defer failpoint.Crash("checkpoint-committed")
			return s.Index.Commit(batch)
		}, func() {
			s.last, s.checkpointing = next, false
			s.Log.NoteCheckpoint(next.number)
			if s.onClosed != nil {
				s.close()
			}
			done()
		})
	})
}

// Close waits for a checkpoint in progress, syncs and closes the log, closes the index, and calls
// done. It is called once.
func (s *Store) Close(done func()) {
	s.onClosed = done
	if !s.checkpointing {
		s.close()
	}
}

func (s *Store) close() {
	s.Log.Close(func() { s.offload("close the index", s.Index.Close, s.onClosed) })
}

// offload runs work off the loop, and then done unless work has failed.
func (s *Store) offload(purpose string, work func() error, done func()) {
	var err error
	s.loop.Offload(func() { err = work() }, func() {
		if err != nil {
			s.fatal(fmt.Errorf("cannot %s: %w", purpose, err))
			return
		}
		done()
	})
}
