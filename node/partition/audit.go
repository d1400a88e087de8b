package partition

import (
	"bytes"
	"crypto/sha256"
	"io"
	"maps"
	"slices"

	"tercet/storage"
	"tercet/storage/batch"
	"tercet/storage/codec"
	"tercet/storage/commitlog"
)

const exportStepBytes = 1 << 20

// Audit adds to the digest every batch of a machine that has just been restored, as it reads back from the disk.
// It blocks.
func (m *Machine) Audit(store *storage.Store, digest io.Writer) error {
	for _, p := range m.Partitions() {
		if err := p.audit(store, digest); err != nil {
			return err
		}
	}
	return nil
}

// audit digests only the meaning of what is being compacted, since each replica has its own pace.
func (p *Partition) audit(store *storage.Store, digest io.Writer) error {
	table := map[string][sha256.Size]byte{}
	var w codec.Writer
	for offset := p.start; offset < p.end; {
		b, err := p.Export(store, offset)
		if err != nil {
			return err
		}
		offset = b.Span().To
		// Each batch is digested alone, so that the cuts between reads do not count.
		w.Buf = w.Buf[:0]
		for i, e := range b.extents {
			switch {
			case e.size() == 0:
			case e.base >= p.plan.Aborted:
				if p.plan != (Plan{}) {
					e.position = 0 // it is counted from the start of its run
				}
				encodeExtents(&w, []extent{e}, func(int) { w.Bytes(b.batches[i][batch.PrefixSize:]) })
			case !p.aborts.Hides(e.base, b.batches[i]):
				if err := p.auditRecords(e.base, b.batches[i], table, &w); err != nil {
					return err
				}
			}
		}
		if _, err := digest.Write(w.Buf); err != nil {
			return err
		}
	}
	var values bytes.Buffer
	for _, key := range slices.Sorted(maps.Keys(table)) {
		sum := table[key]
		values.Write(sum[:])
	}
	_, err := values.WriteTo(digest)
	return err
}

func (p *Partition) auditRecords(base int64, b batch.Batch, table map[string][sha256.Size]byte, rest *codec.Writer) error {
	return b.Each(func(delta int32, millis int64, content batch.Content) bool {
		var w codec.Writer
		offset, key := base+int64(delta), content.Key()
		w.Int(offset)
		w.Int(millis)
		switch w.Bytes(content); {
		case offset < p.start:
		case offset >= p.plan.Keys || key == nil:
			rest.Bytes(w.Buf)
		case content.Value() == nil:
			delete(table, string(key))
		default:
			table[string(key)] = sha256.Sum256(w.Buf)
		}
		return true
	})
}

// Export reads some batches from the disk, from the one that holds the offset, for work that has the
// partition to itself. The error may be a [Missing]. It blocks.
func (p *Partition) Export(store *storage.Store, offset int64) (Bundle, error) {
	return p.view(store.Index).export(store.Log, Span{From: offset, To: p.end}, exportStepBytes)
}

func (v view) export(log *commitlog.Log, span Span, maxBytes int) (Bundle, error) {
	wanted := selection{Request: Request{Span: span, MaxBytes: maxBytes, AtLeastOne: true}}
	if err := v.follow(span.From, wanted.add); err != nil && len(wanted.extents) == 0 {
		return Bundle{}, err
	}
	b := Bundle{ID: v.id, extents: wanted.extents, batches: make([]batch.Batch, len(wanted.extents))}
	if err := b.fill(log); err != nil && len(b.extents) == 0 {
		return Bundle{}, err
	}
	return b, nil
}
