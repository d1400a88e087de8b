package exchange

import (
	"encoding/json"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// A trial makes each change to a table and to its model.
type trial struct {
	table  *Table
	model  model
	routes Routes

	savedExchanges map[string]*Exchange
	savedBindings  map[string]*Binding
}

func newTrial() *trial {
	return &trial{
		table: NewTable(), model: model{declared: map[Name]*Exchange{}},
		savedExchanges: map[string]*Exchange{}, savedBindings: map[string]*Binding{},
	}
}

var (
	vhosts = rapid.SampledFrom([]string{"/", "/", "/", "/", "other"})
	// Queues and exchanges share some names, which must not confuse them.
	queueNames    = rapid.SampledFrom([]string{"a", "b", "q", "amq.topic"})
	exchangeNames = rapid.SampledFrom([]string{"a", "b", "c", "d", "amq.topic", "amq.match", Topics})
	entrances     = rapid.OneOf(exchangeNames, exchangeNames, rapid.Just(Default))
	types         = rapid.SampledFrom([]Type{Fanout, Direct, Topic, Headers})
	seldom        = rapid.SampledFrom([]bool{false, false, true})
)

func keysOf(maxWords int, words ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(words), 0, maxWords), func(w []string) string { return strings.Join(w, ".") })
}

func drawName(t *rapid.T, names *rapid.Generator[string]) Name {
	return Name{vhosts.Draw(t, "vhost"), names.Draw(t, "name")}
}

func drawBinding(t *rapid.T, source Name, keys *rapid.Generator[string]) *Binding {
	b := &Binding{Source: source, Destination: queueNames.Draw(t, "queue"), Key: keys.Draw(t, "key"), Any: seldom.Draw(t, "any")}
	for _, header := range []string{"h", "i"} {
		if value := rapid.SampledFrom([][]byte{{}, nil, {1}, {2}}).Draw(t, header); value == nil || len(value) > 0 {
			b.Criteria = append(b.Criteria, Criterion{Header: []byte(header), Value: value})
		}
	}
	b.Arguments = fmt.Append(nil, b.Criteria, b.Any)
	return b
}

func drawMessage(t *rapid.T, keys *rapid.Generator[string]) Message {
	values := rapid.SampledFrom([][]byte{nil, {1}, {2}})
	headers := map[string][]byte{"h": values.Draw(t, "h"), "i": values.Draw(t, "i")}
	return Message{
		Keys: rapid.SliceOfNDistinct(keys, 1, 3, rapid.ID).Draw(t, "keys"), WantsDelay: seldom.Draw(t, "delay"),
		Header: func(name string) []byte { return headers[name] },
	}
}

func (r *trial) declare(t *rapid.T, x *Exchange) {
	foreseen, want := r.table.CanDeclare(x), r.model.declare(x)
	wantEqual(t, "declaring", []error{foreseen, r.table.Declare(x)}, []error{want, want})
}

func (r *trial) bind(t *rapid.T, b *Binding) {
	wantEqual(t, "whether it exists", r.table.Has(b), r.model.has(b))
	wantEqual(t, "binding", r.table.Bind(b), r.model.bind(b))
}

func (r *trial) unbind(b *Binding) {
	r.table.Unbind(b)
	r.model.unbind(func(other *Binding) bool { return same(b, other) })
}

func (r *trial) unbindOne(t *rapid.T) {
	if len(r.model.bindings) > 0 {
		r.unbind(new(*rapid.SampledFrom(r.model.bindings).Draw(t, "binding")))
	}
}

func (r *trial) route(t *rapid.T, from Name, m Message) {
	r.table.Route(from, m, &r.routes)
	wantEqual(t, fmt.Sprintf("the routes of %q from %v", m.Keys, from), r.routes.list(), r.model.reached(from, m))
}

func keep[T any](saved map[string]*T) func(string, *T) {
	return func(key string, value *T) {
		if delete(saved, key); value != nil {
			saved[key] = value
		}
	}
}

// restart carries on with a table that is made from all that has been saved.
func (r *trial) restart(t *rapid.T) {
	r.table.Save(keep(r.savedExchanges), keep(r.savedBindings))
	charged := r.table.bytes
	r.table = NewTable()
	for _, key := range slices.Sorted(maps.Keys(r.savedExchanges)) {
		must(t, r.table.Declare(r.savedExchanges[key]))
	}
	for _, key := range slices.Sorted(maps.Keys(r.savedBindings)) {
		must(t, r.table.Bind(r.savedBindings[key]))
	}
	r.table.MarkSaved()
	wantEqual(t, "the bytes charged", r.table.bytes, charged)
}

func texts[T any](t rapid.TB, values []*T) (all []string) {
	for _, value := range values {
		text, err := json.Marshal(value)
		must(t, err)
		all = append(all, string(text))
	}
	slices.Sort(all)
	return all
}

func (r *trial) compare(t *rapid.T) {
	wantEqual(t, "exchanges", texts(t, r.table.Exchanges()), texts(t, slices.Collect(maps.Values(r.model.declared))))
	wantEqual(t, "bindings", texts(t, r.table.Bindings()), texts(t, r.model.bindings))
	var removed []string
	for _, x := range r.table.TakeRemoved() {
		removed = append(removed, fmt.Sprint(x.Name))
	}
	wantEqual(t, "those removed", slices.Sorted(slices.Values(removed)), slices.Sorted(slices.Values(r.model.removed)))
	r.model.removed = nil
}

// dismantle checks that nothing stays behind the last binding and the last exchange.
func (r *trial) dismantle(t *rapid.T) {
	for _, b := range r.table.Bindings() {
		r.table.Unbind(b)
	}
	for _, x := range r.table.Exchanges() {
		if v := r.table.exchanges[x.Name]; len(v.byKey) > 0 || v.byWords != nil && len(v.byWords.children) > 0 {
			t.Fatalf("%v has no bindings, but its index is not empty", x.Name)
		}
		must(t, r.table.Delete(x.Name, true))
	}
	wantEqual(t, "exchanges, queues, edges and bytes",
		[]int{len(r.table.exchanges), len(r.table.queues), len(r.table.edges), r.table.bytes}, []int{0, 0, 0, 0})
}

func TestEachTypeAgreesWithANaiveRouter(t *testing.T) {
	patterns, keys := keysOf(5, "a", "#", "*", "b", "", "a*"), keysOf(6, "a", "b", "", "a*", "#", "*")
	for _, kind := range []Type{Direct, Fanout, Topic, Headers} {
		t.Run(string(kind), rapid.MakeCheck(func(t *rapid.T) {
			r, name := newTrial(), Name{"/", "x"}
			r.declare(t, &Exchange{Name: name, Type: kind})
			for i := range 30 {
				if seldom.Draw(t, "unbind") {
					r.unbindOne(t)
				} else {
					b := drawBinding(t, name, patterns)
					b.Destination = fmt.Sprint(i % 20) // few share a queue, so one match seldom hides another
					r.bind(t, b)
				}
				r.route(t, name, drawMessage(t, keys))
			}
			r.dismantle(t)
		}))
	}
}

func TestAGraphAgreesWithItsModelThroughAnyChanges(t *testing.T) {
	patterns, keys := keysOf(1, "a", "#", "b"), keysOf(1, "a", "b", "q")
	rapid.Check(t, func(t *rapid.T) {
		r := newTrial()
		declare := func() {
			r.declare(t, &Exchange{
				Name: drawName(t, exchangeNames), Type: types.Draw(t, "type"), AutoDelete: rapid.Bool().Draw(t, "auto-delete"),
				Delays: seldom.Draw(t, "delays"), Alternate: rapid.Ptr(entrances, true).Draw(t, "alternate"),
			})
		}
		binding := func() *Binding {
			b := drawBinding(t, drawName(t, exchangeNames), patterns)
			if b.ToExchange = rapid.Bool().Draw(t, "to an exchange"); b.ToExchange {
				b.Destination = exchangeNames.Draw(t, "destination")
			}
			return b
		}
		for range 60 {
			switch rapid.SampledFrom([]byte("bdbbdbbuUxqsr")).Draw(t, "step") {
			case 'd':
				declare()
			case 'b':
				r.bind(t, binding())
			case 'u':
				r.unbindOne(t)
			case 'U':
				r.unbind(binding())
			case 'x':
				name, ifUnused := drawName(t, exchangeNames), seldom.Draw(t, "if unused")
				wantEqual(t, "deleting", r.table.Delete(name, ifUnused), r.model.delete(name, ifUnused))
			case 'q':
				name := drawName(t, queueNames)
				r.table.ForgetQueue(name)
				r.model.unbind(func(b *Binding) bool { return !b.ToExchange && b.To() == name })
			case 's':
				r.table.Save(keep(r.savedExchanges), keep(r.savedBindings))
			case 'r':
				r.restart(t)
			}
			r.compare(t)
			r.route(t, drawName(t, entrances), drawMessage(t, keys))
		}
		r.dismantle(t)
	})
}

func TestBuiltInExchangesExistUndeclaredAndStay(t *testing.T) {
	table := NewTable()
	for name, kind := range map[string]Type{
		"": Direct, "amq.direct": Direct, "amq.fanout": Fanout, "amq.topic": Topic, "amq.headers": Headers, "amq.match": Headers,
		"amq.rabbitmq.trace": Topic,
	} {
		want := &Exchange{Name: Name{"any", name}, Type: kind, Durable: true, Internal: name == "amq.rabbitmq.trace"}
		must(t, table.Delete(want.Name, false))
		wantEqual(t, name, table.Exchange(want.Name), want)
		wantEqual(t, "declaring "+name, table.Declare(want), ErrExists)
	}
	wantEqual(t, "the way to topics in another vhost", table.Exchange(Name{"any", Topics}), nil)
}

func TestAFullTableRefusesOnlyWhatWouldAddToIt(t *testing.T) {
	table, old := NewTable(), toQueue("amq.direct", "k", "old")
	must(t, table.Bind(old))
	filler := &Exchange{Name: Name{"/", "filler"}, Type: Direct}
	filler.Arguments = make([]byte, MaxBytes-old.size(Direct)-filler.size())
	must(t, table.Declare(filler))

	wantEqual(t, "a binding", table.Bind(toQueue("amq.direct", "k", "new")), ErrFull)
	wantEqual(t, "an exchange", table.Declare(&Exchange{Name: Name{"/", "x"}, Type: Direct}), ErrFull)
	must(t, table.Bind(old))
	wantEqual(t, "bindings and queues", []int{len(table.Bindings()), len(table.queues)}, []int{1, 1})
	table.Unbind(old)
	must(t, table.Bind(toQueue("amq.direct", "k", "new")))
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestWhatIsChargedCoversTheMemoryThatIsUsed(t *testing.T) {
	long := func(i int) string { return fmt.Sprintf("%0255d", i) }
	for name, add := range map[string]func(*Table, int) error{
		"direct bindings": func(table *Table, i int) error {
			return table.Bind(toQueue("amq.direct", fmt.Sprint(i), fmt.Sprint(i)))
		},
		"short patterns": func(table *Table, i int) error { return table.Bind(toQueue("amq.topic", fmt.Sprint(i), fmt.Sprint(i))) },
		"long patterns": func(table *Table, i int) error {
			return table.Bind(toQueue("amq.topic", fmt.Sprint(i, strings.Repeat(".", 50)), "q"))
		},
		"a vhost for each binding": func(table *Table, i int) error {
			return table.Bind(&Binding{Source: Name{fmt.Sprint(i), "amq.topic"}, Destination: "q", Key: "k"})
		},
		"exchanges with long names": func(table *Table, i int) error {
			return table.Declare(&Exchange{Name: Name{long(i), long(i)}, Type: Topic, Alternate: new(long(i))})
		},
	} {
		table, before := NewTable(), liveBytes()
		for i := range 3000 {
			must(t, add(table, i))
		}
		table.MarkSaved()
		if used := liveBytes() - before; used > table.bytes {
			t.Errorf("%s: each takes %d bytes, and is charged %d", name, used/3000, table.bytes/3000)
		}
	}
}
