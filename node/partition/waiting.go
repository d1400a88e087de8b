package partition

import "tercet/storage/batch"

var markerBytes = len(batch.Marker(0, 0, true, 0, 0))

// Inflow is how many offsets it has lately gained each second.
func (p *Partition) Inflow(nowMillis int64) float64 { return p.inflow.PerSecond(nowMillis) }

// LastWrite is when it last gained any since this replica was loaded, or zero.
func (p *Partition) LastWrite() (millis int64) { return p.inflow.Last() }

// OldestOpen returns the transaction that keeps the stable offset where it is.
func (p *Partition) OldestOpen() (_ Open, found bool) {
	if len(p.open) == 0 {
		return Open{}, false
	}
	return p.open[0], true
}

// A Head is the first message at or after an offset.
type Head struct {
	Partition *Partition
	Offset    int64
	// StoredAt is zero if this node has no such message.
	StoredAt int64
	// MayBeMarker says that only reading it can tell it from the end of a transaction.
	MayBeMarker bool
}

// FindHeads moves each offset past any gap, and fills in the rest. It reads only the index, and may call back at once.
func (r *Reader) FindHeads(heads []*Head, done func()) {
	var indexed []*Head
	var views []view
	for _, h := range heads {
		if v := h.Partition.view(r.Store.Index); h.Offset >= v.end || h.Partition.recentFrom(h.Offset) != nil {
			h.find(v)
		} else {
			indexed, views = append(indexed, h), append(views, v)
		}
	}
	if len(indexed) == 0 {
		done()
		return
	}
	r.Loop.Offload(func() {
		for i, h := range indexed {
			h.find(views[i])
		}
	}, done)
}

func (h *Head) find(v view) {
	h.StoredAt, h.MayBeMarker = 0, false
	_ = v.walk(h.Offset, func(e extent) bool { // damage is for a reader of the messages to report
		if e.size() > 0 {
			h.StoredAt, h.MayBeMarker = e.storedAt, e.count == 1 && e.size() == markerBytes
		} else if e.base <= h.Offset {
			h.Offset = e.end()
		}
		return e.size() == 0
	})
}
