package rocketmq

import (
	"errors"
	"strings"
	"time"

	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/nameserver"
	"tercet/node/partition"
	"tercet/node/remoting"
	"tercet/storage/batch"
)

// writeTimeout is longer than any client waits by default.
const writeTimeout = 5 * time.Second

// send keeps one connection's messages in order, so one that must wait holds back those behind it.
func (s *Server) send(r *request) {
	c := r.conn
	c.sends = append(c.sends, r.prepared.(*sending))
	c.advanceSends()
}

func (c *connection) advanceSends() {
	for len(c.sends) > 0 && !c.sendBlocked {
		m, inline := c.sends[0], true
		if c.sends[0] = nil; len(c.sends) == 1 {
			c.sends = c.sends[:0]
		} else {
			c.sends = c.sends[1:]
		}
		c.sendBlocked = true
		c.server.ready(m, func(err error) {
			if !m.failed(err) {
				c.server.store(m)
			}
			if c.sendBlocked = false; !inline {
				c.advanceSends()
			}
		})
		inline = false
	}
}

// ready takes a send past its user's quota, and places it.
func (s *Server) ready(m *sending, done func(error)) {
	if m.session.User() == "" {
		s.place(m, done)
		return
	}
	m.pace(auth.In, func(err error) {
		if err != nil {
			done(err)
			return
		}
		m.session.Charge(auth.In, m.size)
		m.qualifyReplyTo()
		s.place(m, done)
	})
}

// place gives a send its queue and its contents.
func (s *Server) place(m *sending, done func(error)) {
	s.destination(m, func(q queue, err error) {
		if m.queue = q; err != nil || m.contents != nil {
			done(err)
			return
		}
		s.inflations.enter(func() {
			s.Loop.Offload(func() { err = m.inflate() }, func() {
				s.inflations.leave()
				done(err)
			})
		})
	})
}

func (s *Server) destination(m *sending, done func(queue, error)) {
	if name, isRetry := strings.CutPrefix(m.topicName, remoting.RetryPrefix); isRetry {
		s.retryDestination(m, name, done)
		return
	}
	if q, known := s.knownQueue(m.topicName, m.queueID); known && q.topic.Notes[topicNote] == "" {
		done(q, nil)
		return
	}
	choose := func(topic *controller.Topic, err error) {
		if err != nil {
			done(queue{}, err)
			return
		}
		switch queues := Describe(topic); {
		case queues.Perm&remoting.PermWrite == 0:
			done(queue{}, refuse(remoting.NoPermission, "the topic %q is closed to producers", topic.Name))
		case m.queueID < 0:
			done(queue{topic, s.Loop.Rand().Int32N(queues.Write)}, nil)
		case m.queueID >= max(queues.Read, queues.Write) && topic.Notes[topicNote] != "": // no consumer would read it
			done(queue{}, noQueue(topic.Name, m.queueID))
		default:
			s.useQueue(m.request, topic.Name, m.queueID, done)
		}
	}
	s.useTopic(m.request, m.topicName, func(topic *controller.Topic, err error) {
		if errors.Is(err, controller.ErrUnknownTopic) && m.newQueues > 0 && s.Broker.AutoCreates() && m.topicName != remoting.TemplateTopic {
			s.autoCreate(m.request, m.topicName, min(m.newQueues, nameserver.TemplateQueues), choose)
		} else {
			choose(topic, err)
		}
	})
}

func (s *Server) delayOf(level int64) int64 {
	return s.DelayLevels[min(int(level), len(s.DelayLevels))-1].Milliseconds()
}

func (s *Server) store(m *sending) {
	// The client may be answered, or asked about this message, before its first heartbeat. One that only forwards
	// another's request must not take its place.
	if m.replyTo != "" && !m.conn.introduced && !strings.HasPrefix(m.topicName, remoting.RetryPrefix) &&
		strings.HasPrefix(m.replyTo, userQualifier(m.session)) && len(s.Broker.Presence().Entries(clientPrefix+m.replyTo)) == 0 {
		m.conn.claimIfNew(clientPrefix+m.replyTo, m.request, m.replyTo)
	}
	now := s.Broker.NowMillis()
	switch {
	case m.level > 0:
		m.hold.DelayMillis = s.delayOf(m.level)
	case m.hold.Undecided:
		m.conn.claimIfNew(producerPrefix+m.producerGroup, m.request, m.conn.host)
		if m.hold.DelayMillis == 0 {
			m.hold.DelayMillis = s.CheckAfter.Milliseconds()
		}
	case m.hold.DueMillis > now+maxDelay.Milliseconds():
		m.fail(illegal("the message is due more than %d days ahead", maxDelay/(24*time.Hour)))
		return
	case m.hold == partition.Hold{}:
		s.pack(m)
		return
	}
	packed := batch.Pack(now, m.contents...)
	size := len(packed)
	s.Broker.Hold(m.queue.topic, m.queue.index, packed, m.hold, writeTimeout, func(id broker.HoldID, err error) {
		if s.Broker.Meter(broker.RocketMQ).Published(len(m.contents), size, err); !m.failed(err) {
			s.acknowledge(m, id.Number, remoting.MessageID(s.Host, locateHeld(id)))
		}
	})
}

func (s *Server) acknowledge(m *sending, offset int64, ids string) {
	s.sent.count += len(m.contents)
	fields := []remoting.Field{
		{Name: "MSG_REGION", Value: region}, {Name: "TRACE_ON", Value: "true"}, {Name: "msgId", Value: ids},
		{Name: "queueId", Value: remoting.Number(m.queue.index)}, {Name: "queueOffset", Value: remoting.Number(offset)},
		{Name: "transactionId", Value: m.uniqueKey},
	}
	if m.uniqueKey == "" {
		fields = fields[:len(fields)-1]
	}
	m.answerWith(remoting.Success, "", fields)
}
