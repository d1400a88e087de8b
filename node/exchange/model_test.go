package exchange

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"pgregory.net/rapid"
)

// A model is a [Table] with no indexes: it looks at every binding for everything.
type model struct {
	declared map[Name]*Exchange
	bindings []*Binding
	removed  []string
}

func (m *model) exchange(name Name) *Exchange {
	types := map[string]Type{"amq.direct": Direct, "amq.topic": Topic, "amq.fanout": Fanout, "amq.match": Headers}
	switch {
	case types[name.Name] != "":
		return &Exchange{Name: name, Type: types[name.Name]}
	case name.Name == "" || name == Name{"/", "tercet.topics"}:
		return &Exchange{Name: name, Type: Direct}
	}
	return m.declared[name]
}

func (m *model) declare(x *Exchange) error {
	if m.exchange(x.Name) != nil {
		return ErrExists
	}
	m.declared[x.Name] = x
	return nil
}

func same(a, b *Binding) bool {
	return a.Source == b.Source && a.Destination == b.Destination && a.ToExchange == b.ToExchange && a.Key == b.Key &&
		bytes.Equal(a.Arguments, b.Arguments)
}

func (m *model) has(b *Binding) bool {
	return slices.ContainsFunc(m.bindings, func(other *Binding) bool { return same(b, other) })
}

func (m *model) used(name Name) bool {
	return slices.ContainsFunc(m.bindings, func(b *Binding) bool { return b.Source == name })
}

func (m *model) bind(b *Binding) error {
	if m.exchange(b.Source) == nil || b.ToExchange && m.exchange(b.To()) == nil {
		return ErrUnknown
	}
	if !m.has(b) {
		m.bindings = append(m.bindings, b)
	}
	return nil
}

func (m *model) unbind(doomed func(*Binding) bool) {
	before := m.bindings
	m.bindings = slices.DeleteFunc(slices.Clone(before), doomed)
	for _, b := range before {
		if x := m.declared[b.Source]; x != nil && x.AutoDelete && !m.used(x.Name) {
			_ = m.delete(x.Name, false)
		}
	}
}

func (m *model) delete(name Name, ifUnused bool) error {
	if m.declared[name] == nil {
		return nil
	}
	if ifUnused && m.used(name) {
		return ErrInUse
	}
	delete(m.declared, name)
	m.removed = append(m.removed, fmt.Sprint(name))
	m.unbind(func(b *Binding) bool { return b.Source == name || b.ToExchange && b.To() == name })
	return nil
}

// reached lists where a message goes, in the form of [Routes.list].
func (m *model) reached(from Name, message Message) []string {
	found, seen := map[string]bool{}, map[Name]bool{}
	var visit func(Name)
	visit = func(name Name) {
		x := m.exchange(name)
		if x == nil || seen[name] {
			return
		}
		seen[name] = true
		switch {
		case name.Name == "":
			for _, key := range message.Keys {
				found["queue "+key] = true
			}
			return
		case name == Name{"/", "tercet.topics"}:
			found["topics"] = true
			return
		case x.Delays && message.WantsDelay:
			found["delayer "+name.Name] = true
			return
		}
		matching := slices.DeleteFunc(slices.Clone(m.bindings), func(b *Binding) bool {
			return b.Source != name || !matches(x.Type, b, message)
		})
		for _, b := range matching {
			if b.ToExchange {
				visit(b.To())
			} else {
				found["queue "+b.Destination] = true
			}
		}
		if len(matching) == 0 && x.Alternate != nil {
			visit(Name{name.Vhost, *x.Alternate})
		}
	}
	visit(from)
	return slices.Sorted(maps.Keys(found))
}

func matches(kind Type, b *Binding, m Message) bool {
	switch kind {
	case Direct:
		return slices.Contains(m.Keys, b.Key)
	case Topic:
		return slices.ContainsFunc(m.Keys, func(key string) bool { return backtrack(split(b.Key), split(key)) })
	case Headers:
		held := 0
		for _, c := range b.Criteria {
			if value := m.Header(string(c.Header)); value != nil && (c.Value == nil || string(c.Value) == string(value)) {
				held++
			}
		}
		return b.Any && held > 0 || !b.Any && held == len(b.Criteria)
	}
	return true
}

func split(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

func backtrack(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return backtrack(pattern[1:], key) || len(key) > 0 && backtrack(pattern, key[1:])
	}
	return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && backtrack(pattern[1:], key[1:])
}

// list keeps repeats, so that a test sees them.
func (r *Routes) list() (all []string) {
	for _, name := range r.Queues {
		all = append(all, "queue "+name)
	}
	for _, name := range r.Delayers {
		all = append(all, "delayer "+name)
	}
	if r.Topics {
		all = append(all, "topics")
	}
	slices.Sort(all)
	return all
}

func wantEqual[T any](t rapid.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
