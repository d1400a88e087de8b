package kafka

import (
	"cmp"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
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
			if _, err := c.coordinator(auth.Describe, described.GroupID); err != nil {
				finish(err)
			} else if stale != nil {
				finish(group.ErrUnavailable)
			} else {
				s.locateShare(c, described, request.Groups[i].Topics, &room, finish)
			}
		}, func() { c.reply(response) })
	})
}

func (s *Server) locateShare(c *call, described *describedShare, wanted []kmsg.DescribeShareGroupOffsetsRequestGroupTopic, room *int,
	done func(error),
) {
	if wanted == nil && *room >= 0 {
		*room -= 100 // a search of all topics is work too
		for _, topic := range s.shares.Topics(described.GroupID) {
			if c.sees(topic.Name) {
				wanted = append(wanted, kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: topic.Name, Partitions: allIndexes(topic)})
			}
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
	var reads await.Countdown
	var failure error
	for _, t := range wanted {
		topic, answers := s.broker.Topic(t.Topic), make([]kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition, len(t.Partitions))
		described.Topics = append(described.Topics, kmsg.DescribeShareGroupOffsetsResponseGroupTopic{Topic: t.Topic, Partitions: answers})
		denied := s.lookup(c, auth.Describe).denied(topicRef{name: t.Topic}, topic)
		for i, index := range t.Partitions {
			answer := &answers[i]
			answer.ErrorCode, answer.ErrorMessage = adminOutcome(denied)
			if answer.Partition, answer.StartOffset, answer.LeaderEpoch, answer.Lag = index, -1, -1, -1; topic == nil || denied != nil {
				continue
			}
			described.Topics[len(described.Topics)-1].TopicID = topic.ID
			reads.Add()
			s.shares.Locate(described.GroupID, topic, index, func(at lease.Position, err error) {
				if err == nil {
					answer.StartOffset, answer.Lag = at.Start, at.Lag
				} else if !errors.Is(err, controller.ErrUnknownQueue) {
					failure = err
				}
				reads.Done()
			})
		}
	}
	reads.Then(func() { done(failure) })
}

// alterShareGroupOffsets makes the group if it does not exist.
func (s *Server) alterShareGroupOffsets(c *call, request *kmsg.AlterShareGroupOffsetsRequest) {
	response := kmsg.NewPtrAlterShareGroupOffsetsResponse()
	s.withIdleShare(c, auth.Read, request.GroupID, true, func(err error) {
		if response.ErrorCode, response.ErrorMessage = typedGroupOutcome(err); err != nil {
			c.reply(response)
			return
		}
		response.Topics = make([]kmsg.AlterShareGroupOffsetsResponseTopic, len(request.Topics))
		oneByOne(len(request.Topics), func(i int, next func()) {
			s.seekShare(c, request.GroupID, request.Topics[i], &response.Topics[i], next)
		}, func() { c.reply(response) })
	})
}

func (s *Server) seekShare(c *call, name string, wanted kmsg.AlterShareGroupOffsetsRequestTopic,
	answer *kmsg.AlterShareGroupOffsetsResponseTopic, done func(),
) {
	topic := s.broker.Topic(wanted.Topic)
	answer.Topic, answer.Partitions = wanted.Topic, make([]kmsg.AlterShareGroupOffsetsResponseTopicPartition, len(wanted.Partitions))
	seekAll := func(unopened error) {
		var seeks await.Countdown
		seen := seenSet[int32]{}
		for i, p := range wanted.Partitions {
			seeks.Add()
			finish := func(err error) {
				c.audit(err, "moved a share group's offset", "group", name, "topic", wanted.Topic, "partition", p.Partition, "offset", p.StartOffset)
				answer.Partitions[i].Partition = p.Partition
				answer.Partitions[i].ErrorCode, answer.Partitions[i].ErrorMessage = adminOutcome(err)
				seeks.Done()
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
		seeks.Then(done)
	}
	if denied := s.lookup(c, auth.Read).denied(topicRef{name: wanted.Topic}, topic); denied != nil || topic == nil {
		seekAll(cmp.Or(denied, controller.ErrUnknownTopic))
		return
	}
	answer.TopicID = topic.ID
	s.shares.Open(name, topic, seekAll)
}

func (s *Server) deleteShareGroupOffsets(c *call, request *kmsg.DeleteShareGroupOffsetsRequest) {
	response := kmsg.NewPtrDeleteShareGroupOffsetsResponse()
	s.withIdleShare(c, auth.Delete, request.GroupID, false, func(err error) {
		if response.ErrorCode, response.ErrorMessage = typedGroupOutcome(err); err != nil {
			c.reply(response)
			return
		}
		response.Topics = make([]kmsg.DeleteShareGroupOffsetsResponseTopic, len(request.Topics))
		oneByOne(len(request.Topics), func(i int, next func()) {
			answer := &response.Topics[i]
			answer.Topic = request.Topics[i].Topic
			finish := func(err error) {
				c.audit(err, "deleted a share group's offsets", "group", request.GroupID, "topic", answer.Topic)
				answer.ErrorCode, answer.ErrorMessage = adminOutcome(err)
				next()
			}
			topic := s.broker.Topic(answer.Topic)
			if denied := c.check(auth.Read, auth.Topic(answer.Topic)); denied != nil || topic == nil {
				finish(cmp.Or(denied, controller.ErrUnknownTopic))
			} else {
				answer.TopicID = topic.ID
				s.shares.Forget(request.GroupID, topic, finish)
			}
		}, func() { c.reply(response) })
	})
}
