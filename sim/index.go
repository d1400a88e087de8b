package sim

import (
	"fmt"
	"math/rand/v2"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tercet/node/shard"
	"tercet/storage/index"
)

// A memberIndex is a member's index through all of its lives. Pebble's files differ from run to run, so
// damage is done at the interface, in the ways that Pebble shows it.
type memberIndex struct {
	index.Store
	usePebble bool
	pebbleFS  vfs.FS
	// corrupt makes reads of the partitions' index fail, as a damaged table does.
	corrupt bool
}

// open reopens Pebble for each life. Its commits are synced and take no simulated time, so a crash
// always finds it between two of them.
func (x *memberIndex) open() error {
	if !x.usePebble {
		if x.Store == nil {
			x.Store = index.NewMemory()
		}
		return nil
	}
	if err := x.release(); err != nil {
		return err
	}
	if x.pebbleFS == nil {
		x.pebbleFS = vfs.NewMem()
	}
	store, err := index.OpenPebble("index", index.PebbleOptions{FS: x.pebbleFS, Fatal: func(err error) { panic(err) }})
	if err == nil {
		x.Store = store
	}
	return err
}

func (x *memberIndex) release() error {
	store := x.Store
	if x.Store = nil; store == nil {
		return nil
	}
	return store.Close()
}

// discard leaves no index. Nothing may be using it.
func (x *memberIndex) discard() {
	if err := x.release(); err != nil {
		panic(fmt.Sprintf("closing an index: %v", err))
	}
	x.pebbleFS, x.corrupt = nil, false
}

// Scan implements [index.Store].
func (x *memberIndex) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	if x.corrupt && len(from) > 0 && from[0] == shard.SpaceBatches {
		return fmt.Errorf("%w: a table fails its checksum", index.ErrCorrupt)
	}
	return x.Store.Scan(from, to, visit)
}

// damage says what it did.
func (x *memberIndex) damage(rng *rand.Rand, stopped bool) string {
	switch choice := rng.IntN(4); {
	case x.Store == nil:
		return ""
	case choice == 0 && stopped:
		x.discard()
		return "the index is gone"
	case choice == 1 && stopped:
		return x.loseKey(rng, 0, "a key of the checkpoints' chain is gone")
	case choice == 2:
		x.corrupt = true
		return "a table is corrupt"
	}
	return x.loseKey(rng, shard.SpaceBatches, "a run of batches is gone")
}

func (x *memberIndex) loseKey(rng *rand.Rand, space byte, detail string) string {
	var keys []string
	err := x.Store.Scan([]byte{space}, []byte{space + 1}, func(key, _ []byte) bool {
		keys = append(keys, string(key))
		return true
	})
	if space == 0 && len(keys) > 0 {
		keys = keys[:len(keys)-1] // without the newest alone, the index would not be that of any moment
	}
	if err != nil || len(keys) == 0 {
		return ""
	}
	var loss index.Batch
	loss.Delete([]byte(keys[rng.IntN(len(keys))]))
	if err := x.Commit(&loss); err != nil {
		panic(fmt.Sprintf("damaging an index: %v", err))
	}
	return detail
}
