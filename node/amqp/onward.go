package amqp

import (
	"errors"
	"slices"
	"time"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/exchange"
	"tercet/storage/codec"
)

// A dead letter or a delayed message is routed with no connection. It carries its senders: its publisher, who chose its
// content and keys, and the declarer of each queue that has dead-lettered it, who chose its route. It enters a topic only
// if all of them may write there at that time, so nobody can borrow another's right. Otherwise it is kept in refusedQueue.

const (
	// sendersHeader is on a record in a queue, and is never believed of one in a topic:
	//
	//	count x (user | host)
	sendersHeader = "tercet.senders"
	// With more than maxSenders, the last is unknownSender.
	maxSenders = 16

	refusedTopicsHeader = "x-refused-topics"
	// maxRefusedTopics bounds that header.
	maxRefusedTopics = 16

	// stallReportInterval keeps a dead letter that is tried again and again from filling the audit log.
	stallReportInterval = 10 * time.Second
)

var (
	// refusedQueue has a name that no client can declare. Nothing is routed to it.
	refusedQueue = exchange.Name{Vhost: exchange.TopicsVhost, Name: reservedNames + "refused"}
	// unknownSender has a name that no user can have, and so no rights.
	unknownSender = auth.Principal{User: auth.Any}

	errNoRefusedQueue = errors.New("the queue for refused messages has yet to be made")
	errStalled        = errors.New("the queue's declarer may not read its topic")
)

// senders is the value of that header. It is empty if the only one is an anonymous client.
type senders string

func sendersOf(all ...auth.Principal) senders {
	if len(all) == 1 && all[0].User == "" {
		return ""
	}
	var w codec.Writer
	w.Count(len(all))
	for _, sender := range all {
		w.Text(sender.User)
		w.Text(sender.Host)
	}
	return senders(w.Buf)
}

func (s senders) list() (all []auth.Principal) {
	if s == "" {
		return []auth.Principal{{}}
	}
	r := codec.NewReader([]byte(s))
	for range min(r.Count(), maxSenders) {
		all = append(all, auth.Principal{User: r.Text(), Host: r.Text()})
	}
	if r.Finish() != nil || all == nil {
		return []auth.Principal{unknownSender}
	}
	return all
}

func (m *message) addSender(sender auth.Principal) {
	switch all := m.senders.list(); {
	case slices.Contains(all, sender):
	case len(all) < maxSenders:
		m.senders, m.stored = sendersOf(append(all, sender)...), nil
	default:
		m.senders, m.stored = sendersOf(append(all[:maxSenders-1], unknownSender)...), nil
	}
}

// sign names a message's publisher. That takes a copy, so it is stored only where it could be sent on.
func (c *connection) sign(m *message, to *destinations) {
	m.senders = c.senders
	if m.senders != "" && slices.ContainsFunc(to.queues, func(t broker.Target) bool { return t.Queue.DeadLetter != nil }) {
		m.stored = nil
		m.body = m.content().Value()
	}
}

// leaveTopic is for a dead letter of a queue that reads a topic. It waits there unless the declarer may still read that.
func (s *Server) leaveTopic(q *controller.Queue, m *message) error {
	gate, declarer, topic := s.Broker.Gate(), q.DeadLetter.Declarer, s.topicName(q)
	if !gate.AllowsLater(declarer, auth.Read, auth.Topic(topic)) {
		if s.stallReports.Allows(s.Loop.Uptime(), stallReportInterval) {
			s.Logger.Warn("a queue's dead letters wait until its declarer may read its topic", "queue", q.Name.Name,
				"cause", gate.CheckLater(protocol, declarer, auth.Read, auth.Topic(topic)))
		}
		return errStalled
	}
	m.senders = sendersOf(declarer)
	// Any writer of the topic could have chosen its keys, and so the next topic.
	if declarer.User != "" && q.DeadLetter.Key == nil && !slices.Equal(m.keys, []string{topic}) {
		m.addSender(unknownSender)
	}
	return nil
}

// onward is [Server.mail] for a message that has been routed with no connection. After an error it must be routed again.
func (s *Server) onward(m *message, to *destinations) ([]broker.Mail, error) {
	var allowed []*controller.Topic
	var refused []any
	for _, topic := range to.topics {
		switch err := s.checkSenders(m, topic.Name); {
		case err == nil:
			allowed = append(allowed, topic)
		case !errors.Is(err, auth.ErrDenied):
			return nil, err
		case len(refused) < maxRefusedTopics:
			refused = append(refused, topic.Name)
		}
	}
	if refused == nil {
		return s.appendMail(nil, m, to), nil
	}
	q := s.Broker.Queue(refusedQueue)
	if q == nil {
		s.makeRefusedQueue(func(error) {})
		return nil, errNoRefusedQueue
	}
	s.warn("keeping a message that may not enter its topic", "topics", refused, "queue", refusedQueue.Name)
	kept := *m
	kept.setHeader(refusedTopicsHeader, refused)
	to.topics = allowed
	return append(s.appendMail(nil, m, to), broker.Mail{Content: kept.content(), Targets: []broker.Target{{Queue: q, Partition: q.Partitions[0]}}}), nil
}

func (s *Server) checkSenders(m *message, topic string) error {
	for _, sender := range m.senders.list() {
		if err := s.Broker.Gate().CheckLater(protocol, sender, auth.Write, auth.Topic(topic)); err != nil {
			return err
		}
	}
	return nil
}

// makeRefusedQueue has one request out at a time.
func (s *Server) makeRefusedQueue(done func(error)) {
	if s.awaitingRefusedQueue = append(s.awaitingRefusedQueue, done); len(s.awaitingRefusedQueue) > 1 {
		return
	}
	spec := controller.QueueSpec{Name: refusedQueue, Lanes: 1, Durable: true, Policy: controller.Policy{IgnoresTTL: true}}
	s.Broker.ChangeTopology(controller.Topology{CreateQueue: &spec}, func(err error) {
		if errors.Is(err, controller.ErrQueueExists) {
			err = nil
		} else if err != nil {
			s.warn("a message that may not enter its topic waits, because its queue cannot be made", "queue", refusedQueue.Name, "cause", err)
		}
		waiting := s.awaitingRefusedQueue
		s.awaitingRefusedQueue = nil
		for _, done := range waiting {
			s.Loop.Later(func() { done(err) })
		}
	})
}
