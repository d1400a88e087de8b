package amqp091

import (
	"fmt"
	"maps"
	"math"
	"slices"
)

// Plain is the table in values that JSON can carry.
func (t Table) Plain() map[string]any {
	fields := make(map[string]any, len(t))
	for _, f := range t {
		fields[f.Name] = plain(f.Value)
	}
	return fields
}

func plain(value any) any {
	switch v := value.(type) {
	case Table:
		return v.Plain()
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = plain(item)
		}
		return items
	case []byte:
		return string(v)
	case Decimal:
		return float64(int32(v.Value)) / math.Pow10(int(v.Scale))
	case float32:
		return plain(float64(v))
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Sprint(v)
		}
	}
	return value
}

// FromPlain makes a sorted table of what package json has decoded. A whole number becomes an integer.
func FromPlain(fields map[string]any) (t Table) {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		t = append(t, Field{Name: name, Value: fromPlain(fields[name])})
	}
	return t
}

func fromPlain(value any) any {
	switch v := value.(type) {
	case map[string]any:
		return FromPlain(v)
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = fromPlain(item)
		}
		return items
	case float64:
		if v == math.Trunc(v) && math.Abs(v) < 1<<63 {
			return int64(v)
		}
	}
	return value
}
