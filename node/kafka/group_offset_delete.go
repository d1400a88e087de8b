package kafka

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/controller"
)

// offsetDelete removes a group's offsets, except in the topics that its members subscribe to.
func (s *Server) offsetDelete(c *call, request *kmsg.OffsetDeleteRequest) {
	topics := s.lookup(c, auth.Read)
	topics.barred = c.check(auth.Delete, auth.Group(request.Group))
	for _, t := range request.Topics {
		for _, p := range t.Partitions {
			topics.expect(s.broker.Topic(t.Topic), p.Partition)
		}
	}
	topics.refresh(func() {
		coordinator, err := s.broker.Coordinator(request.Group)
		if err = cmp.Or(topics.barred, err); err == nil && topics.stale {
			err = errMetadataStale
		}
		if err != nil {
			c.reply(&kmsg.OffsetDeleteResponse{ErrorCode: groupErrorCode(err)})
			return
		}
		response, ids, codes := s.screenDeletion(topics, request)
		coordinator.DeleteOffsets(request.Group, ids, func(subscribed map[controller.PartitionID]bool, err error) {
			deleted := 0
			for i, id := range ids {
				if subscribed[id] {
					*codes[i] = kerr.GroupSubscribedToTopic.Code
				} else {
					deleted++
				}
			}
			if deleted > 0 {
				c.audit(err, "deleted a group's offsets", "group", request.Group, "partitions", deleted)
			}
			if err != nil {
				response = &kmsg.OffsetDeleteResponse{ErrorCode: groupErrorCode(err)}
			}
			c.reply(response)
		})
	})
}

// screenDeletion returns the partitions that exist and that the client may read, and where each one's code is in the response.
func (s *Server) screenDeletion(
	topics *lookup, request *kmsg.OffsetDeleteRequest,
) (response *kmsg.OffsetDeleteResponse, ids []controller.PartitionID, codes []*int16) {
	response = kmsg.NewPtrOffsetDeleteResponse()
	for _, t := range request.Topics {
		topic, answers := s.broker.Topic(t.Topic), make([]kmsg.OffsetDeleteResponseTopicPartition, len(t.Partitions))
		denied := topics.denied(topicRef{name: t.Topic}, topic)
		for i, p := range t.Partitions {
			switch answers[i].Partition = p.Partition; {
			case denied != nil:
				answers[i].ErrorCode = errorCode(denied)
			case hasPartition(topic, p.Partition):
				ids, codes = append(ids, topic.Partitions[p.Partition].ID), append(codes, &answers[i].ErrorCode)
			default:
				answers[i].ErrorCode = kerr.UnknownTopicOrPartition.Code
			}
		}
		response.Topics = append(response.Topics, kmsg.OffsetDeleteResponseTopic{Topic: t.Topic, Partitions: answers})
	}
	return response, ids, codes
}
