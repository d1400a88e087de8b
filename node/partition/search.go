package partition

import (
	"errors"
	"math"

	"tercet/storage"
)

// Found is the answer to a search by time. Offset is -1 if no record is that late.
type Found struct {
	Offset, TimeMillis int64
	Epoch              int32
}

var notFound = Found{Offset: -1}

// FindTime returns the first record whose timestamp is at or after millis.
func (r *Reader) FindTime(p *Partition, millis int64, done func(Found, error)) {
	if millis < 0 || millis > p.maxTime {
		done(notFound, nil)
		return
	}
	r.findTimeFrom(p, p.start, millis, done)
}

func (r *Reader) findTimeFrom(p *Partition, from, millis int64, done func(Found, error)) {
	v := p.view(r.Store.Index)
	var offset int64
	var err error
	r.Loop.Offload(func() { offset, err = v.findTime(from, millis) }, func() {
		switch {
		case p.dropped:
			done(notFound, ErrAbsent)
		case p.start > from:
			r.findTimeFrom(p, p.start, millis, done)
		case err != nil || offset < 0:
			done(notFound, err)
		default:
			r.searchBatch(p, max(offset, from), millis, done)
		}
	})
}

// findTime returns the base of the first batch, from the offset on, with so late a record, or -1.
// Reach never falls, so bisection finds a batch before which none can be. It blocks.
func (v view) findTime(low, millis int64) (int64, error) {
	for high := v.end; low < high; {
		middle, probed := low+(high-low)/2, extent{reach: math.MaxInt64}
		if err := v.walk(middle, func(e extent) bool { probed = e; return false }); err != nil {
			return -1, err
		}
		if probed.reach >= millis {
			high = middle
		} else {
			low = probed.end()
		}
	}
	found := int64(-1)
	err := v.follow(low, func(e extent) bool {
		if e.maxTime >= millis && e.size() > 0 {
			found = e.base
		}
		return found < 0
	})
	return found, err
}

// searchBatch looks off the loop, because it may decompress.
func (r *Reader) searchBatch(p *Partition, from, millis int64, done func(Found, error)) {
	r.Read(p, Request{Span: Span{From: from, To: from + 1}, AtLeastOne: true}, func(b Bundle, err error) {
		if errors.Is(err, ErrOffsetOutOfRange) {
			r.findTimeFrom(p, p.start, millis, done)
			return
		}
		if err != nil {
			done(notFound, err)
			return
		}
		e := b.extents[0]
		if e.size() == 0 { // it has been compacted away since
			r.findTimeFrom(p, e.end(), millis, done)
			return
		}
		var delta int32
		var timeMillis int64
		r.Loop.Offload(func() { delta, timeMillis, err = b.batches[0].FirstAtOrAfter(millis, int32(from-e.base)) }, func() {
			switch {
			case err != nil:
				done(notFound, &Missing{Span: b.Span(), Cause: err})
			case delta < 0: // its late records have been deleted
				r.findTimeFrom(p, e.end(), millis, done)
			default:
				done(Found{Offset: e.base + int64(delta), TimeMillis: timeMillis, Epoch: e.epoch}, nil)
			}
		})
	})
}

// FindLatest returns the first record with the latest timestamp.
func (r *Reader) FindLatest(p *Partition, done func(Found, error)) {
	r.FindTime(p, p.maxTime, func(found Found, err error) {
		if err != nil || found.Offset >= 0 || p.start == 0 && p.plan == (Plan{}) {
			done(found, err)
			return
		}
		// The latest record of all has been deleted.
		kept := Partition{id: p.id, start: p.start, end: p.end, recent: p.recent, distrusted: p.distrusted}
		var latest int64
		r.Loop.Offload(func() { latest, err = kept.latestTime(r.Store) }, func() {
			if err != nil {
				done(notFound, err)
				return
			}
			r.FindTime(p, latest, done)
		})
	})
}

// latestTime reads the partition's whole index, and its first batch if that is deleted in part. It blocks.
func (p *Partition) latestTime(store *storage.Store) (latest int64, err error) {
	latest, cut := -1, false
	err = p.view(store.Index).follow(p.start, func(e extent) bool {
		if e.base >= p.start {
			latest = max(latest, e.maxTime)
		}
		cut = cut || e.base < p.start && e.size() > 0
		return true
	})
	if err != nil || !cut {
		return latest, err
	}
	first, err := p.Export(store, p.start)
	if err != nil {
		return -1, err
	}
	if first.extents[0].size() == 0 { // it has been compacted away since
		return latest, nil
	}
	inFirst, err := first.batches[0].LatestFrom(int32(p.start - first.extents[0].base))
	return max(latest, inFirst), err
}
