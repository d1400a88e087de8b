package kafka

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/controller"
)

func (s *Server) createPartitions(c *call, request *kmsg.CreatePartitionsRequest) {
	answers := make([]kmsg.CreatePartitionsResponseTopic, len(request.Topics))
	problems := screenTopics(request.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	timeout := requestTimeout(request.TimeoutMillis)
	var changes await.Countdown
	var tally partitionTally
	for i, wanted := range request.Topics {
		answer := &answers[i]
		answer.Topic = wanted.Topic
		if s.showsGroups(wanted.Topic) {
			problems[i] = controller.ErrOffsetsTopic
		}
		if problems[i] = cmp.Or(c.check(auth.Alter, auth.Topic(wanted.Topic)), problems[i]); problems[i] == nil {
			problems[i] = tally.add(int(wanted.Count))
		}
		if problems[i] != nil {
			answer.ErrorCode, answer.ErrorMessage = adminOutcome(problems[i])
			continue
		}
		var assignment [][]int32
		for _, assigned := range wanted.Assignment {
			assignment = append(assignment, assigned.Replicas)
		}
		changes.Add()
		s.broker.GrowTopic(wanted.Topic, wanted.Count, assignment, request.ValidateOnly, timeout, func(err error) {
			if !request.ValidateOnly {
				c.audit(err, "added partitions", "topic", wanted.Topic, "partitions", wanted.Count)
			}
			answer.ErrorCode, answer.ErrorMessage = adminOutcome(err)
			changes.Done()
		})
	}
	changes.Then(func() { c.reply(&kmsg.CreatePartitionsResponse{Topics: answers}) })
}
