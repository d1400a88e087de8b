package broker

import (
	"maps"
	"slices"

	"tercet/node/controller"
	"tercet/node/shard"
)

// A watch waits for one change to a partition.
type watch struct {
	wake func() // nil once cancelled
	// position is its index in the partition's list, or -1 once it has left it.
	position int
}

// watchLists holds the watches on the partitions of one replica.
type watchLists map[controller.PartitionID][]*watch

// watch calls wake once, never at once, when the partition grows or is deleted, or its replica is replaced or
// stops leading. Cancelling is always safe.
func (b *Broker) watch(owner shard.ID, id controller.PartitionID, wake func()) (cancel func()) {
	if b.watches[owner] == nil {
		b.watches[owner] = watchLists{}
	}
	watches := b.watches[owner]
	w := &watch{wake: wake, position: len(watches[id])}
	watches[id] = append(watches[id], w)
	return func() {
		if w.wake = nil; w.position < 0 {
			return
		}
		list := watches[id]
		last := len(list) - 1
		list[w.position], list[last].position = list[last], w.position
		list[last], w.position = nil, -1
		watches[id] = list[:last]
	}
}

// wakeLater waits for the end of the turn, so that a reader of many partitions sees all that the
// turn has applied.
func (b *Broker) wakeLater(watches watchLists, id controller.PartitionID) {
	for _, w := range watches[id] {
		if len(b.wakeups) == 0 {
			b.loop.Later(b.wakeFunc)
		}
		w.position = -1
		b.wakeups = append(b.wakeups, w)
	}
	delete(watches, id)
}

func (b *Broker) wakeAllLater(owner shard.ID) {
	for _, watched := range slices.Sorted(maps.Keys(b.watches[owner])) {
		b.wakeLater(b.watches[owner], watched)
	}
}

func (b *Broker) wake() {
	wakeups := b.wakeups
	b.wakeups = nil
	for _, w := range wakeups {
		if w.wake != nil {
			w.wake()
		}
	}
}
