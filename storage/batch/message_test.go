package batch

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"tercet/transport/fuzzseed"
)

var (
	zlibWriter = zlib.NewWriter(nil)

	bodyCompressors = append(slices.Clone(compressors[1:]), compressor{"zlib", Zlib, func(plain []byte) []byte {
		return streamed(plain, func(w io.Writer) io.WriteCloser { zlibWriter.Reset(w); return zlibWriter })
	}})
)

func sameRecord(a, b Record) bool {
	return sameBytes(a.Key, b.Key) && sameBytes(a.Value, b.Value) && a.TimeMillis == b.TimeMillis &&
		slices.EqualFunc(a.Headers, b.Headers, func(a, b Header) bool { return a.Key == b.Key && sameBytes(a.Value, b.Value) })
}

func wantRecords(t *rapid.T, b Batch, want []Record) {
	t.Helper()
	if valid, err := validate(slices.Clone(b)); err != nil || !bytes.Equal(valid, b) {
		t.Fatalf("validation changed the batch, or gave %v", err)
	}
	var got []Record
	err := b.Each(func(delta int32, millis int64, content Content) bool {
		record := slices.Clone(content).Record()
		record.TimeMillis, got = millis, append(got, Record{})
		got[delta] = record
		return true
	})
	if err != nil || !slices.EqualFunc(got, want, sameRecord) {
		t.Fatalf("got %+v, %v, want %+v", got, err, want)
	}
}

func TestEachGivesBackWhatWasBuiltOrPacked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records, c := drawRecords(t), rapid.SampledFrom(compressors).Draw(t, "codec")
		wantRecords(t, c.apply(Build(NoProducer, records)), records)

		var contents []Content
		size := HeaderSize
		for i := range records {
			records[i].TimeMillis, contents = 77, append(contents, records[i].Content())
			size += RecordOverhead + len(contents[i])
		}
		packed, visits := Pack(77, contents...), 0
		wantRecords(t, packed, records)
		err := packed.Each(func(int32, int64, Content) bool { visits++; return false })
		if err != nil || visits != 1 || len(packed) > size || packed.ProducerID() != NoProducer.ID {
			t.Fatalf("%d visits, %v, %d bytes of %d, producer %d", visits, err, len(packed), size, packed.ProducerID())
		}
	})
}

func TestRestampedChangesOnlyTheTimeOfACopy(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records, millis := drawRecords(t)[:1], rapid.Int64Range(0, 1<<45).Draw(t, "millis")
		b := rapid.SampledFrom(compressors).Draw(t, "codec").apply(Build(NoProducer, records))
		restamped := b.Restamped(millis)
		wantRecords(t, b, records)
		records[0].TimeMillis = millis
		wantRecords(t, restamped, records)
	})
}

func TestRecordStopsAtTooManyHeaders(t *testing.T) {
	content := Record{Headers: make([]Header, MaxDecodedHeaders+1)}.Content()
	if got := len(content.Record().Headers); got != MaxDecodedHeaders {
		t.Errorf("it decoded %d headers", got)
	}
}

func decompressed(codec Codec, compressed []byte, limit int) (plain []byte, err error) {
	err = Decompress(codec, compressed, limit, func(got []byte) { plain = append([]byte{}, got...) })
	return plain, err
}

func TestDecompressKeepsToItsLimit(t *testing.T) {
	plain := bytes.Repeat([]byte("some body "), 20_000)
	for _, c := range bodyCompressors {
		compressed := c.compress(plain)
		for _, test := range []struct {
			input []byte
			limit int
			want  error
		}{
			{compressed, len(plain) - 1, ErrTooLarge},
			{compressed, len(plain), nil},
			{compressed[:len(compressed)/2-1], len(plain), ErrInvalid},
			{[]byte("\x20 is no header"), len(plain), ErrInvalid},
			{compressed, MaxDecompressedBytes, nil}, // after failures, with the same decoder
		} {
			got, err := decompressed(c.codec, test.input, test.limit)
			if !errors.Is(err, test.want) || err == nil && !bytes.Equal(got, plain) || err != nil && got != nil {
				t.Errorf("%s, %d bytes to at most %d: got %d bytes, %v", c.name, len(test.input), test.limit, len(got), err)
			}
		}
	}
	if _, err := decompressed(None, plain, len(plain)); !errors.Is(err, ErrInvalid) {
		t.Errorf("no codec: %v", err)
	}
}

func TestAHeadersClaimCostsNoMemory(t *testing.T) {
	const limit = 1 << 20
	// A stream at zstd's highest level names a window of 128 MiB, however small its content.
	wide := []byte("\x28\xb5\x2f\xfd\x00\x88\x21\x00\x00body")
	if header := new(zstd.Header); header.Decode(wide) != nil || header.WindowSize != MaxDecompressedBytes {
		t.Fatalf("the frame's header is %+v", header)
	}
	var got []byte
	var err error
	spent := fuzzseed.Allocated(func() { got, err = new(decompressor).decompress(Zstd, wide, limit) })
	if string(got) != "body" || err != nil || spent > 2*limit {
		t.Errorf("zstd gave %q, %v, for %d bytes", got, err, spent)
	}
	claim := binary.AppendUvarint(nil, MaxDecompressedBytes)
	spent = fuzzseed.Allocated(func() { _, err = new(decompressor).decompress(Snappy, claim, MaxDecompressedBytes) })
	if !errors.Is(err, ErrInvalid) || spent > limit {
		t.Errorf("snappy gave %v, for %d bytes", err, spent)
	}
}

// The first byte of an input chooses the codec.
func FuzzDecompress(f *testing.F) {
	var seeds [][]byte
	for i, c := range bodyCompressors {
		seeds = append(seeds, append([]byte{byte(i)}, c.compress(fuzzBatch)...))
	}
	fuzzseed.Add(f, seeds...)
	f.Fuzz(func(t *testing.T, input []byte) {
		if len(input) == 0 {
			return
		}
		got, err := decompressed(bodyCompressors[int(input[0])%len(bodyCompressors)].codec, input[1:], len(fuzzBatch))
		if len(got) > len(fuzzBatch) || err != nil && !errors.Is(err, ErrInvalid) && !errors.Is(err, ErrTooLarge) {
			t.Fatalf("got %d bytes, %v", len(got), err)
		}
	})
}

func FuzzContent(f *testing.F) {
	fuzzseed.Add(f, Record{Key: []byte("k"), Value: []byte("value"), Headers: []Header{{Key: "h", Value: []byte("v")}, {}}}.Content())
	f.Fuzz(func(t *testing.T, content []byte) {
		record := Content(content).Record()
		if again := record.Content().Record(); !sameRecord(again, record) || len(record.Headers) > len(content) {
			t.Fatalf("%+v became %+v", record, again)
		}
	})
}
