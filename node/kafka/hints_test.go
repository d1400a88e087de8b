package kafka_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A waiting fetch is refused in the very turn in which the leader steps down, when no successor is known yet.
func TestAResigningLeaderNamesItsSuccessor(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	w := nodes[0].dial()
	topic := w.createTopic("t", 1)
	var before kmsg.MetadataResponseTopicPartition
	eventually(t, "all are in sync with the preferred leader", func() bool {
		before = w.describe(false, topic.name).Topics[0].Partitions[0]
		return len(before.ISR) == 3 && before.Leader == before.Replicas[0]
	})
	leader := nodes[before.Leader-1]
	w = leader.dial()
	read := topic.read(0)
	read.Version = 16
	pending := w.startPoll(read)
	leader.onLoop(func() { leader.node.Resign(func() {}) })

	response := receive[*kmsg.FetchResponse](w, pending)
	answer := response.Topics[0].Partitions[0]
	wantCode(t, answer.ErrorCode, kerr.NotLeaderForPartition)
	if hint := answer.CurrentLeader; len(response.Brokers) != 1 || hint.LeaderID == before.Leader || hint.LeaderEpoch <= before.LeaderEpoch {
		t.Fatalf("node %d, which led in epoch %d, hints at %+v, of %+v", before.Leader, before.LeaderEpoch, hint, response.Brokers)
	}
	wantEqual(t, "hinted address", fmt.Sprint(response.Brokers[0].Host, ":", response.Brokers[0].Port),
		nodes[answer.CurrentLeader.LeaderID-1].address)
}
