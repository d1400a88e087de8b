package kafka_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/controller"
)

const offsetsTopic = "__consumer_offsets"

// pages follows the cursor, and lists each page's partitions and errors.
func (w *wire) pages(limit int32, cursor *kmsg.DescribeTopicPartitionsRequestCursor, names ...string) string {
	w.t.Helper()
	request := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit, Cursor: cursor}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
	}
	var listed []string
	for {
		page := ask[*kmsg.DescribeTopicPartitionsResponse](w, request)
		for _, topic := range page.Topics {
			if topic.ErrorCode != 0 {
				listed = append(listed, *topic.Topic+":"+kerr.TypedErrorForCode(topic.ErrorCode).Message)
			}
			for _, p := range topic.Partitions {
				wantEqual(w.t, "placement", fmt.Sprint(p.LeaderID, p.Replicas, p.ISR, p.EligibleLeaderReplicas != nil), "1 [1] [1] true")
				listed = append(listed, fmt.Sprint((*topic.Topic)[:1], p.Partition))
			}
		}
		if page.NextCursor == nil {
			return strings.Join(listed, " ")
		}
		listed, request.Cursor = append(listed, "|"), (*kmsg.DescribeTopicPartitionsRequestCursor)(page.NextCursor)
	}
}

func TestDescribeTopicPartitions(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	w.createTopics(newTopic("a", 3), newTopic("c", 2))
	type at = kmsg.DescribeTopicPartitionsRequestCursor
	wantEqual(t, "all", w.pages(2, nil), "_0 _1 | _2 a0 | a1 a2 | c0 c1")
	wantEqual(t, "named", w.pages(3, nil, "c", "b", "a", "c", "d/"),
		"a0 a1 a2 | b:UNKNOWN_TOPIC_OR_PARTITION c0 c1 d/:INVALID_TOPIC_EXCEPTION")
	wantEqual(t, "no room", w.pages(0, nil, "c"), "c0 | c1")
	wantEqual(t, "from a deleted topic", w.pages(9, &at{Topic: "b", Partition: 1}), "c0 c1")
	wantEqual(t, "from beyond the end", w.pages(9, &at{Topic: "a", Partition: 7}), "c0 c1")
	wantEqual(t, "from an unlisted topic", w.pages(9, &at{Topic: "a"}, "c"), "c:INVALID_REQUEST")
	wantEqual(t, "from before the start", w.pages(9, &at{Topic: "c", Partition: -1}, "c"), "c:INVALID_REQUEST")
	w.createTopic("wide", 2001)
	wantEqual(t, "the largest page", strings.HasSuffix(w.pages(5000, nil, "wide"), "w1999 | w2000"), true)
}

func TestDescribeLogDirs(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 2)
	w := nodes[0].dial()
	spec := newTopic("t", -1)
	spec.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{
		{Partition: 0, Replicas: []int32{1}}, {Partition: 1, Replicas: []int32{1}}, {Partition: 2, Replicas: []int32{2}},
	}
	wantCode(t, w.createTopics(spec)[0].ErrorCode, nil)
	topic, small, large := testTopic{name: "t"}, plain("v"), plain(strings.Repeat("v", 900), "w")
	w.wantWritten(topic.write(0, small), 0)
	w.wantWritten(topic.write(0, large), 1)
	sizes := func(topics ...kmsg.DescribeLogDirsRequestTopic) (listed string) {
		dir := ask[*kmsg.DescribeLogDirsResponse](w, &kmsg.DescribeLogDirsRequest{Version: 5, Topics: topics}).Dirs[0]
		wantCode(t, dir.ErrorCode, nil)
		wantEqual(t, "the directory", fmt.Sprint(dir.Dir, 0 < dir.UsableBytes && dir.UsableBytes < dir.TotalBytes), "/datatrue")
		for _, topic := range dir.Topics {
			for _, p := range topic.Partitions {
				listed += fmt.Sprintf("%s%d=%d ", topic.Topic, p.Partition, p.Size)
			}
		}
		return listed
	}
	wantEqual(t, "all", sizes(), fmt.Sprintf("t0=%d t1=0 ", len(small)+len(large)))
	trim := &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: "t", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}}},
	}}
	wantCode(t, ask[*kmsg.DeleteRecordsResponse](w, trim).Topics[0].Partitions[0].ErrorCode, nil)
	type wanted = kmsg.DescribeLogDirsRequestTopic
	wantEqual(t, "some", sizes(wanted{Topic: "t", Partitions: []int32{0, 2, 0, 9, -1}}, wanted{Topic: "missing", Partitions: []int32{0}}),
		fmt.Sprintf("t0=%d ", len(large)))
}

func (w *wire) elect(kind int8, topic string, partition int32) kmsg.ElectLeadersResponseTopicPartition {
	w.t.Helper()
	return ask[*kmsg.ElectLeadersResponse](w, &kmsg.ElectLeadersRequest{
		Version: 2, ElectionType: kind, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: topic, Partitions: []int32{partition}}},
	}).Topics[0].Partitions[0]
}

func TestElectionsThatChangeNothing(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	w := nodes[0].dial()
	w.createTopic("t", 3)
	eventually(t, "no election is needed", func() bool {
		return len(ask[*kmsg.ElectLeadersResponse](w, &kmsg.ElectLeadersRequest{Version: 2}).Topics) == 0
	})
	wantCode(t, w.elect(0, "t", 2).ErrorCode, kerr.ElectionNotNeeded)
	wantCode(t, w.elect(0, "t", 3).ErrorCode, kerr.UnknownTopicOrPartition)
	wantCode(t, w.elect(0, "missing", 0).ErrorCode, kerr.UnknownTopicOrPartition)
	wantCode(t, w.elect(2, "t", 0).ErrorCode, kerr.InvalidRequest)
	unclean := w.elect(1, "t", 0)
	wantCode(t, unclean.ErrorCode, kerr.PolicyViolation)
	wantEqual(t, "it names the command", strings.Contains(*unclean.ErrorMessage, "tercet cluster recover"), true)

	nodes[2].stop()
	eventually(t, "a stand-in leads", func() bool {
		leader := w.describe(false, "t").Topics[0].Partitions[2].Leader
		return leader == 1 || leader == 2
	})
	wantCode(t, w.elect(0, "t", 2).ErrorCode, kerr.PreferredLeaderNotAvailable)
}

func TestReassignmentsAndACLsAreRefused(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	w.createTopic("t", 2)
	moves := ask[*kmsg.AlterPartitionAssignmentsResponse](w, &kmsg.AlterPartitionAssignmentsRequest{
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
			Topic: "t", Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: []int32{2}}, {Partition: 1}},
		}},
	}).Topics[0].Partitions
	wantCode(t, moves[0].ErrorCode, kerr.InvalidReplicaAssignment)
	wantEqual(t, "advice", strings.Contains(*moves[0].ErrorMessage, "`tercet node drain`"), true)
	wantCode(t, moves[1].ErrorCode, kerr.NoReassignmentInProgress)
	listed := ask[*kmsg.ListPartitionReassignmentsResponse](w, new(kmsg.ListPartitionReassignmentsRequest))
	wantEqual(t, "reassignments, and the error", fmt.Sprint(listed.Topics, listed.ErrorCode), "[] 0")

	wantCode(t, ask[*kmsg.DescribeACLsResponse](w, &kmsg.DescribeACLsRequest{Version: 3}).ErrorCode, kerr.SecurityDisabled)
	created := ask[*kmsg.CreateACLsResponse](w, &kmsg.CreateACLsRequest{Creations: make([]kmsg.CreateACLsRequestCreation, 2)})
	wantCode(t, created.Results[1].ErrorCode, kerr.SecurityDisabled)
	deleted := ask[*kmsg.DeleteACLsResponse](w, &kmsg.DeleteACLsRequest{Filters: make([]kmsg.DeleteACLsRequestFilter, 2)})
	wantCode(t, deleted.Results[1].ErrorCode, kerr.SecurityDisabled)
}

func TestTheOffsetsTopicIsLedByTheCoordinators(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	w := nodes[0].dial()
	for i := range 9 {
		name := fmt.Sprint("g", i)
		eventually(t, "a partition's leader coordinates "+name, func() bool {
			topic := w.describe(false, offsetsTopic).Topics[0]
			return topic.IsInternal && topic.Partitions[xxhash.Sum64String(name)%3].Leader == w.findCoordinator(4, 0, name).NodeID
		})
	}
}

func TestTheOffsetsTopicIsEmptyAndCannotChange(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	topic := testTopic{offsetsTopic, w.describe(true, offsetsTopic).Topics[0].TopicID}
	for _, version := range []int16{12, 13} {
		write, read := topic.write(0, plain("v")), topic.read(0, 0, 0)
		write.Version, read.Version, read.MaxWaitMillis = version, version, 1
		w.wantRefused(write, kerr.InvalidTopicException)
		wantEqual(t, "batches", baseOffsets(t, w.fetched(w.send(read))), "[[] [] []]")
	}
	for millis, want := range map[int64]int64{-1: 0, -2: 0, -3: -1, 0: -1} {
		found := w.listed(w.send(topic.offsetAt(1, millis)))
		wantCode(t, found.ErrorCode, nil)
		wantEqual(t, fmt.Sprint("the offset at ", millis), found.Offset, want)
	}
	w.wantCommit(topic.commit(9, "reader", 0), nil)
	w.wantConfigs(offsetsTopic, "cleanup.policy=compact")

	w.wantEdited(editing(ofTopic, offsetsTopic, "set retention.ms 1"), kerr.InvalidTopicException)
	wantCode(t, w.createTopics(newTopic(offsetsTopic, 1))[0].ErrorCode, kerr.TopicAlreadyExists)
	wantCode(t, w.deleteTopic(kmsg.DeleteTopicsRequestTopic{TopicID: topic.id}), kerr.InvalidTopicException)
	growth := &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: offsetsTopic, Count: 9}}}
	wantCode(t, ask[*kmsg.CreatePartitionsResponse](w, growth).Topics[0].ErrorCode, kerr.InvalidTopicException)
}

func TestAStoredTopicWithTheOffsetsTopicsNameIsOrdinary(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	made := make(chan error, 1)
	n.onLoop(func() {
		spec := controller.TopicSpec{Name: offsetsTopic, Partitions: 1, ReplicationFactor: 1, Salvaged: true}
		n.node.Broker().CreateTopic(spec, false, patience, func(_ *controller.Topic, err error) { made <- err })
	})
	must(t, <-made)
	w, topic := n.dial(), testTopic{name: offsetsTopic}
	wantEqual(t, "topics", len(w.describe(false).Topics), 1)
	w.wantWritten(topic.write(0, plain("v")), 0)
	wantEqual(t, "batches", baseOffsets(t, w.fetched(w.send(topic.read(0)))), "[[0]]")
	wantCode(t, w.deleteTopic(kmsg.DeleteTopicsRequestTopic{Topic: &topic.name}), nil)
	wantEqual(t, "the built-in one is back", w.describe(false).Topics[0].IsInternal, true)
}

// A topic that is made again has a new id, and the old one must reach neither.
func TestTopicIDsInEveryVersionThatHasThem(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	old := testTopic{id: w.createTopic("t", 1).id}
	wantCode(t, w.deleteTopic(kmsg.DeleteTopicsRequestTopic{TopicID: old.id}), nil)
	current := testTopic{id: w.createTopic("t", 1).id}
	for topic, want := range map[testTopic]*kerr.Error{old: kerr.UnknownTopicID, current: nil} {
		write := topic.write(0, plain("v"))
		write.Version = 13
		written := ask[*kmsg.ProduceResponse](w, write).Topics[0]
		wantCode(t, written.Partitions[0].ErrorCode, want)
		echoed := [][16]byte{written.TopicID}
		for version := int16(10); version <= 13; version++ {
			request := &kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{{TopicID: topic.id}}}
			described := ask[*kmsg.MetadataResponse](w, request).Topics[0]
			wantCode(t, described.ErrorCode, want)
			echoed = append(echoed, described.TopicID)
		}
		for read := topic.read(0); read.Version < 18; {
			read.Version++
			fetched := ask[*kmsg.FetchResponse](w, read).Topics[0]
			wantCode(t, fetched.Partitions[0].ErrorCode, want)
			echoed = append(echoed, fetched.TopicID)
		}
		committed := ask[*kmsg.OffsetCommitResponse](w, topic.commit(10, "g", 1)).Topics[0]
		wantCode(t, committed.Partitions[0].ErrorCode, want)
		offsets := ask[*kmsg.OffsetFetchResponse](w, &kmsg.OffsetFetchRequest{Version: 10, Groups: []kmsg.OffsetFetchRequestGroup{
			{Group: "g", MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{{TopicID: topic.id, Partitions: []int32{0}}}},
		}}).Groups[0].Topics[0]
		wantCode(t, offsets.Partitions[0].ErrorCode, want)
		for _, id := range append(echoed, committed.TopicID, offsets.TopicID) {
			wantEqual(t, "the id in a reply", id, topic.id)
		}
	}
	page := &kmsg.DescribeTopicPartitionsRequest{Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: "t"}}}
	wantEqual(t, "the described id", ask[*kmsg.DescribeTopicPartitionsResponse](w, page).Topics[0].TopicID, current.id)
}
