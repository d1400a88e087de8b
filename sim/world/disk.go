package world

import (
	"io/fs"
	"maps"
	"slices"
	"syscall"
	"time"

	"tercet/storage/disk"
)

// A Disk is a host's one directory. Its calls take simulated time in offloaded work, and none
// when they come from outside the simulation. What is written outlives a process; only what is
// synced is sure to outlive a power loss.
type Disk struct {
	// IgnoreSync makes a file's Sync lie, to show that the checkers notice.
	IgnoreSync bool
	// OnSync, if set, is called as each file sync begins. A fault that it schedules with no
	// delay lands in the middle of that sync.
	OnSync func()
	// Ledger names the file in which a log records how far it is durable: see [Disk.FlipBit].
	Ledger string
	// FailNextWrite and FailNextSync make one call fail with EIO. The write is done in part. The sync
	// leaves its pages in the cache, marked clean, and they never reach the disk.
	FailNextWrite, FailNextSync bool
	// ReadErrorChance is the chance that a read fails with EIO.
	ReadErrorChance float64

	world   *World
	names   map[string]*inode // as processes see them
	sorted  []string          // the keys of names, or nil until they are next wanted
	durable map[string]*inode // names, before the unsynced changes
	// unsynced[0] is the directory's change number synced, counting from zero.
	unsynced []nameChange
	synced   int

	slowUntil   time.Duration
	slowLatency time.Duration
	// capacity is what the files may take together, or zero for the whole disk.
	capacity int64
}

const diskBytes = 1 << 40

var _ disk.Dir = (*Disk)(nil)

// A nameChange is a creation (no from), a removal (no to) or a rename.
type nameChange struct {
	from, to string
	inode    *inode
}

func (c nameChange) apply(names map[string]*inode) {
	if names[c.from] == c.inode {
		delete(names, c.from)
	}
	if c.to != "" {
		names[c.to] = c.inode
	}
}

// Disk returns the host's disk.
func (h *Host) Disk() *Disk {
	if h.disk == nil {
		h.disk = &Disk{world: h.world, names: map[string]*inode{}, durable: map[string]*inode{}}
	}
	return h.disk
}

// Slow makes the latency the mean time of a sync, for the span. A span of zero ends a spell.
func (d *Disk) Slow(latency, span time.Duration) {
	d.slowLatency, d.slowUntil = latency, d.world.now+span
}

func (d *Disk) syncTime() time.Duration {
	w := d.world
	usual := w.around(w.Tuning.DiskLatency)
	if w.now < d.slowUntil {
		return usual + min(w.around(d.slowLatency), d.slowUntil-w.now)
	}
	return usual
}

func (d *Disk) waitForSync() { d.world.block(d.syncTime()) }
func (d *Disk) waitForCall() { d.world.block(d.syncTime() / 10) }

func (d *Disk) change(c nameChange) {
	c.apply(d.names)
	d.sorted, d.unsynced = nil, append(d.unsynced, c)
}

func (d *Disk) sortedNames() []string {
	if d.sorted == nil {
		d.sorted = slices.Sorted(maps.Keys(d.names))
	}
	return d.sorted
}

// Create implements [disk.Dir].
func (d *Disk) Create(name string) (disk.File, error) {
	d.waitForCall()
	if d.names[name] != nil {
		return nil, &fs.PathError{Op: "create", Path: name, Err: fs.ErrExist}
	}
	created := &inode{}
	d.change(nameChange{to: name, inode: created})
	return &file{disk: d, inode: created}, nil
}

func (d *Disk) find(operation, name string) (*inode, error) {
	d.waitForCall()
	if d.names[name] == nil {
		return nil, &fs.PathError{Op: operation, Path: name, Err: fs.ErrNotExist}
	}
	return d.names[name], nil
}

// Open implements [disk.Dir].
func (d *Disk) Open(name string) (disk.File, error) {
	found, err := d.find("open", name)
	if err != nil {
		return nil, err
	}
	return &file{disk: d, inode: found}, nil
}

// Rename implements [disk.Dir].
func (d *Disk) Rename(from, to string) error {
	found, err := d.find("rename", from)
	if err == nil {
		d.change(nameChange{from: from, to: to, inode: found})
	}
	return err
}

// Remove implements [disk.Dir].
func (d *Disk) Remove(name string) error {
	found, err := d.find("remove", name)
	if err == nil {
		d.change(nameChange{from: name, inode: found})
	}
	return err
}

// List implements [disk.Dir].
func (d *Disk) List() ([]string, error) {
	d.waitForCall()
	return slices.Clone(d.sortedNames()), nil
}

// Sync implements [disk.Dir]. It covers only the changes made before it began.
func (d *Disk) Sync() error {
	target := d.synced + len(d.unsynced)
	d.waitForSync()
	for ; d.synced < target; d.synced++ {
		d.unsynced[0].apply(d.durable)
		d.unsynced = d.unsynced[1:]
	}
	return nil
}

// Fill takes all of the disk but the given room, until the result is called.
func (d *Disk) Fill(room int64) (empty func()) {
	d.capacity = max(d.used()+room, 1)
	return func() { d.capacity = 0 }
}

func (d *Disk) used() (bytes int64) {
	for _, name := range d.sortedNames() {
		bytes += d.names[name].size
	}
	return bytes
}

// makeRoom fails if a file cannot grow to the size.
func (d *Disk) makeRoom(n *inode, size int64) error {
	if d.capacity > 0 && size > n.size && d.used()+size-n.size > d.capacity {
		return &fs.PathError{Op: "write", Path: "a file", Err: syscall.ENOSPC}
	}
	return nil
}

// Space implements [disk.Dir].
func (d *Disk) Space() (free, total int64, err error) {
	if d.capacity == 0 {
		return diskBytes, diskBytes, nil
	}
	return max(d.capacity-d.used(), 0), diskBytes, nil
}

func (d *Disk) losePower() {
	for _, c := range d.unsynced {
		if d.world.chance(0.5) {
			c.apply(d.durable)
		} else {
			d.world.Stats.DirectoryOperationsUndone++
		}
	}
	d.synced += len(d.unsynced)
	d.unsynced = nil
	d.names, d.sorted = maps.Clone(d.durable), nil
	for _, name := range d.sortedNames() {
		d.names[name].losePower(d.world)
	}
}
