package group

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tercet/storage/index"
)

// wantOneOwner fails if the replicas have a partition with two consumers, or lack what a client has been told.
func wantOneOwner(t failer, m *Machine, clients []*client) {
	owners := map[Partition]string{}
	stored := map[string]*consumer{}
	for id, s := range m.consumers("g") {
		p, err := decodeConsumer(id, s.encoded)
		equal(t, err, nil)
		stored[id] = &consumer{consumerProfile: p}
		for _, h := range p.held {
			equal(t, owners[h.Partition], "")
			owners[h.Partition] = id
		}
	}
	for _, c := range clients {
		// A client that the replicas know in its own epoch, and that is not away, is free to commit all that it reads.
		if m := stored[c.next.MemberID]; m != nil && m.epoch == c.next.Generation && !m.away {
			for _, p := range c.next.Owned {
				equal(t, owners[p], m.id)
			}
		}
	}
}

// Clients beat, stall, restart and repeat old requests, while topics change and commands time out, are
// lost, or do not fit.
func TestNoPartitionHasTwoOwners(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := newFixture(t)
		f.catalog.set("t", 5)
		var clients []*client
		var sent []Beat
		lives := 0
		restart := func(i int) *client {
			lives++
			c := f.client(fmt.Sprint("m", lives), rapid.SampledFrom([][]string{{"t"}, {"t", "u"}, {"u"}}).Draw(t, "topics")...)
			c.next.InstanceID = []string{"", "", "pod-2", "pod-3"}[i]
			c.next.Assignor = new(rapid.SampledFrom([]string{uniformAssignor, rangeAssignor}).Draw(t, "assignor"))
			return c
		}
		for i := range 4 {
			clients = append(clients, restart(i))
		}
		beat := func(c *client) {
			sent = append(sent, c.next)
			switch a := c.send(); {
			case !a.given:
			case a.err == nil:
				c.next.Generation, c.assigned = a.value.Epoch, a.value.Assignment
				for _, p := range c.assigned {
					if !slices.Contains(c.next.Owned, p) {
						c.next.Owned = append(slices.Clone(c.next.Owned), p)
					}
				}
			case errors.Is(a.err, ErrFencedEpoch), errors.Is(a.err, ErrUnknownMember), errors.Is(a.err, ErrFenced):
				c.next.Generation, c.next.Owned, c.assigned = JoinEpoch, []Partition{}, []Partition{}
			}
		}
		letGo := func(c *client) { c.next.Owned = append([]Partition{}, c.assigned...) }
		for range 80 {
			i := rapid.IntRange(0, 3).Draw(t, "client")
			switch c := clients[i]; rapid.IntRange(0, 15).Draw(t, "step") {
			case 6, 7:
				letGo(c)
			case 8:
				clients[i] = restart(i)
				c.leave(map[bool]int32{true: LeaveEpoch, false: AwayEpoch}[c.next.InstanceID == ""])
			case 9:
				f.catalog.set("u", []int{0, 3, 3, 3}[i])
			case 10:
				f.held = !f.held
			case 11:
				if f.timeOut(); i < 2 {
					f.queue = nil
				}
			case 12:
				f.failover()
			case 13:
				f.pass(session / 3)
			case 14:
				if len(sent) > 0 {
					f.beat(rapid.SampledFrom(sent).Draw(t, "repeated"))
				}
			case 15:
				f.machine.limit.bytes = []int{f.machine.used.bytes, MaxStateBytes}[i%2]
			default:
				beat(c)
			}
			f.run()
			wantOneOwner(t, f.machine, clients)
		}

		f.machine.limit.bytes = MaxStateBytes
		f.release()
		for range 2 * session / time.Second {
			for _, c := range clients {
				beat(c)
				letGo(c)
			}
			f.pass(time.Second)
		}
		unread := map[string]int{}
		for _, c := range clients {
			for _, name := range c.next.Topics {
				if topic := f.catalog.Topic(name); topic != nil {
					unread[name] = len(topic.Partitions)
				}
			}
		}
		total := unread["t"] + unread["u"]
		for _, c := range clients {
			total -= len(c.next.Owned)
		}
		equal(t, total, 0)
		equal(t, f.describe().ok().State, Stable)
		wantOneOwner(t, f.machine, clients)
		wantRestorable(t, f.machine)
	})
}

// These bytes are in users' data directories, so they must stay readable.
func TestStoredFormatOfConsumersAndNotes(t *testing.T) {
	machine, store := NewMachine(), index.NewMemory()
	const stored = "\x01\x01i\x01r\x01c\x01h\x01a\x04\x01p\x01\x01t\x0a\x08\x01" + "\x01\x100123456789abcdef\x01\x0e\x06\x01"
	for _, command := range []string{
		"\x18\x01\x03\x00", "\x17\x01\x03\x01g\x0a\x00", "\x17\x01\x03\x01g\x0a\x01\x01m\x2a" + stored, "\x19\x01\x03\x01g",
		"\x1a\x01\x03\x01g\x02\x01\x07", "\x1b\x01\x03\x01g\x01\x07",
	} {
		equal(t, applyAndScribble(machine, 4, []byte(command)), outcomeApplied)
	}
	p, _ := decodeConsumer("m", []byte(stored))
	equal(t, string(p.encode()), stored)
	equal(t, fmt.Sprint(p.epoch, p.previousEpoch, p.away, p.held[0].Index, p.held[0].since, p.held[0].revoking), "5 4 true 7 3 true")
	save(t, machine, store)
	_, saved := restore(t, store)
	equal(t, saved["m\x01g\x01m"], stored)
	equal(t, saved["e"]+saved["ng"], "\x01\x08"+"\x01\x01\x01\x08\x00")
}
