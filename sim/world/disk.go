package world

import (
	"io/fs"
	"maps"
	"slices"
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

	world   *World
	names   map[string]*inode // as processes see them
	durable map[string]*inode // names, before the unsynced changes
	// unsynced[0] is the directory's change number synced, counting from zero.
	unsynced []nameChange
	synced   int

	slowUntil   time.Duration
	slowLatency time.Duration
}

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
	d.unsynced = append(d.unsynced, c)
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
	return slices.Sorted(maps.Keys(d.names)), nil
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

// Space implements [disk.Dir].
func (d *Disk) Space() (free, total int64, err error) { return 1 << 40, 1 << 40, nil }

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
	d.names = maps.Clone(d.durable)
	for _, name := range slices.Sorted(maps.Keys(d.names)) {
		d.names[name].losePower(d.world)
	}
}
