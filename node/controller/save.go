package controller

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"tercet/node/shard"
	"tercet/storage/codec"
)

// The first byte of each saved key.
const (
	keyCounters byte = 1
	keyShard    byte = 2 // position
	keyTopic    byte = 3 // name
	keyNote     byte = 4 // key
)

// Save implements [shard.Machine].
func (m *Machine) Save(w shard.StateWriter) {
	w.Set([]byte{keyCounters}, encode(m.counters))
	for _, s := range m.shards[m.savedShards:] {
		w.Set(binary.BigEndian.AppendUint32([]byte{keyShard}, uint32(Position(s.ID))), encode(s))
	}
	m.savedShards = len(m.shards)
	for _, name := range slices.Sorted(maps.Keys(m.unsavedTopics)) {
		key := append([]byte{keyTopic}, name...)
		if topic := m.topics[name]; topic != nil {
			w.Set(key, encode(topic))
		} else {
			w.Delete(key)
		}
	}
	clear(m.unsavedTopics)
	for _, name := range slices.Sorted(maps.Keys(m.unsavedNotes)) {
		if key := append([]byte{keyNote}, name...); m.notes[name] != "" {
			w.Set(key, encode(m.notes[name]))
		} else {
			w.Delete(key)
		}
	}
	clear(m.unsavedNotes)
}

// Restore implements [shard.Machine].
func (m *Machine) Restore(key, value []byte) error {
	switch codec.NewReader(key).Byte() {
	case keyCounters:
		return decode(value, &m.counters)
	case keyShard:
		var s Shard
		if err := decode(value, &s); err != nil {
			return err
		}
		if Position(s.ID) != m.savedShards+1 {
			return fmt.Errorf("shard %d follows shard %d", s.ID, m.savedShards)
		}
		if m.savedShards++; m.savedShards > len(m.shards) {
			m.shards = append(m.shards, s)
		}
		m.shards[m.savedShards-1] = s
		return nil
	case keyTopic:
		topic := new(Topic)
		if err := decode(value, topic); err != nil {
			return err
		}
		m.put(topic)
		return nil
	case keyNote:
		var text string
		err := decode(value, &text)
		(&Note{Key: string(key[1:]), Text: text}).writeTo(m.notes)
		return err
	}
	return codec.ErrMalformed
}
