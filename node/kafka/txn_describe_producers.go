package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/broker"
)

// describeProducers lists what partitions remember of idempotent producers. A time is known only for an open
// transaction, and is that of its first write.
func (s *Server) describeProducers(c *call, request *kmsg.DescribeProducersRequest) {
	l := s.lookup(c, auth.Read)
	for _, t := range request.Topics {
		for _, index := range t.Partitions {
			l.expect(s.broker.Topic(t.Topic), index)
		}
	}
	l.refresh(func() {
		type asked struct {
			topic string
			index int32
		}
		response, seen := kmsg.NewPtrDescribeProducersResponse(), seenSet[asked]{}
		for _, t := range request.Topics {
			answered := kmsg.DescribeProducersResponseTopic{Topic: t.Topic}
			for _, index := range t.Partitions {
				if seen.repeats(asked{t.Topic, index}) {
					continue
				}
				log, err := l.log(topicRef{name: t.Topic}, index, noEpoch)
				p := kmsg.DescribeProducersResponseTopicPartition{Partition: index, ErrorCode: errorCode(err), ErrorMessage: errorMessage(err)}
				if err == nil {
					p.ActiveProducers = describeWriters(log)
				}
				answered.Partitions = append(answered.Partitions, p)
			}
			response.Topics = append(response.Topics, answered)
		}
		c.reply(response)
	})
}

func describeWriters(log broker.Log) (all []kmsg.DescribeProducersResponseTopicPartitionActiveProducer) {
	for _, w := range log.Writers() {
		described := kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: w.ID, ProducerEpoch: int32(w.Epoch), LastSequence: w.LastSequence,
			LastTimestamp: -1, CoordinatorEpoch: -1, CurrentTxnStartOffset: -1,
		}
		if open, found := log.OpenOf(w.ID); found {
			described.LastTimestamp, described.CurrentTxnStartOffset = open.SinceMillis, open.First
		}
		all = append(all, described)
	}
	return all
}
