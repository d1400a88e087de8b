package world

import (
	"io"
	"io/fs"
	"syscall"

	"github.com/cespare/xxhash/v2"
)

// A file is an open handle.
type file struct {
	disk   *Disk
	inode  *inode
	closed bool
}

// begin waits for the disk, and then checks the call.
func (f *file) begin(offset int64) error {
	f.disk.waitForCall()
	if f.closed {
		return fs.ErrClosed
	}
	if offset < 0 {
		return fs.ErrInvalid
	}
	return nil
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.begin(offset); err != nil {
		return 0, err
	}
	if f.disk.world.chance(f.disk.ReadErrorChance) {
		return 0, ioError("read")
	}
	size := int(max(0, min(int64(len(p)), f.inode.size-offset)))
	f.inode.read(p[:size], offset)
	if size < len(p) {
		return size, io.EOF
	}
	return size, nil
}

func (f *file) WriteAt(p []byte, offset int64) error {
	if err := f.begin(offset); err != nil {
		return err
	}
	w := f.disk.world
	failure := f.disk.makeRoom(f.inode, offset+int64(len(p)))
	if f.disk.FailNextWrite {
		f.disk.FailNextWrite, failure = false, ioError("write")
	}
	if failure != nil {
		p = p[:w.rand.IntN(max(len(p), 1))]
	}
	w.mix(uint64(offset))
	w.mix(xxhash.Sum64(p))
	// A process can die inside a write, between two of its pages.
	if room := pageSize - offset%pageSize; w.chance(0.1) && int64(len(p)) > room {
		room += pageSize * w.rand.Int64N((int64(len(p))-room-1)/pageSize+1)
		f.inode.write(p[:room], offset)
		p, offset = p[room:], offset+room
		f.disk.waitForCall()
	}
	if len(p) > 0 {
		f.inode.write(p, offset)
	}
	return failure
}

// WriteDirect promises no more than WriteAt does.
func (f *file) WriteDirect(p []byte, offset int64) error { return f.WriteAt(p, offset) }

func (f *file) Allocate(size int64) error {
	if err := f.begin(size); err != nil {
		return err
	}
	if err := f.disk.makeRoom(f.inode, size); err != nil {
		return err
	}
	f.inode.size = max(f.inode.size, size)
	return nil
}

// Sync covers only what was written before it began.
func (f *file) Sync() error {
	d, n := f.disk, f.inode
	size, end, writes := n.size, n.writtenEnd, n.synced+len(n.unsynced)
	if d.OnSync != nil && d.world.job != nil && !d.world.job.killed {
		d.OnSync()
	}
	d.waitForSync()
	if f.closed {
		return fs.ErrClosed
	}
	if d.FailNextSync && writes > n.synced {
		d.FailNextSync = false
		n.ghosts = append(n.ghosts, n.unsynced[:writes-n.synced]...)
		n.markSynced(size, writes)
		return ioError("sync")
	}
	if d.IgnoreSync {
		return nil
	}
	n.markSynced(size, writes)
	if len(n.ghosts) == 0 {
		n.syncedEnd = max(n.syncedEnd, end)
	}
	if d.names[d.Ledger] == n {
		d.noteLedgerSync()
	}
	return nil
}

func (f *file) Evict() error {
	if err := f.begin(0); err != nil {
		return err
	}
	f.inode.dropGhosts()
	return nil
}

func ioError(operation string) error {
	return &fs.PathError{Op: operation, Path: "a file", Err: syscall.EIO}
}

func (f *file) Size() (int64, error) {
	if err := f.begin(0); err != nil {
		return 0, err
	}
	return f.inode.size, nil
}

func (f *file) Close() error {
	if f.closed {
		return fs.ErrClosed
	}
	f.closed = true
	return nil
}
