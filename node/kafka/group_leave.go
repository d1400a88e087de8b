package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/group"
)

// leaveGroup removes one member or, from version 3, several.
func (*Server) leaveGroup(c *call, request *kmsg.LeaveGroupRequest) {
	members := request.Members
	if request.Version < 3 {
		members = []kmsg.LeaveGroupRequestMember{{MemberID: request.MemberID}}
	}
	answer := func(verdicts []error, err error) {
		if err == nil && request.Version < 3 {
			err = verdicts[0]
		}
		response := kmsg.NewPtrLeaveGroupResponse()
		response.ErrorCode = groupErrorCode(err)
		for i, verdict := range verdicts {
			response.Members = append(response.Members, kmsg.LeaveGroupResponseMember{
				MemberID: members[i].MemberID, InstanceID: members[i].InstanceID, ErrorCode: groupErrorCode(verdict),
			})
		}
		c.reply(response)
	}
	coordinator, err := c.coordinator(auth.Read, request.Group)
	if err != nil {
		answer(nil, err)
		return
	}
	leavers := make([]group.Leaver, len(members))
	for i, m := range members {
		leavers[i] = group.Leaver{MemberID: m.MemberID, InstanceID: emptyIfNull(m.InstanceID)}
	}
	coordinator.Leave(request.Group, leavers, answer)
}
