package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
)

var (
	errNoMoves = &refusal{
		kerr.InvalidReplicaAssignment,
		"Tercet balances replicas automatically: `tercet node list` shows them, and `tercet node drain` moves them off a node",
	}
	errNothingToCancel = &refusal{kerr.NoReassignmentInProgress, "no reassignment is in progress"}
)

// listPartitionReassignments has none to list, since none can begin.
func (*Server) listPartitionReassignments(c *call, _ *kmsg.ListPartitionReassignmentsRequest) {
	response := kmsg.NewPtrListPartitionReassignmentsResponse()
	response.ErrorCode, response.ErrorMessage = adminOutcome(c.check(auth.Describe, auth.Cluster()))
	c.reply(response)
}

// alterPartitionReassignments refuses each partition by itself, which is where tools look for a reason.
func (*Server) alterPartitionReassignments(c *call, request *kmsg.AlterPartitionAssignmentsRequest) {
	response := &kmsg.AlterPartitionAssignmentsResponse{AllowReplicationFactorChange: request.AllowReplicationFactorChange}
	if err := c.check(auth.Alter, auth.Cluster()); err != nil {
		response.ErrorCode, response.ErrorMessage = adminOutcome(err)
		c.reply(response)
		return
	}
	for _, topic := range request.Topics {
		answer := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: topic.Topic}
		for _, wanted := range topic.Partitions {
			err := errNoMoves
			if wanted.Replicas == nil {
				err = errNothingToCancel
			}
			answer.Partitions = append(answer.Partitions, kmsg.AlterPartitionAssignmentsResponseTopicPartition{
				Partition: wanted.Partition, ErrorCode: errorCode(err), ErrorMessage: errorMessage(err),
			})
		}
		response.Topics = append(response.Topics, answer)
	}
	c.reply(response)
}
