package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/controller"
	"tercet/node/group"
)

// shareGroupHeartbeat assigns a topic only once the group has opened it, so a member never fetches before that.
func (s *Server) shareGroupHeartbeat(c *call, request *kmsg.ShareGroupHeartbeatRequest) {
	response := kmsg.NewPtrShareGroupHeartbeatResponse()
	answer := func(err error) {
		if response.ErrorCode, response.ErrorMessage = typedGroupOutcome(err); err != nil {
			response.Assignment = nil
		}
		c.reply(response)
	}
	coordinator, err := c.coordinator(auth.Read, request.GroupID)
	if err == nil && request.MemberID == "" {
		err = errNoMemberID
	}
	if err == nil {
		err = c.checkSubscription(request.SubscribedTopicNames)
	}
	if err != nil {
		answer(err)
		return
	}
	beat := group.Beat{
		Caller: groupCaller(request.GroupID, request.MemberID, nil, request.MemberEpoch), Shares: true,
		ClientID: c.clientID, ClientHost: c.clientHost, Rack: request.RackID, Topics: request.SubscribedTopicNames,
		User: c.connection.session.User(), Viewer: c.viewer(),
	}
	coordinator.Beat(beat, func(result group.BeatResult, err error) {
		response.MemberID, response.MemberEpoch = &request.MemberID, result.Epoch
		response.HeartbeatIntervalMillis = int32(result.Interval.Milliseconds())
		if err != nil || result.Assignment == nil {
			answer(err)
			return
		}
		var topics []*controller.Topic
		response.Assignment = &kmsg.ShareGroupHeartbeatResponseAssignment{}
		for _, t := range assignedByTopic(result.Assignment) {
			if topic := s.broker.TopicByID(t.TopicID); topic != nil {
				topics = append(topics, topic)
				response.Assignment.TopicPartitions = append(response.Assignment.TopicPartitions,
					kmsg.ShareGroupHeartbeatResponseAssignmentTopicPartition(t))
			}
		}
		eachTopic(topics, func(topic *controller.Topic, done func(error)) { s.shares.Open(request.GroupID, topic, done) }, answer)
	})
}
