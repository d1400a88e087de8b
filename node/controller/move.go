package controller

import (
	"maps"
	"slices"

	"tercet/node/shard"
)

// A Move gives a shard other nodes, or another order of them. Its JSON form is stored.
type Move struct {
	Shard shard.ID `json:"shard"`
	// After is the shard's last move, as the planner saw it.
	After uint64  `json:"after,omitempty"`
	To    []int32 `json:"to"`
}

// A Settle is a shard's report that it has finished a move. Its JSON form is stored.
type Settle struct {
	Shard shard.ID `json:"shard"`
	Move  uint64   `json:"move"`
	Seats []int32  `json:"seats"`
}

// Council is where the controller's own voters are. Every other node observes it.
func (m *Machine) Council() Shard {
	if m.counters.Council != nil {
		return *m.counters.Council
	}
	voters, _ := Membership(m.genesis)
	return Shard{ID: shard.ControllerID, Replicas: voters}
}

// AnyShard is [Machine.Shard], or [Machine.Council].
func (m *Machine) AnyShard(id shard.ID) (_ Shard, known bool) {
	switch {
	case id == shard.ControllerID:
		return m.Council(), true
	case m.HasShard(id):
		return m.Shard(id), true
	}
	return Shard{}, false
}

// Placement is a shard as its replicas see it.
func (m *Machine) Placement(id shard.ID) (_ shard.Placement, known bool) {
	s, known := m.AnyShard(id)
	p := shard.Placement{Move: s.Move, Seats: s.Nodes(), Former: s.Former}
	if id == shard.ControllerID {
		p.Observers = NodeIDs(m.Nodes())
	}
	return p, known
}

// Layout rises whenever a node or a shard is added or changed. It is not replicated state.
func (m *Machine) Layout() int { return m.staffings + len(m.shards) }

func (m *Machine) putShard(s Shard) {
	if s.ID == shard.ControllerID {
		m.counters.Council = &s
		return
	}
	m.shards = slices.Clone(m.shards)
	m.shards[Position(s.ID)-1], m.movedShards[Position(s.ID)] = s, struct{}{}
}

// move numbers each move above all that a reform may have lost.
func (m *Machine) move(s Shard, to []int32) {
	former := slices.Concat(s.Former, s.Nodes())
	slices.Sort(former)
	s.Move, s.Seats, s.Former = max(s.Move, m.counters.Reform<<idsPerReformBits)+1, to, slices.Compact(former)
	m.putShard(s)
}

// startMoves starts all of them or none.
func (m *Machine) startMoves(at *shard.Applying, moves []Move) error {
	for _, move := range moves {
		s, known := m.AnyShard(move.Shard)
		if len(move.To) == 0 || len(slices.Compact(slices.Sorted(slices.Values(move.To)))) < len(move.To) {
			return errMalformed
		}
		if !known || s.Move != move.After || slices.ContainsFunc(move.To, func(id int32) bool {
			n, known := m.Node(id)
			return !s.Involves(id) && (!known || n.Duty != Serving)
		}) {
			return ErrOvertaken
		}
	}
	for _, move := range moves {
		s, _ := m.AnyShard(move.Shard)
		m.move(s, move.To)
	}
	m.followDefault(at)
	return nil
}

// settle also takes a move that it has no record of, which a reform must have lost.
func (m *Machine) settle(at *shard.Applying, report Settle) error {
	s, known := m.AnyShard(report.Shard)
	if !known || len(report.Seats) == 0 || report.Move < s.Move || report.Move == s.Move && !slices.Equal(report.Seats, s.Nodes()) {
		return ErrOvertaken
	}
	s.Move, s.Seats, s.Former = report.Move, report.Seats, nil
	m.putShard(s)
	m.followDefault(at)
	return nil
}

// followDefault gives the topics of the default class the number of replicas that all of its shards have, and will keep.
func (m *Machine) followDefault(at *shard.Applying) {
	replication := maxDefaultReplication
	for _, s := range m.shards {
		if m.isDefault(s) {
			if replication = min(replication, len(s.Nodes())); s.Moving() {
				replication = min(replication, m.DefaultReplication())
			}
		}
	}
	if replication == m.DefaultReplication() {
		return
	}
	m.counters.Replication = replication
	m.offsetsTopic = newOffsetsTopic(m.Homes(), replication)
	for _, name := range slices.Sorted(maps.Keys(m.topics)) {
		if topic := *m.topics[name]; m.isDefault(m.Shard(topic.Partitions[0].Shard)) {
			topic.ReplicationFactor = replication
			m.put(&topic)
			m.unsavedTopics[name] = struct{}{}
			m.journal.add(at.Index, name)
		}
	}
}
