package shard

import (
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"

	"tercet/node/peer"
)

// Stalled reports whether a flush has been with the disk for so long that the node gives up its leaderships.
func (h *Host) Stalled() bool { return h.stalled }

// Unanswered is the size of the commands that this node has submitted, and has no result for.
func (h *Host) Unanswered() int { return h.pendingBytes }

// ClockOffset is how far this node's wall clock is ahead of the median of those that it has heard.
func (h *Host) ClockOffset() time.Duration {
	if len(h.clocks.values) == 0 {
		return 0
	}
	return time.Duration(h.Loop.Now().UnixNano()) - (h.medianClock + h.Loop.Uptime())
}

// Behind counts, for each node, the committed entries that it is not known to have, of the shards that this one leads.
func (h *Host) Behind() map[int32]uint64 {
	behind := map[int32]uint64{}
	for _, r := range h.replicas.values {
		if !r.Leading() {
			continue
		}
		r.raft.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
			if peer.ID(id) != h.self {
				behind[peer.ID(id).Node()] += r.commit - min(progress.Match, r.commit)
			}
		})
	}
	return behind
}
