package operator

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
)

// Topics lists those that the session may describe. Without the controller it lists those that this node knows.
func (o *Operator) Topics(s *auth.Session, page api.Page, done func(api.Topics, error)) {
	o.afterRefresh(func() {
		if err := cmp.Or(s.Err(), checkSortedByName(page)); err != nil {
			done(api.Topics{}, err)
			return
		}
		all := slices.DeleteFunc(o.Broker.Topics(), func(t *controller.Topic) bool {
			return !page.Matches(t.Name) || !s.Allows(auth.Describe, auth.Topic(t.Name))
		})
		topics := api.Cut(page, all)
		lanes := make([][]*readerLane, len(topics))
		for i, topic := range topics {
			lanes[i] = lanesAtEnd(topic)
		}
		o.gaugeLanes(slices.Concat(lanes...), false, func() {
			list := api.Topics{Topics: make([]api.Topic, len(topics)), Total: len(all)}
			for i, topic := range topics {
				list.Topics[i] = topicLine(topic, lanes[i])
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
		detail := api.TopicDetail{Configs: []api.TopicConfig{}}
		if s.Allows(auth.DescribeConfigs, auth.Topic(name)) {
			for _, setting := range topic.Settings() {
				detail.Configs = append(detail.Configs, api.TopicConfig{Name: setting.Name, Value: setting.Value, Default: !setting.Explicit})
			}
		}
		o.Readers(s, topic, func(readers []api.Ref, err error) {
			if detail.Readers = readers; err != nil {
				detail.Incomplete = fmt.Sprintf("some groups that read it may be missing: %v", err)
			}
			lanes := lanesAtEnd(topic)
			o.gaugeLanes(lanes, false, func() {
				detail.Topic, detail.PartitionList = topicLine(topic, lanes), o.topicPartitions(lanes)
				done(detail, nil)
			})
		})
	})
}

func (o *Operator) topicPartitions(lanes []*readerLane) (list []api.TopicPartition) {
	for _, l := range lanes {
		at := o.replicasOf(l.shard)
		p := api.TopicPartition{
			Partition: l.index, Leader: max(at.Leader, 0), Replicas: append([]int32{}, at.Replicas...), InSync: append([]int32{}, at.InSync...),
		}
		p.Start, p.End = boundsOfLane(l)
		list = append(list, p)
	}
	return list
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

func topicLine(topic *controller.Topic, lanes []*readerLane) api.Topic {
	line := api.Topic{Name: topic.Name, Partitions: len(topic.Partitions), ReplicationFactor: topic.ReplicationFactor}
	for _, l := range lanes {
		if start, end := boundsOfLane(l); end < 0 {
			line.Unavailable++
		} else {
			line.Messages, line.Appended = line.Messages+end-start, line.Appended+end
		}
	}
	return line
}

// lanesAtEnd stands a reader at the end of each partition, where gauging it reads no message.
func lanesAtEnd(topic *controller.Topic) []*readerLane {
	lanes := make([]*readerLane, len(topic.Partitions))
	for i, p := range topic.Partitions {
		lanes[i] = &readerLane{topic: topic, index: int32(i), shard: p.Shard, spot: broker.Spot{Partition: p.ID, Offset: math.MaxInt64}}
	}
	return lanes
}

// boundsOfLane is -1 twice if they are not known.
func boundsOfLane(l *readerLane) (start, end int64) {
	if l.err != nil || l.Absent {
		return -1, -1
	}
	return l.Start, l.End
}
