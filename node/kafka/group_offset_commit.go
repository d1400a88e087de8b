package kafka

import (
	"cmp"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/group"
)

// offsetCommit refuses bad partitions one by one, and commits the others together.
//
// Version 6 added the leader epoch, and 10 names topics by id. Retention is the node's alone, so
// the timestamp of version 1 and the retention time of versions 2 to 4 have no effect.
func (s *Server) offsetCommit(c *call, request *kmsg.OffsetCommitRequest) {
	topics := s.lookup(c, auth.Read)
	topics.barred = c.check(auth.Read, auth.Group(request.Group))
	for _, t := range request.Topics {
		topic := topics.topic(offsetTopicRef(request.Version, t.Topic, t.TopicID))
		for _, p := range t.Partitions {
			topics.expect(topic, p.Partition)
		}
	}
	topics.refresh(func() {
		response, offsets := screenCommit(topics, request)
		answer := func(err error) {
			finishCommit(response, err)
			c.reply(response)
		}
		coordinator, err := s.broker.Coordinator(request.Group)
		if err = cmp.Or(topics.barred, err); err != nil {
			answer(err)
			return
		}
		from := groupCaller(request.Group, request.MemberID, request.InstanceID, request.Generation)
		coordinator.Commit(from, offsets, answer)
	})
}

// offsetTopicRef serves OffsetCommit and OffsetFetch, which changed to ids in the same version.
func offsetTopicRef(version int16, name string, id [16]byte) topicRef {
	return topicRef{name: name, id: id, byID: version >= 10}
}

// screenCommit returns the offsets that can be committed, and a response with errors for the rest.
func screenCommit(topics *lookup, request *kmsg.OffsetCommitRequest) (*kmsg.OffsetCommitResponse, []group.Offset) {
	response := kmsg.NewPtrOffsetCommitResponse()
	var offsets []group.Offset
	for _, t := range request.Topics {
		ref := offsetTopicRef(request.Version, t.Topic, t.TopicID)
		topic := topics.topic(ref)
		denied := topics.denied(ref, topic)
		answered := kmsg.OffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, p := range t.Partitions {
			offset := group.Offset{Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: emptyIfNull(p.Metadata)}
			var code int16
			switch {
			case denied != nil:
				code = errorCode(denied)
			case hasPartition(topic, p.Partition):
				offset.Partition = topic.Partitions[p.Partition].ID
				code = groupErrorCode(offset.Check())
			case topics.stale:
				code = groupErrorCode(group.ErrUnavailable)
			case topic == nil:
				code = errorCode(topics.notFound(ref))
			default:
				code = errorCode(broker.ErrUnknownPartition)
			}
			if code == 0 {
				offsets = append(offsets, offset)
			}
			answered.Partitions = append(answered.Partitions,
				kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code})
		}
		response.Topics = append(response.Topics, answered)
	}
	return response, offsets
}

// finishCommit gives the commit's outcome to the partitions that were part of it.
func finishCommit(response *kmsg.OffsetCommitResponse, err error) {
	code := groupErrorCode(err)
	if errors.Is(err, group.ErrLimit) {
		code = kerr.InvalidCommitOffsetSize.Code
	}
	for _, t := range response.Topics {
		for i := range t.Partitions {
			if t.Partitions[i].ErrorCode == 0 {
				t.Partitions[i].ErrorCode = code
			}
		}
	}
}
