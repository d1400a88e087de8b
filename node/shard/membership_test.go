package shard

import (
	"reflect"
	"slices"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"
	"pgregory.net/rapid"

	"tercet/node/peer"
	"tercet/storage/codec"
)

func founders(nodes ...int32) (ids []peer.ID) {
	for _, node := range nodes {
		ids = append(ids, peer.NewID(node, 1))
	}
	return ids
}

func changeOf(kind pb.ConfChangeType, id peer.ID) *pb.ConfChange {
	return &pb.ConfChange{Type: &kind, NodeId: new(uint64(id))}
}

func TestMembershipFollowsTheModel(t *testing.T) {
	kinds := rapid.SampledFrom([]pb.ConfChangeType{pb.ConfChangeAddNode, pb.ConfChangeAddLearnerNode, pb.ConfChangeRemoveNode})
	rapid.Check(t, func(t *rapid.T) {
		seats := rapid.Permutation([]int32{1, 2, 3}).Draw(t, "seats")
		m, roles := newMembership(founders(seats...), founders(4)), map[peer.ID]pb.ConfChangeType{}
		for _, id := range m.voters {
			roles[id] = pb.ConfChangeAddNode
		}
		roles[m.learners[0]] = pb.ConfChangeAddLearnerNode
		for range rapid.IntRange(1, 20).Draw(t, "changes") {
			id := peer.NewID(rapid.Int32Range(1, 4).Draw(t, "node"), rapid.Uint32Range(1, 2).Draw(t, "incarnation"))
			before, encoded := m, versioned(m.encode)
			roles[id] = kinds.Draw(t, "kind")
			if err := m.apply(changeOf(roles[id], id)); err != nil || !slices.Equal(versioned(before.encode), encoded) {
				t.Fatal("a list that may be shared was changed")
			}
			m = decodeMembership(codec.NewReader(versioned(m.encode)[1:]))
			members := 0
			for id, role := range roles {
				votes, learns := role == pb.ConfChangeAddNode, role == pb.ConfChangeAddLearnerNode
				if slices.Contains(m.voters, id) != votes || slices.Contains(m.learners, id) != learns ||
					m.holdsPlace(id) != (votes || learns && id.Node() == 4) {
					t.Fatalf("after %v for %v, the members are %+v", role, id, m)
				}
				if votes || learns {
					members++
				}
			}
			bySeat := func(a, b int32) int {
				ranked := append(slices.Clip(seats), 4) // a voter with no seat comes last
				return slices.Index(ranked, a) - slices.Index(ranked, b)
			}
			if len(m.voters)+len(m.learners) != members || !slices.IsSortedFunc(nodesOf(m.voters), bySeat) {
				t.Fatalf("%+v repeats a member, or is out of order", m)
			}
		}
	})
}

func TestANewIncarnationStartsAsALearner(t *testing.T) {
	second, third := peer.NewID(2, 2), peer.NewID(2, 3)
	for name, test := range map[string]struct {
		learners []peer.ID
		current  peer.ID
		want     *pb.ConfChange
	}{
		"a voter":             {nil, peer.NewID(2, 1), nil},
		"an observer":         {founders(4), peer.NewID(4, 1), nil},
		"a wiped voter":       {nil, second, changeOf(pb.ConfChangeAddLearnerNode, second)},
		"a voter wiped twice": {[]peer.ID{second}, third, changeOf(pb.ConfChangeRemoveNode, second)},
		"a wiped observer":    {founders(4), peer.NewID(4, 2), changeOf(pb.ConfChangeRemoveNode, peer.NewID(4, 1))},
	} {
		r := &Replica{members: newMembership(founders(1, 2, 3), founders(4))}
		r.members.learners = test.learners
		if got := r.nextChange(test.current); !reflect.DeepEqual(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestWhoCanWinAnElection(t *testing.T) {
	at := func(node int32, lastTerm, lastIndex uint64, changes ...func(*standing)) standing {
		s := standing{id: peer.NewID(node, 1), lastTerm: lastTerm, lastIndex: lastIndex, voters: founders(1, 2, 3)}
		for _, change := range changes {
			change(&s)
		}
		return s
	}
	wiped := func(s *standing) { s.id = peer.NewID(s.id.Node(), 2) }
	fenced := func(s *standing) { s.fenced = true }
	reformed := func(s *standing) { s.epoch = 9 }
	alone := func(s *standing) { s.voters = []peer.ID{s.id} }
	for name, test := range map[string]struct {
		all     []standing
		winners []int32
	}{
		"equal logs":              {[]standing{at(1, 1, 5), at(2, 1, 5)}, []int32{1, 2}},
		"a term beats a length":   {[]standing{at(1, 1, 9), at(2, 2, 5)}, []int32{2}},
		"all but the shortest":    {[]standing{at(1, 1, 4), at(2, 1, 5), at(3, 1, 6)}, []int32{2, 3}},
		"a minority":              {[]standing{at(1, 1, 5)}, nil},
		"a wiped majority":        {[]standing{at(1, 1, 5), at(2, 0, 0, wiped), at(3, 0, 0, wiped)}, nil},
		"a long log with no seat": {[]standing{at(1, 1, 5), at(2, 1, 4), at(3, 1, 9, wiped)}, []int32{1}},
		"a fenced voter":          {[]standing{at(1, 1, 5), at(2, 1, 5, fenced)}, nil},
		"a fenced candidate":      {[]standing{at(1, 1, 5), at(2, 1, 5), at(3, 1, 9, fenced)}, []int32{1, 2}},
		"a reformer":              {[]standing{at(1, 1, 5), at(2, 1, 5), at(3, 1, 1, reformed, alone)}, []int32{3}},
		"votes of an old epoch":   {[]standing{at(1, 1, 5), at(2, 1, 5), at(3, 1, 9, reformed)}, nil},
	} {
		var winners []int32
		for _, s := range test.all {
			if s.canWin(test.all) {
				winners = append(winners, s.id.Node())
			}
		}
		if !slices.Equal(winners, test.winners) {
			t.Errorf("%s: %v can win, want %v", name, winners, test.winners)
		}
	}
}
