package group

import (
	"slices"
	"time"

	"tercet/node/controller"
)

const (
	// A round over the shard's groups starts every maxExpiryInterval, or ten times in a shorter retention.
	maxExpiryInterval = time.Minute
	// expiryWork is about how many offsets one tick looks at. A group counts as expiryWork/100.
	expiryWork = 10_000
)

// An expiryRound is a coordinator's progress through its groups.
type expiryRound struct {
	// beginning is set while the command that begins expiry is in flight.
	beginning bool
	next      time.Duration
	remaining []string
}

func (c *Coordinator) upgraded() bool { return c.config.Upgraded != nil && c.config.Upgraded() }

// beginExpiry goes ahead of this release's first command, so that what it finds is from earlier ones.
func (c *Coordinator) beginExpiry() {
	if c.machine.expiryBegun() || c.expiry.beginning || c.config.OffsetRetention == 0 || !c.upgraded() {
		return
	}
	c.expiry.beginning = true
	c.shard.Submit(startCommand(verbBegin, c.term, "").Buf, func([]byte, error) { c.expiry.beginning = false })
}

// keepForGuests exempts a group from expiry. If that fails, the guests' commits or the next round will do it.
func (c *Coordinator) keepForGuests(name string) {
	if group := c.machine.groups[name]; group != nil && !group.note.kept && c.machine.expiryBegun() {
		c.submit(name, startCommand(verbKeep, c.term, name).Buf, func(error) {})
	}
}

func (c *Coordinator) tickExpiry() {
	round := &c.expiry
	if now := c.loop.Uptime(); len(round.remaining) == 0 && now >= round.next && c.config.OffsetRetention > 0 {
		round.next, round.remaining = now+min(maxExpiryInterval, c.config.OffsetRetention/10), c.machine.names()
	}
	for work := 0; len(round.remaining) > 0 && work < expiryWork; round.remaining = round.remaining[1:] {
		c.beginExpiry()
		if name := round.remaining[0]; c.machine.groups[name] != nil {
			work += expiryWork/100 + len(c.machine.groups[name].offsets)
			c.expire(name)
		}
	}
}

// expire proposes to remove the group's old offsets, other than those of topics that its members read.
func (c *Coordinator) expire(name string) {
	if c.expectsGuests(name) {
		c.keepForGuests(name)
		return
	}
	// Members that are leaving or arriving do not show what the group reads, nor the machine when it was emptied.
	classic, consumers := c.live[name], c.consumers[name]
	if classic != nil && classic.state != Stable || consumers != nil && len(consumers.byID) == 0 {
		return
	}
	retention, now := c.config.OffsetRetention.Milliseconds(), c.loop.Now().UnixMilli()
	var old []controller.PartitionID
	for _, o := range c.machine.offsets(name).All() {
		if c.machine.aged(name, o.CommitTimeMillis, retention, now) {
			old = append(old, o.Partition)
		}
	}
	if len(old) > 0 {
		old = slices.DeleteFunc(old, c.reads(name))
	}
	if len(old) == 0 && (c.hasMembers(name) || !c.machine.spent(name, retention, now)) {
		return
	}
	c.submit(name, removalCommand(verbExpire, c.term, name, retention, old), func(err error) {
		if err == nil && len(old) > 0 {
			c.logger.Info("offsets expired", "group", name, "partitions", len(old), "retention", c.config.OffsetRetention)
		}
	})
}

// reads returns a test of whether the group's members may be subscribed to a partition's topic.
func (c *Coordinator) reads(name string) func(controller.PartitionID) bool {
	if !c.hasMembers(name) {
		return func(controller.PartitionID) bool { return false }
	}
	var topics []string
	var known bool
	if g := c.consumers[name]; g != nil {
		topics, known = g.subscribedTopics()
	} else {
		topics, known = c.live[name].subscribedTopics()
	}
	slices.Sort(topics)
	return func(id controller.PartitionID) bool {
		topic, _ := c.config.Catalog.TopicOfPartition(id)
		if !known || topic == nil {
			return true
		}
		_, found := slices.BinarySearch(topics, topic.Name)
		return found
	}
}

func (g *liveGroup) subscribedTopics() (names []string, known bool) {
	if g.protocolType != consumerProtocolType {
		return nil, false
	}
	for _, m := range g.members {
		topics, readable := g.c.config.SubscribedTopics(m.protocols[0].Metadata)
		if !readable {
			return nil, false
		}
		names = append(names, topics...)
	}
	return names, true
}

// DeleteOffsets removes the group's offsets for the partitions, other than those that its members subscribe to,
// which it returns.
func (c *Coordinator) DeleteOffsets(
	name string, partitions []controller.PartitionID, done func(subscribed map[controller.PartitionID]bool, err error),
) {
	c.settle(name, func(err error) {
		_, exists := c.summary(name)
		switch classic := c.live[name]; {
		case err != nil:
		case !c.upgraded():
			err = ErrNotUpgraded
		case c.hasGuests(name), classic != nil && classic.state != Empty && classic.protocolType != consumerProtocolType:
			err = ErrNotEmpty
		case c.IsShared(name):
			err = ErrShared
		case !exists:
			err = ErrNotFound
		}
		if err != nil {
			done(nil, err)
			return
		}
		reads, subscribed := c.reads(name), map[controller.PartitionID]bool{}
		partitions = slices.DeleteFunc(slices.Clone(partitions), func(p controller.PartitionID) bool {
			subscribed[p] = reads(p)
			return subscribed[p]
		})
		if len(partitions) == 0 || c.machine.groups[name] == nil {
			done(subscribed, nil)
			return
		}
		c.submit(name, removalCommand(verbForget, c.term, name, 0, partitions), func(err error) { done(subscribed, err) })
	})
}
