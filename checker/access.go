package checker

import (
	"slices"
	"time"
)

// The promises about users' rights.
const (
	NeverGranted   = "a user who was never given a right never gets through"
	RevokedInTime  = "a revoked right works no longer than the stated bound"
	RightsHonoured = "a user who has a right is never told otherwise"
)

// RevocationBound is the documented 10 s, as the slowest of the nodes' clocks counts them.
const RevocationBound = 10*time.Second + 5*time.Millisecond

// A RightChange is one request to grant a user the right that the run is about, or to revoke it.
type RightChange struct {
	Span
	User    string
	Revokes bool
	Outcome Outcome
}

// A RightUse is a request that needed the right, and was either served or refused for want of it.
type RightUse struct {
	Span
	User, Request string
	Node          int32
	Served        bool
}

type accessHistory struct {
	changes map[string][]*RightChange
	uses    []RightUse
}

// RecordRightChange is called before the request is sent. The caller fills in the end and the outcome.
func (h *History) RecordRightChange(user string, revokes bool, start time.Duration) *RightChange {
	if h.access.changes == nil {
		h.access.changes = map[string][]*RightChange{}
	}
	change := &RightChange{Span: Span{start, never}, User: user, Revokes: revokes}
	h.access.changes[user] = append(h.access.changes[user], change)
	return change
}

// RecordRightUse records a verdict that a node gave.
func (h *History) RecordRightUse(use RightUse) { h.access.uses = append(h.access.uses, use) }

// binds reports whether every node had to know of the change by that time.
func (c *RightChange) binds(at time.Duration) bool {
	return c.Outcome == Acked && c.End+RevocationBound < at
}

// overrides reports whether c surely came after the other, whose effect may come at any time if it is unknown.
func (c *RightChange) overrides(other *RightChange) bool {
	return other.Outcome == Acked && other.End <= c.Start && other.Revokes != c.Revokes
}

func checkAccess(h *History, v *verdict) {
	for _, use := range h.access.uses {
		all := h.access.changes[use.User]
		// A served request is explained by a grant, and a refused one by a revocation.
		causes := slices.DeleteFunc(slices.Clone(all), func(c *RightChange) bool {
			return c.Revokes == use.Served || c.Outcome == Refused || c.Start > use.End
		})
		explained := slices.ContainsFunc(causes, func(cause *RightChange) bool {
			return !slices.ContainsFunc(all, func(c *RightChange) bool { return c.binds(use.Start) && c.overrides(cause) })
		})
		switch {
		case explained:
		case use.Served && len(causes) == 0:
			v.broken(NeverGranted, "node %d served %s of %s %s", use.Node, use.Request, use.User, use.Span)
		case use.Served:
			v.broken(RevokedInTime, "node %d served %s of %s %s, over %v after the right was revoked",
				use.Node, use.Request, use.User, use.Span, RevocationBound)
		case slices.ContainsFunc(all, func(c *RightChange) bool { return !c.Revokes && c.binds(use.Start) }):
			v.broken(RightsHonoured, "node %d refused %s of %s %s", use.Node, use.Request, use.User, use.Span)
		}
	}
}
