package kafka_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node"
	"tercet/node/kafka"
	"tercet/transport/fuzzseed"
)

func firstBeat(version int16, id string, topics ...string) *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{
		Version: version, Group: "g", MemberID: id, RebalanceTimeoutMillis: 60_000,
		SubscribedTopicNames: topics, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
}

// beat leaves in the request what an obedient client would send next.
func (w *wire) beat(request *kmsg.ConsumerGroupHeartbeatRequest, want *kerr.Error) *kmsg.ConsumerGroupHeartbeatResponse {
	w.t.Helper()
	response := ask[*kmsg.ConsumerGroupHeartbeatResponse](w, request)
	if wantCode(w.t, response.ErrorCode, want); want == nil {
		request.MemberID, request.MemberEpoch = *response.MemberID, response.MemberEpoch
	}
	if response.Assignment != nil {
		request.Topics = request.Topics[:0]
		for _, t := range response.Assignment.Topics {
			request.Topics = append(request.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic(t))
		}
	}
	return response
}

func (w *wire) describeConsumers(version int16, name string) kmsg.ConsumerGroupDescribeResponseGroup {
	request := &kmsg.ConsumerGroupDescribeRequest{Version: version, Groups: []string{name}}
	return ask[*kmsg.ConsumerGroupDescribeResponse](w, request).Groups[0]
}

func (w *wire) listGroups(states, types []string) (shown string) {
	for _, g := range ask[*kmsg.ListGroupsResponse](w, &kmsg.ListGroupsRequest{Version: 5, StatesFilter: states, TypesFilter: types}).Groups {
		shown += fmt.Sprintf("%s %s %s %s;", g.Group, g.GroupState, g.GroupType, g.ProtocolType)
	}
	return shown
}

func TestConsumersAreAssignedTheOffsetsTopic(t *testing.T) {
	t.Parallel()
	w := startNode(t, noRebalanceDelay).dial()
	w.joinAlone(joinRequest(0, "classic"), 0)
	byName, byPattern := firstBeat(1, "a", offsetsTopic), firstBeat(1, "a")
	byPattern.Group, byPattern.SubscribedTopicRegex = "h", new("__.*")
	for _, request := range []*kmsg.ConsumerGroupHeartbeatRequest{byName, byPattern} {
		w.beat(request, nil)
		wantEqual(t, "topics assigned", len(request.Topics), 1)
		assigned := w.describeConsumers(1, request.Group).Members[0].Assignment.TopicPartitions
		wantEqual(t, "the topic", assigned[0].Topic, offsetsTopic)
	}
}

func TestAConsumerGroupsLifeInEveryVersion(t *testing.T) {
	t.Parallel()
	w := startNode(t, noRebalanceDelay).dial()
	topic := w.createTopic("t", 2)
	w.joinAlone(joinRequest(0, "classic"), 0)
	for version, id := range []string{"", "chosen"} {
		version := int16(version)
		request := firstBeat(version, id, "t")
		request.RackID, request.ServerAssignor = new("rack"), new("range")
		wantEqual(t, "interval", w.beat(request, nil).HeartbeatIntervalMillis, 3000)
		wantEqual(t, "assignment", fmt.Sprint(request.Topics[0].TopicID == topic.id, request.Topics[0].Partitions), "true [0 1]")

		g := w.describeConsumers(version, "g")
		m := g.Members[0]
		wantEqual(t, "description", fmt.Sprintln(g.State, g.Epoch, g.AssignmentEpoch, g.AssignorName, m.MemberID == request.MemberID,
			m.MemberEpoch, *m.RackID, m.ClientID, m.ClientHost, m.SubscribedTopics, m.Assignment.TopicPartitions[0].Topic,
			m.TargetAssignment.TopicPartitions[0].Partitions), "Stable 1 1 range true 1 rack test /127.0.0.1 [t] t [0 1]\n")
		var assignment kmsg.ConsumerMemberAssignment
		must(t, assignment.ReadFrom(w.describeGroup(5, "g").Members[0].MemberAssignment))
		wantEqual(t, "as a classic group", fmt.Sprint(assignment.Topics), "[{t [0 1]}]")
		wantEqual(t, "by type", w.listGroups(nil, []string{"Consumer"}), "g Stable consumer consumer;")
		wantCode(t, w.deleteGroup(2, "g"), kerr.NonEmptyGroup)
		wantCode(t, ask[*kmsg.JoinGroupResponse](w, joinRequest(9, "g")).ErrorCode, kerr.InconsistentGroupProtocol)

		second := firstBeat(1, "second", "t")
		w.beat(second, nil)
		wantEqual(t, "by state", w.listGroups([]string{"reconciling"}, nil), "g Reconciling consumer consumer;")
		for _, leaver := range []*kmsg.ConsumerGroupHeartbeatRequest{request, second} {
			leaver.MemberEpoch = -1
			wantEqual(t, "epoch", w.beat(leaver, nil).MemberEpoch, -1)
		}
		wantEqual(t, "state", w.describeConsumers(version, "g").State, "Empty")
		wantCode(t, w.deleteGroup(2, "g"), nil)
		wantCode(t, w.describeConsumers(version, "g").ErrorCode, kerr.GroupIDNotFound)
		wantCode(t, w.describeConsumers(version, "classic").ErrorCode, kerr.GroupIDNotFound)
	}
}

func TestRefusedBeats(t *testing.T) {
	t.Parallel()
	w := startNode(t, noRebalanceDelay).dial()
	w.joinAlone(joinRequest(0, "classic"), 0)
	static := firstBeat(1, "static", "t")
	static.InstanceID = new("pod")
	w.beat(static, nil)
	type request = kmsg.ConsumerGroupHeartbeatRequest
	for want, change := range map[*kerr.Error]func(*request){
		kerr.InvalidRequest:           func(r *request) { r.MemberID = "" },
		kerr.GroupIDNotFound:          func(r *request) { r.Group = "classic" },
		kerr.UnsupportedAssignor:      func(r *request) { r.ServerAssignor = new("mine") },
		kerr.InvalidRegularExpression: func(r *request) { r.SubscribedTopicRegex = new("(") },
		kerr.UnreleasedInstanceID:     func(r *request) { r.InstanceID = new("pod") },
		kerr.FencedInstanceID:         func(r *request) { r.InstanceID, r.MemberEpoch = new("pod"), 1 },
		kerr.UnknownMemberID:          func(r *request) { r.MemberEpoch = 1 },
		kerr.FencedMemberEpoch:        func(r *request) { r.MemberID, r.MemberEpoch = "static", 7 },
	} {
		r := firstBeat(1, "new", "t")
		change(r)
		wantEqual(t, "has a message", w.beat(r, want).ErrorMessage != nil, true)
	}
}

func TestAPatternFollowsTopics(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	request := firstBeat(1, "m")
	request.SubscribedTopicRegex = new("t[0-9]")
	wantOwned := func(want string) {
		t.Helper()
		w.beat(request, nil)
		w.beat(request, nil)
		var owned []int32
		for _, topic := range request.Topics {
			owned = append(owned, topic.Partitions...)
		}
		wantEqual(t, "owned", fmt.Sprint(owned), want)
	}
	w.createTopic("t10", 1)
	wantOwned("[]")
	w.createTopic("t1", 1)
	wantOwned("[0]")
	grow := &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "t1", Count: 2}}}
	wantCode(t, ask[*kmsg.CreatePartitionsResponse](w, grow).Topics[0].ErrorCode, nil)
	wantOwned("[0 1]")
	wantCode(t, w.deleteTopic(kmsg.DeleteTopicsRequestTopic{Topic: new("t1")}), nil)
	wantOwned("[]")
}

func TestStaleEpochsOnTheWire(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	topic := w.createTopic("t", 1)
	w.beat(firstBeat(1, "m", "t"), nil)
	for epoch, want := range map[int32]*kerr.Error{1: nil, 2: kerr.StaleMemberEpoch} {
		commit := topic.commit(9, "g", 5)
		commit.MemberID, commit.Generation = "m", epoch
		w.wantCommit(commit, want)
		fetch := &kmsg.OffsetFetchRequest{Version: 9, Groups: []kmsg.OffsetFetchRequestGroup{{Group: "g", MemberID: new("m"), MemberEpoch: epoch}}}
		wantCode(t, ask[*kmsg.OffsetFetchResponse](w, fetch).Groups[0].ErrorCode, want)
	}
}

func TestOffsetDelete(t *testing.T) {
	t.Parallel()
	w := startNode(t, noRebalanceDelay).dial()
	read, unread := w.createTopic("read", 1), w.createTopic("unread", 1)
	request := &kmsg.OffsetDeleteRequest{Group: "g"}
	for _, name := range []string{"read", "unread", "missing"} {
		request.Topics = append(request.Topics, kmsg.OffsetDeleteRequestTopic{Topic: name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}})
	}
	wantCode(t, ask[*kmsg.OffsetDeleteResponse](w, request).ErrorCode, kerr.GroupIDNotFound)
	w.wantCommit(read.commit(9, "g", 1), nil)
	w.wantCommit(unread.commit(9, "g", 1), nil)
	join := joinRequest(9, "g")
	join.Protocols[0].Metadata = (&kmsg.ConsumerMemberMetadata{Version: 3, Topics: []string{"read"}}).AppendTo(nil)
	w.joinAlone(join, 5)
	response := ask[*kmsg.OffsetDeleteResponse](w, request)
	for i, want := range []*kerr.Error{kerr.GroupSubscribedToTopic, nil, kerr.UnknownTopicOrPartition} {
		wantCode(t, response.Topics[i].Partitions[0].ErrorCode, want)
	}
	wantEqual(t, "offsets", w.committed(9, "g", read), "0:1/3/note/0")
}

func TestAnIdleGroupExpires(t *testing.T) {
	t.Parallel()
	w := startNode(t, func(config *node.Config) { config.OffsetRetention = 200 * time.Millisecond }).dial()
	topic := w.createTopic("t", 1)
	commit := topic.commit(2, "g", 1)
	commit.Topics[0].Partitions[0].Metadata = nil // It is no sign of RocketMQ in this release's commits.
	w.wantCommit(commit, nil)
	eventually(t, "the group is gone", func() bool { return w.listGroups(nil, nil) == "" })
	wantEqual(t, "offsets", w.committed(9, "g", topic), "")
}

func TestFranzGoSwitchesToTheConsumerProtocol(t *testing.T) {
	t.Parallel()
	n := startNode(t, noRebalanceDelay, func(config *node.Config) { config.ConsumerSessionTimeout = 2 * time.Second })
	w := n.dial()
	topic := w.createTopic("t", 4)
	classic := n.consumer()
	w.writeToEach(topic, 4, 0, "classic")
	classic.consume(4, "classic")
	classic.Close()

	first := n.consumer(kgo.ServerSideBalancer())
	first.awaitPartitions(4)
	second := n.consumer(kgo.ServerSideBalancer())
	taken, _ := second.awaitPartitions(2)
	kept, revoked := first.awaitPartitions(2)
	wantEqual(t, "shares", fmt.Sprint(slices.Concat(kept, taken), revoked), "[0 1 2 3] 2")
	wantEqual(t, "type", w.listGroups(nil, nil), "g Stable consumer consumer;")
	w.writeToEach(topic, 4, 1, "shared")
	first.consume(2, "shared")
	second.consume(2, "shared")
}

// kmsg is the reference.
func FuzzSubscribedTopics(f *testing.F) {
	fuzzseed.Add(f, (&kmsg.ConsumerMemberMetadata{Version: 3, Topics: []string{"a", "bc"}, UserData: []byte("x")}).AppendTo(nil))
	f.Fuzz(func(t *testing.T, metadata []byte) {
		var want kmsg.ConsumerMemberMetadata
		if got, readable := kafka.SubscribedTopics(metadata); want.ReadFrom(metadata) == nil && (!readable || !slices.Equal(got, want.Topics)) {
			t.Fatalf("got %q, want %q", got, want.Topics)
		}
	})
}
