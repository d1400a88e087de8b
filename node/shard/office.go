package shard

import (
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"tercet/node/peer"
)

const (
	// A follower is in sync while it has answered within silentTicks, and holds what was committed
	// between one and two lagTicks ago.
	silentTicks = 10
	lagTicks    = 50

	// A stand-in hands the shard back once the preferred leader has been in sync for this long. It
	// waits longer after an attempt that failed, since writes pause during one.
	handBackTicks      = 50
	handBackRetryTicks = 300

	maxScratchBytes = 4 << 20
)

// An office is the state that a replica has only while it leads, for one term.
type office struct {
	// serving is set once an entry of this term is applied, and with it everything before.
	serving   bool
	proposals []proposal
	followers table[peer.ID, *follower]
	// oldCommit and newCommit are the commit index at the last two multiples of lagTicks.
	oldCommit, newCommit uint64
	handBackIn           int
}

type follower struct {
	heardTick uint64
	lagging   bool
	// unanswered is the first entry of the last append that it was sent, until it answers any.
	unanswered uint64
}

func (r *Replica) takeOffice() {
	r.office = &office{handBackIn: handBackTicks}
}

// beginServing is called once the entry that Raft appends on winning has been applied.
func (r *Replica) beginServing() {
	h := r.host
	r.office.serving = true
	h.Logger.Debug("leading a shard", "shard", r.id, "term", r.term)
	h.observer.LeadingChanged(r)
	h.learnLeader(h.self.Node(), claim{shard: r.id, term: r.term, inSync: r.InSync()})
	h.announce()
}

// leaveOffice drops the waiting proposals: their channels send them again to the next leader.
func (r *Replica) leaveOffice() {
	h, served := r.host, r.office.serving
	r.office = nil
	r.catchUp.runs = nil
	if !served {
		return
	}
	h.Logger.Debug("no longer leading a shard", "shard", r.id, "term", r.term)
	r.recallCouriers()
	h.forgetLeader(h.self.Node(), r.id)
	h.announce()
	h.observer.LeadingChanged(r)
	r.failLeaderReads()
}

// Leading reports whether this replica has won its term and applied all that came before it. It
// may have been deposed without knowing: see [Replica.Confirm].
func (r *Replica) Leading() bool { return r.office != nil && r.office.serving }

func (r *Replica) heardFollower(id peer.ID, aboutEntries bool) {
	f := r.office.followers.get(id)
	if f == nil {
		f = &follower{}
		r.office.followers.set(id, f)
		r.host.announce()
	}
	f.heardTick = r.host.ticks
	if aboutEntries {
		f.unanswered = 0
	}
}

// thin empties an append that repeats the last. Raft repeats a probe at every heartbeat, and on a
// slow link the copies would queue faster than they drain.
func (o *office) thin(m *pb.Message) {
	f := o.followers.get(peer.ID(m.GetTo()))
	switch {
	case f == nil || len(m.Entries) == 0:
	case f.unanswered == m.GetIndex()+1:
		m.Entries = nil
	default:
		f.unanswered = m.GetIndex() + 1
	}
}

func (r *Replica) inSync(id peer.ID) bool {
	h := r.host
	if id == h.self {
		return true
	}
	f := r.office.followers.get(id)
	return f != nil && !f.lagging && h.ticks-f.heardTick <= silentTicks && h.mesh.Alive(id.Node())
}

// InSync lists the nodes whose voters answer and keep up. The replica must be leading.
func (r *Replica) InSync() []int32 {
	nodes := make([]int32, 0, len(r.members.voters))
	for _, id := range r.members.voters {
		if r.inSync(id) {
			nodes = append(nodes, id.Node())
		}
	}
	return nodes
}

func (r *Replica) tickOffice() {
	o := r.office
	if r.host.ticks%lagTicks == 0 {
		o.oldCommit, o.newCommit = o.newCommit, r.commit
	}
	r.raft.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		if f := o.followers.get(peer.ID(id)); f != nil {
			f.lagging = progress.Match < o.oldCommit
		}
	})
	r.considerHandingBack()
}

func (r *Replica) considerHandingBack() {
	o, preferred := r.office, r.members.voters[0]
	if preferred == r.host.self || !r.inSync(preferred) {
		o.handBackIn = max(o.handBackIn, handBackTicks)
		return
	}
	if o.handBackIn--; o.handBackIn <= 0 {
		o.handBackIn = handBackRetryTicks
		r.raft.TransferLeader(uint64(preferred))
	}
}

// offer passes an envelope to its shard, if that is led here.
func (h *Host) offer(e *envelope) {
	if r := h.Replica(e.target); r != nil && r.Leading() {
		r.office.proposals = append(r.office.proposals, e)
		r.touch()
	}
}

// propose gives Raft the turn's proposals in one message, so that they share their appends.
func (r *Replica) propose() {
	o, h := r.office, r.host
	// Raft drops proposals during a hand-over. They wait here, in case it fails.
	if o == nil || len(o.proposals) == 0 || r.raft.BasicStatus().LeadTransferee != raft.None {
		return
	}
	w, now := &h.scratch, h.Loop.Now().UnixMilli()
	entries := make([]*pb.Entry, len(o.proposals))
	for i, p := range o.proposals {
		start := len(w.Buf)
		encodeEntry(w, now, p)
		entries[i] = &pb.Entry{Data: w.Buf[start:]}
	}
	clear(o.proposals)
	o.proposals = o.proposals[:0]
	r.step(&pb.Message{Type: pb.MsgProp.Enum(), From: new(uint64(h.self)), Entries: entries})

	if w.Buf = w.Buf[:0]; cap(w.Buf) > maxScratchBytes {
		w.Buf = nil
	}
}
