package amqp091

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
)

// MaxNesting is how deep tables and arrays may lie within each other.
const MaxNesting = 32

// A Table is a list of named values. One that was parsed is sorted by name, and has each name once.
//
// A value is nil, a bool, an int8, uint8, int16, uint16, int32, uint32, int64, float32 or float64, a [Decimal],
// a [Timestamp], a string of any bytes, a []byte, a []any of values, or a Table.
type Table []Field

// A Field is one entry of a table.
type Field struct {
	Name  string
	Value any
}

// A Decimal is Value divided by ten to the power of Scale.
type Decimal struct {
	Scale uint8
	Value uint32
}

// A Timestamp counts seconds since 1970.
type Timestamp uint64

// Lookup tells an absent name from a void value.
func (t Table) Lookup(name string) (value any, found bool) {
	for _, f := range t {
		if f.Name == name {
			return f.Value, true
		}
	}
	return nil, false
}

// Get returns a value, or nil.
func (t Table) Get(name string) any {
	value, _ := t.Lookup(name)
	return value
}

// With returns a copy of a sorted table, in which the name has the value.
func (t Table) With(name string, value any) Table {
	at, found := slices.BinarySearchFunc(t, Field{Name: name}, compareFields)
	rest := t[at:]
	if found {
		rest = rest[1:]
	}
	return slices.Concat(t[:at], Table{{Name: name, Value: value}}, rest)
}

// Without returns a copy that lacks the name.
func (t Table) Without(name string) Table {
	return slices.DeleteFunc(slices.Clone(t), func(f Field) bool { return f.Name == name })
}

func compareFields(a, b Field) int { return strings.Compare(a.Name, b.Name) }

// Sorted puts a table in order. Of fields that share a name it keeps the first.
func (t Table) Sorted() Table {
	slices.SortStableFunc(t, compareFields)
	return slices.CompactFunc(t, func(a, b Field) bool { return a.Name == b.Name })
}

// Integer returns an integer of any width.
func Integer(value any) (int64, bool) {
	switch v := value.(type) {
	case int8:
		return int64(v), true
	case uint8:
		return int64(v), true
	case int16:
		return int64(v), true
	case uint16:
		return int64(v), true
	case int32:
		return int64(v), true
	case uint32:
		return int64(v), true
	case int64:
		return v, true
	}
	return 0, false
}

// Text returns a string, or bytes as one.
func Text(value any) (string, bool) {
	if raw, ok := value.([]byte); ok {
		return string(raw), true
	}
	text, ok := value.(string)
	return text, ok
}

// Canonical encodes a value so that those that RabbitMQ takes for equal give equal bytes: integers of any
// width, and a string and the same bytes.
func Canonical(value any) []byte {
	if number, ok := Integer(value); ok {
		value = number
	} else if text, ok := Text(value); ok {
		value = text
	}
	return appendValue(nil, value)
}

// Append encodes the table, with its size.
func (t Table) Append(dst []byte) []byte {
	start := len(dst)
	dst = append(dst, 0, 0, 0, 0)
	for _, f := range t {
		name := f.Name[:min(len(f.Name), MaxShortString)]
		dst = appendValue(append(append(dst, byte(len(name))), name...), f.Value)
	}
	return setSize(dst, start)
}

func setSize(dst []byte, start int) []byte {
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}

func appendValue(dst []byte, value any) []byte {
	order := binary.BigEndian
	switch v := value.(type) {
	case nil:
		return append(dst, 'V')
	case bool:
		if v {
			return append(dst, 't', 1)
		}
		return append(dst, 't', 0)
	case int8:
		return append(dst, 'b', byte(v))
	case uint8:
		return append(dst, 'B', v)
	case int16:
		return order.AppendUint16(append(dst, 's'), uint16(v))
	case uint16:
		return order.AppendUint16(append(dst, 'u'), v)
	case int32:
		return order.AppendUint32(append(dst, 'I'), uint32(v))
	case uint32:
		return order.AppendUint32(append(dst, 'i'), v)
	case int64:
		return order.AppendUint64(append(dst, 'l'), uint64(v))
	case float32:
		return order.AppendUint32(append(dst, 'f'), math.Float32bits(v))
	case float64:
		return order.AppendUint64(append(dst, 'd'), math.Float64bits(v))
	case Decimal:
		return order.AppendUint32(append(dst, 'D', v.Scale), v.Value)
	case Timestamp:
		return order.AppendUint64(append(dst, 'T'), uint64(v))
	case string:
		return append(order.AppendUint32(append(dst, 'S'), uint32(len(v))), v...)
	case []byte:
		return append(order.AppendUint32(append(dst, 'x'), uint32(len(v))), v...)
	case Table:
		return v.Append(append(dst, 'F'))
	case []any:
		start := len(dst) + 1
		dst = append(dst, 'A', 0, 0, 0, 0)
		for _, item := range v {
			dst = appendValue(dst, item)
		}
		return setSize(dst, start)
	}
	panic(fmt.Sprintf("amqp091: a table cannot hold a %T", value))
}

// ParseTable reads what [Table.Append] wrote.
func ParseTable(encoded []byte) (Table, error) {
	c := coder{buf: encoded}
	t := c.readTable()
	if err := c.finish(); err != nil {
		return nil, err
	}
	return t, nil
}

// within reads items until the size that goes before them is used up.
func (c *coder) within(readItem func()) {
	inside := c.take(int(read[uint32](c, 4)))
	if c.depth++; c.depth > MaxNesting {
		c.fail(SyntaxError.Errorf("field tables and arrays may be nested %d deep at most", MaxNesting))
		return
	}
	after := c.buf
	for c.buf = inside; len(c.buf) > 0; {
		readItem()
	}
	if c.depth--; c.err == nil {
		c.buf = after
	}
}

func (c *coder) readTable() (t Table) {
	c.within(func() {
		var f Field
		c.shortString(&f.Name)
		f.Value = c.readValue()
		t = append(t, f)
	})
	return t.Sorted()
}

func read[N uint8 | uint16 | uint32 | uint64](c *coder, size int) (v N) {
	number(c, &v, size)
	return v
}

func (c *coder) readValue() any {
	switch tag := read[uint8](c, 1); tag {
	case 'V':
		return nil
	case 't':
		return read[uint8](c, 1) != 0
	case 'b':
		return int8(read[uint8](c, 1))
	case 'B':
		return read[uint8](c, 1)
	case 's':
		return int16(read[uint16](c, 2))
	case 'u':
		return read[uint16](c, 2)
	case 'I':
		return int32(read[uint32](c, 4))
	case 'i':
		return read[uint32](c, 4)
	case 'l', 'L':
		return int64(read[uint64](c, 8))
	case 'f':
		return math.Float32frombits(read[uint32](c, 4))
	case 'd':
		return math.Float64frombits(read[uint64](c, 8))
	case 'D':
		return Decimal{Scale: read[uint8](c, 1), Value: read[uint32](c, 4)}
	case 'T':
		return Timestamp(read[uint64](c, 8))
	case 'S':
		return string(c.take(int(read[uint32](c, 4))))
	case 'x':
		return bytes.Clone(c.take(int(read[uint32](c, 4))))
	case 'F':
		return c.readTable()
	case 'A':
		var items []any
		c.within(func() { items = append(items, c.readValue()) })
		return items
	default:
		c.fail(SyntaxError.Errorf("a field table has a value of the unknown type %q", tag))
		return nil
	}
}
