package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/controller"
)

// offsetDelete removes a group's offsets, except in the topics that its members subscribe to.
func (s *Server) offsetDelete(c *call, request *kmsg.OffsetDeleteRequest) {
	topics := &lookup{broker: s.broker}
	for _, t := range request.Topics {
		for _, p := range t.Partitions {
			topics.expect(s.broker.Topic(t.Topic), p.Partition)
		}
	}
	topics.refresh(func() {
		coordinator, err := s.broker.Coordinator(request.Group)
		if err == nil && topics.stale {
			err = errMetadataStale
		}
		if err != nil {
			c.reply(&kmsg.OffsetDeleteResponse{ErrorCode: groupErrorCode(err)})
			return
		}
		response, ids, codes := s.screenDeletion(request)
		coordinator.DeleteOffsets(request.Group, ids, func(subscribed map[controller.PartitionID]bool, err error) {
			for i, id := range ids {
				if subscribed[id] {
					*codes[i] = kerr.GroupSubscribedToTopic.Code
				}
			}
			if err != nil {
				response = &kmsg.OffsetDeleteResponse{ErrorCode: groupErrorCode(err)}
			}
			c.reply(response)
		})
	})
}

// screenDeletion returns the partitions that exist, and where each one's code is in the response.
func (s *Server) screenDeletion(
	request *kmsg.OffsetDeleteRequest,
) (response *kmsg.OffsetDeleteResponse, ids []controller.PartitionID, codes []*int16) {
	response = kmsg.NewPtrOffsetDeleteResponse()
	for _, t := range request.Topics {
		topic, answers := s.broker.Topic(t.Topic), make([]kmsg.OffsetDeleteResponseTopicPartition, len(t.Partitions))
		for i, p := range t.Partitions {
			if answers[i].Partition = p.Partition; hasPartition(topic, p.Partition) {
				ids, codes = append(ids, topic.Partitions[p.Partition].ID), append(codes, &answers[i].ErrorCode)
			} else {
				answers[i].ErrorCode = kerr.UnknownTopicOrPartition.Code
			}
		}
		response.Topics = append(response.Topics, kmsg.OffsetDeleteResponseTopic{Topic: t.Topic, Partitions: answers})
	}
	return response, ids, codes
}
