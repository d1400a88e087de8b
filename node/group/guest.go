package group

import (
	"fmt"
	"time"

	"tercet/node/controller"
)

// A group's consumers are either members or guests, never both. Guests share out the partitions among
// themselves, as RocketMQ's do, so the coordinator knows only whether there are any.

// admissionLife is how long an admitted guest keeps members out before [Config.HasGuests] must know of it.
const admissionLife = 3 * time.Second

// resetMark is the metadata of an offset that was moved under its guests, who cannot be told reliably. Their
// commits leave it alone until one of them has resumed from it.
const resetMark = "tercet: reset"

var (
	// ErrHasMembers refuses a guest.
	ErrHasMembers = fmt.Errorf("%w: Kafka consumers are using it", ErrNotEmpty)
	errHasGuests  = fmt.Errorf("%w: RocketMQ consumers are using it", ErrInconsistentProtocol)
)

// WasReset reports whether guests have yet to resume from an offset that was moved under them.
func (o Offset) WasReset() bool { return o.Metadata == resetMark }

func (c *Coordinator) hasGuests(name string) bool {
	return c.config.HasGuests != nil && c.config.HasGuests(name)
}

func (c *Coordinator) expectsGuests(name string) bool {
	return c.hasGuests(name) || c.loop.Uptime() < c.admissions[name]
}

// Admit lets a guest in, unless the group has members.
func (c *Coordinator) Admit(name string, done func(error)) {
	c.asGuest(name, done, func() {
		c.admissions[name] = c.loop.Uptime() + admissionLife
		c.keepForGuests(name)
		done(nil)
	})
}

func (c *Coordinator) asGuest(name string, refused func(error), admitted func()) {
	switch {
	case c.closed:
		refused(ErrNotCoordinator)
	case c.hasMembers(name) || c.IsShared(name):
		c.refuse(ErrHasMembers, refused)
	default:
		admitted()
	}
}

// CommitAsGuest stores the offsets, except where one [Offset.WasReset]. done sees the group's offsets after it.
func (c *Coordinator) CommitAsGuest(name string, offsets []Offset, done func(Offsets, error)) {
	c.changeAsGuest(verbGuestCommit, name, offsets, "", done)
}

// Reset moves offsets, whatever the guests are doing.
func (c *Coordinator) Reset(name string, offsets []Offset, done func(Offsets, error)) {
	c.changeAsGuest(verbCommit, name, offsets, resetMark, done)
}

// Resume says where guests are reading. Where that is the offset of a reset, their commits count again.
func (c *Coordinator) Resume(name string, offsets []Offset, done func(Offsets, error)) {
	c.changeAsGuest(verbResume, name, offsets, "", done)
}

func (c *Coordinator) changeAsGuest(verb byte, name string, offsets []Offset, metadata string, done func(Offsets, error)) {
	finish := func(err error) { done(c.machine.offsets(name), err) }
	c.asGuest(name, finish, func() {
		offsets = latestByPartition(offsets)
		for i := range offsets {
			offsets[i].LeaderEpoch, offsets[i].Metadata = -1, metadata
		}
		c.submitOffsets(verb, name, offsets, finish)
	})
}

// overrides reports whether a command's offset takes the place of the stored one, which may be zero.
func overrides(verb byte, offset, stored Offset) bool {
	switch verb {
	case verbGuestCommit:
		return !stored.WasReset()
	case verbResume:
		return stored.WasReset() && stored.Offset == offset.Offset
	}
	return true
}

// Readers lists, by name, the groups that have an offset for any of the partitions.
func (c *Coordinator) Readers(partitions []controller.PartitionID, done func([]string, error)) {
	c.confirm(func(err error) {
		var names []string
		for _, name := range c.machine.names() {
			for _, partition := range partitions {
				if _, found := c.machine.groups[name].offsets[partition]; found {
					names = append(names, name)
					break
				}
			}
		}
		done(names, err)
	})
}
