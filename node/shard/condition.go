package shard

import (
	"slices"
	"time"
)

// stallLimit is how long one flush may take before its node gives up its leaderships.
const stallLimit = 2 * time.Second

// A condition is what ails a node. It travels with the node's announcements.
type condition struct {
	full, stalled bool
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
	own := condition{full: h.full, stalled: h.stalled}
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
}

// FullNode returns a live node of the shard whose disk is full, or zero.
func (r *Replica) FullNode() int32 {
	h := r.host
	for _, node := range r.members.seats {
		if node == h.self.Node() && h.full || h.conditions.get(node).full && h.mesh.Alive(node) {
			return node
		}
	}
	return 0
}

func (r *Replica) repairingOn(node int32) bool {
	return node != r.host.self.Node() && slices.Contains(r.host.conditions.get(node).repairing, r.id)
}

// Seats lists the nodes that should have a voting replica. The caller must not change the list.
func (r *Replica) Seats() []int32 { return r.members.seats }

// Current reports whether the replica holds its node's place in the shard, and has applied what was
// committed when this node first heard of the shard's leader.
func (r *Replica) Current() bool {
	record := r.host.leaders.get(r.id)
	return record != nil && record.Node != 0 && !r.fenced() && r.members.holdsPlace(r.host.self) &&
		r.term >= record.Term && r.applied >= record.firstCommit
}
