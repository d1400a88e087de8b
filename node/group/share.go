package group

import (
	"fmt"
	"slices"
)

// A share group's members are consumers that are each assigned every partition of their topics, so nothing is ever
// revoked, and a member keeps the epoch with which it joined. Which records they get is up to package share.

// A name belongs to one kind of group, until that is deleted.
var (
	ErrShared    = fmt.Errorf("%w: it is a share group", ErrInconsistentProtocol)
	ErrNotShared = fmt.Errorf("%w: it is not a share group", ErrInconsistentProtocol)
)

func protocolTypeOf(shares bool) string {
	if shares {
		return "share"
	}
	return consumerProtocolType
}

// IsShared reports whether the name is a share group's, as far as this coordinator knows.
func (c *Coordinator) IsShared(name string) bool {
	if g := c.consumers[name]; g != nil {
		return g.shares
	}
	return c.machine.groups[name] != nil && c.machine.groups[name].note.shares
}

func (c *Coordinator) checkKind(name string, shares bool) error {
	switch _, exists := c.summary(name); {
	case c.IsShared(name) == shares:
		return nil
	case !shares:
		return ErrShared
	case exists || c.expectsGuests(name):
		return ErrNotShared
	}
	return nil
}

func (g *consumerGroup) shared(m *consumer) []Partition {
	partitions := []Partition{}
	for _, name := range visible(g.viewerOf(m), m.topics) {
		if topic := g.c.config.Catalog.Topic(name); topic != nil && !topic.ShowsGroups() {
			for index := range topic.Partitions {
				partitions = append(partitions, Partition{Topic: topic.ID, Index: int32(index)})
			}
		}
	}
	slices.SortFunc(partitions, Partition.compare)
	return partitions
}

// CheckIdleShare succeeds for a share group that has no members. With create, it makes one if the name is free.
func (c *Coordinator) CheckIdleShare(name string, create bool, done func(error)) {
	c.settle(name, func(err error) {
		switch _, exists := c.summary(name); {
		case err != nil:
			done(err)
		case !c.upgraded():
			done(ErrNotUpgraded)
		case name == "":
			done(fmt.Errorf("%w: it is empty", ErrInvalidGroup))
		case c.checkKind(name, true) != nil:
			done(ErrNotShared)
		case c.hasMembers(name):
			done(ErrNotEmpty)
		case exists:
			done(nil)
		case create:
			c.submit(name, consumersCommand(verbSharers, c.term, name, 0, nil, nil), done)
		default:
			done(ErrNotFound)
		}
	})
}
