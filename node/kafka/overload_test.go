package kafka_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node"
)

func TestANodeInAMinoritySendsClientsAway(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	w := nodes[0].dial()
	w.createTopic("t", 3)
	nodes[1].stop()
	nodes[2].stop()
	eventually(t, "the node leads nothing", func() bool {
		for _, shard := range nodes[0].status().Shards {
			if shard.Leading {
				return false
			}
		}
		return true
	})
	cluster := ask[*kmsg.DescribeClusterResponse](w, new(kmsg.DescribeClusterRequest))
	wantEqual(t, "nodes to try", len(cluster.Brokers), 3)
	w.send(&kmsg.MetadataRequest{Version: 12})
	w.wantClosed()
}

func TestOneRequestPlansBoundedPartitions(t *testing.T) {
	t.Parallel()
	request := &kmsg.CreateTopicsRequest{Version: 7, ValidateOnly: true}
	for i := range 21 {
		request.Topics = append(request.Topics, newTopic(fmt.Sprint("t", i), 10_000))
	}
	answers := ask[*kmsg.CreateTopicsResponse](startNode(t).dial(), request).Topics
	wantCode(t, answers[19].ErrorCode, nil)
	wantCode(t, answers[20].ErrorCode, kerr.PolicyViolation)
}

func TestALargeWriteEndsTheLongPollAheadOfIt(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	idle, busy := w.createTopic("idle", 1), w.createTopic("busy", 1)
	id := w.send(idle.read(0), busy.write(0, plain(strings.Repeat("v", 100_000))))
	wantEqual(t, "batches", baseOffsets(t, w.fetched(id)), "[[]]")
	wantCode(t, w.written(id+1).ErrorCode, nil)
}

func TestUnreadRepliesGiveWayToOtherConsumers(t *testing.T) {
	t.Parallel()
	n := startNode(t, func(config *node.Config) { config.ReplyBytes = 1 }) // whatever a full socket leaves over spends it
	w := n.dial()
	topic := w.createTopic("t", 1)
	w.wantWritten(topic.write(0, plain(strings.Repeat("v", 1_000_000))), 0)
	n.dial().send(slices.Repeat([]kmsg.Request{topic.read(0)}, 60)...)
	eventually(t, "the deaf client is cut off", func() bool {
		wantEqual(t, "batches", baseOffsets(t, w.fetched(w.send(topic.read(0)))), "[[0]]")
		return strings.Contains(n.log.String(), "others need the memory")
	})
}

func TestOneFetchTakesOnlyAPartOfTheMemoryForReplies(t *testing.T) {
	t.Parallel()
	w := startNode(t, func(config *node.Config) { config.ReplyBytes = 1 << 20 }).dial()
	topic := w.createTopic("t", 1)
	for i := range int64(5) {
		w.wantWritten(topic.write(0, plain(strings.Repeat("v", 100_000))), i)
	}
	wantEqual(t, "batches", baseOffsets(t, w.fetched(w.send(topic.read(0)))), "[[0 1]]")
}
