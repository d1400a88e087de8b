package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var (
	errNoMoves = &refusal{
		kerr.InvalidReplicaAssignment, "Tercet cannot move a partition: give the replicas when you create it",
	}
	errNothingToCancel = &refusal{kerr.NoReassignmentInProgress, "no reassignment is in progress"}
)

// listPartitionReassignments has none to list, since none can begin.
func (*Server) listPartitionReassignments(c *call, _ *kmsg.ListPartitionReassignmentsRequest) {
	c.reply(kmsg.NewPtrListPartitionReassignmentsResponse())
}

// alterPartitionReassignments refuses each partition by itself, which is where tools look for a reason.
func (*Server) alterPartitionReassignments(c *call, request *kmsg.AlterPartitionAssignmentsRequest) {
	response := &kmsg.AlterPartitionAssignmentsResponse{AllowReplicationFactorChange: request.AllowReplicationFactorChange}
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
