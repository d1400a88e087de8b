package kafka

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/controller"
)

// maxDescribedPartitions is the size of a page, as in Kafka.
const maxDescribedPartitions = 2000

var errBadCursor = &refusal{kerr.InvalidRequest, "the cursor is not at a partition of the listed topics"}

// describeTopicPartitions is Metadata in pages, in the order of names. It lists every topic if none is named, and
// creates none.
func (s *Server) describeTopicPartitions(c *call, request *kmsg.DescribeTopicPartitionsRequest) {
	// Tools describe a topic just after they have grown it, perhaps through another node.
	l := s.lookup(c, auth.Describe)
	l.refreshNow(func() {
		s.broker.AwaitElections(func() { c.reply(s.describePage(l, request)) })
	})
}

func (s *Server) describePage(l *lookup, request *kmsg.DescribeTopicPartitionsRequest) *kmsg.DescribeTopicPartitionsResponse {
	names := s.namesToDescribe(l.call, request)
	cursor := *cmp.Or(request.Cursor, &kmsg.DescribeTopicPartitionsRequestCursor{})
	first, listed := slices.BinarySearch(names, cursor.Topic)
	response := kmsg.NewPtrDescribeTopicPartitionsResponse()
	refuse := func(name string, err error) {
		answer := kmsg.NewDescribeTopicPartitionsResponseTopic()
		answer.Topic = &name
		answer.ErrorCode, _ = adminOutcome(err)
		response.Topics = append(response.Topics, answer)
	}
	if cursor.Partition < 0 || request.Cursor != nil && len(request.Topics) > 0 && !listed {
		for _, name := range names {
			refuse(name, errBadCursor)
		}
		return response
	}
	room := max(1, min(int(request.ResponsePartitionLimit), maxDescribedPartitions))
	for _, name := range names[first:] {
		topic, from := l.topic(topicRef{name: name}), 0
		if room == 0 {
			response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			break
		}
		if denied := l.denied(topicRef{name: name}, topic); denied != nil || topic == nil {
			refuse(name, cmp.Or(denied, controller.CheckKafkaName(name), l.notFound(topicRef{name: name})))
			continue
		}
		if name == cursor.Topic {
			from = min(int(cursor.Partition), len(topic.Partitions))
		}
		to := min(from+room, len(topic.Partitions))
		response.Topics, room = append(response.Topics, s.describePartitions(l.call, topic, from, to)), room-(to-from)
		if to < len(topic.Partitions) {
			response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: int32(to)}
			break
		}
	}
	return response
}

func (s *Server) namesToDescribe(c *call, request *kmsg.DescribeTopicPartitionsRequest) (names []string) {
	for _, topic := range request.Topics {
		names = append(names, topic.Topic)
	}
	if len(names) == 0 {
		for _, topic := range s.visibleTopics(c) {
			names = append(names, topic.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (s *Server) describePartitions(c *call, topic *controller.Topic, from, to int) kmsg.DescribeTopicPartitionsResponseTopic {
	answer := kmsg.NewDescribeTopicPartitionsResponseTopic()
	answer.Topic, answer.TopicID, answer.IsInternal = &topic.Name, topic.ID, isInternal(topic)
	answer.AuthorizedOperations = c.operations(true, auth.Topic(topic.Name))
	nodes := s.broker.Nodes()
	for i := from; i < to; i++ {
		p := s.describePartition(topic, i, nodes)
		answer.Partitions = append(answer.Partitions, kmsg.DescribeTopicPartitionsResponseTopicPartition{
			ErrorCode: p.ErrorCode, Partition: p.Partition, LeaderID: p.Leader, LeaderEpoch: p.LeaderEpoch,
			Replicas: p.Replicas, ISR: p.ISR, OfflineReplicas: p.OfflineReplicas,
			EligibleLeaderReplicas: []int32{}, LastKnownELR: []int32{}, // The Java client fails on null.
		})
	}
	return answer
}
