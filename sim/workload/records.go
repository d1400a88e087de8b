package workload

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

const (
	// idBytes is the size of the message id that opens every value.
	idBytes = 8
	// traceHeader repeats that id, which a tombstone has nowhere else.
	traceHeader = "trace"
	// maxBatchBytes keeps a batch's values well within a topic's default limit.
	maxBatchBytes = 512 << 10

	// Positions in a record batch: the length counts from lengthEnd, and the checksum covers from checksumEnd.
	lengthEnd   = 12
	checksumEnd = 21
	headerEnd   = 61
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A stamp is what makes a batch idempotent.
type stamp struct {
	producer      int64
	epoch         int16
	sequence      int32
	transactional bool
}

var unstamped = stamp{producer: -1, epoch: -1, sequence: -1}

// newBatch draws up to count new messages, and returns them with their record batch.
func (w *Workload) newBatch(count int, from stamp, compression codec) ([]checker.Message, []byte) {
	return w.buildBatch(count, from, compression, func(int) kmsg.Record { return w.newRecord() })
}

// buildBatch is newBatch with records from a function, which must call newRecord once.
func (w *Workload) buildBatch(count int, from stamp, compression codec, draw func(i int) kmsg.Record) ([]checker.Message, []byte) {
	messages := make([]checker.Message, 0, count)
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, Attributes: int16(compression),
		ProducerID: from.producer, ProducerEpoch: from.epoch, FirstSequence: from.sequence,
	}
	if from.transactional {
		batch.Attributes |= transactionalBit
	}
	var records []byte
	now := w.env.Loop.Now().UnixMilli()
	for i := range count {
		record := draw(i)
		if i > 0 && len(records)+len(record.Value) > maxBatchBytes {
			break
		}
		// Timestamps are the producer's to choose, and need not rise along the log.
		timestamp := now - int64(pick(w.rng, 0, 0, 0, 1, 30, 2000))
		if i == 0 {
			batch.FirstTimestamp = timestamp
		}
		batch.MaxTimestamp = max(batch.MaxTimestamp, timestamp)
		record.OffsetDelta, record.TimestampDelta64 = int32(i), timestamp-batch.FirstTimestamp
		w.codecs.scratch = record.AppendTo(w.codecs.scratch[:0])
		body := w.codecs.scratch[1:] // without the length, which was left 0
		records = append(kbin.AppendVarint(records, int32(len(body))), body...)
		messages = append(messages, checker.Message{
			ID: w.lastMessage, Digest: digest(&record, timestamp), Timestamp: timestamp,
			Portable: portable(record.Key, record.Value, "", ""),
		})
	}
	batch.NumRecords, batch.LastOffsetDelta = int32(len(messages)), int32(len(messages)-1)
	batch.Records = w.codecs.compress(compression, records)
	batch.Length = int32(headerEnd - lengthEnd + len(batch.Records))
	encoded := batch.AppendTo(make([]byte, 0, headerEnd+len(batch.Records)))
	binary.BigEndian.PutUint32(encoded[checksumEnd-4:], crc32.Checksum(encoded[checksumEnd:], castagnoli))
	return messages, encoded
}

// newRecord draws a message. Most are small; a few reach the limit.
func (w *Workload) newRecord() kmsg.Record {
	w.lastMessage++
	limit := w.config.MaxMessageBytes
	if !chance(w.rng, 10) {
		limit = max(idBytes, limit/10)
	}
	record := kmsg.Record{Value: make([]byte, between(w.rng, idBytes, limit))}
	binary.BigEndian.PutUint64(record.Value, w.lastMessage)
	for filled := idBytes; filled < len(record.Value); filled *= 2 {
		copy(record.Value[filled:], record.Value[:filled])
	}
	if chance(w.rng, 50) {
		record.Key = pick(w.rng, []byte{}, strconv.AppendInt([]byte("key-"), w.rng.Int64N(100), 10))
	}
	if chance(w.rng, 20) {
		record.Headers = []kmsg.Header{{Key: traceHeader, Value: record.Value[:idBytes]}, {Key: "null"}}
	}
	return record
}

// digest covers a message's key, value, headers and timestamp, and tells null from empty.
func digest(record *kmsg.Record, timestamp int64) uint64 {
	sum := uint64(timestamp)
	mix := func(field []byte) {
		const prime = 1099511628211
		if sum *= prime; field != nil {
			sum ^= uint64(len(field)+1)<<32 | uint64(crc32.Checksum(field, castagnoli))
		}
	}
	mix(record.Key)
	mix(record.Value)
	for _, header := range record.Headers {
		mix([]byte(header.Key))
		mix(header.Value)
	}
	return sum
}

// readBatches returns the records of a fetch. As in Kafka, the first batch may begin before the offset
// that was asked for, and the last may be cut short.
func (w *Workload) readBatches(data []byte, from int64) ([]checker.Record, error) {
	var records []checker.Record
	err := eachBatch(data, func(batch *kmsg.RecordBatch) (err error) {
		first := len(records) == 0
		records, err = w.appendRecords(records, batch)
		for first && len(records) > 1 && records[0].Offset < from {
			records = records[1:]
		}
		return err
	})
	return records, err
}

func eachBatch(data []byte, each func(*kmsg.RecordBatch) error) error {
	for len(data) >= lengthEnd {
		size := lengthEnd + int(binary.BigEndian.Uint32(data[lengthEnd-4:]))
		if size > len(data) {
			break
		}
		var batch kmsg.RecordBatch
		if err := batch.ReadFrom(data[:size]); err != nil {
			return fmt.Errorf("a batch is malformed: %w", err)
		}
		if batch.Magic != 2 || uint32(batch.CRC) != crc32.Checksum(data[checksumEnd:size], castagnoli) {
			return fmt.Errorf("the batch at offset %d fails its checksum", batch.FirstOffset)
		}
		if err := each(&batch); err != nil {
			return fmt.Errorf("the batch at offset %d: %w", batch.FirstOffset, err)
		}
		data = data[size:]
	}
	return nil
}

func (w *Workload) appendRecords(records []checker.Record, batch *kmsg.RecordBatch) ([]checker.Record, error) {
	body, err := w.codecs.decompress(codec(batch.Attributes&7), batch.Records)
	if err != nil {
		return nil, err
	}
	for range batch.NumRecords {
		length, prefix := kbin.Varint(body)
		size := prefix + int(length)
		var record kmsg.Record
		if prefix <= 0 || length < 0 || size > len(body) || record.UnsafeReadFrom(body[:size]) != nil {
			return nil, errors.New("a record is malformed")
		}
		body = body[size:]
		read := checker.Record{
			Offset: batch.FirstOffset + int64(record.OffsetDelta), Epoch: batch.PartitionLeaderEpoch, ID: idOf(record.Value),
			Digest: digest(&record, batch.FirstTimestamp+record.TimestampDelta64),
		}
		if record.Value == nil && len(record.Headers) > 0 {
			read.ID = idOf(record.Headers[0].Value)
		}
		if sum, born := rocketDigest(&record); born {
			read.Digest, read.Stamp = sum, batch.FirstTimestamp+record.TimestampDelta64
		}
		records = append(records, read)
	}
	return records, nil
}
