package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/group"
)

// groupOperations is everything that can be done to a group. Nothing restricts any client.
const groupOperations = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDelete | 1<<kmsg.ACLOperationDescribe

// describeGroups reports an unknown group as Dead, and from version 6 also with an error.
func (s *Server) describeGroups(c *call, request *kmsg.DescribeGroupsRequest) {
	names := distinctGroups(request.Groups)
	response := kmsg.NewPtrDescribeGroupsResponse()
	response.Groups = make([]kmsg.DescribeGroupsResponseGroup, len(names))
	var reads countdown
	for i, name := range names {
		reads.add()
		answer := func(description group.Description, err error) {
			response.Groups[i] = describeGroup(request, name, description, err)
			reads.done()
		}
		if coordinator, err := s.broker.Coordinator(name); err != nil {
			answer(group.Description{}, err)
		} else {
			coordinator.Describe(name, answer)
		}
	}
	reads.then(func() { c.reply(response) })
}

func distinctGroups(names []string) (distinct []string) {
	seen := seenSet[string]{}
	for _, name := range names {
		if !seen.repeats(name) {
			distinct = append(distinct, name)
		}
	}
	return distinct
}

func describeGroup(
	request *kmsg.DescribeGroupsRequest, name string, description group.Description, err error,
) kmsg.DescribeGroupsResponseGroup {
	described := kmsg.NewDescribeGroupsResponseGroup()
	described.Group = name
	if errors.Is(err, group.ErrNotFound) {
		described.State = "Dead"
		if request.Version < 6 {
			return described
		}
	}
	if err != nil {
		described.ErrorCode, described.ErrorMessage = groupErrorCode(err), errorMessage(err)
		return described
	}
	described.State = description.State.String()
	described.ProtocolType, described.Protocol = description.ProtocolType, description.Protocol
	if request.IncludeAuthorizedOperations {
		described.AuthorizedOperations = groupOperations
	}
	for _, m := range description.Members {
		described.Members = append(described.Members, kmsg.DescribeGroupsResponseGroupMember{
			MemberID:         m.ID,
			InstanceID:       nullIfEmpty(m.InstanceID),
			ClientID:         m.ClientID,
			ClientHost:       "/" + m.ClientHost, // As Java prints an address.
			ProtocolMetadata: m.Metadata,
			MemberAssignment: m.Assignment,
		})
	}
	return described
}
