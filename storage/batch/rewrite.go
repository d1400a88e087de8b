package batch

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/gzip"
	framed "github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// growthAllowed is the size up to which a filtered batch keeps its codec, even if that makes it larger than it was.
const growthAllowed = 8 << 20

// Filter returns the records that keep accepts, with their offset deltas and times. That is b itself if it accepts
// all, and nil if none. The result ends with its last record. Call it off the loop.
func (b Batch) Filter(keep func(offsetDelta int32, content Content) bool) (Batch, error) {
	var records []byte
	var count, lastDelta int32
	baseMillis, maxMillis := b.int64At(baseTimestampAt), int64(math.MinInt64)
	err := b.Each(func(delta int32, millis int64, content Content) bool {
		if keep(delta, content) {
			records = appendRecord(records, delta, millis-baseMillis, content)
			count, lastDelta, maxMillis = count+1, delta, max(maxMillis, millis)
		}
		return true
	})
	switch {
	case err != nil || count == 0:
		return nil, err
	case count == b.Count():
		return b, nil
	}
	kept, err := b.withRecords(b.Codec(), records)
	if len(kept) > max(len(b), growthAllowed) {
		kept, err = b.withRecords(Zstd, records) // the producer's compressor did better than ours
	}
	if err != nil {
		return nil, err
	}
	binary.BigEndian.PutUint32(kept[lastOffsetDeltaAt:], uint32(lastDelta))
	binary.BigEndian.PutUint32(kept[countAt:], uint32(count))
	kept.seal(maxMillis)
	return kept, nil
}

// Recompressed returns a copy in another codec, unless its records are over limit bytes when expanded. Call it off
// the loop.
func (b Batch) Recompressed(codec Codec, limit int) (recoded Batch, err error) {
	recode := func(records []byte) {
		if recoded, err = b.withRecords(codec, records); err == nil {
			recoded.seal(b.MaxTimestamp())
		}
	}
	if b.Codec() == None {
		recode(b[HeaderSize:])
	} else if failure := Decompress(b.Codec(), b[HeaderSize:], limit, recode); failure != nil {
		return nil, failure
	}
	return recoded, err
}

// WithAppendTime returns a copy whose records all have the broker's time.
func (b Batch) WithAppendTime(millis int64) Batch {
	stamped := slices.Clone(b)
	stamped.setAttributes(b.int16At(attributesAt) | logAppendTimeBit)
	stamped.seal(millis)
	return stamped
}

// Disown makes the batch, in place, one of no producer and no transaction.
func (b Batch) Disown() {
	copy(b[producerIDAt:countAt], bytes.Repeat([]byte{0xff}, countAt-producerIDAt))
	b.setAttributes(b.int16At(attributesAt) &^ transactionalBit)
	b.seal(b.MaxTimestamp())
}

func (b Batch) setAttributes(attributes int16) {
	binary.BigEndian.PutUint16(b[attributesAt:], uint16(attributes))
}

// withRecords puts b's header before other records. The result is not sealed.
func (b Batch) withRecords(codec Codec, records []byte) (Batch, error) {
	body, err := compress(codec, records)
	made := Batch(slices.Concat([]byte(b[:HeaderSize]), body))
	binary.BigEndian.PutUint32(made[lengthAt:], uint32(len(made)-leaderEpochAt))
	made.setAttributes(b.int16At(attributesAt)&^codecBits | int16(codec))
	return made, err
}

func compress(codec Codec, records []byte) ([]byte, error) {
	var out bytes.Buffer
	var w io.WriteCloser
	switch codec {
	case Snappy:
		return framed.Encode(nil, records), nil
	case Zstd:
		if len(records) <= growthAllowed {
			return zstd.EncodeTo(nil, records), nil
		}
		// So much may fit in a batch only through repeats that are far apart.
		wide, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true),
			zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithWindowSize(min(1<<bits.Len(uint(len(records)-1)), MaxDecompressedBytes)))
		if err != nil {
			return nil, err
		}
		return wide.EncodeAll(records, nil), nil
	case Gzip:
		w = gzip.NewWriter(&out)
	case LZ4:
		frame, block := lz4.NewWriter(&out), lz4.Block64Kb
		if len(records) > 1<<20 {
			block = lz4.Block4Mb // no match reaches across blocks
		}
		if w = frame; frame.Apply(lz4.BlockSizeOption(block)) != nil {
			panic("lz4 refuses its own block size")
		}
	default:
		return records, nil
	}
	if _, err := w.Write(records); err != nil {
		return nil, err
	}
	err := w.Close()
	return out.Bytes(), err
}
