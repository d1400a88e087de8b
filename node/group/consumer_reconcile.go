package group

import (
	"slices"
	"time"

	"tercet/transport/failpoint"
)

const (
	// assignPause follows an assignment, for each thousand of its partitions and members. A crowd of arrivals
	// in a large group then costs a few assignments and not one each.
	assignPause = 10 * time.Millisecond
	// catalogPatience is how long a new coordinator takes a held partition that it does not know for a sign
	// that its node's catalog lags, and not that the topic was deleted.
	catalogPatience = 5 * time.Second
)

// assignor is the one that most consumers ask for.
func (g *consumerGroup) assignor() string {
	votes := map[string]int{}
	for _, m := range g.members() {
		votes[m.assignor]++
	}
	if votes[rangeAssignor] > votes[uniformAssignor] {
		return rangeAssignor
	}
	return uniformAssignor
}

// assign brings the targets up to date, unless it is too soon.
func (g *consumerGroup) assign() {
	g.followTopics()
	now := g.c.loop.Uptime()
	if !g.stale || g.shares || g.matching.running() || now < g.assignAfter {
		return
	}
	members := g.members()
	if now < g.doubtUntil && slices.ContainsFunc(members, g.holdsUnknown) {
		g.assignAfter = now + catalogPatience/10
		return
	}
	g.doubtUntil = 0
	pools, targets := g.pools(members), make([][]Partition, len(members))
	if g.assignor() == rangeAssignor {
		targets = assignRanges(pools, len(members))
	} else {
		for i, m := range members {
			targets[i] = m.target
		}
		targets = assignUniformly(pools, targets)
	}
	work := len(members)
	for _, p := range pools {
		work += len(p.members)
	}
	for i, m := range members {
		slices.SortFunc(targets[i], Partition.compare)
		if g.epoch == g.targetEpoch && !slices.Equal(m.target, targets[i]) {
			g.epoch++
		}
		m.target, m.settled = targets[i], false
		work += len(m.target)
		if m.away {
			g.release(m, m.mustGiveUp)
		}
	}
	g.stale, g.targetEpoch, g.assignAfter = false, g.epoch, now+time.Duration(work/1000)*assignPause
}

func (g *consumerGroup) holdsUnknown(m *consumer) bool {
	return slices.ContainsFunc(m.held, func(h holding) bool {
		topic := g.c.config.Catalog.TopicByID(h.Topic)
		return topic == nil || int(h.Index) >= len(topic.Partitions)
	})
}

// reconcile moves a consumer towards its target. owned is sorted, and nil if the client did not say.
//
// It first gives up what it must, in its old epoch. Only then does it get the new epoch, so a request with
// the old one can be told from those that follow the release.
func (g *consumerGroup) reconcile(m *consumer, owned []Partition) {
	if m.settled {
		return
	}
	mayOwn := func(h holding) bool { return owned == nil || contains(owned, h.Partition) }
	if slices.ContainsFunc(m.held, func(h holding) bool { return h.revoking && mayOwn(h) }) {
		return
	}
	if slices.ContainsFunc(m.held, func(h holding) bool { return m.mustGiveUp(h) && mayOwn(h) }) {
		for i, h := range m.held {
			m.held[i].revoking = m.mustGiveUp(h)
		}
		m.informed = false
		g.touch(m)
		g.awaitRevocation(m)
		return
	}
	g.release(m, m.mustGiveUp)
	if m.epoch < g.targetEpoch {
		m.previousEpoch, m.epoch = m.epoch, g.targetEpoch
		g.touch(m)
	}
	var granted []holding
	for _, p := range m.target {
		if _, taken := g.owned[p]; !taken || failpoint.Bug("grant-before-release") && !m.heldSince(p, m.epoch) {
			g.owned[p], granted = struct{}{}, append(granted, holding{Partition: p, since: m.epoch})
		}
	}
	if len(granted) > 0 {
		m.held, m.informed = append(m.held, granted...), false
		slices.SortFunc(m.held, func(a, b holding) int { return a.compare(b.Partition) })
		g.touch(m)
	}
	m.settled = len(m.held) == len(m.target)
}

// release frees the holdings that the consumer no longer reads, which must include those being revoked.
func (g *consumerGroup) release(m *consumer, given func(holding) bool) {
	m.revocation.stop()
	m.held = slices.DeleteFunc(m.held, func(h holding) bool {
		if !given(h) {
			return false
		}
		delete(g.owned, h.Partition)
		m.informed = false
		g.touch(m)
		return true
	})
}

func (m *consumer) mustGiveUp(h holding) bool { return h.revoking || !contains(m.target, h.Partition) }

func (m *consumer) isRevoking() bool {
	return slices.ContainsFunc(m.held, func(h holding) bool { return h.revoking })
}

// assigned is what the consumer is told to read.
func (m *consumer) assigned() []Partition {
	partitions := make([]Partition, 0, len(m.held))
	for _, h := range m.held {
		if !h.revoking {
			partitions = append(partitions, h.Partition)
		}
	}
	return partitions
}

// heldSince reports whether the partition has been the consumer's from the epoch until now.
func (m *consumer) heldSince(p Partition, epoch int32) bool {
	i, found := slices.BinarySearchFunc(m.held, p, func(h holding, p Partition) int { return h.compare(p) })
	return found && m.held[i].since <= epoch
}

func contains(sorted []Partition, p Partition) bool {
	_, found := slices.BinarySearchFunc(sorted, p, Partition.compare)
	return found
}
