package shard

import (
	"slices"
	"time"
)

const (
	// resignPatience outlasts two hand-overs that fail.
	resignPatience = 3 * time.Second
	resignPoll     = 10 * time.Millisecond
	// resignGrace lets clients hear of the new leaders from this node, before it closes their connections.
	resignGrace = 250 * time.Millisecond
)

// Resign hands over every shard that another voter is fit to lead, and calls done when they have, or soon anyway.
// The node is given no shard afterwards, and is meant to stop.
func (h *Host) Resign(done func()) {
	h.resigning = true
	h.announce()
	deadline, handed := h.Loop.Uptime()+resignPatience, false
	var moving []*Replica
	var poll func()
	poll = func() {
		for _, r := range h.replicas.values {
			if r.office != nil && slices.ContainsFunc(r.members.voters, r.fitToLead) && !h.stopped {
				r.yield()
				r.touch()
				if handed = true; !slices.Contains(moving, r) {
					moving = append(moving, r)
				}
			}
		}
		moving = slices.DeleteFunc(moving, func(r *Replica) bool {
			if r.office != nil {
				return !slices.ContainsFunc(r.members.voters, r.fitToLead)
			}
			return h.Leader(r.id).Node != 0
		})
		switch {
		case len(moving) > 0 && h.Loop.Uptime() < deadline:
			h.Loop.After(resignPoll, poll)
		case handed:
			h.Loop.After(resignGrace, done)
		default:
			done()
		}
	}
	poll()
}
