package shard

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"tercet/node/peer"
	"tercet/transport/failpoint"
	"tercet/transport/probe"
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
	// recentCommit is the commit index one to two seconds ago, and nextRecent the one that follows it.
	recentCommit, nextRecent uint64
	handBackIn               int
	nextChangeTick           uint64
	mover
	// oldestNeeded is the first entry that a live follower lacks, or zero.
	oldestNeeded uint64
	onArrival    func()
}

type follower struct {
	heardTick uint64
	lagging   bool
	// unanswered is the first entry of the last append that it was sent, until it answers any.
	unanswered uint64
	// outdatedTick is when it last spoke from an earlier epoch or as a blank, or zero.
	outdatedTick uint64
	transfer     transfer
}

func (r *Replica) takeOffice() {
	r.office = &office{handBackIn: handBackTicks, recentCommit: r.commit, nextRecent: r.commit}
	if failpoint.Bug("serve-before-applying") {
		r.beginServing()
	}
}

// established reports whether a leader has applied the entry that Raft appends on winning.
func (r *Replica) established() bool { return r.log.termAt(r.applied) == r.term }

func (r *Replica) beginServing() {
	h := r.host
	r.office.serving = true
	h.Logger.Debug("leading a shard", "shard", r.id, "term", r.term)
	h.observer.LeadingChanged(r)
	h.learnLeader(h.self.Node(), r.claim())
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

func (r *Replica) follower(id peer.ID) *follower {
	f := r.office.followers.get(id)
	if f == nil {
		f = &follower{}
		r.office.followers.set(id, f)
		r.host.announce()
	}
	return f
}

func (r *Replica) heardFollower(id peer.ID, aboutEntries bool) {
	f := r.follower(id)
	f.heardTick, f.outdatedTick = r.host.ticks, 0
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
	return f != nil && !f.lagging && f.outdatedTick == 0 && h.ticks-f.heardTick <= silentTicks && h.mesh.Alive(id.Node())
}

// Quorum is how many replicas a commit needs.
func (r *Replica) Quorum() int { return len(r.members.voters)/2 + 1 }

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
	h, o := r.host, r.office
	if h.ticks%lagTicks == 0 {
		o.oldCommit, o.newCommit = o.newCommit, r.commit
	}
	if h.ticks%silentTicks == 0 {
		o.recentCommit, o.nextRecent = o.nextRecent, r.commit
	}
	o.oldestNeeded = 0
	r.raft.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		if f := o.followers.get(peer.ID(id)); f != nil {
			r.tickFollower(peer.ID(id), f, progress)
		}
	})
	r.mendMembers()
	if h.stalled || h.resigning || h.Probe.Force(probe.HandOver) {
		r.yield()
	} else {
		r.considerHandingBack()
	}
}

func (r *Replica) tickFollower(id peer.ID, f *follower, progress tracker.Progress) {
	o := r.office
	beyondEntries := f.outdatedTick != 0 || progress.Next < r.log.first
	f.lagging = beyondEntries || progress.Match < o.oldCommit
	needed := progress.Match + 1
	switch {
	case r.host.ticks-max(f.heardTick, f.outdatedTick) > silentTicks:
		f.transfer.encoded = nil
		return
	case beyondEntries:
		r.tickTransfer(id, &f.transfer)
		needed = f.transfer.index + 1
	case !f.transfer.preparing:
		f.transfer = transfer{}
	}
	if o.oldestNeeded == 0 || needed < o.oldestNeeded {
		o.oldestNeeded = needed
	}
}

// fitToLead reports whether another voter would serve the shard well.
func (r *Replica) fitToLead(id peer.ID) bool {
	h := r.host
	return id != h.self && slices.Contains(r.members.seats, id.Node()) && r.inSync(id) && !h.conditions.get(id.Node()).unfit
}

// yield hands the shard to any voter that is fit for it.
func (r *Replica) yield() {
	at := slices.IndexFunc(r.members.voters, r.fitToLead)
	if at < 0 || r.raft.BasicStatus().LeadTransferee != raft.None {
		return
	}
	if r.host.stalled {
		r.host.Probe.Mark(probe.StalledLeaderYields)
	}
	r.raft.TransferLeader(uint64(r.members.voters[at]))
}

func (r *Replica) considerHandingBack() {
	o, preferred := r.office, r.members.voters[0]
	if !r.mayHandBackTo(preferred) {
		o.handBackIn = max(o.handBackIn, handBackTicks)
		return
	}
	if o.handBackIn--; o.handBackIn <= 0 {
		o.handBackIn = handBackRetryTicks
		r.raft.TransferLeader(uint64(preferred))
	}
}

func (r *Replica) mayHandBackTo(id peer.ID) bool { return r.fitToLead(id) && !r.repairingOn(id.Node()) }

// HandBack starts to hand the shard to its preferred leader now, and is false if that one is not fit for it. The
// replica must be leading.
func (r *Replica) HandBack() bool {
	preferred := r.members.voters[0]
	if preferred.Node() != r.members.seats[0] || preferred != r.host.self && !r.mayHandBackTo(preferred) {
		return false
	}
	r.raft.TransferLeader(uint64(preferred))
	r.touch()
	return true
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
	// Followers can commit without this node's disk, and their clients would then fill its memory.
	if log := h.Store.Log; log.Busy() && log.Bytes()-log.WrittenBytes() > int64(h.PendingBytes) {
		log.AfterFlush(h.resumeFunc)
		return
	}
	w, now := &h.scratch, h.NowMillis()
	entries := make([]*pb.Entry, len(o.proposals))
	var room bulkRoom
	for i, p := range o.proposals {
		if b := r.makeBulk(p, now, &room); b != nil {
			entries[i], r.proposedBulks = &pb.Entry{Data: standIn}, append(r.proposedBulks, b)
			continue
		}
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
