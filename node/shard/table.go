package shard

import (
	"cmp"
	"slices"
)

// A table is a small map whose values can be visited in key order, as determinism requires.
type table[K cmp.Ordered, V any] struct {
	keys   []K
	values []V
}

// get returns the zero value for an absent key.
func (t *table[K, V]) get(key K) (value V) {
	if i, found := slices.BinarySearch(t.keys, key); found {
		return t.values[i]
	}
	return value
}

func (t *table[K, V]) set(key K, value V) {
	i, found := slices.BinarySearch(t.keys, key)
	if found {
		t.values[i] = value
		return
	}
	t.keys, t.values = slices.Insert(t.keys, i, key), slices.Insert(t.values, i, value)
}

func (t *table[K, V]) remove(key K) {
	if i, found := slices.BinarySearch(t.keys, key); found {
		t.keys, t.values = slices.Delete(t.keys, i, i+1), slices.Delete(t.values, i, i+1)
	}
}
