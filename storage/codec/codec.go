// Package codec writes and reads the fields of Tercet's own binary formats: commands, checkpoint
// values and peer messages. Integers are varints, and byte strings follow their length.
package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrMalformed reports bytes that end early, run on, or hold an impossible length.
var ErrMalformed = errors.New("malformed encoding")

// A Writer appends fields to Buf. The zero value is ready.
type Writer struct {
	Buf []byte
}

// Byte appends one byte.
func (w *Writer) Byte(v byte) { w.Buf = append(w.Buf, v) }

// Uint appends an unsigned varint.
func (w *Writer) Uint(v uint64) { w.Buf = binary.AppendUvarint(w.Buf, v) }

// Int appends a signed varint.
func (w *Writer) Int(v int64) { w.Buf = binary.AppendVarint(w.Buf, v) }

// Count appends the number of items that follow.
func (w *Writer) Count(n int) { w.Uint(uint64(n)) }

// Bool appends 0 or 1.
func (w *Writer) Bool(v bool) {
	if v {
		w.Byte(1)
	} else {
		w.Byte(0)
	}
}

// Bytes appends a length and the bytes.
func (w *Writer) Bytes(v []byte) {
	w.Count(len(v))
	w.Buf = append(w.Buf, v...)
}

// Text appends a length and the string's bytes.
func (w *Writer) Text(v string) {
	w.Count(len(v))
	w.Buf = append(w.Buf, v...)
}

// A Reader takes fields from the front of a buffer. After the first failure every field reads as
// zero, so callers check once, with Finish or Err.
type Reader struct {
	rest []byte
	err  error
}

// NewReader reads from buf.
func NewReader(buf []byte) *Reader { return &Reader{rest: buf} }

func (r *Reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.rest = nil
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if len(r.rest) == 0 {
		r.fail(ErrMalformed)
		return 0
	}
	v := r.rest[0]
	r.rest = r.rest[1:]
	return v
}

// Version reads a format's version byte, and fails on any but the one that is known.
func (r *Reader) Version(known byte) {
	if v := r.Byte(); v != known {
		r.fail(fmt.Errorf("format version %d, but this release reads version %d", v, known))
	}
}

// Uint reads an unsigned varint.
func (r *Reader) Uint() uint64 {
	if len(r.rest) > 0 && r.rest[0] < 0x80 { // most are
		return uint64(r.Byte())
	}
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.fail(ErrMalformed)
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Int reads a signed varint.
func (r *Reader) Int() int64 {
	v := r.Uint()
	return int64(v>>1) ^ -int64(v&1)
}

// Count reads the number of items that follow. It is at most the number of bytes left, which
// bounds what a caller allocates.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		r.fail(ErrMalformed)
		return 0
	}
	return int(n)
}

// Bool reads one byte.
func (r *Reader) Bool() bool { return r.Byte() != 0 }

// Bytes reads a byte string. The result points into the buffer.
func (r *Reader) Bytes() []byte {
	n := r.Count()
	v := r.rest[:n:n]
	r.rest = r.rest[n:]
	return v
}

// Text reads a byte string into a new string.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Len is the number of unread bytes.
func (r *Reader) Len() int { return len(r.rest) }

// Err is the first failure so far.
func (r *Reader) Err() error { return r.err }

// Finish is Err, but also fails if bytes are left.
func (r *Reader) Finish() error {
	if len(r.rest) > 0 {
		r.fail(ErrMalformed)
	}
	return r.err
}
