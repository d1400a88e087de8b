package kafka

import (
	"cmp"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/group"
)

// joinGroup answers when the rebalance has gathered its members.
//
// Version 1 added the rebalance timeout, 4 MEMBER_ID_REQUIRED, 5 static members and 9 SkipAssignment.
func (*Server) joinGroup(c *call, request *kmsg.JoinGroupRequest) {
	answer := func(result group.JoinResult, err error) {
		response := kmsg.NewPtrJoinGroupResponse()
		response.ErrorCode, response.MemberID = groupErrorCode(err), cmp.Or(result.MemberID, request.MemberID)
		if err == nil {
			describeGeneration(response, result)
		}
		c.reply(response)
	}
	coordinator, err := c.coordinator(auth.Read, request.Group)
	if err != nil {
		answer(group.JoinResult{}, err)
		return
	}
	protocols := make([]group.Protocol, len(request.Protocols))
	for i, p := range request.Protocols {
		protocols[i] = group.Protocol{Name: p.Name, Metadata: p.Metadata}
	}
	coordinator.Join(group.JoinRequest{
		Group:             request.Group,
		MemberID:          request.MemberID,
		InstanceID:        emptyIfNull(request.InstanceID),
		ClientID:          c.clientID,
		ClientHost:        c.clientHost,
		SessionTimeout:    time.Duration(request.SessionTimeoutMillis) * time.Millisecond,
		RebalanceTimeout:  time.Duration(request.RebalanceTimeoutMillis) * time.Millisecond,
		ProtocolType:      request.ProtocolType,
		Protocols:         protocols,
		RequireMemberID:   request.Version >= 4,
		CanSkipAssignment: request.Version >= 9,
	}, answer)
}

func describeGeneration(response *kmsg.JoinGroupResponse, result group.JoinResult) {
	response.Generation, response.LeaderID = result.Generation, result.Leader
	response.ProtocolType, response.Protocol = &result.ProtocolType, &result.Protocol
	response.SkipAssignment = result.SkipAssignment
	for _, m := range result.Members {
		response.Members = append(response.Members, kmsg.JoinGroupResponseMember{
			MemberID: m.ID, InstanceID: nullIfEmpty(m.InstanceID), ProtocolMetadata: m.Metadata,
		})
	}
}
