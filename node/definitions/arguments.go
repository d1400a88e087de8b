package definitions

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"tercet/node/amqp091"
)

// Arguments are a field table, whose JSON form is an object. JSON has fewer types: bytes come back as text, and
// any number as an integer if it is whole, or else as a float.
type Arguments amqp091.Table

// MarshalJSON writes none as an empty object.
func (a Arguments) MarshalJSON() ([]byte, error) { return json.Marshal(amqp091.Table(a).Plain()) }

// UnmarshalJSON also takes an empty list, which is how some releases of RabbitMQ write none.
func (a *Arguments) UnmarshalJSON(text []byte) error {
	if isEmpty(text) {
		return nil
	}
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(text))
	if decoder.UseNumber(); decoder.Decode(&object) != nil {
		return invalid("arguments are a JSON object")
	}
	value, err := valueOf(object, 1)
	table, _ := value.(amqp091.Table)
	*a = Arguments(table)
	return err
}

func valueOf(decoded any, depth int) (_ any, err error) {
	tooDeep := func() error { return invalid("arguments may be nested %d deep at most", amqp091.MaxNesting) }
	switch v := decoded.(type) {
	case map[string]any:
		if depth > amqp091.MaxNesting {
			return nil, tooDeep()
		}
		var table amqp091.Table
		for _, name := range slices.Sorted(maps.Keys(v)) {
			value, err := valueOf(v[name], depth+1)
			if err == nil {
				err = checkShort(name)
			}
			if err != nil {
				return nil, err
			}
			table = append(table, amqp091.Field{Name: name, Value: value})
		}
		return table, nil
	case []any:
		if depth > amqp091.MaxNesting {
			return nil, tooDeep()
		}
		for i := 0; i < len(v) && err == nil; i++ {
			v[i], err = valueOf(v[i], depth+1)
		}
		return v, err
	case json.Number:
		return numberOf(v)
	}
	return decoded, nil
}

func numberOf(number json.Number) (any, error) {
	if whole, err := number.Int64(); err == nil {
		return whole, nil
	}
	float, err := number.Float64()
	if err != nil {
		return nil, invalid("the number %.40s is out of range", number)
	}
	return float, nil
}
