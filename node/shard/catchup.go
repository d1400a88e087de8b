package shard

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"tercet/storage"
	"tercet/storage/codec"
	"tercet/storage/commitlog"
	"tercet/storage/index"
)

const (
	// A run is read for one follower, and is this many Raft messages long.
	runMessages  = 2
	maxRuns      = 4
	runLifeTicks = 20

	placesPerValue = 256
)

// catchUp holds the old entries that a leader has read back from disk for lagging followers.
type catchUp struct {
	runs    []entryRun
	reading bool
}

type entryRun struct {
	entries    []*pb.Entry // never empty
	expiryTick uint64
}

func (run entryRun) first() uint64 { return run.entries[0].GetIndex() }
func (run entryRun) end() uint64   { return run.first() + uint64(len(run.entries)) }

func (c *catchUp) entry(index uint64) *pb.Entry {
	for _, run := range c.runs {
		if run.first() <= index && index < run.end() {
			return run.entries[index-run.first()]
		}
	}
	return nil
}

// consumed drops the run that ends just before next, now that Raft has sent all of it.
func (c *catchUp) consumed(next uint64) {
	c.runs = slices.DeleteFunc(c.runs, func(run entryRun) bool { return run.end() == next })
}

func (c *catchUp) expire(tick uint64) {
	c.runs = slices.DeleteFunc(c.runs, func(run entryRun) bool { return tick >= run.expiryTick })
}

// prefetch reads applied entries, from the given one on, off the loop.
func (r *Replica) prefetch(first uint64) {
	h, c := r.host, &r.catchUp
	if c.reading {
		return
	}
	c.reading = true
	wanted := placeList{bytesLeft: runMessages * h.ReplicationBytes}
	for i := first; i >= r.log.first && i <= r.applied; i++ {
		if !wanted.add(r.log.window[i-r.log.first].place) {
			break
		}
	}
	var entries []*pb.Entry
	var err error
	h.Loop.Offload(func() {
		if len(wanted.places) == 0 {
			err = wanted.load(h.Store.Index, r.id, first)
		}
		if err == nil {
			entries, err = readEntries(h.Store, r.id, first, wanted.places)
		}
	}, func() {
		c.reading = false
		if r.office == nil || h.stopped {
			return
		}
		if err != nil {
			h.Fatal(fmt.Errorf("reading entry %d of shard %d for a follower: %w", first, r.id, err))
			return
		}
		if len(c.runs) == maxRuns {
			c.runs = slices.Delete(c.runs, 0, 1)
		}
		c.runs = append(c.runs, entryRun{entries: entries, expiryTick: h.ticks + runLifeTicks})
		// A read round is a heartbeat on demand, and the follower's answer makes Raft try again.
		r.reads.mustSend = true
		r.touch()
	})
}

// A placeList gathers the places of consecutive entries, up to a size.
type placeList struct {
	places    []commitlog.Place
	bytesLeft int
}

// add reports whether there is room for more.
func (l *placeList) add(place commitlog.Place) bool {
	l.places = append(l.places, place)
	l.bytesLeft -= int(place.Length) + entryOverheadBytes
	return l.bytesLeft > 0
}

func (l *placeList) load(store index.Store, id ID, first uint64) error {
	var damage error
	end := index.PrefixEnd(shardKey(spaceEntries, id))
	err := store.Scan(entriesKey(id, first), end, func(key, value []byte) bool {
		r := codec.NewReader(value)
		r.Version(formatVersion)
		places := decodePlaces(r)
		if damage = r.Finish(); damage != nil {
			return false
		}
		start := binary.BigEndian.Uint64(key[len(key)-8:]) + 1 - uint64(len(places))
		next := first + uint64(len(l.places))
		if start > next {
			return false
		}
		for _, place := range places[next-start:] {
			if !l.add(place) {
				return false
			}
		}
		return true
	})
	if err == nil && damage == nil && len(l.places) == 0 {
		return errors.New("it is missing from the index")
	}
	return errors.Join(err, damage)
}

// readEntries blocks. The places are those of consecutive entries.
func readEntries(store *storage.Store, id ID, first uint64, places []commitlog.Place) ([]*pb.Entry, error) {
	records, err := store.Log.ReadRecords(places)
	if err != nil {
		return nil, err
	}
	entries := make([]*pb.Entry, len(records))
	for i, record := range records {
		if record.Kind != recordEntry || ID(record.Shard) != id || record.Index != first+uint64(i) {
			return nil, fmt.Errorf("%w: the record at %+v is not entry %d of shard %d",
				commitlog.ErrDamaged, places[i], first+uint64(i), id)
		}
		entries[i] = newEntry(record.Term, record.Index, record.Body)
	}
	return entries, nil
}

// indexEntries adds the places of the newly applied entries to a checkpoint.
func (r *Replica) indexEntries(batch *index.Batch) {
	l := &r.log
	for slots := range slices.Chunk(l.window[l.indexed+1-l.first:r.applied+1-l.first], placesPerValue) {
		l.indexed += uint64(len(slots))
		batch.Set(entriesKey(r.id, l.indexed), versioned(func(w *codec.Writer) { encodePlaces(w, slots) }))
	}
}

func encodePlaces(w *codec.Writer, slots []slot) {
	w.Count(len(slots))
	for _, s := range slots {
		s.place.Encode(w)
	}
}

func decodePlaces(r *codec.Reader) []commitlog.Place {
	places := make([]commitlog.Place, r.Count())
	for i := range places {
		places[i] = commitlog.DecodePlace(r)
	}
	return places
}
