package offline

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"os"
	"slices"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/storage/batch"
	"tercet/storage/codec"
	"tercet/storage/commitlog"
	"tercet/storage/index"
)

// The first byte of the catalog's keys. A partition id and two numbers follow it.
const (
	listAnchored byte = 1 // base offset, and then the newest copy first
	listAdrift   byte = 2 // time, and then the order in the log
	listBundled  byte = 3 // time and checksum

	changesPerCommit = 20_000
	// Where a batch has its checksum.
	checksumAt, checksumEnd = 17, 21
)

// A catalog sorts pieces on disk. Its first failure sticks.
type catalog struct {
	store   index.Store
	pending *index.Batch
	added   uint64
	err     error
}

func openCatalog(dir string) (*catalog, error) {
	store, err := index.OpenPebble(dir, index.PebbleOptions{Fatal: func(err error) {
		// Pebble cannot go on, and this may be one of its own goroutines.
		fmt.Fprintf(os.Stderr, "tercet: cannot write scratch files: %v; make room, and delete %q\n", err, dir)
		os.Exit(1)
	}})
	if err != nil {
		return nil, err
	}
	return &catalog{store: store, pending: new(index.Batch)}, nil
}

func catalogKey(list byte, numbers ...uint64) []byte {
	key := []byte{list}
	for _, number := range numbers {
		key = binary.BigEndian.AppendUint64(key, number)
	}
	return key
}

func (c *catalog) add(p partition.Piece) {
	c.added++
	key := catalogKey(listAnchored, uint64(p.Partition), uint64(p.Base), ^c.added)
	if p.Base == partition.Adrift {
		key = catalogKey(listAdrift, uint64(p.Partition), uint64(p.StoredAt), c.added)
	}
	var w codec.Writer
	w.Int(p.Base)
	w.Int(p.Count)
	w.Int(p.StoredAt)
	p.Place.Encode(&w)
	c.set(key, w.Buf)
}

func (c *catalog) set(key, value []byte) {
	if c.pending.Set(key, value); c.pending.Len() >= changesPerCommit {
		c.flush()
	}
}

func (c *catalog) flush() {
	c.err, c.pending = cmp.Or(c.err, c.store.Commit(c.pending)), new(index.Batch)
}

func bundledKey(p partition.Piece, b batch.Batch) []byte {
	return slices.Concat(catalogKey(listBundled, uint64(p.Partition), uint64(p.StoredAt)), b[checksumAt:checksumEnd])
}

// isBundled reports whether a batch that is adrift also has a copy that knows its offsets.
func (c *catalog) isBundled(p partition.Piece, b batch.Batch) (found bool) {
	key := bundledKey(p, b)
	err := c.store.Scan(key, index.PrefixEnd(key), func(_, _ []byte) bool {
		found = true
		return false
	})
	c.err = cmp.Or(c.err, err)
	return found
}

// pieces may be narrowed to those whose keys go on with some numbers. It may overlap other reads, which Pebble allows.
func (c *catalog) pieces(list byte, id controller.PartitionID, numbers ...uint64) iter.Seq[partition.Piece] {
	return func(yield func(partition.Piece) bool) {
		prefix := catalogKey(list, append([]uint64{uint64(id)}, numbers...)...)
		err := c.store.Scan(prefix, index.PrefixEnd(prefix), func(_, value []byte) bool {
			r := codec.NewReader(value)
			return yield(partition.Piece{
				Partition: id, Base: r.Int(), Count: r.Int(), StoredAt: r.Int(), Place: commitlog.DecodePlace(r),
			})
		})
		c.err = cmp.Or(c.err, err)
	}
}
