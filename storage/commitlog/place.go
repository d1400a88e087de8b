package commitlog

import (
	"fmt"

	"tercet/storage/codec"
)

// MaxBodyBytes is the largest body that a record can have.
const MaxBodyBytes = 24 << 20

// A Record is the unit of appending. The log gives no meaning to its fields, except that kind 0
// and the kinds from 128 up are its own.
type Record struct {
	Kind  uint8
	Shard uint32
	Term  uint64
	Index uint64
	Body  []byte
	// More continues the body of a record that is appended. One that is read back has it all in Body.
	More []Part
	// copied is set by [Log.AppendCopy].
	copied bool
}

func (r *Record) bodyBytes() int {
	size := len(r.Body)
	for _, part := range r.More {
		size += len(part.Bytes)
	}
	return size
}

// A Position is a point in the log. The zero value is its start.
type Position struct {
	Segment uint64
	Offset  uint32
}

func (p Position) before(q Position) bool {
	return p.Segment < q.Segment || p.Segment == q.Segment && p.Offset < q.Offset
}

// A Place is a run of bytes in one segment: a record's body, or a part of one.
type Place struct {
	Segment uint64
	Offset  uint32
	Length  uint32
}

// bodyPlace is where the body lies of a record that starts at the position.
func bodyPlace(at Position, record Record) Place {
	return Place{Segment: at.Segment, Offset: at.Offset + RecordOverhead, Length: uint32(record.bodyBytes())}
}

func (p Place) start() Position { return Position{Segment: p.Segment, Offset: p.Offset} }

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
