package group

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Protocol is a way of assigning work, and what a member tells the leader under it.
type Protocol struct {
	Name     string
	Metadata []byte
}

// A JoinRequest enters a group, or its next generation.
type JoinRequest struct {
	Group string
	// MemberID is empty on a client's first join.
	MemberID string
	// InstanceID, if set, makes the member static: it takes over from the last one of that id.
	InstanceID           string
	ClientID, ClientHost string
	SessionTimeout       time.Duration
	// RebalanceTimeout is how long the member may take to join again. Unset, it is the session's.
	RebalanceTimeout time.Duration
	ProtocolType     string
	// Protocols are in order of preference.
	Protocols []Protocol
	// RequireMemberID answers a first join with ErrMemberIDRequired and an id, so that a client
	// that retries does not leave a member behind each time. Static members need none.
	RequireMemberID bool
	// CanSkipAssignment says that the client understands JoinResult.SkipAssignment.
	CanSkipAssignment bool
}

// A JoinResult is a member's place in a generation. With ErrMemberIDRequired it has only MemberID.
type JoinResult struct {
	MemberID     string
	Generation   int32
	ProtocolType string
	Protocol     string
	Leader       string
	// Members is given to the leader alone, with the metadata of the chosen protocol.
	Members []MemberInfo
	// SkipAssignment tells a static leader that has returned that the assignment stands.
	SkipAssignment bool
}

// Join answers once the member is part of a replicated generation.
func (c *Coordinator) Join(request JoinRequest, done func(JoinResult, error)) {
	fail := func(err error) { done(JoinResult{}, err) }
	if err := c.checkJoin(request); err != nil {
		fail(err)
		return
	}
	g := c.live[request.Group]
	m, err := c.findJoiner(g, request)
	if err == nil && g != nil && !g.sharesProtocol(request, m) {
		err = ErrInconsistentProtocol
	}
	if err == nil {
		err = c.checkOtherProtocols(request.Group)
	}
	if err != nil {
		c.refuse(err, fail)
		return
	}
	p := c.profileOf(request, m)
	if err := c.checkRoom(g, m, p); err != nil {
		c.refuse(c.noteLimit(request.Group, err), fail)
		return
	}
	if request.MemberID == "" && request.InstanceID == "" && request.RequireMemberID {
		c.invitations.add(invitation{request.Group, p.id}, c.loop.Uptime()+request.SessionTimeout)
		done(JoinResult{MemberID: p.id}, ErrMemberIDRequired)
		return
	}
	c.invitations.remove(invitation{request.Group, p.id})
	if g == nil {
		stored, _ := c.machine.membership(request.Group)
		g = c.activate(request.Group, stored)
	}
	p.protocols = cloneProtocols(p.protocols)
	if m == nil {
		g.joinNew(p, request, done)
	} else {
		g.joinAgain(m, p, request, done)
	}
	g.advanceIfAllJoined()
}

func (c *Coordinator) checkJoin(request JoinRequest) error {
	longest := max(len(request.InstanceID), len(request.ProtocolType))
	for _, protocol := range request.Protocols {
		longest = max(longest, len(protocol.Name))
	}
	switch {
	case c.closed:
		return ErrNotCoordinator
	case request.Group == "":
		return fmt.Errorf("%w: it is empty", ErrInvalidGroup)
	case request.SessionTimeout < c.config.MinSessionTimeout || request.SessionTimeout > MaxSessionTimeout:
		return fmt.Errorf("%w: use %v to %v", ErrInvalidSession, c.config.MinSessionTimeout, MaxSessionTimeout)
	case request.ProtocolType == "" || len(request.Protocols) == 0:
		return ErrInconsistentProtocol
	case len(request.Protocols) > MaxProtocols:
		return fmt.Errorf("%w: more than %d protocols", ErrInvalidRequest, MaxProtocols)
	case longest > MaxNameBytes:
		return fmt.Errorf("%w: an instance id or protocol name is over %d bytes", ErrInvalidRequest, MaxNameBytes)
	default:
		return CheckName(request.Group)
	}
}

// findJoiner returns the member that the request continues or replaces, or nil for a new one.
func (c *Coordinator) findJoiner(g *liveGroup, request JoinRequest) (*member, error) {
	switch {
	case request.MemberID == "" && g == nil:
		return nil, nil
	case request.MemberID == "":
		return g.byInstance[request.InstanceID], nil
	case request.InstanceID == "" &&
		c.invitations.valid(invitation{request.Group, request.MemberID}, c.loop.Uptime()):
		return nil, nil
	default:
		return g.find(request.MemberID, request.InstanceID)
	}
}

// sharesProtocol compares the request with every member but the one that it is from.
func (g *liveGroup) sharesProtocol(request JoinRequest, from *member) bool {
	if len(g.members) > 0 && request.ProtocolType != g.protocolType {
		return false
	}
	return slices.ContainsFunc(request.Protocols, func(p Protocol) bool { return g.allOffer(p.Name, from) })
}

// profileOf is what the member will be once the request is accepted.
func (c *Coordinator) profileOf(request JoinRequest, current *member) profile {
	p := profile{
		id:               request.MemberID,
		instanceID:       request.InstanceID,
		clientID:         shorten(request.ClientID),
		clientHost:       shorten(request.ClientHost),
		sessionTimeout:   request.SessionTimeout,
		rebalanceTimeout: request.RebalanceTimeout,
		protocols:        request.Protocols,
	}
	if p.rebalanceTimeout <= 0 {
		p.rebalanceTimeout = p.sessionTimeout
	}
	if current != nil {
		p.instanceID, p.assignment = current.instanceID, current.assignment
	}
	if p.id == "" {
		random := c.loop.Rand()
		p.id = fmt.Sprintf("%s-%016x%016x", cmp.Or(p.instanceID, p.clientID), random.Uint64(), random.Uint64())
	}
	return p
}

// shorten cuts a label that is only ever shown.
func shorten(label string) string {
	if len(label) <= MaxNameBytes {
		return label
	}
	return strings.Clone(strings.ToValidUTF8(label[:MaxNameBytes], ""))
}

// checkOtherProtocols keeps a classic member out of a group that has consumers or guests.
func (c *Coordinator) checkOtherProtocols(name string) (err error) {
	switch consumers := c.consumers[name]; {
	case c.IsShared(name):
		err = ErrShared
	case consumers != nil && len(consumers.byID) == 0:
		return ErrUnavailable // The last one's leaving is not yet replicated.
	case consumers != nil:
		err = errHasConsumers
	case !c.hasMembers(name) && c.expectsGuests(name):
		err = errHasGuests
	default:
		return nil
	}
	c.warn(name, err)
	return err
}

// checkRoom refuses a profile that does not fit in the place of the current member, if any.
func (c *Coordinator) checkRoom(g *liveGroup, current *member, p profile) error {
	d := demand{growth: p.size(), newGroup: g == nil, newMember: current == nil}
	if current != nil {
		d.growth -= current.size()
	}
	if g != nil {
		d.members, d.memberBytes = len(g.members), g.memberBytes
	}
	return c.checkDemand(d)
}

// A demand is what a group has, and what a member would add to it.
type demand struct {
	members, memberBytes, growth int
	newGroup, newMember          bool
}

func (c *Coordinator) checkDemand(d demand) error {
	switch {
	case d.newGroup && len(c.live)+len(c.consumers) >= MaxGroups:
		return fmt.Errorf("%w: a shard holds %d groups", ErrLimit, MaxGroups)
	case d.newMember && d.members >= MaxMembers:
		return fmt.Errorf("%w: a group holds %d members", ErrLimit, MaxMembers)
	case d.memberBytes+d.growth > MaxMemberBytes:
		return fmt.Errorf("%w: a group holds %d bytes of member metadata", ErrLimit, MaxMemberBytes)
	case d.growth > 0 && c.memberBytes+d.growth > MaxStateBytes:
		return fmt.Errorf("%w: a shard holds %d bytes of member metadata", ErrLimit, MaxStateBytes)
	default:
		return nil
	}
}

func (g *liveGroup) joinNew(p profile, request JoinRequest, done func(JoinResult, error)) {
	if g.state == Empty || g.gathering.running() {
		g.gather()
	}
	g.protocolType = request.ProtocolType
	g.add(p).join = done
	g.c.NoteArrival(g.name)
	g.startRebalance("a member joined")
}

func (g *liveGroup) joinAgain(m *member, p profile, request JoinRequest, done func(JoinResult, error)) {
	replaced := p.id != m.id
	changed := !slices.EqualFunc(p.protocols, m.protocols, func(a, b Protocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
	if replaced {
		g.failWaiting(m, ErrFenced)
		m.formerID = m.id
	} else {
		g.failWaiting(m, ErrRebalancing) // The client has given up on its earlier request.
	}
	g.update(m, p)
	m.join, m.canSkipAssignment = done, request.CanSkipAssignment

	switch {
	case replaced && g.state == Stable && g.electProtocol() == g.protocol:
		g.save()
	case replaced:
		// While completing, the leader may be assigning work to the former id.
		g.startRebalance("a static member returned")
	case changed:
		g.startRebalance("a member's metadata changed")
	case g.state == Stable && m == g.leader:
		// This is how a leader says that there is something new to assign, such as a partition.
		g.startRebalance("the leader joined again")
	default:
		g.announce() // The member missed its answer.
	}
}

func (g *liveGroup) joinResult(m *member) JoinResult {
	result := JoinResult{
		MemberID: m.id, Generation: g.generation, ProtocolType: g.protocolType, Protocol: g.protocol,
		Leader: g.leader.id,
	}
	switch {
	case m != g.leader:
	case g.state == Stable && !m.canSkipAssignment:
		// A client that took itself for the leader would compute an assignment that nobody gets.
		result.Leader = m.formerID
	default:
		result.Members, result.SkipAssignment = g.memberInfos(), g.state == Stable
	}
	return result
}

func cloneProtocols(protocols []Protocol) []Protocol {
	clones := make([]Protocol, len(protocols))
	for i, p := range protocols {
		clones[i] = Protocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)}
	}
	return clones
}
