package amqp091

import (
	"errors"
	"math"
	"reflect"
	"strings"

	"pgregory.net/rapid"
)

func textOf(maxBytes int) *rapid.Generator[string] {
	anyBytes := rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 8), func(b []byte) string { return string(b) })
	return rapid.OneOf(anyBytes, rapid.Just(strings.Repeat("a", maxBytes)))
}

// drawValue gives each value in the form that parsing does, so an empty table or array is nil.
func drawValue(t *rapid.T, depth int) any {
	scalars := []*rapid.Generator[any]{
		rapid.Just[any](nil), rapid.Bool().AsAny(), rapid.Int8().AsAny(), rapid.Uint8().AsAny(), rapid.Int16().AsAny(),
		rapid.Uint16().AsAny(), rapid.Int32().AsAny(), rapid.Uint32().AsAny(), rapid.Int64().AsAny(), rapid.Float32().AsAny(),
		rapid.Float64().AsAny(), rapid.Just[any](math.Inf(-1)), rapid.Make[Decimal]().AsAny(), rapid.Make[Timestamp]().AsAny(),
		textOf(300).AsAny(), rapid.Map(textOf(300), func(s string) any { return []byte(s) }),
	}
	switch kind := rapid.IntRange(0, 4).Draw(t, "kind"); {
	case depth > 0 && kind == 3:
		return drawTable(t, depth-1)
	case depth > 0 && kind == 4:
		var items []any
		for range rapid.IntRange(0, 3).Draw(t, "items") {
			items = append(items, drawValue(t, depth-1))
		}
		return items
	}
	return rapid.OneOf(scalars...).Draw(t, "value")
}

func drawTable(t *rapid.T, depth int) (table Table) {
	for range rapid.IntRange(0, 4).Draw(t, "fields") {
		table = table.With(textOf(MaxShortString).Draw(t, "name"), drawValue(t, depth))
	}
	return table
}

// fill draws every field of a struct, so one that its layout leaves out cannot come back.
func fill(t *rapid.T, v reflect.Value) {
	for field, value := range v.Fields() {
		switch value.Kind() {
		case reflect.Struct:
			fill(t, value)
		case reflect.Slice:
			value.Set(reflect.ValueOf(drawTable(t, 2)))
		case reflect.String:
			value.SetString(textOf(MaxShortString).Draw(t, field.Name))
		case reflect.Bool:
			value.SetBool(rapid.Bool().Draw(t, field.Name))
		default:
			value.SetUint(rapid.Uint64Max(math.MaxUint64>>(64-value.Type().Bits())).Draw(t, field.Name))
		}
	}
}

func payloadOf(m Method) []byte {
	frame := AppendMethod(nil, 1, m)
	return frame[PrefixSize : len(frame)-1]
}

func wantEqual[T any](t rapid.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

// wantCode returns the error, for a closer look.
func wantCode(t rapid.TB, what string, err error, code Code) Error {
	t.Helper()
	refusal, ok := errors.AsType[*Error](err)
	if !ok || refusal.Code != code {
		t.Fatalf("%s: got %v, want %s", what, err, code.Name())
	}
	return *refusal
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
