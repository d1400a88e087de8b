package partition

import (
	"errors"
	"fmt"

	"tercet/storage"
	"tercet/storage/batch"
	"tercet/storage/commitlog"
	"tercet/transport"
	"tercet/transport/failpoint"
	"tercet/transport/probe"
)

var (
	// ErrNotCopied is the cause of a [Missing] whose offsets are not in the index.
	ErrNotCopied  = errors.New("this node has no copy")
	errOtherBatch = errors.New("another batch lies in its place")
)

// A Span is the offsets in [From, To).
type Span struct{ From, To int64 }

// Missing names offsets that this node cannot read. It matches [ErrDamaged].
type Missing struct {
	Span
	Cause error
}

func (m *Missing) Error() string {
	return fmt.Sprintf("%v: offsets %d to %d: %v", ErrDamaged, m.From, m.To-1, m.Cause)
}

// Unwrap returns [ErrDamaged] and the cause.
func (m *Missing) Unwrap() []error { return []error{ErrDamaged, m.Cause} }

// A Stored is a batch as it was written, and what the shard assigned to it. The bytes are shared.
type Stored struct {
	BaseOffset int64
	Epoch      int32
	// StoredAt is the shard's time when it was appended.
	StoredAt int64
	Batch    batch.Batch
	// Hidden is set, for a reader of committed records, on a batch that holds none.
	Hidden bool
}

// End is the offset after the batch.
func (s Stored) End() int64 { return s.BaseOffset + s.Batch.Offsets() }

// A Reader reads the partitions of one node. Its callbacks run at once if everything is in memory.
type Reader struct {
	Loop  transport.Loop
	Store *storage.Store
	Probe probe.Probe
	// cleanings counts the calls of NoteCleaning.
	cleanings uint64
}

// NoteCleaning must be called before segments are deleted. A read that fails across the call may have
// followed an old place, and is repeated.
func (r *Reader) NoteCleaning() { r.cleanings++ }

// A Request asks for whole batches, from the one that holds From, up to MaxBytes. With AtLeastOne
// the first is returned whatever its size.
type Request struct {
	Span
	MaxBytes   int
	AtLeastOne bool
}

// A selection gathers the batches that a request asks for.
type selection struct {
	Request
	extents []extent
	bytes   int
}

// add reports whether to go on.
func (s *selection) add(e extent) bool {
	if s.bytes+e.size() > s.MaxBytes && (s.bytes > 0 || !s.AtLeastOne) {
		return false
	}
	if e.size() == 0 {
		e = e.gap(max(e.base, s.From), min(e.end(), max(s.To, s.From+1))) // replicas join their gaps differently
	}
	s.extents, s.bytes = append(s.extents, e), s.bytes+e.size()
	return e.end() < s.To
}

// Read returns the batches up to any that it cannot read. If that is the first, the error is a
// [Missing].
func (r *Reader) Read(p *Partition, request Request, done func(Bundle, error)) {
	r.read(p, request, true, done)
}

// Verify is Read that believes only the disk and the index.
func (r *Reader) Verify(p *Partition, request Request, done func(Bundle, error)) {
	r.read(p, request, false, done)
}

func (r *Reader) read(p *Partition, request Request, useCache bool, done func(Bundle, error)) {
	switch {
	case request.From < p.start || request.From > p.end:
		done(Bundle{}, ErrOffsetOutOfRange)
		return
	case request.From == p.end:
		done(Bundle{}, nil)
		return
	}
	cleanings := r.cleanings
	finish := func(bundle Bundle, err error) {
		switch {
		case err == nil:
			done(bundle, nil)
		case p.dropped:
			done(Bundle{}, ErrAbsent)
		case cleanings != r.cleanings || request.From < p.start:
			r.Probe.Mark(probe.ReadRetried)
			r.read(p, request, useCache, done)
		default:
			done(Bundle{}, err)
		}
	}
	v, wanted := p.view(r.Store.Index), selection{Request: request}
	if !useCache {
		// The last batches are also remembered here, which would hide their loss from the index.
		v.recent = v.recent[firstAfter(v.recent, p.indexed.To):]
	}
	var err error
	locate := func() { err = v.follow(request.From, wanted.add) }
	load := func() {
		if err != nil && wanted.bytes == 0 {
			finish(Bundle{}, err)
			return
		}
		r.load(Bundle{ID: p.id, extents: wanted.extents}, useCache, finish)
	}
	if len(v.recent) > 0 && request.From >= v.recent[0].base {
		locate()
		load()
		return
	}
	r.Loop.Offload(locate, load)
}

// load gives a bundle its bytes: from the log's cache, or else from the disk.
func (r *Reader) load(b Bundle, useCache bool, done func(Bundle, error)) {
	b.batches = make([]batch.Batch, len(b.extents))
	complete := true
	for i, e := range b.extents {
		if useCache && e.size() > 0 {
			b.batches[i], _ = r.Store.Log.Cached(e.place)
		}
		complete = complete && len(b.batches[i]) == e.size()
	}
	if complete {
		done(b, nil)
		return
	}
	var err error
	r.Loop.Offload(func() { err = b.fill(r.Store.Log) }, func() {
		if b.Bytes() > 0 {
			err = nil // damage is reported to the read that starts at it
		}
		done(b, err)
	})
}

// fill reads and verifies the batches that have no bytes yet. It cuts the bundle short at the first
// failure, and names all that fail in a row from there. It blocks.
func (b *Bundle) fill(log *commitlog.Log) error {
	var places []commitlog.Place
	for i, e := range b.extents {
		if len(b.batches[i]) < e.size() {
			places = append(places, e.place)
		}
	}
	bodies, err := log.ReadRanges(places)
	oneByOne := err != nil // to find those that cannot be read
	var missing *Missing
	intact := len(b.extents)
	for i, e := range b.extents {
		if err = nil; len(b.batches[i]) < e.size() {
			if oneByOne {
				bodies, err = log.ReadRanges([]commitlog.Place{e.place})
			}
			if err == nil {
				b.batches[i], bodies = bodies[0], bodies[1:]
				err = e.verify(b.batches[i])
			}
		}
		if err == nil && missing != nil {
			break
		}
		if err != nil && missing == nil {
			missing, intact = &Missing{Span: Span{From: e.base}, Cause: err}, i
		}
		if err != nil {
			missing.To = e.end()
		}
	}
	if b.extents, b.batches = b.extents[:intact], b.batches[:intact]; missing != nil {
		return missing
	}
	return nil
}

func (e extent) verify(b batch.Batch) error {
	if failpoint.Bug("serve-unverified-bytes") {
		return nil
	}
	if err := b.Verify(); err != nil {
		return err
	}
	if b.Offsets() != e.count || b.MaxTimestamp() != e.maxTime {
		return errOtherBatch
	}
	return nil
}
