package exchange

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	// MaxBytes bounds the memory of all exchanges and bindings together.
	MaxBytes = 256 << 20
	// These are what each is charged beyond its contents.
	exchangeBytes, bindingBytes, wordBytes, criterionBytes = 512, 768, 320, 64
)

// The reasons for which a change is refused.
var (
	ErrExists  = errors.New("the exchange already exists")
	ErrUnknown = errors.New("no such exchange")
	ErrInUse   = errors.New("the exchange has bindings")
	ErrFull    = fmt.Errorf("exchanges and bindings take %d MiB, which is their limit", MaxBytes>>20)
)

// A Table is the whole graph.
type Table struct {
	// exchanges has a built-in one, and queues has any, only while it has bindings.
	exchanges, queues map[Name]*vertex
	edges             map[string]*edge
	bytes             int
	// visit numbers the routings and the steps within them. Whatever has been reached carries the number.
	visit uint64

	// removed lists the exchanges that have gone since TakeRemoved.
	removed          []*Exchange
	unsavedExchanges map[Name]struct{}
	unsavedBindings  map[string]struct{}
}

// A vertex is an exchange, or else a queue.
type vertex struct {
	name     Name
	exchange *Exchange
	out, in  edgeList
	// These index out, by the exchange's type.
	byKey   map[string]*edgeList
	byWords *word
	visited uint64
}

type edge struct {
	*Binding
	from, to *vertex
	// slots has its position in each list.
	slots [3]int
}

// The lists that an edge is in.
const (
	slotOut = iota
	slotIn
	slotIndex
)

type edgeList []*edge

func (l *edgeList) add(e *edge, slot int) { e.slots[slot], *l = len(*l), append(*l, e) }

func (l *edgeList) remove(e *edge, slot int) {
	list, at := *l, e.slots[slot]
	last := len(list) - 1
	list[at], list[last].slots[slot] = list[last], at
	list[last], *l = nil, list[:last]
}

// NewTable returns one with only the built-in exchanges.
func NewTable() *Table {
	return &Table{
		exchanges: map[Name]*vertex{}, queues: map[Name]*vertex{}, edges: map[string]*edge{},
		unsavedExchanges: map[Name]struct{}{}, unsavedBindings: map[string]struct{}{},
	}
}

// Exchange returns the one of that name, or nil.
func (t *Table) Exchange(name Name) *Exchange {
	if v := t.exchanges[name]; v != nil {
		return v.exchange
	}
	if !name.BuiltIn() {
		return nil
	}
	return &Exchange{Name: name, Type: builtInTypes[name.Name], Durable: true, Internal: name.Name == trace}
}

// Exchanges lists those that were declared, in order.
func (t *Table) Exchanges() (all []*Exchange) {
	for _, name := range slices.SortedFunc(maps.Keys(t.exchanges), Name.Compare) {
		if !name.BuiltIn() {
			all = append(all, t.exchanges[name].exchange)
		}
	}
	return all
}

// BuiltIn lists the exchanges that a vhost has without their being declared.
func (t *Table) BuiltIn(vhost string) (all []*Exchange) {
	for _, name := range slices.Sorted(maps.Keys(builtInTypes)) {
		if name := (Name{Vhost: vhost, Name: name}); name.BuiltIn() {
			all = append(all, t.Exchange(name))
		}
	}
	return all
}

// Bindings lists them all, in order.
func (t *Table) Bindings() (all []*Binding) {
	for _, identity := range slices.Sorted(maps.Keys(t.edges)) {
		all = append(all, t.edges[identity].Binding)
	}
	return all
}

// BindingCount counts the bindings that lead from an exchange.
func (t *Table) BindingCount(from Name) int {
	if v := t.exchanges[from]; v != nil {
		return len(v.out)
	}
	return 0
}

// Has reports whether the binding exists.
func (t *Table) Has(b *Binding) bool { return t.edges[b.identity()] != nil }

func (x *Exchange) size() int {
	size := exchangeBytes + len(x.Vhost) + len(x.Name.Name) + len(x.Arguments)
	if x.Alternate != nil {
		size += len(*x.Alternate)
	}
	return size
}

func (b *Binding) size(source Type) int {
	// The identity and the criteria repeat its text.
	size := bindingBytes + 3*(len(b.Source.Vhost)+len(b.Source.Name)+len(b.Destination)+len(b.Key)+len(b.Arguments)) +
		criterionBytes*len(b.Criteria)
	if source == Topic {
		size += wordBytes * (strings.Count(b.Key, ".") + 1)
	}
	return size
}

// CanDeclare is nil if [Table.Declare] would succeed.
func (t *Table) CanDeclare(x *Exchange) error {
	switch {
	case t.Exchange(x.Name) != nil:
		return ErrExists
	case t.bytes+x.size() > MaxBytes:
		return ErrFull
	}
	return nil
}

// Declare adds an exchange.
func (t *Table) Declare(x *Exchange) error {
	if err := t.CanDeclare(x); err != nil {
		return err
	}
	t.exchanges[x.Name], t.unsavedExchanges[x.Name] = &vertex{name: x.Name, exchange: x}, struct{}{}
	t.bytes += x.size()
	return nil
}

// Delete removes a declared exchange with its bindings, if it exists.
func (t *Table) Delete(name Name, ifUnused bool) error {
	switch v := t.exchanges[name]; {
	case v == nil || name.BuiltIn():
	case ifUnused && len(v.out) > 0:
		return ErrInUse
	default:
		t.remove(v)
	}
	return nil
}

// ForgetQueue removes the bindings to a queue.
func (t *Table) ForgetQueue(name Name) {
	if v := t.queues[name]; v != nil {
		t.remove(v)
	}
}

// remove also removes each auto-delete exchange that this leaves with no bindings, and so on.
func (t *Table) remove(first *vertex) {
	for doomed := []*vertex{first}; len(doomed) > 0; doomed = doomed[1:] {
		v := doomed[0]
		if v.exchange != nil && t.exchanges[v.name] == v {
			delete(t.exchanges, v.name)
			t.bytes -= v.exchange.size()
			t.unsavedExchanges[v.name], t.removed = struct{}{}, append(t.removed, v.exchange)
		}
		for len(v.out) > 0 {
			t.cut(v.out[0])
		}
		for len(v.in) > 0 {
			if from := v.in[0].from; t.cut(v.in[0]) {
				doomed = append(doomed, from)
			}
		}
	}
}

// TakeRemoved lists the exchanges that have been removed since the last call.
func (t *Table) TakeRemoved() (removed []*Exchange) {
	removed, t.removed = t.removed, nil
	return removed
}

// Bind adds a binding, unless it exists. The caller vouches for a queue.
func (t *Table) Bind(b *Binding) error {
	identity, source := b.identity(), t.Exchange(b.Source)
	switch {
	case source == nil || b.ToExchange && t.Exchange(b.To()) == nil:
		return ErrUnknown
	case t.edges[identity] != nil:
		return nil
	case t.bytes+b.size(source.Type) > MaxBytes:
		return ErrFull
	}
	e := &edge{Binding: b, from: t.open(b.Source, true), to: t.open(b.To(), b.ToExchange)}
	t.edges[identity], t.unsavedBindings[identity] = e, struct{}{}
	t.bytes += b.size(source.Type)
	e.from.out.add(e, slotOut)
	e.to.in.add(e, slotIn)
	e.from.index(e)
	return nil
}

func (t *Table) open(name Name, isExchange bool) *vertex {
	vertices, v := t.queues, &vertex{name: name}
	if isExchange {
		vertices, v.exchange = t.exchanges, t.Exchange(name)
	}
	if vertices[name] == nil {
		vertices[name] = v
	}
	return vertices[name]
}

// Unbind removes a binding, if it exists.
func (t *Table) Unbind(b *Binding) {
	if e := t.edges[b.identity()]; e != nil && t.cut(e) {
		t.remove(e.from)
	}
}

// cut reports whether the source should now delete itself.
func (t *Table) cut(e *edge) bool {
	identity := e.identity()
	delete(t.edges, identity)
	t.unsavedBindings[identity] = struct{}{}
	t.bytes -= e.size(e.from.exchange.Type)
	e.from.out.remove(e, slotOut)
	e.to.in.remove(e, slotIn)
	e.from.unindex(e)
	for _, v := range []*vertex{e.from, e.to} {
		switch {
		case len(v.in)+len(v.out) > 0:
		case v.exchange == nil:
			delete(t.queues, v.name)
		case v.name.BuiltIn():
			delete(t.exchanges, v.name)
		}
	}
	return e.from.exchange.AutoDelete && len(e.from.out) == 0
}

// Save gives what has changed since the last call, or nil for what has gone, each under a key of its own.
func (t *Table) Save(saveExchange func(key string, x *Exchange), saveBinding func(key string, b *Binding)) {
	for _, name := range slices.SortedFunc(maps.Keys(t.unsavedExchanges), Name.Compare) {
		saveExchange(name.key(), t.Exchange(name))
	}
	for _, identity := range slices.Sorted(maps.Keys(t.unsavedBindings)) {
		var b *Binding
		if e := t.edges[identity]; e != nil {
			b = e.Binding
		}
		saveBinding(identity, b)
	}
	t.MarkSaved()
}

// MarkSaved is for changes that only restore what was saved.
func (t *Table) MarkSaved() {
	t.unsavedExchanges, t.unsavedBindings = map[Name]struct{}{}, map[string]struct{}{}
}
