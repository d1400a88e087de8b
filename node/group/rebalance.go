package group

import (
	"math"
	"slices"
	"time"
)

// saveRetryDelay is the wait before an empty group is saved again. Other saves are repeated by the
// members' own retries.
const saveRetryDelay = time.Second

// startRebalance asks every member to join again, unless that is already under way.
func (g *liveGroup) startRebalance(reason string) {
	if g.state == PreparingRebalance {
		return
	}
	g.c.logger.Debug("group is rebalancing", "group", g.name, "generation", g.generation, "reason", reason)
	g.c.noteRebalance(g.name, reason)
	g.state, g.assigned = PreparingRebalance, false
	g.stale = false // Only whole generations are saved, and the next one will be.
	for _, m := range g.members {
		m.assignment = nil
		g.answerSync(m, SyncResult{}, ErrRebalancing)
	}
	g.deadline.set(g.c.loop, g.rebalanceTimeout(), g.joinsTimedOut)
}

// gather holds the rebalance back for the initial delay, or until its deadline.
func (g *liveGroup) gather() {
	if delay := g.c.config.InitialRebalanceDelay; delay > 0 {
		g.gathering.set(g.c.loop, delay, g.advanceIfAllJoined)
	}
}

func (g *liveGroup) membersLeft() {
	if len(g.members) == 0 {
		g.nextGeneration()
		return
	}
	g.startRebalance("a member left")
	g.advanceIfAllJoined()
}

func (g *liveGroup) advanceIfAllJoined() {
	absent := func(m *member) bool { return m.join == nil }
	if g.state == PreparingRebalance && !g.gathering.running() && !slices.ContainsFunc(g.members, absent) {
		g.nextGeneration()
	}
}

// joinsTimedOut goes on without the absent. Static members stay until their sessions end.
func (g *liveGroup) joinsTimedOut() {
	for _, m := range slices.Clone(g.members) {
		if m.join == nil && m.instanceID == "" {
			g.remove(m, "did not join the rebalance in time")
		}
	}
	if len(g.members) > 0 && g.firstJoined() == nil {
		g.deadline.set(g.c.loop, max(g.rebalanceTimeout(), saveRetryDelay), g.joinsTimedOut)
		return
	}
	g.nextGeneration()
}

func (g *liveGroup) firstJoined() *member {
	for _, m := range g.members {
		if m.join != nil {
			return m
		}
	}
	return nil
}

// nextGeneration ends the joining. Either the group is empty, or some member has joined.
func (g *liveGroup) nextGeneration() {
	g.deadline.stop()
	g.gathering.stop()
	g.generation = g.generation%math.MaxInt32 + 1
	g.assigned = false
	if len(g.members) == 0 {
		g.state, g.protocol = Empty, ""
		g.save()
		return
	}
	g.state, g.protocol = CompletingRebalance, g.electProtocol()
	if g.leader == nil || g.leader.join == nil {
		g.leader = g.firstJoined()
	}
	for _, m := range g.members {
		m.synced = false
	}
	g.save()
}

// electProtocol gives each member one vote, for the first of its protocols that all offer. The
// longest-standing member's order breaks a tie.
func (g *liveGroup) electProtocol() string {
	var common []string
	for _, offer := range g.members[0].protocols {
		if g.allOffer(offer.Name, nil) {
			common = append(common, offer.Name)
		}
	}
	votes := make([]int, len(common))
	for _, m := range g.members {
		for _, offer := range m.protocols {
			if i := slices.Index(common, offer.Name); i >= 0 {
				votes[i]++
				break
			}
		}
	}
	return common[slices.Index(votes, slices.Max(votes))]
}

func (g *liveGroup) allOffer(protocol string, except *member) bool {
	for _, m := range g.members {
		if _, offered := m.metadata(protocol); !offered && m != except {
			return false
		}
	}
	return true
}

func (g *liveGroup) rebalanceTimeout() time.Duration {
	var longest time.Duration
	for _, m := range g.members {
		longest = max(longest, m.rebalanceTimeout)
	}
	return longest
}

// awaitSyncs gives the members until the rebalance timeout to ask for their assignments. Without
// it, a leader that sends heartbeats and no assignment would stall the group for ever.
func (g *liveGroup) awaitSyncs() {
	g.deadline.set(g.c.loop, g.rebalanceTimeout(), func() {
		before := len(g.members)
		for _, m := range slices.Clone(g.members) {
			if !m.synced {
				g.remove(m, "did not ask for its assignment in time")
			}
		}
		if len(g.members) < before {
			g.membersLeft()
		}
	})
}

// save replicates the membership, and then answers those who wait to hear of it. One save is in
// flight at a time, so a crowd of arrivals costs a few writes and not one each.
func (g *liveGroup) save() {
	if g.saving {
		g.stale = true
		return
	}
	g.saving, g.stale = true, false
	g.c.submit(g.name, membershipCommand(g.c.term, g.name, g.membership()), func(err error) {
		g.saving = false
		switch {
		case g.c.closed:
		case g.stale:
			g.save()
		case err != nil:
			g.saveFailed(err)
		default:
			g.announce()
		}
	})
}

func (g *liveGroup) membership() membership {
	stored := membership{
		generation: g.generation, assigned: g.assigned, protocolType: g.protocolType, protocol: g.protocol,
	}
	if g.leader != nil {
		stored.leader = g.leader.id
	}
	for _, m := range g.members {
		stored.members = append(stored.members, m.profile)
	}
	return stored
}

// announce answers the joins and syncs that the replicated membership settles.
func (g *liveGroup) announce() {
	if g.saving || g.state == PreparingRebalance {
		return
	}
	if g.state == Empty {
		delete(g.c.live, g.name)
		return
	}
	for _, m := range g.members {
		if m.join != nil {
			g.answerJoin(m, g.joinResult(m), nil)
		}
	}
	switch {
	case g.state == Stable:
	case g.assigned:
		g.state = Stable
		g.c.logger.Info("group is stable", "group", g.name, "generation", g.generation,
			"members", len(g.members), "protocol", g.protocol)
		for _, m := range g.members {
			g.answerSync(m, g.syncResult(m), nil)
		}
	case !g.deadline.running():
		g.awaitSyncs()
	}
}

func (g *liveGroup) saveFailed(err error) {
	switch g.state {
	case PreparingRebalance:
		// The rebalance ends in a save of its own.
	case Empty:
		if retriable(err) {
			g.deadline.set(g.c.loop, saveRetryDelay, g.save)
		} else {
			delete(g.c.live, g.name) // Only a group that was never stored can be refused when empty.
		}
	case CompletingRebalance, Stable:
		for _, m := range g.members {
			g.failWaiting(m, err)
		}
		// The save may yet apply, so this generation must not be given a second assignment.
		if g.state == CompletingRebalance {
			g.startRebalance("the membership could not be saved")
		}
	}
}
