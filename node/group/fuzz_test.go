package group

import (
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/storage/index"
	"tercet/transport/fuzzseed"
)

func wantRestorable(t failer, m *Machine) {
	t.Helper()
	store, changes, restored := index.NewMemory(), new(index.Batch), NewMachine()
	m.Save(shard.StateWriter{Batch: changes})
	err := store.Commit(changes)
	_ = store.Scan(nil, nil, func(key, value []byte) bool {
		if err == nil {
			err = restored.Restore(key, value)
		}
		return true
	})
	equal(t, err, nil)
	wantSameState(t, restored, m)
}

func wantSameState(t failer, got, want *Machine) {
	t.Helper()
	if !reflect.DeepEqual(got.groups, want.groups) || got.used != want.used || got.begunMillis != want.begunMillis ||
		!reflect.DeepEqual(got.locks, want.locks) || got.lockCount != want.lockCount {
		t.Fatalf("got %+v, using %+v; want %+v, using %+v", got.asModel(), got.used, want.asModel(), want.used)
	}
}

func FuzzApply(f *testing.F) {
	commit := commitCommand(verbCommit, modelTerm, "a", []Offset{{Partition: 1, Offset: 5, Metadata: "m"}, {Partition: 300}})
	fuzzseed.Add(f, commit, membershipCommand(modelTerm, "a", rapid.Custom(drawMembership).Example(1)),
		deleteCommand(modelTerm, "a"), controller.EncodeOrder(controller.OrderDrop, []controller.PartitionID{1}))
	lock := lockCommand(verbLock, "a", Holder{"x", 5}, 1, 300)
	fuzzseed.Add(f, lock, lockCommand(verbUnlock, "a", Holder{"x", 6}, 300),
		commitCommand(verbGuestCommit, modelTerm, "b", []Offset{{Partition: 1}}), commitCommand(verbResume, modelTerm, "a", []Offset{{Partition: 1}}))
	for seed := range 12 {
		fuzzseed.Add(f, rapid.Custom(drawNewerCommand).Example(seed))
	}
	f.Fuzz(func(t *testing.T, command []byte) {
		m, at := NewMachine(), &shard.Applying{Term: modelTerm}
		m.Apply(at, commit)
		m.Apply(at, lock)
		used := m.used
		if resultError(m.Apply(at, command)) != nil && m.used != used {
			t.Fatal("a refused command changed the state")
		}
		wantRestorable(t, m)
	})
}

// An input is the length of a key, in one byte, the key, and a value.
func FuzzRestore(f *testing.F) {
	pair := func(key, value []byte) []byte { return append(append([]byte{byte(len(key))}, key...), value...) }
	fuzzseed.Add(f, pair(groupKey("b"), rapid.Custom(drawMembership).Example(1).encode()),
		pair(consumerID{"a", "m"}.key(), consumerProfile{topics: []string{"t"}, held: make([]holding, 2)}.encode()),
		pair([]byte("na"), []byte{formatVersion, 1, 1, 8}), pair([]byte{keyBegun}, []byte{formatVersion, 8}),
		pair(partitionKey(keyLock, offsetID{"a", 300}), Holder{"x", 5}.value()),
		pair(partitionKey(keyOffset, offsetID{"a", 300}), offsetValue(Offset{Offset: 5, Metadata: "m", CommitTimeMillis: 9})))
	f.Fuzz(func(t *testing.T, input []byte) {
		if len(input) == 0 || int(input[0]) >= len(input) {
			return
		}
		m, key, value := NewMachine(), input[1:][:input[0]], input[1:][input[0]:]
		if string(key) != string(groupKey("a")) {
			m.Apply(&shard.Applying{Term: modelTerm}, membershipCommand(modelTerm, "a", membership{}))
		}
		if m.Restore(key, value) != nil {
			return
		}
		m.dirtyBegun = true
		for name, locks := range m.locks {
			for id := range locks {
				m.dirtyLocks[offsetID{group: name, partition: id}] = struct{}{}
			}
		}
		for name, g := range m.groups {
			m.dirtyGroups[name], m.dirtyNotes[name] = struct{}{}, struct{}{}
			for id := range g.consumers {
				m.dirtyConsumers[consumerID{name, id}] = struct{}{}
			}
			for id := range g.offsets {
				m.dirtyOffsets[offsetID{group: name, partition: id}] = struct{}{}
			}
		}
		wantRestorable(t, m)
	})
}
