package group

import (
	"bytes"
	"fmt"
)

// NoGeneration is the generation of a caller that is not a member.
const NoGeneration int32 = -1

// A Caller says who sends a request, and which generation it believes the group to be in.
type Caller struct {
	Group      string
	MemberID   string
	InstanceID string
	Generation int32
}

// identify returns the caller's group and member, if it belongs to the current generation.
func (c *Coordinator) identify(from Caller) (*liveGroup, *member, error) {
	g := c.live[from.Group]
	m, err := g.find(from.MemberID, from.InstanceID)
	switch {
	case err != nil:
		return nil, nil, err
	case from.Generation == g.generation:
		return g, m, nil
	case m.join != nil:
		return nil, nil, ErrRebalancing // It cannot know a generation that it is waiting to be told.
	default:
		return nil, nil, ErrIllegalGeneration
	}
}

// Heartbeat renews a member's session. ErrRebalancing tells it to join again.
func (c *Coordinator) Heartbeat(from Caller, done func(error)) {
	g, m, err := c.identify(from)
	if err != nil {
		c.refuse(err, done)
		return
	}
	g.renewSession(m)
	if g.state == PreparingRebalance {
		done(ErrRebalancing)
		return
	}
	done(nil)
}

// A SyncRequest asks for the caller's assignment. The leader's brings everyone's.
type SyncRequest struct {
	Caller
	// ProtocolType and Protocol must be the group's, if they are set.
	ProtocolType, Protocol string
	Assignments            []Assignment
}

// An Assignment is one member's work, in a form that only the members understand.
type Assignment struct {
	MemberID string
	Data     []byte
}

// A SyncResult is a member's assignment.
type SyncResult struct {
	ProtocolType, Protocol string
	Assignment             []byte
}

// Sync answers once the generation's assignment is replicated.
func (c *Coordinator) Sync(request SyncRequest, done func(SyncResult, error)) {
	g, m, err := c.identify(request.Caller)
	if err == nil {
		err = g.checkSync(request)
	}
	if err != nil {
		c.refuse(err, func(err error) { done(SyncResult{}, err) })
		return
	}
	g.renewSession(m)
	m.synced = true
	if g.state == Stable {
		done(g.syncResult(m), nil)
		return
	}
	g.answerSync(m, SyncResult{}, ErrRebalancing) // The client has given up on its earlier request.
	m.sync = done
	if m == g.leader && !g.assigned {
		g.assign(request.Assignments)
	}
}

func (g *liveGroup) checkSync(request SyncRequest) error {
	switch {
	case g.state == PreparingRebalance:
		return ErrRebalancing
	case request.ProtocolType != "" && request.ProtocolType != g.protocolType,
		request.Protocol != "" && request.Protocol != g.protocol:
		return ErrInconsistentProtocol
	default:
		return nil
	}
}

// assign takes the leader's assignments. A member that it leaves out gets an empty one.
func (g *liveGroup) assign(assignments []Assignment) {
	size := 0
	for _, a := range assignments {
		size += len(a.Data)
	}
	if size > MaxAssignmentBytes {
		err := fmt.Errorf("%w: a group holds %d bytes of assignments", ErrLimit, MaxAssignmentBytes)
		g.answerSync(g.leader, SyncResult{}, g.c.noteLimit(g.name, err))
		g.startRebalance("the assignment was too large")
		return
	}
	for _, a := range assignments {
		if m := g.byID[a.MemberID]; m != nil {
			m.assignment = bytes.Clone(a.Data)
		}
	}
	g.assigned = true
	g.save()
}

func (g *liveGroup) syncResult(m *member) SyncResult {
	return SyncResult{ProtocolType: g.protocolType, Protocol: g.protocol, Assignment: m.assignment}
}

// A Leaver names a member to remove. An instance id alone names whichever member holds it.
type Leaver struct {
	MemberID, InstanceID string
}

// Leave removes members, with one rebalance for them all. Unless the whole request fails, it
// answers with a verdict for each.
func (c *Coordinator) Leave(name string, leavers []Leaver, done func(verdicts []error, err error)) {
	g := c.live[name]
	verdicts := make([]error, len(leavers))
	removed := false
	for i, leaver := range leavers {
		if c.invitations.remove(invitation{name, leaver.MemberID}) {
			continue
		}
		if g != nil && leaver.MemberID == "" && g.byInstance[leaver.InstanceID] != nil {
			leaver.MemberID = g.byInstance[leaver.InstanceID].id
		}
		var m *member
		if m, verdicts[i] = g.find(leaver.MemberID, leaver.InstanceID); m != nil {
			g.remove(m, "asked to leave")
			removed = true
		}
	}
	if removed {
		g.membersLeft()
	}
	c.settle(name, func(err error) {
		if err != nil {
			done(nil, err)
			return
		}
		done(verdicts, nil)
	})
}
