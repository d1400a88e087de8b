package group

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"tercet/transport/failpoint"
)

// A consumerGroup is a group whose coordinator assigns the partitions, as that coordinator runs it.
//
// Each consumer has a target, and is moved towards it one heartbeat at a time. What a consumer holds is
// replicated. Targets are not: the next coordinator derives them from the holdings.
type consumerGroup struct {
	c    *Coordinator
	name string
	// shares says that it is a share group, whose consumers have no targets and hold nothing.
	shares bool

	// epoch rises with each new consumer and each new set of targets, which has targetEpoch.
	epoch, targetEpoch int32
	// stale says that the targets may be out of date. They are not worked out again before assignAfter.
	stale       bool
	assignAfter time.Duration
	// doubtUntil ends the catalogPatience. So does the first assignment.
	doubtUntil time.Duration

	byID, byInstance map[string]*consumer
	// owned is the union of the consumers' holdings, which never overlap.
	owned       map[Partition]struct{}
	memberBytes int

	subscriptions map[string]*subscription
	patterns      []*subscription
	changes       func() (topics []string, known bool)
	matching      alarm
	lastViewer    Viewer

	// Every change since the last save that is known to have applied is in one of these, so each save takes
	// the replicas from one consistent state to another. saving is nil unless one is in flight.
	unsaved, saving *changeSet
	retry           alarm
}

// A changeSet is the ids of changed consumers, and those who wait for them to be replicated.
type changeSet struct {
	ids     map[string]struct{}
	waiting []func(error)
}

func newChangeSet() *changeSet { return &changeSet{ids: map[string]struct{}{}} }

func (s *changeSet) has(id string) bool {
	if s == nil {
		return false
	}
	_, found := s.ids[id]
	return found
}

type consumer struct {
	consumerProfile
	subscription *subscription
	sender       sender
	// target is sorted. settled says that the consumer holds just that, in the targets' epoch.
	target  []Partition
	settled bool
	// informed says that the client has reported the assignment that it now has.
	informed            bool
	session, revocation alarm
}

// activateConsumers makes a group live, where its replicated state left off.
func (c *Coordinator) activateConsumers(name string, shares bool) *consumerGroup {
	stored, _ := c.machine.membership(name)
	g := &consumerGroup{
		c: c, name: name, shares: shares, epoch: stored.generation, unsaved: newChangeSet(), doubtUntil: c.loop.Uptime() + catalogPatience,
		byID: map[string]*consumer{}, byInstance: map[string]*consumer{},
		owned: map[Partition]struct{}{}, subscriptions: map[string]*subscription{},
	}
	c.consumers[name] = g
	g.load(slices.Sorted(maps.Keys(c.machine.consumers(name))))
	// The targets of this epoch were lost with their coordinator, so a rebalance goes on in the next.
	if slices.ContainsFunc(g.members(), func(m *consumer) bool { return m.epoch != g.epoch || m.isRevoking() }) {
		g.epoch++
	}
	g.targetEpoch = g.epoch
	return g
}

// load adds the consumers of these ids as they are replicated, if they are.
func (g *consumerGroup) load(ids []string) {
	for _, id := range ids {
		p, err := decodeConsumer(id, g.c.machine.consumers(g.name)[id].encoded)
		if err != nil {
			continue
		}
		s, _ := g.subscriptionFor(p) // A pattern that this release refuses matches nothing.
		m := &consumer{consumerProfile: p, subscription: s}
		m.target = m.assigned()
		for _, h := range m.held {
			if !h.revoking || !failpoint.Bug("forget-revoking") {
				g.owned[h.Partition] = struct{}{}
			}
		}
		g.index(m)
		g.renewSession(m)
		if m.isRevoking() {
			g.awaitRevocation(m)
		}
	}
	g.stale = true
}

// members are in an order that a static member's restart does not change.
func (g *consumerGroup) members() []*consumer {
	return slices.SortedFunc(maps.Values(g.byID), func(a, b *consumer) int {
		return cmp.Or(cmp.Compare(a.instanceID, b.instanceID), cmp.Compare(a.id, b.id))
	})
}

// find returns the consumer that a request names. A nil group has none.
func (g *consumerGroup) find(id, instanceID string) (*consumer, error) {
	if g == nil {
		return nil, ErrUnknownMember
	}
	m := g.byID[id]
	if instanceID != "" {
		m = g.byInstance[instanceID]
	}
	switch {
	case m == nil:
		return nil, ErrUnknownMember
	case m.id != id:
		return nil, ErrFenced
	default:
		return m, nil
	}
}

func (g *consumerGroup) index(m *consumer) {
	g.byID[m.id] = m
	if m.instanceID != "" {
		g.byInstance[m.instanceID] = m
	}
	g.memberBytes += m.size()
	g.c.memberBytes += m.size()
	g.subscribe(m.subscription)
}

func (g *consumerGroup) unindex(m *consumer) {
	delete(g.byID, m.id)
	delete(g.byInstance, m.instanceID)
	g.memberBytes -= m.size()
	g.c.memberBytes -= m.size()
	g.unsubscribe(m.subscription)
}

func (g *consumerGroup) drop(m *consumer) {
	m.session.stop()
	g.release(m, func(holding) bool { return true })
	g.unindex(m)
	g.stale = true
}

func (g *consumerGroup) remove(m *consumer, reason string) {
	g.c.logger.Info("member left group", "group", g.name, "member", m.id, "reason", reason)
	g.c.NoteDeparture(g.name, m.clientID, reason)
	g.drop(m)
	g.touch(m)
	g.save()
}

func (g *consumerGroup) renewSession(m *consumer) {
	m.session.set(g.c.loop, g.c.config.ConsumerSessionTimeout, func() { g.remove(m, "session timed out") })
}

func (g *consumerGroup) awaitRevocation(m *consumer) {
	g.c.noteRevocation(g.name)
	m.revocation.set(g.c.loop, m.rebalanceTimeout, func() { g.remove(m, "did not give up its partitions in time") })
}

func (g *consumerGroup) close() {
	g.matching.stop()
	g.retry.stop()
	for _, m := range g.members() {
		m.session.stop()
		m.revocation.stop()
	}
}

func (g *consumerGroup) touch(m *consumer) { g.unsaved.ids[m.id] = struct{}{} }

// whenReplicated calls done once the replicas know the consumer as it is now, and have confirmed this coordinator.
func (g *consumerGroup) whenReplicated(id string, done func(error)) {
	confirm := func(err error) {
		if err != nil {
			done(err)
			return
		}
		g.c.confirm(done)
	}
	g.save()
	switch {
	case g.unsaved.has(id):
		g.unsaved.waiting = append(g.unsaved.waiting, confirm)
	case g.saving.has(id):
		g.saving.waiting = append(g.saving.waiting, confirm)
	default:
		confirm(nil)
	}
}

// save replicates what has changed, unless a save is in flight: that one's end starts the next.
func (g *consumerGroup) save() {
	if g.saving != nil || len(g.unsaved.ids) == 0 {
		return
	}
	g.retry.stop()
	g.saving, g.unsaved = g.unsaved, newChangeSet()
	verb := verbConsumers
	if g.shares {
		verb = verbSharers
	}
	command := consumersCommand(verb, g.c.term, g.name, g.epoch, slices.Sorted(maps.Keys(g.saving.ids)), func(id string) []byte {
		if m := g.byID[id]; m != nil {
			return m.encode()
		}
		return nil
	})
	g.c.submit(g.name, command, g.saved)
}

func (g *consumerGroup) saved(err error) {
	ended := g.saving
	g.saving = nil
	if err != nil || g.c.closed {
		maps.Copy(g.unsaved.ids, ended.ids)
		ended.waiting, g.unsaved.waiting = append(ended.waiting, g.unsaved.waiting...), nil
	}
	switch {
	case g.c.closed:
	case err == nil:
		g.save()
	case errors.Is(err, ErrLimit):
		g.revert()
	default:
		g.retry.set(g.c.loop, saveRetryDelay, g.save)
	}
	if len(g.byID) == 0 && g.saving == nil && len(g.unsaved.ids) == 0 {
		g.close()
		delete(g.c.consumers, g.name)
	}
	for _, done := range ended.waiting {
		done(err)
	}
}

// revert takes back the changes that did not fit in the shard, so that they hold up no later one.
func (g *consumerGroup) revert() {
	ids := slices.Sorted(maps.Keys(g.unsaved.ids))
	for _, id := range ids {
		if m := g.byID[id]; m != nil {
			g.drop(m)
		}
	}
	g.load(ids)
	g.unsaved = newChangeSet()
}
