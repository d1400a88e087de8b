package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/group"
)

var (
	errNoMemberID      = &refusal{kerr.InvalidRequest, "the member id is empty"}
	errEmptyInstanceID = &refusal{kerr.InvalidRequest, "the instance id is empty"}
)

// consumerGroupHeartbeat is the whole of a member's part in the consumer protocol.
//
// Version 1 added patterns, and has the client make up its member id.
func (*Server) consumerGroupHeartbeat(c *call, request *kmsg.ConsumerGroupHeartbeatRequest) {
	answer := func(result group.BeatResult, err error) { c.reply(beatResponse(result, err)) }
	coordinator, err := c.coordinator(auth.Read, request.Group)
	switch {
	case err != nil:
	case request.Version >= 1 && request.MemberID == "":
		err = errNoMemberID
	case request.InstanceID != nil && *request.InstanceID == "":
		err = errEmptyInstanceID
	default:
		err = c.checkSubscription(request.SubscribedTopicNames)
	}
	if err != nil {
		answer(group.BeatResult{}, err)
		return
	}
	beat := group.Beat{
		Caller:   groupCaller(request.Group, request.MemberID, request.InstanceID, request.MemberEpoch),
		ClientID: c.clientID, ClientHost: c.clientHost, Rack: request.RackID,
		RebalanceTimeout: time.Duration(request.RebalanceTimeoutMillis) * time.Millisecond,
		Topics:           request.SubscribedTopicNames, Pattern: request.SubscribedTopicRegex, Assignor: request.ServerAssignor,
		User: c.connection.session.User(), Viewer: c.viewer(),
	}
	if request.Topics != nil {
		beat.Owned = []group.Partition{}
	}
	for _, t := range request.Topics {
		for _, index := range t.Partitions {
			beat.Owned = append(beat.Owned, group.Partition{Topic: t.TopicID, Index: index})
		}
	}
	coordinator.Beat(beat, answer)
}

func (c *call) checkSubscription(topics []string) error {
	for _, name := range topics {
		if err := c.check(auth.Describe, auth.Topic(name)); err != nil {
			return err
		}
	}
	return nil
}

// viewer keeps from a member's assignment the topics that its pattern matches, or that it named before a revocation,
// if it may not describe them.
func (c *call) viewer() group.Viewer {
	if session := c.connection.session; !session.Unlimited() {
		return session.View()
	}
	return nil
}

func beatResponse(result group.BeatResult, err error) *kmsg.ConsumerGroupHeartbeatResponse {
	response := kmsg.NewPtrConsumerGroupHeartbeatResponse()
	if err != nil {
		response.ErrorCode, response.ErrorMessage = typedGroupOutcome(err)
		return response
	}
	response.MemberID, response.MemberEpoch = &result.MemberID, result.Epoch
	response.HeartbeatIntervalMillis = int32(result.Interval.Milliseconds())
	if result.Assignment != nil {
		response.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{Topics: assignedByTopic(result.Assignment)}
	}
	return response
}

func assignedByTopic(sorted []group.Partition) (topics []kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic) {
	for i, p := range sorted {
		if i == 0 || p.Topic != sorted[i-1].Topic {
			topics = append(topics, kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: p.Topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, p.Index)
	}
	return topics
}
