package batch

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"
	"pgregory.net/rapid"
)

func listRecords(t *rapid.T, b Batch) (list []string) {
	latest := int64(-1)
	err := errors.Join(b.Verify(), b.Each(func(delta int32, millis int64, content Content) bool {
		list, latest = append(list, fmt.Sprintf("%d %d %x", delta, millis, content)), max(latest, millis)
		return true
	}))
	if err != nil || latest != b.MaxTimestamp() {
		t.Fatalf("the latest time is %d, and the header says %d: %v", latest, b.MaxTimestamp(), err)
	}
	return list
}

func TestRewritingKeepsTheRecordsThatStay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keep := rapid.SliceOfN(rapid.Bool(), 1, 8).Draw(t, "keep")
		records := make([]Record, len(keep))
		for i := range records {
			records[i] = Record{Key: []byte{byte(i)}, Value: bytes.Repeat([]byte("v"), i*50), TimeMillis: rapid.Int64Range(0, 9).Draw(t, "time")}
		}
		b := Build(Producer{ID: 7}, records)
		if rapid.Bool().Draw(t, "stamped") {
			b = b.WithAppendTime(1000)
		}
		all := listRecords(t, b)
		for _, codec := range rapid.SliceOfN(rapid.SampledFrom([]Codec{None, Gzip, Snappy, LZ4, Zstd}), 0, 2).Draw(t, "codecs") {
			var err error
			if b, err = b.Recompressed(codec, MaxDecompressedBytes); err != nil || b.Codec() != codec {
				t.Fatalf("in codec %d: %v", codec, err)
			}
		}
		var want []string
		offsets := 0
		for i, stays := range keep {
			if stays {
				want, offsets = append(want, all[i]), i+1
			}
		}
		kept, err := b.Filter(func(delta int32, _ Content) bool { return keep[delta] })
		if err != nil || (kept == nil) != (want == nil) {
			t.Fatalf("%d bytes are left of %d records: %v", len(kept), len(want), err)
		}
		if kept == nil {
			return
		}
		if got := listRecords(t, kept); !slices.Equal(got, want) || kept.Offsets() != int64(offsets) || kept.Codec() != b.Codec() {
			t.Fatalf("got %q over %d offsets, want %q", got, kept.Offsets(), want)
		}
		if _, err := validate(kept); err == nil && offsets > len(want) {
			t.Fatal("a client may send a batch with gaps")
		}
	})
}

func TestFilteringDoesNotLetABatchOutgrowTheLog(t *testing.T) {
	// The value repeats too far apart for our snappy to see, but not for every producer's.
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	plain := Build(NoProducer, []Record{{Value: []byte("old")}, {Value: bytes.Repeat(noise, 20)}})
	b := Batch(slices.Concat([]byte(plain[:HeaderSize]), s2.EncodeSnappyBetter(nil, plain[HeaderSize:])))
	b.setAttributes(int16(Snappy))
	kept, err := b.Filter(func(offsetDelta int32, _ Content) bool { return offsetDelta == 1 })
	if err != nil || len(b) > growthAllowed || len(kept) > growthAllowed || kept.Count() != 1 {
		t.Errorf("%d bytes became %d: %v", len(b), len(kept), err)
	}
}
