package shard

import (
	"encoding/binary"
	"io"
	"slices"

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

// AuditContent adds to a digest whatever one key of a machine's state refers to. It blocks.
type AuditContent func(kind Kind, key, value []byte, digest io.Writer) error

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
	var pairs []keyValue
	err := scan(store, prefix, index.PrefixEnd(prefix), func(key, value []byte) error {
		pairs = append(pairs, keyValue{key: slices.Clone(key[len(prefix):]), value: slices.Clone(value)})
		var w codec.Writer
		w.Bytes(key)
		w.Bytes(value)
		_, err := digest.Write(w.Buf)
		return err
	})
	for i := 0; i < len(pairs) && err == nil; i++ {
		err = content(Kind(pairs[i].key[0]), pairs[i].key[1:], pairs[i].value, digest)
	}
	return digest.Sum64(), err
}
