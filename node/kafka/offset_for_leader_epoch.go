package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/broker"
)

// offsetForLeaderEpoch tells a consumer where an epoch ended. An end below its position would make
// it rewind or report lost data, so only a confirmed leader answers.
func (s *Server) offsetForLeaderEpoch(c *call, request *kmsg.OffsetForLeaderEpochRequest) {
	l := s.lookup(c, auth.Describe)
	if c.allows(auth.ClusterAction, auth.Cluster()) {
		l.action = noTopicRight
	}
	for _, topic := range request.Topics {
		for _, wanted := range topic.Partitions {
			l.expect(l.topic(topicRef{name: topic.Topic}), wanted.Partition)
		}
	}
	l.refresh(func() {
		var queries await.Countdown
		topics := make([]kmsg.OffsetForLeaderEpochResponseTopic, len(request.Topics))
		for i, topic := range request.Topics {
			ref := topicRef{name: topic.Topic}
			topics[i].Topic = topic.Topic
			topics[i].Partitions = make([]kmsg.OffsetForLeaderEpochResponseTopicPartition, len(topic.Partitions))
			for j, wanted := range topic.Partitions {
				answer := &topics[i].Partitions[j]
				answer.Default()
				answer.Partition = wanted.Partition
				queries.Add()
				l.confirmedLog(ref, wanted.Partition, wanted.CurrentLeaderEpoch, func(log broker.Log, err error) {
					if answer.ErrorCode = errorCode(err); err == nil {
						answer.LeaderEpoch, answer.EndOffset = log.EndOfEpoch(wanted.LeaderEpoch)
					}
					queries.Done()
				})
			}
		}
		queries.Then(func() { c.reply(&kmsg.OffsetForLeaderEpochResponse{Topics: topics}) })
	})
}
