// Package presence tells every node what the connections of every other own: consumers, producers, reply
// routes. None of it is stored. An entry belongs to one life of one node, and goes when that node does.
//
// Each node keeps a question open at every peer: "what has changed since this version?". So a lost message
// or a restart needs no case of its own, and a change arrives after one hop.
package presence

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"tercet/transport"
)

const (
	// MaxBytes bounds one node's entries, which must fit one message to a peer.
	MaxBytes = 16 << 20
	// entryOverheadBytes is what an entry is charged beyond its contents.
	entryOverheadBytes = 96
)

// ErrFull refuses an entry.
var ErrFull = fmt.Errorf("this node's clients have registered %d MiB of groups and subscriptions", MaxBytes>>20)

// An Entry is what one owner, such as a connection, says under one name.
type Entry struct {
	Node  int32
	Owner uint64
	// Value never changes.
	Value []byte
}

func compareEntries(a, b Entry) int {
	return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Owner, b.Owner))
}

type key struct {
	name  string
	owner uint64
}

func compareKeys(a, b key) int {
	return cmp.Or(strings.Compare(a.name, b.name), cmp.Compare(a.owner, b.owner))
}

// Options is what a [Table] is made from.
type Options struct {
	Loop  transport.Loop
	Self  int32
	Peers func() []int32
	Alive func(node int32) bool
	// Ask has a peer's [Table.Answer] answer the question. It calls done later.
	Ask func(node int32, question []byte, timeout time.Duration, done func(answer []byte, err error))
}

// A Table is one node's view of all entries.
type Table struct {
	options Options
	// entries has each name that has any, ordered by node and owner.
	entries   map[string][]Entry
	listeners []func(name string)

	own     publication
	sources []*source
}

// New returns an empty table, which asks its peers from its first Tick on.
func New(options Options) *Table {
	t := &Table{options: options, entries: map[string][]Entry{}}
	t.own = publication{life: options.Loop.Rand().Uint64() | 1, keys: map[key]struct{}{}}
	return t
}

// Listen has changed called, at once, whenever an entry of any node comes, goes or changes.
func (t *Table) Listen(changed func(name string)) { t.listeners = append(t.listeners, changed) }

// Entries lists those of one name. The list is good until the table next changes.
func (t *Table) Entries(name string) []Entry { return t.entries[name] }

// Names lists, in order, those with the prefix that have entries.
func (t *Table) Names(prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.entries)), func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

// Set adds or replaces an entry of this node's. The value must not be nil, and must never change.
func (t *Table) Set(name string, owner uint64, value []byte) error {
	k := key{name, owner}
	growth := entrySize(k, value) - entrySize(k, t.value(t.options.Self, k))
	if growth > 0 && t.own.bytes+growth > MaxBytes {
		return ErrFull
	}
	t.publish(k, value, growth)
	return nil
}

// Remove deletes an entry of this node's, if there is one.
func (t *Table) Remove(name string, owner uint64) {
	k := key{name, owner}
	t.publish(k, nil, -entrySize(k, t.value(t.options.Self, k)))
}

func entrySize(k key, value []byte) int {
	if value == nil {
		return 0
	}
	return entryOverheadBytes + len(k.name) + len(value)
}

func (t *Table) value(node int32, k key) []byte {
	if at, found := slices.BinarySearchFunc(t.entries[k.name], Entry{Node: node, Owner: k.owner}, compareEntries); found {
		return t.entries[k.name][at].Value
	}
	return nil
}

// put sets an entry, or deletes it for a nil value, and reports whether that changed anything. keys is the
// set of that node's.
func (t *Table) put(node int32, keys map[key]struct{}, k key, value []byte) bool {
	entry, list := Entry{Node: node, Owner: k.owner, Value: value}, t.entries[k.name]
	switch at, found := slices.BinarySearchFunc(list, entry, compareEntries); {
	case !found && value == nil, found && value != nil && bytes.Equal(list[at].Value, value):
		return false
	case !found:
		t.entries[k.name], keys[k] = slices.Insert(list, at, entry), struct{}{}
	case value != nil:
		list[at] = entry
	default:
		delete(keys, k)
		if t.entries[k.name] = slices.Delete(list, at, at+1); len(list) == 1 {
			delete(t.entries, k.name)
		}
	}
	for _, changed := range t.listeners {
		changed(k.name)
	}
	return true
}
