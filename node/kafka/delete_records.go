package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
)

// deleteRecords moves partitions' starts. The cleaner gives the space back later.
func (s *Server) deleteRecords(c *call, request *kmsg.DeleteRecordsRequest) {
	l := s.lookup(c, auth.Delete)
	for _, topic := range request.Topics {
		for _, wanted := range topic.Partitions {
			l.expect(s.broker.Topic(topic.Topic), wanted.Partition)
		}
	}
	l.refresh(func() {
		var deletions await.Countdown
		topics := make([]kmsg.DeleteRecordsResponseTopic, len(request.Topics))
		for i, topic := range request.Topics {
			topics[i].Topic = topic.Topic
			topics[i].Partitions = make([]kmsg.DeleteRecordsResponseTopicPartition, len(topic.Partitions))
			for j, wanted := range topic.Partitions {
				answer := &topics[i].Partitions[j]
				answer.Partition, answer.LowWatermark = wanted.Partition, -1
				log, err := l.log(topicRef{name: topic.Topic}, wanted.Partition, noEpoch)
				if answer.ErrorCode = errorCode(err); err != nil {
					continue
				}
				deletions.Add()
				log.DeleteBefore(wanted.Offset, requestTimeout(request.TimeoutMillis), func(start int64, err error) {
					c.audit(err, "deleted records", "topic", topic.Topic, "partition", wanted.Partition, "before", wanted.Offset)
					if answer.ErrorCode = errorCode(err); err == nil {
						answer.LowWatermark = start
					}
					deletions.Done()
				})
			}
		}
		deletions.Then(func() { c.reply(&kmsg.DeleteRecordsResponse{Topics: topics}) })
	})
}
