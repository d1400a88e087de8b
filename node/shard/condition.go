package shard

import (
	"slices"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
)

// stallLimit is how long one flush may take before its node gives up its leaderships.
const stallLimit = 2 * time.Second

const smallAppendBytes = 64 << 10

// A condition is what ails a node. It travels with the node's announcements.
type condition struct {
	// unfit is set by a node whose disk has stalled, or that is about to stop.
	full, unfit bool
	// repairing lists the shards whose messages it is copying from peers.
	repairing []ID
}

// SetFull says whether this node's disk is too full for new messages.
func (h *Host) SetFull(full bool) {
	if h.full != full {
		h.full = full
		h.announce()
	}
}

// SetRepairing says whether the replica lacks messages that its peers may have.
func (r *Replica) SetRepairing(repairing bool) { r.repairing = repairing }

// Repairing returns what was last set.
func (r *Replica) Repairing() bool { return r.repairing }

func (h *Host) ownCondition() condition {
	own := condition{full: h.full, unfit: h.stalled || h.resigning}
	for _, r := range h.replicas.values {
		if r.repairing {
			own.repairing = append(own.repairing, r.id)
		}
	}
	return own
}

func (h *Host) tickCondition() {
	stalled := h.Store.Log.Stalled(stallLimit)
	if stalled && !h.stalled {
		h.Logger.Warn("the disk has stalled; handing leaderships over", "for", stallLimit)
	}
	h.stalled = stalled
	h.tickClock()
}

// FullNode returns a node of the shard whose disk is full, or zero. One that has fallen behind does not
// count, since the others would have to stop for a copy that they are not keeping anyway. The replica must
// be leading.
func (r *Replica) FullNode() int32 {
	h := r.host
	for _, id := range r.members.voters {
		node := id.Node()
		if id == h.self && h.full || h.conditions.get(node).full && r.inSync(id) && !r.repairingOn(node) {
			return node
		}
	}
	return 0
}

// Full reports whether a node last said that its disk is too full for new messages.
func (h *Host) Full(node int32) bool {
	return node == h.self.Node() && h.full || h.conditions.get(node).full
}

// FullNode is [Replica.FullNode] for any shard, by what its leader last announced.
func (h *Host) FullNode(id ID) int32 {
	for _, node := range h.Leader(id).InSync {
		if h.Full(node) {
			return node
		}
	}
	return 0
}

// shuns reports whether to ignore an append for lack of room. A follower does so from the first large one that
// was committed without it, until it has room or a snapshot. That tells it what has been deleted since.
func (r *Replica) shuns(m *pb.Message) bool {
	h, size := r.host, int64(0)
	for _, entry := range m.Entries {
		size += int64(len(entry.Data))
	}
	committed := m.GetCommit() >= m.GetIndex()+uint64(len(m.Entries))
	if r.shunning || committed && size > smallAppendBytes {
		r.shunning = r.shunning && h.full || h.arrivingBytes+size > h.observer.Room()
	}
	if !r.shunning {
		h.arrivingBytes += size
	}
	return r.shunning
}

// PeerRepairing reports whether another replica of the shard lacks messages, as one that is joining does.
func (r *Replica) PeerRepairing() bool {
	return len(r.members.observers) > 0 || slices.ContainsFunc(r.members.seats, r.repairingOn)
}

func (r *Replica) repairingOn(node int32) bool {
	return node != r.host.self.Node() && slices.Contains(r.host.conditions.get(node).repairing, r.id)
}

// Seats lists the nodes that should have a voting replica. The caller must not change the list.
func (r *Replica) Seats() []int32 { return r.members.seats }

// CountsOn reports whether the node has a seat or a vote, or is about to.
func (r *Replica) CountsOn(node int32) bool {
	m := r.foreseen()
	return slices.Contains(m.seats, node) || slices.Contains(nodesOf(m.voters), node)
}

// HearsLeader reports whether the replica leads, or has had a Raft message from its leader just now.
func (r *Replica) HearsLeader() bool { return r.leader != 0 }

// Current reports whether the replica holds its node's place in the shard, and has applied what was
// committed when this node first heard of the shard's leader.
func (r *Replica) Current() bool {
	record := r.host.leaders.get(r.id)
	return record != nil && record.Node != 0 && !r.fenced() && r.members.holdsPlace(r.host.self) &&
		r.term >= record.Term && r.applied >= record.firstCommit
}
