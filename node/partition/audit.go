package partition

import (
	"encoding/binary"
	"io"
	"slices"

	"tercet/node/controller"
	"tercet/storage"
	"tercet/storage/codec"
	"tercet/storage/commitlog"
)

const auditStepBytes = 1 << 20

// AuditContent adds to the digest every indexed batch of the partition that a saved key describes,
// as it reads back from the disk. Other keys add nothing. It blocks.
func AuditContent(store *storage.Store, key []byte, digest io.Writer) error {
	if key[0] != keyPartition {
		return nil
	}
	id := controller.PartitionID(binary.BigEndian.Uint64(key[1:]))
	for offset := int64(0); ; {
		step := selection{room: auditStepBytes, atLeastOne: true}
		if err := scanExtents(store.Index, id, offset, step.add); err != nil || len(step.extents) == 0 {
			return err
		}
		batches, places := make([]Stored, len(step.extents)), make([]commitlog.Place, len(step.extents))
		for i, e := range step.extents {
			places[i], offset = e.place, e.end()
		}
		if _, err := fill(store.Log, batches, places); err != nil {
			return err
		}
		for i, e := range step.extents {
			var w codec.Writer
			w.Int(e.base)
			w.Int(int64(e.epoch))
			if _, err := digest.Write(slices.Concat(w.Buf, batches[i].Batch)); err != nil {
				return err
			}
		}
	}
}
