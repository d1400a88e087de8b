package operator

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"tercet/node/api"
	"tercet/node/await"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/lease"
	"tercet/node/partition"
	"tercet/storage/batch"
)

const (
	// sweepTime is how long one request goes on starting reads.
	sweepTime = 5 * time.Second
	// maxSweptBytes bounds what a sweep keeps, unless that is one message.
	maxSweptBytes = 4 << 20
	// A partition's first read is small, since most pages are. Each further one is larger.
	firstReadBytes, maxReadBytes = 64 << 10, 1 << 20
	// maxWindow is the most offsets that a sweep from the end reads in one partition before older ones elsewhere.
	maxWindow = 1 << 16
	// Each read holds a batch or more in memory, and perhaps expanded.
	readsPerSweep, readsPerNode = 4, 8

	// openEnd stands for a partition's end, wherever that is.
	openEnd = math.MaxInt64
)

// A sighting is a record that a sweep has come upon.
type sighting struct {
	api.Place
	millis, storedAt int64
	// rank is storedAt, but never falls within a partition.
	rank int64
	// content may have had its body cut. size is that of the whole.
	content batch.Content
	size    int
	term    uint64
	// holder is the node whose consumer has it, or zero.
	holder int32
	// death is set by a sweep for dead letters.
	death
	// identity is set by a trace.
	identity
}

// keep makes a copy of the content, which is good only during a visit.
func (m *sighting) keep(maxBody int) {
	if m.size <= maxBody {
		m.content = bytes.Clone(m.content)
		return
	}
	record, end := m.content.Record(), maxBody
	for end > max(maxBody-utf8.UTFMax+1, 0) && !utf8.RuneStart(record.Value[end]) { // so that text stays text
		end--
	}
	record.Value = record.Value[:end]
	m.content = record.Content()
}

// A sweep reads a shelf's partitions in turn, and keeps the oldest messages that match, or else the newest. There is
// no index of keys, so it is bounded by time.
type sweep struct {
	*Operator
	shelf          shelf
	limit, maxBody int
	newest         bool
	// match runs off the loop, and admit then on it. Either may be nil.
	match, admit func(*sighting) bool
	deadline     time.Duration
	// notBefore ends a sweep for the newest where it finds batches that were stored earlier.
	notBefore int64

	tracks []*track
	// turns lists the tracks that have more to read, and are not being read.
	turns []*track
	// found is in the order of storage.
	found []sighting
	bytes int
	// overflowed is set once a sweep for the newest has dropped an older match.
	overflowed bool
}

// A track is a sweep's way through one partition.
type track struct {
	index int
	// unread is to be read now. A sweep for the newest then goes back by a window, as far as floor.
	unread        partition.Span
	floor, window int64
	// end is the partition's when it was first read, or else openEnd.
	end       int64
	rank      int64
	readBytes int
	// crowded is set, in a sweep for the oldest, once a message of its own has found no room.
	crowded bool
	err     error
}

func (o *Operator) newSweep(sh shelf, limit, maxBody int) *sweep {
	return &sweep{
		Operator: o, shelf: sh, limit: limit, maxBody: min(cmp.Or(maxBody, controller.MaxBatchBytes), controller.MaxBatchBytes),
		deadline: o.Loop.Uptime() + sweepTime,
	}
}

func (w *sweep) add(index int, span partition.Span) *track {
	t := &track{index: index, unread: span, floor: span.From, end: openEnd, readBytes: firstReadBytes}
	w.tracks = append(w.tracks, t)
	return t
}

// hasMore reports whether the track may have messages that are not among those found.
func (t *track) hasMore() bool { return t.unread.From < min(t.unread.To, t.end) }

// run starts at any track, so that partitions without a leader cannot always use up the time of the same others.
func (w *sweep) run(done func()) {
	first := w.Loop.Rand().IntN(max(len(w.tracks), 1))
	w.turns = slices.DeleteFunc(slices.Concat(w.tracks[first:], w.tracks[:first]), func(t *track) bool { return t.err != nil || !t.hasMore() })
	await.Each(readsPerSweep, func(_ int, finished func()) { w.work(finished) }, done)
}

func (w *sweep) work(finished func()) {
	if len(w.turns) == 0 {
		finished()
		return
	}
	w.messages.enterRead(func() {
		if len(w.turns) == 0 || w.Loop.Uptime() >= w.deadline {
			w.messages.leaveRead()
			finished()
			return
		}
		t := w.turns[0]
		w.turns = w.turns[1:]
		w.read(t, func() {
			if w.messages.leaveRead(); t.err == nil && !t.crowded && t.hasMore() {
				w.turns = append(w.turns, t)
			}
			w.work(finished)
		})
	})
}

func (m *messageState) enterRead(read func()) {
	if m.reads++; m.reads <= readsPerNode {
		read()
	} else {
		m.waitingReads = append(m.waitingReads, read)
	}
}

func (m *messageState) leaveRead() {
	if m.reads--; len(m.waitingReads) > 0 {
		read := m.waitingReads[0]
		m.waitingReads[0], m.waitingReads = nil, m.waitingReads[1:]
		read()
	}
}

// read begins a sweep for the newest by finding both ends.
func (w *sweep) read(t *track, done func()) {
	seeksEnd, maxBytes := w.newest && t.end == openEnd, t.readBytes
	if seeksEnd {
		maxBytes = 0
	}
	w.Broker.Peek(w.shelf.peek(t.index, t.unread, maxBytes), func(peeked broker.Peeked, err error) {
		if w.shelf.heldFor != 0 && errors.Is(err, partition.ErrAbsent) { // the shard has never held a message
			err = nil
		}
		if t.err = err; err != nil {
			done()
			return
		}
		if t.end = min(t.end, peeked.End); seeksEnd {
			if t.floor = peeked.Next; len(peeked.Wanted) > 0 {
				t.floor = peeked.Wanted[0].From
			}
			t.goBack(t.end)
			done()
			return
		}
		if w.newest && len(peeked.Batches) > 0 && peeked.Batches[0].StoredAt < w.notBefore {
			t.floor = max(t.floor, peeked.Batches[0].BaseOffset)
		}
		var found []sighting
		var next int64
		w.Loop.Offload(func() { found, next, err = w.sift(t.index, peeked) }, func() {
			if t.crowded { // by another track's read, so it has gone back to what was dropped
				done()
				return
			}
			t.unread.From, t.readBytes, t.err = next, min(4*t.readBytes, maxReadBytes), err
			if w.collect(t, found); w.newest && err == nil && !t.hasMore() {
				t.goBack(t.unread.To - t.window)
			}
			done()
		})
	})
}

// goBack takes the window that ends at the offset.
func (t *track) goBack(to int64) {
	if to < t.end {
		t.window = min(4*t.window, maxWindow)
	}
	t.unread = partition.Span{From: max(t.floor, to-t.window), To: to}
}

// sift runs off the loop. It stops once it has more than a page.
func (w *sweep) sift(index int, peeked broker.Peeked) (found []sighting, next int64, _ error) {
	kept, most, next := 0, w.limit, peeked.Next
	if w.newest {
		most = api.MaxLimit // the rest of the window must be read anyway
	}
	for _, stored := range peeked.Batches {
		err := stored.Batch.Each(func(delta int32, millis int64, content batch.Content) bool {
			m := sighting{
				Place: api.Place{Partition: int32(index), Offset: stored.BaseOffset + int64(delta)}, millis: millis, storedAt: stored.StoredAt,
				content: content, size: len(content.Value()), term: peeked.Term,
			}
			if m.Offset >= next || !peeked.Wanted.Has(m.Offset) || w.match != nil && !w.match(&m) {
				return m.Offset < next
			}
			if at, held := slices.BinarySearchFunc(peeked.Grants, m.Offset, func(g lease.Grant, offset int64) int { return cmp.Compare(g.Offset, offset) }); held {
				m.holder = peeked.Grants[at].Node
			}
			m.keep(w.maxBody)
			if found, kept = append(found, m), kept+len(m.content); len(found) > most || kept > maxSweptBytes {
				next = m.Offset + 1
			}
			return true
		})
		if err != nil {
			return nil, peeked.Wanted[0].From, err
		}
	}
	return found, next, nil
}

// collect merges what one read has found, and drops what no longer has room.
func (w *sweep) collect(from *track, found []sighting) {
	for _, m := range found {
		if w.admit != nil && !w.admit(&m) {
			continue
		}
		if m.rank = m.storedAt; !w.newest {
			from.rank = max(from.rank, m.storedAt)
			m.rank = from.rank
		}
		w.found, w.bytes = append(w.found, m), w.bytes+len(m.content)
	}
	slices.SortFunc(w.found, func(a, b sighting) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
	})
	for len(w.found) > w.limit || len(w.found) > 1 && w.bytes > maxSweptBytes {
		w.dropOne()
	}
}

func (w *sweep) dropOne() {
	var m sighting
	if last := len(w.found) - 1; w.newest {
		m, w.found[0], w.found = w.found[0], sighting{}, w.found[1:]
	} else {
		m, w.found[last], w.found = w.found[last], sighting{}, w.found[:last]
	}
	w.bytes -= len(m.content)
	at, _ := slices.BinarySearchFunc(w.tracks, int(m.Partition), func(t *track, index int) int { return cmp.Compare(t.index, index) })
	if t := w.tracks[at]; w.newest {
		t.floor, w.overflowed = max(t.floor, m.Offset+1), true // nothing older can have room
	} else {
		t.crowded, t.unread.From = true, min(t.unread.From, m.Offset)
	}
}

// failure names the first partition that could not be read.
func (w *sweep) failure() error {
	for _, t := range w.tracks {
		if t.err != nil {
			return fmt.Errorf("partition %d of %v cannot be read: %w", t.index, w.shelf, t.err)
		}
	}
	return nil
}
