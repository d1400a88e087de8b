package shard

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"tercet/node/peer"
	"tercet/storage/codec"
	"tercet/storage/commitlog"
	"tercet/storage/index"
	"tercet/transport/failpoint"
	"tercet/transport/probe"
)

// The first byte of the keys under kindShard. The sender or the target follows it.
const (
	keyInbox  byte = 1
	keyOutbox byte = 2
)

// A checkpointer runs one checkpoint at a time.
type checkpointer struct {
	busy      bool
	startedAt time.Duration
	waiting   []func(release func())
	// pinned lists the segments of the entries that the latest has by place.
	pinned []uint64
}

// Needs says which segments a restart from one checkpoint would read, besides those in the index.
type Needs struct {
	// From is where its replay starts.
	From   uint64
	pinned []uint64
}

// Includes reports whether the segment must stay. No later checkpoint needs one that this does not.
func (n Needs) Includes(segment uint64) bool {
	return segment >= n.From || slices.Contains(n.pinned, segment) && !failpoint.Bug("clean-unapplied-entries")
}

// Checkpoint calls done once all that has been applied, or given to the machines to save, is durable.
func (h *Host) Checkpoint(done func(Needs)) {
	h.checkpoint(func(release func()) {
		needs := Needs{From: h.Store.FirstNeededSegment(), pinned: h.checkpoints.pinned}
		if !h.stopped {
			done(needs)
		}
		release()
	})
}

func (h *Host) checkpointIfDue() {
	c, bytes := &h.checkpoints, h.Store.BytesSinceCheckpoint()
	if c.busy || bytes == 0 {
		return
	}
	if bytes >= h.CheckpointBytes || h.Loop.Uptime()-c.startedAt >= h.CheckpointInterval ||
		h.Probe.Force(probe.CheckpointEarly) {
		h.checkpoint(func(release func()) { release() })
	}
}

// checkpoint stores the state of every replica, and calls done. No other checkpoint starts until
// done has called release.
func (h *Host) checkpoint(done func(release func())) {
	c := &h.checkpoints
	if c.busy {
		c.waiting = append(c.waiting, done)
		return
	}
	c.busy, c.startedAt, c.pinned = true, h.Loop.Uptime(), nil

	batch := new(index.Batch)
	batch.Set([]byte{spaceGenesis}, encodeGenesis(h.genesis))
	var afterCommit []func()
	for _, r := range h.dropping.values {
		r.erase(batch)
		afterCommit = append(afterCommit, func() { h.dropping.remove(r.id) })
	}
	for _, r := range h.replicas.values {
		for _, s := range r.unapplied() {
			if !slices.Contains(c.pinned, s.place.Segment) {
				c.pinned = append(c.pinned, s.place.Segment)
			}
		}
		if r.unsaved {
			r.save(batch, func(fn func()) { afterCommit = append(afterCommit, fn) })
		}
	}
	h.Store.Checkpoint(batch, func() {
		for _, fn := range afterCommit {
			fn()
		}
		done(h.releaseCheckpoint)
	})
}

func (h *Host) releaseCheckpoint() {
	c := &h.checkpoints
	c.busy = false
	if len(c.waiting) > 0 {
		next := c.waiting[0]
		c.waiting = c.waiting[1:]
		h.checkpoint(next)
	}
}

func (r *Replica) save(batch *index.Batch, afterCommit func(func())) {
	r.unsaved = false
	batch.Set(shardKey(spaceReplica, r.id), versioned(r.encode))
	r.saveInstalled(batch)
	r.saveChannels(StateWriter{Batch: batch, Prefix: statePrefix(r.id, kindShard)})
	for kind, machine := range r.machines {
		if machine != nil {
			machine.Save(StateWriter{Batch: batch, Prefix: statePrefix(r.id, Kind(kind)), AfterCommit: afterCommit})
		}
	}
}

// MarkUnsaved has the next checkpoint save the replica's machines, though they have applied nothing.
func (r *Replica) MarkUnsaved() { r.unsaved = true }

func (r *Replica) unapplied() []slot { return r.log.window[r.applied+1-r.log.first:] }

// A savedReplica is a replica's own state, in the order in which it is stored.
type savedReplica struct {
	applied                      uint64
	timeMillis                   int64
	term, vote, commit, fencedBy uint64
	members                      membership
	terms                        []termStart
	unapplied                    []commitlog.Place
}

func decodeSavedReplica(value []byte) (savedReplica, error) {
	r := codec.NewReader(value)
	r.Version(formatVersion)
	saved := savedReplica{
		applied: r.Uint(), timeMillis: r.Int(), term: r.Uint(), vote: r.Uint(), commit: r.Uint(), fencedBy: r.Uint(),
		members: decodeMembership(r),
	}
	for range r.Count() {
		saved.terms = append(saved.terms, termStart{index: r.Uint(), term: r.Uint()})
	}
	for range r.Count() {
		saved.unapplied = append(saved.unapplied, commitlog.DecodePlace(r))
	}
	return saved, r.Finish()
}

func (r *Replica) encode(w *codec.Writer) {
	w.Uint(r.applied)
	w.Int(r.timeMillis)
	w.Uint(r.term)
	w.Uint(r.vote)
	w.Uint(r.commit)
	w.Uint(r.fencedBy)
	r.members.encode(w)
	w.Count(len(r.log.terms))
	for _, start := range r.log.terms {
		w.Uint(start.index)
		w.Uint(start.term)
	}
	w.Count(len(r.unapplied()))
	for _, s := range r.unapplied() {
		s.place.Encode(w)
	}
}

func (r *Replica) saveChannels(w StateWriter) {
	for i, in := range r.inboxes.values {
		if in.unsaved {
			in.unsaved = false
			w.Set(binary.BigEndian.AppendUint64([]byte{keyInbox}, uint64(r.inboxes.keys[i])), versioned(in.encode))
		}
	}
	for i, q := range r.outbox.queues.values {
		if q.unsaved {
			q.unsaved = false
			target := uint64(r.outbox.queues.keys[i])
			w.Set(binary.BigEndian.AppendUint64([]byte{keyOutbox}, target), versioned(q.encode))
		}
	}
}

func versioned(encode func(*codec.Writer)) []byte {
	var w codec.Writer
	w.Byte(formatVersion)
	encode(&w)
	return w.Buf
}

func encodeGenesis(genesis *peer.Genesis) []byte {
	encoded, err := json.Marshal(genesis)
	if err != nil {
		panic(fmt.Sprintf("shard: encoding the genesis: %v", err))
	}
	return encoded
}
