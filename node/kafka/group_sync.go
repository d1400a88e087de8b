package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/group"
)

// syncGroup answers when the leader's assignment is replicated.
func (*Server) syncGroup(c *call, request *kmsg.SyncGroupRequest) {
	answer := func(result group.SyncResult, err error) {
		response := kmsg.NewPtrSyncGroupResponse()
		response.ErrorCode, response.MemberAssignment = groupErrorCode(err), result.Assignment
		if err == nil {
			response.ProtocolType, response.Protocol = &result.ProtocolType, &result.Protocol
		}
		c.reply(response)
	}
	coordinator, err := c.coordinator(auth.Read, request.Group)
	if err != nil {
		answer(group.SyncResult{}, err)
		return
	}
	assignments := make([]group.Assignment, len(request.GroupAssignment))
	for i, a := range request.GroupAssignment {
		assignments[i] = group.Assignment{MemberID: a.MemberID, Data: a.MemberAssignment}
	}
	coordinator.Sync(group.SyncRequest{
		Caller:       groupCaller(request.Group, request.MemberID, request.InstanceID, request.Generation),
		ProtocolType: emptyIfNull(request.ProtocolType),
		Protocol:     emptyIfNull(request.Protocol),
		Assignments:  assignments,
	}, answer)
}
