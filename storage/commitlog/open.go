package commitlog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tercet/storage/disk"
	"tercet/transport"
	"tercet/transport/failpoint"
)

// MaxSegmentBytes keeps every offset in a segment within 32 bits.
const MaxSegmentBytes = 1 << 30

// ErrNoLog reports a directory without a log, when [Options.MustExist] is set.
var ErrNoLog = errors.New("there is no commit log")

// ErrUnsynced is the [Log.Loss] of a log that answered before it synced and was not closed, or was
// distrusted.
var ErrUnsynced = errors.New("the node stopped uncleanly with async flush, or its peers showed that it had lost writes")

// Options configures [Open].
type Options struct {
	Loop transport.Loop
	Dir  disk.Dir
	// Fresh is stored if the directory has no log yet.
	Fresh Identity
	// MustExist refuses to make a new log.
	MustExist bool
	// AcceptLoss makes Replay stop at damage and carry on under Fresh's incarnation: see [Log.Loss].
	AcceptLoss bool
	// Async makes [Log.Flush] answer before the sync.
	Async bool
	// SegmentBytes is the size at which a new segment starts. A larger record gets one to itself.
	SegmentBytes int
	// TailBytes bounds the durable bodies that stay in memory.
	TailBytes int
	// Fatal is called on the loop, once, if a write or a sync fails.
	Fatal func(error)
}

// Open reads the log's superblock, or makes a new log. It blocks, and does not use the loop.
// [Log.Replay] must follow before anything is appended.
func Open(options Options) (*Log, error) {
	if options.SegmentBytes < blockBytes || options.SegmentBytes > MaxSegmentBytes {
		return nil, fmt.Errorf("the segment size is %d bytes, but must be from %d to %d",
			options.SegmentBytes, blockBytes, MaxSegmentBytes)
	}
	if options.TailBytes < 0 {
		return nil, fmt.Errorf("the tail size is %d bytes, but must not be negative", options.TailBytes)
	}
	found, err := survey(options)
	if err != nil {
		return nil, err
	}
	l := &Log{
		loop:            options.Loop,
		fatal:           options.Fatal,
		segmentBytes:    uint32(options.SegmentBytes) &^ (blockBytes - 1),
		async:           options.Async,
		acceptLoss:      options.AcceptLoss,
		nextIncarnation: options.Fresh.Incarnation,
		logID:           found.stored.LogID,
		identity:        found.stored.Identity,
		checkpoint:      found.stored.Checkpoint,
		recovery:        found,
		files:           &fileCache{dir: options.Dir},
		tail:            tail{limit: options.TailBytes},
	}
	l.advanceFn, l.flushFn, l.flushedFn = l.advance, l.flush, l.flushed
	return l, nil
}

// survey lists the directory and reads its superblock, which it makes if the log is new.
func survey(options Options) (*recovery, error) {
	names, err := options.Dir.List()
	if err != nil {
		return nil, err
	}
	r := &recovery{dir: options.Dir}
	for _, name := range names {
		final, draft := strings.CutSuffix(name, draftSuffix)
		number, segment := parseSegmentName(final)
		switch {
		case draft && (segment || final == superblockName):
			r.drafts = append(r.drafts, name)
		case segment:
			r.segments = append(r.segments, number)
		}
	}
	switch {
	case slices.Contains(names, superblockName):
		if r.stored, err = readSuperblock(r.dir); err == nil {
			// The last process may have died before its last rename was durable.
			err = r.dir.Sync()
		}
	case len(r.segments) > 0:
		err = &DamageError{File: superblockName, Cause: errMissing}
	case options.MustExist:
		err = ErrNoLog
	default:
		if err = r.removeDrafts(); err == nil {
			r.stored, err = createSuperblock(r.dir, options.Fresh)
		}
	}
	return r, err
}

// Replay visits, in order, the records after from, which is the zero Position or a [Log.Mark] that
// the index keeps under the number checkpoint. The visitor may keep the bodies. Replay then makes
// those records durable, and starts this boot's segment.
//
// It blocks, does not use the loop, and is called once. Damage that it does not accept leaves the
// files as they were.
func (l *Log) Replay(from Position, checkpoint uint64, visit func(Record, Place) error) error {
	r := l.recovery
	if r == nil {
		panic("commitlog: Replay called twice")
	}
	l.recovery = nil
	end, err := r.replay(from, func(record Record, place Place) error {
		l.bytes += RecordOverhead + int64(place.Length)
		l.tail.add(place.start(), record.Body)
		l.tail.trim(place.start())
		return visit(record, place)
	})
	switch {
	case errors.Is(err, ErrDamaged) && l.acceptLoss:
		l.noteLoss(err)
	case err != nil:
		return err
	case r.stored.Flags&flagUnsynced != 0 && !failpoint.Bug("forget-async-crash"):
		l.noteLoss(ErrUnsynced)
	}
	if err := l.startBoot(r, end, checkpoint); err != nil {
		return fmt.Errorf("cannot write the commit log: %w", err)
	}
	return nil
}

// Loss is why records that were answered for may be gone, or nil. The log then has a new
// incarnation, which has promised nothing, and the caller must take a checkpoint before it appends
// anything that matters. It may be called anywhere after Replay.
func (l *Log) Loss() error { return l.loss }

func (l *Log) noteLoss(cause error) {
	if l.loss == nil && !failpoint.Bug("rejoin-under-old-id") {
		l.identity.Incarnation = l.nextIncarnation
	}
	l.loss = cmp.Or(l.loss, cause)
}

// AcceptLoss is for damage that the caller finds before Replay. It fails unless
// [Options.AcceptLoss] is set.
func (l *Log) AcceptLoss(damage error) error {
	if !l.acceptLoss {
		return damage
	}
	l.noteLoss(damage)
	return nil
}

// startBoot opens a segment whose header fixes end, so that what lies beyond it stays dropped.
func (l *Log) startBoot(r *recovery, end Position, checkpoint uint64) (err error) {
	if err := r.removeDrafts(); err != nil {
		return err
	}
	next := r.stored
	next.Boot++
	// The number after the last one may have gone to a draft that has left no trace.
	next.Claimed = slices.Max(append(r.segments, next.Claimed, next.Synced.Segment, end.Segment)) + 2
	next.Identity, next.Flags = l.identity, next.Flags&flagUpgraded
	if l.async {
		next.Flags |= flagUnsynced
	}
	super, err := openSuperblockFile(r.dir, next)
	if err != nil {
		return err
	}
	w := &writer{dir: r.dir, logID: l.logID, boot: next.Boot, segmentBytes: l.segmentBytes, end: end}
	defer func() {
		if err != nil {
			err = errors.Join(err, super.file.Close(), w.close())
		}
	}()
	if err := super.write(end, checkpoint); err != nil {
		return err
	}
	if err := w.write(Position{Segment: next.Claimed, Offset: blockBytes}, nil); err != nil {
		return err
	}
	if err := w.sync(); err != nil {
		return err
	}
	// Now both copies have this boot's number, and the loss of its segment would be noticed.
	if err := super.write(w.end, checkpoint); err != nil {
		return err
	}
	l.writer, l.superblock, l.boot, l.checkpoint = w, super, next.Boot, checkpoint
	l.end, l.written, l.synced, l.segmentEmpty = w.end, w.end, w.end, true
	return nil
}
