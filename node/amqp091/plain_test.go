package amqp091

import (
	"encoding/json"
	"math"
	"reflect"
	"testing"
)

func TestEveryValueHasAPlainForm(t *testing.T) {
	table := Table{{"a", []any{[]byte("text"), float32(math.Inf(1)), Timestamp(7)}}, {"b", Table{{"c", Decimal{1, 25}}, {"d", math.NaN()}}}}
	if text, err := json.Marshal(table.Plain()); err != nil || string(text) != `{"a":["text","+Inf",7],"b":{"c":2.5,"d":"NaN"}}` {
		t.Errorf("got %s, %v", text, err)
	}
}

func TestAWholeNumberFromJSONIsAnInteger(t *testing.T) {
	got := FromPlain(map[string]any{"b": []any{3.0, 2.5, 1e19}, "a": map[string]any{"c": true}})
	if want := (Table{{"a", Table{{"c", true}}}, {"b", []any{int64(3), 2.5, 1e19}}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v", got)
	}
}
