// Package peer connects the nodes of a cluster. It forms the cluster, checks in every handshake
// that both ends belong to it, keeps two connections open to each other node, and packs a turn's
// messages into frames. It gives the messages no meaning.
package peer

import "fmt"

// ID names a node for as long as it has lost nothing, and is its id in every Raft group. The high half
// is the incarnation, drawn when the data directory is made or found damaged; the low half is the node id.
type ID uint64

// NewID joins a node id and an incarnation.
func NewID(node int32, incarnation uint32) ID { return ID(incarnation)<<32 | ID(node) }

// Node is the node id, which a wiped node keeps.
func (id ID) Node() int32 { return int32(id & 0x7fffffff) }

func (id ID) String() string { return fmt.Sprintf("%d/%08x", id.Node(), uint32(id>>32)) }

// Genesis is the record of a cluster's founding. Only its level ever changes, in a copy. Its JSON form is stored.
type Genesis struct {
	ClusterID string `json:"cluster_id"`
	// Members is sorted by node id.
	Members        []ID `json:"members"`
	ShardsPerClass int  `json:"shards_per_class"`
	// FeatureLevel says which commands may be proposed.
	FeatureLevel int `json:"feature_level"`
}

// Nodes lists the members' node ids.
func (g *Genesis) Nodes() []int32 {
	nodes := make([]int32, len(g.Members))
	for i, id := range g.Members {
		nodes[i] = id.Node()
	}
	return nodes
}

// Profile is what a node tells the others about itself. It may differ from one boot to the next.
type Profile struct {
	Rack string `json:"rack,omitempty"`
	// PeerAddress is empty for a node of a release whose address could not change.
	PeerAddress  string `json:"peer_address,omitempty"`
	KafkaAddress string `json:"kafka_address"`
	// RocketMQAddress is empty if the node does not serve that protocol.
	RocketMQAddress string `json:"rocketmq_address,omitempty"`
}
