package txn

import (
	"maps"
	"slices"

	"tercet/node/shard"
	"tercet/storage/codec"
	"tercet/transport/failpoint"
)

// The keys of the replicated state. Each value starts with the version.
//
//	's'         the last serial number
//	't' | name  ticket | state | timeout | start | used | parties | previous | expired | reform | committed |
//	            marked at | marked
const (
	keySerial      byte = 's'
	keyTransaction byte = 't'
)

// Save implements [shard.Machine].
func (m *Machine) Save(w shard.StateWriter) {
	if len(m.unsaved) == 0 {
		return
	}
	serial := codec.Writer{Buf: []byte{formatVersion}}
	serial.Int(m.lastSerial)
	w.Set([]byte{keySerial}, serial.Buf)
	for _, name := range slices.Sorted(maps.Keys(m.unsaved)) {
		key := append([]byte{keyTransaction}, name...)
		if t := m.all[name]; t != nil && (t.State != Ongoing || !failpoint.Bug("forget-open-transaction")) {
			w.Set(key, t.encode())
		} else {
			w.Delete(key)
		}
	}
	m.unsaved = map[string]struct{}{}
}

func (t *Transaction) encode() []byte {
	w := codec.Writer{Buf: []byte{formatVersion}}
	t.Ticket.Write(&w)
	w.Byte(byte(t.State))
	w.Int(t.TimeoutMillis)
	w.Int(t.StartMillis)
	w.Int(t.UsedMillis)
	t.Parties.Write(&w)
	t.previous.Write(&w)
	w.Bool(t.expired)
	w.Uint(t.reform)
	w.Int(t.committed)
	w.Uint(t.markedAt)
	writeShards(&w, t.marked)
	return w.Buf
}

// Restore implements [shard.Machine].
func (m *Machine) Restore(key, value []byte) error {
	r := codec.NewReader(value)
	r.Version(formatVersion)
	switch codec.NewReader(key).Byte() {
	case keySerial:
		m.lastSerial = r.Int()
	case keyTransaction:
		t := &Transaction{
			Ticket: ReadTicket(r), State: State(r.Byte()), TimeoutMillis: r.Int(), StartMillis: r.Int(), UsedMillis: r.Int(),
			Parties: ReadParties(r), previous: ReadProducer(r), expired: r.Bool(), reform: r.Uint(), committed: r.Int(),
			markedAt: r.Uint(), marked: readShards(r),
		}
		if m.all[t.Name] = t; t.State == Ongoing {
			m.ongoing[t.Name] = t
			m.partitions += len(t.Partitions)
		}
	default:
		return codec.ErrMalformed
	}
	return r.Finish()
}
