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

// A Content is a record's key, value and headers, as they stand in a batch.
type Content []byte

// RecordOverhead is at least what a record takes in a batch besides its content.
const RecordOverhead = 21

// Content encodes all of a record but its time.
func (r Record) Content() Content {
	size := 3*maxVarint32Bytes + len(r.Key) + len(r.Value)
	for _, header := range r.Headers {
		size += 2*maxVarint32Bytes + len(header.Key) + len(header.Value)
	}
	dst := appendNullable(appendNullable(make([]byte, 0, size), r.Key), r.Value)
	dst = binary.AppendVarint(dst, int64(len(r.Headers)))
	for _, header := range r.Headers {
		dst = append(binary.AppendVarint(dst, int64(len(header.Key))), header.Key...)
		dst = appendNullable(dst, header.Value)
	}
	return dst
}

// Build packs one or more records into an uncompressed batch.
func Build(producer Producer, records []Record) Batch {
	contents := make([]Content, len(records))
	for i, record := range records {
		contents[i] = record.Content()
	}
	return pack(producer, contents, func(i int) int64 { return records[i].TimeMillis })
}

// Pack is [Build] for records that share one timestamp, and have no producer.
func Pack(millis int64, contents ...Content) Batch {
	return pack(NoProducer, contents, func(int) int64 { return millis })
}

// PackTimed is [Pack] for records that each have a time.
func PackTimed(contents []Content, timeOf func(i int) int64) Batch {
	return pack(NoProducer, contents, timeOf)
}

func pack(producer Producer, records []Content, timeOf func(i int) int64) Batch {
	if len(records) == 0 {
		panic("a batch needs at least one record")
	}
	size, baseMillis, maxMillis := HeaderSize, timeOf(0), timeOf(0)
	for i, content := range records {
		size, maxMillis = size+RecordOverhead+len(content), max(maxMillis, timeOf(i))
	}
	b := make(Batch, HeaderSize, size)
	for i, content := range records {
		b = appendRecord(b, int32(i), timeOf(i)-baseMillis, content)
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

func appendRecord(dst []byte, offsetDelta int32, millisDelta int64, content Content) []byte {
	var room [RecordOverhead]byte
	head := binary.AppendVarint(append(room[:0], 0), millisDelta) // After the attributes.
	head = binary.AppendVarint(head, int64(offsetDelta))
	return append(append(binary.AppendVarint(dst, int64(len(head)+len(content))), head...), content...)
}

// Marker builds the batch that ends a producer's transaction. Its one record is:
//
//	key    version 2 | 0 to abort or 1 to commit 2
//	value  version 2 | coordinator epoch 4
func Marker(producerID int64, epoch int16, commit bool, coordinatorEpoch int32, millis int64) Batch {
	record := Record{Key: make([]byte, 4), Value: binary.BigEndian.AppendUint32(make([]byte, 2), uint32(coordinatorEpoch)), TimeMillis: millis}
	if commit {
		record.Key[3] = 1
	}
	b := Build(Producer{ID: producerID, Epoch: epoch, Sequence: -1}, []Record{record})
	b.setAttributes(transactionalBit | controlBit)
	b.seal(millis)
	return b
}

func appendNullable(dst, value []byte) []byte {
	if value == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(value))), value...)
}
