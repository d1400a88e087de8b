package controller

import (
	"cmp"
	"errors"
	"maps"
	"slices"
)

// ErrStaleArrival refuses an [Arrival] that names the wrong life to replace.
var ErrStaleArrival = errors.New("another run of the node has arrived since")

// A Life is one run of one node. Its JSON form is stored.
type Life struct {
	Node int32 `json:"node"`
	// Number is drawn at random when the node starts.
	Number uint64 `json:"number"`
}

// An Owner is one connection.
type Owner struct {
	Life
	Connection uint64 `json:"connection"`
}

// An Arrival starts a life, and deletes the queues that the node's earlier ones owned.
type Arrival struct {
	Life
	// Replaces is what [Machine.LastLife] gave. Lives have no order, so only this keeps an arrival that was delayed
	// from ending a later life. A node that is refused for it looks again.
	Replaces uint64 `json:"replaces,omitempty"`
	// Peers is the lives that the node found running. If none of them has arrived, the whole cluster has been
	// down, and what is not durable goes too.
	Peers []Life `json:"peers,omitempty"`
}

// Lives lists the last to arrive of each node's, by node. The caller must not change it.
func (m *Machine) Lives() []Life { return m.counters.Lives }

// LastLife is the number of the node's last life to arrive, or zero.
func (m *Machine) LastLife(node int32) uint64 {
	for _, life := range m.counters.Lives {
		if life.Node == node {
			return life.Number
		}
	}
	return 0
}

// OwningLives lists those that have queues.
func (m *Machine) OwningLives() (lives []Life) {
	for _, owner := range m.owners() {
		lives = append(lives, owner.Life)
	}
	return slices.Compact(lives)
}

func (m *Machine) owners() []Owner {
	return slices.SortedFunc(maps.Keys(m.queues.byOwner), func(a, b Owner) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Number, b.Number), cmp.Compare(a.Connection, b.Connection))
	})
}

func (m *Machine) ownedBy(matches func(Life) bool) (queues []*Queue) {
	for _, owner := range m.owners() {
		if matches(owner.Life) {
			queues = append(queues, m.queues.list(m.queues.byOwner[owner])...)
		}
	}
	return queues
}

// arrive returns the queues to delete.
func (m *Machine) arrive(a *Arrival) ([]*Queue, error) {
	lives := m.counters.Lives
	if slices.Contains(lives, a.Life) {
		return nil, nil
	}
	if a.Replaces != m.LastLife(a.Node) {
		return nil, ErrStaleArrival
	}
	doomed := m.ownedBy(func(life Life) bool { return life.Node == a.Node && life != a.Life })
	if !slices.ContainsFunc(a.Peers, func(peer Life) bool { return slices.Contains(lives, peer) }) {
		doomed = append(doomed, slices.DeleteFunc(m.Queues(), func(q *Queue) bool { return q.Durable || q.Owner != nil })...)
		for _, x := range m.exchanges.Exchanges() {
			if !x.Durable {
				_ = m.exchanges.Delete(x.Name, false) // it fails only with a condition
			}
		}
	}
	lives = append(slices.DeleteFunc(slices.Clone(lives), func(life Life) bool { return life.Node == a.Node }), a.Life)
	slices.SortFunc(lives, func(a, b Life) int { return cmp.Compare(a.Node, b.Node) })
	m.counters.Lives = lives
	return doomed, nil
}
