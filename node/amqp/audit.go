package amqp

import (
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/exchange"
)

// describeChange gives what the audit log is to say of a change, or nothing unless it is to something durable. Clients
// make and drop transient things all the time.
func (s *Server) describeChange(t controller.Topology) (what string, details []any) {
	switch {
	case t.CreateQueue != nil && t.CreateQueue.Durable:
		return "declared a queue", named("queue", t.CreateQueue.Name)
	case t.CreateExchange != nil && t.CreateExchange.Durable:
		return "declared an exchange", named("exchange", t.CreateExchange.Name)
	case t.DeleteExchange != nil && s.isDurable(t.DeleteExchange.Name, true):
		return "deleted an exchange", named("exchange", t.DeleteExchange.Name)
	case t.Bind != nil:
		return s.describeBinding("made a binding", t.Bind)
	case t.Unbind != nil:
		return s.describeBinding("removed a binding", t.Unbind)
	}
	if q := s.Broker.QueueByID(t.DeleteQueue); q != nil && q.Durable {
		return "deleted a queue", named("queue", q.Name)
	}
	return "", nil
}

func (s *Server) describeBinding(what string, b *exchange.Binding) (string, []any) {
	if !s.isDurable(b.Source, true) || !s.isDurable(b.To(), b.ToExchange) {
		return "", nil
	}
	kind := "queue"
	if b.ToExchange {
		kind = "exchange"
	}
	return what, append(named(kind, b.To()), "source", b.Source.Name, "key", b.Key)
}

func (s *Server) isDurable(name exchange.Name, isExchange bool) bool {
	if isExchange {
		x := s.Broker.Exchanges().Exchange(name)
		return x != nil && x.Durable
	}
	q := s.Broker.Queue(name)
	return q != nil && q.Durable
}

func named(kind string, name exchange.Name) []any { return []any{"vhost", name.Vhost, kind, name.Name} }

// createTopic is [broker.Broker.AutoCreateTopic] for a client.
func (c *connection) createTopic(name string, done func(error)) {
	c.server.Broker.AutoCreateTopic(name, func(_ *controller.Topic, err error) {
		broker.Audit(c.session, err, "created a topic", "topic", name)
		done(err)
	})
}
