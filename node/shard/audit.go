package shard

import (
	"encoding/binary"
	"io"

	"github.com/cespare/xxhash/v2"

	"tercet/storage/codec"
	"tercet/storage/index"
)

// An Audit sums up what one replica has stored. Replicas of a shard that have applied the same
// entries must have the same digest.
type Audit struct {
	Shard          uint32
	Epoch, Applied uint64
	Digest         uint64
}

// AuditContent adds to a digest whatever a replica's saved state refers to. It is given a way to restore a machine
// from that state. It blocks.
type AuditContent func(restore func(Kind, Machine) error, digest io.Writer) error

// Audit takes a checkpoint and digests each replica as it reads back from the disk.
func (h *Host) Audit(content AuditContent, done func([]Audit, error)) {
	h.checkpoint(func(release func()) {
		var audits []Audit
		var err error
		h.Loop.Offload(func() {
			audits, err = auditReplicas(h.Store.Index, content)
		}, func() {
			release()
			done(audits, err)
		})
	})
}

func auditReplicas(store index.Store, content AuditContent) ([]Audit, error) {
	var audits []Audit
	err := scan(store, []byte{spaceReplica}, []byte{spaceReplica + 1}, func(key, value []byte) error {
		saved, err := decodeSavedReplica(value)
		audits = append(audits,
			Audit{Shard: binary.BigEndian.Uint32(key[1:]), Epoch: saved.members.epoch, Applied: saved.applied})
		return err
	})
	for i := 0; i < len(audits) && err == nil; i++ {
		audits[i].Digest, err = digestState(store, ID(audits[i].Shard), content)
	}
	return audits, err
}

func digestState(store index.Store, id ID, content AuditContent) (uint64, error) {
	digest, prefix := xxhash.New(), shardKey(spaceState, id)
	err := scan(store, prefix, index.PrefixEnd(prefix), func(key, value []byte) error {
		if isLocal(key[len(prefix):]) {
			return nil
		}
		var w codec.Writer
		w.Bytes(key)
		w.Bytes(value)
		_, err := digest.Write(w.Buf)
		return err
	})
	if err != nil {
		return 0, err
	}
	err = content(func(kind Kind, m Machine) error {
		own := statePrefix(id, kind)
		return scan(store, own, index.PrefixEnd(own), func(key, value []byte) error { return m.Restore(key[len(own):], value) })
	}, digest)
	return digest.Sum64(), err
}
