package partition

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"tercet/node/controller"
)

func (r *replica) trim(t Trim) (int64, error) { return DecodeResult(r.apply(t.Command(1))) }

// deleteBefore trims the partition and the model.
func (h *history) deleteBefore(offset int64) {
	_, err := h.trim(Trim{Offset: offset})
	must(h.t, err)
	h.batches = h.from(offset)
	h.records = slices.DeleteFunc(h.records, func(r Found) bool { return r.Offset < offset })
}

func (h *history) skip(count int64) {
	_, err := DecodeResult(h.apply(SkipCommand(1, h.Partition(1).End()+count)))
	must(h.t, err)
}

// grow adds batches and gaps, and may trim at any offset.
func (h *history) grow(t *rapid.T) {
	times := rapid.SliceOfN(rapid.Int64Range(0, 300), 1, 3).Draw(t, "times")
	for range rapid.SampledFrom([]int{0, 1, 3, keptExtents + 1, extentsPerRun + 2}).Draw(t, "batches") {
		h.write(times...)
		times[0] = (times[0] + 37) % 300
	}
	if rapid.IntRange(0, 3).Draw(t, "gap") == 0 {
		h.skip(rapid.Int64Range(1, 50).Draw(t, "skipped"))
	}
	if p := h.Partition(1); rapid.IntRange(0, 2).Draw(t, "trim") == 0 {
		h.deleteBefore(rapid.Int64Range(p.Start(), p.End()).Draw(t, "start"))
	}
	h.sync()
}

func (h *history) wantAllBatches() {
	h.t.Helper()
	got, err := h.read(h.Partition(1).Start(), 1<<30, true)
	if h.Partition(1).Start() == h.Partition(1).End() {
		h.batches = nil
	}
	if err != nil || len(got) != len(h.batches) || len(got) > 0 && !reflect.DeepEqual(got, h.batches) {
		h.t.Fatalf("read %d batches, %v; they differ from the %d that are kept", len(got), err, len(h.batches))
	}
}

func withTrimmedHistories(t *testing.T, check func(*rapid.T, *history)) {
	rapid.Check(t, func(t *rapid.T) {
		h := &history{storedReplica: newStoredReplica(t, rapid.SampledFrom([]int{0, 1 << 20}).Draw(t, "tail"))}
		for range rapid.IntRange(1, 8).Draw(t, "rounds") {
			h.grow(t)
			h.stepCheckpoint(t)
			check(t, h)
		}
	})
}

func TestReadsAndSearchesSeeOnlyWhatTrimsAndGapsLeave(t *testing.T) {
	withTrimmedHistories(t, func(t *rapid.T, h *history) {
		h.wantAllBatches()
		if _, err := h.read(h.Partition(1).Start()-1, 1000, true); !errors.Is(err, ErrOffsetOutOfRange) {
			t.Fatalf("reading below the start: %v", err)
		}
		for _, millis := range rapid.SliceOfN(rapid.Int64Range(0, 310), 4, 4).Draw(t, "searches") {
			want := notFound
			if at := slices.IndexFunc(h.records, func(r Found) bool { return r.TimeMillis >= millis }); at >= 0 {
				want = h.records[at]
			}
			if got, err := h.findTime(millis); got != want || err != nil {
				t.Fatalf("time %d: got %+v, %v; want %+v", millis, got, err, want)
			}
		}
	})
}

func TestFindLatestFollowsTheModel(t *testing.T) {
	withTrimmedHistories(t, func(t *rapid.T, h *history) {
		want := notFound
		for _, record := range h.records {
			if want == notFound || record.TimeMillis > want.TimeMillis {
				want = record
			}
		}
		if got, err := h.findLatest(); got != want || err != nil {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
	})
}

func TestFindLatestAfterATrimInsideItsBatch(t *testing.T) {
	h := newColdHistory(t, 0)
	h.write(9, 1, 3)
	h.write(2)
	h.sync()
	h.deleteBefore(1)
	if got, err := h.findLatest(); got != h.records[1] || err != nil {
		t.Errorf("got %+v, %v; want %+v", got, err, h.records[1])
	}
}

func TestTheStartAndTheEndOnlyRise(t *testing.T) {
	r := newReplica(t, 1)
	r.mustAppend(1, timed(1, 2, 3, 4))
	for _, step := range []struct {
		offset, start int64
		err           error
	}{{2, 2, nil}, {1, 2, nil}, {5, 2, ErrOffsetOutOfRange}, {-2, 2, ErrOffsetOutOfRange}, {-1, 4, nil}} {
		got, err := r.trim(Trim{Offset: step.offset})
		if r.restart(); !errors.Is(err, step.err) || err == nil && got != step.start || r.Partition(1).Start() != step.start {
			t.Errorf("%+v: got %d, %v, and the start is %d", step, got, err, r.Partition(1).Start())
		}
	}
	if _, err := DecodeResult(r.apply(SkipCommand(1, 4))); !errors.Is(err, ErrOffsetOutOfRange) {
		t.Errorf("skipping to the end: %v", err)
	}
	r.wantAppend(1, timed(1), 4, nil)
}

func TestExpiryFollowsTheModel(t *testing.T) {
	type kept struct{ end, storedAt, size int64 }
	rapid.Check(t, func(t *rapid.T) {
		h := newColdHistory(t, 0)
		limits := controller.Retention{
			Millis: rapid.SampledFrom([]int64{-1, 0, 160, 1600}).Draw(t, "age"),
			Bytes:  rapid.SampledFrom([]int64{-1, 0, 68, 1600}).Draw(t, "bytes"),
		}
		var model []kept
		// expired counts the batches that are over the limits by the given margins.
		expired := func(millis, bytes int64) (count int) {
			after := int64(0)
			for i, b := range slices.Backward(model) {
				if limits.Millis >= 0 && h.at.TimeMillis-b.storedAt > limits.Millis+millis ||
					limits.Bytes >= 0 && after >= limits.Bytes+bytes {
					return i + 1
				}
				after += b.size
			}
			return 0
		}
		for range rapid.IntRange(1, 12).Draw(t, "rounds") {
			for range rapid.SampledFrom([]int{0, 1, 2, 30}).Draw(t, "batches") {
				b := timed(make([]int64, 1+len(model)%3)...)
				model = append(model, kept{h.mustAppend(1, b) + int64(b.Count()), h.at.TimeMillis, int64(len(b))})
				h.at.TimeMillis += 5
			}
			h.at.TimeMillis += rapid.SampledFrom([]int64{0, 5, 155, 1600}).Draw(t, "wait")
			h.stepCheckpoint(t)
			p := h.Partition(1)
			if expired(limits.Millis/slackDivisor, limits.Bytes/slackDivisor) > 0 && !p.MayExpire(limits, h.at.TimeMillis) {
				t.Fatal("the partition is beyond its slack, and does not ask to be trimmed")
			}
			if rapid.Bool().Draw(t, "idle") {
				continue
			}
			want, count := p.Start(), expired(0, 0)
			if count > 0 {
				want, model = model[count-1].end, model[count:]
			}
			var trim Trim
			var err error
			h.await(func(done func()) {
				h.reader.FindExpiry(p, limits, h.at.TimeMillis, func(got Trim, failure error) { trim, err = got, failure; done() })
			})
			must(t, err)
			if got, err := h.trim(trim); got != want || err != nil {
				t.Fatalf("the start is %d, %v; want %d", got, err, want)
			}
			if p.MayExpire(limits, h.at.TimeMillis) {
				t.Fatal("the partition still asks to be trimmed")
			}
		}
	})
}
