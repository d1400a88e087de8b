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

// apply replaces the lists, which may be shared.
func (m *membership) apply(change *pb.ConfChange) {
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
		slices.SortStableFunc(m.voters, func(a, b peer.ID) int {
			return cmp.Compare(slices.Index(m.seats, a.Node()), slices.Index(m.seats, b.Node()))
		})
	default:
	}
}

// nextChange is the next step in giving a node's place to its current incarnation, or nil.
//
// The old voter goes before the new one comes. It will never answer again, so dropping it can only
// shrink the quorum, and no joint configuration is needed.
func (r *Replica) nextChange(current peer.ID) *pb.ConfChange {
	m := r.members
	change := func(kind pb.ConfChangeType, id peer.ID) *pb.ConfChange {
		return &pb.ConfChange{Type: &kind, NodeId: new(uint64(id))}
	}
	isOutdated := func(id peer.ID) bool { return id.Node() == current.Node() && id != current }
	if at := slices.IndexFunc(m.learners, isOutdated); at >= 0 {
		return change(pb.ConfChangeRemoveNode, m.learners[at])
	}
	switch {
	case m.holdsPlace(current):
		return nil
	case !slices.Contains(m.learners, current):
		return change(pb.ConfChangeAddLearnerNode, current)
	case !r.keepsUp(current):
		return nil
	}
	if at := slices.IndexFunc(m.voters, isOutdated); at >= 0 {
		return change(pb.ConfChangeRemoveNode, m.voters[at])
	}
	return change(pb.ConfChangeAddNode, current)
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
	for _, nodes := range [][]int32{r.members.seats, r.members.observers} {
		for _, node := range nodes {
			current := h.mesh.IDOf(node)
			if current == 0 {
				continue
			}
			if change := r.nextChange(current); change != nil {
				o.nextChangeTick = h.ticks + changeRetryTicks
				_ = r.raft.ProposeConfChange(change) // dropped during a hand-over
				r.touch()
				return
			}
		}
	}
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
	if change.GetType() == pb.ConfChangeAddNode {
		r.host.Probe.Mark(probe.IncarnationSwappedIn)
		r.host.Logger.Info("a replica has rejoined its shard", "shard", r.id, "replica", peer.ID(change.GetNodeId()))
	}
}

func (m membership) encode(w *codec.Writer) {
	w.Uint(m.epoch)
	w.Uint(uint64(m.leastVoters))
	encodeNumbers(w, m.seats)
	encodeNumbers(w, m.observers)
	encodeNumbers(w, m.voters)
	encodeNumbers(w, m.learners)
}

func decodeMembership(r *codec.Reader) membership {
	return membership{
		epoch: r.Uint(), leastVoters: int(r.Uint()),
		seats: decodeNumbers[int32](r), observers: decodeNumbers[int32](r),
		voters: decodeNumbers[peer.ID](r), learners: decodeNumbers[peer.ID](r),
	}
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
