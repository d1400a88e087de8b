package shard

import (
	pb "go.etcd.io/raft/v3/raftpb"

	"tercet/node/peer"
	"tercet/storage/codec"
)

// A membership lists a group's replicas. The first voter is the preferred leader.
type membership struct {
	voters, learners []peer.ID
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

func (m membership) encode(w *codec.Writer) {
	for _, ids := range [][]peer.ID{m.voters, m.learners} {
		w.Count(len(ids))
		for _, id := range ids {
			w.Uint(uint64(id))
		}
	}
}

func decodeMembership(r *codec.Reader) (m membership) {
	for _, ids := range []*[]peer.ID{&m.voters, &m.learners} {
		for range r.Count() {
			*ids = append(*ids, peer.ID(r.Uint()))
		}
	}
	return m
}
