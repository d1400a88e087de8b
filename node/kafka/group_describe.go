package kafka

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/group"
)

// describeGroups reports an unknown group as Dead, and from version 6 also with an error.
func (s *Server) describeGroups(c *call, request *kmsg.DescribeGroupsRequest) {
	names := distinctGroups(request.Groups)
	response := kmsg.NewPtrDescribeGroupsResponse()
	response.Groups = make([]kmsg.DescribeGroupsResponseGroup, len(names))
	describeEach(c, names, func(i int, description group.Description, err error) {
		if description.Shares {
			err = fmt.Errorf("%w of consumers: it is a share group", group.ErrNotFound)
		}
		response.Groups[i] = describeGroup(c, request, names[i], s.asClassic(description), err)
	}, func() { c.reply(response) })
}

func describeEach(c *call, names []string, each func(int, group.Description, error), done func()) {
	var reads await.Countdown
	for i, name := range names {
		reads.Add()
		answer := func(description group.Description, err error) {
			each(i, description, err)
			reads.Done()
		}
		if coordinator, err := c.coordinator(auth.Describe, name); err != nil {
			answer(group.Description{}, err)
		} else {
			coordinator.Describe(name, answer)
		}
	}
	reads.Then(done)
}

// asClassic shows consumers as classic members, for the tools that know no other kind.
func (s *Server) asClassic(description group.Description) group.Description {
	if description.State == group.Assigning || description.State == group.Reconciling {
		description.State = group.CompletingRebalance
	}
	for _, m := range description.Consumers {
		var assignment kmsg.ConsumerMemberAssignment
		for _, t := range s.namedAssignment(m.Assigned).TopicPartitions {
			assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: t.Topic, Partitions: t.Partitions})
		}
		m.Metadata, m.Assignment = (&kmsg.ConsumerMemberMetadata{Topics: m.Topics}).AppendTo(nil), assignment.AppendTo(nil)
		description.Members = append(description.Members, m.MemberInfo)
	}
	return description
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
	c *call, request *kmsg.DescribeGroupsRequest, name string, description group.Description, err error,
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
	described.AuthorizedOperations = c.operations(request.IncludeAuthorizedOperations, auth.Group(name))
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
