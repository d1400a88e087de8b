package workload

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

const consumerProtocol = "consumer"

// rebalance joins and syncs once, and reports whether to go on without a pause.
func (m *member) rebalance() bool {
	if !m.group.cooperative {
		m.keepOnly(nil)
	}
	join := kmsg.NewPtrJoinGroupRequest()
	join.Group, join.MemberID, join.InstanceID = m.group.name, m.id, m.instance
	join.SessionTimeoutMillis = int32(m.session.Milliseconds())
	join.RebalanceTimeoutMillis = join.SessionTimeoutMillis
	join.ProtocolType = consumerProtocol
	join.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: m.group.assignor(), Metadata: m.subscription()}}
	k := m.askCoordinator(join, maxSession)
	asked := k.Start
	if k.err != nil {
		return false
	}
	joined := k.response.(*kmsg.JoinGroupResponse)
	if joined.ErrorCode == kerr.MemberIDRequired.Code && joined.Version >= 4 && m.id == "" {
		m.id = joined.MemberID
		return m.id != ""
	}
	if m.group.shared && joined.ErrorCode == kerr.InconsistentGroupProtocol.Code || !m.accepted(k, joined.ErrorCode, groupErrors) {
		return false
	}
	m.id, m.generation = joined.MemberID, joined.Generation

	request := kmsg.NewPtrSyncGroupRequest()
	request.Group, request.Generation = m.group.name, m.generation
	request.MemberID, request.InstanceID = m.id, m.instance
	request.ProtocolType, request.Protocol = &join.ProtocolType, joined.Protocol
	if joined.LeaderID == m.id && !joined.SkipAssignment {
		request.GroupAssignment = m.assign(joined.Members)
	}
	if k = m.askCoordinator(request, maxSession); k.err != nil {
		return false
	}
	synced := k.response.(*kmsg.SyncGroupResponse)
	return m.accepted(k, synced.ErrorCode, groupErrors) && m.adopt(k, asked, synced.MemberAssignment)
}

func (g *group) assignor() string {
	if g.cooperative {
		return "cooperative-roundrobin"
	}
	return "roundrobin"
}

// dealt lists the partitions that the group shares out.
func (m *member) dealt() []checker.Partition { return m.w.orAll(m.subscribed) }

// subscription lists what the member holds. When partitions are left over it also has the generation,
// because only a change to its subscription lets a follower start a rebalance.
func (m *member) subscription() []byte {
	subscription := kmsg.ConsumerMemberMetadata{Version: 1, Topics: m.w.topics}
	if m.subscribed != nil {
		subscription.Topics = topicsOf(m.subscribed)
	}
	if m.generation >= 0 && m.covered < len(m.dealt()) {
		subscription.UserData = kbin.AppendInt32(nil, m.generation)
	}
	for _, partition := range m.assigned {
		subscription.OwnedPartitions = append(subscription.OwnedPartitions,
			kmsg.ConsumerMemberMetadataOwnedPartition{Topic: partition.Topic, Partitions: []int32{partition.Index}})
	}
	return subscription.AppendTo(nil)
}

// assign deals the partitions out in turn. One that another member still holds is withheld until the
// next generation. Each assignment's user data is the number dealt to all.
func (m *member) assign(members []kmsg.JoinGroupResponseMember) []kmsg.SyncGroupRequestGroupAssignment {
	if !slices.ContainsFunc(members, func(other kmsg.JoinGroupResponseMember) bool { return other.MemberID == m.id }) {
		m.fault("it leads generation %d of %s, but is not in its list of members", m.generation, m.group.name)
		return nil
	}
	slices.SortFunc(members, func(a, b kmsg.JoinGroupResponseMember) int {
		return cmp.Compare(a.MemberID, b.MemberID)
	})
	withheld := map[checker.Partition]bool{}
	for i, other := range members {
		var subscription kmsg.ConsumerMemberMetadata
		if err := subscription.ReadFrom(other.ProtocolMetadata); err != nil {
			m.fault("the subscription of member %s arrived malformed: %v", other.MemberID, err)
		}
		for _, owned := range subscription.OwnedPartitions {
			for _, index := range owned.Partitions {
				partition := checker.Partition{Topic: owned.Topic, Index: index}
				if slices.Index(m.dealt(), partition)%len(members) != i {
					withheld[partition] = true
				}
			}
		}
	}
	shares := make([]kmsg.ConsumerMemberAssignment, len(members))
	for i, partition := range m.dealt() {
		if share := &shares[i%len(members)]; !withheld[partition] {
			share.Topics = append(share.Topics,
				kmsg.ConsumerMemberAssignmentTopic{Topic: partition.Topic, Partitions: []int32{partition.Index}})
		}
	}
	assignments := make([]kmsg.SyncGroupRequestGroupAssignment, len(members))
	for i, share := range shares {
		share.UserData = kbin.AppendInt32(nil, int32(len(m.dealt())-len(withheld)))
		assignments[i].MemberID, assignments[i].MemberAssignment = members[i].MemberID, share.AppendTo(nil)
	}
	return assignments
}

// adopt takes up an assignment. A member that had to give something up joins again at once.
func (m *member) adopt(k *call, asked time.Duration, encoded []byte) bool {
	var share kmsg.ConsumerMemberAssignment
	// As in Kafka, the assignment is empty for a static member that came back while the leader was assigning.
	if err := share.ReadFrom(encoded); err != nil && (len(encoded) > 0 || m.instance == nil) {
		m.fault("%s got an assignment of %d bytes that no leader made, in generation %d",
			k, len(encoded), m.generation)
		return false
	}
	var partitions []checker.Partition
	for _, topic := range share.Topics {
		for _, index := range topic.Partitions {
			partitions = append(partitions, checker.Partition{Topic: topic.Topic, Index: index})
		}
	}
	m.note("holds %v in generation %d, as %s", partitions, m.generation, m.id)
	m.history.RecordAssignment(checker.Assignment{
		Asked: asked, At: k.End, Client: m.name, Group: m.group.name, Generation: m.generation, Partitions: partitions,
	})
	userData := kbin.Reader{Src: share.UserData}
	m.covered = int(userData.Int32())
	m.stable = !m.keepOnly(partitions)
	m.nextHeartbeat = m.now() + m.session/3
	return true
}
