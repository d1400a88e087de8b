package amqp091

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tercet/transport/fuzzseed"
)

func sized(content string) string {
	return string(binary.BigEndian.AppendUint32(nil, uint32(len(content)))) + content
}

// holding encodes a table whose one field is named k.
func holding(value string) []byte { return []byte(sized("\x01k" + value)) }

// The tags are RabbitMQ's, which differ from those in the specification.
var valueVectors = []struct {
	value   any
	encoded string
}{
	{nil, "V"},
	{true, "t\x01"},
	{false, "t\x00"},
	{int8(-2), "b\xfe"},
	{uint8(254), "B\xfe"},
	{int16(-2), "s\xff\xfe"},
	{uint16(65534), "u\xff\xfe"},
	{int32(-2), "I\xff\xff\xff\xfe"},
	{uint32(1<<32 - 2), "i\xff\xff\xff\xfe"},
	{int64(-2), "l\xff\xff\xff\xff\xff\xff\xff\xfe"},
	{float32(1.5), "f\x3f\xc0\x00\x00"},
	{-1.5, "d\xbf\xf8\x00\x00\x00\x00\x00\x00"},
	{Decimal{Scale: 2, Value: 314}, "D\x02\x00\x00\x01\x3a"},
	{Timestamp(1<<63 + 5), "T\x80\x00\x00\x00\x00\x00\x00\x05"},
	{"a\xff", "S\x00\x00\x00\x02a\xff"},
	{[]byte{0, 1}, "x\x00\x00\x00\x02\x00\x01"},
	{[]any{true, nil}, "A\x00\x00\x00\x03t\x01V"},
	{Table{{"a", nil}}, "F\x00\x00\x00\x03\x01aV"},
}

func TestValuesHaveTheirKnownBytes(t *testing.T) {
	for _, v := range valueVectors {
		table := Table{{"k", v.value}}
		wantEqual(t, "the bytes", table.Append(nil), holding(v.encoded))
		parsed, err := ParseTable(holding(v.encoded))
		must(t, err)
		wantEqual(t, "the table", parsed, table)
	}
}

func TestParsingSortsAndKeepsTheFirstOfAName(t *testing.T) {
	parsed, err := ParseTable([]byte(sized("\x01bB\x01" + "\x01aL\x00\x00\x00\x00\x00\x00\x00\x07" + "\x01bB\x02" + "\x00t\x09")))
	must(t, err)
	wantEqual(t, "the table", parsed, Table{{"", true}, {"a", int64(7)}, {"b", uint8(1)}})
}

func TestTablesComeBackAndShareNoMemory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table := drawTable(t, 3)
		encoded := table.Append([]byte("before"))
		wantEqual(t, "what went before", string(encoded[:6]), "before")
		parsed, err := ParseTable(encoded[6:])
		must(t, err)
		clear(encoded)
		wantEqual(t, "the table", parsed, table)
	})
}

func TestMalformedTablesAreRefused(t *testing.T) {
	for name, encoded := range map[string][]byte{
		"nothing":                         nil,
		"the specification's signed tag":  holding("U\x00\x01"),
		"a name with no value":            holding(""),
		"a byte after the end":            append(holding("V"), 0),
		"a value that leaves its array":   holding("A" + sized("I\x00\x00") + "\x00V"),
		"a table that leaves its parent":  append(holding("F\x00\x00\x00\x02"), "\x00V"...),
		"an unknown tag before good ones": holding("A" + sized("?VV") + "\x01zV"),
	} {
		_, err := ParseTable(encoded)
		wantCode(t, name, err, SyntaxError)
	}
	for _, v := range valueVectors {
		_, err := ParseTable(holding(v.encoded[:len(v.encoded)-1]))
		wantCode(t, fmt.Sprintf("a %T, cut short", v.value), err, SyntaxError)
	}
}

func nested(depth int, wrap func(any) any) Table {
	var value any
	for range depth - 1 {
		value = wrap(value)
	}
	return Table{{"k", value}}
}

func TestTheLimitOnNesting(t *testing.T) {
	for name, wrap := range map[string]func(any) any{
		"tables": func(v any) any { return Table{{"k", v}} },
		"arrays": func(v any) any { return []any{v} },
	} {
		// A value's depth must not be charged to the next.
		deepest := nested(MaxNesting, wrap)
		deepest = deepest.With("next", deepest.Get("k"))
		parsed, err := ParseTable(deepest.Append(nil))
		must(t, err)
		wantEqual(t, name, parsed, deepest)
		for _, depth := range []int{MaxNesting + 1, 20_000} {
			_, err = ParseTable(nested(depth, wrap).Append(nil))
			if cause := wantCode(t, name, err, SyntaxError).Cause; !strings.Contains(cause, "32 deep") {
				t.Errorf("%s: %q does not state the limit", name, cause)
			}
		}
	}
}

func TestAClaimedLengthCostsNoMemory(t *testing.T) {
	for _, claim := range []string{"\x10\x00\x00\x00", "\x7f\xff\xff\xff", "\xff\xff\xff\xff"} {
		refuse := func(what string, parse func() error) {
			var err error
			if spent := fuzzseed.Allocated(func() { err = parse() }); spent > 1<<20 {
				t.Errorf("%s of %q bytes took %d", what, claim, spent)
			}
			wantCode(t, what, err, SyntaxError)
		}
		for _, tag := range []string{"S", "x", "A", "F"} {
			refuse("a value "+tag, func() error { _, err := ParseTable(holding(tag + claim + "abc")); return err })
		}
		refuse("a table", func() error { _, err := ParseTable([]byte(claim)); return err })
		refuse("headers", func() error { _, err := ParseProperties([]byte("\x20\x00" + claim)); return err })
		refuse("a secret", func() error { _, err := ParseMethod([]byte("\x00\x0a\x00\x46" + claim)); return err })
	}
}

func TestEditingAgreesWithAMapAndLeavesTheOriginal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var table Table
		model := map[string]any{}
		for range 20 {
			name, original, snapshot := rapid.StringMatching("[a-d]?").Draw(t, "name"), table, table.Append(nil)
			if rapid.Bool().Draw(t, "set") {
				model[name] = drawValue(t, 0)
				table = table.With(name, model[name])
			} else {
				delete(model, name)
				table = table.Without(name)
			}
			wantEqual(t, "the original", original.Append(nil), snapshot)
			var want Table
			for _, name := range slices.Sorted(maps.Keys(model)) {
				want = append(want, Field{name, model[name]})
			}
			wantEqual(t, "the table", table.Append(nil), want.Append(nil))
			value, found := table.Lookup(name)
			wantValue, wantFound := model[name]
			wantEqual(t, "the lookup", []any{value, found}, []any{wantValue, wantFound})
		}
	})
}

func TestCanonicalFormsAreEqualOnlyForEqualValues(t *testing.T) {
	classes := [][]any{
		{int8(1), uint8(1), int16(1), uint16(1), int32(1), uint32(1), int64(1)},
		{int8(-1), int16(-1), int32(-1), int64(-1)},
		{uint8(255), int64(255)}, {uint32(1<<32 - 1), int64(1<<32 - 1)},
		{"1", []byte("1")}, {"", []byte{}}, {true}, {1.0}, {Timestamp(1)}, {nil}, {[]any{int64(1)}},
	}
	for i, class := range classes {
		for j, other := range classes {
			for _, value := range class {
				if equal := bytes.Equal(Canonical(value), Canonical(other[0])); equal != (i == j) {
					t.Errorf("%T %[1]v and %T %[2]v: equal is %t", value, other[0], equal)
				}
			}
		}
	}
}
