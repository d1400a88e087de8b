package broker

import (
	"errors"
	"fmt"
	"slices"

	"tercet/node/controller"
	"tercet/node/peer"
)

// The refusals of [Broker.AssignDuty], besides the controller's. Each is definite.
var (
	ErrNodesFixed = errors.New("nodes cannot be added or removed until every node has been upgraded")
	ErrNoQuorum   = errors.New("that would put a quorum at risk")
)

// A Member is a node, and its share of the work, as this node knows them.
type Member struct {
	controller.Node
	Alive, Full bool
	// Voter is set if it has a seat in the controller. The rest counts the other shards.
	Voter             bool
	Replicas, Leaders int
	// Arriving and Leaving count the replicas that are moving to it, and away.
	Arriving, Leaving int
}

// Members lists the cluster's nodes, by id.
func (b *Broker) Members() []Member {
	members := make([]Member, len(b.roster.nodes))
	for i, n := range b.roster.nodes {
		id := n.ID.Node()
		m := Member{Node: n, Voter: b.metadata.Council().Involves(id), Full: b.host.Full(id)}
		var profile peer.Profile
		if profile, m.Alive = b.options.Mesh.ProfileOf(id); m.Alive {
			m.Address, m.Rack = profile.PeerAddress, profile.Rack // a lone node has not enlisted
		} else if m.Address == "" {
			m.Address = b.options.Mesh.Addresses[id]
		}
		for _, s := range b.metadata.Shards() {
			switch wanted, had := slices.Contains(s.Nodes(), id), slices.Contains(s.Former, id); {
			case wanted && s.Moving() && !had:
				m.Arriving++
			case wanted:
				m.Replicas++
			case had:
				m.Replicas++
				m.Leaving++
			}
			if b.host.Leader(s.ID).Node == id {
				m.Leaders++
			}
		}
		members[i] = m
	}
	return members
}

// AssignDuty drains a node, removes it, or has it serve again. It answers once that is decided, and the moves follow.
func (b *Broker) AssignDuty(a controller.Assignment, done func(error)) {
	if !b.Supports(peer.LevelMembership) {
		done(ErrNodesFixed)
		return
	}
	b.Refresh(func(err error) {
		if err == nil {
			err = b.metadata.CheckAssignment(a)
		}
		if err == nil && a.Duty != controller.Serving {
			err = b.checkCanSpare(a.Node)
		}
		if err != nil {
			done(err)
			return
		}
		b.staff(controller.Staffing{Assign: &a}, done)
	})
}

// checkCanSpare refuses to start moves that could not end.
func (b *Broker) checkCanSpare(node int32) error {
	if !b.metadata.Hosts(node) {
		return nil
	}
	for _, s := range b.metadata.Shards() {
		if s.Involves(node) && !b.isLed(s.ID) {
			return fmt.Errorf("%w: shard %d, on nodes %v, has no leader to move it; start its nodes first, "+
				"with empty directories if theirs are gone", ErrNoQuorum, s.ID, s.Nodes())
		}
	}
	var live int
	var down []int32
	for _, n := range b.roster.nodes {
		switch id := n.ID.Node(); {
		case id == node || n.Duty != controller.Serving:
		case b.Alive(id):
			live++
		default:
			down = append(down, id)
		}
	}
	if len(down) > 0 && live < b.metadata.DefaultReplication() {
		return fmt.Errorf("%w: nodes %v are down, and only %d others could take the replicas; start them, or add a node",
			ErrNoQuorum, down, live)
	}
	return nil
}
