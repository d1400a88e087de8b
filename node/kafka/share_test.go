package kafka_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node"
)

const (
	ofGroup   = kmsg.ConfigResourceTypeGroupConfig
	fromStart = "set share.auto.offset.reset earliest"

	accept, release, reject, renew = 1, 2, 3, 4
)

// A sharer is a member of the group "g" that reads partition 0 of a topic.
type sharer struct {
	*wire
	id    string
	topic testTopic
	epoch int32
}

func (n *testNode) share(id string, topic testTopic) *sharer {
	n.t.Helper()
	s := &sharer{wire: n.dial(), id: id, topic: topic}
	wantCode(n.t, s.heartbeat(0), nil)
	return s
}

func (s *sharer) heartbeat(epoch int32) int16 {
	return ask[*kmsg.ShareGroupHeartbeatResponse](s.wire, &kmsg.ShareGroupHeartbeatRequest{
		Version: 1, GroupID: "g", MemberID: s.id, MemberEpoch: epoch, SubscribedTopicNames: []string{s.topic.name},
	}).ErrorCode
}

func (s *sharer) fetching(most int32, wait time.Duration) *kmsg.ShareFetchRequest {
	s.epoch++
	return &kmsg.ShareFetchRequest{
		Version: 2, GroupID: new("g"), MemberID: &s.id, ShareSessionEpoch: s.epoch - 1,
		MaxWaitMillis: int32(wait.Milliseconds()), MaxBytes: 1 << 20, MaxRecords: most,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: s.topic.id, Partitions: []kmsg.ShareFetchRequestTopicPartition{{}}}},
	}
}

// want fetches some ranges, each as "first-last#deliveries". It waits only if it expects any.
func (s *sharer) want(most int32, want string) {
	s.t.Helper()
	response := ask[*kmsg.ShareFetchResponse](s.wire, s.fetching(most, time.Duration(min(len(want), 1))*patience))
	wantCode(s.t, response.ErrorCode, nil)
	answer := response.Topics[0].Partitions[0]
	wantCode(s.t, answer.ErrorCode, nil)
	var got []string
	for _, r := range answer.AcquiredRecords {
		got = append(got, fmt.Sprintf("%d-%d#%d", r.FirstOffset, r.LastOffset, r.DeliveryCount))
	}
	wantEqual(s.t, "acquired", strings.Join(got, " "), want)
}

// acknowledge has a verdict for each offset from the first.
func (s *sharer) acknowledge(want *kerr.Error, first int64, verdicts ...int8) {
	s.t.Helper()
	response := ask[*kmsg.ShareAcknowledgeResponse](s.wire, &kmsg.ShareAcknowledgeRequest{
		Version: 2, GroupID: new("g"), MemberID: &s.id, ShareSessionEpoch: s.epoch,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: s.topic.id, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{{
			AcknowledgementBatches: []kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{
				{FirstOffset: first, LastOffset: first + int64(len(verdicts)) - 1, AcknowledgeTypes: verdicts},
			},
		}}}},
	})
	s.epoch++
	wantCode(s.t, response.ErrorCode, nil)
	wantCode(s.t, response.Topics[0].Partitions[0].ErrorCode, want)
}

func (w *wire) sharePositions() (shown string) {
	w.t.Helper()
	described := ask[*kmsg.DescribeShareGroupOffsetsResponse](w, &kmsg.DescribeShareGroupOffsetsRequest{
		Version: 1, Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: "g"}},
	}).Groups[0]
	wantCode(w.t, described.ErrorCode, nil)
	for _, topic := range described.Topics {
		shown += fmt.Sprintf("%s from %d, lag %d", topic.Topic, topic.Partitions[0].StartOffset, topic.Partitions[0].Lag)
	}
	return shown
}

// startSharing makes a topic with four records, which the group "g" will read from the start.
func startSharing(t *testing.T, edits ...string) (*testNode, *wire, testTopic) {
	t.Parallel()
	n := startNode(t)
	w := n.dial()
	topic := w.createTopic("t", 1)
	w.wantEdited(editing(ofGroup, "g", append(edits, fromStart)...), nil)
	w.wantWritten(topic.write(0, plain("a", "b", "c", "d")), 0)
	return n, w, topic
}

func TestEachSharedRecordHasOneHolderUntilItsVerdict(t *testing.T) {
	n, w, topic := startSharing(t)
	a, b := n.share("a", topic), n.share("b", topic)
	a.want(3, "0-2#1")
	b.want(9, "3-3#1")
	b.want(9, "")
	b.acknowledge(kerr.InvalidRecordState, 2, accept, accept)
	a.acknowledge(kerr.InvalidRequest, 0, 9)
	wantEqual(t, "after refusals", w.sharePositions(), "t from 0, lag 4")
	a.acknowledge(nil, 0, accept, release, reject)
	a.acknowledge(kerr.InvalidRecordState, 0, accept)
	wantEqual(t, "after verdicts", w.sharePositions(), "t from 1, lag 2")
	b.want(9, "1-1#2")
	b.acknowledge(nil, 3, renew)
	must(t, b.Close())
	eventually(t, "the closed member's records are back", func() bool {
		return len(ask[*kmsg.ShareFetchResponse](a.wire, a.fetching(1, patience)).Topics[0].Partitions[0].AcquiredRecords) > 0
	})
	a.want(9, "3-3#2")
}

func TestLocksRunOutUntilTheDeliveryLimit(t *testing.T) {
	n, w, topic := startSharing(t, "set share.record.lock.duration.ms 1000", "set share.delivery.count.limit 2")
	a, b := n.share("a", topic), n.share("b", topic)
	a.want(9, "0-3#1")
	b.want(9, "0-3#2")
	a.acknowledge(kerr.InvalidRecordState, 0, accept)
	eventually(t, "the records are given up", func() bool { return w.sharePositions() == "t from 4, lag 0" })
}

func TestAShareGroupStartsAtTheEndAndSkipsWhatIsAborted(t *testing.T) {
	n, w, topic := startSharing(t)
	w.wantEdited(editing(ofGroup, "g", "delete share.auto.offset.reset"), nil)
	a, p := n.share("a", topic), w.claim("p", time.Minute)
	w.wantWritten(p.write(12, topic, 0, 0), 4)
	w.wantWritten(topic.write(0, plain("after")), 5)
	a.want(9, "")
	wantCode(t, p.end(5, false), nil)
	a.want(9, "5-5#1")
}

func TestShareSessions(t *testing.T) {
	n, w, topic := startSharing(t)
	a := &sharer{wire: w, id: "a", topic: topic}
	wantCode(t, ask[*kmsg.ShareFetchResponse](w, a.fetching(1, 0)).Topics[0].Partitions[0].ErrorCode, kerr.UnknownTopicOrPartition)
	wantCode(t, a.heartbeat(0), nil)
	a.want(1, "0-0#1")
	a.epoch = 7
	wantCode(t, ask[*kmsg.ShareFetchResponse](w, a.fetching(1, 0)).ErrorCode, kerr.InvalidShareSessionEpoch)
	a.epoch = 0
	a.want(1, "1-1#1")
	a.epoch = -1
	a.acknowledge(nil, 0, accept)
	a.epoch = 2
	wantCode(t, ask[*kmsg.ShareFetchResponse](w, a.fetching(1, 0)).ErrorCode, kerr.ShareSessionNotFound)
	n.share("b", topic).want(9, "1-1#2 2-3#1")
}

func TestAnIdleShareGroupCanBeMovedAndDeleted(t *testing.T) {
	n, w, topic := startSharing(t)
	seek := func(offset int64) *kmsg.AlterShareGroupOffsetsResponse {
		return ask[*kmsg.AlterShareGroupOffsetsResponse](w, &kmsg.AlterShareGroupOffsetsRequest{
			GroupID: "g", Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{
				{Topic: "t", Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{StartOffset: offset}}},
			},
		})
	}
	a := n.share("a", topic)
	a.want(9, "0-3#1")
	a.acknowledge(nil, 0, accept, accept, accept, release)
	wantCode(t, seek(1).ErrorCode, kerr.NonEmptyGroup)
	wantCode(t, w.deleteGroup(2, "g"), kerr.NonEmptyGroup)
	w.beat(firstBeat(1, "c", "t"), kerr.GroupIDNotFound)

	wantCode(t, a.heartbeat(-1), nil)
	wantCode(t, seek(5).Topics[0].Partitions[0].ErrorCode, kerr.OffsetOutOfRange)
	wantCode(t, seek(1).Topics[0].Partitions[0].ErrorCode, nil)
	n.share("b", topic).want(9, "1-3#1")

	wantCode(t, (&sharer{wire: w, id: "b", topic: topic}).heartbeat(-1), nil)
	wantCode(t, w.deleteGroup(2, "g"), nil)
	wantEqual(t, "positions after deletion", w.sharePositions(), "")
	n.share("c", topic).want(9, "0-3#1")
}

func TestGroupConfigs(t *testing.T) {
	_, w, _ := startSharing(t)
	for _, bad := range []string{"set share.auto.offset.reset by_duration:P1D", "set share.delivery.count.limit 0", "set no.such 1"} {
		w.wantEdited(editing(ofGroup, "g", "set share.record.lock.duration.ms 2000", bad), kerr.InvalidConfig)
	}
	wantEqual(t, "configs", configsFrom(kmsg.ConfigSourceGroupConfig, w.configs(ofGroup, "g")), "share.auto.offset.reset=earliest")
}

func TestFranzGoSharesATopic(t *testing.T) {
	n, _, _ := startSharing(t)
	client := n.client(kgo.ShareGroup("g"), kgo.ConsumeTopics("t"))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var got []string
	for len(got) < 5 {
		fetches := client.PollFetches(ctx)
		must(t, fetches.Err())
		for _, r := range fetches.Records() {
			if got = append(got, string(r.Value)); len(got) == 2 {
				r.Ack(kgo.AckRelease)
			}
		}
	}
	wantEqual(t, "the records", strings.Join(got, ""), "abcdb")
}

func TestAFetchThatAnotherConnectionEndsLeavesItsSuccessorWhole(t *testing.T) {
	n, _, topic := startSharing(t)
	a := n.share("a", topic)
	a.want(9, "0-3#1")
	waiting, overtaking, pipelined := a.fetching(1, patience), a.fetching(1, 0), a.fetching(1, 50*time.Millisecond)
	first := a.send(waiting, pipelined)
	other := n.dial()
	eventually(t, "the other connection has its turn", func() bool { return ask[*kmsg.ShareFetchResponse](other, overtaking).ErrorCode == 0 })
	wantCode(t, receive[*kmsg.ShareFetchResponse](a.wire, first).ErrorCode, nil)
	wantCode(t, receive[*kmsg.ShareFetchResponse](a.wire, first+1).ErrorCode, nil)
}

func TestLargeShareRequestsAreBounded(t *testing.T) {
	n, w, topic := startSharing(t)
	a := n.share("a", topic)
	described := ask[*kmsg.DescribeShareGroupOffsetsResponse](w, &kmsg.DescribeShareGroupOffsetsRequest{
		Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{
			{GroupID: "g", Topics: []kmsg.DescribeShareGroupOffsetsRequestGroupTopic{{Topic: "t", Partitions: make([]int32, 100_000)}}},
		},
	})
	wantEqual(t, "answers for a repeated partition", len(described.Groups[0].Topics[0].Partitions), 1)

	wide := a.fetching(1, 0)
	for i := range int32(20_001) {
		wide.Topics[0].Partitions = append(wide.Topics[0].Partitions, kmsg.ShareFetchRequestTopicPartition{Partition: i})
	}
	wantCode(t, ask[*kmsg.ShareFetchResponse](a.wire, wide).ErrorCode, kerr.ShareSessionLimitReached)

	reset := &kmsg.AlterConfigsRequest{Version: 2}
	for i := range 10_000 {
		reset.Resources = append(reset.Resources, kmsg.AlterConfigsRequestResource{ResourceType: ofGroup, ResourceName: fmt.Sprint(i)})
	}
	for _, answer := range ask[*kmsg.AlterConfigsResponse](w, reset).Resources {
		wantCode(t, answer.ErrorCode, nil)
	}
}

func TestAMemberThatStopsReadingIsEvictedAndStrandsNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t, func(c *node.Config) { c.ReplyBytes = 100 << 10 })
	w := n.dial()
	topic := w.createTopic("t", 1)
	stalled := n.share("a", topic)
	const count = 80
	for i := range int64(count) {
		w.wantWritten(topic.write(0, plain(strings.Repeat("v", 200_000))), i)
	}
	for range 50 {
		stalled.send(stalled.fetching(1, time.Minute))
	}
	n.awaitLog("others need the memory")
	for b, got := n.share("b", topic), int64(0); got < count; {
		for _, r := range ask[*kmsg.ShareFetchResponse](b.wire, b.fetching(count, patience)).Topics[0].Partitions[0].AcquiredRecords {
			got += r.LastOffset - r.FirstOffset + 1
		}
	}
}
