package batch

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"tercet/transport/fuzzseed"
)

var fuzzBatch = Build(Producer{ID: 7}, []Record{
	{Key: []byte("key"), Value: bytes.Repeat([]byte("value"), 12), TimeMillis: 5},
	{Headers: []Header{{Key: "h", Value: []byte("v")}, {}}, TimeMillis: 9},
})

func checkValidation(t *testing.T, raw []byte) error {
	b, err := validate(raw)
	if err != nil {
		if !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrInvalid) && !errors.Is(err, ErrTooLarge) {
			t.Fatalf("an error of no known kind: %v", err)
		}
		return err
	}
	if again, err := validate(slices.Clone(b)); err != nil || !bytes.Equal(again, b) {
		t.Fatalf("a second validation changed the batch, or gave %v", err)
	}
	delta, millis, err := b.FirstAtOrAfter(b.MaxTimestamp(), 0)
	if err != nil || millis != b.MaxTimestamp() || delta < 0 || delta >= b.Count() {
		t.Fatalf("the latest of %d records is number %d, at %d, %v", b.Count(), delta, millis, err)
	}
	return nil
}

// Each input is also tried with a true length and checksum, so that it reaches its decompressor.
func FuzzValidate(f *testing.F) {
	var seeds [][]byte
	for _, c := range compressors {
		seeds = append(seeds, c.apply(fuzzBatch))
	}
	fuzzseed.Add(f, seeds...)
	f.Fuzz(func(t *testing.T, raw []byte) {
		_ = checkValidation(t, slices.Clone(raw))
		if len(raw) >= HeaderSize {
			_ = checkValidation(t, withRecords(raw, Batch(raw).Codec(), raw[HeaderSize:]))
		}
	})
}

func FuzzRecordsUnderEveryCodec(f *testing.F) {
	fuzzseed.Add(f, fuzzBatch[HeaderSize:])
	f.Fuzz(func(t *testing.T, records []byte) {
		plain := checkValidation(t, withRecords(fuzzBatch, None, records))
		for _, c := range compressors {
			if err := checkValidation(t, withRecords(fuzzBatch, c.codec, c.compress(records))); (err == nil) != (plain == nil) {
				t.Fatalf("%s gives %v, and no codec gives %v", c.name, err, plain)
			}
		}
	})
}
