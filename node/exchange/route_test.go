package exchange

import (
	"fmt"
	"strings"
	"testing"
)

func toQueue(source, key, queue string) *Binding {
	return &Binding{Source: Name{"/", source}, Destination: queue, Key: key}
}

func toExchange(source, key, destination string) *Binding {
	return &Binding{Source: Name{"/", source}, Destination: destination, ToExchange: true, Key: key}
}

// tableOf declares direct exchanges, each given as "name" or "name>alternate".
func tableOf(t *testing.T, exchanges string, bindings ...*Binding) *Table {
	table := NewTable()
	for spec := range strings.FieldsSeq(exchanges) {
		name, alternate, has := strings.Cut(spec, ">")
		x := &Exchange{Name: Name{"/", name}, Type: Direct, Delays: name == "delays"}
		if has {
			x.Alternate = &alternate
		}
		must(t, table.Declare(x))
	}
	for _, b := range bindings {
		must(t, table.Bind(b))
	}
	return table
}

func routesOf(table *Table, from string, m Message) string {
	var routes Routes
	table.Route(Name{"/", from}, m, &routes)
	return strings.Join(routes.list(), ", ")
}

func keyed(keys ...string) Message { return Message{Keys: keys} }

func TestPatternsMatchAsInRabbitMQ(t *testing.T) {
	for _, test := range []struct {
		pattern, key string
		want         bool
	}{
		{"#", "", true}, {"", "", true}, {"*", "", false}, {"", "a", false}, {"a.*", "a.", true}, {"a.*", "a", false},
		{"a.*.b", "a..b", true}, {"a.#", "a", true}, {"#.a", "a", true}, {"a*", "ab", false}, {"a*", "a*", true},
		{"*.*", ".", true}, {"a.#.b", "a.b.c.b", true}, {"a.#.b", "a.b.c", false}, {"#.*", "", false}, {"a", "#", false},
	} {
		got := routesOf(tableOf(t, "", toQueue("amq.topic", test.pattern, "q")), "amq.topic", keyed(test.key))
		wantEqual(t, fmt.Sprintf("%q matches %q", test.pattern, test.key), got != "", test.want)
	}
}

func TestRoutesThroughSeveralExchanges(t *testing.T) {
	for _, test := range []struct {
		name  string
		table *Table
		want  string
	}{
		{"a cycle and two paths give one copy", tableOf(t, "x y", toExchange("x", "k", "x"), toExchange("x", "k", "y"),
			toExchange("y", "k", "x"), toQueue("x", "k", "q"), toQueue("y", "k", "q")), "queue q"},
		{"alternates chain", tableOf(t, "x>y y>z z", toQueue("x", "other", "p"), toQueue("z", "k", "q")), "queue q"},
		{"a dead end suppresses the alternate", tableOf(t, "x>y y z", toExchange("x", "k", "z"), toQueue("y", "k", "q")), ""},
		{"a cycle of alternates ends", tableOf(t, "x>y y>x"), ""},
		{"an alternate may be missing", tableOf(t, "x>y"), ""},
		{"the default exchange as an alternate gives no second copy", tableOf(t, "x y> z>", toQueue("x", "k", "k"),
			toExchange("x", "k", "y"), toExchange("x", "k", "z")), "queue k"},
		{"nor does it to a queue with no bindings", tableOf(t, "x y> z>", toExchange("x", "k", "y"), toExchange("x", "k", "z")),
			"queue k"},
		{"topics as an alternate", tableOf(t, "x>tercet.topics"), "topics"},
		{"topics as a destination", tableOf(t, "x", toExchange("x", "k", Topics), toQueue("x", "k", "q")), "queue q, topics"},
	} {
		wantEqual(t, test.name, routesOf(test.table, "x", keyed("k")), test.want)
	}
}

func TestADelayHoldsOnlyWhatGoesThroughItsExchange(t *testing.T) {
	table := tableOf(t, "x delays", toQueue("x", "k", "now"), toExchange("x", "k", "delays"), toQueue("delays", "k", "later"))
	wantEqual(t, "with a delay", routesOf(table, "x", Message{Keys: []string{"k"}, WantsDelay: true}), "delayer delays, queue now")
	wantEqual(t, "once it is due", routesOf(table, "delays", keyed("k")), "queue later")
}

// work is what one routing costs.
type work struct{ steps, words, allocations int }

// workOf counts the marks that routing leaves in an exchange's trie.
func workOf(t *testing.T, table *Table, from, key, want string) (w work) {
	name, m, before := Name{"/", from}, keyed(key), table.visit
	var routes Routes
	table.Route(name, m, &routes)
	wantEqual(t, "the routes", strings.Join(routes.list(), ", "), want)
	w.steps = int(table.visit - before)
	var count func(*word)
	count = func(at *word) {
		if at.visited > before {
			w.words++
		}
		for _, child := range at.children {
			count(child)
		}
	}
	if root := table.exchanges[name].byWords; root != nil {
		count(root)
	}
	w.allocations = int(testing.AllocsPerRun(10, func() { table.Route(name, m, &routes) }))
	return w
}

func TestWorkDoesNotGrowWithBindingsThatDoNotMatch(t *testing.T) {
	for from, shapes := range map[string][]string{
		"amq.direct": {"%d", "a.b.c.%d"},
		"amq.topic":  {"%d", "%d.#", "a.%d.c", "a.b.%d", "a.b.c.%d", "*.*.%d", "#.%d", "a.#.%d.#"},
	} {
		measure := func(others int) work {
			table := tableOf(t, "", toQueue(from, "a.b.c", "q"))
			for i := range others {
				for _, shape := range shapes {
					must(t, table.Bind(toQueue(from, fmt.Sprintf(shape, i), "other")))
				}
			}
			// A router that looked at any of the others would now crash.
			for _, e := range table.exchanges[Name{"/", from}].out {
				if e.Destination == "other" {
					*e = edge{}
				}
			}
			return workOf(t, table, from, "a.b.c", "queue q")
		}
		wantEqual(t, from, measure(2000), measure(1))
	}
}

// A router that backtracked would try some 10^50 ways to fail here.
func TestManyHashesCostOneStepForEachWordOfTheKey(t *testing.T) {
	const hashes, keyWords = 63, 128
	for _, unit := range []string{"#.a.", "#.*.", "#.#."} {
		table := tableOf(t, "", toQueue("amq.topic", strings.Repeat(unit, hashes)+"z", "q"))
		start := strings.Repeat("a.", keyWords-1)
		for last, want := range map[string]string{"a": "", "z": "queue q"} {
			if w := workOf(t, table, "amq.topic", start+last, want); w.steps > keyWords+2 {
				t.Errorf("%s: %d steps", unit, w.steps)
			}
		}
		var routes Routes
		table.Route(Name{"/", "amq.topic"}, keyed(start+"z"), &routes)
		if states := len(routes.states); states > 2*hashes+1 {
			t.Errorf("%s: %d states in a step, which is more than the pattern has words", unit, states)
		}
	}
}
