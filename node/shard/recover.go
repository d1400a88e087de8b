package shard

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"tercet/node/peer"
	"tercet/storage/codec"
	"tercet/storage/commitlog"
	"tercet/storage/index"
	"tercet/transport/probe"
)

// Recover rebuilds a host from the last checkpoint and the log after it. It blocks, and does not
// touch the loop. Entries that were committed since the checkpoint are applied after [Host.Start].
//
// If the log has accepted a loss, each replica has some prefix of what it had.
func Recover(options Options) (*Host, error) {
	h := &Host{Options: options}
	if err := scan(h.Store.Index, []byte{spaceGenesis}, []byte{spaceState + 1}, h.restore); err != nil {
		return nil, fmt.Errorf("reading the last checkpoint: %w", err)
	}
	for _, r := range h.replicas.values {
		if err := r.loadUnapplied(); err != nil {
			return nil, fmt.Errorf("reading the unapplied entries of shard %d: %w", r.id, err)
		}
	}
	if err := h.Store.Replay(h.replay); err != nil {
		return nil, err
	}
	for _, r := range h.replicas.values {
		r.commit, r.incoming = min(r.commit, r.log.last()), nil
		r.inferCommit()
	}
	identity := h.Store.Log.Identity()
	h.self = peer.NewID(identity.NodeID, identity.Incarnation)
	return h, nil
}

// scan is [index.Store.Scan] with a visitor that can fail.
func scan(store index.Store, from, to []byte, visit func(key, value []byte) error) error {
	var failure error
	err := store.Scan(from, to, func(key, value []byte) bool {
		if err := visit(key, value); err != nil {
			failure = fmt.Errorf("key %x: %w", key, err)
		}
		return failure == nil
	})
	return errors.Join(err, failure)
}

// restore is given the keys in order: the genesis, then the replicas, then their state.
func (h *Host) restore(key, value []byte) error {
	if key[0] == spaceGenesis {
		return h.restoreGenesis(value)
	}
	if h.genesis == nil || len(key) < 5 {
		return codec.ErrMalformed
	}
	id := ID(binary.BigEndian.Uint32(key[1:]))
	if key[0] == spaceReplica {
		return h.restoreReplica(id, value)
	}
	r := h.Replica(id)
	if r == nil {
		return codec.ErrMalformed
	}
	return r.restoreState(key[5:], value)
}

// restoreGenesis comes before any state of its level, so a release that is too old says so.
func (h *Host) restoreGenesis(encoded []byte) error {
	h.genesis = new(peer.Genesis)
	if err := json.Unmarshal(encoded, h.genesis); err != nil {
		return err
	}
	return h.genesis.CheckLevel()
}

// restoreState is given a key that starts with a machine's kind.
func (r *Replica) restoreState(key, value []byte) error {
	if len(key) == 0 {
		return codec.ErrMalformed
	}
	switch kind := Kind(key[0]); {
	case kind == kindShard:
		return r.restoreChannel(key[1:], value)
	case kind < kindCount && r.machines[kind] != nil:
		return r.machines[kind].Restore(key[1:], value)
	default:
		return fmt.Errorf("machine %d is from a later release", kind)
	}
}

func (h *Host) restoreReplica(id ID, value []byte) error {
	saved, err := decodeSavedReplica(value)
	r := h.addReplica(id, saved.members)
	r.applied, r.timeMillis = saved.applied, saved.timeMillis
	r.term, r.vote, r.commit, r.fencedBy = saved.term, saved.vote, saved.commit, saved.fencedBy
	r.log = entryLog{first: r.applied + 1, released: r.applied, terms: saved.terms}
	for _, place := range saved.unapplied {
		r.log.window = append(r.log.window, slot{place: place})
	}
	return err
}

func (r *Replica) restoreChannel(key, value []byte) error {
	reader := codec.NewReader(value)
	reader.Version(formatVersion)
	switch {
	case len(key) == 9 && key[0] == keyInbox:
		r.inboxes.set(sender(binary.BigEndian.Uint64(key[1:])), decodeInbox(reader))
	case len(key) == 9 && key[0] == keyOutbox:
		r.outbox.queues.set(ID(binary.BigEndian.Uint64(key[1:])), decodeOutQueue(reader))
	default:
		return codec.ErrMalformed
	}
	return reader.Finish()
}

func (h *Host) replay(record commitlog.Record, place commitlog.Place) error {
	id := ID(record.Shard)
	r := h.Replica(id)
	switch {
	case record.Kind == recordGenesis:
		return h.restoreGenesis(record.Body)
	case record.Kind == recordCreate && h.genesis != nil:
		reader := codec.NewReader(record.Body)
		reader.Version(formatVersion)
		h.addReplica(id, decodeMembership(reader))
		return reader.Finish()
	case r == nil:
		return fmt.Errorf("%w: the record at %+v is for shard %d, which was never created",
			commitlog.ErrDamaged, place, id)
	case record.Kind == recordEntry || record.Kind == recordChange:
		// After a loss, entries may no longer follow on.
		if record.Index <= r.log.last()+1 || h.Store.Log.Loss() == nil {
			r.log.append(newEntry(record.Kind == recordChange, record.Term, record.Index, record.Body), place)
		}
	case record.Kind == recordSnapshot:
		return r.replaySnapshot(record)
	case record.Kind == recordReform:
		return r.replayReform(record)
	case record.Kind == recordFence:
		r.fencedBy = record.Index
	case record.Kind == recordVote:
		r.term, r.vote = record.Term, record.Index
	case record.Kind == recordCommit:
		r.commit = record.Index
	default:
		return fmt.Errorf("the record at %+v is of kind %d, from a later release", place, record.Kind)
	}
	return nil
}

func (r *Replica) replayReform(record commitlog.Record) error {
	if r.truncated {
		// Without all the entries that it applied, the reform would give another state.
		return fmt.Errorf("%w: shard %d was reformed from entries that are lost", commitlog.ErrDamaged, r.id)
	}
	reader := codec.NewReader(record.Body)
	reader.Version(formatVersion)
	members := decodeMembership(reader)
	if err := reader.Finish(); err != nil {
		return err
	}
	r.host.Probe.Mark(probe.ReformReplayed)
	return r.beginEpoch(members)
}

// loadUnapplied reads the entries that the checkpoint lists by place, and ends the log at one that is
// damaged.
func (r *Replica) loadUnapplied() error {
	l := &r.log
	places := make([]commitlog.Place, len(l.window))
	for i, s := range l.window {
		places[i] = s.place
	}
	entries, err := readEntries(r.host.Store, r.id, l.first, places)
	l.window = nil
	l.terms = slices.DeleteFunc(l.terms, func(start termStart) bool { return start.index > r.applied })
	for i, entry := range entries {
		l.append(entry, places[i])
	}
	if errors.Is(err, commitlog.ErrDamaged) {
		r.host.Probe.Mark(probe.EntryDamageAccepted)
		r.truncated = true
		return r.host.Store.Log.AcceptLoss(err)
	}
	return err
}
