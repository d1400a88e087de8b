package controller

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"tercet/node/peer"
	"tercet/node/shard"
)

const (
	// MaxShards bounds the Raft groups, besides the controller.
	MaxShards = 1024

	// A shard's id is its position in the list, from 1, and above that the controller's last reform. So an
	// id that a reform has forgotten is not given to another shard.
	positionBits = 11

	maxDefaultReplication = 3
	maxControllerVoters   = 5
	// A class has [peer.Genesis.ShardsPerClass] shards for every so many nodes.
	nodesPerStride = 8
)

// A Shard is a Raft group that holds partitions. Its JSON form is stored.
type Shard struct {
	ID shard.ID `json:"id"`
	// Replicas has the ids with which the shard was founded. The shard itself swaps in later incarnations.
	Replicas []peer.ID `json:"replicas"`
	// Move is zero until the shard is first moved. Seats and Former are as in [shard.Placement].
	Move   uint64  `json:"move,omitempty"`
	Seats  []int32 `json:"seats,omitempty"`
	Former []int32 `json:"former,omitempty"`
	// Default marks a shard that was added to the default class as the cluster grew.
	Default bool `json:"default,omitempty"`
	// Assigned marks a shard that was made for one explicit list of nodes. The others form a class
	// for each replication factor.
	Assigned bool `json:"assigned,omitempty"`
	// Unclean marks a shard that goes on without a majority. Such shards form classes of their own.
	Unclean bool `json:"unclean,omitempty"`
}

// Moving reports whether the shard is yet to say that it is on its nodes.
func (s Shard) Moving() bool { return len(s.Former) > 0 }

// Involves reports whether the node should have a replica of the shard for now.
func (s Shard) Involves(node int32) bool {
	return slices.Contains(s.Nodes(), node) || slices.Contains(s.Former, node)
}

// MayBeRunning reports whether a replica that is made now may not be the shard's first on its node. A reform
// of the controller since the shard was made may have lost its moves.
func (m *Machine) MayBeRunning(s Shard, reform uint64) bool {
	return s.Move > 0 || m.counters.Nodes != nil && s.ID>>positionBits != shard.ID(reform<<positionBits)>>positionBits
}

// Nodes lists where the shard belongs, the preferred leader first. The caller must not change the list.
func (s Shard) Nodes() []int32 {
	if s.Seats != nil {
		return s.Seats
	}
	nodes := make([]int32, len(s.Replicas))
	for i, id := range s.Replicas {
		nodes[i] = id.Node()
	}
	return nodes
}

// Membership divides the founders into the controller's voters and learners. A fourth voter would
// survive no more failures than three.
func Membership(genesis *peer.Genesis) (voters, learners []peer.ID) {
	count := min(len(genesis.Members), maxControllerVoters)
	if count == 4 {
		count = 3
	}
	return genesis.Members[:count], genesis.Members[count:]
}

// Shards lists the shards by id. The caller must not change the list.
func (m *Machine) Shards() []Shard { return m.shards }

// Shard returns one of [Machine.Shards].
func (m *Machine) Shard(id shard.ID) Shard { return m.shards[Position(id)-1] }

// HasShard is false only for a shard that this replica has yet to hear of, or that a reform has forgotten.
func (m *Machine) HasShard(id shard.ID) bool {
	return Position(id) >= 1 && Position(id) <= len(m.shards) && m.Shard(id).ID == id
}

// Position is a shard's place in [Machine.Shards], from 1.
func Position(id shard.ID) int { return int(id % (1 << positionBits)) }

// Homes lists the shards that hold consumer groups: the first of the default class.
func (m *Machine) Homes() []Shard { return m.shards[:m.genesis.ShardsPerClass] }

// IsHome reports whether a shard is one of [Machine.Homes].
func IsHome(id shard.ID, genesis *peer.Genesis) bool {
	return id != shard.ControllerID && int(id) <= genesis.ShardsPerClass
}

// HomeOf returns a group's shard. Stored offsets depend on this hash.
func (m *Machine) HomeOf(group string) shard.ID {
	homes := m.Homes()
	return homes[xxhash.Sum64String(group)%uint64(len(homes))].ID
}

// DefaultReplication is the replication factor of a topic that asks for none. It follows the number of nodes.
func (m *Machine) DefaultReplication() int {
	return cmp.Or(m.counters.Replication, min(len(m.genesis.Members), maxDefaultReplication))
}

func (m *Machine) isDefault(s Shard) bool { return s.Default || IsHome(s.ID, m.genesis) }

// A layout is a draft of the list of shards, which gains those that a change needs.
type layout struct {
	*Machine
	shards []Shard
	// unclean is the kind of shard that the change needs.
	unclean bool
}

func (m *Machine) draft(unclean bool) *layout {
	return &layout{Machine: m, shards: slices.Clip(m.shards), unclean: unclean}
}

// class returns the shards that share out the partitions of one replication factor. Each starts
// at the next node, so replicas and preferred leaders are spread evenly.
func (l *layout) class(replication int) []shard.ID {
	var ids []shard.ID
	isDefault := !l.unclean && replication == l.DefaultReplication()
	for _, s := range l.shards {
		if l.isDefault(s) == isDefault && (isDefault || !s.Assigned && s.Unclean == l.unclean && len(s.Replicas) == replication) {
			ids = append(ids, s.ID)
		}
	}
	size := l.genesis.ShardsPerClass
	if l.counters.Nodes != nil && len(l.shards) < MaxShards/2 {
		size *= (len(l.serving()) + nodesPerStride - 1) / nodesPerStride
	}
	for first := len(ids); first < size; first++ {
		ids = append(ids, l.add(Shard{Replicas: l.deal(first, replication), Default: isDefault && first >= l.genesis.ShardsPerClass}))
	}
	return ids
}

// deal takes nodes in turn from the given one on, but first those of racks that it has none of, and last the lost.
func (l *layout) deal(first, replication int) (replicas []peer.ID) {
	nodes := l.serving()
	nodes = slices.Concat(nodes[first%len(nodes):], nodes[:first%len(nodes)])
	taken := map[string]int{}
	cost := func(n Node) int {
		if n.Lost {
			return len(nodes) + replication
		}
		return taken[n.rackOrOwn()]
	}
	for len(replicas) < replication && len(nodes) > 0 {
		next := slices.MinFunc(nodes, func(a, b Node) int { return cmp.Compare(cost(a), cost(b)) })
		taken[next.rackOrOwn()]++
		replicas, nodes = append(replicas, next.ID), slices.DeleteFunc(nodes, func(n Node) bool { return n == next })
	}
	return replicas
}

// assigned returns the shard that is on exactly these nodes, and prefers the first as its leader.
func (l *layout) assigned(nodes []int32, replication int) (shard.ID, error) {
	if len(nodes) != replication || replication == 0 {
		return 0, fmt.Errorf("%w: every partition needs the same number of replicas, and at least one",
			ErrInvalidAssignment)
	}
	var replicas []peer.ID
	for _, node := range nodes {
		n, known := l.Node(node)
		switch {
		case !known || n.Duty == Removed:
			return 0, fmt.Errorf("%w: the cluster has no node %d", ErrInvalidAssignment, node)
		case n.Duty != Serving:
			return 0, fmt.Errorf("%w: node %d is %s", ErrInvalidAssignment, node, n.Duty)
		case slices.Contains(replicas, n.ID):
			return 0, fmt.Errorf("%w: node %d is listed twice for one partition", ErrInvalidAssignment, node)
		}
		replicas = append(replicas, n.ID)
	}
	for _, s := range l.shards {
		if s.Assigned && s.Unclean == l.unclean && slices.Equal(s.Nodes(), nodes) {
			return s.ID, nil
		}
	}
	return l.add(Shard{Replicas: replicas, Assigned: true}), nil
}

func (l *layout) add(s Shard) shard.ID {
	s.ID, s.Unclean = shard.ID(l.counters.Reform<<positionBits)+shard.ID(len(l.shards)+1), l.unclean
	l.shards = append(l.shards, s)
	return s.ID
}
