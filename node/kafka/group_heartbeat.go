package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
)

// heartbeat renews a member's session, and is how it learns of a rebalance.
func (*Server) heartbeat(c *call, request *kmsg.HeartbeatRequest) {
	answer := func(err error) { c.reply(&kmsg.HeartbeatResponse{ErrorCode: groupErrorCode(err)}) }
	coordinator, err := c.coordinator(auth.Read, request.Group)
	if err != nil {
		answer(err)
		return
	}
	coordinator.Heartbeat(groupCaller(request.Group, request.MemberID, request.InstanceID, request.Generation), answer)
}
