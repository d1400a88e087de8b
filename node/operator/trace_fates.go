package operator

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"tercet/node/amqp"
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/lease"
	"tercet/node/partition"
	"tercet/node/queue"
	"tercet/node/rocketmq"
)

// Nothing records a message's way. Its fate follows from each reader's state, and from the copies that the server
// has made of it.

// copySkew is how much earlier than its original a copy can seem to have been stored, by another node's clock.
const copySkew = time.Minute

// findHolder answers with nothing if the message has been settled meanwhile.
const findHolder = procedure[holderQuestion, *amqp.Taker](firstMessageProcedure + 1)

type holderQuestion struct {
	Queue     controller.QueueID
	Partition controller.PartitionID
	Offset    int64
}

func (o *Operator) serveHolder(asked holderQuestion, reply func(*amqp.Taker, error)) {
	var holder *amqp.Taker
	if q := o.Broker.QueueByID(asked.Queue); q != nil {
		if taker, found := o.AMQP.HolderOf(q, asked.Partition, asked.Offset); found {
			holder = &taker
		}
		o.Broker.Leases().Claimed(q, func(d *lease.Delivery) {
			if d.Partition() == asked.Partition && d.Offset() == asked.Offset {
				holder = &amqp.Taker{Tag: d.Claim.Name, Oldest: o.Loop.Uptime() - d.Claim.Since}
			}
		})
	}
	reply(holder, nil)
}

func (t *tracing) findFates(done func()) {
	switch {
	case len(t.found) == 0:
		done()
		return
	case t.shelf.queue != nil:
		t.followQueue(t.shelf.Ref, t.shelf.queue, done)
		return
	}
	t.Readers(t.session, t.shelf.topic, func(readers []api.Ref, err error) {
		if err != nil {
			t.caveat("some groups could not be listed: %v", err)
		}
		if len(readers) > maxTracedReaders {
			t.caveat("only %d of %d readers were asked", maxTracedReaders, len(readers))
			readers = readers[:maxTracedReaders]
		}
		await.Each(len(readers), func(i int, finished func()) {
			switch reader := readers[i]; {
			case reader.Kind == api.KindQueue:
				t.followQueue(reader, t.clientQueue(reader.Vhost, reader.Name), finished)
			case t.Broker.Queue(controller.ShareQueue(reader.Name, t.shelf.Name)) != nil:
				t.followQueue(reader, t.Broker.Queue(controller.ShareQueue(reader.Name, t.shelf.Name)), finished)
			default:
				t.followGroup(reader, finished)
			}
		}, done)
	})
}

// followQueue is for a share group too. The queue is nil if it has just been deleted.
func (t *tracing) followQueue(reader api.Ref, q *controller.Queue, done func()) {
	if q == nil {
		done()
		return
	}
	var left []*tracee
	await.Each(len(t.found), func(i int, finished func()) {
		m, p := t.found[i], t.shelf.partitions[t.found[i].Partition]
		t.Broker.Peek(broker.Peek{Partition: p, Queue: q.ID, Span: queue.One(m.Offset)}, func(peeked broker.Peeked, err error) {
			switch {
			case err != nil:
				t.caveat("%s %.255q could not be asked: %v", reader.Kind, reader.Name, err)
			case len(peeked.Grants) > 0:
				findHolder.ask(t.Operator, peeked.Grants[0].Node, holderQuestion{q.ID, p.ID, m.Offset}, func(holder *amqp.Taker, _ error) {
					m.meets(reader, api.Held, describeHolder(holder, peeked.Grants[0].Node))
					finished()
				})
				return
			case q.Stream != nil:
				m.meets(reader, api.Waiting, "a stream keeps it for every reader")
			case len(peeked.Wanted) > 0:
				m.meets(reader, api.Waiting, "")
			case peeked.Dying:
				m.meets(reader, api.DeadLettered, fmt.Sprintf("it is on its way to exchange %.255q", q.DeadLetter.Exchange))
			default:
				left = append(left, m)
			}
			finished()
		})
	}, func() { t.followLeavers(reader, q, left, done) })
}

func (m *tracee) meets(reader api.Ref, state, detail string) {
	m.fates = append(m.fates, api.Fate{Ref: reader, State: state, Detail: detail})
}

func describeHolder(holder *amqp.Taker, node int32) string {
	if holder == nil {
		return fmt.Sprintf("by a consumer on node %d", node)
	}
	text := "by a get"
	if holder.Tag != "" {
		text = fmt.Sprintf("by consumer %.255q", holder.Tag)
	}
	if holder.Address != "" {
		text += " from " + holder.Address
	}
	return fmt.Sprintf("%s on node %d, for %v", text, node, holder.Oldest.Round(100*time.Millisecond))
}

// followLeavers tells the dead letters among the messages that have left a queue.
func (t *tracing) followLeavers(reader api.Ref, q *controller.Queue, left []*tracee, done func()) {
	var stores []shelf
	var detail string
	switch {
	case reader.Kind == api.KindGroup:
		detail = "accepted, rejected or given up, or from before the group's start"
	case q.DeadLetter != nil && slices.ContainsFunc(left, func(m *tracee) bool { return m.content == nil }):
		detail = "or dead-lettered: the queue has deleted it, so trace it by its key or id"
	case q.DeadLetter != nil && len(left) > 0:
		for _, store := range t.deadLetterQueues([]*controller.Queue{q}) {
			stores = append(stores, t.queueShelf(store))
		}
	}
	isCopy := func(store shelf, m *tracee, c *sighting) bool {
		if c.digest != m.digest {
			return false
		}
		c.death = store.deathOf(c)
		return c.origin != nil && *c.origin == reader
	}
	t.findCopies(stores, left, isCopy, func(copies map[*tracee]foundCopy) {
		for _, m := range left {
			switch c, found := copies[m]; {
			case !found:
				m.meets(reader, api.Done, detail)
			case !t.showsQueue(t.session, c.on.queue):
				m.meets(reader, api.DeadLettered, c.reason)
			default:
				m.meets(reader, api.DeadLettered, describeBurial(c.sighting, c.on))
			}
		}
		done()
	})
}

type foundCopy struct {
	sighting
	on shelf
}

// findCopies gives each message's newest copy on the first shelf that has any. isCopy runs off the loop too.
func (t *tracing) findCopies(shelves []shelf, of []*tracee, isCopy func(shelf, *tracee, *sighting) bool, done func(map[*tracee]foundCopy)) {
	copies := map[*tracee]foundCopy{}
	if t.copiesBy == 0 {
		t.copiesBy = t.Loop.Uptime() + sweepTime
	}
	inBatches(t.Operator, shelves, 1, func(part []shelf, next func(bool)) {
		sh, w := part[0], t.newSweep(part[0], api.MaxLimit, 1)
		w.deadline, w.notBefore = t.copiesBy, t.found[0].storedAt-copySkew.Milliseconds()
		w.match = func(c *sighting) bool {
			c.identify()
			return slices.ContainsFunc(of, func(m *tracee) bool { return isCopy(sh, m, c) })
		}
		w.addAllBack()
		w.run(func() {
			for _, c := range slices.Backward(w.found) {
				for _, m := range of {
					if _, known := copies[m]; !known && isCopy(sh, m, &c) {
						copies[m] = foundCopy{c, sh}
					}
				}
			}
			if slices.ContainsFunc(w.tracks, func(t *track) bool { return t.hasMore() }) {
				t.caveat("not all retries and dead letters could be searched, so a message that seems done may be among them")
			}
			next(len(copies) < len(of))
		})
	}, func() { done(copies) })
}

// followGroup goes by a group's offsets, unless it has sent the message back, as only a RocketMQ group can.
func (t *tracing) followGroup(reader api.Ref, done func()) {
	retries := t.Broker.Topic(auth.RetryPrefix + reader.Name)
	var ids []controller.PartitionID
	for _, m := range t.found {
		ids = append(ids, t.shelf.partitions[m.Partition].ID)
	}
	for i := 0; retries != nil && i < len(retries.Partitions); i++ {
		ids = append(ids, retries.Partitions[i].ID)
	}
	// The offsets come first. A consumer commits only after it has sent a message back, so that copy is then there.
	t.Broker.Group(reader.Name).Offsets(ids, func(offsets []group.Offset, err error) {
		if err != nil {
			t.caveat("group %.255q could not be asked: %v", reader.Name, err)
			done()
			return
		}
		committed := func(p controller.Partition) int64 {
			if at := slices.IndexFunc(offsets, func(o group.Offset) bool { return o.Partition == p.ID }); at >= 0 {
				return offsets[at].Offset
			}
			return -1
		}
		t.findCopies(t.shelvesOfGroup(reader.Name, retries), t.found, t.isSentBack, func(copies map[*tracee]foundCopy) {
			for _, m := range t.found {
				state, detail := fateByOffset(m.Offset, committed(t.shelf.partitions[m.Partition]))
				if c, found := copies[m]; found {
					state, detail = c.fate(committed(c.on.partitions[c.Partition]))
				}
				m.meets(reader, state, detail)
			}
			done()
		})
	})
}

// shelvesOfGroup lists where a copy can be, with the later stages of a failure first.
func (t *tracing) shelvesOfGroup(name string, retries *controller.Topic) (shelves []shelf) {
	if dead := t.Broker.Topic(auth.DeadPrefix + name); dead != nil && dead.ID != t.shelf.topic.ID {
		shelves = append(shelves, t.unreplayed(topicShelf(dead)))
	}
	if retries == nil || retries.ID == t.shelf.topic.ID {
		return shelves
	}
	for _, p := range retries.Partitions {
		holding := topicShelf(retries)
		holding.partitions, holding.heldFor = []controller.Partition{{Shard: p.Shard, ID: partition.HoldingID(p.Shard)}}, p.ID
		shelves = append(shelves, holding)
	}
	return append(shelves, topicShelf(retries))
}

// isSentBack knows both ways: the broker's copy names the place of the original, and a consumer's own its id.
func (t *tracing) isSentBack(_ shelf, m *tracee, c *sighting) bool {
	if offset, names := rocketmq.OffsetIn(t.shelf.partitions[m.Partition].ID, c.originID); names {
		return offset == m.Offset
	}
	id := cmp.Or(m.originID, m.uniqueKey)
	return id != "" && (c.originID == id || c.uniqueKey == id)
}

func fateByOffset(offset, committed int64) (state, detail string) {
	switch {
	case committed < 0:
		return api.Waiting, "the group has committed no offset in this partition"
	case committed > offset:
		return api.Done, ""
	case committed == offset:
		return api.Waiting, "it is the group's next"
	}
	return api.Waiting, fmt.Sprintf("the group is at offset %d", committed)
}

func (c foundCopy) fate(committed int64) (state, detail string) {
	after := "after a replay"
	if failures := rocketmq.DescribeCopy(c.on.Name, c.content.Record()).Failures; failures == 1 {
		after = "after 1 failure"
	} else if failures > 1 {
		after = fmt.Sprintf("after %d failures", failures)
	}
	switch group, _ := auth.GroupOwning(c.on.Name); {
	case c.on.Name == auth.DeadPrefix+group:
		return api.DeadLettered, fmt.Sprintf("%s; it is at offset %d of %v", after, c.Offset, c.on)
	case c.on.heldFor != 0:
		return api.Waiting, "for the time of its retry, " + after
	case committed <= c.Offset:
		return api.Waiting, fmt.Sprintf("at offset %d of %v, %s", c.Offset, c.on, after)
	}
	return api.Done, after
}
