package shard

import (
	"slices"
	"time"

	"tercet/node/peer"
)

// Leaders announce themselves to every node, so routing needs no controller. An announcement goes
// out on every change and at this interval, which also shows that its node is alive.
const announceTicks = 2

// A Leader is what this node last heard of a shard's leadership.
type Leader struct {
	// Node is zero if no live node is known to lead.
	Node int32
	// Term is the latest in which a leader was known.
	Term   uint64
	InSync []int32
}

type leaderRecord struct {
	Leader
	lostAt time.Duration
	// firstCommit is the commit index in the first claim that was heard in this term.
	firstCommit uint64
	// claimant is the incarnation that last claimed the shard.
	claimant peer.ID
}

// An announcement lists every shard that its sender leads.
type announcement struct {
	condition
	wallMillis int64
	claims     []claim
}

type claim struct {
	shard        ID
	term, commit uint64
	inSync       []int32
}

// claim leaves the replicas that lack messages out of those in sync, so that an operator who waits
// for all to be in sync waits for every copy.
func (r *Replica) claim() claim {
	return claim{shard: r.id, term: r.term, commit: r.commit, inSync: slices.DeleteFunc(r.InSync(), r.repairingOn)}
}

// Leader returns the shard's leader, as far as this node knows.
func (h *Host) Leader(id ID) Leader {
	if record := h.leaders.get(id); record != nil {
		return record.Leader
	}
	return Leader{}
}

// LeaderlessFor is how long ago the shard lost its leader. It is zero if it has one, or has never had.
func (h *Host) LeaderlessFor(id ID) time.Duration {
	if record := h.leaders.get(id); record != nil && record.Node == 0 {
		return h.Loop.Uptime() - record.lostAt
	}
	return 0
}

// LeaderLostWithin reports whether some shard lost its leader so recently and has no new one yet.
func (h *Host) LeaderLostWithin(interval time.Duration) bool {
	now := h.Loop.Uptime()
	return slices.ContainsFunc(h.leaders.values, func(record *leaderRecord) bool {
		return record.Node == 0 && now-record.lostAt < interval
	})
}

func (h *Host) tickLeaders() {
	for i, record := range h.leaders.values {
		if record.Node != 0 && !h.mesh.Alive(record.Node) {
			h.forgetLeader(record.Node, h.leaders.keys[i])
		}
	}
	if h.ticks%announceTicks == 0 {
		h.announce()
	}
}

func (h *Host) announce() {
	h.mustAnnounce = true
	h.planFlush()
}

func (h *Host) sendAnnouncement() {
	h.mustAnnounce = false
	a := announcement{condition: h.ownCondition(), wallMillis: h.Loop.Now().UnixMilli()}
	for _, r := range h.replicas.values {
		if r.Leading() {
			a.claims = append(a.claims, r.claim())
		}
	}
	for _, node := range h.mesh.Peers() {
		if frame := h.mesh.Frame(node, peer.Control); frame != nil {
			a.send(frame)
		}
	}
	h.learnLeaders(h.self.Node(), a.claims)
}

func (h *Host) learnLeaders(node int32, claims []claim) {
	for i, record := range h.leaders.values {
		id := h.leaders.keys[i]
		if record.Node == node && !slices.ContainsFunc(claims, func(c claim) bool { return c.shard == id }) {
			h.forgetLeader(node, id)
		}
	}
	for _, c := range claims {
		h.learnLeader(node, c)
	}
}

func (h *Host) learnLeader(node int32, c claim) {
	record := h.leaders.get(c.shard)
	if record == nil {
		record = &leaderRecord{}
		h.leaders.set(c.shard, record)
	}
	claimant := h.mesh.IDOf(node)
	if c.term < record.Term && record.claimant.Node() == node && record.claimant != claimant {
		record.Term = 0 // the node was started on another directory, whose terms mean nothing now
	}
	if c.term+reformTermGap/2 <= record.Term && h.disowns(c.shard, record.claimant.Node()) {
		record.Term = 0
	}
	if c.term < record.Term || c.term >= record.Term+reformTermGap/2 && h.disowns(c.shard, node) {
		return
	}
	record.claimant = claimant
	if c.term > record.Term && record.Term > 0 {
		h.Logger.Info("a shard has a new leader", "shard", c.shard, "leader", node, "term", c.term)
	}
	if c.term > record.Term {
		record.firstCommit = c.commit
	}
	changed := record.Node != node || record.Term != c.term
	record.Leader = Leader{Node: node, Term: c.term, InSync: c.inSync}
	if !changed {
		return
	}
	for _, channel := range h.channels.values {
		if channel.target == c.shard {
			channel.touch()
		}
	}
	h.observer.LeaderFound()
}

func (h *Host) forgetLeader(node int32, id ID) {
	if record := h.leaders.get(id); record != nil && record.Node == node && node != 0 {
		record.Node, record.InSync, record.lostAt = 0, nil, h.Loop.Uptime()
	}
}
