package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// errNoACLs is the answer of a Kafka without an authorizer, which MirrorMaker takes to mean that there is nothing to copy.
var errNoACLs = &refusal{kerr.SecurityDisabled, "Tercet has no ACLs"}

func (*Server) describeACLs(c *call, _ *kmsg.DescribeACLsRequest) {
	c.reply(&kmsg.DescribeACLsResponse{ErrorCode: errorCode(errNoACLs), ErrorMessage: errorMessage(errNoACLs)})
}

func (*Server) createACLs(c *call, request *kmsg.CreateACLsRequest) {
	refused := []kmsg.CreateACLsResponseResult{{ErrorCode: errorCode(errNoACLs), ErrorMessage: errorMessage(errNoACLs)}}
	c.reply(&kmsg.CreateACLsResponse{Results: slices.Repeat(refused, len(request.Creations))})
}

func (*Server) deleteACLs(c *call, request *kmsg.DeleteACLsRequest) {
	refused := []kmsg.DeleteACLsResponseResult{{ErrorCode: errorCode(errNoACLs), ErrorMessage: errorMessage(errNoACLs)}}
	c.reply(&kmsg.DeleteACLsResponse{Results: slices.Repeat(refused, len(request.Filters))})
}
