package shard

import (
	"cmp"
	"fmt"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"

	"tercet/node/peer"
	"tercet/storage/codec"
	"tercet/transport/probe"
)

// A change of members that Raft dropped is proposed again after this long.
const changeRetryTicks = 10

// A membership says which nodes a group belongs on, and which of their incarnations are in it. It
// is replicated state.
type membership struct {
	// epoch is zero until the group is first reformed, and rises each time.
	epoch uint64
	// seats are the nodes that should vote, the preferred leader first. observers should only learn.
	seats, observers []int32
	// voters is in the order of seats.
	voters, learners []peer.ID
	// leastVoters keeps a reformed group from serving until enough replicas have rejoined.
	leastVoters int
	// move is that of the last [Placement] that it has begun to follow.
	move uint64
}

// blank reports whether the replica has joined a shard that was already running, and waits for a snapshot of at least
// its move. Until then it takes no part in Raft: this incarnation may have had a replica before, whose votes and
// entries are forgotten.
func (m membership) blank() bool { return len(m.seats) == 0 }

// nodes lists all that have a part in the group, or should.
func (m membership) nodes() []int32 {
	return union(m.seats, m.observers, nodesOf(m.voters), nodesOf(m.learners))
}

// union keeps the order of first appearance.
func union(lists ...[]int32) (all []int32) {
	for _, node := range slices.Concat(lists...) {
		if !slices.Contains(all, node) {
			all = append(all, node)
		}
	}
	return all
}

func except(nodes, excluded []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(nodes), func(node int32) bool { return slices.Contains(excluded, node) })
}

func newMembership(voters, learners []peer.ID) membership {
	return membership{seats: nodesOf(voters), observers: nodesOf(learners), voters: voters, learners: learners}
}

func nodesOf(ids []peer.ID) (nodes []int32) {
	for _, id := range ids {
		nodes = append(nodes, id.Node())
	}
	return nodes
}

func (m membership) confState() *pb.ConfState {
	state := new(pb.ConfState)
	for _, id := range m.voters {
		state.Voters = append(state.Voters, uint64(id))
	}
	for _, id := range m.learners {
		state.Learners = append(state.Learners, uint64(id))
	}
	return pb.EnsureConfState(state)
}

// holdsPlace reports whether the incarnation is what its node should be: a voter, or a learner.
func (m membership) holdsPlace(id peer.ID) bool {
	return slices.Contains(m.voters, id) || slices.Contains(m.learners, id) && slices.Contains(m.observers, id.Node())
}

// seating is the change that gives the group other seats and observers. Raft ignores it, since it names no member.
//
//	version | move | seats | observers
func seating(move uint64, seats, observers []int32) *pb.ConfChange {
	return &pb.ConfChange{Type: pb.ConfChangeUpdateNode.Enum(), Context: versioned(func(w *codec.Writer) {
		w.Uint(move)
		encodeNumbers(w, seats)
		encodeNumbers(w, observers)
	})}
}

// apply replaces the lists, which may be shared.
func (m *membership) apply(change *pb.ConfChange) error {
	id := peer.ID(change.GetNodeId())
	without := func(ids []peer.ID) []peer.ID {
		return slices.DeleteFunc(slices.Clone(ids), func(other peer.ID) bool { return other == id })
	}
	m.voters, m.learners = without(m.voters), without(m.learners)
	switch change.GetType() {
	case pb.ConfChangeAddLearnerNode:
		m.learners = append(m.learners, id)
	case pb.ConfChangeAddNode:
		m.voters = append(m.voters, id)
	case pb.ConfChangeUpdateNode:
		r := codec.NewReader(change.Context)
		r.Version(formatVersion)
		m.move, m.seats, m.observers = r.Uint(), decodeNumbers[int32](r), decodeNumbers[int32](r)
		if m.leastVoters = min(m.leastVoters, len(m.seats)/2+1); r.Finish() != nil || m.blank() {
			return fmt.Errorf("a change of seats: %w", codec.ErrMalformed)
		}
	default:
	}
	// A voter that has lost its seat comes last.
	rank := func(id peer.ID) uint { return uint(slices.Index(m.seats, id.Node())) }
	slices.SortStableFunc(m.voters, func(a, b peer.ID) int { return cmp.Compare(rank(a), rank(b)) })
	return nil
}

// foreseen is the membership once all of the log is applied.
func (r *Replica) foreseen() membership {
	members := r.members
	for _, s := range r.unapplied() {
		if s.isChange {
			if change, err := decodeChange(s.entry); err == nil {
				_ = members.apply(change) // applying it will report that
			}
		}
	}
	return members
}

// inferCommit restores what a crash may have cut off the log. Raft is safe only while a replica is at most one change
// of members behind its log, and a leader proposes one only when the last is committed.
func (r *Replica) inferCommit() {
	var previous uint64
	for _, s := range r.unapplied() {
		if s.isChange {
			r.commit, previous = max(r.commit, previous), s.entry.GetIndex()
		}
	}
}

func memberChange(kind pb.ConfChangeType, id peer.ID) *pb.ConfChange {
	return &pb.ConfChange{Type: &kind, NodeId: new(uint64(id))}
}

// nextChange is the next step in giving a node's place to its current incarnation, or nil.
//
// The old voter goes before the new one comes. It will never answer again, so dropping it can only
// shrink the quorum, and no joint configuration is needed.
func (r *Replica) nextChange(current peer.ID) *pb.ConfChange {
	m := r.members
	isOutdated := func(id peer.ID) bool { return id.Node() == current.Node() && id != current }
	if at := slices.IndexFunc(m.learners, isOutdated); at >= 0 {
		return memberChange(pb.ConfChangeRemoveNode, m.learners[at])
	}
	switch {
	case m.holdsPlace(current):
		return nil
	case !slices.Contains(m.learners, current):
		return memberChange(pb.ConfChangeAddLearnerNode, current)
	case !r.keepsUp(current):
		return nil
	}
	if at := slices.IndexFunc(m.voters, isOutdated); at >= 0 {
		return memberChange(pb.ConfChangeRemoveNode, m.voters[at])
	}
	return memberChange(pb.ConfChangeAddNode, current)
}

// keepsUp reports whether a learner holds what was committed a moment ago.
func (r *Replica) keepsUp(learner peer.ID) (keepsUp bool) {
	r.raft.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		if peer.ID(id) == learner {
			keepsUp = progress.Match > 0 && progress.Match >= r.office.recentCommit
		}
	})
	return keepsUp && r.inSync(learner)
}

// mendMembers proposes one change at a time. Raft refuses another until that one is applied.
func (r *Replica) mendMembers() {
	h, o := r.host, r.office
	if !r.established() || h.ticks < o.nextChangeTick {
		return
	}
	change := r.nextMend()
	if change == nil {
		change = r.nextSeating()
	}
	if change != nil {
		o.nextChangeTick, o.roll = h.ticks+changeRetryTicks, nil
		_ = r.raft.ProposeConfChange(change) // dropped during a hand-over
		r.touch()
	}
}

// nextMend brings Raft's members closer to the seats and observers.
func (r *Replica) nextMend() *pb.ConfChange {
	m := r.members
	for _, nodes := range [][]int32{m.seats, m.observers} {
		for _, node := range nodes {
			if current := r.host.mesh.IDOf(node); current != 0 {
				if change := r.nextChange(current); change != nil {
					return change
				}
			}
		}
	}
	for _, id := range m.learners {
		if !slices.Contains(m.seats, id.Node()) && !slices.Contains(m.observers, id.Node()) {
			return memberChange(pb.ConfChangeRemoveNode, id)
		}
	}
	for _, id := range m.voters {
		switch {
		case slices.Contains(m.seats, id.Node()) || !r.canSpare(id):
		case id == r.host.self:
			r.yield()
		default:
			return memberChange(pb.ConfChangeAddLearnerNode, id)
		}
	}
	return nil
}

// canSpare reports whether the other voters have a majority among themselves that is in sync.
func (r *Replica) canSpare(voter peer.ID) bool {
	others := slices.DeleteFunc(slices.Clone(r.members.voters), func(id peer.ID) bool { return id == voter })
	needed := max(len(others)/2+1, r.members.leastVoters)
	return len(slices.DeleteFunc(others, func(id peer.ID) bool { return !r.inSync(id) })) >= needed
}

func decodeChange(entry *pb.Entry) (*pb.ConfChange, error) {
	change := new(pb.ConfChange)
	if err := proto.Unmarshal(entry.Data, change); err != nil {
		return nil, fmt.Errorf("a change of members: %w", err)
	}
	return change, nil
}

// changed tells Raft of a change that has been applied.
func (r *Replica) changed(change *pb.ConfChange) {
	r.raft.ApplyConfChange(change)
	if r.office == nil {
		return
	}
	r.office.nextChangeTick = 0
	r.office.roll = nil
	for _, id := range slices.Clone(r.office.followers.keys) {
		if !slices.Contains(r.members.voters, id) && !slices.Contains(r.members.learners, id) {
			r.office.followers.remove(id)
		}
	}
	if change.GetType() == pb.ConfChangeAddNode {
		r.host.Probe.Mark(probe.IncarnationSwappedIn)
		r.host.Logger.Info("a replica has joined its shard", "shard", r.id, "replica", peer.ID(change.GetNodeId()))
	}
}

// movedFlag is added to leastVoters when a move follows. A shard that has never moved keeps the older form.
const movedFlag = 1 << 16

func (m membership) encode(w *codec.Writer) {
	w.Uint(m.epoch)
	if m.move == 0 {
		w.Uint(uint64(m.leastVoters))
	} else {
		w.Uint(uint64(m.leastVoters + movedFlag))
		w.Uint(m.move)
	}
	encodeNumbers(w, m.seats)
	encodeNumbers(w, m.observers)
	encodeNumbers(w, m.voters)
	encodeNumbers(w, m.learners)
}

func decodeMembership(r *codec.Reader) membership {
	m := membership{epoch: r.Uint(), leastVoters: int(r.Uint())}
	if m.leastVoters >= movedFlag {
		m.leastVoters, m.move = m.leastVoters-movedFlag, r.Uint()
	}
	m.seats, m.observers = decodeNumbers[int32](r), decodeNumbers[int32](r)
	m.voters, m.learners = decodeNumbers[peer.ID](r), decodeNumbers[peer.ID](r)
	return m
}

func encodeNumbers[N int32 | ID | peer.ID](w *codec.Writer, numbers []N) {
	w.Count(len(numbers))
	for _, n := range numbers {
		w.Uint(uint64(n))
	}
}

func decodeNumbers[N int32 | ID | peer.ID](r *codec.Reader) (numbers []N) {
	for range r.Count() {
		numbers = append(numbers, N(r.Uint()))
	}
	return numbers
}
