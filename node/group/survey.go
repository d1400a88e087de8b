package group

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/txn"
)

// A Survey is all that an operator is told of a group. Its durations count from the coordinator's start at most.
type Survey struct {
	Summary
	Exists bool
	// Topics are those that its members ask for.
	Topics  []string         `json:",omitempty"`
	Members []SurveyedMember `json:",omitempty"`
	Places  []Place          `json:",omitempty"`
	// Staged is the oldest transaction that has yet to commit offsets of it.
	Staged *txn.Open `json:",omitempty"`

	// Outflow is the offsets that it has lately passed each second, and Still how long ago it last passed any.
	Outflow float64
	Still   time.Duration
	// Settled is how long ago its members or their work last changed.
	Settled time.Duration
	// Rounds says how long ago it went round, the latest last: a member came after one had gone, or it rebalanced for neither.
	Rounds    []time.Duration `json:",omitempty"`
	LastRound Round           `json:",omitzero"`
}

// A SurveyedMember has an Assignment if it is classic, and otherwise what it is Assigned.
type SurveyedMember struct {
	ID, ClientID, Host string
	Assignment         []byte                   `json:",omitempty"`
	Assigned           []controller.PartitionID `json:",omitempty"`
	// Awaited says that a rebalance waits for it.
	Awaited bool `json:",omitempty"`
}

// A Place is a committed offset, and how long it has stood.
type Place struct {
	Partition controller.PartitionID
	Offset    int64
	Still     time.Duration
}

// Consumes reports whether its members, if it has any, read topics.
func (s Summary) Consumes() bool {
	return s.OfConsumers || s.ProtocolType == "" || s.ProtocolType == consumerProtocolType
}

// Confirm succeeds if this is still the coordinator, so that a [Survey] that follows is current.
func (c *Coordinator) Confirm(done func(error)) { c.confirm(done) }

// Names lists the groups in order: all, or those that have an offset in the topic or a member that asks for it.
func (c *Coordinator) Names(reading *controller.Topic) []string {
	names := slices.Concat(c.machine.names(), slices.Sorted(maps.Keys(c.live)), slices.Sorted(maps.Keys(c.consumers)))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		if reading == nil {
			return false
		}
		offsets := c.machine.offsets(name)
		has := func(p controller.Partition) bool { _, found := offsets.Get(p.ID); return found }
		return !slices.ContainsFunc(reading.Partitions, has) && !slices.Contains(c.wantedBy(name), reading.Name)
	})
}

// wantedBy lists the topics that a group's members ask for, as far as that can be told.
func (c *Coordinator) wantedBy(name string) (topics []string) {
	if g := c.consumers[name]; g != nil {
		topics, _ = g.subscribedTopics()
	} else if g := c.live[name]; g != nil && g.protocolType == consumerProtocolType && c.config.SubscribedTopics != nil {
		for _, m := range g.members {
			for _, offer := range m.protocols[:min(len(m.protocols), 1)] {
				own, _ := c.config.SubscribedTopics(offer.Metadata)
				topics = append(topics, own...)
			}
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// Survey reports on a group as it is here and now. It need not exist.
func (c *Coordinator) Survey(name string) (s Survey) {
	if g := c.consumers[name]; g != nil {
		g.assign()
		s.Members = g.survey()
	} else if g := c.live[name]; g != nil {
		s.Members = g.survey()
	}
	s.Summary, s.Exists = c.summary(name)
	s.Topics, s.Staged = c.wantedBy(name), c.machine.oldestStaged(name)

	a, now := cmp.Or(c.activities.byName[name], new(activity)), c.loop.Uptime()
	since := func(at time.Duration) time.Duration { return now - max(at, c.activities.beganAt) }
	for _, o := range c.machine.offsets(name).All() {
		s.Places = append(s.Places, Place{Partition: o.Partition, Offset: o.Offset, Still: since(a.movedAt[o.Partition])})
	}
	s.Outflow, s.Still = a.outflow.PerSecond(now.Milliseconds()), since(time.Duration(a.outflow.Last())*time.Millisecond)
	s.Settled, s.LastRound = since(a.changedAt), a.lastRound
	for _, at := range a.rounds {
		if now-at <= activityLife {
			s.Rounds = append(s.Rounds, now-at)
		}
	}
	return s
}

func (g *liveGroup) survey() (members []SurveyedMember) {
	for _, m := range g.members {
		members = append(members, SurveyedMember{
			ID: m.id, ClientID: m.clientID, Host: m.clientHost, Assignment: m.assignment,
			Awaited: g.state == PreparingRebalance && m.join == nil || g.state == CompletingRebalance && !m.synced,
		})
	}
	return members
}

func (g *consumerGroup) survey() (members []SurveyedMember) {
	for _, m := range g.members() {
		surveyed := SurveyedMember{ID: m.id, ClientID: m.clientID, Host: m.clientHost, Awaited: m.isRevoking()}
		for _, p := range m.assigned() {
			if topic := g.c.config.Catalog.TopicByID(p.Topic); topic != nil && int(p.Index) < len(topic.Partitions) {
				surveyed.Assigned = append(surveyed.Assigned, topic.Partitions[p.Index].ID)
			}
		}
		members = append(members, surveyed)
	}
	return members
}

func (m *Machine) oldestStaged(name string) (oldest *txn.Open) {
	if len(m.staging.pending[name]) == 0 {
		return nil
	}
	pending := slices.Sorted(maps.Keys(m.staging.pending[name]))
	for _, id := range slices.Sorted(maps.Keys(m.staging.open)) {
		s := m.staging.open[id]
		has := func(p controller.PartitionID) bool { _, found := s.offsets[offsetID{name, p}]; return found }
		if (oldest == nil || s.SinceMillis < oldest.SinceMillis) && slices.ContainsFunc(pending, has) {
			oldest = new(s.Open)
		}
	}
	return oldest
}
