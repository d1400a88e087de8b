package rocketmq

import (
	"fmt"
	"slices"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/presence"
	"tercet/node/remoting"
)

func offline(name string) error {
	return refuse(remoting.ConsumerGroupAbsent, "the group %.200q has no RocketMQ client online", name)
}

// subscribedTopics lists, by name, those that any consumer of the group wants.
func (s *Server) subscribedTopics(name string) (topics []string) {
	for _, p := range profilesOf(s.consumersOf(name)) {
		for _, u := range p.Consumer.Subscriptions {
			topics = append(topics, u.Topic)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

func (s *Server) getConsumerConnection(r *request) {
	name := r.Fields["consumerGroup"]
	profiles := profilesOf(s.consumersOf(name))
	if len(profiles) == 0 {
		r.fail(offline(name))
		return
	}
	first, subscriptions := profiles[0].Consumer, map[string]subscription{}
	for i, p := range profiles {
		for _, u := range p.Consumer.Subscriptions {
			if r.seesTopic(u.Topic) {
				subscriptions[u.Topic] = u
			}
		}
		profiles[i].Consumer = nil
	}
	r.succeed(nil, remoting.JSON(map[string]any{
		"connectionSet": profiles, "subscriptionTable": subscriptions,
		"consumeType": first.Type, "messageModel": first.Model, "consumeFromWhere": first.FromWhere,
	}))
}

func (s *Server) getProducerConnection(r *request) {
	name := r.Fields["producerGroup"]
	if profiles := profilesOf(s.Broker.Presence().Entries(producerPrefix + name)); len(profiles) > 0 {
		r.succeed(nil, remoting.JSON(map[string]any{"connectionSet": profiles}))
	} else {
		r.fail(offline(name))
	}
}

// getRunningInfo passes the question on to the consumer, and its answer back.
func (s *Server) getRunningInfo(r *request) {
	name := r.Fields["consumerGroup"]
	entries := s.consumersOf(name)
	at := slices.IndexFunc(entries, func(e presence.Entry) bool { return clientOf(e) == r.Fields["clientId"] })
	if at < 0 {
		r.fail(offline(name))
		return
	}
	// The answer tells of every topic that the consumer reads.
	for _, p := range profilesOf(entries[at : at+1]) {
		if r.failed(mayJoin(r.session, name, p.Consumer.Subscriptions)) {
			return
		}
	}
	r.TakeSignature() // an open node has left it in
	s.relay(entries[at], remoting.NewRequest(r.Code, r.Fields, nil), func(response *remoting.Command, err error) {
		if !r.failed(err) {
			r.answer(response.Code, response.Remark, nil, response.Body)
		}
	})
}

// getConsumeStats covers the topic that is named, or else those that the group has offsets in or consumers of.
// Its rate is this node's part, and mqadmin adds up those of its route.
func (s *Server) getConsumeStats(r *request) {
	if only := r.Fields["topic"]; only != "" && r.failed(r.checkTopic(auth.Describe, only)) {
		return
	}
	g := s.groupOf(r, "consumerGroup")
	if g == nil {
		return
	}
	g.enqueueFor(r, func(next func()) {
		g.core.Offsets(nil, func(stored []group.Offset, err error) {
			if next(); r.failed(err) {
				return
			}
			names, committed := s.subscribedTopics(g.name), map[controller.PartitionID]int64{}
			for _, o := range stored {
				if topic, _ := s.Broker.TopicOfPartition(o.Partition); topic != nil {
					names, committed[o.Partition] = append(names, topic.Name), max(o.Offset, 0)
				}
			}
			if only := r.Fields["topic"]; only != "" {
				names = slices.DeleteFunc(names, func(name string) bool { return name != only })
			}
			slices.Sort(names)
			var queues []queue
			for _, name := range slices.Compact(names) {
				if topic := s.Broker.Topic(name); topic != nil && r.seesTopic(name) {
					queues = append(queues, queuesOf(topic)...)
				}
			}
			s.reportProgress(r, g, queues, committed)
		})
	})
}

func (s *Server) reportProgress(r *request, g *groupState, queues []queue, committed map[controller.PartitionID]int64) {
	progress := make([]map[string]int64, len(queues))
	s.forEach(len(queues), func(i int, next func(error)) {
		q, offset := queues[i], committed[queues[i].id()]
		s.Broker.Bounds(q.partition(), func(bounds broker.Bounds, err error) {
			progress[i] = map[string]int64{"brokerOffset": bounds.End, "consumerOffset": offset, "pullOffset": offset}
			if err != nil || offset == 0 {
				next(err)
				return
			}
			s.timeAt(q, offset-1, func(millis int64) {
				progress[i]["lastTimestamp"] = millis
				next(nil)
			})
		})
	}, func(err error) {
		if !r.failed(err) {
			r.succeed(nil, queueTable(queues, progress, fmt.Sprintf(`,"consumeTps":%.2f`, g.delivered.perSecond)))
		}
	})
}
