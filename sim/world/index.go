package world

import "tercet/storage/index"

// Index puts a store on the host's disk: its calls take that disk's time, and a commit that a
// crash or power loss interrupts is whole or absent. Closing the result leaves the store open,
// for the host's next process.
func (h *Host) Index(store index.Store) index.Store { return &timedIndex{disk: h.Disk(), store: store} }

type timedIndex struct {
	disk  *Disk
	store index.Store
}

func (t *timedIndex) Commit(batch *index.Batch) error {
	w := t.disk.world
	w.block(t.disk.syncTime() / 2)
	w.mix(uint64(batch.Len()))
	err := t.store.Commit(batch)
	w.block(t.disk.syncTime() / 2)
	return err
}

func (t *timedIndex) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	t.disk.waitForCall()
	// The store may hold a lock while it visits, so the visitor's own disk calls must not park.
	if job := t.disk.world.job; job != nil {
		job.unparkable++
		defer func() { job.unparkable-- }()
	}
	return t.store.Scan(from, to, visit)
}

func (t *timedIndex) Close() error {
	t.disk.waitForCall()
	return nil
}
