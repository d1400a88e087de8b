package shard

import (
	"encoding/binary"
	"slices"

	"go.etcd.io/raft/v3"

	"tercet/transport/failpoint"
)

const (
	readTimeoutTicks = 10
	maxWaitingReads  = 1 << 16
)

// A readQueue holds the callers that wait to know that this replica is current. Those of one turn
// share a round of Raft's ReadIndex, and the answer to a round also serves all rounds before it.
type readQueue struct {
	waiting []read // in order of round
	// round is the last that was sent. Waiters that came since are given the next.
	round    uint64
	mustSend bool
}

type read struct {
	round uint64
	// index is what must be applied. It is zero until the round is answered.
	index      uint64
	expiryTick uint64
	leaderOnly bool
	done       func(error)
}

// Confirm calls done with nil if the replica is leading, has applied everything that was committed
// before the call, and was still the leader afterwards. Otherwise the error is [ErrNotLeader],
// [ErrTimeout] after about a second, or [ErrOverloaded].
func (r *Replica) Confirm(done func(error)) {
	if !r.Leading() {
		done(ErrNotLeader)
		return
	}
	if failpoint.Bug("read-without-quorum") || failpoint.Bug("serve-before-applying") && !r.established() {
		done(nil)
		return
	}
	r.addRead(true, done)
}

// CatchUp is [Replica.Confirm] for any replica, leading or not.
func (r *Replica) CatchUp(done func(error)) { r.addRead(false, done) }

func (r *Replica) addRead(leaderOnly bool, done func(error)) {
	q := &r.reads
	if len(q.waiting) >= maxWaitingReads {
		done(ErrOverloaded)
		return
	}
	q.waiting = append(q.waiting, read{
		round: q.round + 1, expiryTick: r.host.ticks + readTimeoutTicks, leaderOnly: leaderOnly, done: done,
	})
	q.mustSend = true
	r.touch()
}

// sendReadRound waits while there is no leader to ask. A lone voter that has only just won would
// answer from a commit index that it has not yet restored, so that waits too.
func (r *Replica) sendReadRound() {
	q := &r.reads
	if !q.mustSend || r.leader == 0 || r.office != nil && !r.office.serving {
		return
	}
	q.mustSend = false
	q.round++
	context := binary.BigEndian.AppendUint64(make([]byte, 0, 16), r.host.boot)
	r.raft.ReadIndex(binary.BigEndian.AppendUint64(context, q.round))
}

func (r *Replica) answerReads(states []raft.ReadState) {
	q := &r.reads
	if len(q.waiting) == 0 {
		return
	}
	for _, state := range states {
		context := state.RequestCtx
		if len(context) != 16 || binary.BigEndian.Uint64(context) != r.host.boot {
			continue
		}
		round := binary.BigEndian.Uint64(context[8:])
		for i := range q.waiting {
			if w := &q.waiting[i]; w.index == 0 && w.round <= round {
				w.index = state.Index
			}
		}
	}
	q.finish(nil, func(w read) bool { return w.index != 0 && w.index <= r.applied })
}

func (r *Replica) tickReads() {
	q := &r.reads
	q.finish(ErrTimeout, func(w read) bool { return r.host.ticks >= w.expiryTick })
	// A follower's request or its answer may have been lost.
	if slices.ContainsFunc(q.waiting, func(w read) bool { return w.index == 0 }) {
		q.mustSend = true
	}
}

func (r *Replica) failLeaderReads() {
	r.reads.finish(ErrNotLeader, func(w read) bool { return w.leaderOnly })
}

// finish removes the matching reads before it calls any of them, since they may add more.
func (q *readQueue) finish(err error, matches func(read) bool) {
	var finished []func(error)
	q.waiting = slices.DeleteFunc(q.waiting, func(w read) bool {
		if !matches(w) {
			return false
		}
		finished = append(finished, w.done)
		return true
	})
	for _, done := range finished {
		done(err)
	}
}
