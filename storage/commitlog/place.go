package commitlog

import (
	"fmt"

	"tercet/storage/codec"
)

// A Record is the unit of appending. The log gives no meaning to its fields, except that kind 0
// and the kinds from 128 up are its own.
type Record struct {
	Kind  uint8
	Shard uint32
	Term  uint64
	Index uint64
	Body  []byte
}

// A Place is a run of bytes in one segment: a record's body, or a part of one.
type Place struct {
	Segment uint64
	Offset  uint32
	Length  uint32
}

// Slice returns the place of length bytes that start offset bytes into p.
func (p Place) Slice(offset, length int) Place {
	if offset < 0 || length < 0 || offset+length > int(p.Length) {
		panic(fmt.Sprintf("commitlog: slice %d+%d lies outside %+v", offset, length, p))
	}
	return Place{Segment: p.Segment, Offset: p.Offset + uint32(offset), Length: uint32(length)}
}

// Encode appends the place as three unsigned varints.
func (p Place) Encode(w *codec.Writer) {
	w.Uint(p.Segment)
	w.Uint(uint64(p.Offset))
	w.Uint(uint64(p.Length))
}

// DecodePlace reads what [Place.Encode] wrote.
func DecodePlace(r *codec.Reader) Place {
	return Place{Segment: r.Uint(), Offset: uint32(r.Uint()), Length: uint32(r.Uint())}
}
