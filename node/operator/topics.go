package operator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/controller"
	"tercet/node/shard"
)

// maxSpansPerQuestion bounds a leader's work in one turn.
const maxSpansPerQuestion = 4096

type spanQuestion struct {
	Shard      shard.ID                 `json:"shard"`
	Partitions []controller.PartitionID `json:"partitions"`
}

// A topicSpan is a partition's start and end, or -1 twice if they are not known.
type topicSpan = [2]int64

const askTopicSpans = procedure[spanQuestion, []topicSpan](firstTopicProcedure)

func (o *Operator) serveTopics() {
	askTopicSpans.serve(o, func(q spanQuestion, reply func([]topicSpan, error)) { o.Broker.LedSpans(q.Shard, q.Partitions, reply) })
}

// Topics lists those that the session may describe. Without the controller it lists those that this node knows.
func (o *Operator) Topics(s *auth.Session, page api.Page, done func(api.Topics, error)) {
	o.Broker.Refresh(func(error) {
		if err := cmp.Or(s.Err(), checkSortedByName(page)); err != nil {
			done(api.Topics{}, err)
			return
		}
		all := slices.DeleteFunc(o.Broker.Topics(), func(t *controller.Topic) bool {
			return !page.Matches(t.Name) || !s.Allows(auth.Describe, auth.Topic(t.Name))
		})
		topics := api.Cut(page, all)
		o.topicSpans(topics, func(spans [][]topicSpan) {
			list := api.Topics{Topics: make([]api.Topic, len(topics)), Total: len(all)}
			for i, topic := range topics {
				list.Topics[i] = topicLine(topic, spans[i])
			}
			done(list, nil)
		})
	})
}

func checkSortedByName(page api.Page) error {
	if page.Sort == "lag" {
		return fmt.Errorf("%w: only groups and queues have a lag; sort this list by name", api.ErrInvalid)
	}
	return nil
}

// Topic describes one. Its configs are left out unless the session may describe those too.
func (o *Operator) Topic(s *auth.Session, name string, done func(api.TopicDetail, error)) {
	o.withTopic(name, s.Check(auth.Describe, auth.Topic(name)), func(topic *controller.Topic, err error) {
		if err != nil {
			done(api.TopicDetail{}, err)
			return
		}
		detail := api.TopicDetail{Configs: []api.TopicConfig{}, Readers: []api.Ref{}}
		if s.Allows(auth.DescribeConfigs, auth.Topic(name)) {
			for _, setting := range topic.Settings() {
				detail.Configs = append(detail.Configs, api.TopicConfig{Name: setting.Name, Value: setting.Value, Default: !setting.Explicit})
			}
		}
		o.topicSpans([]*controller.Topic{topic}, func(spans [][]topicSpan) {
			detail.Topic = topicLine(topic, spans[0])
			for i, span := range spans[0] {
				at := o.Broker.Placement(topic.Partitions[i])
				detail.PartitionList = append(detail.PartitionList, api.TopicPartition{
					Partition: int32(i), Leader: max(at.Leader, 0), Start: span[0], End: span[1],
					Replicas: append([]int32{}, at.Replicas...), InSync: append([]int32{}, at.InSync...),
				})
			}
			o.Readers(s, topic, func(readers []api.Ref, _ error) { // those of a shard that is down are left out
				detail.Readers = readers
				done(detail, nil)
			})
		})
	})
}

// withTopic finds a topic unless the caller has been refused. It says that there is none only if the controller agrees.
func (o *Operator) withTopic(name string, refusal error, done func(*controller.Topic, error)) {
	if refusal != nil {
		done(nil, refusal)
		return
	}
	o.Broker.Refresh(func(err error) {
		switch topic := o.Broker.Topic(name); {
		case topic != nil:
			done(topic, nil)
		case name == controller.OffsetsTopicName:
			done(nil, controller.ErrOffsetsTopic)
		case err != nil:
			done(nil, fmt.Errorf("this node knows no such topic, and cannot ask the controller: %w", err))
		default:
			done(nil, fmt.Errorf("%w: %.*q", controller.ErrUnknownTopic, controller.MaxNameBytes, name))
		}
	})
}

func topicLine(topic *controller.Topic, spans []topicSpan) api.Topic {
	line := api.Topic{Name: topic.Name, Partitions: len(topic.Partitions), ReplicationFactor: topic.ReplicationFactor}
	for _, span := range spans {
		if start, end := span[0], span[1]; end < 0 {
			line.Unavailable++
		} else {
			line.Messages, line.Appended = line.Messages+end-start, line.Appended+end
		}
	}
	return line
}

// topicSpans asks each shard's leader about all of its partitions together.
func (o *Operator) topicSpans(topics []*controller.Topic, done func([][]topicSpan)) {
	type wanted struct {
		controller.Partition
		into *topicSpan
	}
	spans, byShard := make([][]topicSpan, len(topics)), map[shard.ID][]wanted{}
	for i, topic := range topics {
		spans[i] = slices.Repeat([]topicSpan{{-1, -1}}, len(topic.Partitions))
		for j, p := range topic.Partitions {
			byShard[p.Shard] = append(byShard[p.Shard], wanted{p, &spans[i][j]})
		}
	}
	var batches [][]wanted
	for _, id := range slices.Sorted(maps.Keys(byShard)) {
		batches = slices.AppendSeq(batches, slices.Chunk(byShard[id], maxSpansPerQuestion))
	}
	o.Broker.AwaitElections(func() {
		each(len(batches), func(i int, finished func()) {
			batch := batches[i]
			question := spanQuestion{Shard: batch[0].Shard}
			for _, p := range batch {
				question.Partitions = append(question.Partitions, p.ID)
			}
			askTopicSpans.ask(o, o.Broker.Placement(batch[0].Partition).Leader, question, func(answer []topicSpan, err error) {
				for j := 0; err == nil && j < min(len(answer), len(batch)); j++ {
					*batch[j].into = answer[j]
				}
				finished()
			})
		}, func() { done(spans) })
	})
}
