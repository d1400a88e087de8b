// Package commitlog is a node's one append-only log: the Raft entries of all its shards, and so its
// messages too. It is a chain of segment files and a superblock; docs/storage.md has the format
// and the rules of recovery.
//
// A log is opened and replayed off the loop. After that, appending and syncing belong to the loop,
// which only does the arithmetic of places; checksums and I/O happen off it.
package commitlog

import (
	"errors"
	"fmt"
	"time"

	"tercet/transport"
)

const (
	// eagerFlushBytes of appended records start a flush although nobody has asked for one.
	eagerFlushBytes = 1 << 20
	// superblockDelay leaves time for the write itself, within 50 ms of a sync.
	superblockDelay = 40 * time.Millisecond
)

// A Log is an open commit log. Its methods belong on the loop unless they say otherwise.
//
// Records move from gathering to flushing to durable, so synced <= end. After a failure nothing
// more is written or reported.
type Log struct {
	loop         transport.Loop
	fatal        func(error)
	segmentBytes uint32
	logID        uint64
	identity     Identity
	boot         uint64

	recovery   *recovery // what Open leaves for Replay
	files      *fileCache
	writer     *writer         // belongs to the flush in flight
	superblock *superblockFile // belongs to the update in flight

	end          Position // where the next record goes
	synced       Position
	segmentEmpty bool
	runOpen      bool // the next record continues the last run of gathering
	tail         tail
	bytes        int64

	gathering, flushing batch // flushing has records while a flush is in flight
	flushErr            error
	appendedCount       uint64
	durableCount        uint64
	waiters             []waiter
	advanceQueued       bool
	// Bound once, as every flush needs them.
	advanceFn, flushFn, flushedFn func()

	checkpoint      uint64
	superblockStale bool
	superblockTimer transport.Timer // nil unless an update is due
	superblockBusy  bool

	closing  bool
	onClosed func() // set once Close has only the superblock left to do
	failed   bool
}

// A waiter is a Sync that waits until count records are durable.
type waiter struct {
	count uint64
	done  func()
}

// Identity is the stored identity. It may be called anywhere.
func (l *Log) Identity() Identity { return l.identity }

// ID tells this log from every other, for its whole life. It may be called anywhere.
func (l *Log) ID() uint64 { return l.logID }

// Boot rises with every Replay, and is valid after it. It may be called anywhere.
func (l *Log) Boot() uint64 { return l.boot }

// Bytes is the size of the records, headers included, replayed and appended since Open.
func (l *Log) Bytes() int64 { return l.bytes }

// Append adds the record and returns the place of its body, which must never change again. Only
// [Log.Sync] says when it is durable. The caller bounds what it appends while a Sync is unanswered.
func (l *Log) Append(record Record) Place {
	if record.Kind == 0 || record.Kind >= firstOwnKind || len(record.Body) > MaxBodyBytes {
		panic(fmt.Sprintf("commitlog: cannot append kind %d with %d bytes", record.Kind, len(record.Body)))
	}
	if l.writer == nil {
		panic("commitlog: Append before Replay")
	}
	size := RecordOverhead + uint32(len(record.Body))
	if l.end.Offset+size > l.segmentBytes && !l.segmentEmpty {
		l.end, l.runOpen = Position{Segment: l.end.Segment + 1, Offset: segmentHeaderBytes}, false
	}
	b := &l.gathering
	if !l.runOpen {
		b.runs = append(b.runs, run{start: l.end})
	}
	b.runs[len(b.runs)-1].count++
	b.records = append(b.records, record)
	b.bytes += int(size)

	place := bodyPlace(l.end, record)
	l.end.Offset += size
	l.runOpen, l.segmentEmpty = true, false
	l.appendedCount++
	l.bytes += int64(size)
	l.tail.add(place.start(), record.Body)
	l.tail.trim(l.synced)
	if b.bytes >= eagerFlushBytes {
		l.queueAdvance()
	}
	return place
}

// Mark returns a position that lies after every record so far and before every later one. Once a
// Sync that follows it is done, [Log.Replay] can start there.
func (l *Log) Mark() Position {
	l.end.Offset, l.runOpen = alignUp(l.end.Offset), false
	return l.end
}

// Sync calls done once everything appended so far is durable: in the order of the calls, and never
// before it returns. After Close or a failure it never does.
func (l *Log) Sync(done func()) {
	if l.closing || l.failed {
		return
	}
	l.waiters = append(l.waiters, waiter{count: l.appendedCount, done: done})
	l.queueAdvance()
}

// Cached returns the bytes at the place, if they lie in a recent body. They are shared and must not
// be changed. A body stays at least until it is durable, so a miss can always be read from disk.
func (l *Log) Cached(place Place) ([]byte, bool) { return l.tail.find(place) }

func (l *Log) queueAdvance() {
	if !l.advanceQueued {
		l.advanceQueued = true
		l.loop.Later(l.advanceFn)
	}
}

// advance runs at the end of a turn, so that the turn's records share a flush.
func (l *Log) advance() {
	l.advanceQueued = false
	l.release()
	if l.failed || len(l.flushing.records) > 0 || !l.flushWanted() {
		return
	}
	l.Mark()
	l.gathering, l.flushing = l.flushing, l.gathering
	l.loop.Offload(l.flushFn, l.flushedFn)
}

func (l *Log) flushWanted() bool {
	if len(l.waiters) > 0 && l.waiters[len(l.waiters)-1].count > l.durableCount {
		return true
	}
	return l.gathering.bytes >= eagerFlushBytes && !l.closing
}

// flush runs off the loop.
func (l *Log) flush() { l.flushErr = l.writer.flush(&l.flushing) }

func (l *Log) flushed() {
	if l.flushErr != nil {
		l.fail(l.flushErr)
		return
	}
	l.synced = l.writer.end
	l.durableCount += uint64(len(l.flushing.records))
	l.flushing.reset()
	l.tail.trim(l.synced)
	l.queueSuperblock()
	l.release()
	if l.flushWanted() {
		l.queueAdvance()
	}
}

// release answers the waiters whose records are durable. Those that they add wait for advance.
func (l *Log) release() {
	released := 0
	for limit := len(l.waiters); released < limit && !l.failed; released++ {
		w := l.waiters[released]
		if w.count > l.durableCount {
			break
		}
		w.done()
	}
	if released > 0 {
		left := copy(l.waiters, l.waiters[released:])
		clear(l.waiters[left:])
		l.waiters = l.waiters[:left]
	}
}

// fail stops the log for good. After a failed sync the kernel may have dropped the pages, and a
// second sync would succeed without them.
func (l *Log) fail(err error) {
	if !l.failed {
		l.failed = true
		l.fatal(fmt.Errorf("cannot write the commit log: %w", err))
	}
}

// Checkpoint is the highest checkpoint that the index is known to have held. Before Replay it is
// called off the loop.
func (l *Log) Checkpoint() uint64 { return l.checkpoint }

// NoteCheckpoint records that the index durably holds the checkpoint with this number.
func (l *Log) NoteCheckpoint(number uint64) {
	l.checkpoint = number
	l.queueSuperblock()
}

func (l *Log) queueSuperblock() {
	l.superblockStale = true
	if l.superblockTimer == nil && !l.superblockBusy && !l.closing {
		l.superblockTimer = l.loop.After(superblockDelay, l.updateSuperblock)
	}
}

// updateSuperblock runs beside the flushes, so that no Sync waits for it.
func (l *Log) updateSuperblock() {
	l.superblockTimer = nil
	if l.failed {
		return
	}
	l.superblockStale, l.superblockBusy = false, true
	synced, checkpoint := l.synced, l.checkpoint
	var err error
	l.loop.Offload(func() { err = l.superblock.write(synced, checkpoint) }, func() {
		l.superblockBusy = false
		switch {
		case err != nil:
			l.fail(err)
		case l.onClosed != nil:
			l.closeFiles()
		case l.superblockStale:
			l.queueSuperblock()
		}
	})
}

// Close syncs what was appended, brings the superblock up to date, closes the files and calls done.
// Reads that start later fail with fs.ErrClosed.
func (l *Log) Close(done func()) {
	l.Sync(func() {
		l.onClosed = done
		if l.superblockTimer != nil {
			l.superblockTimer.Stop()
		}
		if !l.superblockBusy {
			l.closeFiles()
		}
	})
	l.closing = true
}

func (l *Log) closeFiles() {
	if l.failed {
		return
	}
	synced, checkpoint := l.synced, l.checkpoint
	var err error
	l.loop.Offload(func() {
		l.files.close()
		if l.writer == nil {
			return
		}
		// Both copies, so that either alone vouches for the whole log.
		if err = l.superblock.write(synced, checkpoint); err == nil {
			err = l.superblock.write(synced, checkpoint)
		}
		err = errors.Join(err, l.superblock.file.Close(), l.writer.close())
	}, func() {
		if err != nil {
			l.fail(err)
			return
		}
		l.onClosed()
	})
}
