package workload

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

// ConsumerSession is the session that the nodes must give to members of the consumer protocol.
const ConsumerSession = maxSession

// The epochs that join, leave, and leave as a static member.
const joinEpoch, leaveEpoch, awayEpoch = 0, -1, -2

var beatErrors = slices.Concat(coordinatorErrors, []*kerr.Error{
	kerr.UnknownMemberID, kerr.FencedMemberEpoch, kerr.FencedInstanceID, kerr.UnreleasedInstanceID,
})

// A beater is a member that speaks the consumer protocol, in which the coordinator assigns.
type beater struct {
	*member
	assignor *string
	// byPattern subscribes with a regular expression.
	byPattern bool
	beatLife
}

// A beatLife is what a beater forgets when its process ends.
type beatLife struct {
	// seats is what it tells the coordinator that it owns.
	seats []*seat
	// revoked are the seats that it has been told to give up, and will at revokeAt.
	revoked  []*seat
	revokeAt time.Duration
	// reported says that the coordinator has heard of the seats. sure says that the last beat succeeded.
	reported, sure bool
}

// A seat is a partition that the member was given.
type seat struct {
	topic [16]byte
	index int32
	// tenure is recorded, and has its partition, once the member knows which that is.
	tenure *checker.Tenure
}

func (m *member) runBeater() {
	b := &beater{member: m, assignor: pick(m.rng, nil, new("uniform"), new("range"))}
	m.versions[kmsg.Metadata] = max(m.versions[kmsg.Metadata], metadataWithIDs)
	m.versions[kmsg.OffsetCommit] = max(m.versions[kmsg.OffsetCommit], 9)
	m.versions[kmsg.ConsumerGroupHeartbeat] = pick[int16](m.rng, 0, 1, 1)
	b.byPattern = m.versions[kmsg.ConsumerGroupHeartbeat] >= 1 && chance(m.rng, 40)
	m.comeAndGo(ConsumerSession, func(end time.Duration) {
		m.life, b.beatLife = life{committed: map[checker.Partition]int64{}}, beatLife{}
		m.live(end, b.step)
	}, 60, b.leave)
}

func (b *beater) step() (progressed bool) {
	switch {
	case !b.stable || b.now() >= b.nextHeartbeat:
		return b.beat()
	case b.revoked != nil && b.now() >= b.revokeAt:
		b.vouchByCommits(b.commit)
		b.seats = slices.DeleteFunc(b.seats, func(s *seat) bool { return slices.Contains(b.revoked, s) })
		b.revoked, b.reported, b.nextHeartbeat = nil, false, 0
		b.resolve()
	case len(b.cursors) < len(b.assigned):
		return b.resumeFromCommits()
	default:
		b.vouchByCommits(b.consume)
	}
	return true
}

// beat leaves out what the coordinator has already heard, as real clients do.
func (b *beater) beat() bool {
	if !b.stable {
		b.generation, b.beatLife = joinEpoch, beatLife{}
		b.keepOnly(nil)
	}
	if b.id == "" && b.versions[kmsg.ConsumerGroupHeartbeat] >= 1 {
		b.id = fmt.Sprintf("%s-%08x", b.name, b.rng.Uint32())
	}
	request := b.beatRequest(b.generation)
	if !b.sure {
		request.RebalanceTimeoutMillis, request.ServerAssignor = int32(maxSession.Milliseconds()), b.assignor
		if request.SubscribedTopicNames = b.w.topics; b.byPattern {
			request.SubscribedTopicNames, request.SubscribedTopicRegex = []string{}, new(strings.Join(b.w.topics, "|"))
		}
	}
	if !b.sure || !b.reported {
		request.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		for _, s := range b.seats {
			request.Topics = append(request.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: s.topic, Partitions: []int32{s.index}})
		}
	}
	b.sure = false
	k := b.askCoordinator(request, 0)
	if k.err != nil {
		return false
	}
	response := k.response.(*kmsg.ConsumerGroupHeartbeatResponse)
	if response.ErrorCode == kerr.FencedMemberEpoch.Code {
		b.stable = false
	}
	if !b.accepted(k, response.ErrorCode, beatErrors) {
		return false
	}
	if response.MemberEpoch < max(b.generation, 1) || response.MemberID == nil {
		b.fault("%s took the member from epoch %d to %d, or gave it no id", k, b.generation, response.MemberEpoch)
		return false
	}
	b.id, b.generation, b.stable, b.sure, b.reported = *response.MemberID, response.MemberEpoch, true, true, true
	b.nextHeartbeat = b.now() + millis(int(response.HeartbeatIntervalMillis))
	for _, s := range b.seats {
		s.tenure.Vouched = k.Start
	}
	if response.Assignment != nil {
		b.adopt(k, response.Assignment.Topics)
	}
	if !b.resolve() {
		b.refresh()
	}
	return true
}

func (b *beater) beatRequest(epoch int32) *kmsg.ConsumerGroupHeartbeatRequest {
	request := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	request.Group, request.MemberID, request.MemberEpoch, request.InstanceID = b.group.name, b.id, epoch, b.instance
	return request
}

// adopt takes up new partitions at once. It may go on reading revoked ones for a few beats.
func (b *beater) adopt(k *call, topics []kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic) {
	wasRevoking := b.revoked != nil
	b.revoked = slices.Clone(b.seats)
	given := checker.Assignment{Asked: k.Start, At: k.End, Client: b.name, Group: b.group.name, Generation: b.generation}
	for _, topic := range topics {
		for _, index := range topic.Partitions {
			same := func(s *seat) bool { return s.topic == topic.TopicID && s.index == index }
			if b.revoked = slices.DeleteFunc(b.revoked, same); !slices.ContainsFunc(b.seats, same) {
				tenure := &checker.Tenure{Granted: k.Span, Client: b.name, Group: b.group.name, Incarnation: topic.TopicID}
				b.seats, b.reported, b.nextHeartbeat = append(b.seats, &seat{topic.TopicID, index, tenure}), false, 0
			}
			if partition := b.named("", topic.TopicID, index); partition.Topic != "" {
				given.Partitions = append(given.Partitions, partition)
			}
		}
	}
	b.note("is given %v in epoch %d, as %s", given.Partitions, b.generation, b.id)
	b.history.RecordAssignment(given)
	if len(b.revoked) == 0 {
		b.revoked = nil
	} else if !wasRevoking {
		b.revokeAt = b.now() + pick(b.rng, 0, 0, maxSession/20, maxSession/2)
	}
}

// resolve makes the seats the member's partitions, and reports whether it knows them all.
func (b *beater) resolve() (all bool) {
	all = true
	var partitions []checker.Partition
	for _, s := range b.seats {
		partition := b.named("", s.topic, s.index)
		switch {
		case !slices.Contains(b.w.partitions, partition):
			all = false
			continue
		case s.tenure.Partition != partition:
			s.tenure.Partition = partition
			b.history.RecordTenure(s.tenure)
		}
		if !slices.Contains(partitions, partition) { // After a loss, a topic may have had two ids.
			partitions = append(partitions, partition)
		}
	}
	b.keepOnly(partitions)
	return all
}

// vouchByCommits takes each commit that is accepted during the work as the coordinator's word that the
// partition was still the member's.
func (b *beater) vouchByCommits(work func()) {
	began, before := b.now(), maps.Clone(b.committed)
	work()
	for _, s := range b.seats {
		if partition := s.tenure.Partition; b.committed[partition] != before[partition] && b.topicID(partition.Topic) == s.topic {
			s.tenure.Vouched = began
		}
	}
}

func (b *beater) leave() {
	if b.vouchByCommits(b.commit); b.coordinator.address == "" || b.id == "" {
		return
	}
	b.note("leaves")
	request := b.beatRequest(leaveEpoch)
	if b.instance != nil && chance(b.rng, 80) {
		request.MemberEpoch = awayEpoch
	}
	if k := b.askCoordinator(request, 0); k.err == nil {
		k.accepted(k.response.(*kmsg.ConsumerGroupHeartbeatResponse).ErrorCode, beatErrors)
	}
}
