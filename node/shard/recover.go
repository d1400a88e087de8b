package shard

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"tercet/node/peer"
	"tercet/storage/codec"
	"tercet/storage/commitlog"
	"tercet/storage/index"
)

// Recover rebuilds a host from the last checkpoint and the log after it. It blocks, and does not
// touch the loop. Entries that were committed since the checkpoint are applied after [Host.Start].
func Recover(options Options) (*Host, error) {
	h := &Host{Options: options}
	identity := h.Store.Log.Identity()
	h.self = peer.NewID(identity.NodeID, identity.Incarnation)

	if err := scan(h.Store.Index, []byte{spaceGenesis}, []byte{spaceState + 1}, h.restore); err != nil {
		return nil, fmt.Errorf("reading the last checkpoint: %w", err)
	}
	if err := h.Store.Replay(h.replay); err != nil {
		return nil, err
	}
	for _, r := range h.replicas.values {
		if err := r.loadUnapplied(); err != nil {
			return nil, fmt.Errorf("reading the unapplied entries of shard %d: %w", r.id, err)
		}
	}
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
		return json.Unmarshal(value, &h.genesis)
	}
	if h.genesis == nil || len(key) < 5 {
		return codec.ErrMalformed
	}
	id := ID(binary.BigEndian.Uint32(key[1:]))
	if key[0] == spaceReplica {
		return h.restoreReplica(id, value)
	}
	r := h.Replica(id)
	if r == nil || len(key) < 6 {
		return codec.ErrMalformed
	}
	switch kind := Kind(key[5]); {
	case kind == kindShard:
		return r.restoreChannel(key[6:], value)
	case kind < kindCount && r.machines[kind] != nil:
		return r.machines[kind].Restore(key[6:], value)
	default:
		return fmt.Errorf("machine %d is from a later release", kind)
	}
}

func (h *Host) restoreReplica(id ID, value []byte) error {
	reader := codec.NewReader(value)
	reader.Version(formatVersion)
	r := h.addReplica(id, membership{})
	r.applied, r.timeMillis = reader.Uint(), reader.Int()
	r.term, r.vote, r.commit = reader.Uint(), reader.Uint(), reader.Uint()
	r.members = decodeMembership(reader)
	r.log.first, r.log.indexed = r.applied+1, r.applied
	for range reader.Count() {
		r.log.terms = append(r.log.terms, termStart{index: reader.Uint(), term: reader.Uint()})
	}
	for _, place := range decodePlaces(reader) {
		r.log.window = append(r.log.window, slot{place: place})
	}
	return reader.Finish()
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
		return json.Unmarshal(record.Body, &h.genesis)
	case record.Kind == recordCreate && h.genesis != nil:
		reader := codec.NewReader(record.Body)
		reader.Version(formatVersion)
		h.addReplica(id, decodeMembership(reader))
		return reader.Finish()
	case r == nil:
		return fmt.Errorf("%w: the record at %+v is for shard %d, which was never created",
			commitlog.ErrDamaged, place, id)
	case record.Kind == recordEntry:
		r.log.append(newEntry(record.Term, record.Index, record.Body), place)
	case record.Kind == recordVote:
		r.term, r.vote = record.Term, record.Index
	case record.Kind == recordCommit:
		r.commit = record.Index
	default:
		return fmt.Errorf("the record at %+v is of kind %d, from a later release", place, record.Kind)
	}
	return nil
}

// loadUnapplied reads the entries that the checkpoint lists by place, and that replay has not
// voided. They are the start of the window.
func (r *Replica) loadUnapplied() error {
	var places []commitlog.Place
	for _, s := range r.log.window {
		if s.entry != nil {
			break
		}
		places = append(places, s.place)
	}
	entries, err := readEntries(r.host.Store, r.id, r.log.first, places)
	for i, entry := range entries {
		r.log.window[i].entry = entry
	}
	return err
}
