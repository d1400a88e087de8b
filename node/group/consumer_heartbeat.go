package group

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// The epochs with which a consumer joins, leaves, or stops for now and keeps its place as a static member.
const (
	JoinEpoch  int32 = 0
	LeaveEpoch int32 = -1
	AwayEpoch  int32 = -2
)

// maxHeartbeatInterval is also the longest that a consumer takes to hear of a rebalance.
const maxHeartbeatInterval = 3 * time.Second

// A Beat is the one request of a consumer. Its Generation is the consumer's epoch. A field that is nil, or a
// RebalanceTimeout that is not positive, is unchanged since the last.
type Beat struct {
	Caller
	// Shares is set by a member of a share group, which has no instance id, assignor, pattern, timeout or Owned.
	Shares                  bool
	ClientID, ClientHost    string
	RebalanceTimeout        time.Duration
	Rack, Assignor, Pattern *string
	// Topics, and Owned, which is what the client is reading, are sorted in place.
	Topics []string
	Owned  []Partition
	// User and Viewer are the client's, as of this beat.
	User   string
	Viewer Viewer
}

// A BeatResult is a consumer's place in its group.
type BeatResult struct {
	MemberID string
	Epoch    int32
	// Interval is the time until the next beat.
	Interval time.Duration
	// Assignment is sorted. It is nil if the client is known to have it.
	Assignment []Partition
}

// Beat joins a group whose coordinator assigns the partitions, stays in it, or leaves it. It answers once what
// it tells is replicated, and writes nothing if nothing has changed.
func (c *Coordinator) Beat(beat Beat, done func(BeatResult, error)) {
	fail := func(err error) { done(BeatResult{}, err) }
	if err := c.checkBeat(beat); err != nil {
		fail(err)
		return
	}
	slices.Sort(beat.Topics)
	slices.SortFunc(beat.Owned, Partition.compare)
	if beat.Generation == JoinEpoch {
		beat.Owned = []Partition{}
	}
	m, err := c.identifyConsumer(beat)
	if err == nil && m.belongsToOther(beat) {
		err = fmt.Errorf("%w: the member id is another user's", ErrUnknownMember)
	}
	if err == nil && beat.Generation >= JoinEpoch {
		m, err = c.enroll(m, beat)
	}
	if err != nil {
		c.refuse(c.noteLimit(beat.Group, err), fail)
		return
	}
	g := c.consumers[beat.Group]
	result := g.answer(m, beat)
	g.whenReplicated(m.id, func(err error) {
		switch {
		case err == nil:
			done(result, nil)
		case errors.Is(err, ErrLimit) && beat.Generation != JoinEpoch:
			fail(fmt.Errorf("%w: %s", ErrUnavailable, err.Error())) // A limit would end a client that is already working.
		default:
			fail(err)
		}
	})
}

func (c *Coordinator) checkBeat(beat Beat) error {
	invalid := func(cause string) error { return fmt.Errorf("%w: %s", ErrInvalidRequest, cause) }
	tooLong := func(name string) bool { return len(name) > MaxNameBytes }
	joins := beat.Generation == JoinEpoch
	switch {
	case c.closed:
		return ErrNotCoordinator
	case !c.upgraded():
		return ErrNotUpgraded
	case beat.Group == "":
		return invalid("the group's name is empty")
	case beat.Generation < AwayEpoch:
		return invalid("the member epoch is below -2")
	case beat.MemberID == "" && !joins:
		return invalid("the member id is empty")
	case beat.Generation == AwayEpoch && beat.InstanceID == "":
		return invalid("only a member with an instance id can leave with epoch -2")
	case tooLong(beat.MemberID) || tooLong(beat.InstanceID) || slices.ContainsFunc(beat.Topics, tooLong):
		return invalid(fmt.Sprintf("a member id, instance id or topic name is over %d bytes", MaxNameBytes))
	case joins && beat.Shares && len(beat.Topics) == 0:
		return invalid("a member that joins must subscribe to a topic")
	case joins && !beat.Shares && (beat.RebalanceTimeout <= 0 || beat.Topics == nil && beat.Pattern == nil || len(beat.Owned) > 0):
		return invalid("a member that joins must give a rebalance timeout and a subscription, and own no partitions")
	case beat.Assignor != nil && *beat.Assignor != uniformAssignor && *beat.Assignor != rangeAssignor:
		return ErrUnknownAssignor
	default:
		return CheckName(beat.Group)
	}
}

// identifyConsumer returns the consumer that the beat continues or replaces, or nil for a new one.
func (c *Coordinator) identifyConsumer(beat Beat) (*consumer, error) {
	if err := c.checkKind(beat.Group, beat.Shares); err != nil {
		return nil, err
	}
	g := c.consumers[beat.Group]
	if beat.Generation == JoinEpoch {
		return c.identifyJoiner(g, beat)
	}
	m, err := g.find(beat.MemberID, beat.InstanceID)
	if err != nil || beat.Generation < JoinEpoch {
		return m, err
	}
	// The previous epoch is that of a client whose answer was lost, unless it reads what is no longer its own.
	lost := func(p Partition) bool { return !m.heldSince(p, beat.Generation) }
	missedAnswer := beat.Generation == m.previousEpoch && beat.Owned != nil && !slices.ContainsFunc(beat.Owned, lost)
	if m.away || beat.Generation != m.epoch && !missedAnswer {
		return nil, ErrFencedEpoch
	}
	return m, nil
}

func (c *Coordinator) identifyJoiner(g *consumerGroup, beat Beat) (*consumer, error) {
	switch classic := c.live[beat.Group]; {
	case classic != nil && classic.state != Empty:
		return nil, errHasClassicMembers
	case classic != nil:
		return nil, ErrUnavailable // Its last generation is not yet replicated.
	case !c.hasMembers(beat.Group) && c.expectsGuests(beat.Group):
		return nil, errHasGuests
	case g == nil:
		return nil, nil
	}
	m, static := g.byID[beat.MemberID], g.byInstance[beat.InstanceID]
	switch {
	case m != nil && m.instanceID != beat.InstanceID:
		return nil, fmt.Errorf("%w: the member id is in use with another instance id", ErrInvalidRequest)
	case m == nil && static != nil && !static.away:
		return nil, ErrInstanceInUse
	default:
		return cmp.Or(m, static), nil
	}
}

// enroll takes in what the beat says about its consumer, which is nil for a new one.
func (c *Coordinator) enroll(m *consumer, beat Beat) (*consumer, error) {
	p, changed := c.consumerProfileOf(m, beat)
	if !changed {
		return m, nil
	}
	g := c.consumers[beat.Group]
	s, err := g.subscriptionFor(p)
	if err = cmp.Or(err, c.checkConsumerRoom(g, m, p, s)); err != nil {
		return nil, err
	}
	if g == nil {
		g = c.activateConsumers(beat.Group, beat.Shares)
	}
	if m == nil {
		c.NoteArrival(g.name)
		g.epoch++ // An id that is used again never has an epoch of its former life.
		m, p.epoch = &consumer{}, g.epoch
	} else {
		g.touch(m)
		g.unindex(m)
	}
	g.stale = g.stale || s != m.subscription || p.assignor != m.assignor
	m.consumerProfile, m.subscription = p, s
	g.index(m)
	g.touch(m)
	return m, nil
}

// consumerProfileOf is what the consumer will be once the beat is accepted.
func (c *Coordinator) consumerProfileOf(m *consumer, beat Beat) (p consumerProfile, changed bool) {
	if m != nil {
		p = m.consumerProfile
	}
	set := func(field, value *string) {
		if value != nil && *field != *value {
			*field, changed = *value, true
		}
	}
	if beat.Generation == JoinEpoch {
		// A join says everything. What it leaves out is not inherited from a static member's former life.
		beat.Rack, beat.Assignor, beat.Pattern = cmp.Or(beat.Rack, new("")), cmp.Or(beat.Assignor, new("")), cmp.Or(beat.Pattern, new(""))
		if beat.Topics == nil {
			beat.Topics = []string{}
		}
		if beat.MemberID == "" {
			beat.MemberID = fmt.Sprintf("%016x%016x", c.loop.Rand().Uint64(), c.loop.Rand().Uint64())
		}
		p.id, p.instanceID, p.away, changed = beat.MemberID, beat.InstanceID, false, true
		p.clientID, p.clientHost = shorten(beat.ClientID), shorten(beat.ClientHost)
	}
	if beat.Rack != nil {
		set(&p.rack, new(shorten(*beat.Rack)))
	}
	set(&p.assignor, beat.Assignor)
	set(&p.pattern, beat.Pattern)
	if topics := slices.Compact(beat.Topics); topics != nil && !slices.Equal(topics, p.topics) {
		p.topics, changed = slices.Clone(topics), true
	}
	if beat.RebalanceTimeout > 0 && beat.RebalanceTimeout != p.rebalanceTimeout {
		p.rebalanceTimeout, changed = beat.RebalanceTimeout, true
	}
	return p, changed
}

func (c *Coordinator) checkConsumerRoom(g *consumerGroup, current *consumer, p consumerProfile, s *subscription) error {
	room := demand{growth: p.size(), newGroup: g == nil, newMember: current == nil}
	if current != nil {
		room.growth -= current.size()
	}
	if g != nil {
		room.members, room.memberBytes = len(g.byID), g.memberBytes
		if s.users == 0 && s.pattern != nil && len(g.patterns) >= MaxPatterns {
			return fmt.Errorf("%w: a group holds %d different subscriptions with a pattern", ErrLimit, MaxPatterns)
		}
	}
	return c.checkDemand(room)
}

// answer does what the beat asks of an accepted consumer.
func (g *consumerGroup) answer(m *consumer, beat Beat) BeatResult {
	result := BeatResult{MemberID: m.id, Epoch: beat.Generation}
	if beat.Generation == LeaveEpoch {
		g.remove(m, "asked to leave")
		return result
	}
	g.renewSession(m)
	g.noteSender(m, beat)
	if beat.Generation == AwayEpoch {
		m.away = true
		g.release(m, m.mustGiveUp)
		g.touch(m)
		return result
	}
	result.Interval = min(maxHeartbeatInterval, g.c.config.ConsumerSessionTimeout/4)
	if g.shares {
		result.Epoch, result.Assignment = m.epoch, g.shared(m)
		return result
	}
	g.assign()
	g.reconcile(m, beat.Owned)
	if beat.Owned != nil {
		m.informed = slices.Equal(beat.Owned, m.assigned())
	}
	// A client says everything again when it has lost track.
	if saysAll := beat.RebalanceTimeout > 0 && beat.Owned != nil; saysAll || !m.informed {
		result.Assignment = m.assigned()
	}
	if result.Epoch = m.epoch; g.stale || !m.settled {
		result.Interval /= 10 // It has something to wait for.
	}
	return result
}

// checkCommit accepts an earlier epoch for partitions that the consumer has held ever since, because a commit
// can cross with the answer that brings the next epoch.
func (g *consumerGroup) checkCommit(from Caller, offsets []Offset) error {
	m, err := g.find(from.MemberID, from.InstanceID)
	switch {
	case err != nil:
		return err
	case m.away || from.Generation > m.epoch:
		return ErrStaleEpoch
	case from.Generation == m.epoch:
		return nil
	}
	for _, o := range offsets {
		topic, index := g.c.config.Catalog.TopicOfPartition(o.Partition)
		if topic == nil || !m.heldSince(Partition{topic.ID, index}, from.Generation) {
			return ErrStaleEpoch
		}
	}
	return nil
}

// checkFetch refuses a consumer that is not in its current epoch. A nil group checks nobody.
func (g *consumerGroup) checkFetch(from Caller) error {
	if g == nil || from.MemberID == "" {
		return nil
	}
	m, err := g.find(from.MemberID, "")
	if err == nil && (m.away || from.Generation != m.epoch) {
		return ErrStaleEpoch
	}
	return err
}
