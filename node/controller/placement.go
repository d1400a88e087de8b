package controller

import (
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
)

// A Shard is a Raft group that holds partitions. Its JSON form is stored.
type Shard struct {
	ID shard.ID `json:"id"`
	// Replicas starts with the preferred leader. These are the founders' ids, with which every replica
	// starts; the shard itself swaps in later incarnations.
	Replicas []peer.ID `json:"replicas"`
	// Assigned marks a shard that was made for one explicit list of nodes. The others form a class
	// for each replication factor.
	Assigned bool `json:"assigned,omitempty"`
	// Unclean marks a shard that goes on without a majority. Such shards form classes of their own.
	Unclean bool `json:"unclean,omitempty"`
}

// Nodes lists the replicas' node ids.
func (s Shard) Nodes() []int32 {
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

// Shards lists the shards by id. It only grows, and the caller must not change it.
func (m *Machine) Shards() []Shard { return m.shards }

// Shard returns one of [Machine.Shards].
func (m *Machine) Shard(id shard.ID) Shard { return m.shards[Position(id)-1] }

// HasShard is false only for a shard that this replica has yet to hear of, or that a reform has forgotten.
func (m *Machine) HasShard(id shard.ID) bool {
	return Position(id) >= 1 && Position(id) <= len(m.shards) && m.Shard(id).ID == id
}

// Position is a shard's place in [Machine.Shards], from 1.
func Position(id shard.ID) int { return int(id % (1 << positionBits)) }

// Homes lists the shards that hold consumer groups: the default class.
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

// DefaultReplication is the replication factor of a topic that asks for none.
func (m *Machine) DefaultReplication() int { return min(len(m.genesis.Members), maxDefaultReplication) }

// A layout is a draft of the list of shards, which gains those that a change needs.
type layout struct {
	genesis *peer.Genesis
	shards  []Shard
	reform  uint64
	// unclean is the kind of shard that the change needs.
	unclean bool
}

// class returns the shards that share out the partitions of one replication factor. Each starts
// at the next node, so replicas and preferred leaders are spread evenly.
func (l *layout) class(replication int) []shard.ID {
	var ids []shard.ID
	for _, s := range l.shards {
		if !s.Assigned && s.Unclean == l.unclean && len(s.Replicas) == replication {
			ids = append(ids, s.ID)
		}
	}
	members := l.genesis.Members
	for first := len(ids); first < l.genesis.ShardsPerClass; first++ {
		replicas := make([]peer.ID, replication)
		for i := range replicas {
			replicas[i] = members[(first+i)%len(members)]
		}
		ids = append(ids, l.add(Shard{Replicas: replicas}))
	}
	return ids
}

// assigned returns the shard that is on exactly these nodes, and prefers the first as its leader.
func (l *layout) assigned(nodes []int32, replication int) (shard.ID, error) {
	if len(nodes) != replication || replication == 0 {
		return 0, fmt.Errorf("%w: every partition needs the same number of replicas, and at least one",
			ErrInvalidAssignment)
	}
	var replicas []peer.ID
	for _, node := range nodes {
		at := slices.IndexFunc(l.genesis.Members, func(id peer.ID) bool { return id.Node() == node })
		if at < 0 {
			return 0, fmt.Errorf("%w: the cluster has no node %d", ErrInvalidAssignment, node)
		}
		if slices.Contains(replicas, l.genesis.Members[at]) {
			return 0, fmt.Errorf("%w: node %d is listed twice for one partition", ErrInvalidAssignment, node)
		}
		replicas = append(replicas, l.genesis.Members[at])
	}
	for _, s := range l.shards {
		if s.Assigned && s.Unclean == l.unclean && slices.Equal(s.Replicas, replicas) {
			return s.ID, nil
		}
	}
	return l.add(Shard{Replicas: replicas, Assigned: true}), nil
}

func (l *layout) add(s Shard) shard.ID {
	s.ID, s.Unclean = shard.ID(l.reform<<positionBits)+shard.ID(len(l.shards)+1), l.unclean
	l.shards = append(l.shards, s)
	return s.ID
}
