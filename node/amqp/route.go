package amqp

import (
	"slices"

	"tercet/node/amqp091"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/exchange"
)

const (
	delayHeader = "x-delay"
	// quorumHighPriority is the lowest that a quorum queue serves first.
	quorumHighPriority = 5
)

// destinations is where one message goes.
type destinations struct {
	queues []broker.Target
	topics []*controller.Topic
	// missingTopics names those that it would go to, if they existed.
	missingTopics []string
	// delayed is set if some exchange is to route it later.
	delayed bool
}

func (d *destinations) empty() bool { return len(d.queues)+len(d.topics) == 0 }

func (d *destinations) addTopic(topic *controller.Topic) {
	if topic != nil && !slices.Contains(d.topics, topic) {
		d.topics = append(d.topics, topic)
	}
}

func (m *message) delayMillis() int64 {
	delay, _ := amqp091.Integer(m.properties.Headers.Get(delayHeader))
	return min(delay, maxTTLMillis)
}

func (m *message) header(name string) []byte {
	if value, found := m.properties.Headers.Lookup(name); found {
		return amqp091.Canonical(value)
	}
	return nil
}

// route appends to the queues of what it is given, so that a caller can keep their memory. skips may be nil.
func (s *Server) route(from exchange.Name, m *message, to *destinations, skips func(*controller.Queue) bool) {
	b, delay := s.Broker, m.delayMillis()
	b.Exchanges().Route(from, exchange.Message{Keys: m.keys, Header: m.header, WantsDelay: delay > 0}, &s.routes)
	for _, name := range s.routes.Queues {
		switch q := b.Queue(exchange.Name{Vhost: from.Vhost, Name: name}); {
		case q == nil || q.Delays() || q.Name == refusedQueue || skips != nil && skips(q):
		case q.Topic != nil:
			to.addTopic(b.TopicByID(*q.Topic))
		default:
			to.queues = append(to.queues, broker.Target{Queue: q, Partition: q.Partitions[laneOf(q, m.properties.Priority)]})
		}
	}
	for _, name := range s.routes.Delayers {
		if q := b.Queue(controller.DelayQueue(exchange.Name{Vhost: from.Vhost, Name: name})); q != nil {
			to.queues = append(to.queues, broker.Target{Queue: q, Partition: q.Partitions[0], DelayMillis: delay})
			to.delayed = true
		}
	}
	for i := 0; s.routes.Topics && i < len(m.keys); i++ {
		topic := b.Topic(m.keys[i])
		if to.addTopic(topic); topic == nil && controller.CheckTopicName(m.keys[i]) == nil {
			to.missingTopics = append(to.missingTopics, m.keys[i])
		}
	}
}

func laneOf(q *controller.Queue, priority uint8) int {
	if isQuorum(q) {
		return min(int(priority)/quorumHighPriority, 1)
	}
	return min(int(priority), q.Lanes-1)
}

func isQuorum(q *controller.Queue) bool { return q.Policy.Order == controller.TwoToOne }

// appendMail gives a message the form that each of its destinations needs.
func (s *Server) appendMail(all []broker.Mail, m *message, to *destinations) []broker.Mail {
	if len(to.queues) > 0 {
		all = append(all, broker.Mail{Content: m.content(), Targets: to.queues})
	}
	if len(to.topics) > 0 {
		mail := broker.Mail{Content: m.topicContent()}
		for _, topic := range to.topics {
			mail.Targets = append(mail.Targets, s.topicTarget(topic, m.key()))
		}
		all = append(all, mail)
	}
	return all
}
