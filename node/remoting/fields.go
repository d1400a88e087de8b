package remoting

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// ErrBadRequest is about a command whose frame is sound, but whose fields or body are not.
var ErrBadRequest = errors.New("bad request")

// Fields are a command's arguments or results. Every value is text. Those that were decoded share their header's
// memory, so one that is kept for long must be cloned.
type Fields map[string]string

// A Field is one of [Fields].
type Field struct{ Name, Value string }

// Sorted lists the fields in the order of their names.
func (f Fields) Sorted() []Field {
	sorted := make([]Field, 0, len(f))
	for _, name := range slices.Sorted(maps.Keys(f)) {
		sorted = append(sorted, Field{name, f[name]})
	}
	return sorted
}

// Number is how an integer stands in a field.
func Number[N ~int | ~int32 | ~int64](n N) string { return strconv.FormatInt(int64(n), 10) }

// Args reads fields. It keeps the first failure, so callers check Err once.
type Args struct {
	Fields
	Err error
}

// Text returns a field that must be there.
func (a *Args) Text(name string) string {
	value, found := a.Fields[name]
	if !found && a.Err == nil {
		a.Err = fmt.Errorf("%w: the field %s is missing", ErrBadRequest, name)
	}
	return value
}

// Int returns a field that must be an integer.
func (a *Args) Int(name string) int64 { return a.parse(name, a.Text(name), 64) }

// Int32 returns a field that must be an integer of 32 bits.
func (a *Args) Int32(name string) int32 { return int32(a.parse(name, a.Text(name), 32)) }

// IntOr returns an integer field, or the fallback if it is missing or empty.
func (a *Args) IntOr(name string, fallback int64) int64 {
	if a.Fields[name] == "" {
		return fallback
	}
	return a.Int(name)
}

// Bool reports whether a field is "true".
func (a *Args) Bool(name string) bool { return a.Fields[name] == "true" }

func (a *Args) parse(name, text string, bits int) int64 {
	value, err := strconv.ParseInt(text, 10, bits)
	if err != nil && a.Err == nil {
		a.Err = fmt.Errorf("%w: the field %s is %.40q, which is no %d-bit integer", ErrBadRequest, name, text, bits)
	}
	return value
}
