package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// maxVarint32Bytes is where clients stop reading a 32-bit varint.
const maxVarint32Bytes = 5

// MaxDecodedHeaders is where [Content.Record] stops. A header of two bytes takes forty when decoded.
const MaxDecodedHeaders = 1 << 14

// OmittedHeader says what a reader has left out of a record that its client could not take whole.
const OmittedHeader = "TERCET_OMITTED"

// Each passes the records to visit until that returns false. A content is good only during its visit, if the
// batch is compressed. Call it off the loop then.
func (b Batch) Each(visit func(offsetDelta int32, millis int64, content Content) bool) error {
	return b.walk(new(int), visit)
}

// Record decodes a content. The result points into it, and has no time.
func (c Content) Record() (record Record) {
	record.Load(c)
	return record
}

// Load is [Content.Record] for a reader of many. It reuses the last record's headers, and their names where they repeat.
func (r *Record) Load(c Content) {
	fields, last := cursor{rest: c}, r.Headers
	r.Key, r.Value, r.Headers = fields.nullable(), fields.nullable(), last[:0]
	for count := fields.varint32(); count > 0 && !fields.failed && len(r.Headers) < MaxDecodedHeaders; count-- {
		name, at := fields.take(fields.varint32()), len(r.Headers)
		header := Header{Value: fields.nullable()}
		if at < len(last) && last[at].Key == string(name) {
			header.Key = last[at].Key
		} else {
			header.Key = string(name)
		}
		r.Headers = append(r.Headers, header)
	}
}

// Key is the record's, without decoding the rest.
func (c Content) Key() []byte { return (&cursor{rest: c}).nullable() }

// Value is the record's, without decoding the rest.
func (c Content) Value() []byte {
	fields := cursor{rest: c}
	fields.nullable()
	return fields.nullable()
}

// Header returns the value of the first header with the name, or nil.
func (c Content) Header(name string) []byte {
	fields := cursor{rest: c}
	fields.nullable()
	fields.nullable()
	for count := fields.varint32(); count > 0 && !fields.failed; count-- {
		if key, value := fields.take(fields.varint32()), fields.nullable(); string(key) == name {
			return value
		}
	}
	return nil
}

// walk checks each record's structure, and passes it to visit until that returns false.
// It adds what it decompresses to the count.
func (b Batch) walk(decompressed *int, visit func(offsetDelta int32, millis int64, content Content) bool) error {
	records := []byte(b[HeaderSize:])
	if codec := b.Codec(); codec != None {
		d := takeDecompressor()
		defer d.release()
		var err error
		records, err = d.decompress(codec, records, MaxDecompressedBytes)
		if *decompressed += len(records); errors.Is(err, ErrTooLarge) {
			*decompressed += MaxDecompressedBytes - len(records)
		}
		if err != nil {
			return err
		}
	}
	all := cursor{rest: records}
	baseMillis, count, previous := b.int64At(baseTimestampAt), b.Count(), int32(-1)
	lastDelta, appendTime := b.int32At(lastOffsetDeltaAt), b.HasAppendTime()
	for i := range count {
		record := cursor{rest: all.take(all.varint32())}
		record.take(1) // Attributes, of which none is defined.
		millis := baseMillis + record.varint64()
		if appendTime {
			millis = b.MaxTimestamp()
		}
		offsetDelta := record.varint32()
		content := Content(record.rest)
		record.nullable() // Key.
		record.nullable() // Value.
		record.skipHeaders()
		switch {
		case all.failed:
			return fmt.Errorf("%w: it ends within record %d of %d", ErrInvalid, i, count)
		case record.failed || len(record.rest) > 0:
			return fmt.Errorf("%w: record %d is malformed", ErrInvalid, i)
		case offsetDelta <= previous || offsetDelta > lastDelta-(count-1-i):
			return fmt.Errorf("%w: record %d has offset delta %d", ErrInvalid, i, offsetDelta)
		case !visit(offsetDelta, millis, content):
			return nil
		}
		previous = offsetDelta
	}
	if len(all.rest) > 0 {
		return fmt.Errorf("%w: %d bytes follow its last record", ErrInvalid, len(all.rest))
	}
	return nil
}

// A cursor takes fields from the front of a buffer. After a failure every field reads as zero.
type cursor struct {
	rest   []byte
	failed bool
}

func (c *cursor) fail() { c.rest, c.failed = nil, true }

func (c *cursor) take(size int32) []byte {
	if size < 0 || int(size) > len(c.rest) {
		c.fail()
		return nil
	}
	taken := c.rest[:size]
	c.rest = c.rest[size:]
	return taken
}

// shortVarint takes one of one or two bytes, which nearly all are, without a call.
func (c *cursor) shortVarint() (zigzag int32, ok bool) {
	switch rest := c.rest; {
	case len(rest) > 0 && rest[0] < 0x80:
		zigzag, c.rest = int32(rest[0]), rest[1:]
	case len(rest) > 1 && rest[1] < 0x80:
		zigzag, c.rest = int32(rest[0]&0x7f)|int32(rest[1])<<7, rest[2:]
	default:
		return 0, false
	}
	return zigzag, true
}

func (c *cursor) varint64() int64 {
	if zigzag, ok := c.shortVarint(); ok {
		return int64(zigzag>>1 ^ -(zigzag & 1))
	}
	v, size := binary.Varint(c.rest)
	if size <= 0 {
		c.fail()
		return 0
	}
	c.rest = c.rest[size:]
	return v
}

func (c *cursor) varint32() int32 {
	if zigzag, ok := c.shortVarint(); ok {
		return zigzag>>1 ^ -(zigzag & 1)
	}
	v, size := binary.Varint(c.rest)
	if size <= 0 || size > maxVarint32Bytes || v != int64(int32(v)) {
		c.fail()
		return 0
	}
	c.rest = c.rest[size:]
	return int32(v)
}

func (c *cursor) nullable() []byte {
	if size := c.varint32(); size != -1 {
		return c.take(size)
	}
	return nil
}

func (c *cursor) skipHeaders() {
	count := c.varint32()
	if count < 0 {
		c.fail()
	}
	for ; count > 0 && !c.failed; count-- {
		c.take(c.varint32())
		c.nullable()
	}
}
