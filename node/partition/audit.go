package partition

import (
	"encoding/binary"
	"io"

	"tercet/node/controller"
	"tercet/storage"
	"tercet/storage/batch"
	"tercet/storage/codec"
)

const exportStepBytes = 1 << 20

// AuditContent adds to the digest every batch of the partition that a saved key and value describe, as
// it reads back from the disk. Other keys add nothing. It blocks.
func AuditContent(store *storage.Store, key, value []byte, digest io.Writer) error {
	if key[0] != keyPartition {
		return nil
	}
	p, err := decodePartition(controller.PartitionID(binary.BigEndian.Uint64(key[1:])), value)
	for offset := p.start; offset < p.end && err == nil; {
		var b Bundle
		if b, err = p.Export(store, offset); err != nil {
			return err
		}
		offset = b.Span().To
		// Each batch is digested alone, so that the cuts between reads do not count.
		for i := range b.extents {
			var w codec.Writer
			encodeExtents(&w, b.extents[i:i+1], func(int) {
				w.Bytes(b.batches[i][min(batch.PrefixSize, len(b.batches[i])):])
			})
			_, err = digest.Write(w.Buf)
		}
	}
	return err
}

// Export reads some batches from the disk, from the one that holds the offset, for work that has the
// partition to itself. The error may be a [Missing]. It blocks.
func (p *Partition) Export(store *storage.Store, offset int64) (Bundle, error) {
	wanted := selection{Request: Request{Span: Span{From: offset, To: p.end}, MaxBytes: exportStepBytes, AtLeastOne: true}}
	if err := p.view(store.Index).follow(offset, wanted.add); err != nil && len(wanted.extents) == 0 {
		return Bundle{}, err
	}
	b := Bundle{ID: p.id, extents: wanted.extents, batches: make([]batch.Batch, len(wanted.extents))}
	if err := b.fill(store.Log); err != nil && len(b.extents) == 0 {
		return Bundle{}, err
	}
	return b, nil
}
