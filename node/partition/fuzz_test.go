package partition

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"tercet/node/controller"
	"tercet/storage/batch"
	"tercet/storage/index"
	"tercet/transport/fuzzseed"
)

func FuzzApply(f *testing.F) {
	fuzzseed.Add(f, appendCommand(1, sent(1, 0, 2, 2)), appendCommand(1, timed(3)), Trim{Offset: 1}.Command(1),
		SkipCommand(1, 9), controller.EncodeOrder(controller.OrderEnsure, []controller.PartitionID{1, 2}),
		controller.EncodeOrder(controller.OrderDrop, []controller.PartitionID{1}))
	fuzzseed.Add(f, heldCommands()...)
	fuzzseed.Add(f, slices.Concat(AppendHeadWithin(1, ticketOf(2, 0, 1)), within(sent(2, 0, 0, 1))), markerOf(ticketOf(1, 1, 1), false),
		Plan{Goal: Goal{Aborted: 2, Keys: 2}}.Command(1, 1))
	f.Fuzz(func(t *testing.T, command []byte) {
		steady, restless := newReplica(t, 1), newReplica(t, 1)
		for _, next := range [][]byte{
			appendCommand(1, sent(1, 0, 0, 2)), holdCommand(1, Hold{}), holdCommand(1, half), command, command, Trim{Offset: -1}.Command(1),
			releaseCommand(0), controller.EncodeOrder(controller.OrderDrop, []controller.PartitionID{2}),
		} {
			if a, b := steady.apply(next), restless.apply(next); !bytes.Equal(a, b) {
				t.Fatalf("the result is %x, and %x after a restart", a, b)
			}
			restless.restart()
		}
		from, to := []byte(statePrefix), index.PrefixEnd([]byte(statePrefix))
		if a, b := steady.dump(from, to), restless.dump(from, to); !slices.Equal(a, b) {
			t.Fatalf("the saved states differ:\n%v\n%v", a, b)
		}
	})
}

// An input's first byte says where its command is cut in two.
func FuzzApplyParted(f *testing.F) {
	var seeds [][]byte
	for _, head := range [][]byte{AppendHead(1), AppendHead(2), AppendHeadWithin(1, ticketOf(2, 0, 1))} {
		for _, b := range []batch.Batch{timed(3), sent(1, 0, 0, 2), sent(1, 0, 5, 1), within(sent(2, 0, 0, 1)), {1}} {
			for cut := len(head) - 1; cut <= len(head)+1; cut++ {
				seeds = append(seeds, slices.Concat([]byte{byte(cut)}, head, b))
			}
		}
	}
	for _, command := range heldCommands() {
		seeds = append(seeds, append([]byte{3}, command...))
	}
	fuzzseed.Add(f, seeds...)
	f.Fuzz(func(t *testing.T, input []byte) {
		if len(input) == 0 {
			return
		}
		command, cut := input[1:], min(int(input[0]), len(input)-1)
		whole, parted := newReplica(t, 1), newReplica(t, 1)
		for range 2 {
			want := whole.apply(command)
			parted.at = whole.at
			if got := parted.ApplyParted(&parted.at, command[:cut], command[cut:]); !bytes.Equal(got, want) {
				t.Fatalf("the result is %x, and %x in parts", want, got)
			}
		}
		if a, b := whole.dump(nil, []byte{0xff}), parted.dump(nil, []byte{0xff}); !slices.Equal(a, b) {
			t.Fatalf("the states or the places differ:\n%v\n%v", a, b)
		}
	})
}

// The first byte of an input is that of the key.
func FuzzRestore(f *testing.F) {
	known := &producer{lastIndex: 4, batches: []sentBatch{{count: 1}, {sequence: 1, count: 2, offset: 1}}}
	p := &Partition{start: 1, end: 3, maxTime: 9, written: 140, epochs: []epochStart{{1, 0}, {4, 1}}}
	fuzzseed.Add(f, append([]byte{keyPartition}, p.encode()...), append([]byte{keyProducer}, known.encode()...))
	f.Fuzz(func(t *testing.T, input []byte) {
		if len(input) == 0 {
			return
		}
		r, key := newReplica(t, 1), partitionKey(input[0], 1)
		if input[0] == keyProducer {
			key = withNumber(key, 7)
		}
		if r.Restore(key, input[1:]) != nil {
			return
		}
		r.apply(appendCommand(1, sent(7, 0, 3, 1)))
		r.touch(r.Partition(1))
		before := r.Partition(1).encode()
		if r.restart(); !bytes.Equal(r.Partition(1).encode(), before) {
			t.Fatalf("%x was restored as %x", before, r.Partition(1).encode())
		}
	})
}

func sampleBundle() Bundle {
	b := Bundle{ID: 300}
	for i, stored := range [][]byte{timed(5, 9), nil, timed(7)} {
		e := extent{base: 10, count: int64(2 - i/2), epoch: 3, maxTime: 9 - int64(i), reach: 9, storedAt: 1000}
		if e.place.Length = uint32(len(stored)); i > 0 {
			e.base, e.position = b.extents[i-1].end(), b.extents[i-1].endPosition()
		}
		b.extents, b.batches = append(b.extents, e), append(b.batches, stored)
	}
	return b
}

func FuzzDecodeBundle(f *testing.F) {
	seed := encodeBundle(sampleBundle())
	if _, err := DecodeBundle(seed); err != nil {
		f.Fatal(err)
	}
	fuzzseed.Add(f, seed)
	f.Fuzz(func(t *testing.T, input []byte) {
		b, err := DecodeBundle(input)
		if err != nil || len(b.extents) == 0 {
			return
		}
		for i, e := range b.extents {
			if !bytes.Equal(input[e.place.Offset:][:e.size()], b.batches[i]) || e.size() > 0 && b.batches[i].Verify() != nil {
				t.Fatalf("batch %d is damaged, or not at %+v", i, e.place)
			}
		}
		again, err := DecodeBundle(encodeBundle(b))
		if err != nil || !reflect.DeepEqual(placeless(again.extents), placeless(b.extents)) {
			t.Fatalf("%+v became %+v, %v", b.extents, again.extents, err)
		}
	})
}

func FuzzIndexRun(f *testing.F) {
	// roundTrip stores a change in an empty index, and reads it as runs.
	roundTrip := func(change func(*index.Batch)) (store index.Store, extents []extent, err error) {
		var changes index.Batch
		change(&changes)
		store = index.NewMemory()
		if err = store.Commit(&changes); err == nil {
			err = scanAllRuns(store, func(_ controller.PartitionID, run []extent) bool {
				extents = append(extents, run...)
				return true
			})
		}
		return store, extents, err
	}
	store, _, _ := roundTrip(func(changes *index.Batch) { setRuns(changes, 1, sampleBundle().extents) })
	_ = store.Scan(nil, nil, func(_, value []byte) bool { fuzzseed.Add(f, value); return false })
	f.Fuzz(func(t *testing.T, value []byte) {
		_, run, err := roundTrip(func(changes *index.Batch) { changes.Set(runKey(1, 0), value) })
		if err != nil || len(run) > extentsPerRun {
			return
		}
		_, again, err := roundTrip(func(changes *index.Batch) { setRuns(changes, 1, run) })
		if err != nil || len(run) == 0 || !slices.Equal(again, run) {
			t.Fatalf("%+v became %+v, %v", run, again, err)
		}
	})
}
