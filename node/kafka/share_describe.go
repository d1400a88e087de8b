package kafka

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/group"
)

// shareAssignor is the name of the only one that Kafka has for share groups.
const shareAssignor = "simple"

func (s *Server) shareGroupDescribe(c *call, request *kmsg.ShareGroupDescribeRequest) {
	names := distinctGroups(request.GroupIDs)
	response := kmsg.NewPtrShareGroupDescribeResponse()
	response.Groups = make([]kmsg.ShareGroupDescribeResponseGroup, len(names))
	describeEach(c, names, func(i int, description group.Description, err error) {
		described := &response.Groups[i]
		described.Default()
		described.GroupID = names[i]
		if err == nil && !description.Shares {
			err = group.ErrNotShared
		}
		err = cmp.Or(err, s.checkAssignments(c, description))
		if described.ErrorCode, described.ErrorMessage = typedGroupOutcome(err); err != nil {
			return
		}
		described.GroupState, described.Assignor = description.State.String(), shareAssignor
		described.GroupEpoch, described.AssignmentEpoch = description.Epoch, description.Epoch
		described.AuthorizedOperations = c.operations(request.IncludeAuthorizedOperations, auth.Group(names[i]))
		for _, m := range description.Consumers {
			member := kmsg.ShareGroupDescribeResponseGroupMember{
				MemberID: m.ID, RackID: nullIfEmpty(m.Rack), MemberEpoch: m.Epoch,
				ClientID: m.ClientID, ClientHost: "/" + m.ClientHost, SubscribedTopicNames: m.Topics,
			}
			for _, t := range s.namedAssignment(m.Assigned).TopicPartitions {
				member.Assignment.TopicPartitions = append(member.Assignment.TopicPartitions,
					kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition(t))
			}
			described.Members = append(described.Members, member)
		}
	}, func() { c.reply(response) })
}
