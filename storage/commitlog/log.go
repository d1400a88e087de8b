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
	"tercet/transport/failpoint"
)

const (
	// eagerFlushBytes of appended records start a flush although nobody has asked for one.
	eagerFlushBytes = 1 << 20
	// superblockDelay leaves time for the write itself, within 50 ms of a sync.
	superblockDelay = 40 * time.Millisecond
	// asyncSyncDelay likewise keeps an asynchronous flush within 100 ms of its sync.
	asyncSyncDelay = 80 * time.Millisecond
)

// A Log is an open commit log. Its methods belong on the loop unless they say otherwise.
//
// Records move from gathering to flushing to written to durable, so synced <= written <= end. After
// a failure nothing more is written or reported.
type Log struct {
	loop         transport.Loop
	fatal        func(error)
	segmentBytes uint32
	logID        uint64
	identity     Identity
	boot         uint64
	async        bool

	acceptLoss      bool
	nextIncarnation uint32
	loss            error

	recovery   *recovery // what Open leaves for Replay
	files      *fileCache
	writer     *writer         // belongs to the flush in flight
	superblock *superblockFile // belongs to the update in flight
	upgraded   uint32          // flagUpgraded, once it has been asked for

	end             Position // where the next record goes
	written, synced Position
	segmentEmpty    bool
	rollWanted      bool
	runOpen         bool // the next record continues the last run of gathering
	tail            tail
	bytes           int64

	gathering, flushing   batch
	flushBusy, flushSyncs bool
	flushStarted          time.Duration
	flushErr              error
	afterFlush            func()
	// These count records. The first mustSyncCount are wanted on the disk.
	appendedCount, writtenCount, durableCount, mustSyncCount uint64
	syncTimer                                                transport.Timer // nil unless written records wait for their sync
	waiters                                                  []waiter
	advanceQueued                                            bool
	// Bound once, as every flush needs them.
	advanceFn, flushFn, flushedFn func()

	checkpoint      uint64
	superblockStale bool
	superblockTimer transport.Timer // nil unless an update is due
	superblockBusy  bool
	onDistrusted    func()

	closing  bool
	onClosed func() // set once Close has only the superblock left to do
	failed   bool
}

// A waiter waits until count records are written, or durable.
type waiter struct {
	count   uint64
	durable bool
	done    func()
}

// Identity is the stored identity. It may be called anywhere.
func (l *Log) Identity() Identity { return l.identity }

// ID tells this log from every other, for its whole life. It may be called anywhere.
func (l *Log) ID() uint64 { return l.logID }

// Boot rises with every Replay, and is valid after it. It may be called anywhere.
func (l *Log) Boot() uint64 { return l.boot }

// Bytes is the size of the records, headers included, replayed and appended since Open.
func (l *Log) Bytes() int64 { return l.bytes }

// WrittenBytes is the part of Bytes that has been given to the disk.
func (l *Log) WrittenBytes() int64 { return l.bytes - int64(l.gathering.bytes+l.flushing.bytes) }

// NewestBytes is how much of the newest segment is used.
func (l *Log) NewestBytes() int64 { return int64(l.end.Offset) }

// Append adds the record and returns the place of its body, which must never change again. Only
// [Log.Sync] says when it is durable. The caller bounds what it appends while a Sync is unanswered.
func (l *Log) Append(record Record) Place {
	bodyBytes := record.bodyBytes()
	if record.Kind == 0 || record.Kind >= firstOwnKind || bodyBytes > MaxBodyBytes {
		panic(fmt.Sprintf("commitlog: cannot append kind %d with %d bytes", record.Kind, bodyBytes))
	}
	if l.writer == nil {
		panic("commitlog: Append before Replay")
	}
	size := RecordOverhead + uint32(bodyBytes)
	if l.end.Offset+size > l.segmentBytes && !l.segmentEmpty || l.rollWanted {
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
	l.runOpen, l.segmentEmpty, l.rollWanted = true, false, false
	l.appendedCount++
	l.bytes += int64(size)
	if !record.copied {
		l.tail.add(place.start(), record.Body, record.More...)
		l.tail.trim(l.written)
	}
	if b.bytes >= eagerFlushBytes {
		l.queueAdvance()
	}
	return place
}

// AppendCopy adds a body that is only ever read by its place, once it is durable. Replay skips it,
// and it does not push newer bodies out of memory.
func (l *Log) AppendCopy(record Record) Place {
	record.copied = true
	return l.Append(record)
}

// Roll makes the next record start a segment.
func (l *Log) Roll() { l.rollWanted = true }

// Stalled reports whether one flush has been with the disk for this long.
func (l *Log) Stalled(limit time.Duration) bool {
	return l.flushBusy && l.loop.Uptime()-l.flushStarted >= limit
}

// Busy reports whether a flush is under way, so that a record which is appended now would wait for the next.
func (l *Log) Busy() bool { return l.flushBusy }

// AfterFlush calls fn when the flush that is under way ends, in time for the next. It replaces an earlier fn.
func (l *Log) AfterFlush(fn func()) { l.afterFlush = fn }

// Mark returns a position that lies after every record so far and before every later one. Once a
// Sync that follows it is done, [Log.Replay] can start there.
func (l *Log) Mark() Position {
	l.end.Offset, l.runOpen = alignUp(l.end.Offset), false
	return l.end
}

// Sync calls done once everything appended so far is durable: in the order of the calls, and never
// before it returns. After Close or a failure it never does.
func (l *Log) Sync(done func()) { l.wait(true, done) }

// Flush is Sync, except that with [Options.Async] it waits only for the write. Calls of the two are
// answered in one order.
func (l *Log) Flush(done func()) {
	l.wait(!l.async && !failpoint.Bug("acknowledge-before-fsync"), done)
}

func (l *Log) wait(durable bool, done func()) {
	if l.closing || l.failed {
		return
	}
	if durable {
		l.mustSyncCount = l.appendedCount
	}
	l.waiters = append(l.waiters, waiter{count: l.appendedCount, durable: durable, done: done})
	l.queueAdvance()
}

// Cached returns the bytes at the place, if they lie in a recent body. They are shared and must not
// be changed. A body stays at least until it is written, so a miss can always be read from disk.
func (l *Log) Cached(place Place) ([]byte, bool) {
	l.tail.noteReach(int64(l.end.Segment-place.Segment)*int64(l.segmentBytes)+int64(l.end.Offset)-int64(place.Offset), place.Length)
	return l.tail.find(place)
}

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
	if l.failed || l.flushBusy || !l.flushWanted() {
		return
	}
	l.Mark()
	l.gathering, l.flushing = l.flushing, l.gathering
	l.writer.wantedInCache = l.tail.outrun()
	l.flushBusy, l.flushStarted = true, l.loop.Uptime()
	l.flushSyncs = l.mustSyncCount > l.durableCount || !l.async && !failpoint.Bug("acknowledge-before-fsync")
	l.loop.Offload(l.flushFn, l.flushedFn)
}

func (l *Log) flushWanted() bool {
	if l.mustSyncCount > l.durableCount || len(l.waiters) > 0 && l.waiters[len(l.waiters)-1].count > l.writtenCount {
		return true
	}
	return l.gathering.bytes >= eagerFlushBytes && !l.closing
}

// flush runs off the loop.
func (l *Log) flush() { l.flushErr = l.writer.flush(&l.flushing, l.flushSyncs) }

func (l *Log) flushed() {
	if l.flushErr != nil {
		l.fail(l.flushErr)
		return
	}
	l.flushBusy, l.written = false, l.writer.end
	l.writtenCount += uint64(len(l.flushing.records))
	// No reader can have begun on this flush.
	l.tail.noteReach(int64(min(l.flushing.bytes+l.gathering.bytes, l.tail.limit)), 0)
	l.flushing.reset()
	l.tail.trim(l.written)
	if l.writer.synced == l.written.Offset {
		l.synced, l.durableCount = l.written, l.writtenCount
		l.queueSuperblock()
	} else if l.syncTimer == nil {
		l.syncTimer = l.loop.After(asyncSyncDelay, func() {
			l.syncTimer = nil
			l.Sync(func() {})
		})
	}
	if fn := l.afterFlush; fn != nil {
		l.afterFlush = nil
		fn()
	}
	l.release()
	if l.flushWanted() {
		l.queueAdvance()
	}
}

// release answers the waiters whose wait is over. Those that they add wait for advance.
func (l *Log) release() {
	released := 0
	for limit := len(l.waiters); released < limit && !l.failed; released++ {
		w := l.waiters[released]
		if w.count > l.writtenCount || w.durable && w.count > l.durableCount {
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

// Distrust has the next Replay report [ErrUnsynced], and calls done once that is durable. The caller must
// then end the process without Close.
func (l *Log) Distrust(done func()) {
	l.onDistrusted = done
	l.queueSuperblock()
}

// NoteUpgrade keeps the first release from opening the log again.
func (l *Log) NoteUpgrade() {
	l.upgraded = flagUpgraded
	l.queueSuperblock()
}

// updateSuperblock runs beside the flushes, so that no Sync waits for it.
func (l *Log) updateSuperblock() {
	l.superblockTimer = nil
	if l.failed {
		return
	}
	l.superblockStale, l.superblockBusy = false, true
	synced, checkpoint := l.synced, l.checkpoint
	l.superblock.stored.Flags |= l.upgraded
	distrusted := l.onDistrusted
	if distrusted != nil {
		l.superblock.stored.Flags |= flagUnsynced
	}
	var err error
	l.loop.Offload(func() { err = l.superblock.write(synced, checkpoint) }, func() {
		l.superblockBusy = false
		switch {
		case err != nil:
			l.fail(err)
		case distrusted != nil:
			distrusted()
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
	synced, checkpoint, upgraded := l.synced, l.checkpoint, l.upgraded
	var err error
	l.loop.Offload(func() {
		l.files.close()
		if l.writer == nil {
			return
		}
		l.superblock.stored.Flags = l.superblock.stored.Flags&^flagUnsynced | upgraded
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
