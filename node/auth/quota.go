package auth

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A Direction is the way that bytes go.
type Direction int

// The directions.
const (
	// In is what a client publishes.
	In Direction = iota
	// Out is what it consumes.
	Out
)

// MaxThrottle is the longest wait that [Session.Charge] asks for at once.
const MaxThrottle = 30 * time.Second

// An account is what one user's connections to this node share.
type account struct {
	connections int64
	buckets     [2]bucket
}

// A bucket lets a second's worth of bytes through at once.
type bucket struct {
	// owed is the bytes that the rate had not yet paid for, at that time.
	owed float64
	rate int64
	at   time.Duration
}

func (b *bucket) settle(now time.Duration) {
	b.owed, b.at = max(0, b.owed-float64(b.rate)*(now-b.at).Seconds()), now
}

// limits is a user's quota, with the defaults filled in.
func (t *Table) limits(user string) Quota {
	own, fallback := t.Quota(user), t.Quota(Any)
	return Quota{
		User: user, BytesIn: cmp.Or(own.BytesIn, fallback.BytesIn), BytesOut: cmp.Or(own.BytesOut, fallback.BytesOut),
		Connections: cmp.Or(own.Connections, fallback.Connections),
	}
}

// enter counts a connection against a user's quota.
func (s *Session) enter(user string) error {
	g := s.gate
	a := g.accounts[user]
	if a == nil {
		a = &account{}
		g.accounts[strings.Clone(user)] = a
	}
	if limit := g.table.limits(user).Connections; limit > 0 && a.connections >= limit {
		return fmt.Errorf("%w: user %q may have %d on each node", ErrTooManyConnections, user, limit)
	}
	a.connections++
	s.account = a
	return nil
}

// Rate is the bytes a second that the user may move in a direction, or 0 if there is no limit.
func (s *Session) Rate(direction Direction) int64 {
	if s.account == nil {
		return 0
	}
	if s.follow(); direction == Out {
		return s.quota.BytesOut
	}
	return s.quota.BytesIn
}

// Charge counts bytes against the user's quota on this node, and returns how long the connection must now wait before
// it moves more in that direction. With no bytes it only asks.
func (s *Session) Charge(direction Direction, bytes int) time.Duration {
	if s.account == nil {
		return 0
	}
	b, rate := &s.account.buckets[direction], s.Rate(direction)
	if rate == 0 {
		*b = bucket{}
		return 0
	}
	b.settle(s.gate.loop.Uptime())
	b.owed, b.rate = b.owed+float64(bytes), rate
	return time.Duration(min(max(0, b.owed/float64(rate)-1), MaxThrottle.Seconds()) * float64(time.Second))
}

// forgetAccounts keeps those that owe bytes, so that connecting again gains nothing.
func (g *Gate) forgetAccounts() {
	for _, user := range slices.Sorted(maps.Keys(g.accounts)) {
		if a := g.accounts[user]; a.connections == 0 {
			a.buckets[In].settle(g.loop.Uptime())
			a.buckets[Out].settle(g.loop.Uptime())
			if a.buckets[In].owed+a.buckets[Out].owed == 0 || g.table.User(user) == nil {
				delete(g.accounts, user)
			}
		}
	}
}
