package world

import (
	"bytes"
	"maps"
	"slices"
)

const (
	pageSize   = 4096
	sectorSize = 512
)

var zeroPage [pageSize]byte

// An inode is a file as the page cache has it, and what is needed to undo its unsynced writes.
type inode struct {
	// A page holds only its first bytes, and the slice only the first pages: the rest is zeros.
	// So allocated space and padding cost no memory.
	pages            [][]byte
	size, syncedSize int64
	// unsynced[0] is the file's write number synced, counting from zero.
	unsynced []pageWrite
	synced   int
	// ghosts are writes whose sync failed. They last only as long as the cache holds their pages.
	ghosts []pageWrite
	// writtenEnd is where the furthest write ended, and syncedEnd the same for those that are synced.
	// vouched is syncedEnd at the last few syncs of the disk's ledger, oldest first.
	writtenEnd, syncedEnd int64
	vouched               [ledgerLag]int64
}

// A pageWrite replaced the bytes [from, to) of a page. They were old, and then zeros.
type pageWrite struct {
	page, from, to int
	old            []byte
}

// held returns what is stored of the bytes [from, to) of a page.
func (n *inode) held(page, from, to int) []byte {
	if page >= len(n.pages) {
		return nil
	}
	data := n.pages[page]
	return data[min(from, len(data)):min(to, len(data))]
}

func (n *inode) read(p []byte, offset int64) {
	for len(p) > 0 {
		page, from := int(offset/pageSize), int(offset%pageSize)
		size := min(len(p), pageSize-from)
		clear(p[copy(p, n.held(page, from, from+size)):size])
		p, offset = p[size:], offset+int64(size)
	}
}

func (n *inode) write(p []byte, offset int64) {
	for len(p) > 0 {
		page, from := int(offset/pageSize), int(offset%pageSize)
		size := min(len(p), pageSize-from)
		old := bytes.Clone(n.held(page, from, from+size))
		// Writing to a page makes all of it dirty again.
		n.ghosts = slices.DeleteFunc(n.ghosts, func(ghost pageWrite) bool { return ghost.page == page })
		n.unsynced = append(n.unsynced, pageWrite{page: page, from: from, to: from + size, old: old})
		n.store(page, from, trimZeroSectors(p[:size], len(old)))
		p, offset = p[size:], offset+int64(size)
		n.size, n.writtenEnd = max(n.size, offset), max(n.writtenEnd, offset)
	}
}

// trimZeroSectors drops trailing zeros, a sector at a time, but keeps at least the first bytes.
func trimZeroSectors(p []byte, keep int) []byte {
	for len(p) > keep {
		cut := max(keep, len(p)-sectorSize)
		if !bytes.Equal(p[cut:], zeroPage[:len(p)-cut]) {
			break
		}
		p = p[:cut]
	}
	return p
}

func (n *inode) store(page, from int, p []byte) {
	if len(p) == 0 {
		return
	}
	for len(n.pages) <= page {
		n.pages = append(n.pages, nil)
	}
	data := n.pages[page]
	if len(data) < from {
		data = append(data, zeroPage[:from-len(data)]...)
	}
	n.pages[page] = append(data, p[copy(data[from:], p):]...)
}

func (n *inode) markSynced(size int64, writes int) {
	n.syncedSize = max(n.syncedSize, size)
	if writes > n.synced {
		n.unsynced = slices.Delete(n.unsynced, 0, writes-n.synced)
		n.synced = writes
	}
}

func (n *inode) dropGhosts() {
	n.undo(n.ghosts, 0, pageSize)
	n.ghosts = nil
}

// losePower decides the fate of each unsynced page, and of the size, independently.
func (n *inode) losePower(w *World) {
	n.dropGhosts()
	byPage := map[int][]pageWrite{}
	for _, write := range n.unsynced {
		byPage[write.page] = append(byPage[write.page], write)
	}
	for _, page := range slices.Sorted(maps.Keys(byPage)) {
		switch writes := byPage[page]; w.rand.IntN(3) {
		case 0:
			w.Stats.PagesKept++
		case 1:
			w.Stats.PagesDropped++
			n.undo(writes, 0, pageSize)
		default:
			w.Stats.PagesTorn++
			n.tear(w, writes)
		}
	}
	if n.size > n.syncedSize && w.chance(0.5) {
		// The size is the synced one, or one that it passed through.
		n.truncate(n.syncedSize + w.rand.Int64N(2)*w.rand.Int64N(n.size-n.syncedSize))
	}
	n.markSynced(n.size, n.synced+len(n.unsynced))
}

// undo takes back writes, each within its page's bytes [from, to).
func (n *inode) undo(writes []pageWrite, from, to int) {
	for _, write := range slices.Backward(writes) {
		if start, end := max(from, write.from), min(to, write.to); start < end {
			old := make([]byte, write.to-write.from)
			copy(old, write.old)
			n.store(write.page, start, old[start-write.from:end-write.from])
		}
	}
}

// tear leaves each sector of a page at some version of its own, and may fill the end of one
// write with garbage. It never harms a byte that no unsynced write touched.
func (n *inode) tear(w *World, writes []pageWrite) {
	for from := 0; from < pageSize; from += sectorSize {
		n.undo(writes[w.rand.IntN(len(writes)+1):], from, from+sectorSize)
	}
	if w.chance(0.5) {
		write := writes[w.rand.IntN(len(writes))]
		garbage := make([]byte, 1+w.rand.IntN(write.to-write.from))
		for i := range garbage {
			garbage[i] = byte(w.rand.Uint32())
		}
		n.store(write.page, write.to-len(garbage), garbage)
	}
}

func (n *inode) truncate(size int64) {
	n.size = size
	if last := int(size / pageSize); last < len(n.pages) {
		n.pages[last] = n.held(last, 0, int(size%pageSize))
		n.pages = n.pages[:last+1]
	}
}
