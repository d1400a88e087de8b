package controller

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"tercet/node/peer"
	"tercet/node/shard"
)

// The reasons for which a change of nodes is refused. Each is definite.
var (
	ErrUnknownNode = errors.New("the cluster has no such node")
	ErrRemoved     = errors.New("this node has been removed from the cluster")
	ErrTooFewNodes = errors.New("too few nodes would be left")
	// ErrOvertaken refuses a change that was planned from an earlier state.
	ErrOvertaken = errors.New("the cluster has changed meanwhile")
)

// maxNodeTextBytes bounds an address and a rack together.
const maxNodeTextBytes = 1024

// A Duty is what an operator wants of a node. It is stored.
type Duty string

// The duties.
const (
	Serving Duty = ""
	// Draining keeps a node in the cluster, with no replica but the controller's.
	Draining Duty = "draining"
	// Leaving is Draining, and then Removed.
	Leaving Duty = "leaving"
	Removed Duty = "removed"
)

// A Node is a member of the cluster, or was. Its JSON form is stored.
type Node struct {
	ID peer.ID `json:"id"`
	// Address is empty until the node has enlisted.
	Address string `json:"address,omitempty"`
	Rack    string `json:"rack,omitempty"`
	Duty    Duty   `json:"duty,omitempty"`
	// Lost marks a node that has been silent for so long that its replicas are rebuilt elsewhere.
	Lost bool `json:"lost,omitempty"`
}

func (n Node) usable() bool { return n.Duty == Serving && !n.Lost }

// A Staffing is one change to the nodes, or to where shards are, so exactly one field is set. Its JSON form is stored.
type Staffing struct {
	Enlist *Enlistment `json:"enlist,omitempty"`
	Assign *Assignment `json:"assign,omitempty"`
	// Lose and Find set and clear [Node.Lost].
	Lose   int32   `json:"lose,omitempty"`
	Find   int32   `json:"find,omitempty"`
	Moves  []Move  `json:"moves,omitempty"`
	Settle *Settle `json:"settle,omitempty"`
}

// An Enlistment adds a node, or says what has changed about it. Its JSON form is stored.
type Enlistment struct {
	ID      peer.ID `json:"id"`
	Address string  `json:"address"`
	Rack    string  `json:"rack,omitempty"`
	// Empty is set by a node that has none of the cluster's data. Only such a one may take a removed node's id.
	Empty bool `json:"empty,omitempty"`
}

// An Assignment gives a node a duty.
type Assignment struct {
	Node int32 `json:"node"`
	Duty Duty  `json:"duty,omitempty"`
	// Shrink lets shards of the default class end up with fewer replicas.
	Shrink bool `json:"shrink,omitempty"`
}

// roster includes the removed. It is the founders until a change is stored.
func (m *Machine) roster() []Node {
	if m.counters.Nodes != nil {
		return m.counters.Nodes
	}
	return m.founders
}

// Nodes lists the cluster's nodes, by id.
func (m *Machine) Nodes() []Node { return m.nodesThat(func(n Node) bool { return n.Duty != Removed }) }

// NodeCount is the length of [Machine.Nodes].
func (m *Machine) NodeCount() (count int) {
	for _, n := range m.roster() {
		if n.Duty != Removed {
			count++
		}
	}
	return count
}

func (m *Machine) nodesThat(match func(Node) bool) []Node {
	return slices.DeleteFunc(slices.Clone(m.roster()), func(n Node) bool { return !match(n) })
}

// serving includes the lost, which may return.
func (m *Machine) serving() []Node {
	return m.nodesThat(func(n Node) bool { return n.Duty == Serving })
}

// Node finds one that is, or was, in the cluster.
func (m *Machine) Node(id int32) (_ Node, known bool) {
	if at, found := m.findNode(id); found {
		return m.roster()[at], true
	}
	return Node{}, false
}

func (m *Machine) findNode(id int32) (at int, found bool) {
	return slices.BinarySearchFunc(m.roster(), id, func(n Node, id int32) int { return cmp.Compare(n.ID.Node(), id) })
}

// NodeIDs lists the ids of some nodes.
func NodeIDs(nodes []Node) []int32 {
	ids := make([]int32, len(nodes))
	for i, n := range nodes {
		ids[i] = n.ID.Node()
	}
	return ids
}

func (m *Machine) putNode(n Node) {
	before, nodes := m.NodeCount(), slices.Clone(m.roster())
	if at, found := m.findNode(n.ID.Node()); found {
		nodes[at] = n
	} else {
		nodes = slices.Insert(nodes, at, n)
	}
	if m.counters.Nodes = nodes; m.NodeCount() != before {
		m.move(m.Council(), m.Council().Nodes()) // its observers have changed
	}
}

// CheckEnlistment says why it would be refused, and whether it would change anything.
func (m *Machine) CheckEnlistment(e Enlistment) (changes bool, _ error) {
	switch n, known := m.Node(e.ID.Node()); {
	case e.ID.Node() < 1 || e.ID.Node() > math.MaxUint16 || e.Address == "" || len(e.Address)+len(e.Rack) > maxNodeTextBytes:
		return false, errMalformed
	case n.Duty == Removed && (!e.Empty || e.ID == n.ID):
		return false, ErrRemoved
	case known && n.Duty != Removed:
		return n.ID != e.ID || n.Address != e.Address || n.Rack != e.Rack, nil
	case m.NodeCount() >= peer.MaxNodes:
		return false, fmt.Errorf("%w: it has %d nodes", ErrLimit, peer.MaxNodes)
	}
	return true, nil
}

// CheckAssignment says why it would be refused.
func (m *Machine) CheckAssignment(a Assignment) error {
	n, known := m.Node(a.Node)
	left := len(m.serving()) - 1
	switch {
	case !known || n.Duty == Removed:
		return fmt.Errorf("%w: %d", ErrUnknownNode, a.Node)
	case a.Duty == Removed && (n.Duty != Leaving || m.Hosts(a.Node)):
		return ErrOvertaken
	case !slices.Contains([]Duty{Serving, Draining, Leaving, Removed}, a.Duty):
		return errMalformed
	case a.Duty == Serving || n.Duty != Serving:
		return nil
	case left == 0:
		return fmt.Errorf("%w: node %d is the last that serves", ErrTooFewNodes, a.Node)
	case left < maxDefaultReplication && !a.Shrink:
		return fmt.Errorf("%w: %d, and data is kept on %d; add a node first, or give --shrink to keep fewer replicas",
			ErrTooFewNodes, left, left+1)
	}
	for _, topic := range m.Topics() {
		if need := m.fixedReplication(topic.Partitions); need > left {
			return fmt.Errorf("%w: %d, and topic %s has %d replicas; add a node first", ErrTooFewNodes, left, topic.Name, need)
		}
	}
	for _, q := range m.Queues() {
		if need := m.fixedReplication(q.Partitions); need > left {
			return fmt.Errorf("%w: %d, and queue %q has %d replicas; add a node first", ErrTooFewNodes, left, q.Name.Name, need)
		}
	}
	return nil
}

// fixedReplication is the most replicas that any of the partitions has asked for.
func (m *Machine) fixedReplication(partitions []Partition) (most int) {
	for _, p := range partitions {
		if s := m.Shard(p.Shard); !m.isDefault(s) {
			most = max(most, len(s.Replicas))
		}
	}
	return most
}

// Hosts reports whether the node has a seat in some shard, or may still have.
func (m *Machine) Hosts(node int32) bool {
	return m.Council().Involves(node) || slices.ContainsFunc(m.shards, func(s Shard) bool { return s.Involves(node) })
}

func (m *Machine) staff(at *shard.Applying, s *Staffing) error {
	switch {
	case s.Enlist != nil:
		changes, err := m.CheckEnlistment(*s.Enlist)
		if changes {
			n, _ := m.Node(s.Enlist.ID.Node())
			if n.ID, n.Address, n.Rack = s.Enlist.ID, s.Enlist.Address, s.Enlist.Rack; n.Duty == Removed {
				n.Duty, n.Lost = Serving, false
			}
			m.putNode(n)
		}
		return err
	case s.Assign != nil:
		return m.assign(at, *s.Assign)
	case s.Lose != 0 || s.Find != 0:
		n, known := m.Node(cmp.Or(s.Lose, s.Find))
		if n.Lost = s.Lose != 0; !known {
			return ErrUnknownNode
		}
		m.putNode(n)
		return nil
	case s.Settle != nil:
		return m.settle(at, *s.Settle)
	}
	return m.startMoves(at, s.Moves)
}

func (m *Machine) assign(at *shard.Applying, a Assignment) error {
	if err := m.CheckAssignment(a); err != nil {
		return err
	}
	n, _ := m.Node(a.Node)
	if n.Duty = a.Duty; a.Duty == Removed {
		if m.anyOutboxFull(at) {
			return shard.ErrOverloaded
		}
		isOwn := func(life Life) bool { return life.Node == a.Node }
		m.deleteQueues(at, m.ownedBy(isOwn))
		m.counters.Lives = slices.DeleteFunc(slices.Clone(m.counters.Lives), isOwn)
		n.Address, n.Rack = "", ""
	}
	m.putNode(n)
	return nil
}
