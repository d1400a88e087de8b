package controller

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"tercet/node/exchange"
	"tercet/node/shard"
	"tercet/storage/codec"
)

// The first byte of each saved key.
const (
	keyCounters byte = 1
	keyShard    byte = 2 // position
	keyTopic    byte = 3 // name
	keyNote     byte = 4 // key
	keyQueue    byte = 5 // id
	keyExchange byte = 6 // name
	keyBinding  byte = 7 // identity
)

// Save implements [shard.Machine].
func (m *Machine) Save(w shard.StateWriter) {
	w.Set([]byte{keyCounters}, encode(m.counters))
	for i, s := range m.shards {
		if _, moved := m.movedShards[i+1]; moved || i >= m.savedShards {
			w.Set(binary.BigEndian.AppendUint32([]byte{keyShard}, uint32(i+1)), encode(s))
		}
	}
	clear(m.movedShards)
	m.savedShards = len(m.shards)
	for _, name := range slices.Sorted(maps.Keys(m.unsavedTopics)) {
		store(w, append([]byte{keyTopic}, name...), m.topics[name])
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
	for _, id := range slices.Sorted(maps.Keys(m.queues.unsaved)) {
		store(w, binary.BigEndian.AppendUint64([]byte{keyQueue}, uint64(id)), m.queues.byID[id])
	}
	clear(m.queues.unsaved)
	m.saveAccess(w)
	m.exchanges.Save(
		func(key string, x *exchange.Exchange) { store(w, append([]byte{keyExchange}, key...), x) },
		func(key string, b *exchange.Binding) { store(w, append([]byte{keyBinding}, key...), b) },
	)
}

// store deletes the key for a nil value.
func store[T any](w shard.StateWriter, key []byte, value *T) {
	if value != nil {
		w.Set(key, encode(value))
	} else {
		w.Delete(key)
	}
}

func restore[T any](value []byte, add func(*T) error) error {
	decoded := new(T)
	if err := decode(value, decoded); err != nil {
		return err
	}
	return add(decoded)
}

// Restore implements [shard.Machine].
func (m *Machine) Restore(key, value []byte) error {
	switch codec.NewReader(key).Byte() {
	case keyCounters:
		err := decode(value, &m.counters)
		m.offsetsTopic.ReplicationFactor = m.DefaultReplication()
		return err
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
		return restore(value, func(topic *Topic) error { m.put(topic); return nil })
	case keyQueue:
		return restore(value, m.restoreQueue)
	case keyExchange:
		defer m.exchanges.MarkSaved()
		return restore(value, m.exchanges.Declare)
	case keyBinding:
		defer m.exchanges.MarkSaved()
		return restore(value, m.exchanges.Bind)
	case keyUser, keyRule, keyQuota:
		return m.restoreAccess(key[0], value)
	case keyNote:
		var text string
		err := decode(value, &text)
		(&Note{Key: string(key[1:]), Text: text}).writeTo(m.notes)
		return err
	}
	return codec.ErrMalformed
}

func (m *Machine) restoreQueue(q *Queue) error {
	if len(q.Partitions) == 0 || q.Lanes < 0 || q.Lanes > len(q.Partitions) {
		return codec.ErrMalformed
	}
	m.queues.put(q)
	return nil
}
