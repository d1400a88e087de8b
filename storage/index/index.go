// Package index is the ordered key-value store that holds checkpoints and says where in the
// commit log each message lies. Pebble backs it in production, and memory in most simulations.
package index

import (
	"bytes"
	"slices"
)

// A Store is an ordered map of bytes. Every call blocks, so it belongs off the loop; calls may
// run in parallel.
type Store interface {
	// Commit applies the batch atomically, in order, and returns once it is durable.
	Commit(batch *Batch) error
	// Scan visits the keys in [from, to) in ascending order until visit returns false. A nil to
	// means no upper bound. It sees one moment's contents, and visit must not call the store. The
	// slices are valid only during the call, and must not be changed.
	Scan(from, to []byte, visit func(key, value []byte) bool) error
	Close() error
}

// A Batch is a list of changes. It keeps the slices that it is given. No key may be empty, as
// Pebble cannot store that one.
type Batch struct {
	changes []change
}

// A change sets key to value or, if end is not nil, deletes the keys in [key, end), or, if
// remove is set, deletes key alone.
type change struct {
	key, value, end []byte
	remove          bool
}

// Set stores the value under the key.
func (b *Batch) Set(key, value []byte) {
	b.add(change{key: key, value: value})
}

// Delete removes the key, if it exists.
func (b *Batch) Delete(key []byte) {
	b.add(change{key: key, remove: true})
}

// DeleteRange removes the keys in [from, to), which is empty unless from is below to.
func (b *Batch) DeleteRange(from, to []byte) {
	if bytes.Compare(from, to) < 0 {
		b.add(change{key: from, end: to})
	}
}

func (b *Batch) add(c change) {
	if len(c.key) == 0 {
		panic("index: empty key")
	}
	if len(b.changes) == cap(b.changes) { // append grows a long list by only a quarter, and so copies it five times over
		b.changes = slices.Grow(b.changes, len(b.changes))
	}
	b.changes = append(b.changes, c)
}

// Len is the number of changes.
func (b *Batch) Len() int { return len(b.changes) }

// PrefixEnd returns the least key above every key with the prefix, which must hold a byte other
// than 0xff.
func PrefixEnd(prefix []byte) []byte {
	end := append([]byte(nil), prefix...)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}
