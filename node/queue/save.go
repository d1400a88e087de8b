package queue

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/storage/codec"
)

// keySubscription and a queue's id make the key of:
//
//	version | terms, as JSON | used | count x lane
//	lane: partition | floor | mark | bytes | leased count | leased bytes | gone | dying, for each death | tallies
const keySubscription byte = 1

// Save implements [shard.Machine].
func (m *Machine) Save(w shard.StateWriter) {
	for _, id := range slices.Sorted(maps.Keys(m.unsaved)) {
		key := binary.BigEndian.AppendUint64([]byte{keySubscription}, uint64(id))
		if s := m.subscriptions[id]; s != nil {
			w.Set(key, s.encode())
		} else {
			w.Delete(key)
		}
	}
	m.unsaved = map[controller.QueueID]struct{}{}
}

func (s *Subscription) encode() []byte {
	terms, _ := json.Marshal(s.Terms) // it has only numbers and flags
	w := codec.Writer{Buf: []byte{formatVersion}}
	w.Bytes(terms)
	w.Bool(s.Used)
	w.Count(len(s.Lanes))
	for _, l := range s.Lanes {
		w.Uint(uint64(l.Partition))
		for _, number := range [...]int64{l.Floor, l.Mark, l.Bytes, l.Leased.Count, l.Leased.Bytes} {
			w.Int(number)
		}
		l.Gone.encode(&w)
		for _, fate := range Deaths {
			l.DyingOf(fate).encode(&w)
		}
		l.Returns.encode(&w)
	}
	return w.Buf
}

// Restore implements [shard.Machine].
func (m *Machine) Restore(key, value []byte) error {
	if len(key) != 9 || key[0] != keySubscription {
		return codec.ErrMalformed
	}
	s, r := &Subscription{Queue: controller.QueueID(binary.BigEndian.Uint64(key[1:]))}, codec.NewReader(value)
	if r.Version(formatVersion); r.Err() != nil {
		return r.Err()
	}
	if json.Unmarshal(r.Bytes(), &s.Terms) != nil {
		return codec.ErrMalformed
	}
	s.Used = r.Bool()
	for range r.Count() {
		l := &Lane{
			Partition: controller.PartitionID(r.Uint()), Floor: r.Int(), Mark: r.Int(), Bytes: r.Int(),
			Leased: Amount{Count: r.Int(), Bytes: r.Int()}, Gone: decodeSpans(r),
		}
		var dying [fateCount]Spans
		for _, fate := range Deaths {
			if dying[fate] = decodeSpans(r); len(dying[fate]) > 0 {
				l.Dying = &dying
			}
		}
		l.Returns, s.Lanes = decodeTallies(r), append(s.Lanes, l)
	}
	m.subscriptions[s.Queue] = s
	return r.Finish()
}
