package amqp091

import "encoding/binary"

// MaxShortString is the size of the longest short string. A longer one is cut when it is written.
const MaxShortString = 255

// A coder reads fields or writes them, so that each layout is stated once. After a failure it reads zeros.
type coder struct {
	writing bool
	// buf is what has been written, or what is left to read.
	buf   []byte
	depth int
	err   *Error
}

func (c *coder) fail(err *Error) {
	if c.buf = nil; c.err == nil {
		c.err = err
	}
}

func (c *coder) finish() *Error {
	if len(c.buf) > 0 {
		c.fail(SyntaxError.Errorf("%d bytes follow the last field", len(c.buf)))
	}
	return c.err
}

func (c *coder) take(size int) []byte {
	if size > len(c.buf) {
		c.fail(SyntaxError.Errorf("a field of %d bytes runs past the end of its frame or table", size))
		return nil
	}
	taken := c.buf[:size:size]
	c.buf = c.buf[size:]
	return taken
}

func number[N ~uint8 | ~uint16 | ~uint32 | ~uint64](c *coder, v *N, size int) {
	var wide [8]byte
	if c.writing {
		binary.BigEndian.PutUint64(wide[:], uint64(*v))
		c.buf = append(c.buf, wide[8-size:]...)
		return
	}
	copy(wide[8-size:], c.take(size))
	*v = N(binary.BigEndian.Uint64(wide[:]))
}

func (c *coder) octet(v *uint8)     { number(c, v, 1) }
func (c *coder) short(v *uint16)    { number(c, v, 2) }
func (c *coder) long(v *uint32)     { number(c, v, 4) }
func (c *coder) longLong(v *uint64) { number(c, v, 8) }

// ticket is the unused short that many methods start with.
func (c *coder) ticket() { c.short(new(uint16)) }

func (c *coder) shortString(v *string) {
	if c.writing {
		c.buf = appendShort(c.buf, *v)
		return
	}
	var size uint8
	c.octet(&size)
	*v = string(c.take(int(size)))
}

func appendShort[T string | []byte](dst []byte, text T) []byte {
	size := min(len(text), MaxShortString)
	return append(append(dst, byte(size)), text[:size]...)
}

func (c *coder) longString(v *string) {
	size := uint32(len(*v))
	if c.long(&size); c.writing {
		c.buf = append(c.buf, *v...)
	} else {
		*v = string(c.take(int(size)))
	}
}

// bits packs flags that follow each other into one octet, from its lowest bit.
func (c *coder) bits(flags ...*bool) {
	var packed uint8
	for i, flag := range flags {
		if *flag {
			packed |= 1 << i
		}
	}
	c.octet(&packed)
	for i, flag := range flags {
		*flag = packed&(1<<i) != 0
	}
}

func (c *coder) table(v *Table) {
	if c.writing {
		c.buf = v.Append(c.buf)
	} else {
		*v = c.readTable()
	}
}
