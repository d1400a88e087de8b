package shard

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"time"

	"tercet/node/peer"
	"tercet/storage/codec"
	"tercet/storage/index"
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
}

func (h *Host) checkpointIfDue() {
	c, bytes := &h.checkpoints, h.Store.BytesSinceCheckpoint()
	if c.busy || bytes == 0 {
		return
	}
	if bytes >= h.CheckpointBytes || h.Loop.Uptime()-c.startedAt >= h.CheckpointInterval {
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
	c.busy, c.startedAt = true, h.Loop.Uptime()

	batch := new(index.Batch)
	batch.Set([]byte{spaceGenesis}, encodeGenesis(h.genesis))
	var afterCommit []func()
	for _, r := range h.replicas.values {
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

	r.indexEntries(batch)
	indexed := r.log.indexed
	afterCommit(func() { r.log.shrink(indexed) })

	r.saveChannels(StateWriter{Batch: batch, Prefix: statePrefix(r.id, kindShard)})
	for kind, machine := range r.machines {
		if machine != nil {
			machine.Save(StateWriter{Batch: batch, Prefix: statePrefix(r.id, Kind(kind)), AfterCommit: afterCommit})
		}
	}
}

// encode writes the replica's own state:
//
//	applied, time, term, vote, commit, voters, learners, each term's first index, unapplied places
func (r *Replica) encode(w *codec.Writer) {
	w.Uint(r.applied)
	w.Int(r.timeMillis)
	w.Uint(r.term)
	w.Uint(r.vote)
	w.Uint(r.commit)
	r.members.encode(w)
	w.Count(len(r.log.terms))
	for _, start := range r.log.terms {
		w.Uint(start.index)
		w.Uint(start.term)
	}
	encodePlaces(w, r.log.window[r.applied+1-r.log.first:])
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
