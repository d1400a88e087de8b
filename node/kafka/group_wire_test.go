package kafka_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node"
	"tercet/node/group"
)

func noRebalanceDelay(config *node.Config) { config.InitialRebalanceDelay = 0 }

func joinRequest(version int16, name string) *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Version: version, Group: name, SessionTimeoutMillis: 60_000, RebalanceTimeoutMillis: 60_000,
		ProtocolType: "consumer",
		Protocols:    []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: []byte("topics")}},
	}
}

// joinAlone makes a stable group of one member.
func (w *wire) joinAlone(request *kmsg.JoinGroupRequest, syncVersion int16) *kmsg.JoinGroupResponse {
	w.t.Helper()
	joined := ask[*kmsg.JoinGroupResponse](w, request)
	if request.Version >= 4 && request.InstanceID == nil {
		wantCode(w.t, joined.ErrorCode, kerr.MemberIDRequired)
		request.MemberID = joined.MemberID
		joined = ask[*kmsg.JoinGroupResponse](w, request)
	}
	wantCode(w.t, joined.ErrorCode, nil)
	synced := ask[*kmsg.SyncGroupResponse](w, &kmsg.SyncGroupRequest{
		Version: syncVersion, Group: request.Group, Generation: joined.Generation, MemberID: joined.MemberID,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{
			{MemberID: joined.MemberID, MemberAssignment: []byte("work")},
		},
	})
	wantCode(w.t, synced.ErrorCode, nil)
	wantEqual(w.t, "assignment", string(synced.MemberAssignment), "work")
	return joined
}

func (w *wire) describeGroup(version int16, name string) kmsg.DescribeGroupsResponseGroup {
	w.t.Helper()
	request := &kmsg.DescribeGroupsRequest{Version: version, Groups: []string{name, name}}
	groups := ask[*kmsg.DescribeGroupsResponse](w, request).Groups
	wantEqual(w.t, "groups described", len(groups), 1)
	return groups[0]
}

func (w *wire) deleteGroup(version int16, name string) int16 {
	request := &kmsg.DeleteGroupsRequest{Version: version, Groups: []string{name}}
	return ask[*kmsg.DeleteGroupsResponse](w, request).Groups[0].ErrorCode
}

func (topic testTopic) commit(version int16, name string, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{
		Version: version, Group: name, Generation: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{
			Topic: topic.name, TopicID: topic.id,
			Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: 3, Metadata: new("note")}},
		}},
	}
}

func (w *wire) wantCommit(request *kmsg.OffsetCommitRequest, want ...*kerr.Error) {
	w.t.Helper()
	for i, p := range ask[*kmsg.OffsetCommitResponse](w, request).Topics[0].Partitions {
		wantCode(w.t, p.ErrorCode, want[i])
	}
}

// committed shows each partition's answer as "index:offset/epoch/metadata/code". With no
// partitions it asks for all topics.
func (w *wire) committed(version int16, name string, topic testTopic, partitions ...int32) string {
	w.t.Helper()
	request := &kmsg.OffsetFetchRequest{Version: version, Group: name}
	request.Groups = []kmsg.OffsetFetchRequestGroup{{Group: name}}
	if partitions != nil {
		request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: topic.name, Partitions: partitions}}
		request.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{
			{Topic: topic.name, TopicID: topic.id, Partitions: partitions},
		}
	}
	response := ask[*kmsg.OffsetFetchResponse](w, request)
	var shown []string
	show := func(p kmsg.OffsetFetchResponseTopicPartition) {
		shown = append(shown, fmt.Sprintf("%d:%d/%d/%s/%d", p.Partition, p.Offset, p.LeaderEpoch, *p.Metadata, p.ErrorCode))
	}
	for _, answered := range response.Topics {
		wantEqual(w.t, "topic", answered.Topic, topic.name)
		for _, p := range answered.Partitions {
			show(p)
		}
	}
	for _, g := range response.Groups {
		for _, answered := range g.Topics {
			wantEqual(w.t, "same topic", answered.Topic == topic.name || answered.TopicID == topic.id, true)
			for _, p := range answered.Partitions {
				show(kmsg.OffsetFetchResponseTopicPartition(p))
			}
		}
	}
	return strings.Join(shown, " ")
}

func (w *wire) findCoordinator(version int16, keyType int8, key string) kmsg.FindCoordinatorResponseCoordinator {
	found := ask[*kmsg.FindCoordinatorResponse](w, &kmsg.FindCoordinatorRequest{
		Version: version, CoordinatorType: keyType, CoordinatorKey: key, CoordinatorKeys: []string{key},
	})
	if version >= 4 {
		return found.Coordinators[0]
	}
	return kmsg.FindCoordinatorResponseCoordinator{
		NodeID: found.NodeID, Host: found.Host, Port: found.Port, ErrorCode: found.ErrorCode,
	}
}

func TestFindCoordinatorInEveryVersion(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	w := n.dial()
	for version := range int16(7) {
		found := w.findCoordinator(version, 0, "g")
		wantEqual(t, "coordinator", fmt.Sprintf("%d %s:%d", found.NodeID, found.Host, found.Port), "1 "+n.address)
		if version > 0 {
			wantCode(t, w.findCoordinator(version, 1, "t").ErrorCode, nil)
			wantCode(t, w.findCoordinator(version, 1, "").ErrorCode, kerr.InvalidRequest)
			wantCode(t, w.findCoordinator(version, 2, "s").ErrorCode, kerr.InvalidRequest)
		}
	}
}

func TestAGroupsLifeInEveryVersion(t *testing.T) {
	t.Parallel()
	w := startNode(t, noRebalanceDelay).dial()
	for version := range int16(10) {
		name := fmt.Sprint("group-", version)
		joined := w.joinAlone(joinRequest(version, name), min(version, 5))
		wantEqual(t, "join", fmt.Sprintf("%s %s", *joined.Protocol, joined.Members[0].ProtocolMetadata), "range topics")
		wantEqual(t, "leader", joined.LeaderID, joined.MemberID)

		beat := &kmsg.HeartbeatRequest{Version: min(version, 4), Group: name, MemberID: joined.MemberID, Generation: 1}
		wantCode(t, ask[*kmsg.HeartbeatResponse](w, beat).ErrorCode, nil)
		beat.Generation++
		wantCode(t, ask[*kmsg.HeartbeatResponse](w, beat).ErrorCode, kerr.IllegalGeneration)

		g := w.describeGroup(min(version, 6), name)
		m := g.Members[0]
		wantEqual(t, "description", fmt.Sprintf("%s %s %s %s %s %s %s", g.State, g.ProtocolType, g.Protocol,
			m.ClientID, m.ClientHost, m.ProtocolMetadata, m.MemberAssignment),
			"Stable consumer range test /127.0.0.1 topics work")
		listed := ask[*kmsg.ListGroupsResponse](w, &kmsg.ListGroupsRequest{Version: min(version, 5)}).Groups
		wantEqual(t, "list", fmt.Sprint(len(listed), listed[0].Group, listed[0].ProtocolType), "1"+name+"consumer")
		wantCode(t, w.deleteGroup(min(version, 2), name), kerr.NonEmptyGroup)

		for _, want := range []*kerr.Error{nil, kerr.UnknownMemberID} {
			left := ask[*kmsg.LeaveGroupResponse](w, &kmsg.LeaveGroupRequest{
				Version: min(version, 5), Group: name, MemberID: joined.MemberID,
				Members: []kmsg.LeaveGroupRequestMember{{MemberID: joined.MemberID}},
			})
			if version >= 3 {
				wantCode(t, left.ErrorCode, nil)
				left.ErrorCode = left.Members[0].ErrorCode
			}
			wantCode(t, left.ErrorCode, want)
		}
		wantEqual(t, "state", w.describeGroup(0, name).State, "Empty")
		wantCode(t, w.deleteGroup(min(version, 2), name), nil)
		wantCode(t, w.deleteGroup(min(version, 2), name), kerr.GroupIDNotFound)
		g = w.describeGroup(min(version, 6), name)
		wantEqual(t, "state", g.State, "Dead")
		wantEqual(t, "reported as not found", g.ErrorCode == kerr.GroupIDNotFound.Code, version >= 6)
	}
}

func TestAStaticLeaderReturnsInEveryVersion(t *testing.T) {
	t.Parallel()
	w := startNode(t, noRebalanceDelay).dial()
	for version := int16(5); version <= 9; version++ {
		request := joinRequest(version, fmt.Sprint("group-", version))
		request.InstanceID = new("pod")
		first, second := w.joinAlone(request, 5), w.joinAlone(request, 5)
		wantEqual(t, "generation", second.Generation, first.Generation)
		wantEqual(t, "skips the assignment", second.SkipAssignment, version == 9)
		wantEqual(t, "is told that it leads", second.LeaderID == second.MemberID, version == 9)
		wantCode(t, ask[*kmsg.HeartbeatResponse](w, &kmsg.HeartbeatRequest{
			Version: 3, Group: request.Group, Generation: 1, MemberID: first.MemberID, InstanceID: new("pod"),
		}).ErrorCode, kerr.FencedInstanceID)
	}
}

func TestListGroupsFilters(t *testing.T) {
	t.Parallel()
	w := startNode(t, noRebalanceDelay).dial()
	w.joinAlone(joinRequest(0, "busy"), 0)
	w.wantCommit(w.createTopic("t", 1).commit(2, "idle", 1), nil)
	list := func(states, types []string) (shown string) {
		request := &kmsg.ListGroupsRequest{Version: 5, StatesFilter: states, TypesFilter: types}
		for _, g := range ask[*kmsg.ListGroupsResponse](w, request).Groups {
			shown += fmt.Sprintf("%s %s %s;", g.Group, g.GroupState, g.GroupType)
		}
		return shown
	}
	wantEqual(t, "classic", list(nil, []string{"Classic"}), "busy Stable classic;idle Empty classic;")
	wantEqual(t, "empty", list([]string{"EMPTY", "Dead"}, nil), "idle Empty classic;")
	wantEqual(t, "share", list(nil, []string{"share"}), "")
}

func TestOffsetsInEveryVersion(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	topic := w.createTopic("t", 2)
	for version := range int16(11) {
		w.wantCommit(topic.commit(version, "g", int64(version)), nil)
		epoch := -1
		if version >= 6 {
			epoch = 3
		}
		want := fmt.Sprintf("0:%d/%d/note/0", version, epoch)
		wantEqual(t, "named", w.committed(version, "g", topic, 0, 1, 0, 9), want+" 1:-1/-1//0 9:-1/-1//0")
		if version >= 2 {
			wantEqual(t, "all", w.committed(version, "g", topic), want)
		}
	}
}

func TestRefusedCommits(t *testing.T) {
	t.Parallel()
	w := startNode(t, noRebalanceDelay).dial()
	topic, missing := w.createTopic("t", 2), testTopic{"missing", [16]byte{1}}
	w.wantCommit(missing.commit(9, "g", 1), kerr.UnknownTopicOrPartition)
	w.wantCommit(missing.commit(10, "g", 1), kerr.UnknownTopicID)
	wantEqual(t, "by name", w.committed(9, "g", missing, 0), "0:-1/-1//0")
	wantEqual(t, "by id", w.committed(10, "g", missing, 0), "0:-1/-1//100")
	w.wantCommit(topic.commit(9, strings.Repeat("g", group.MaxNameBytes+1), 1), kerr.InvalidGroupID)

	mixed := topic.commit(9, "g", 5)
	mixed.Topics[0].Partitions = append(mixed.Topics[0].Partitions,
		kmsg.OffsetCommitRequestTopicPartition{Partition: 1, Metadata: new(strings.Repeat("m", 4097))},
		kmsg.OffsetCommitRequestTopicPartition{Partition: -1})
	w.wantCommit(mixed, nil, kerr.OffsetMetadataTooLarge, kerr.UnknownTopicOrPartition)

	w.joinAlone(joinRequest(9, "g"), 5)
	w.wantCommit(topic.commit(9, "g", 6), kerr.UnknownMemberID)
	wantEqual(t, "offsets", w.committed(9, "g", topic), "0:5/3/note/0")
}

func TestARecreatedTopicHasNoOffsets(t *testing.T) {
	t.Parallel()
	w := startNode(t).dial()
	w.wantCommit(w.createTopic("t", 1).commit(9, "g", 5), nil)
	wantCode(t, w.deleteTopic(kmsg.DeleteTopicsRequestTopic{Topic: new("t")}), nil)
	topic := w.createTopic("t", 1)
	wantEqual(t, "named", w.committed(9, "g", topic, 0), "0:-1/-1//0")
	wantEqual(t, "all", w.committed(9, "g", topic), "")
}

func TestOnlyTheCoordinatorServesAGroup(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	w := nodes[0].dial()
	topic := w.createTopic("t", 1)
	var found kmsg.FindCoordinatorResponseCoordinator
	eventually(t, "the group has a coordinator", func() bool {
		found = w.findCoordinator(4, 0, "g")
		return found.ErrorCode == 0
	})
	nodes[found.NodeID-1].dial().wantCommit(topic.commit(9, "g", 1), nil)

	w = nodes[found.NodeID%3].dial()
	w.wantCommit(topic.commit(9, "g", 2), kerr.NotCoordinator)
	wantEqual(t, "offsets", w.committed(1, "g", topic, 0), "0:-1/-1//16")
	for _, code := range []int16{
		ask[*kmsg.JoinGroupResponse](w, joinRequest(9, "g")).ErrorCode,
		ask[*kmsg.SyncGroupResponse](w, &kmsg.SyncGroupRequest{Group: "g"}).ErrorCode,
		ask[*kmsg.HeartbeatResponse](w, &kmsg.HeartbeatRequest{Group: "g"}).ErrorCode,
		ask[*kmsg.LeaveGroupResponse](w, &kmsg.LeaveGroupRequest{Group: "g"}).ErrorCode,
		ask[*kmsg.OffsetFetchResponse](w, &kmsg.OffsetFetchRequest{Version: 2, Group: "g"}).ErrorCode,
		w.describeGroup(0, "g").ErrorCode,
		w.deleteGroup(0, "g"),
	} {
		wantCode(t, code, kerr.NotCoordinator)
	}
}
