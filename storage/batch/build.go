package batch

import "encoding/binary"

// A Record is one message. A nil key or value is null, which differs from empty.
type Record struct {
	Key, Value []byte
	Headers    []Header
	TimeMillis int64
}

// A Header is a record's named attribute. Names may repeat.
type Header struct {
	Key   string
	Value []byte
}

// A Producer identifies an idempotent producer's batch. Sequence numbers its first record.
type Producer struct {
	ID       int64
	Epoch    int16
	Sequence int32
}

// NoProducer marks a batch that is not checked for duplicates.
var NoProducer = Producer{ID: -1, Epoch: -1, Sequence: -1}

// Build packs one or more records into an uncompressed batch.
func Build(producer Producer, records []Record) Batch {
	if len(records) == 0 {
		panic("batch.Build needs at least one record")
	}
	const typicalRecordOverhead = 16
	size, baseMillis, maxMillis := HeaderSize, records[0].TimeMillis, records[0].TimeMillis
	for _, record := range records {
		size += typicalRecordOverhead + len(record.Key) + len(record.Value)
		maxMillis = max(maxMillis, record.TimeMillis)
	}
	b := make(Batch, HeaderSize, size)
	var body []byte
	for i, record := range records {
		body = appendRecordBody(body[:0], record, i, baseMillis)
		b = append(binary.AppendVarint(b, int64(len(body))), body...)
	}
	binary.BigEndian.PutUint32(b[lengthAt:], uint32(len(b)-leaderEpochAt))
	b[magicAt] = magic
	binary.BigEndian.PutUint32(b[lastOffsetDeltaAt:], uint32(len(records)-1))
	binary.BigEndian.PutUint64(b[baseTimestampAt:], uint64(baseMillis))
	binary.BigEndian.PutUint64(b[producerIDAt:], uint64(producer.ID))
	binary.BigEndian.PutUint16(b[producerEpochAt:], uint16(producer.Epoch))
	binary.BigEndian.PutUint32(b[baseSequenceAt:], uint32(producer.Sequence))
	binary.BigEndian.PutUint32(b[countAt:], uint32(len(records)))
	b.seal(maxMillis)
	return b
}

func appendRecordBody(dst []byte, record Record, offsetDelta int, baseMillis int64) []byte {
	dst = append(dst, 0) // Attributes.
	dst = binary.AppendVarint(dst, record.TimeMillis-baseMillis)
	dst = binary.AppendVarint(dst, int64(offsetDelta))
	dst = appendNullable(dst, record.Key)
	dst = appendNullable(dst, record.Value)
	dst = binary.AppendVarint(dst, int64(len(record.Headers)))
	for _, header := range record.Headers {
		dst = append(binary.AppendVarint(dst, int64(len(header.Key))), header.Key...)
		dst = appendNullable(dst, header.Value)
	}
	return dst
}

func appendNullable(dst, value []byte) []byte {
	if value == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(value))), value...)
}
