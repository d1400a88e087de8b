package group

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/storage/codec"
	"tercet/transport/failpoint"
)

// A guest that consumes in order locks each of its partitions. Who holds a lock is replicated. When it was
// last renewed is not: a new coordinator counts from its own start, so no clock can end a lock early.
//
//	lock and unlock commands   body: client | sequence | count | partition...
//	key 'l' | group name | partition, 8 bytes big-endian       version | client | sequence

// MaxLocks bounds the locks of one shard. Apply enforces it.
const MaxLocks = 50_000

// A Holder is a client, and the number of its request. Requests can overtake each other on their way through
// different nodes, so an unlock counts only if no later request has locked.
type Holder struct {
	Client   string
	Sequence int32
}

// follows compares sequences, which wrap.
func (h Holder) follows(other Holder) bool { return h.Sequence-other.Sequence > 0 }

// Lock takes or renews those of the partitions that no other client holds, and returns them.
func (c *Coordinator) Lock(name string, by Holder, partitions []controller.PartitionID,
	done func(held []controller.PartitionID, err error),
) {
	// It is renewed both now, so that no expiry can be proposed behind the command, and once it is answered.
	renew := func() []controller.PartitionID {
		held := slices.DeleteFunc(slices.Clone(partitions), func(p controller.PartitionID) bool {
			return c.machine.locks[name][p].Client != by.Client
		})
		for _, p := range held {
			c.renewed[offsetID{name, p}] = c.loop.Uptime()
		}
		return held
	}
	c.changeLocks(verbLock, name, by, partitions, func(err error) {
		// At the limit, the client must still hear of those that it has.
		if err != nil && !errors.Is(err, ErrLimit) {
			done(nil, err)
			return
		}
		done(renew(), nil)
	})
	renew()
}

// Unlock gives up those of the partitions that the client holds.
func (c *Coordinator) Unlock(name string, by Holder, partitions []controller.PartitionID, done func(error)) {
	c.changeLocks(verbUnlock, name, by, partitions, done)
}

// HasLocks reports whether any client of the group holds one.
func (c *Coordinator) HasLocks(name string) bool { return len(c.machine.locks[name]) > 0 }

func (c *Coordinator) changeLocks(verb byte, name string, by Holder, partitions []controller.PartitionID, done func(error)) {
	switch {
	case c.closed:
		done(ErrNotCoordinator)
	case by.Client == "" || len(by.Client) > MaxNameBytes || len(partitions) > MaxLocks:
		done(fmt.Errorf("%w: give a client id of 1 to %d bytes, and at most %d queues", ErrInvalidRequest, MaxNameBytes, MaxLocks))
	default:
		w := startCommand(verb, c.term, name)
		by.write(w)
		w.Count(len(partitions))
		for _, p := range partitions {
			w.Uint(uint64(p))
		}
		c.submit(name, w.Buf, done)
	}
}

// tickLocks ends the locks that have not been renewed, and old admissions.
func (c *Coordinator) tickLocks() {
	const sweepsPerLife = 20
	now := c.loop.Uptime()
	if now < c.nextSweep {
		return
	}
	c.nextSweep = now + c.config.LockLife/sweepsPerLife
	maps.DeleteFunc(c.admissions, func(_ string, until time.Duration) bool { return until <= now })
	renewed := map[offsetID]time.Duration{}
	for _, name := range slices.Sorted(maps.Keys(c.machine.locks)) {
		for _, p := range slices.Sorted(maps.Keys(c.machine.locks[name])) {
			at, known := c.renewed[offsetID{name, p}]
			if !known {
				at = now
			}
			if renewed[offsetID{name, p}] = at; now-at > c.config.LockLife || !known && failpoint.Bug("forget-locks") {
				c.Unlock(name, c.machine.locks[name][p], []controller.PartitionID{p}, func(error) {}) // else the next sweep does
			}
		}
	}
	c.renewed = renewed
}

func (m *Machine) applyLocks(verb byte, name string, body *codec.Reader) outcome {
	by := readHolder(body)
	partitions := make([]controller.PartitionID, min(body.Count(), MaxLocks))
	for i := range partitions {
		partitions[i] = controller.PartitionID(body.Uint())
	}
	if body.Finish() != nil || by.Client == "" || len(by.Client) > MaxNameBytes {
		return outcomeMalformed
	}
	result := outcomeApplied
	for _, p := range partitions {
		holder, held := m.locks[name][p]
		switch {
		case held && (holder.Client != by.Client || holder.follows(by)):
			continue
		case verb == verbLock && !held && m.lockCount >= MaxLocks:
			result = outcomeTooManyLocks
			continue
		case verb == verbLock:
			m.setLock(offsetID{name, p}, by)
		case held:
			m.lockCount--
			if delete(m.locks[name], p); len(m.locks[name]) == 0 {
				delete(m.locks, name)
			}
		}
		m.dirtyLocks[offsetID{name, p}] = struct{}{}
	}
	return result
}

func (m *Machine) setLock(id offsetID, by Holder) {
	if m.locks[id.group] == nil {
		m.locks[id.group] = map[controller.PartitionID]Holder{}
	}
	if _, held := m.locks[id.group][id.partition]; !held {
		m.lockCount++
	}
	m.locks[id.group][id.partition] = by
}

func (h Holder) write(w *codec.Writer) {
	w.Text(h.Client)
	w.Int(int64(h.Sequence))
}

func readHolder(r *codec.Reader) Holder { return Holder{Client: r.Text(), Sequence: int32(r.Int())} }

func (h Holder) value() []byte {
	w := codec.Writer{Buf: []byte{formatVersion}}
	h.write(&w)
	return w.Buf
}

func (m *Machine) restoreLock(key, value []byte) error {
	id, err := decodePartitionKey(key)
	if err != nil {
		return err
	}
	r := codec.NewReader(value)
	r.Version(formatVersion)
	m.setLock(id, readHolder(r))
	return r.Finish()
}
