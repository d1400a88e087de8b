package exchange

import (
	"bytes"
	"slices"
)

// A Message is what routing needs to know of one.
type Message struct {
	// Keys has each routing key once.
	Keys []string
	// Header returns a value in the form of a [Criterion]'s, or nil.
	Header func(name string) []byte
	// WantsDelay stops it at each exchange that delays.
	WantsDelay bool
}

// Routes is where a message goes. Each list has a name once.
type Routes struct {
	// Queues may name some that do not exist.
	Queues []string
	// Delayers lists the exchanges that are to route it later.
	Delayers []string
	// Topics is set if it reaches the exchange of that name.
	Topics bool

	// pending lists the exchanges that it has reached, in order.
	pending []*vertex
	// These are for matching words.
	states, next []*word
}

// Route replaces the routes by those of a message that is published to an exchange.
func (t *Table) Route(from Name, m Message, routes *Routes) {
	*routes = Routes{Queues: routes.Queues[:0], pending: routes.pending[:0], states: routes.states, next: routes.next}
	t.visit++
	r := routing{table: t, number: t.visit, Message: m, Routes: routes}
	r.enter(from)
	for i := 0; i < len(routes.pending); i++ {
		switch v := routes.pending[i]; {
		case v.exchange.Delays && m.WantsDelay:
			routes.Delayers = append(routes.Delayers, v.name.Name)
		case v.name == Name{Vhost: TopicsVhost, Name: Topics}:
			routes.Topics = true
		case !r.match(v) && v.exchange.Alternate != nil:
			r.enter(Name{Vhost: from.Vhost, Name: *v.exchange.Alternate})
		}
	}
	clear(routes.pending)
}

type routing struct {
	Message
	*Routes
	table      *Table
	number     uint64
	sawDefault bool
}

// enter goes to an exchange by its name. One that does not exist takes the message nowhere.
func (r *routing) enter(name Name) {
	switch v := r.table.exchanges[name]; {
	case v != nil:
		r.reach(v)
	case name == Name{Vhost: TopicsVhost, Name: Topics}:
		r.Topics = true
	case name.Name == Default && !r.sawDefault:
		r.sawDefault = true
		for _, key := range r.Keys {
			if bound := r.table.queues[Name{Vhost: name.Vhost, Name: key}]; bound != nil {
				r.reach(bound)
			} else {
				r.Queues = append(r.Queues, key)
			}
		}
	}
}

func (r *routing) reach(v *vertex) {
	switch {
	case v.visited == r.number:
	case v.exchange == nil:
		r.Queues = append(r.Queues, v.name.Name)
	default:
		r.pending = append(r.pending, v)
	}
	v.visited = r.number
}

// match follows the bindings that the message matches, and reports whether there were any.
func (r *routing) match(v *vertex) (matched bool) {
	follow := func(edges edgeList) {
		for _, e := range edges {
			r.reach(e.to)
			matched = true
		}
	}
	switch v.exchange.Type {
	case Fanout:
		follow(v.out)
	case Direct:
		for _, key := range r.Keys {
			if edges := v.byKey[key]; edges != nil {
				follow(*edges)
			}
		}
	case Topic:
		for _, key := range r.Keys {
			for _, w := range r.matchWords(v.byWords, key) {
				follow(w.edges)
			}
		}
	case Headers:
		for i, e := range v.out {
			// With Any, one that holds decides. Otherwise one that fails does.
			if slices.ContainsFunc(e.Criteria, func(c Criterion) bool { return r.meets(c) == e.Any }) == e.Any {
				follow(v.out[i : i+1])
			}
		}
	}
	return matched
}

func (r *routing) meets(c Criterion) bool {
	value := r.Header(string(c.Header))
	return value != nil && (len(c.Value) == 0 || bytes.Equal(value, c.Value))
}

func (v *vertex) index(e *edge) {
	switch v.exchange.Type {
	case Direct:
		if v.byKey == nil {
			v.byKey = map[string]*edgeList{}
		}
		if v.byKey[e.Key] == nil {
			v.byKey[e.Key] = new(edgeList)
		}
		v.byKey[e.Key].add(e, slotIndex)
	case Topic:
		if v.byWords == nil {
			v.byWords = new(word)
		}
		v.byWords.add(e)
	}
}

func (v *vertex) unindex(e *edge) {
	switch v.exchange.Type {
	case Direct:
		if v.byKey[e.Key].remove(e, slotIndex); len(*v.byKey[e.Key]) == 0 {
			delete(v.byKey, e.Key)
		}
	case Topic:
		v.byWords.remove(e, wordsOf(e.Key))
	}
}
