package partition

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/storage/codec"
	"tercet/storage/index"
)

func encodeBundle(b Bundle) []byte {
	var w codec.Writer
	b.Encode(&w)
	return w.Buf
}

// export returns the offsets as a peer would get them.
func (h *history) export(span Span) (decoded Bundle) {
	h.await(func(done func()) {
		h.reader.Read(h.Partition(1), Request{Span: span, MaxBytes: 1 << 30}, func(b Bundle, err error) {
			must(h.t, err)
			decoded, err = DecodeBundle(encodeBundle(b))
			must(h.t, err)
			if decoded.ID != 1 || !reflect.DeepEqual(placeless(decoded.extents), placeless(b.extents)) ||
				!reflect.DeepEqual(decoded.Batches(), b.Batches()) {
				h.t.Fatalf("the bundle of %v decodes to another, of %v", b.Span(), decoded.Span())
			}
			done()
		})
	})
	return decoded
}

func placeless(extents []extent) []extent {
	extents = slices.Clone(extents)
	for i := range extents {
		extents[i].place.Segment, extents[i].place.Offset = 0, 0
	}
	return extents
}

// prepare writes the bundles to the log, and returns what adopts them.
func (h *history) prepare(bundles ...Bundle) (adopt func()) {
	var c Copy
	for _, b := range bundles {
		c.Append(h.reader.Store.Log, 1, b)
	}
	h.sync()
	must(h.t, c.Prepare(h.index, 1))
	return func() { h.Adopt(h.Partition(1), &c) }
}

// census checks the live bytes against the model, unless offsets are missing.
func (h *history) census() (missing []Span, live map[uint64]int64) {
	expected := []Holdings{{ID: 1, Indexed: h.Partition(1).Indexed()}}
	uses, err := TakeCensus(h.reader.Store, expected)
	must(h.t, err)
	live, unexplained := map[uint64]int64{}, int64(0)
	for _, use := range uses {
		live[use.Number], unexplained = use.LiveBytes, unexplained+use.LiveBytes
	}
	for _, stored := range h.batches {
		unexplained -= int64(len(stored.Batch))
	}
	if expected[0].Missing == nil && unexplained != 0 {
		h.t.Fatalf("the census is out by %d bytes", unexplained)
	}
	return expected[0].Missing, live
}

func (h *history) wantMissing(want ...Span) {
	h.t.Helper()
	if got, _ := h.census(); !slices.Equal(got, want) {
		h.t.Fatalf("%v are missing, want %v", got, want)
	}
}

func TestBundlesRoundTripAndCutOnesAreRefused(t *testing.T) {
	withTrimmedHistories(t, func(t *rapid.T, h *history) {
		p := h.Partition(1)
		if p.Start() == p.End() {
			return
		}
		from := rapid.Int64Range(p.Start(), p.End()-1).Draw(t, "from")
		b := h.export(Span{From: from, To: p.End()})
		if b.Span().From > from || b.Span().To != p.End() {
			t.Fatalf("from %d to %d, the bundle holds %v", from, p.End(), b.Span())
		}
		if _, err := DecodeBundle(b.encoded[:rapid.IntRange(0, len(b.encoded)-1).Draw(t, "cut")]); err == nil {
			t.Fatal("a cut bundle was accepted")
		}
	})
}

// Appends, trims and checkpoints go on between a move's steps.
func TestMovedBatchesOutliveTheirSegments(t *testing.T) {
	withTrimmedHistories(t, func(t *rapid.T, h *history) {
		h.settle()
		_, live := h.census()
		victims := slices.DeleteFunc(slices.Sorted(maps.Keys(live)), func(uint64) bool { return rapid.Bool().Draw(t, "spared") })
		h.reader.Store.Log.Roll()
		h.write(1)
		moves, err := FindMoves(h.index, victims, 1<<20)
		must(t, err)
		for len(moves) > 0 && !moves[0].Done() {
			within := Span{From: h.Partition(1).Start(), To: h.Partition(1).Indexed().To}
			bundles, unreadable := moves[0].Take(h.reader.Store.Log, within, rapid.SampledFrom([]int{5000, 1 << 20}).Draw(t, "step"))
			if len(unreadable) > 0 {
				t.Fatal(unreadable)
			}
			if len(bundles) == 0 {
				continue
			}
			adopt := h.prepare(bundles...)
			if rapid.IntRange(0, 2).Draw(t, "busy") == 0 {
				h.grow(t)
			}
			h.stepCheckpoint(t)
			adopt()
			h.wantAllBatches()
			h.settle()
		}
		h.sync()
		h.settle()
		h.wantMissing()
		_, live = h.census()
		for _, segment := range victims {
			if live[segment] != 0 {
				t.Fatalf("segment %d still has %d live bytes", segment, live[segment])
			}
			must(t, h.reader.Store.Log.Remove(segment))
		}
		h.wantAllBatches()
	})
}

func TestACensusFindsWhatIsLostAndACopyMendsIt(t *testing.T) {
	source := newColdHistory(t, 1000)
	rapid.Check(t, func(t *rapid.T) {
		h := newColdHistory(t, 1000)
		extents := h.Partition(1).recent
		h.restart()
		var lost Span
		if rapid.Bool().Draw(t, "a run") {
			lost.From = extentsPerRun * rapid.Int64Range(0, 1000/extentsPerRun).Draw(t, "run")
			lost.To = min(lost.From+extentsPerRun, 1000)
			var loss index.Batch
			loss.Delete(runKey(1, lost.To-1))
			must(t, h.index.Commit(&loss))
		} else {
			segment := extents[rapid.IntRange(0, 500).Draw(t, "batch")].place.Segment
			inside := slices.DeleteFunc(slices.Clone(extents), func(e extent) bool { return e.place.Segment != segment })
			lost = Span{From: inside[0].base, To: inside[len(inside)-1].end()}
			must(t, h.disk.Remove(fmt.Sprintf("%016d.log", segment)))
		}
		for lost.From < lost.To {
			h.wantMissing(lost)
			mended := Span{From: lost.From, To: min(lost.From+rapid.Int64Range(40, 300).Draw(t, "step"), lost.To)}
			h.prepare(source.export(mended))()
			h.settle()
			lost.From = mended.To
		}
		h.wantMissing()
		h.wantAllBatches()
	})
}

// install replaces the machine by one that is restored from the leader's checkpoint.
func (h *history) install(leader *history, mayDiverge bool) {
	leader.restart()
	heir, prefix := NewMachine(), []byte(statePrefix)
	must(h.t, leader.index.Scan(prefix, index.PrefixEnd(prefix), func(key, value []byte) bool {
		must(h.t, heir.Restore(key[len(prefix):], value))
		return true
	}))
	heir.Inherit(h.Machine, mayDiverge)
	h.Machine, h.batches = heir, leader.batches
}

func TestAnHeirKeepsWhatIsSharedAndNothingElse(t *testing.T) {
	counts := rapid.SampledFrom([]int{0, 1, 5, extentsPerRun + 2})
	rapid.Check(t, func(t *rapid.T) {
		h, leader := newColdHistory(t, 0), newColdHistory(t, 0)
		write := func(label string, millis int64, replicas ...*history) {
			for range counts.Draw(t, label) {
				for _, r := range replicas {
					r.write(millis)
				}
			}
			h.sync()
			h.stepCheckpoint(t)
		}
		write("shared", 1, h, leader)
		h.at.Term, leader.at.Term = 2, 2
		write("shared in a later epoch", 2, h, leader)
		common, mayDiverge := h.Partition(1).End(), rapid.Bool().Draw(t, "reformed")
		if mayDiverge {
			h.at.Term += rapid.Uint64Range(0, 1).Draw(t, "elections")
			write("lost", 3, h)
			leader.at.Term = 1024
		}
		diverged := h.Partition(1).End() > common
		write("missed", 4, leader)
		leader.sync()

		h.install(leader, mayDiverge)
		end := leader.Partition(1).End()
		if got, err := h.read(common, 1<<20, true); common < end && !errors.Is(err, ErrNotCopied) {
			t.Fatalf("before a checkpoint, reading what was missed gave %d batches, %v", len(got), err)
		}
		h.settle()
		missing, _ := h.census()
		want := Span{From: common, To: end}
		if diverged && len(missing) > 0 && missing[0].From > common-extentsPerRun {
			want.From = min(common, missing[0].From) // the index drops a run whole
		}
		if want.From < want.To {
			h.wantMissing(want)
			h.prepare(leader.export(want))()
			h.settle()
		}
		h.wantMissing()
		h.wantAllBatches()
	})
}

func TestAnHeirErasesThePartitionsThatItLacks(t *testing.T) {
	for _, droppedHere := range []bool{false, true} {
		h, leader := newColdHistory(t, 3), newColdHistory(t, 3)
		old := h.Partition(1)
		h.save()
		if leader.order(controller.OrderDrop, 1); droppedHere {
			h.order(controller.OrderDrop, 1)
		}
		h.install(leader, false)
		if left := h.dump([]byte{shard.SpaceBatches}, nil); len(left) > 0 || !old.Dropped() {
			t.Errorf("the index still has %v; dropped is %v", left, old.Dropped())
		}
	}
}

// A repair first verifies, and would take the batch for mended.
func TestVerifyingSeesALostRunWhoseBatchesAreStillRemembered(t *testing.T) {
	s := newColdHistory(t, 3)
	s.settle()
	if len(s.Partition(1).recent) != 3 {
		t.Fatalf("%d batches are remembered", len(s.Partition(1).recent))
	}
	var loss index.Batch
	loss.Delete(runKey(1, 2))
	must(t, s.index.Commit(&loss))
	s.await(func(done func()) {
		s.reader.Verify(s.Partition(1), Request{Span: Span{From: 0, To: 3}, AtLeastOne: true}, func(_ Bundle, err error) {
			if !errors.Is(err, ErrNotCopied) {
				t.Errorf("verifying gave %v", err)
			}
			done()
		})
	})
}
