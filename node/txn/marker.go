package txn

import (
	"tercet/node/controller"
	"tercet/storage/batch"
	"tercet/storage/codec"
)

// VerbMarker starts a marker, in the machines of both partitions and groups.
const VerbMarker byte = 39

// A Marker ends a transaction in one shard. Its epoch is the least that the producer may use from then on.
//
//	verb | version | producer | serial | commit | count | partition id... | batch
//
// The batch is what each of the partitions appends. A marker for groups has neither.
type Marker struct {
	Producer
	Serial     int64
	Commit     bool
	Partitions []controller.PartitionID
}

// Command is given the term and the time to put into the batch.
func (m Marker) Command(term uint64, millis int64) []byte {
	w := codec.Writer{Buf: []byte{VerbMarker, formatVersion}}
	m.Write(&w)
	w.Int(m.Serial)
	w.Bool(m.Commit)
	w.Count(len(m.Partitions))
	for _, id := range m.Partitions {
		w.Uint(uint64(id))
	}
	if len(m.Partitions) == 0 {
		return w.Buf
	}
	return append(w.Buf, batch.Marker(m.ID, m.Epoch, m.Commit, int32(term), millis)...)
}

// DecodeMarker returns a batch that points into the command.
func DecodeMarker(command []byte) (m Marker, b batch.Batch, err error) {
	r := codec.NewReader(command)
	r.Byte()
	r.Version(formatVersion)
	m = Marker{Producer: ReadProducer(r), Serial: r.Int(), Commit: r.Bool()}
	for range r.Count() {
		m.Partitions = append(m.Partitions, controller.PartitionID(r.Uint()))
	}
	if b = command[len(command)-r.Len():]; r.Err() != nil || len(m.Partitions) > 0 && len(b) < batch.HeaderSize {
		return Marker{}, nil, codec.ErrMalformed
	}
	return m, b, nil
}
