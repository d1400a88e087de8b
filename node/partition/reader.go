package partition

import (
	"errors"
	"fmt"
	"slices"

	"tercet/storage"
	"tercet/storage/batch"
	"tercet/storage/commitlog"
	"tercet/transport"
)

var errNotIndexed = errors.New("it is missing from the index")

// A Stored is a batch as it was written, and what the shard assigned to it. The bytes are shared.
type Stored struct {
	BaseOffset int64
	Epoch      int32
	Batch      batch.Batch
}

// Found is the answer to a search by time. Offset is -1 if no record is that late.
type Found struct {
	Offset, TimeMillis int64
	Epoch              int32
}

// A Reader reads the partitions of one node. Its callbacks run at once if everything is in memory.
type Reader struct {
	Loop  transport.Loop
	Store *storage.Store
}

// A selection gathers consecutive batches, up to a size.
type selection struct {
	extents    []extent
	room       int
	atLeastOne bool
}

// add reports whether the batch fitted.
func (s *selection) add(e extent) bool {
	s.room -= int(e.place.Length)
	if s.room < 0 && (len(s.extents) > 0 || !s.atLeastOne) {
		return false
	}
	s.extents = append(s.extents, e)
	return true
}

// Read returns whole batches, from the one that holds the offset, up to maxBytes. With atLeastOne
// the first is returned whatever its size.
func (r Reader) Read(p *Partition, offset int64, maxBytes int, atLeastOne bool, done func([]Stored, error)) {
	switch {
	case offset < p.start || offset > p.end:
		done(nil, ErrOffsetOutOfRange)
		return
	case offset == p.end:
		done(nil, nil)
		return
	}
	wanted := selection{room: maxBytes, atLeastOne: atLeastOne}
	if recent := p.recentFrom(offset); recent != nil {
		for _, e := range recent {
			if !wanted.add(e) {
				break
			}
		}
		r.load(p, wanted.extents, done)
		return
	}
	var err error
	r.Loop.Offload(func() {
		if err = scanExtents(r.Store.Index, p.id, offset, wanted.add); err == nil && wanted.room == maxBytes {
			err = errNotIndexed
		}
	}, func() {
		if err != nil {
			done(nil, p.failure(offset, err))
			return
		}
		r.load(p, wanted.extents, done)
	})
}

// load takes each batch from the log's cache, or else from the disk.
func (r Reader) load(p *Partition, extents []extent, done func([]Stored, error)) {
	batches := make([]Stored, len(extents))
	var missing []commitlog.Place
	for i, e := range extents {
		cached, ok := r.Store.Log.Cached(e.place)
		batches[i] = Stored{BaseOffset: e.base, Epoch: e.epoch, Batch: cached}
		if !ok {
			missing = append(missing, e.place)
		}
	}
	if len(missing) == 0 {
		done(batches, nil)
		return
	}
	var intact int
	var err error
	r.Loop.Offload(func() { intact, err = fill(r.Store.Log, batches, missing) }, func() {
		if intact == 0 {
			done(nil, p.failure(extents[0].base, err))
			return
		}
		// Any damage is reported to the read that starts at it.
		done(batches[:intact], nil)
	})
}

// fill reads and verifies the batches that have no bytes yet, which lie at the places. It returns
// how many batches precede the first failure. It blocks.
func fill(log *commitlog.Log, batches []Stored, places []commitlog.Place) (int, error) {
	bodies, err := log.ReadRanges(places)
	oneByOne := err != nil // to find the first that cannot be read
	for i := range batches {
		if batches[i].Batch != nil {
			continue
		}
		if oneByOne {
			bodies, err = log.ReadRanges(places[:1])
			places = places[1:]
		}
		if err == nil {
			batches[i].Batch, bodies = bodies[0], bodies[1:]
			err = batches[i].Batch.Verify()
		}
		if err != nil {
			return i, err
		}
	}
	return len(batches), nil
}

// failure explains a read that went wrong, which is no surprise if the partition has gone since.
func (p *Partition) failure(offset int64, cause error) error {
	if p.dropped {
		return ErrAbsent
	}
	return fmt.Errorf("%w: the batch at offset %d: %w", ErrDamaged, offset, cause)
}

// FindTime returns the first record whose timestamp is at or after millis.
func (r Reader) FindTime(p *Partition, millis int64, done func(Found, error)) {
	none := Found{Offset: -1}
	if millis < 0 || millis > p.maxTime {
		done(none, nil)
		return
	}
	// Recent batches can leave memory during the search, so their answer is noted first.
	var candidate []extent
	if at := slices.IndexFunc(p.recent, func(e extent) bool { return e.maxTime >= millis }); at >= 0 {
		candidate = []extent{p.recent[at]}
	}
	var err error
	r.Loop.Offload(func() {
		var indexed []extent
		if indexed, err = findIndexedTime(r.Store.Index, p.id, millis); indexed != nil {
			candidate = indexed
		} else if err == nil && candidate == nil {
			err = errNotIndexed
		}
	}, func() {
		if err != nil {
			done(none, p.failure(p.start, err))
			return
		}
		r.load(p, candidate, func(batches []Stored, err error) {
			if err != nil {
				done(none, err)
				return
			}
			r.searchBatch(p, batches[0], millis, done)
		})
	})
}

// searchBatch runs off the loop, because it may decompress.
func (r Reader) searchBatch(p *Partition, stored Stored, millis int64, done func(Found, error)) {
	var delta int32
	var timeMillis int64
	var err error
	r.Loop.Offload(func() { delta, timeMillis, err = stored.Batch.FirstAtOrAfter(millis) }, func() {
		if err != nil {
			done(Found{Offset: -1}, p.failure(stored.BaseOffset, err))
			return
		}
		done(Found{Offset: stored.BaseOffset + int64(delta), TimeMillis: timeMillis, Epoch: stored.Epoch}, nil)
	})
}
