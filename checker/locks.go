package checker

import (
	"slices"
	"time"
)

// lockSlackDivisor gives the share of a lock's life by which a broker's monotonic clock may run fast.
const lockSlackDivisor = 1000

// A Grant is an answer that gave a client a queue's lock, or renewed it.
type Grant struct {
	Span
	// Client is the name under which the lock was asked for.
	Client, Group string
	Partition     Partition
}

// An Unlock is the sending of a request to give a lock up. It may take effect at any later time.
type Unlock struct {
	At            time.Duration
	Client, Group string
	Partition     Partition
}

// RecordGrant records a grant when its answer arrives.
func (h *History) RecordGrant(grant Grant) { h.grants = append(h.grants, grant) }

// RecordUnlock records an unlock before it is sent.
func (h *History) RecordUnlock(unlock Unlock) { h.unlocks = append(h.unlocks, unlock) }

// checkLocks finds two clients' grants of which neither can have ended before the other was made.
func checkLocks(h *History, v *verdict) {
	unlocks := map[cursor][]Unlock{}
	for _, unlock := range h.unlocks {
		at := cursor{unlock.Group, unlock.Partition}
		unlocks[at] = append(unlocks[at], unlock)
	}
	earlier := map[cursor][]Grant{}
	for _, grant := range h.grants {
		if h.inWindow(grant.Span) {
			continue
		}
		at, life := cursor{grant.Group, grant.Partition}, h.subscription(grant.Group).LockLife
		life -= life/lockSlackDivisor + clockGrain
		mayPrecede := func(first, second Grant) bool {
			releases := func(u Unlock) bool { return u.Client == first.Client && u.At >= first.Start && u.At <= second.End }
			return second.End >= first.Start+life || slices.ContainsFunc(unlocks[at], releases)
		}
		for _, other := range earlier[at] {
			if other.Client != grant.Client && !mayPrecede(other, grant) && !mayPrecede(grant, other) {
				v.broken(OneLock, "group %s: %s was given the lock of %s %s, and %s %s, with no unlock between",
					grant.Group, other.Client, grant.Partition, other.Span, grant.Client, grant.Span)
				break
			}
		}
		earlier[at] = append(earlier[at], grant)
	}
}
