package batch

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/golang/snappy"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

type compressor struct {
	name     string
	codec    Codec
	compress func([]byte) []byte
}

var (
	gzipWriter    = gzip.NewWriter(nil)
	zstdWriter, _ = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<16))

	compressors = []compressor{
		{"none", None, bytes.Clone},
		{"gzip", Gzip, func(plain []byte) []byte {
			return streamed(plain, func(w io.Writer) io.WriteCloser { gzipWriter.Reset(w); return gzipWriter })
		}},
		{"snappy", Snappy, func(plain []byte) []byte { return snappy.Encode(nil, plain) }},
		{"xerial", Snappy, func(plain []byte) []byte { return xerial(plain, 50) }},
		{"lz4", LZ4, func(plain []byte) []byte {
			return streamed(plain, func(w io.Writer) io.WriteCloser {
				writer := lz4.NewWriter(w)
				_ = writer.Apply(lz4.BlockSizeOption(lz4.Block64Kb))
				return writer
			})
		}},
		{"zstd", Zstd, func(plain []byte) []byte { return zstdWriter.EncodeAll(plain, nil) }},
	}
)

func streamed(plain []byte, open func(io.Writer) io.WriteCloser) []byte {
	var out bytes.Buffer
	w := open(&out)
	_, _ = w.Write(plain)
	_ = w.Close()
	return out.Bytes()
}

func xerial(plain []byte, blockSize int) []byte {
	out := []byte(xerialMagic + "\x00\x00\x00\x01\x00\x00\x00\x01")
	for chunk := range slices.Chunk(plain, blockSize) {
		block := snappy.Encode(nil, chunk)
		out = append(binary.BigEndian.AppendUint32(out, uint32(len(block))), block...)
	}
	return out
}

// withRecords replaces what follows the header, and keeps the length and checksum true.
func withRecords(b Batch, codec Codec, records []byte) Batch {
	b = slices.Concat(b[:HeaderSize], records)
	b[attributesAt+1] = byte(codec)
	binary.BigEndian.PutUint32(b[lengthAt:], uint32(len(b)-leaderEpochAt))
	b.seal(b.MaxTimestamp())
	return b
}

func (c compressor) apply(b Batch) Batch { return withRecords(b, c.codec, c.compress(b[HeaderSize:])) }

func drawRecords(t *rapid.T) []Record {
	nullable := rapid.OneOf(rapid.Just[[]byte](nil), rapid.SliceOfN(rapid.Byte(), 0, 200))
	header := rapid.Custom(func(t *rapid.T) Header {
		return Header{Key: rapid.String().Draw(t, "name"), Value: nullable.Draw(t, "value")}
	})
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Record {
		return Record{
			Key: nullable.Draw(t, "key"), Value: nullable.Draw(t, "value"),
			Headers:    rapid.SliceOfN(header, 0, 3).Draw(t, "headers"),
			TimeMillis: rapid.Int64Range(-1, 1<<45).Draw(t, "time"),
		}
	}), 1, 8).Draw(t, "records")
}

func sameBytes(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

func TestKmsgReadsWhatBuildWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := drawRecords(t)
		b := Build(Producer{ID: 7, Epoch: 2, Sequence: 40}, records)
		var read kmsg.RecordBatch
		if err := read.ReadFrom(append(b.AppendPrefix(nil, 1000, 9), b[PrefixSize:]...)); err != nil {
			t.Fatal(err)
		}
		if read.FirstOffset != 1000 || read.PartitionLeaderEpoch != 9 || int(read.NumRecords) != len(records) ||
			read.ProducerID != 7 || read.ProducerEpoch != 2 || read.FirstSequence != 40 {
			t.Fatalf("header: %+v", read)
		}
		if b.Count() != read.NumRecords || b.MaxTimestamp() != read.MaxTimestamp ||
			b.ProducerID() != 7 || b.ProducerEpoch() != 2 || b.BaseSequence() != 40 {
			t.Fatalf("the accessors disagree with %+v", read)
		}
		rest := read.Records
		for i, want := range records {
			size, used := binary.Varint(rest)
			var got kmsg.Record
			if err := got.ReadFrom(rest[:used+int(size)]); err != nil {
				t.Fatal(err)
			}
			rest = rest[used+int(size):]
			sameHeader := func(a kmsg.Header, b Header) bool { return a.Key == b.Key && sameBytes(a.Value, b.Value) }
			if !sameBytes(got.Key, want.Key) || !sameBytes(got.Value, want.Value) || int(got.OffsetDelta) != i ||
				read.FirstTimestamp+got.TimestampDelta64 != want.TimeMillis ||
				!slices.EqualFunc(got.Headers, want.Headers, sameHeader) {
				t.Fatalf("record %d is %+v, want %+v", i, got, want)
			}
		}
	})
}

func validate(raw []byte) (Batch, error) { return new(Validator).Validate(raw) }

func TestEveryCodecIsValidatedAndSearched(t *testing.T) {
	for _, c := range compressors {
		t.Run(c.name, rapid.MakeCheck(func(t *rapid.T) {
			records := drawRecords(t)
			right := c.apply(Build(NoProducer, records))
			sent := slices.Clone(right)
			if rapid.Bool().Draw(t, "wrong max timestamp") {
				sent.seal(rapid.Int64().Draw(t, "max timestamp"))
			}
			b, err := validate(sent)
			if err != nil || !bytes.Equal(b, right) || &b[0] != &sent[0] {
				t.Fatalf("got %x, %v; want %x in place", b, err, right)
			}

			millis := rapid.SampledFrom(records).Draw(t, "near").TimeMillis + rapid.Int64Range(-1, 1).Draw(t, "by")
			from := rapid.IntRange(0, len(records)).Draw(t, "from")
			want, wantTime := slices.IndexFunc(records[from:], func(r Record) bool { return r.TimeMillis >= millis }), int64(-1)
			if want >= 0 {
				want += from
				wantTime = records[want].TimeMillis
			}
			if delta, time, err := b.FirstAtOrAfter(millis, int32(from)); int(delta) != want || time != wantTime || err != nil {
				t.Fatalf("at %d: got %d, %d, %v; want %d, %d", millis, delta, time, err, want, wantTime)
			}
		}))
	}
}

func TestDamageIsNoticed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := Build(NoProducer, drawRecords(t))
		if rapid.Bool().Draw(t, "cut") {
			b = b[:rapid.IntRange(1, len(b)-1).Draw(t, "size")]
		} else {
			b[rapid.IntRange(checksumAt, len(b)-1).Draw(t, "at")] ^= rapid.ByteMin(1).Draw(t, "bits")
		}
		if _, err := validate(b); !errors.Is(err, ErrCorrupt) || !errors.Is(b.Verify(), ErrCorrupt) {
			t.Fatalf("Validate gave %v and Verify %v", err, b.Verify())
		}
	})
}

// With a true checksum, changed records are either still a batch or invalid, and the decoders
// that met them still work.
func TestChangedRecordsNeverPanic(t *testing.T) {
	for _, c := range compressors {
		t.Run(c.name, rapid.MakeCheck(func(t *rapid.T) {
			good := c.apply(Build(NoProducer, drawRecords(t)))
			records := bytes.Clone(good[HeaderSize:])
			records[rapid.IntRange(0, len(records)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
			records = records[:len(records)-rapid.IntRange(0, min(3, len(records))).Draw(t, "cut")]
			b, err := validate(withRecords(good, c.codec, records))
			if err == nil {
				if _, time, err := b.FirstAtOrAfter(b.MaxTimestamp(), 0); err != nil || time != b.MaxTimestamp() {
					t.Fatalf("the max timestamp is %d, but a search gave %d, %v", b.MaxTimestamp(), time, err)
				}
			} else if !errors.Is(err, ErrInvalid) && !errors.Is(err, ErrTooLarge) {
				t.Fatal(err)
			}
			if _, err := validate(good); err != nil {
				t.Fatal(err)
			}
		}))
	}
}

func TestInvalidBatches(t *testing.T) {
	one := Build(NoProducer, []Record{{Value: []byte("v")}})
	two := Build(NoProducer, []Record{{Value: []byte("v")}, {Value: []byte("w")}})
	set := func(at int, values ...byte) Batch {
		b := slices.Clone(one)
		copy(b[at:], values)
		b.seal(0)
		return b
	}
	record := func(fields ...byte) Batch {
		return withRecords(one, None, append(binary.AppendVarint(nil, int64(len(fields))), fields...))
	}
	long := Build(NoProducer, []Record{{Value: bytes.Repeat([]byte("abcdefgh"), 1000)}})
	const null = 1
	for _, c := range []struct {
		batch Batch
		want  string
	}{
		{nil, "no batch"},
		{set(magicAt, 1)[:40], "message format 1"},
		{slices.Concat(one, one), "more than one batch"},
		{set(7, 1), "base offset"},
		{set(attributesAt+1, controlBit), "control batch"},
		{set(attributesAt+1, transactionalBit), "without a producer id"},
		{set(attributesAt+1, logAppendTimeBit), "log append time"},
		{set(attributesAt+1, 5), "unknown codec 5"},
		{set(countAt+3, 0), "no records"},
		{set(countAt+3, 2), "last offset delta"},
		{set(producerIDAt+7, 0xfe), "producer id -2"},
		{Build(Producer{ID: 1, Sequence: -1}, []Record{{}}), "negative epoch or sequence"},
		{withRecords(two, None, one[HeaderSize:]), "ends within record 1 of 2"},
		{withRecords(one, None, two[HeaderSize:]), "follow its last record"},
		{withRecords(two, None, slices.Concat(one[HeaderSize:], one[HeaderSize:])), "record 1 has offset delta 0"},
		{record(0, 0, 0, null, null, 0, 0), "malformed"},                         // A byte too many.
		{record(0, 0, 0, 3, null, 0), "malformed"},                               // A key of length -2.
		{record(0, 0, 0, null, null, null), "malformed"},                         // -1 headers.
		{record(0, 0, 0, null, null, 2, null, null), "malformed"},                // A null header name.
		{record(0, 0, 0, null, null, 0xfe, 0xff, 0xff, 0xff, 0x0f), "malformed"}, // 2^31-1 headers.
		{withRecords(one, Gzip, one[HeaderSize:]), "cannot decompress"},
		{withRecords(one, Snappy, xerial(one[HeaderSize:], 50)[:22]), "cannot decompress"},
		{withRecords(long, Snappy, s2.Encode(nil, long[HeaderSize:])), "cannot decompress"},
	} {
		if _, err := validate(c.batch); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.80x: got %v, want %q", c.batch, err, c.want)
		}
	}
}

func TestDecompressionIsCapped(t *testing.T) {
	const chunk = 1 << 20
	d := &decompressor{output: make([]byte, 0, MaxDecompressedBytes+2*chunk)} // One for all, to save time.
	for _, c := range compressors[1:] {
		var bomb []byte
		switch c.name {
		case "snappy":
			bomb = binary.AppendUvarint(nil, MaxDecompressedBytes+1)
		case "xerial":
			first := xerial(make([]byte, chunk), chunk)
			bomb = slices.Concat(first, bytes.Repeat(first[xerialHeaderSize:], MaxDecompressedBytes/chunk))
		default: // These formats allow frames to follow one another.
			bomb = bytes.Repeat(c.compress(make([]byte, chunk)), MaxDecompressedBytes/chunk+1)
		}
		if _, err := d.decompress(c.codec, bomb, MaxDecompressedBytes); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s: got %v", c.name, err)
		}
	}
}

func TestDecodersStartNoGoroutine(t *testing.T) {
	b := Build(NoProducer, []Record{{Value: make([]byte, 1<<20)}})
	for _, c := range compressors[1:] {
		compressed := c.apply(b)
		before := runtime.NumGoroutine()
		d := new(decompressor)
		if _, err := d.decompress(c.codec, compressed[HeaderSize:], MaxDecompressedBytes); err != nil || runtime.NumGoroutine() > before {
			t.Errorf("%s: %v, and %d goroutines became %d", c.name, err, before, runtime.NumGoroutine())
		}
	}
}

func TestUncompressedValidationDoesNotAllocate(t *testing.T) {
	b := Build(NoProducer, slices.Repeat([]Record{{Value: []byte("v"), Headers: []Header{{Key: "h"}}}}, 10))
	if allocations := testing.AllocsPerRun(10, func() { _, _ = validate(b) }); allocations != 0 {
		t.Fatalf("%v allocations", allocations)
	}
}

func BenchmarkValidate(b *testing.B) {
	plain := Build(NoProducer, slices.Repeat([]Record{{Value: bytes.Repeat([]byte("tercet, "), 128)}}, 64))
	for _, c := range compressors {
		if c.name == "xerial" {
			continue
		}
		sent := c.apply(plain)
		b.Run(c.name, func(b *testing.B) {
			b.SetBytes(int64(len(plain)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := validate(sent); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestARequestsDecompressionIsCapped(t *testing.T) {
	plain := Build(NoProducer, []Record{{Value: make([]byte, 1000)}})
	packed := withRecords(plain, Snappy, xerial(plain[HeaderSize:], 1<<15))
	v := Validator{decompressed: MaxRequestBytes - 1000}
	_, first := v.Validate(packed)
	_, second := v.Validate(packed)
	_, uncompressed := v.Validate(plain)
	if first != nil || !errors.Is(second, ErrTooLarge) || uncompressed != nil {
		t.Fatalf("got %v, %v and %v", first, second, uncompressed)
	}
}
