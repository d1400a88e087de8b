package broker

import "tercet/node/controller"

// A watch waits for one change to a partition.
type watch struct {
	wake func() // nil once cancelled
	// position is its index in the partition's list, or -1 once it has left it.
	position int
}

// Watch calls wake once, never at once, when the partition grows, is deleted or loses this node
// as its leader. Cancelling is always safe.
func (l Log) Watch(wake func()) (cancel func()) {
	id, watches := l.partition.ID(), l.shard.watches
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
func (b *Broker) wakeLater(led *ledShard, id controller.PartitionID) {
	for _, w := range led.watches[id] {
		if len(b.wakeups) == 0 {
			b.loop.Later(b.wakeFunc)
		}
		w.position = -1
		b.wakeups = append(b.wakeups, w)
	}
	delete(led.watches, id)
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
