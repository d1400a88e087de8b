package partition

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"tercet/node/controller"
	"tercet/storage/codec"
	"tercet/storage/index"
)

func TestReplicasAgreeWheneverTheySaveOrRestart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		steady, restless := newReplica(t, 1, 2, 3), newReplica(t, 1, 2, 3)
		steady.maxProducers, restless.maxProducers = 5, 5
		for range rapid.IntRange(1, 100).Draw(t, "steps") {
			id := controller.PartitionID(rapid.IntRange(1, 4).Draw(t, "partition"))
			command := appendCommand(id, sent(
				rapid.Int64Range(0, 5).Draw(t, "producer"), rapid.Int16Range(0, 1).Draw(t, "epoch"),
				rapid.Int32Range(0, 2).Draw(t, "sequence"), 1))
			switch rapid.SampledFrom([]rune("aaaaaaaaaapptssrredxg")).Draw(t, "step") {
			case 'p':
				command = appendCommand(id, timed(rapid.Int64Range(-1, 50).Draw(t, "time")))
			case 'x':
				command = Trim{Offset: rapid.Int64Range(-1, 9).Draw(t, "start")}.Command(id)
			case 'g':
				command = SkipCommand(id, rapid.Int64Range(0, 30).Draw(t, "end"))
			case 't':
				steady.at.Term++
				restless.at.Term++
			case 's':
				restless.save()
			case 'r':
				restless.restart()
			case 'e':
				command = controller.EncodeOrder(controller.OrderEnsure, []controller.PartitionID{id})
			case 'd':
				command = controller.EncodeOrder(controller.OrderDrop, []controller.PartitionID{id})
			}
			if a, b := steady.apply(command), restless.apply(command); !bytes.Equal(a, b) {
				t.Fatalf("the results are %x and %x", a, b)
			}
			occupied := slices.DeleteFunc(restless.Partitions(), func(p *Partition) bool { return p.Start() == p.End() })
			if rapid.Bool().Draw(t, "list") && !slices.Equal(restless.Occupied(), occupied) {
				t.Fatalf("%d partitions are listed as occupied, and %d have records", len(restless.Occupied()), len(occupied))
			}
			remembered := 0
			for _, p := range restless.partitions {
				remembered += len(p.producers)
			}
			if remembered != restless.producers || remembered > 5 {
				t.Fatalf("%d producers are remembered, and %d counted", remembered, restless.producers)
			}
		}
		from, to := []byte(statePrefix), index.PrefixEnd([]byte(statePrefix))
		if a, b := steady.dump(from, to), restless.dump(from, to); !slices.Equal(a, b) {
			t.Fatalf("the saved states differ:\n%v\n%v", a, b)
		}
	})
}

// The neighbours' ids, and the last byte of 255, are where a wrong range would show.
func TestDropErasesEveryKeyOfThePartitionAndNoOther(t *testing.T) {
	dropped, never := newReplica(t, 254, 255, 256), newReplica(t, 254, 256)
	for _, r := range []*replica{dropped, never} {
		for _, id := range []controller.PartitionID{254, 255, 256} {
			r.apply(appendCommand(id, sent(1, 0, 0, 1)))
			r.apply(appendCommand(id, timed(5)))
		}
		r.save()
		r.apply(appendCommand(255, sent(2, 0, 0, 1)))
		r.order(controller.OrderDrop, 255)
		r.wantAppend(255, timed(1), 0, ErrAbsent)
	}
	if got, want := dropped.dump(nil, nil), never.dump(nil, nil); !slices.Equal(got, want) || len(got) != 6 {
		t.Errorf("the index holds\n%v, want\n%v", got, want)
	}
}

func TestTheListOfPartitionsFollowsEveryOrder(t *testing.T) {
	r := newReplica(t, 3, 1)
	want := func(ids ...controller.PartitionID) {
		t.Helper()
		listed := r.Partitions()
		if !slices.EqualFunc(listed, ids, func(p *Partition, id controller.PartitionID) bool { return p.id == id }) {
			t.Fatalf("%d are listed, and they are not %v", len(listed), ids)
		}
		clear(listed) // it is the caller's
	}
	want(1, 3)
	want(1, 3)
	r.order(controller.OrderEnsure, 2)
	want(1, 2, 3)
	r.order(controller.OrderDrop, 1)
	want(2, 3)
}

func TestARepeatedEnsureKeepsThePartition(t *testing.T) {
	r := newReplica(t, 1)
	r.mustAppend(1, timed(1))
	r.order(controller.OrderEnsure, 1)
	r.wantAppend(1, timed(1), 1, nil)
}

func TestTakeChangedVisitsEachChangeOnce(t *testing.T) {
	r := newReplica(t, 1, 2, 3)
	r.mustAppend(3, sent(1, 0, 0, 1))
	r.TakeChanged(func(controller.PartitionID) {})
	r.mustAppend(2, timed(1))
	r.mustAppend(2, timed(1))
	r.mustAppend(3, sent(1, 0, 0, 1))
	r.order(controller.OrderDrop, 1)
	var changed []controller.PartitionID
	for range 2 {
		r.TakeChanged(func(id controller.PartitionID) { changed = append(changed, id) })
	}
	if !slices.Equal(changed, []controller.PartitionID{2, 1}) {
		t.Errorf("visited %v", changed)
	}
}

func TestMalformedAppendsAreRefused(t *testing.T) {
	good := appendCommand(1, timed(1))
	for name, command := range map[string][]byte{
		"empty":           nil,
		"no batch":        AppendHead(1),
		"a short batch":   appendCommand(1, timed(1)[:60]),
		"no records":      appendCommand(1, make([]byte, 61)),
		"an unknown verb": slices.Concat([]byte{verbSkip + 1}, good[1:]),
		"a later version": slices.Concat([]byte{verbAppend, formatVersion + 1}, good[2:]),
	} {
		r := newReplica(t, 1)
		if got := r.apply(command); !bytes.Equal(got, encodeResult(0, codec.ErrMalformed)) {
			t.Errorf("%s: the result is %x", name, got)
		}
		r.wantAppend(1, timed(1), 0, nil)
	}
}

func TestApplyTakesAnyBytes(t *testing.T) {
	templates := [][]byte{
		nil, appendCommand(1, sent(1, 0, 0, 2)), appendCommand(1, timed(3)), Trim{Offset: 1}.Command(1), SkipCommand(1, 9),
		controller.EncodeOrder(controller.OrderEnsure, []controller.PartitionID{1, 2}),
		controller.EncodeOrder(controller.OrderDrop, []controller.PartitionID{2}),
	}
	rapid.Check(t, func(t *rapid.T) {
		r := newReplica(t, 1)
		for range 30 {
			command := slices.Clone(rapid.SampledFrom(templates).Draw(t, "template"))
			at := rapid.IntRange(0, len(command)).Draw(t, "at")
			noise := rapid.SliceOfN(rapid.Byte(), 0, 20).Draw(t, "noise")
			if copy(command[at:], noise); rapid.Bool().Draw(t, "cut") {
				command = append(command[:at], noise...)
			}
			r.apply(command)
		}
		r.restart()
	})
}

func TestRestoreRefusesWhatItCannotRead(t *testing.T) {
	key, value := partitionKey(keyPartition, 1), newPartition(1).encode()
	orphan := withNumber(partitionKey(keyProducer, 1), 1)
	for name, pair := range map[string][2][]byte{
		"a short key":                  {key[:8], value},
		"an unknown key":               {partitionKey(9, 1), value},
		"a producer with no partition": {orphan, new(producer).encode()},
		"a short value":                {key, value[:len(value)-1]},
		"a long value":                 {key, slices.Concat(value, []byte{0})},
		"a later version":              {key, slices.Concat([]byte{formatVersion + 1}, value[1:])},
	} {
		if NewMachine().Restore(pair[0], pair[1]) == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	if newReplica(t, 1).Restore(orphan, new(producer).encode()) == nil {
		t.Error("a producer with no batches was accepted")
	}
}

func TestEpochsFollowTheModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newReplica(t, 1)
		var epochOf, starts []int32 // by offset, and the first offset of each epoch
		for range rapid.SampledFrom([]int{0, 1, 5, 64, 65, 90}).Draw(t, "epochs") {
			r.at.Term += rapid.Uint64Range(1, 3).Draw(t, "gap")
			starts = append(starts, int32(len(epochOf)))
			for range rapid.IntRange(1, 2).Draw(t, "batches") {
				r.mustAppend(1, timed(1))
				epochOf = append(epochOf, int32(r.at.Term))
			}
		}
		r.restart()
		p, current := r.Partition(1), int32(r.at.Term)+rapid.Int32Range(0, 2).Draw(t, "idle terms")
		horizon := 0 // the epochs of earlier offsets are forgotten
		if len(starts) > 64 {
			horizon = int(starts[len(starts)-64])
		}
		for offset, want := range slices.Concat(epochOf, []int32{current}) {
			if offset < horizon {
				want = -1
			}
			if got := p.EpochAt(int64(offset), current); got != want {
				t.Fatalf("offset %d is of epoch %d, want %d", offset, got, want)
			}
		}
		for wanted := int32(-1); wanted <= current+1; wanted++ {
			wantEnd, _ := slices.BinarySearch(epochOf, wanted+1)
			wantEpoch := wanted
			switch {
			case wanted < 0 || wanted > current:
				wantEpoch, wantEnd = -1, -1
			case wantEnd <= horizon:
				wantEnd = horizon // never too low, which would make a consumer rewind
			case wanted < current:
				wantEpoch = epochOf[wantEnd-1]
			}
			if epoch, end := p.EndOfEpoch(wanted, current); epoch != wantEpoch || end != int64(wantEnd) {
				t.Fatalf("epoch %d: got %d at %d, want %d at %d", wanted, epoch, end, wantEpoch, wantEnd)
			}
		}
	})
}
