package broker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/queue"
	"tercet/node/shard"
	"tercet/storage/batch"
)

// Publishing is for clients that send one message at a time, and never retry. So messages are gathered into
// batches here, and wait in order through an election, a full disk or a lack of memory.

const (
	maxParcelBytes = 256 << 10
	// gatherTime is how long a parcel takes more messages. They share its deadline, so a later one would be cut short.
	gatherTime = 50 * time.Millisecond
	// fewMessages is how many may be on their way to a shard before the next wait for company.
	fewMessages = 4
	// parcelOverhead is at least what a command takes besides its records.
	parcelOverhead = batch.HeaderSize + 128
)

// A Target is the partition of a queue, or else of a topic, that a message goes to.
type Target struct {
	Queue     *controller.Queue
	Topic     *controller.Topic
	Partition controller.Partition
	// DelayMillis holds the message back.
	DelayMillis int64
}

// Mail is one form of a message, and where that goes.
type Mail struct {
	Content batch.Content
	Targets []Target
}

// A Sender hears how a message fared at one target: nil once a majority has synced it, [controller.ErrUnknownQueue]
// or [controller.ErrUnknownTopic] if the target has gone, or [queue.ErrFull]. Only [shard.ErrTimeout] is indefinite.
type Sender interface{ Published(error) }

// alone reports whether each message needs a command of its own.
func (t Target) alone() bool {
	return t.DelayMillis > 0 || t.Queue != nil && (t.Queue.Policy.MaxBytes != nil || t.Queue.Policy.RefusesOverflow)
}

func (t Target) route(first batch.Content, insists bool) queue.Route {
	switch {
	case t.DelayMillis > 0:
		head := partition.Hold{DelayMillis: t.DelayMillis}.Head(t.Partition)
		return queue.Route{Shard: t.Partition.Shard, Kind: shard.KindPartitions, Head: head}
	case t.alone():
		return queue.Offer(t.Queue.ID, t.Partition, len(first.Value()), insists)
	}
	return queue.Append(t.Partition)
}

// madeAt is an entry of the controller's whose orders make sure that the target exists.
func (b *Broker) madeAt(t Target) uint64 {
	if t.Queue != nil {
		return min(t.Queue.Index, b.controller.Applied())
	}
	return b.controller.Applied()
}

// A parcel is the messages of one command.
type parcel struct {
	Target
	contents []batch.Content
	senders  []Sender
	bytes    int
	madeAt   uint64
	began    time.Duration
	deadline time.Duration
}

// A chute holds the parcels for one shard, in order. Those that need more replicas in sync have their own, so that
// they wait alone.
type chute struct {
	shard   shard.ID
	inSync  int
	parcels []*parcel
	// open has each partition's last, while that can take more.
	open map[controller.PartitionID]*parcel
	// stall is why the first parcel waits.
	stall error
	// The first due parcels wait for no company. gathered counts the messages since they fell due, and flying those
	// that have been submitted and not answered.
	due, gathered, flying int
}

// gathers reports whether the parcels should wait for more messages. A command costs far more than a message, so a
// busy chute sends about as much at once as it has on its way. An answer ends the wait, with no timer.
func (c *chute) gathers(now time.Duration) bool {
	if c.due > 0 {
		return false
	}
	if p := c.parcels[0]; c.flying >= c.gathered+fewMessages && c.open[p.Partition.ID] == p && now-p.began < gatherTime {
		return true
	}
	c.due, c.gathered = len(c.parcels), 0
	return false
}

type publisher struct {
	chutes  []*chute
	pumping bool
	// The queues of a fanout get the same contents, so each parcel of one pump may share the last one's batch.
	lastContents []batch.Content
	lastBatch    batch.Batch
}

func (p *publisher) pack(millis int64, contents []batch.Content) batch.Batch {
	if !slices.EqualFunc(contents, p.lastContents, func(a, b batch.Content) bool { return len(a) == len(b) && &a[0] == &b[0] }) {
		p.lastContents, p.lastBatch = contents, batch.Pack(millis, contents...)
	}
	return p.lastBatch
}

// Publish sends a content, which must never change. Those for one partition are stored in the order of the calls.
// The sender is never told at once. The caller bounds how much is waiting.
func (b *Broker) Publish(to Target, content batch.Content, sender Sender) {
	size, limit, inSync := len(content)+batch.RecordOverhead, maxParcelBytes, 1
	if to.Topic != nil {
		limit, inSync = min(limit, to.Topic.MaxMessageBytes()-batch.HeaderSize), to.Topic.MinInSync()
	}
	c := b.chuteTo(to.Partition.Shard, inSync)
	p, now := c.open[to.Partition.ID], b.loop.Uptime()
	if p == nil || p.bytes+size > limit || to.alone() || now-p.began > gatherTime {
		p = &parcel{Target: to, madeAt: b.madeAt(to), began: now, deadline: now + maxAppendTimeout}
		if c.parcels = append(c.parcels, p); !to.alone() {
			c.open[to.Partition.ID] = p
		}
	}
	p.contents, p.senders, p.bytes = append(p.contents, content), append(p.senders, sender), p.bytes+size
	c.gathered++
	b.pumpLater()
}

// Fits is nil unless a content is too large for a topic.
func Fits(topic *controller.Topic, content batch.Content) error {
	return checkSize(topic, batch.HeaderSize+batch.RecordOverhead+len(content))
}

// DiskPressure is an [ErrDiskFull] while published messages wait for space.
func (b *Broker) DiskPressure() error {
	for _, c := range b.publisher.chutes {
		if errors.Is(c.stall, ErrDiskFull) {
			return c.stall
		}
	}
	return nil
}

// DiskPressureOn is an [ErrDiskFull] if a message for one of the partitions would wait for space, which it does without end.
func (b *Broker) DiskPressureOn(partitions []controller.Partition) error {
	for _, p := range partitions {
		if err := b.admitTo(p.Shard, 1); errors.Is(err, ErrDiskFull) {
			return err
		}
	}
	return nil
}

func (b *Broker) chuteTo(id shard.ID, inSync int) *chute {
	chutes := &b.publisher.chutes
	at, found := slices.BinarySearchFunc(*chutes, id, func(c *chute, id shard.ID) int {
		return cmp.Or(cmp.Compare(c.shard, id), cmp.Compare(c.inSync, inSync))
	})
	if !found {
		*chutes = slices.Insert(*chutes, at, &chute{shard: id, inSync: inSync, open: map[controller.PartitionID]*parcel{}})
	}
	return (*chutes)[at]
}

func (b *Broker) pumpLater() {
	if !b.publisher.pumping && len(b.publisher.chutes) > 0 {
		b.publisher.pumping = true
		b.loop.Later(b.pump)
	}
}

// pump takes from the chutes in turn, since they share the room.
func (b *Broker) pump() {
	b.publisher.pumping = false
	for moved := !b.closed; moved; {
		moved = false
		for _, c := range b.publisher.chutes {
			moved = b.pumpOne(c) || moved
		}
	}
	b.publisher.lastContents, b.publisher.lastBatch = nil, nil
}

func (b *Broker) pumpOne(c *chute) (moved bool) {
	if len(c.parcels) == 0 {
		return false
	}
	p, now := c.parcels[0], b.loop.Uptime()
	if c.gathers(now) {
		return false
	}
	if errors.Is(c.stall, ErrDiskFull) { // that may last until somebody acts, and the client knows
		for i := 0; i < len(c.parcels) && c.parcels[i].deadline < now+maxAppendTimeout/2; i++ {
			c.parcels[i].deadline = now + maxAppendTimeout
		}
	}
	if c.stall = b.obstacleTo(c, p); c.stall != nil && now < p.deadline {
		return false
	}
	if c.parcels[0], c.parcels, c.due = nil, c.parcels[1:], c.due-1; c.open[p.Partition.ID] == p {
		delete(c.open, p.Partition.ID)
	}
	err := c.stall
	if c.stall = nil; err == nil && p.DelayMillis > 0 {
		err = b.roomToHold()
	}
	if err != nil {
		b.loop.Later(func() { p.finish(err) })
	} else {
		b.submitParcel(c, p, max(p.deadline-now, leaderPatience))
	}
	return true
}

func (b *Broker) obstacleTo(c *chute, p *parcel) error {
	id := c.shard
	switch err := b.admitTo(id, c.inSync); {
	case err != nil:
		return err
	case !b.controller.DeliveredThrough(id, min(p.madeAt, b.controller.Applied())):
		return fmt.Errorf("%w: shard %d has yet to hear of the queue", ErrNoLeader, id)
	case !b.host.HasRoom(id, parcelOverhead+p.bytes):
		return shard.ErrOverloaded
	}
	return nil
}

func (b *Broker) submitParcel(c *chute, p *parcel, timeout time.Duration) {
	route, body := p.route(p.contents[0], false), b.publisher.pack(b.NowMillis(), p.contents)
	term, size := b.host.Leader(route.Shard).Term, uint64(len(body))
	p.contents, c.flying = nil, c.flying+len(p.senders)
	b.host.Submit(route.Shard, route.Kind, route.Head, body, timeout, func(result []byte, err error) {
		c.flying -= len(p.senders)
		if b.pumpLater(); err == nil {
			err = route.Refusal(result)
		}
		switch {
		case err == nil:
			b.noteStored(uint64(len(p.senders)), size, p.began)
		case errors.Is(err, queue.ErrFull): // its sender may owe a dead letter, even if an earlier history took it
		case b.host.ReformedSince(route.Shard, term):
			err = shard.ErrTimeout // only one of its histories is known to have refused it
		case errors.Is(err, partition.ErrAbsent) || p.DelayMillis > 0:
			b.Refresh(func(error) { p.finish(b.explainAbsence(p.Target, err)) })
			return
		}
		p.finish(err)
	})
}

func (b *Broker) explainAbsence(t Target, err error) error {
	switch {
	case t.Queue != nil && b.QueueByID(t.Queue.ID) == nil:
		return controller.ErrUnknownQueue
	case t.Topic != nil && b.TopicByID(t.Topic.ID) == nil:
		return controller.ErrUnknownTopic
	}
	return err
}

func (p *parcel) finish(err error) {
	for _, sender := range p.senders {
		sender.Published(err)
	}
}
