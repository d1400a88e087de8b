package broker

import (
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/peer"
	"tercet/node/shard"
)

// The controller's leader plans this often while anything is changing, and otherwise seldom.
const (
	planInterval = 300 * time.Millisecond
	idleInterval = 5 * time.Second
)

// A balancer is the work that the controller's leader does for the nodes.
type balancer struct {
	busy      bool
	plannedAt time.Duration
	// idle is how things stood when there was last nothing to do.
	idle outlook
	// heardAt is when each node was last alive, or this one not the leader.
	heardAt map[int32]time.Duration
	// reporting marks the shards, led here, whose report of a finished move is on its way.
	reporting map[shard.ID]bool
}

type outlook struct{ layout, peersUp, led int }

func (b *Broker) isLed(id shard.ID) bool { return b.host.Leader(id).Node != 0 }

func (b *Broker) tickBalancer() {
	s, now := &b.balancer, b.loop.Uptime()
	if !b.controller.Leading() || !b.Supports(peer.LevelMembership) {
		clear(s.heardAt)
		return
	}
	change, due := b.nextStaffing(now)
	if !due {
		return
	}
	s.busy = true
	b.staff(change, func(error) { s.busy = false })
}

func (b *Broker) nextStaffing(now time.Duration) (_ controller.Staffing, due bool) {
	s, logger := &b.balancer, b.options.Logger
	for _, n := range b.roster.nodes {
		if _, heard := s.heardAt[n.ID.Node()]; !heard || b.Alive(n.ID.Node()) {
			s.heardAt[n.ID.Node()] = now
		}
	}
	if s.busy || now-s.plannedAt < planInterval {
		return controller.Staffing{}, false
	}
	for _, n := range b.roster.nodes {
		switch id := n.ID.Node(); {
		case n.Lost && b.Alive(id):
			logger.Info("a node that was given up is back", "peer", id)
			return controller.Staffing{Find: id}, true
		case !n.Lost && b.options.RebuildAfter > 0 && now-s.heardAt[id] > b.options.RebuildAfter:
			logger.Warn("a node has been silent for too long; rebuilding its replicas on any others", "peer", id, "for", b.options.RebuildAfter)
			return controller.Staffing{Lose: id}, true
		}
	}
	seen := outlook{layout: b.metadata.Layout(), peersUp: b.PeersUp()}
	for _, placed := range b.metadata.Shards() {
		if b.isLed(placed.ID) {
			seen.led++
		}
	}
	if seen == s.idle && now-s.plannedAt < idleInterval {
		return controller.Staffing{}, false
	}
	moves := b.planMoves()
	if s.plannedAt, s.idle = now, (outlook{}); len(moves) == 0 {
		for _, n := range b.roster.nodes {
			// A reform of the controller seats its reformer, which the metadata does not show.
			if id := n.ID.Node(); n.Duty == controller.Leaving && !b.metadata.Hosts(id) && !b.controller.CountsOn(id) {
				logger.Info("a node has left the cluster", "peer", id)
				return controller.Staffing{Assign: &controller.Assignment{Node: id, Duty: controller.Removed}}, true
			}
		}
		s.idle = seen
	}
	return controller.Staffing{Moves: moves}, len(moves) > 0
}

func (b *Broker) planMoves() []controller.Move {
	return b.metadata.PlanMoves(controller.Weather{Alive: b.Alive, Full: b.host.Full, Led: b.isLed})
}

// Balanced reports whether no shard is moving or due to, as far as this node knows.
func (b *Broker) Balanced() bool {
	return !b.metadata.Council().Moving() && !slices.ContainsFunc(b.metadata.Shards(), controller.Shard.Moving) &&
		!slices.ContainsFunc(b.roster.nodes, func(n controller.Node) bool { return n.Duty == controller.Leaving }) &&
		(!b.Supports(peer.LevelMembership) || len(b.planMoves()) == 0)
}
