package rocketmq

import (
	"fmt"
	"strconv"
	"strings"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/nameserver"
	"tercet/node/remoting"
)

const (
	// maxMessageBytes is RocketMQ's limit on a body, or on the bodies of a batch.
	maxMessageBytes = 4 << 20
	// topicMessageBytes is the max.message.bytes of a topic that is made through this protocol. It has room for
	// the properties of a whole batch.
	topicMessageBytes = 2 * maxMessageBytes

	// topicNote holds a topic's queue counts and permission, if they are not simply those of its partitions, and how
	// many of those it then had.
	topicNote   = "rocketmq"
	queueFormat = "read %d, write %d, perm %d, of %d"
	readWrite   = remoting.PermRead | remoting.PermWrite
)

// Describe returns what a topic's routes say of it.
func Describe(topic *controller.Topic) nameserver.Queues {
	count := int32(len(topic.Partitions))
	queues := nameserver.Queues{Read: count, Write: count, Perm: readWrite}
	if note := topic.Notes[topicNote]; note != "" {
		noted := count
		_, _ = fmt.Sscanf(note, queueFormat, &queues.Read, &queues.Write, &queues.Perm, &noted) // this package wrote it
		if noted != count {
			queues.Read, queues.Write = count, count // it has grown through Kafka, and no partition may go unread
		}
	}
	return queues
}

type topicCallback func(*controller.Topic, error)

// findTopic asks the controller before it says that there is no such topic.
func (s *Server) findTopic(name string, done topicCallback) {
	if len(name) > remoting.MaxTopicBytes {
		done(nil, refuse(remoting.NoTopic, "a topic's name has at most %d bytes in RocketMQ", remoting.MaxTopicBytes))
		return
	}
	if topic := s.Broker.Topic(name); topic != nil {
		done(topic, nil)
		return
	}
	s.Broker.Refresh(func(err error) {
		switch topic := s.Broker.Topic(name); {
		case topic != nil:
			done(topic, nil)
		case err != nil:
			done(nil, fmt.Errorf("%w: this node cannot reach the controller", broker.ErrNoLeader))
		default:
			done(nil, fmt.Errorf("%w: %q", controller.ErrUnknownTopic, name))
		}
	})
}

// useTopic is findTopic, but makes a topic whose route is given out before it exists.
func (s *Server) useTopic(r *request, name string, done topicCallback) {
	switch {
	case strings.HasPrefix(name, remoting.RetryPrefix) && len(name) <= remoting.MaxTopicBytes && r.session.Allows(auth.Read, auth.SiftedTopic(name)):
		s.ensureTopic(name, 1, done)
	case name == remoting.TraceTopic && s.Broker.Topic(name) == nil && r.mayCreate(name):
		s.autoCreate(r, name, 1, done)
	default:
		s.findTopic(name, done)
	}
}

// autoCreate makes a topic on its first use.
func (s *Server) autoCreate(r *request, name string, queues int32, done topicCallback) {
	if err := r.checkCreate(name); err != nil {
		done(nil, err)
		return
	}
	first := len(s.creations[name]) == 0
	s.ensureTopic(name, queues, func(topic *controller.Topic, err error) {
		if first {
			broker.Audit(r.session, err, "created a topic", "topic", name)
		}
		done(topic, err)
	})
}

// ensureTopic makes a topic unless it exists. Those who need it at once share one creation.
func (s *Server) ensureTopic(name string, queues int32, done topicCallback) {
	if topic := s.Broker.Topic(name); topic != nil {
		done(topic, nil)
		return
	}
	if s.creations[name] = append(s.creations[name], done); len(s.creations[name]) > 1 {
		return
	}
	s.Broker.EnsureTopic(TopicSpec(name, queues), func(topic *controller.Topic, err error) {
		waiting := s.creations[name]
		delete(s.creations, name)
		for _, done := range waiting {
			done(topic, err)
		}
	})
}

// TopicSpec is that of a topic which is made through this protocol.
func TopicSpec(name string, queues int32) controller.TopicSpec {
	limit := topicMessageBytes
	if strings.HasPrefix(name, remoting.RetryPrefix) || strings.HasPrefix(name, remoting.DeadPrefix) {
		limit = controller.MaxBatchBytes // they take messages from any topic
	}
	return controller.TopicSpec{
		Name: name, Partitions: queues, ReplicationFactor: controller.Default,
		Config: controller.TopicConfig{"max.message.bytes": strconv.Itoa(limit)},
	}
}

// A queue is one partition of a topic.
type queue struct {
	topic *controller.Topic
	index int32
}

func (q queue) partition() controller.Partition { return q.topic.Partitions[q.index] }
func (q queue) id() controller.PartitionID      { return q.partition().ID }

// queueName is how bodies name a queue.
type queueName struct {
	Broker string `json:"brokerName"`
	ID     int32  `json:"queueId"`
	Topic  string `json:"topic"`
}

func (q queue) name() queueName { return queueName{nameserver.BrokerName, q.index, q.topic.Name} }

func queuesOf(topic *controller.Topic) []queue {
	queues := make([]queue, len(topic.Partitions))
	for i := range queues {
		queues[i] = queue{topic, int32(i)}
	}
	return queues
}

func noQueue(topic string, index int32) error {
	return refuse(remoting.NoTopic, "the topic %q has no queue %d", topic, index)
}

// knownQueue finds a queue at once, as nearly every request can.
func (s *Server) knownQueue(name string, index int32) (q queue, known bool) {
	topic := s.Broker.Topic(name)
	return queue{topic, index}, topic != nil && len(name) <= remoting.MaxTopicBytes && index >= 0 && int(index) < len(topic.Partitions)
}

// useQueue is useTopic for one queue, which another node may have just added.
func (s *Server) useQueue(r *request, name string, index int32, done func(queue, error)) {
	if q, known := s.knownQueue(name, index); known {
		done(q, nil)
		return
	}
	check := func(topic *controller.Topic, err error) {
		if err == nil && (topic == nil || index < 0 || int(index) >= len(topic.Partitions)) {
			err = noQueue(name, index)
		}
		done(queue{topic, index}, err)
	}
	s.useTopic(r, name, func(topic *controller.Topic, err error) {
		if err != nil || int(index) < len(topic.Partitions) {
			check(topic, err)
			return
		}
		s.Broker.Refresh(func(err error) { check(s.Broker.Topic(name), err) })
	})
}

// withQueue finds the queue that a request's fields name, or else fails the request.
func (s *Server) withQueue(r *request, next func(queue)) {
	name, index := r.args.Text("topic"), r.args.Int32("queueId")
	if r.failed(nil) {
		return
	}
	s.useQueue(r, name, index, func(q queue, err error) {
		if !r.failed(err) {
			next(q)
		}
	})
}

// withTopic finds the topic that a request's fields name, or else fails the request.
func (s *Server) withTopic(r *request, next func(*controller.Topic)) {
	name := r.args.Text("topic")
	if r.failed(nil) {
		return
	}
	s.findTopic(name, func(topic *controller.Topic, err error) {
		if !r.failed(err) {
			next(topic)
		}
	})
}

// queueTable lays out a body whose one table has objects as keys, which is not JSON. more is any further members.
func queueTable[V any](queues []queue, values []V, more string) []byte {
	body := []byte(`{"offsetTable":{`)
	for i, q := range queues {
		if i > 0 {
			body = append(body, ',')
		}
		body = append(append(append(body, remoting.JSON(q.name())...), ':'), remoting.JSON(values[i])...)
	}
	return append(append(append(body, '}'), more...), '}')
}
