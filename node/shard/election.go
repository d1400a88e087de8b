package shard

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"

	"tercet/node/peer"
)

// FailoverPatience is how long a request for a leader is kept up. It outlasts an election.
const FailoverPatience = 2500 * time.Millisecond

const (
	// A follower refuses to vote until its leader has been silent for this long.
	leaseTicks = 7
	// An election that brings no leader is repeated after about this long. The wait doubles with
	// each term that fails, because a slow disk makes every vote slow.
	retryTicks        = 3
	maxRetryDoublings = 4
	// A leader that hears from no majority for this long steps down.
	quorumCheckTicks = 10

	// When the leader is known to be gone, voters stand in turn, so that they do not split the vote.
	firstCandidateDelay = 5 * time.Millisecond
	nextCandidateDelay  = 50 * time.Millisecond
	// They go round again, since the only one that can win may stand before the others have noticed.
	hurriedRounds = 3
)

// An electionTimer stands in for Raft's own, which draws from a global random source. Only
// leaders get Raft's Tick. It counts ticks and not time, so a node that was paused does not wake
// to depose a healthy leader.
type electionTimer struct {
	idle, deadline int
	// fruitlessTerms counts the terms begun since a leader was last known.
	fruitlessTerms int
	// hurryingFor is the term that an early election is planned to begin, or zero.
	hurryingFor uint64
}

func (e *electionTimer) heardLeader() { e.idle = 0 }

func (r *Replica) rearmElection() {
	e := &r.election
	wait := leaseTicks
	if r.leader == 0 {
		wait = retryTicks << min(max(e.fruitlessTerms-1, 0), maxRetryDoublings)
	}
	e.idle, e.deadline = 0, wait+r.host.Loop.Rand().IntN(wait*2/3+1)
}

func (r *Replica) tickElection() {
	e := &r.election
	e.idle++
	if e.idle == leaseTicks {
		r.forgetLeader()
	}
	if e.idle >= e.deadline {
		r.campaign()
	}
}

func (r *Replica) forgetLeader() {
	_ = r.raft.ForgetLeader() // never fails
	// Clients then wait for the election, and are not sent back to the silent node.
	r.host.forgetLeader(r.leader.Node(), r.id)
	r.leader = 0
	r.touch()
}

func (r *Replica) campaign() {
	if slices.Contains(r.members.voters, r.host.self) && !r.fenced() && !r.host.stalled && !r.dropped {
		_ = r.raft.Campaign() // never fails
		r.touch()
	}
	r.rearmElection()
}

// suspect starts an election early if the node led this shard. A wrong guess is harmless: voters
// that still hear the leader ignore the pre-vote.
func (r *Replica) suspect(node int32) {
	if r.office == nil && r.leader.Node() == node {
		r.forgetLeader()
		r.hurryElection()
	}
}

// hurryElection stands for election soon, unless there is a leader or an election by then.
func (r *Replica) hurryElection() {
	h := r.host
	if r.leader != 0 || r.election.hurryingFor == r.term+1 {
		return
	}
	live := slices.DeleteFunc(slices.Clone(r.members.voters), func(id peer.ID) bool {
		return h.mesh.IDOf(id.Node()) != id
	})
	rank, term := slices.Index(live, h.self), r.term
	if rank < 0 {
		return
	}
	r.election.hurryingFor = term + 1
	h.Loop.After(firstCandidateDelay+time.Duration(rank)*nextCandidateDelay, func() {
		if r.election.hurryingFor == term+1 {
			r.election.hurryingFor = 0
		}
		r.standAgain(term, hurriedRounds, time.Duration(max(len(live), 2))*nextCandidateDelay)
	})
}

// standAgain stands now and after each pause, for as long as no pre-vote has succeeded.
func (r *Replica) standAgain(term uint64, rounds int, pause time.Duration) {
	status := r.raft.BasicStatus()
	if r.host.stopped || status.Lead != raft.None || status.GetTerm() != term || status.RaftState == raft.StateCandidate {
		return
	}
	if r.campaign(); rounds > 1 {
		r.host.Loop.After(pause, func() { r.standAgain(term, rounds-1, pause) })
	}
}
