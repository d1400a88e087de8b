package workload

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
)

// shareGroup is the share group that reads the input.
const shareGroup = "workers"

// A sharer is a member of the share group. It reads from one node at a time.
type sharer struct {
	*member
	sessions map[string]*shareSession
	// nextSetup is when it will next set the group's configs.
	nextSetup time.Duration
}

func runSharer(c *client) {
	x := &c.w.txn
	c.versions[kmsg.Metadata] = max(c.versions[kmsg.Metadata], metadataWithIDs)
	c.versions[kmsg.ShareFetch] = int16(between(c.rng, 1, 2))
	c.versions[kmsg.ShareAcknowledge] = c.versions[kmsg.ShareFetch]
	s := &sharer{member: &member{client: c}}
	for !x.processed {
		s.id, s.generation, s.nextHeartbeat = fmt.Sprintf("%s-%08x", c.name, c.rng.Uint32()), joinEpoch, 0
		s.sessions = map[string]*shareSession{}
		if s.live(c.now() + around(c.rng, 15*time.Second)); chance(c.rng, 50) {
			s.leave()
		} else {
			c.note("vanishes")
		}
		c.disconnect()
	}
}

// live works until the given time or, once the faults have ended, until all is done.
func (s *sharer) live(end time.Duration) {
	for pace := (backoff{}); !s.w.txn.processed && (s.w.phase > running || s.now() < end); {
		var progressed bool
		switch {
		case s.nextSetup == 0 || s.w.config.Lossy && s.now() >= s.nextSetup:
			progressed = s.configure()
		case s.now() >= s.nextHeartbeat:
			// Like a real client, it goes on reading while it has no coordinator.
			if progressed = s.beat(); !progressed && s.generation != joinEpoch {
				s.nextHeartbeat = s.now() + time.Second
			}
		default:
			progressed = s.poll(pick(s.rng, s.w.txn.inputs...))
		}
		if progressed {
			pace = backoff{}
		} else {
			s.sleep(pace.next(s.rng))
		}
	}
}

// configure has the group read from the start, and never give up on a record.
func (s *sharer) configure() bool {
	set := func(name, value string) kmsg.IncrementalAlterConfigsRequestResourceConfig {
		return kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: kmsg.IncrementalAlterConfigOpSet, Value: &value}
	}
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: shareGroup,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{
			set("share.auto.offset.reset", "earliest"), set("share.delivery.count.limit", "1000"),
			set("share.record.lock.duration.ms", strconv.Itoa(s.w.txn.LockMillis)),
		},
	}}
	k := s.ask(s.anyNode(), request, 0)
	if k.err != nil || !k.accepted(k.response.(*kmsg.IncrementalAlterConfigsResponse).Resources[0].ErrorCode, adminErrors) {
		s.cluster.informant = ""
		return false
	}
	s.nextSetup = s.now() + 5*time.Second
	return true
}

func (s *sharer) beatRequest(epoch int32) *kmsg.ShareGroupHeartbeatRequest {
	return &kmsg.ShareGroupHeartbeatRequest{
		GroupID: shareGroup, MemberID: s.id, MemberEpoch: epoch, SubscribedTopicNames: []string{inputTopic},
	}
}

func (s *sharer) beat() bool {
	if !s.hasCoordinator(shareGroup) {
		return false
	}
	k := s.askCoordinator(s.beatRequest(s.generation), 0)
	if k.err != nil {
		return false
	}
	response := k.response.(*kmsg.ShareGroupHeartbeatResponse)
	if !k.accepted(response.ErrorCode, beatErrors) {
		if s.coordinator = (endpoint{}); !among(response.ErrorCode, coordinatorErrors) {
			s.generation = joinEpoch
		}
		return false
	}
	s.generation, s.nextHeartbeat = response.MemberEpoch, s.now()+millis(int(response.HeartbeatIntervalMillis))
	return true
}

// leave closes its sessions with their last acknowledgements.
func (s *sharer) leave() {
	s.note("leaves")
	for _, address := range s.w.env.Bootstrap {
		if session := s.sessions[address]; session != nil && session.epoch > 0 {
			session.epoch = closingEpoch
			s.acknowledge(session)
		}
	}
	if s.coordinator.address != "" {
		if k := s.askCoordinator(s.beatRequest(leaveEpoch), 0); k.err == nil {
			k.accepted(k.response.(*kmsg.ShareGroupHeartbeatResponse).ErrorCode, beatErrors)
		}
	}
}

// awaitSharing waits until the share group has finished with every record.
func (c *client) awaitSharing() {
	c.goal = "read the lag of " + shareGroup
	c.versions[kmsg.DescribeShareGroupOffsets] = 1 // the first with the lag
	wanted := kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: inputTopic}
	for _, partition := range c.w.txn.inputs {
		wanted.Partitions = append(wanted.Partitions, partition.Index)
	}
	for m := (&member{client: c}); ; c.sleep(recheck) {
		if !m.hasCoordinator(shareGroup) {
			continue
		}
		k := m.askCoordinator(&kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{
			{GroupID: shareGroup, Topics: []kmsg.DescribeShareGroupOffsetsRequestGroupTopic{wanted}},
		}}, 0)
		if k.err != nil {
			continue
		}
		described := k.response.(*kmsg.DescribeShareGroupOffsetsResponse).Groups[0]
		if !k.accepted(described.ErrorCode, slices.Concat(coordinatorErrors, []*kerr.Error{kerr.RequestTimedOut})) {
			m.coordinator = endpoint{}
			continue
		}
		answers := described.Topics[0].Partitions
		i := slices.IndexFunc(answers, func(p kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition) bool { return p.Lag != 0 })
		if i < 0 {
			return
		}
		c.goal = fmt.Sprintf("see %s finish with %s: it started at %d, with a lag of %d",
			shareGroup, checker.Partition{Topic: inputTopic, Index: answers[i].Partition}, answers[i].StartOffset, answers[i].Lag)
	}
}
