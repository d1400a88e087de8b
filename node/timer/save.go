package timer

import (
	"maps"
	"slices"

	"tercet/node/controller"
	"tercet/storage/codec"
)

// A page is saved under its number, as:
//
//	version | count | (slot | offset less id | target | due | position | bytes | token | checks | undecided)...
//
// The time and the position are differences from the entry before.
const formatVersion = 1

// Save gives each page that has changed since the last call, or nil for one that is gone.
func (s *Schedule) Save(save func(number int64, value []byte)) {
	for _, number := range slices.Sorted(maps.Keys(s.unsaved)) {
		save(number, s.pages[number].encode(number))
	}
	s.unsaved = map[int64]struct{}{}
}

func (p *page) encode(number int64) []byte {
	if p == nil {
		return nil
	}
	var w codec.Writer
	var before Held
	w.Byte(formatVersion)
	w.Count(p.used)
	for slot, h := range p.entries {
		if h.Target == 0 {
			continue
		}
		w.Byte(byte(slot))
		w.Int(number*pageEntries + int64(slot) - h.ID)
		w.Uint(uint64(h.Target))
		w.Int(h.DueMillis - before.DueMillis)
		w.Int(h.Position - before.Position)
		w.Uint(uint64(h.Bytes))
		w.Uint(uint64(h.Token))
		w.Uint(uint64(h.Checks))
		w.Bool(h.Undecided)
		before = h
	}
	return w.Buf
}

// Restore takes the saved pages back, in rising order. The holding log ends at end.
func (s *Schedule) Restore(number int64, value []byte, end int64) error {
	r := codec.NewReader(value)
	r.Version(formatVersion)
	var h Held
	for range r.Count() {
		slot := int64(r.Byte())
		offset := number*pageEntries + slot
		h = Held{
			ID: offset - r.Int(), Target: controller.PartitionID(r.Uint()),
			DueMillis: h.DueMillis + r.Int(), Position: h.Position + r.Int(),
			Bytes: uint32(r.Uint()), Token: uint32(r.Uint()), Checks: uint16(r.Uint()), Undecided: r.Bool(),
		}
		_, taken := s.Get(h.ID)
		if slot >= pageEntries || offset < s.end || offset >= end || h.Target == 0 || taken || h.ID < 0 || h.ID > offset {
			return codec.ErrMalformed
		}
		s.place(offset, h)
	}
	return r.Finish()
}
