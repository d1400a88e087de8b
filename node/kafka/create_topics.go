package kafka

import (
	"cmp"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/node/await"
	"tercet/node/controller"
)

var errAssignmentWithCounts = &refusal{
	kerr.InvalidRequest, "with a replica assignment, the partition count and replication factor must be -1",
}

func (s *Server) createTopics(c *call, request *kmsg.CreateTopicsRequest) {
	response := &kmsg.CreateTopicsResponse{Topics: make([]kmsg.CreateTopicsResponseTopic, len(request.Topics))}
	problems := screenTopics(request.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
	var creations await.Countdown
	var tally partitionTally
	for i, wanted := range request.Topics {
		answer := &response.Topics[i]
		answer.Default()
		answer.Topic = wanted.Topic
		spec, err := topicSpec(wanted)
		if problems[i] != nil {
			err = problems[i]
		} else if s.showsGroups(spec.Name) {
			err = fmt.Errorf("%w: %s is built in", controller.ErrTopicExists, spec.Name)
		}
		if err = cmp.Or(c.checkNewTopic(wanted.Topic), err); err == nil {
			err = tally.add(s.broker.PartitionsOf(spec))
		}
		if err != nil {
			answer.ErrorCode, answer.ErrorMessage = adminOutcome(err)
			continue
		}
		creations.Add()
		timeout := requestTimeout(request.TimeoutMillis)
		s.broker.CreateTopic(spec, request.ValidateOnly, timeout, func(topic *controller.Topic, err error) {
			if !request.ValidateOnly {
				c.audit(err, "created a topic", "topic", spec.Name)
			}
			if answer.ErrorCode, answer.ErrorMessage = adminOutcome(err); err == nil {
				describeCreated(c, answer, topic)
			}
			creations.Done()
		})
	}
	creations.Then(func() { c.reply(response) })
}

func topicSpec(wanted kmsg.CreateTopicsRequestTopic) (controller.TopicSpec, error) {
	spec := controller.TopicSpec{
		Name: wanted.Topic, Partitions: wanted.NumPartitions, ReplicationFactor: int(wanted.ReplicationFactor),
		Config: make(controller.TopicConfig),
	}
	if err := controller.CheckKafkaName(spec.Name); err != nil {
		return spec, err
	}
	for _, config := range wanted.Configs {
		if config.Value == nil {
			return spec, fmt.Errorf("%w: %q has no value", controller.ErrInvalidConfig, config.Name)
		}
		spec.Config[config.Name] = *config.Value
	}
	count := len(wanted.ReplicaAssignment)
	if count == 0 {
		return spec, nil
	}
	if wanted.NumPartitions != -1 || wanted.ReplicationFactor != -1 {
		return spec, errAssignmentWithCounts
	}
	spec.Assignment = make([][]int32, count)
	for _, assigned := range wanted.ReplicaAssignment {
		index := int(assigned.Partition)
		if index < 0 || index >= count || spec.Assignment[index] != nil {
			return spec, fmt.Errorf("%w: partitions must be numbered from 0, without gaps or repeats",
				controller.ErrInvalidAssignment)
		}
		spec.Assignment[index] = assigned.Replicas
	}
	return spec, nil
}

func describeCreated(c *call, answer *kmsg.CreateTopicsResponseTopic, topic *controller.Topic) {
	answer.TopicID = topic.ID
	if !c.allows(auth.DescribeConfigs, auth.Topic(topic.Name)) {
		answer.ConfigErrorCode = errorCode(errTopicDenied)
		return
	}
	answer.NumPartitions, answer.ReplicationFactor = int32(len(topic.Partitions)), int16(topic.ReplicationFactor)
	for _, config := range topicConfigs(topic) {
		answer.Configs = append(answer.Configs, kmsg.CreateTopicsResponseTopicConfig{
			Name: config.Name, Value: config.Value, Source: int8(config.Source),
		})
	}
}
