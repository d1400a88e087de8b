package kafka

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/lease"
)

var errSoughtTwice = &refusal{kerr.InvalidRequest, "the partition is listed more than once"}

type describedShare = kmsg.DescribeShareGroupOffsetsResponseGroup

// describeShareGroupOffsets gives -1 where a group has not started. Version 1 added the lag.
func (s *Server) describeShareGroupOffsets(c *call, request *kmsg.DescribeShareGroupOffsetsRequest) {
	response := kmsg.NewPtrDescribeShareGroupOffsetsResponse()
	response.Groups = make([]describedShare, len(request.Groups))
	s.broker.Refresh(func(stale error) {
		room := controller.MaxPartitions
		oneByOne(len(request.Groups), func(i int, next func()) {
			described := &response.Groups[i]
			described.GroupID = request.Groups[i].GroupID
			finish := func(err error) {
				if described.ErrorCode, described.ErrorMessage = typedGroupOutcome(err); err != nil {
					described.Topics = nil
				}
				next()
			}
			if _, err := s.broker.Coordinator(described.GroupID); err != nil {
				finish(err)
			} else if stale != nil {
				finish(group.ErrUnavailable)
			} else {
				s.locateShare(described, request.Groups[i].Topics, &room, finish)
			}
		}, func() { c.reply(response) })
	})
}

func (s *Server) locateShare(described *describedShare, wanted []kmsg.DescribeShareGroupOffsetsRequestGroupTopic, room *int,
	done func(error),
) {
	if wanted == nil && *room >= 0 {
		*room -= 100 // a search of all topics is work too
		for _, topic := range s.shares.Topics(described.GroupID) {
			wanted = append(wanted, kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: topic.Name, Partitions: allIndexes(topic)})
		}
	}
	for i := range wanted {
		wanted[i].Partitions = slices.DeleteFunc(wanted[i].Partitions, seenSet[int32]{}.repeats)
		*room -= len(wanted[i].Partitions)
	}
	if *room < 0 {
		done(errTooManyPartitions)
		return
	}
	var reads countdown
	var failure error
	for _, t := range wanted {
		topic, answers := s.broker.Topic(t.Topic), make([]kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition, len(t.Partitions))
		described.Topics = append(described.Topics, kmsg.DescribeShareGroupOffsetsResponseGroupTopic{Topic: t.Topic, Partitions: answers})
		for i, index := range t.Partitions {
			answer := &answers[i]
			if answer.Partition, answer.StartOffset, answer.LeaderEpoch, answer.Lag = index, -1, -1, -1; topic == nil {
				continue
			}
			described.Topics[len(described.Topics)-1].TopicID = topic.ID
			reads.add()
			s.shares.Locate(described.GroupID, topic, index, func(at lease.Position, err error) {
				if err == nil {
					answer.StartOffset, answer.Lag = at.Start, at.Lag
				} else if !errors.Is(err, controller.ErrUnknownQueue) {
					failure = err
				}
				reads.done()
			})
		}
	}
	reads.then(func() { done(failure) })
}

// alterShareGroupOffsets makes the group if it does not exist.
func (s *Server) alterShareGroupOffsets(c *call, request *kmsg.AlterShareGroupOffsetsRequest) {
	response := kmsg.NewPtrAlterShareGroupOffsetsResponse()
	s.withIdleShare(request.GroupID, true, func(err error) {
		if response.ErrorCode, response.ErrorMessage = typedGroupOutcome(err); err != nil {
			c.reply(response)
			return
		}
		response.Topics = make([]kmsg.AlterShareGroupOffsetsResponseTopic, len(request.Topics))
		oneByOne(len(request.Topics), func(i int, next func()) {
			s.seekShare(request.GroupID, request.Topics[i], &response.Topics[i], next)
		}, func() { c.reply(response) })
	})
}

func (s *Server) seekShare(name string, wanted kmsg.AlterShareGroupOffsetsRequestTopic, answer *kmsg.AlterShareGroupOffsetsResponseTopic,
	done func(),
) {
	topic := s.broker.Topic(wanted.Topic)
	answer.Topic, answer.Partitions = wanted.Topic, make([]kmsg.AlterShareGroupOffsetsResponseTopicPartition, len(wanted.Partitions))
	seekAll := func(unopened error) {
		var seeks countdown
		seen := seenSet[int32]{}
		for i, p := range wanted.Partitions {
			seeks.add()
			finish := func(err error) {
				answer.Partitions[i].Partition = p.Partition
				answer.Partitions[i].ErrorCode, answer.Partitions[i].ErrorMessage = adminOutcome(err)
				seeks.done()
			}
			switch {
			case unopened != nil:
				finish(unopened)
			case seen.repeats(p.Partition):
				finish(errSoughtTwice)
			default:
				s.shares.Seek(name, topic, p.Partition, p.StartOffset, finish)
			}
		}
		seeks.then(done)
	}
	if topic == nil {
		seekAll(controller.ErrUnknownTopic)
		return
	}
	answer.TopicID = topic.ID
	s.shares.Open(name, topic, seekAll)
}

func (s *Server) deleteShareGroupOffsets(c *call, request *kmsg.DeleteShareGroupOffsetsRequest) {
	response := kmsg.NewPtrDeleteShareGroupOffsetsResponse()
	s.withIdleShare(request.GroupID, false, func(err error) {
		if response.ErrorCode, response.ErrorMessage = typedGroupOutcome(err); err != nil {
			c.reply(response)
			return
		}
		response.Topics = make([]kmsg.DeleteShareGroupOffsetsResponseTopic, len(request.Topics))
		oneByOne(len(request.Topics), func(i int, next func()) {
			answer := &response.Topics[i]
			answer.Topic = request.Topics[i].Topic
			finish := func(err error) {
				answer.ErrorCode, answer.ErrorMessage = adminOutcome(err)
				next()
			}
			if topic := s.broker.Topic(answer.Topic); topic == nil {
				finish(controller.ErrUnknownTopic)
			} else {
				answer.TopicID = topic.ID
				s.shares.Forget(request.GroupID, topic, finish)
			}
		}, func() { c.reply(response) })
	})
}
