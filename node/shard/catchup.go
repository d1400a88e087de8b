package shard

import (
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"tercet/storage"
	"tercet/storage/commitlog"
	"tercet/transport/probe"
)

const (
	// A run is read for one follower, and is this many Raft messages long.
	runMessages  = 2
	maxRuns      = 4
	runLifeTicks = 20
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

// prefetch reads applied entries, from the given one on, off the loop. If the cleaner or damage has
// taken them, the follower gets a snapshot instead.
func (r *Replica) prefetch(first uint64) {
	h, c, office := r.host, &r.catchUp, r.office
	if c.reading {
		return
	}
	c.reading = true
	var places []commitlog.Place
	for i, room := first, runMessages*h.ReplicationBytes; i <= r.applied && room > 0; i++ {
		place := r.log.window[i-r.log.first].place
		places, room = append(places, place), room-int(place.Length)-entryOverheadBytes
	}
	var entries []*pb.Entry
	var err error
	h.Loop.Offload(func() { entries, err = readEntries(h.Store, r.id, first, places) }, func() {
		c.reading = false
		if r.office == nil || r.office != office || h.stopped {
			return
		}
		if len(entries) == 0 {
			h.Probe.Mark(probe.EntriesUnreadable)
			h.Logger.Debug("entries for a follower are gone", "shard", r.id, "index", first, "cause", err)
			r.log.forgetThrough(first + uint64(len(places)) - 1)
			return
		}
		h.Probe.Mark(probe.EntriesReadBack)
		if len(c.runs) == maxRuns {
			c.runs = slices.Delete(c.runs, 0, 1)
		}
		c.runs = append(c.runs, entryRun{entries: entries, expiryTick: h.ticks + runLifeTicks})
		// A read round is a heartbeat on demand, and the follower's answer makes Raft try again.
		r.reads.mustSend = true
		r.touch()
	})
}

// readEntries returns consecutive entries, up to the first that cannot be read. It blocks.
func readEntries(store *storage.Store, id ID, first uint64, places []commitlog.Place) ([]*pb.Entry, error) {
	records, err := store.Log.ReadRecords(places)
	if err != nil {
		for i := range places {
			one, failure := store.Log.ReadRecords(places[i : i+1])
			if records, err = append(records, one...), failure; err != nil {
				break
			}
		}
	}
	var entries []*pb.Entry
	for i, record := range records {
		isChange := record.Kind == recordChange
		if record.Kind != recordEntry && !isChange || ID(record.Shard) != id || record.Index != first+uint64(i) {
			return entries, fmt.Errorf("%w: the record at %+v is not entry %d of shard %d",
				commitlog.ErrDamaged, places[i], first+uint64(i), id)
		}
		entries = append(entries, newEntry(isChange, record.Term, record.Index, record.Body))
	}
	return entries, err
}
