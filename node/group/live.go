package group

import (
	"slices"
	"time"

	"tercet/transport"
)

// State is where a group stands in the cycle of rebalances.
type State uint8

// The states.
const (
	// Empty has no members.
	Empty State = iota
	// PreparingRebalance waits for every member to join again.
	PreparingRebalance
	// CompletingRebalance has a new generation, and waits for its leader's assignment.
	CompletingRebalance
	// Stable has a replicated assignment.
	Stable
	// Assigning has consumers whose targets are out of date.
	Assigning
	// Reconciling has consumers that have yet to reach their targets.
	Reconciling
)

func (s State) String() string {
	return [...]string{"Empty", "PreparingRebalance", "CompletingRebalance", "Stable", "Assigning", "Reconciling"}[s]
}

// A liveGroup is a group as its coordinator runs it.
//
// It is Empty exactly when it has no members. All members offer at least one protocol in common.
// While CompletingRebalance or Stable, leader is a member and protocol is one that they all offer.
type liveGroup struct {
	c     *Coordinator
	name  string
	state State

	generation   int32
	protocolType string
	protocol     string
	leader       *member
	// assigned says that the members hold this generation's assignment, replicated or not.
	assigned bool

	// members are in order of arrival.
	members     []*member
	byID        map[string]*member
	byInstance  map[string]*member
	memberBytes int

	// deadline ends the current wait: for joins, for syncs, or to save an empty group again.
	deadline alarm
	// gathering runs while a group that was empty waits for more members.
	gathering alarm
	// saving says that a membership is being replicated, and stale that the group has changed
	// since. No join is answered, and no assignment first revealed, while saving.
	saving, stale bool
}

type member struct {
	profile
	session alarm
	// join and sync are requests that wait for an answer. While one does, the session cannot end.
	join func(JoinResult, error)
	sync func(SyncResult, error)
	// synced says that the member has asked for its assignment in this generation.
	synced bool
	// canSkipAssignment is from the latest join. formerID is the id that a static member replaced.
	canSkipAssignment bool
	formerID          string
}

// An alarm is a timer that can be set again. The zero value is stopped.
type alarm struct {
	timer transport.Timer
}

func (a *alarm) set(loop transport.Loop, delay time.Duration, fn func()) {
	a.stop()
	a.timer = loop.After(delay, func() {
		a.timer = nil
		fn()
	})
}

func (a *alarm) stop() {
	if a.running() {
		a.timer.Stop()
		a.timer = nil
	}
}

func (a *alarm) running() bool { return a.timer != nil }

// activate makes a group live, where its replicated membership left off.
func (c *Coordinator) activate(name string, stored membership) *liveGroup {
	g := &liveGroup{
		c: c, name: name,
		generation: stored.generation, protocolType: stored.protocolType, protocol: stored.protocol,
		assigned: stored.assigned,
		byID:     map[string]*member{}, byInstance: map[string]*member{},
	}
	c.live[name] = g
	for _, p := range stored.members {
		g.renewSession(g.add(p))
	}
	g.leader = g.byID[stored.leader]
	switch {
	case len(g.members) == 0:
		g.state = Empty
	case stored.assigned:
		g.state = Stable
	default:
		g.state = CompletingRebalance
		g.awaitSyncs()
	}
	return g
}

func (c *Coordinator) hasMembers(name string) bool {
	classic, consumers := c.live[name], c.consumers[name]
	return classic != nil && classic.state != Empty || consumers != nil && len(consumers.byID) > 0
}

func (g *liveGroup) close() {
	g.deadline.stop()
	g.gathering.stop()
	for _, m := range g.members {
		m.session.stop()
		g.failWaiting(m, ErrNotCoordinator)
	}
}

// find returns the member that a request names. A nil group has no members.
func (g *liveGroup) find(memberID, instanceID string) (*member, error) {
	if g == nil {
		return nil, ErrUnknownMember
	}
	m := g.byID[memberID]
	if instanceID != "" {
		m = g.byInstance[instanceID]
	}
	switch {
	case m == nil:
		return nil, ErrUnknownMember
	case m.id != memberID:
		return nil, ErrFenced
	default:
		return m, nil
	}
}

func (g *liveGroup) add(p profile) *member {
	m := &member{profile: p}
	g.members = append(g.members, m)
	g.index(m)
	return m
}

func (g *liveGroup) update(m *member, p profile) {
	g.unindex(m)
	m.profile = p
	g.index(m)
}

// remove takes a member out. The caller must then call membersLeft.
func (g *liveGroup) remove(m *member, reason string) {
	g.c.logger.Info("member left group", "group", g.name, "member", m.id, "reason", reason)
	g.c.NoteDeparture(g.name, m.clientID, reason)
	g.failWaiting(m, ErrUnknownMember)
	m.session.stop()
	g.unindex(m)
	g.members = slices.DeleteFunc(g.members, func(other *member) bool { return other == m })
	if g.leader == m {
		g.leader = nil
	}
}

func (g *liveGroup) index(m *member) {
	g.byID[m.id] = m
	if m.instanceID != "" {
		g.byInstance[m.instanceID] = m
	}
	g.memberBytes += m.size()
	g.c.memberBytes += m.size()
}

func (g *liveGroup) unindex(m *member) {
	delete(g.byID, m.id)
	delete(g.byInstance, m.instanceID)
	g.memberBytes -= m.size()
	g.c.memberBytes -= m.size()
}

func (g *liveGroup) renewSession(m *member) {
	if g.c.closed {
		return
	}
	m.session.set(g.c.loop, m.sessionTimeout, func() {
		if m.join != nil || m.sync != nil {
			return // The answer starts the next session.
		}
		g.remove(m, "session timed out")
		g.membersLeft()
	})
}

// answerJoin and answerSync call back at the end of the turn, because a caller may bring its next
// request at once, and must not find the group halfway through a change.
func (g *liveGroup) answerJoin(m *member, result JoinResult, err error) {
	if done := m.join; done != nil {
		m.join = nil
		g.renewSession(m)
		g.c.loop.Later(func() { done(result, err) })
	}
}

func (g *liveGroup) answerSync(m *member, result SyncResult, err error) {
	if done := m.sync; done != nil {
		m.sync = nil
		g.renewSession(m)
		g.c.loop.Later(func() { done(result, err) })
	}
}

func (g *liveGroup) failWaiting(m *member, err error) {
	g.answerJoin(m, JoinResult{}, err)
	g.answerSync(m, SyncResult{}, err)
}

// memberOverheadBytes is what a member is charged beyond its contents.
const memberOverheadBytes = 256

// size leaves out the assignment, which has a limit of its own.
func (p profile) size() int {
	size := memberOverheadBytes + len(p.id) + len(p.instanceID) + len(p.clientID) + len(p.clientHost)
	for _, protocol := range p.protocols {
		size += len(protocol.Name) + len(protocol.Metadata)
	}
	return size
}

func (p profile) metadata(protocol string) (_ []byte, offered bool) {
	for _, offer := range p.protocols {
		if offer.Name == protocol {
			return offer.Metadata, true
		}
	}
	return nil, false
}
