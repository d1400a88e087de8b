package shard

import (
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"tercet/node/peer"
	"tercet/storage/codec"
	"tercet/storage/commitlog"
	"tercet/storage/index"
	"tercet/transport/failpoint"
	"tercet/transport/probe"
)

const (
	maxSnapshotBytes    = 1 << 30
	snapshotRecordBytes = 16 << 20
)

// A snapshot is a replica's checkpoint, for a follower that entries can no longer reach. It holds
// no messages: the follower copies those that it lacks afterwards, while it takes new entries.
//
//	the replica's value in the index | key | value | key | value ...    each with its length
//
// Snapshots pass outside Raft, which knows nothing of reforms.
type snapshot struct {
	savedReplica
	// state points into the encoded snapshot. Its keys start with a machine's kind.
	state []keyValue
}

type keyValue struct{ key, value []byte }

// readSnapshot blocks, and must not overlap a checkpoint.
func readSnapshot(store index.Store, id ID) ([]byte, error) {
	var w codec.Writer
	own, prefix := shardKey(spaceReplica, id), shardKey(spaceState, id)
	err := scan(store, own, index.PrefixEnd(own), func(_, value []byte) error {
		w.Bytes(value)
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = scan(store, prefix, index.PrefixEnd(prefix), func(key, value []byte) error {
		if !isLocal(key[len(prefix):]) {
			w.Bytes(key[len(prefix):])
			w.Bytes(value)
		}
		return nil
	})
	return w.Buf, err
}

func decodeSnapshot(encoded []byte) (*snapshot, error) {
	r := codec.NewReader(encoded)
	saved, err := decodeSavedReplica(r.Bytes())
	if err != nil {
		return nil, err
	}
	s := &snapshot{savedReplica: saved}
	s.terms = slices.DeleteFunc(s.terms, func(start termStart) bool { return start.index > s.applied })
	for r.Len() > 0 {
		s.state = append(s.state, keyValue{key: r.Bytes(), value: r.Bytes()})
	}
	return s, r.Finish()
}

// receivePart gathers a snapshot. The leader starts again if a part is lost.
func (r *Replica) receivePart(part *snapshotPart) {
	if part.offset == 0 {
		r.incoming, r.incomingFrom = nil, part.snapshotSource
	}
	if part.snapshotSource != r.incomingFrom || part.offset != uint64(len(r.incoming)) {
		return
	}
	if r.incoming = append(r.incoming, part.data...); uint64(len(r.incoming)) < part.size {
		return
	}
	encoded := r.incoming
	r.incoming = nil
	if err := r.accept(encoded, part.leader, part.term); err != nil {
		r.host.stopped = true
		r.host.Fatal(fmt.Errorf("node %d's snapshot of shard %d cannot be used: %w", part.leader.Node(), r.id, err))
	}
}

// accept installs a snapshot unless the log has it all, and answers as Raft would.
func (r *Replica) accept(encoded []byte, leader peer.ID, term uint64) error {
	h, log := r.host, r.host.Store.Log
	s, err := decodeSnapshot(encoded)
	if err != nil || s.members.epoch < max(r.members.epoch, r.fencedBy) {
		return err
	}
	if r.members.blank() && s.members.move < r.members.move {
		return nil
	}
	sameEpoch := s.members.epoch == r.members.epoch
	if sameEpoch && term < r.term {
		return nil
	}
	if sameEpoch && (s.applied <= r.commit || r.commonIndex(s) == s.applied) {
		h.Probe.Mark(probe.SnapshotUnneeded)
	} else {
		if term > r.term {
			r.term, r.vote = term, 0
			log.Append(commitlog.Record{Kind: recordVote, Shard: uint32(r.id), Term: r.term})
		}
		r.stopRaft()
		if err := r.install(s); err != nil {
			return err
		}
		for offset := 0; offset < len(encoded); offset += snapshotRecordBytes {
			log.Append(commitlog.Record{
				Kind: recordSnapshot, Shard: uint32(r.id), Term: uint64(len(encoded)), Index: uint64(offset),
				Body: encoded[offset:min(offset+snapshotRecordBytes, len(encoded))],
			})
		}
		h.Probe.Mark(probe.SnapshotInstalled)
		h.Logger.Info("caught up from a snapshot", "shard", r.id, "from", leader.Node(), "index", s.applied)
		r.start()
		h.observer.Replaced(r)
		h.announce()
	}
	answer := &pb.Message{
		Type: pb.MsgAppResp.Enum(), From: new(uint64(h.self)), To: new(uint64(leader)), Term: &term, Index: &s.applied,
	}
	if term == r.term {
		r.unsynced = append(r.unsynced, []*pb.Message{answer})
	} else {
		r.unsynced = append(r.unsynced, nil)
	}
	log.Sync(r.syncedFunc)
	return nil
}

// commonIndex is the last entry that this log shares with the one behind the snapshot, or applied.
func (r *Replica) commonIndex(s *snapshot) uint64 {
	theirs := entryLog{terms: s.terms}
	for index := min(r.log.last(), s.applied); index > r.applied; index-- {
		if r.log.termAt(index) == theirs.termAt(index) {
			return index
		}
	}
	return r.applied
}

// install replaces the replica's state and log. Raft must not be running.
func (r *Replica) install(s *snapshot) error {
	h := r.host
	next := &Replica{machines: h.NewMachines(r.id, h.genesis)}
	for _, pair := range s.state {
		if err := next.restoreState(pair.key, pair.value); err != nil {
			return fmt.Errorf("key %x: %w", pair.key, err)
		}
	}
	// This node may be one of the majority that holds those entries' messages, so they must reach its
	// index before the entries go.
	if common := r.commonIndex(s); common > r.applied {
		h.Probe.Mark(probe.OwnEntriesKept)
		if err := r.applyThrough(common); err != nil {
			return err
		}
	}
	for kind, machine := range next.machines {
		if heir, ok := machine.(Heir); ok {
			heir.Inherit(r.machines[kind], s.members.epoch != r.members.epoch && !failpoint.Bug("keep-diverged-messages"))
		}
	}
	r.machines, r.inboxes, r.outbox, r.installed = next.machines, next.inboxes, next.outbox, s
	r.members, r.timeMillis = s.members, s.timeMillis
	r.applied, r.commit, r.log = s.applied, s.applied, entryLog{first: s.applied + 1, released: s.applied, terms: s.terms}
	r.unsaved = true
	return nil
}

// saveInstalled makes a checkpoint replace the saved state by a snapshot's. Later changes follow it.
func (r *Replica) saveInstalled(batch *index.Batch) {
	if r.installed == nil {
		return
	}
	prefix := shardKey(spaceState, r.id)
	batch.DeleteRange(prefix, index.PrefixEnd(prefix))
	for _, pair := range r.installed.state {
		batch.Set(slices.Concat(prefix, pair.key), pair.value)
	}
	r.installed = nil
}

// replaySnapshot is given each record of one. A snapshot that a crash cut short was never answered for.
func (r *Replica) replaySnapshot(record commitlog.Record) error {
	if record.Index == 0 {
		r.incoming = nil
	}
	if r.incoming = append(r.incoming, record.Body...); uint64(len(r.incoming)) < record.Term {
		return nil
	}
	s, err := decodeSnapshot(r.incoming)
	if r.incoming = nil; err != nil {
		return err
	}
	r.host.Probe.Mark(probe.SnapshotReplayed)
	return r.install(s)
}
