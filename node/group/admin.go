package group

// A Summary is a group's line in a list. A group that never had members has no protocol type.
type Summary struct {
	Name         string
	State        State
	ProtocolType string
	// OfConsumers says that its members are consumers, or that its last ones were.
	OfConsumers bool
	// Shares says that it is a share group, whose members are consumers too.
	Shares bool
}

// A Description is a group and its members. The protocol, and the members' metadata and
// assignments, are set only while it is Stable. A group of consumers has those in place of members,
// and its assignor as the protocol.
type Description struct {
	Summary
	Protocol string
	Members  []MemberInfo

	Consumers          []ConsumerInfo
	Epoch, TargetEpoch int32
}

// MemberInfo describes one member.
type MemberInfo struct {
	ID, InstanceID       string
	ClientID, ClientHost string
	Metadata, Assignment []byte
}

// Describe reports on one group, or fails with ErrNotFound.
func (c *Coordinator) Describe(name string, done func(Description, error)) {
	c.settle(name, func(err error) {
		if err != nil {
			done(Description{}, err)
			return
		}
		done(c.describe(name))
	})
}

func (c *Coordinator) describe(name string) (Description, error) {
	consumers := c.consumers[name]
	if consumers != nil {
		consumers.assign()
	}
	summary, exists := c.summary(name)
	if !exists {
		return Description{}, ErrNotFound
	}
	description := Description{Summary: summary}
	if consumers != nil {
		consumers.describe(&description)
		return description, nil
	}
	g := c.live[name]
	if g == nil {
		if stored, _ := c.machine.membership(name); summary.OfConsumers {
			description.Protocol, description.Epoch, description.TargetEpoch = uniformAssignor, stored.generation, stored.generation
		}
		return description, nil
	}
	description.Members = g.memberInfos()
	if g.state == Stable {
		description.Protocol = g.protocol
		return description, nil
	}
	for i := range description.Members {
		description.Members[i].Metadata, description.Members[i].Assignment = nil, nil
	}
	return description, nil
}

func (c *Coordinator) summary(name string) (_ Summary, exists bool) {
	if g := c.live[name]; g != nil {
		return Summary{Name: name, State: g.state, ProtocolType: g.protocolType}, true
	}
	if g := c.consumers[name]; g != nil {
		return Summary{Name: name, State: g.state(), ProtocolType: protocolTypeOf(g.shares), OfConsumers: true, Shares: g.shares}, true
	}
	stored, exists := c.machine.membership(name)
	ofConsumers := exists && c.machine.groups[name].note.ofConsumers
	return Summary{Name: name, ProtocolType: stored.protocolType, OfConsumers: ofConsumers, Shares: c.IsShared(name)}, exists
}

func (g *liveGroup) memberInfos() []MemberInfo {
	infos := make([]MemberInfo, len(g.members))
	for i, m := range g.members {
		metadata, _ := m.metadata(g.protocol)
		infos[i] = MemberInfo{
			ID: m.id, InstanceID: m.instanceID, ClientID: m.clientID, ClientHost: m.clientHost,
			Metadata: metadata, Assignment: m.assignment,
		}
	}
	return infos
}

// List returns the shard's groups, by name.
func (c *Coordinator) List(done func([]Summary, error)) {
	c.confirm(func(err error) {
		if err != nil {
			done(nil, err)
			return
		}
		var summaries []Summary
		for _, name := range c.Names(nil) {
			summary, _ := c.summary(name)
			summaries = append(summaries, summary)
		}
		done(summaries, nil)
	})
}

// Delete removes a group that has no members or guests, with its offsets.
func (c *Coordinator) Delete(name string, done func(error)) {
	if err := CheckName(name); err != nil {
		done(err)
		return
	}
	c.settle(name, func(err error) {
		switch {
		case err != nil:
			done(err)
		case c.hasMembers(name) || c.hasGuests(name):
			done(ErrNotEmpty)
		case c.live[name] != nil || c.consumers[name] != nil:
			done(ErrUnavailable) // The save of the empty group would bring it back.
		case c.machine.groups[name] == nil:
			done(ErrNotFound)
		default:
			c.submit(name, deleteCommand(c.term, name), done)
		}
	})
}
