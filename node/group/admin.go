package group

import (
	"maps"
	"slices"
)

// A Summary is a group's line in a list. A group that never had members has no protocol type.
type Summary struct {
	Name         string
	State        State
	ProtocolType string
}

// A Description is a group and its members. The protocol, and the members' metadata and
// assignments, are set only while it is Stable.
type Description struct {
	Summary
	Protocol string
	Members  []MemberInfo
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
	summary, exists := c.summary(name)
	if !exists {
		return Description{}, ErrNotFound
	}
	description := Description{Summary: summary}
	g := c.live[name]
	if g == nil {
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
	stored, exists := c.machine.membership(name)
	return Summary{Name: name, State: Empty, ProtocolType: stored.protocolType}, exists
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
		names := append(c.machine.names(), slices.Sorted(maps.Keys(c.live))...)
		slices.Sort(names)
		var summaries []Summary
		for _, name := range slices.Compact(names) {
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
		case c.live[name] != nil:
			done(ErrUnavailable) // The save of the empty group would bring it back.
		case c.machine.groups[name] == nil:
			done(ErrNotFound)
		default:
			c.submit(name, deleteCommand(c.term, name), done)
		}
	})
}
