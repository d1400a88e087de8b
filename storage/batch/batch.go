// Package batch reads, checks and builds Kafka record batches (version 2), which are the form in
// which Tercet stores the messages of every protocol.
//
// Integers in the header are big-endian:
//
//	 0  base offset        8    the log keeps the true offset and epoch beside the batch,
//	 8  length of the rest 4    and sends them in place of these 16 bytes
//	12  leader epoch       4
//	16  magic (2)          1
//	17  CRC-32C            4    of everything after it
//	21  attributes         2    bits 0-2 codec, 3 log append time, 4 transactional,
//	23  last offset delta  4         5 control, 6 delete horizon
//	27  base timestamp     8
//	35  max timestamp      8
//	43  producer id        8
//	51  producer epoch     2
//	53  base sequence      4
//	57  record count       4
//	61  records                 compressed as a whole
//
// A record is made of zigzag varints, and of byte strings after their length (-1 for null):
//
//	length, attributes (one byte), timestamp delta, offset delta, key, value,
//	header count, then a key and a value for each header
package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
)

// A Batch is one record batch that came from [Validator.Validate] or [Build], and is immutable.
//
// It holds at least one record, its offset deltas rise to its last, and its max timestamp is the
// greatest among its records. Only compaction leaves offset deltas out.
type Batch []byte

const (
	// HeaderSize is the number of bytes before the first record.
	HeaderSize = 61
	// PrefixSize is the number of bytes that [Batch.AppendPrefix] replaces.
	PrefixSize = 16
)

const (
	lengthAt          = 8
	leaderEpochAt     = 12
	magicAt           = 16
	checksumAt        = 17
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	baseTimestampAt   = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	baseSequenceAt    = 53
	countAt           = 57

	magic = 2

	codecBits        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
	deleteHorizonBit = 0x40
)

var (
	// ErrCorrupt reports a batch that changed after it was built.
	ErrCorrupt = errors.New("corrupt record batch")
	// ErrInvalid reports a batch that arrived intact but breaks a rule.
	ErrInvalid = errors.New("invalid record batch")
	// ErrTooLarge reports records that decompress to more than [MaxDecompressedBytes].
	ErrTooLarge = errors.New("record batch too large")
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Count is the number of records.
func (b Batch) Count() int32 { return b.int32At(countAt) }

// Offsets is the number of offsets that the batch covers.
func (b Batch) Offsets() int64 { return int64(b.int32At(lastOffsetDeltaAt)) + 1 }

// Transactional reports whether the batch is part of a transaction, or ends one.
func (b Batch) Transactional() bool { return b.int16At(attributesAt)&transactionalBit != 0 }

// IsMarker reports whether the batch ends a transaction, and so holds no message.
func (b Batch) IsMarker() bool { return b.int16At(attributesAt)&controlBit != 0 }

// HasAppendTime reports whether the max timestamp is the broker's, and stands for every record's.
func (b Batch) HasAppendTime() bool { return b.int16At(attributesAt)&logAppendTimeBit != 0 }

// MaxTimestamp is the greatest timestamp among the records, in milliseconds.
func (b Batch) MaxTimestamp() int64 { return b.int64At(maxTimestampAt) }

// ProducerID is -1 unless the producer is idempotent.
func (b Batch) ProducerID() int64 { return b.int64At(producerIDAt) }

// ProducerEpoch has meaning only with a producer id.
func (b Batch) ProducerEpoch() int16 { return b.int16At(producerEpochAt) }

// BaseSequence numbers the first record. It has meaning only with a producer id.
func (b Batch) BaseSequence() int32 { return b.int32At(baseSequenceAt) }

// Codec is how the records are compressed.
func (b Batch) Codec() Codec { return Codec(b.int16At(attributesAt) & codecBits) }

// AppendPrefix appends what a consumer must get in place of the first [PrefixSize] bytes. The
// checksum does not cover them, so the rest can be sent from a shared buffer.
func (b Batch) AppendPrefix(dst []byte, baseOffset int64, leaderEpoch int32) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(baseOffset))
	dst = append(dst, b[lengthAt:leaderEpochAt]...)
	return binary.BigEndian.AppendUint32(dst, uint32(leaderEpoch))
}

// Checksummed returns how many of the last bytes the header's CRC-32C covers, and that checksum.
func (b Batch) Checksummed() (size int, checksum uint32) {
	return len(b) - attributesAt, uint32(b.int32At(checksumAt))
}

// Verify checks the length, magic and checksum of bytes that should be a batch, such as those
// read back from disk. It returns an [ErrCorrupt].
func (b Batch) Verify() error {
	if len(b) < HeaderSize {
		return fmt.Errorf("%w: %d bytes are too few for a header", ErrCorrupt, len(b))
	}
	if size := b.statedSize(); size != int64(len(b)) {
		return fmt.Errorf("%w: its header gives %d bytes, but it has %d", ErrCorrupt, size, len(b))
	}
	if b[magicAt] != magic {
		return fmt.Errorf("%w: magic byte %d", ErrCorrupt, b[magicAt])
	}
	if stored, computed := uint32(b.int32At(checksumAt)), b.checksum(); stored != computed {
		return fmt.Errorf("%w: its checksum is %08x, but its bytes give %08x", ErrCorrupt, stored, computed)
	}
	return nil
}

// FirstAtOrAfter finds the first record, from an offset delta on, whose timestamp is at least millis.
// The delta is -1 if there is none. It may decompress, so call it off the loop.
func (b Batch) FirstAtOrAfter(millis int64, from int32) (offsetDelta int32, timestamp int64, err error) {
	offsetDelta, timestamp = -1, -1
	err = b.walk(new(int), func(delta int32, recordMillis int64, _ Content) bool {
		if recordMillis < millis || delta < from {
			return true
		}
		offsetDelta, timestamp = delta, recordMillis
		return false
	})
	return offsetDelta, timestamp, err
}

// LatestFrom is the latest timestamp of the records from an offset delta on, or -1. It may decompress.
func (b Batch) LatestFrom(from int32) (latest int64, err error) {
	latest = -1
	err = b.walk(new(int), func(delta int32, millis int64, _ Content) bool {
		if delta >= from {
			latest = max(latest, millis)
		}
		return true
	})
	return latest, err
}

// Restamped returns a copy of a batch of one record, with another timestamp.
func (b Batch) Restamped(millis int64) Batch {
	restamped := slices.Clone(b)
	binary.BigEndian.PutUint64(restamped[baseTimestampAt:], uint64(b.int64At(baseTimestampAt)+millis-b.MaxTimestamp()))
	restamped.seal(millis)
	return restamped
}

func (b Batch) statedSize() int64 { return leaderEpochAt + int64(b.int32At(lengthAt)) }

func (b Batch) checksum() uint32 { return crc32.Checksum(b[attributesAt:], castagnoli) }

// seal sets the max timestamp, and the checksum that covers it.
func (b Batch) seal(maxTimestamp int64) {
	binary.BigEndian.PutUint64(b[maxTimestampAt:], uint64(maxTimestamp))
	binary.BigEndian.PutUint32(b[checksumAt:], b.checksum())
}

func (b Batch) int16At(at int) int16 { return int16(binary.BigEndian.Uint16(b[at:])) }
func (b Batch) int32At(at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }
