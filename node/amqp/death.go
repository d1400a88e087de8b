package amqp

import (
	"slices"

	"tercet/node/amqp091"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/exchange"
	"tercet/node/lease"
	"tercet/node/queue"
)

const (
	deathsHeader = "x-death"
	rejected     = "rejected"
	// maxDeaths bounds x-death. The oldest go.
	maxDeaths = 64
	// maxDeathKeyBytes bounds the routing keys of each, or a long CC would soon outgrow what a queue can read.
	maxDeathKeyBytes = 1 << 10
)

var reasons = map[queue.Fate]string{
	queue.Rejected: rejected, queue.Expired: "expired", queue.Overflowed: "maxlen", queue.Exhausted: "delivery_limit",
}

// forward routes a message that a queue has given up, or whose delay is over.
func (s *Server) forward(q *controller.Queue, fate queue.Fate, stored lease.Message) ([]broker.Mail, error) {
	m := s.read(q, stored.Content, stored.TimeMillis)
	if q.Topic == nil {
		m.senders = senders(stored.Content.Header(sendersHeader))
	} else if err := s.leaveTopic(q, m); err != nil {
		return nil, err
	}
	if !q.Delays() {
		return s.deadLetter(q, reasons[fate], m)
	}
	var to destinations
	m.setHeader(delayHeader, -m.delayMillis())
	s.route(exchange.Name{Vhost: q.Vhost, Name: q.DeadLetter.Exchange}, m, &to, nil)
	return s.onward(m, &to)
}

// deadLetter changes the message.
func (s *Server) deadLetter(q *controller.Queue, reason string, m *message) ([]broker.Mail, error) {
	m.addSender(q.DeadLetter.Declarer)
	deaths := m.recordDeath(q.Name.Name, reason, s.Broker.NowMillis())
	if m.exchange = q.DeadLetter.Exchange; q.DeadLetter.Key != nil {
		m.keys, m.properties.Headers = []string{*q.DeadLetter.Key}, m.properties.Headers.Without("CC")
	}
	// It would go round for ever if it came back to a queue with no consumer's say on the way.
	circles := func(to *controller.Queue) bool {
		for _, death := range deaths {
			if death.Get("reason") == any(rejected) {
				break
			} else if death.Get("queue") == any(to.Name.Name) {
				return true
			}
		}
		return false
	}
	var to destinations
	s.route(exchange.Name{Vhost: q.Vhost, Name: m.exchange}, m, &to, circles)
	to.topics = slices.DeleteFunc(to.topics, func(t *controller.Topic) bool { return q.Topic != nil && t.ID == *q.Topic && circles(q) })
	return s.onward(m, &to)
}

// recordDeath returns x-death as it then stands, newest first.
func (m *message) recordDeath(queueName, reason string, nowMillis int64) (deaths []amqp091.Table) {
	var keys []any
	room := maxDeathKeyBytes
	for _, key := range appendKeys(m.keys[:1:1], m.properties.Headers.Get("CC")) {
		if room -= len(key) + 5; room >= 0 || keys == nil {
			keys = append(keys, key)
		}
	}
	death := amqp091.Table{
		{Name: "count", Value: int64(1)}, {Name: "exchange", Value: m.exchange}, {Name: "queue", Value: queueName},
		{Name: "reason", Value: reason}, {Name: "routing-keys", Value: keys}, {Name: "time", Value: amqp091.Timestamp(nowMillis / 1000)},
	}
	if p := &m.properties; p.Expiration != "" {
		death = death.With("original-expiration", p.Expiration)
		p.Expiration, p.Flags = "", p.Flags&^amqp091.HasExpiration
	}
	deaths = append(deaths, death)
	earlier, _ := m.properties.Headers.Get(deathsHeader).([]any)
	for _, item := range earlier {
		switch old, is := item.(amqp091.Table); {
		case !is || !m.died:
		case old.Get("queue") == any(queueName) && old.Get("reason") == any(reason):
			count, _ := amqp091.Integer(old.Get("count"))
			deaths[0] = old.With("count", count+1)
		case len(deaths) < maxDeaths:
			deaths = append(deaths, old)
		}
	}
	list := make([]any, len(deaths))
	for i, death := range deaths {
		list[i] = death
	}
	m.setHeader(deathsHeader, list)
	for _, f := range (amqp091.Table{{Name: "exchange", Value: m.exchange}, {Name: "queue", Value: queueName}, {Name: "reason", Value: reason}}) {
		if m.setHeader("x-last-death-"+f.Name, f.Value); !m.died {
			m.setHeader("x-first-death-"+f.Name, f.Value)
		}
	}
	m.died = true
	return deaths
}
