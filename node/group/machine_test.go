package group

import (
	"bytes"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/storage/index"
)

const modelTerm = 3

var (
	smallLimit = usage{groups: 3, offsets: 6, bytes: 1200}
	names      = rapid.SampledFrom([]string{"", "a", "ab", "o", "\xff"})
	partitions = rapid.SampledFrom([]controller.PartitionID{0, 1, 300, 1 << 60})
)

// A model is the machine without its bookkeeping: it tries a change, and then counts everything.
type model map[string]modelGroup

type modelGroup struct {
	membership membership
	offsets    map[controller.PartitionID]Offset
}

func (m model) used() (used usage) {
	for name, g := range m {
		used.groups++
		used.offsets += len(g.offsets)
		used.bytes += groupOverheadBytes + len(name) + len(g.membership.encode())
		for _, o := range g.offsets {
			used.bytes += offsetOverheadBytes + len(o.Metadata)
		}
	}
	return used
}

func (m model) try(name string, change func(*modelGroup)) outcome {
	g := modelGroup{m[name].membership, map[controller.PartitionID]Offset{}}
	maps.Copy(g.offsets, m[name].offsets)
	change(&g)
	next := maps.Clone(m)
	next[name] = g
	switch used := next.used(); {
	case used.groups > smallLimit.groups:
		return outcomeTooManyGroups
	case used.offsets > smallLimit.offsets:
		return outcomeTooManyOffsets
	case used.bytes > smallLimit.bytes:
		return outcomeTooManyBytes
	}
	m[name] = g
	return outcomeApplied
}

func drawMembership(t *rapid.T) membership {
	m := membership{
		generation: rapid.Int32().Draw(t, "generation"), assigned: rapid.Bool().Draw(t, "assigned"),
		protocolType: "type", protocol: "protocol", leader: "leader",
	}
	for range rapid.IntRange(0, 3).Draw(t, "members") {
		m.members = append(m.members, profile{
			id: "id", instanceID: names.Draw(t, "instance"), clientID: "client", clientHost: "host",
			sessionTimeout: time.Second, rebalanceTimeout: time.Hour,
			assignment: rapid.SliceOfN(rapid.Byte(), 1, 100).Draw(t, "assignment"),
			protocols:  []Protocol{{"one", []byte{1}}, {"two", []byte{2}}},
		})
	}
	return m
}

// drawCommand returns a command and what it does to a model.
func drawCommand(t *rapid.T, term uint64, now int64) ([]byte, func(model) outcome) {
	name := names.Draw(t, "name")
	ids := rapid.SliceOfN(partitions, 1, 3).Draw(t, "partitions")
	switch rapid.IntRange(0, 5).Draw(t, "verb") {
	case 2:
		stored := drawMembership(t)
		return membershipCommand(term, name, stored), func(m model) outcome {
			return m.try(name, func(g *modelGroup) { g.membership = stored })
		}
	case 3:
		return deleteCommand(term, name), func(m model) outcome {
			if _, exists := m[name]; !exists {
				return outcomeNotFound
			}
			delete(m, name)
			return outcomeApplied
		}
	case 4:
		return controller.EncodeOrder(controller.OrderDrop, ids), func(m model) outcome {
			for _, g := range m {
				maps.DeleteFunc(g.offsets, func(id controller.PartitionID, _ Offset) bool {
					return slices.Contains(ids, id)
				})
			}
			return outcomeApplied
		}
	}
	var offsets []Offset
	for _, id := range ids {
		offsets = append(offsets, Offset{
			Partition: id, Offset: rapid.Int64().Draw(t, "offset"), LeaderEpoch: rapid.Int32().Draw(t, "epoch"),
			Metadata: strings.Repeat("m", rapid.IntRange(0, 200).Draw(t, "metadata")), CommitTimeMillis: now,
		})
	}
	return commitCommand(verbCommit, term, name, latestByPartition(offsets)), func(m model) outcome {
		return m.try(name, func(g *modelGroup) {
			for _, o := range offsets {
				g.offsets[o.Partition] = o
			}
		})
	}
}

func (m *Machine) asModel() model {
	contents := model{}
	for name, g := range m.groups {
		stored, _ := m.membership(name)
		contents[name] = modelGroup{stored, g.offsets}
	}
	return contents
}

func smallMachine() *Machine {
	m := NewMachine()
	m.limit = smallLimit
	return m
}

// applyAndScribble shows up a machine that keeps a command's bytes.
func applyAndScribble(m *Machine, now int64, command []byte) outcome {
	command = bytes.Clone(command)
	defer clear(command)
	return outcome(m.Apply(&shard.Applying{Term: modelTerm, TimeMillis: now}, command)[0])
}

func save(t failer, m *Machine, store index.Store) (changes int) {
	var batch index.Batch
	m.Save(shard.StateWriter{Batch: &batch})
	equal(t, store.Commit(&batch), nil)
	return batch.Len()
}

func restore(t failer, store index.Store) (*Machine, map[string]string) {
	m, saved := smallMachine(), map[string]string{}
	equal(t, store.Scan(nil, []byte{0xff}, func(key, value []byte) bool {
		saved[string(key)] = string(value)
		value = bytes.Clone(value)
		defer clear(value)
		equal(t, m.Restore(key, value), nil)
		return true
	}), nil)
	return m, saved
}

func TestMachineMatchesModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// One replica saves and restarts at any point; the other saves once, at the end.
		machine, steady, want := smallMachine(), smallMachine(), model{}
		store, steadyStore := index.NewMemory(), index.NewMemory()
		for now := range int64(60) {
			term := rapid.SampledFrom([]uint64{modelTerm, modelTerm, modelTerm, modelTerm - 1}).Draw(t, "term")
			command, effect := drawCommand(t, term, now)
			wantOutcome := outcomeWrongTerm
			if term == modelTerm || command[0] == controller.OrderDrop {
				wantOutcome = effect(want)
			}
			equal(t, applyAndScribble(machine, now, command), wantOutcome)
			equal(t, applyAndScribble(steady, now, command), wantOutcome)
			if rapid.IntRange(0, 3).Draw(t, "save") == 3 {
				save(t, machine, store)
				if rapid.Bool().Draw(t, "restart") {
					machine, _ = restore(t, store)
				}
				equal(t, save(t, machine, store), 0)
			}
			if got := machine.asModel(); !reflect.DeepEqual(got, want) {
				t.Fatalf("machine holds %+v, want %+v", got, want)
			}
			equal(t, machine.used, want.used())
		}
		save(t, machine, store)
		save(t, steady, steadyStore)
		_, saved := restore(t, store)
		if _, steadySaved := restore(t, steadyStore); !maps.Equal(saved, steadySaved) {
			t.Fatalf("replicas saved %q and %q", saved, steadySaved)
		}
	})
}

func TestDamagedCommandsLeaveASoundMachine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		machine, store := smallMachine(), index.NewMemory()
		for range 40 {
			command, _ := drawCommand(t, modelTerm, 0)
			from := rapid.IntRange(0, len(command)).Draw(t, "from")
			to := min(len(command), from+rapid.IntRange(0, 3).Draw(t, "cut"))
			command = slices.Replace(command, from, to, rapid.SliceOfN(rapid.Byte(), 0, 3).Draw(t, "noise")...)
			result := applyAndScribble(machine, 0, command)
			if changes := save(t, machine, store); result != outcomeApplied && changes > 0 {
				t.Fatalf("a command refused with outcome %d made %d changes", result, changes)
			}
		}
		restored, _ := restore(t, store)
		if !reflect.DeepEqual(restored.groups, machine.groups) {
			t.Fatalf("restored %+v, want %+v", restored.asModel(), machine.asModel())
		}
		equal(t, restored.used, machine.used)
	})
}

func TestSaveWritesOnlyTheOffsetThatChanged(t *testing.T) {
	machine, store := NewMachine(), index.NewMemory()
	applyAndScribble(machine, 0, commitCommand(verbCommit, modelTerm, "g", []Offset{{Partition: 1}, {Partition: 2}}))
	equal(t, save(t, machine, store), 3)
	applyAndScribble(machine, 0, commitCommand(verbCommit, modelTerm, "g", []Offset{{Partition: 2, Offset: 1}}))
	equal(t, save(t, machine, store), 1)
}

// These bytes are in users' data directories, so they must stay readable.
func TestStoredFormat(t *testing.T) {
	machine, store := NewMachine(), index.NewMemory()
	const members = "\x01\x0a\x01\x01t\x01p\x01m\x01" + "\x01m\x01i\x01c\x01h\x02\x04\x01A\x01\x01p\x01M"
	equal(t, applyAndScribble(machine, 4, []byte("\x11\x01\x03\x01g\x1b"+members)), outcomeApplied)
	equal(t, applyAndScribble(machine, 4, []byte("\x10\x01\x03\x01g\x01\x07\x12\x01\x01x")), outcomeApplied)
	stored, _ := machine.membership("g")
	equal(t, string(stored.encode()), members)
	equal(t, stored.generation, 5)
	equal(t, stored.members[0].rebalanceTimeout, 2*time.Millisecond)
	equal(t, machine.offsets("g").All()[0], Offset{7, 9, -1, "x", 4})
	save(t, machine, store)
	_, saved := restore(t, store)
	equal(t, saved["gg"], members)
	equal(t, saved["o\x01g\x00\x00\x00\x00\x00\x00\x00\x07"], "\x01\x12\x01\x01x\x08")
}

func TestRestoreRefusesWhatItCannotRead(t *testing.T) {
	for name, entry := range map[string][2][]byte{
		"no key":          {nil, nil},
		"future version":  {groupKey("g"), append([]byte{2}, membership{}.encode()[1:]...)},
		"short key":       {partitionKey(keyOffset, offsetID{"g", 1})[:5], offsetValue(Offset{})},
		"orphaned offset": {partitionKey(keyOffset, offsetID{"g", 1}), offsetValue(Offset{})},
	} {
		if NewMachine().Restore(entry[0], entry[1]) == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}
