package kafka

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/controller"
	"tercet/node/group"
)

// consumerMemberType is that of a member that speaks the consumer protocol.
const consumerMemberType = 1

// Clients take this as their cue to ask DescribeGroups.
var errClassicGroup = &refusal{kerr.GroupIDNotFound, "the group does not use the consumer protocol"}

var errHiddenAssignment = &refusal{kerr.TopicAuthorizationFailed, "the group is assigned a topic that the client may not describe"}

// consumerGroupDescribe describes groups of the consumer protocol. Version 1 added the member's type.
func (s *Server) consumerGroupDescribe(c *call, request *kmsg.ConsumerGroupDescribeRequest) {
	names := distinctGroups(request.Groups)
	response := kmsg.NewPtrConsumerGroupDescribeResponse()
	response.Groups = make([]kmsg.ConsumerGroupDescribeResponseGroup, len(names))
	describeEach(c, names, func(i int, description group.Description, err error) {
		described := &response.Groups[i]
		described.Default()
		described.Group = names[i]
		if err == nil && (!description.OfConsumers || description.Shares) {
			err = errClassicGroup
		}
		if err = cmp.Or(err, s.checkAssignments(c, description)); err != nil {
			described.ErrorCode, described.ErrorMessage = groupErrorCode(err), errorMessage(err)
			return
		}
		described.State, described.AssignorName = description.State.String(), description.Protocol
		described.Epoch, described.AssignmentEpoch = description.Epoch, description.TargetEpoch
		described.AuthorizedOperations = c.operations(request.IncludeAuthorizedOperations, auth.Group(names[i]))
		for _, m := range description.Consumers {
			described.Members = append(described.Members, kmsg.ConsumerGroupDescribeResponseGroupMember{
				MemberID: m.ID, InstanceID: nullIfEmpty(m.InstanceID), RackID: nullIfEmpty(m.Rack), MemberEpoch: m.Epoch,
				ClientID: m.ClientID, ClientHost: "/" + m.ClientHost, MemberType: consumerMemberType,
				SubscribedTopics: m.Topics, SubscribedTopicRegex: nullIfEmpty(m.Pattern),
				Assignment: s.namedAssignment(m.Assigned), TargetAssignment: s.namedAssignment(m.Target),
			})
		}
	}, func() { c.reply(response) })
}

// checkAssignments refuses the whole description if it would name a topic that the client may not know of.
func (s *Server) checkAssignments(c *call, description group.Description) error {
	if c.connection.session.Unlimited() {
		return nil
	}
	topics, seen := s.lookup(c, auth.Describe), seenSet[controller.TopicID]{}
	for _, m := range description.Consumers {
		for _, p := range slices.Concat(m.Assigned, m.Target) {
			if ref := (topicRef{byID: true, id: p.Topic}); !seen.repeats(p.Topic) && topics.denied(ref, topics.topic(ref)) != nil {
				return errHiddenAssignment
			}
		}
	}
	return nil
}

// namedAssignment leaves out deleted topics.
func (s *Server) namedAssignment(sorted []group.Partition) (named kmsg.Assignment) {
	topics := lookup{broker: s.broker}
	for _, t := range assignedByTopic(sorted) {
		if topic := topics.topic(topicRef{byID: true, id: t.TopicID}); topic != nil {
			named.TopicPartitions = append(named.TopicPartitions,
				kmsg.AssignmentTopicPartition{TopicID: t.TopicID, Topic: topic.Name, Partitions: t.Partitions})
		}
	}
	return named
}
