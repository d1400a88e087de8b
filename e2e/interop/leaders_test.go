package interop

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
)

// offsetsTopic has a partition in each of the shards that hold groups, and by default queues and topics.
const offsetsTopic = "__consumer_offsets"

// settleLeaders waits until each of those shards has its preferred leader, and every node says so. Most new clusters
// have a stand-in, which would hand its shard back 5 s into a test. That loses what only a leader knows, such as how often a
// message was given back, flags messages as redelivered, and hides the shard from a listing that asks each node in turn.
func (r *rig) settleLeaders() *rig {
	r.Helper()
	if len(r.cluster.Nodes) == 1 || *againstKafka {
		return r
	}
	client := r.newClient()
	defer client.Close()
	shards := kadm.TopicsSet{}
	for partition := range int32(shardsInClass) {
		shards.Add(offsetsTopic, partition)
	}
	r.await(func() error {
		err := r.checkLeaders()
		if err != nil {
			_, refusal := kadm.NewClient(client).ElectLeaders(r.Context(), kadm.ElectPreferredReplica, shards) // saves the 5 s
			err = errors.Join(err, refusal)
		}
		return err
	})
	return r
}

func (r *rig) checkLeaders() error {
	for _, node := range r.cluster.Nodes {
		described, err := node.Describe(r.Context(), offsetsTopic)
		if err != nil {
			return err
		}
		for _, p := range described {
			if p.Leader != p.Replicas[0] || len(p.ISR) != len(p.Replicas) {
				return fmt.Errorf("node %d says that the shard on %v is led by %d, with %v in sync", node.ID, p.Replicas, p.Leader, p.ISR)
			}
		}
	}
	return nil
}
