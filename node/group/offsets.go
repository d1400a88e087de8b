package group

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"tercet/node/controller"
)

// An Offset is a group's position in one partition.
type Offset struct {
	Partition controller.PartitionID
	// Offset is that of the next message to consume.
	Offset int64
	// LeaderEpoch is that of the last message consumed, or -1.
	LeaderEpoch int32
	Metadata    string
	// CommitTimeMillis is set when the commit is applied.
	CommitTimeMillis int64
}

// Check refuses an offset that cannot be committed.
func (o Offset) Check() error {
	if len(o.Metadata) > MaxOffsetMetadataBytes {
		return ErrMetadataTooLarge
	}
	return nil
}

func byPartition(a, b Offset) int { return cmp.Compare(a.Partition, b.Partition) }

// Offsets is a view of one group's offsets, valid only during the call that it is passed to.
type Offsets struct {
	committed map[controller.PartitionID]Offset
	pending   map[controller.PartitionID]int
}

// Get returns the partition's offset, if it has one.
func (v Offsets) Get(partition controller.PartitionID) (Offset, bool) {
	o, ok := v.committed[partition]
	return o, ok
}

// All returns the offsets by rising partition id. A commit that raced with the deletion of its
// topic can leave an offset whose partition no longer exists.
func (v Offsets) All() []Offset { return slices.SortedFunc(maps.Values(v.committed), byPartition) }

// Commit stores all of the offsets or none; of two for one partition, the later counts. A caller
// with NoGeneration may commit only while the group has no members or guests.
func (c *Coordinator) Commit(from Caller, offsets []Offset, done func(error)) {
	if err := CheckName(from.Group); err != nil {
		done(err)
		return
	}
	for _, o := range offsets {
		if err := o.Check(); err != nil {
			done(err)
			return
		}
	}
	if err := c.checkCommitter(from, offsets); err != nil {
		c.refuse(err, done)
		return
	}
	c.submitOffsets(verbCommit, from.Group, latestByPartition(offsets), done)
}

func (c *Coordinator) submitOffsets(verb byte, name string, ascending []Offset, done func(error)) {
	if len(ascending) == 0 {
		done(nil)
		return
	}
	c.submitCommit(name, commitCommand(verb, c.term, name, ascending), done)
}

// submitCommit is submit for a command whose size the client has chosen.
func (c *Coordinator) submitCommit(name string, command []byte, done func(error)) {
	if len(command) > MaxCommitBytes {
		done(c.noteLimit(name, fmt.Errorf("%w: a commit holds %d bytes", ErrLimit, MaxCommitBytes)))
		return
	}
	c.submit(name, command, done)
}

func (c *Coordinator) checkCommitter(from Caller, offsets []Offset) error {
	if c.closed {
		return ErrNotCoordinator
	}
	if c.IsShared(from.Group) {
		return ErrShared
	}
	if from.Generation < 0 && !c.hasMembers(from.Group) && !c.hasGuests(from.Group) {
		return nil
	}
	if g := c.consumers[from.Group]; g != nil {
		return g.checkCommit(from, offsets)
	}
	g, m, err := c.identify(from)
	if err != nil {
		return err
	}
	// The next assignment may already be on its way to the log, and a commit must not follow it.
	if g.state == CompletingRebalance {
		return ErrRebalancing
	}
	g.renewSession(m)
	return nil
}

func latestByPartition(offsets []Offset) []Offset {
	offsets = slices.Clone(offsets)
	slices.Reverse(offsets)
	slices.SortStableFunc(offsets, byPartition)
	return slices.CompactFunc(offsets, func(a, b Offset) bool { return a.Partition == b.Partition })
}

// Fetch reads a group's offsets, linearizably. An unknown group has none.
func (c *Coordinator) Fetch(name string, done func(Offsets, error)) {
	c.FetchAs(Caller{Group: name}, done)
}

// FetchAs is Fetch for a caller that may name itself as a consumer, and must then be in its current epoch.
func (c *Coordinator) FetchAs(from Caller, done func(Offsets, error)) {
	name := from.Group
	if err := CheckName(name); err != nil {
		done(Offsets{}, err)
		return
	}
	// The epoch is checked as the request arrives, since the next may come while it waits.
	verdict := c.consumers[name].checkFetch(from)
	c.settle(name, func(err error) {
		if err = cmp.Or(err, verdict); err != nil {
			done(Offsets{}, err)
			return
		}
		done(c.machine.offsets(name), nil)
	})
}
