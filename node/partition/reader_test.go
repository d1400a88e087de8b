package partition

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/storage/batch"
	"tercet/storage/index"
)

// A history is a partition, and a plain list of all that was written to it.
type history struct {
	*storedReplica
	batches []Stored
	records []Found
	// saving is what is left of the checkpoint in progress.
	saving []func()
}

func (h *history) write(times ...int64) {
	b, epoch := timed(times...), int32(h.at.Term)
	base := h.mustAppend(1, b)
	h.batches = append(h.batches, Stored{BaseOffset: base, Epoch: epoch, Batch: b})
	for i, millis := range times {
		h.records = append(h.records, Found{Offset: base + int64(i), TimeMillis: millis, Epoch: epoch})
	}
}

// from returns the batches from the one that holds the offset.
func (h *history) from(offset int64) []Stored {
	return slices.DeleteFunc(slices.Clone(h.batches), func(s Stored) bool {
		return s.BaseOffset+int64(s.Batch.Count()) <= offset
	})
}

// stepCheckpoint leaves a checkpoint at any stage, and may restart if none is in progress.
func (h *history) stepCheckpoint(t *rapid.T) {
	for range rapid.IntRange(0, 4).Draw(t, "checkpoint steps") {
		if len(h.saving) == 0 {
			h.saving = h.beginSave()
		} else {
			h.saving[0]()
			h.saving = h.saving[1:]
		}
	}
	if len(h.saving) == 0 && rapid.Bool().Draw(t, "restart") {
		h.restart()
	}
}

// settle ends the checkpoint in progress, and takes another.
func (h *history) settle() {
	for _, step := range h.saving {
		step()
	}
	h.saving = nil
	h.save()
}

// withHistories checks partitions that lie in any mix of index, memory, log cache and disk, with
// checkpoints at any stage.
func withHistories(t *testing.T, check func(*rapid.T, *history)) {
	rapid.Check(t, func(t *rapid.T) {
		tailBytes := rapid.SampledFrom([]int{0, 2000, 1 << 20}).Draw(t, "tail")
		h := &history{storedReplica: newStoredReplica(t, tailBytes)}
		for range rapid.IntRange(1, 12).Draw(t, "rounds") {
			count := rapid.SampledFrom([]int{0, 1, 3, keptExtents + 1, extentsPerRun + 2}).Draw(t, "batches")
			times := rapid.SliceOfN(rapid.Int64Range(0, 300), 1, 3).Draw(t, "times")
			for drift := rapid.Int64Range(0, 1).Draw(t, "drift"); count > 0; count-- {
				h.write(times...)
				times[count%len(times)] += drift
			}
			h.at.Term += rapid.Uint64Range(0, 1).Draw(t, "elections")
			h.sync()
			h.stepCheckpoint(t)
			check(t, h)
		}
	})
}

func TestReadsFollowTheModel(t *testing.T) {
	withHistories(t, func(t *rapid.T, h *history) {
		end := int64(len(h.records))
		for _, offset := range []int64{-1, end + 1} {
			if _, err := h.read(offset, 1000, true); !errors.Is(err, ErrOffsetOutOfRange) {
				t.Fatalf("reading offset %d of %d: %v", offset, end, err)
			}
		}
		offset := rapid.Int64Range(0, end).Draw(t, "offset")
		maxBytes := rapid.SampledFrom([]int{0, 67, 68, 136, 500, 1 << 20}).Draw(t, "limit")
		atLeastOne := rapid.Bool().Draw(t, "at least one")
		var want []Stored
		size := 0
		for i, s := range h.from(offset) {
			if size += len(s.Batch); size <= maxBytes || i == 0 && atLeastOne {
				want = append(want, s)
			}
		}
		// A read may stop where the index does, but must not be empty if anything fits.
		got, err := h.read(offset, maxBytes, atLeastOne)
		if err != nil || len(got) > len(want) ||
			len(want) > 0 && !reflect.DeepEqual(got, want[:max(len(got), 1)]) {
			t.Fatalf("got %d batches, %v; they are not the first of the %d wanted", len(got), err, len(want))
		}
		p := h.Partition(1)
		if size > 0 && p.recentFrom(offset) == nil {
			size = maxBytes
		}
		if got := p.Available(offset, maxBytes); got != min(size, maxBytes) {
			t.Fatalf("%d bytes are available, want %d", got, min(size, maxBytes))
		}

		var all []Stored
		for next, reads := int64(0), 0; next < end; reads++ {
			got, err := h.read(next, 1<<20, false)
			if err != nil || len(got) == 0 || reads == 2 {
				t.Fatalf("read %d, at offset %d: %d batches, %v", reads, next, len(got), err)
			}
			all = append(all, got...)
			next = got[len(got)-1].BaseOffset + int64(got[len(got)-1].Batch.Count())
		}
		if !reflect.DeepEqual(all, h.batches) {
			t.Fatalf("read %d batches, which differ from the %d written", len(all), len(h.batches))
		}
	})
}

func TestFindTimeFollowsTheModel(t *testing.T) {
	withHistories(t, func(t *rapid.T, h *history) {
		latest := h.Partition(1).maxTime
		times := rapid.SliceOfN(rapid.Int64Range(0, 450), 5, 5).Draw(t, "searches")
		for _, millis := range append(times, max(latest, 0), latest+1) {
			want := Found{Offset: -1}
			at := slices.IndexFunc(h.records, func(r Found) bool { return r.TimeMillis >= millis })
			if at >= 0 {
				want = h.records[at]
			}
			if got, err := h.findTime(millis); got != want || err != nil {
				t.Fatalf("time %d: got %+v, %v; want %+v", millis, got, err, want)
			}
		}
	})
}

// newColdHistory has one record to a batch, with its offset as its time, and no log cache.
func newColdHistory(t tester, batches int64) *history {
	h := &history{storedReplica: newStoredReplica(t, 0)}
	for millis := range batches {
		h.write(millis)
	}
	h.sync()
	return h
}

func TestIndexedBatchesLeaveMemory(t *testing.T) {
	h := newColdHistory(t, 100)
	if h.save(); len(h.Partition(1).recent) != keptExtents {
		t.Errorf("%d batches are in memory", len(h.Partition(1).recent))
	}
}

func TestDamagedBytesAreNeverServed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := newColdHistory(t, 5)
		victim := rapid.Int64Range(0, 4).Draw(t, "victim")
		place := h.Partition(1).recent[victim].place
		if rapid.Bool().Draw(t, "indexed") {
			h.restart()
		}
		// The prefix is replaced before a batch is sent.
		at := rapid.IntRange(batch.PrefixSize, int(place.Length)-1).Draw(t, "byte")
		flipped := h.batches[victim].Batch[at] ^ rapid.ByteMin(1).Draw(t, "bits")
		file, err := h.disk.Open(fmt.Sprintf("%016d.log", place.Segment))
		must(t, err)
		must(t, file.WriteAt([]byte{flipped}, int64(place.Offset)+int64(at)))

		for offset := range int64(5) {
			want, wantErr := h.batches[offset:], error(nil)
			if offset < victim {
				want = h.batches[offset:victim]
			} else if offset == victim {
				want, wantErr = nil, ErrDamaged
			}
			got, err := h.read(offset, 1<<20, true)
			if !errors.Is(err, wantErr) || !reflect.DeepEqual(got, want) {
				t.Fatalf("from %d: %d batches, %v; want %d, %v", offset, len(got), err, len(want), wantErr)
			}
			if _, err := h.findTime(offset); !errors.Is(err, wantErr) {
				t.Fatalf("looking up time %d: %v, want %v", offset, err, wantErr)
			}
		}
		h.save()
		if h.auditSaved(io.Discard) == nil {
			t.Fatal("the audit passed")
		}
	})
}

func TestAHoleInTheIndexIsDamage(t *testing.T) {
	for _, run := range []int64{0, 1, 2} {
		h := newColdHistory(t, 3*extentsPerRun)
		h.restart()
		var loss index.Batch
		loss.Delete(withNumber(partitionKey(shard.SpaceBatches, 1), (run+1)*extentsPerRun-1))
		must(t, h.index.Commit(&loss))
		offset := run*extentsPerRun + 1
		if got, err := h.read(offset, math.MaxInt32, true); !errors.Is(err, ErrDamaged) {
			t.Errorf("reading without run %d: %d batches, %v", run, len(got), err)
		}
		if got, err := h.findTime(offset); !errors.Is(err, ErrDamaged) {
			t.Errorf("searching without run %d: %+v, %v", run, got, err)
		}
	}
}

func TestAReadThatADropOvertakesIsNotDamage(t *testing.T) {
	h := newColdHistory(t, 5)
	h.restart()
	p := h.Partition(1)
	h.order(controller.OrderDrop, 1)
	h.save()
	h.await(func(done func()) {
		h.reader.Read(p, Request{Span: Span{To: 5}, MaxBytes: 1000}, func(_ Bundle, err error) {
			if done(); !errors.Is(err, ErrAbsent) {
				t.Errorf("got %v", err)
			}
		})
	})
}

func TestTheAuditDependsOnContentAndNotOnCheckpoints(t *testing.T) {
	audit := func(saveFirst bool, lastTime int64) []byte {
		h := newColdHistory(t, 3)
		if saveFirst {
			h.save()
		}
		h.write(lastTime)
		h.sync()
		h.save()
		var digest bytes.Buffer
		must(t, h.auditSaved(&digest))
		return digest.Bytes()
	}
	if !bytes.Equal(audit(true, 8), audit(false, 8)) {
		t.Error("a checkpoint changed the digest")
	}
	if bytes.Equal(audit(true, 8), audit(true, 9)) {
		t.Error("the digest misses the last batch")
	}
}

// auditSaved audits partition 1 as a restart would find it.
func (h *history) auditSaved(digest io.Writer) error {
	p, err := decodePartition(1, h.Partition(1).encode())
	return errors.Join(err, p.audit(h.reader.Store, digest))
}
