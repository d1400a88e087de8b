package index

import (
	"bytes"

	"github.com/RaduBerinde/btreemap"
)

// Memory is a [Store] for the simulator. Unlike other stores it allows only one call at a time.
type Memory struct {
	tree *btreemap.BTreeMap[[]byte, []byte]
}

// NewMemory returns an empty store.
func NewMemory() *Memory {
	const degree = 16
	return &Memory{tree: btreemap.New[[]byte, []byte](degree, bytes.Compare)}
}

// Commit implements [Store].
func (m *Memory) Commit(batch *Batch) error {
	for _, c := range batch.changes {
		switch {
		case c.remove:
			m.tree.Delete(c.key)
		case c.end != nil:
			m.deleteRange(c.key, c.end)
		default:
			// Copied, as Pebble does, so that the caller may reuse its buffers after Commit.
			both := append(append(make([]byte, 0, len(c.key)+len(c.value)), c.key...), c.value...)
			m.tree.ReplaceOrInsert(both[:len(c.key):len(c.key)], both[len(c.key):])
		}
	}
	return nil
}

func (m *Memory) deleteRange(from, to []byte) {
	var keys [][]byte
	m.tree.AscendFunc(btreemap.GE(from), btreemap.LT(to), func(key, _ []byte) bool {
		keys = append(keys, key)
		return true
	})
	for _, key := range keys {
		m.tree.Delete(key)
	}
}

// Scan implements [Store].
func (m *Memory) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	stop := btreemap.LT(to)
	if to == nil {
		stop = btreemap.Max[[]byte]()
	}
	m.tree.AscendFunc(btreemap.GE(from), stop, visit)
	return nil
}

// Close keeps the contents, so that the store can serve a node's next life.
func (m *Memory) Close() error { return nil }
