package broker

import (
	"slices"

	"tercet/node/shard"
)

// QuorumCritical lists the shards of this node's that would have no majority in sync without it. One with a single
// replica never had one to lose.
func (b *Broker) QuorumCritical() (shards []shard.ID) {
	for _, s := range b.ShardViews() {
		seats := s.Replicas
		if len(s.Former) > 0 {
			seats = s.Former
		}
		others := 0
		for _, node := range s.InSync {
			if node != b.NodeID() && b.Alive(node) && s.Leader != 0 {
				others++
			}
		}
		if len(seats) > 1 && others <= len(seats)/2 && slices.Contains(slices.Concat(s.Replicas, s.Former), b.NodeID()) {
			shards = append(shards, s.ID)
		}
	}
	return shards
}
