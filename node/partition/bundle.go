package partition

import (
	"slices"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/storage/batch"
	"tercet/storage/codec"
	"tercet/storage/commitlog"
	"tercet/storage/index"
)

// A Bundle is consecutive batches of one partition, with all that is known of them. Encoded, it is what
// one replica sends another, and what the log holds of batches that were repaired or moved:
//
//	version, partition id, extents, each with its bytes
type Bundle struct {
	ID      controller.PartitionID
	extents []extent
	batches []batch.Batch
	// encoded is set if the bundle was decoded. The places' offsets are then within it.
	encoded []byte
}

// Span is the offsets that the bundle covers. It is zero if the bundle is empty.
func (b Bundle) Span() Span {
	if len(b.extents) == 0 {
		return Span{}
	}
	return Span{From: b.extents[0].base, To: b.extents[len(b.extents)-1].end()}
}

// Bytes is the size of the batches.
func (b Bundle) Bytes() (size int) {
	for _, e := range b.extents {
		size += e.size()
	}
	return size
}

// Batches lists the batches.
func (b Bundle) Batches() []Stored {
	batches := make([]Stored, 0, len(b.extents))
	for i, e := range b.extents {
		if e.size() > 0 {
			batches = append(batches, Stored{BaseOffset: e.base, Epoch: e.epoch, StoredAt: e.storedAt, Batch: b.batches[i]})
		}
	}
	return batches
}

// Encode appends a bundle that is not empty. It copies the batches, so call it off the loop.
func (b Bundle) Encode(w *codec.Writer) {
	const usualHeaderBytes = 24
	size := usualHeaderBytes
	for _, body := range b.batches {
		size += usualHeaderBytes + len(body)
	}
	w.Buf = slices.Grow(w.Buf, size)
	w.Byte(formatVersion)
	w.Uint(uint64(b.ID))
	encodeExtents(w, b.extents, func(i int) { w.Bytes(b.batches[i]) })
}

// sealed returns the bundle as [Copy.Append] takes it.
func (b Bundle) sealed() (Bundle, error) {
	var w codec.Writer
	b.Encode(&w)
	return DecodeBundle(w.Buf)
}

// replace adds what compaction has kept of a batch, which may be nil, and a gap for the rest of its offsets.
func (b *Bundle) replace(e extent, kept batch.Batch) {
	end := e.end()
	if kept != nil {
		e.count, e.maxTime, e.place.Length = kept.Offsets(), kept.MaxTimestamp(), uint32(len(kept))
		b.extents, b.batches = append(b.extents, e), append(b.batches, kept)
		e.base = e.end()
	}
	if e.base < end {
		b.extents, b.batches = append(b.extents, e.gap(e.base, end)), append(b.batches, nil)
	}
}

// DecodeBundle keeps the bytes. It verifies the batches, so call it off the loop.
func DecodeBundle(encoded []byte) (Bundle, error) {
	r := codec.NewReader(encoded)
	r.Version(formatVersion)
	b := Bundle{ID: controller.PartitionID(r.Uint()), encoded: encoded}
	b.extents = decodeExtents(r, nil, func(place *commitlog.Place) {
		body := r.Bytes()
		place.Offset = uint32(len(encoded) - r.Len() - len(body))
		b.batches = append(b.batches, body)
	})
	if err := r.Finish(); err != nil {
		return Bundle{}, err
	}
	for i, e := range b.extents {
		if len(b.batches[i]) != e.size() || e.count < 1 {
			return Bundle{}, codec.ErrMalformed
		}
		if err := e.verify(b.batches[i]); err != nil && e.size() > 0 {
			return Bundle{}, err
		}
	}
	return b, nil
}

// A Copy is batches of one partition that have been appended to the log again, in rising order, and
// that the index does not know of yet.
type Copy struct {
	placed []extent
	patch  patch
	// purged are the transactions that the copy leaves out.
	purged Aborts
}

// CopyFromPeers returns a copy that leaves out the aborted batches that the plan removes. A peer may still have them,
// and once this node has reported that it has not, nothing would keep them from readers.
func (p *Partition) CopyFromPeers() Copy {
	return Copy{purged: p.aborts.below(p.plan.Aborted)}
}

// Append writes a decoded bundle to the log.
func (c *Copy) Append(log *commitlog.Log, owner shard.ID, b Bundle) {
	place := log.AppendCopy(commitlog.Record{Kind: shard.RecordBatches, Shard: uint32(owner), Body: b.encoded})
	for i, e := range b.extents {
		e.place = place.Slice(int(e.place.Offset), e.size())
		if _, aborted := c.purged.find(e.base, b.batches[i]); aborted {
			e = e.gap(e.base, e.end())
		}
		// Two peers may have compacted one batch to different lengths.
		c.placed = c.placed[:firstAfter(c.placed, e.base)]
		c.placed = append(c.placed, e)
	}
}

// Empty reports whether nothing has been appended.
func (c *Copy) Empty() bool { return len(c.placed) == 0 }

// Prepare reads the runs that the copy changes. Nothing else may patch them until the copy is
// checkpointed, and its offsets must be in [Partition.Indexed]. It blocks.
func (c *Copy) Prepare(store index.Store, id controller.PartitionID) (err error) {
	c.patch, err = makePatch(store, id, c.placed)
	return err
}

// Adopt has the next checkpoint point the index at a prepared copy.
func (m *Machine) Adopt(p *Partition, c *Copy) {
	if !p.dropped {
		p.patches = append(p.patches, c.patch)
		m.touch(p)
	}
}
