package amqp

import (
	"errors"

	"tercet/node/amqp091"
	"tercet/node/auth"
	"tercet/node/controller"
	"tercet/node/exchange"
)

// A method needs the rights that it needs in RabbitMQ, and they are checked before it is told what exists. Whatever
// it does to a topic needs a right on that topic too. onward.go has the routes that are followed with no connection.

func queueResource(name exchange.Name) auth.Resource    { return auth.Queue(name.Vhost, name.Name) }
func exchangeResource(name exchange.Name) auth.Resource { return auth.Exchange(name.Vhost, name.Name) }

func (c *connection) check(action auth.Action, r auth.Resource) *amqp091.Error {
	// As in RabbitMQ, any one right lets a client look.
	if action == auth.Describe && c.session.Allows(auth.Create, r) {
		return nil
	}
	switch err := c.session.Check(action, r); {
	case err == nil:
		return nil
	case errors.Is(err, auth.ErrUnavailable):
		return amqp091.ConnectionForced.Errorf("%v", err)
	default:
		return amqp091.AccessRefused.Errorf("%v", err)
	}
}

// checkBoth is for a way by which messages go from one to the other.
func (c *connection) checkBoth(read, written auth.Resource) *amqp091.Error {
	if err := c.check(auth.Write, written); err != nil {
		return err
	}
	return c.check(auth.Read, read)
}

func (c *connection) checkVhost(name string) *amqp091.Error {
	err := c.check(auth.Describe, auth.Vhost(name))
	if err != nil && err.Code == amqp091.AccessRefused {
		return amqp091.NotAllowed.Errorf("access to vhost '%s' refused for user '%s'", name, c.user)
	}
	return err
}

// ContentRight is what an action on a queue's messages needs, where those are not the vhost's to give.
func (s *Server) ContentRight(action auth.Action, q *controller.Queue) (_ auth.Action, _ auth.Resource, guarded bool) {
	if q.Topic != nil {
		return action, auth.Topic(s.topicName(q)), true
	}
	return auth.Alter, auth.Cluster(), q.Name == refusedQueue
}

func (c *connection) checkContent(action auth.Action, q *controller.Queue) *amqp091.Error {
	if action, r, guarded := c.server.ContentRight(action, q); guarded {
		return c.check(action, r)
	}
	return nil
}

// topicName is that of the topic that a queue reads. It is empty once both have gone.
func (s *Server) topicName(q *controller.Queue) string {
	if topic := s.Broker.TopicByID(*q.Topic); topic != nil {
		return topic.Name
	}
	return ""
}

func (c *connection) checkNewTopic(name string) *amqp091.Error {
	if !c.server.Broker.AutoCreates() || c.session.AllowsTopicOrCluster(auth.Create, name) {
		return nil
	}
	return c.check(auth.Create, auth.Topic(name))
}

// checkTopics is for the topics that a route names, whether or not they exist.
func (c *connection) checkTopics(to *destinations) *amqp091.Error {
	for _, topic := range to.topics {
		if err := c.check(auth.Write, auth.Topic(topic.Name)); err != nil {
			return err
		}
	}
	for _, name := range to.missingTopics {
		if err := c.check(auth.Write, auth.Topic(name)); err != nil {
			return err
		}
	}
	return nil
}

// checkRoute is for a message that has been routed, and has yet to be sent anywhere.
func (ch *channel) checkRoute(m *message, to *destinations) *amqp091.Error {
	c := ch.conn
	if len(to.topics)+len(to.missingTopics) == 0 && !to.delayed || c.session.Unlimited() {
		return nil
	}
	err := c.checkTopics(to)
	for i := 0; err == nil && i < len(to.missingTopics); i++ {
		err = c.checkNewTopic(to.missingTopics[i])
	}
	if err == nil && to.delayed {
		due := *m
		due.setHeader(delayHeader, -m.delayMillis())
		err = ch.foresee(m.exchange, &due)
	}
	return err
}

// foresee refuses now what would be refused later, if the bindings stayed as they are.
func (ch *channel) foresee(from string, m *message) *amqp091.Error {
	if ch.conn.session.Unlimited() {
		return nil
	}
	var to destinations
	ch.server.route(ch.name(from), m, &to, nil)
	return ch.conn.checkTopics(&to)
}

// checkTx comes before the first of a transaction's messages is sent, so that a refusal stops them all.
func (ch *channel) checkTx() *amqp091.Error {
	if ch.conn.session.Unlimited() {
		return nil
	}
	for _, p := range ch.tx.publications {
		var to destinations
		from := ch.name(p.message.exchange)
		ch.server.route(from, p.message, &to, nil)
		if err := ch.conn.check(auth.Write, exchangeResource(from)); err != nil {
			return err
		}
		if err := ch.checkRoute(p.message, &to); err != nil {
			return err
		}
	}
	return nil
}

// checkNewQueue is for what a queue will do by itself.
func (ch *channel) checkNewQueue(spec *controller.QueueSpec, topic *string) *amqp091.Error {
	c, route := ch.conn, spec.DeadLetter
	if topic != nil {
		if err := c.check(auth.Read, auth.Topic(*topic)); err != nil {
			return err
		}
	}
	if route == nil {
		return nil
	}
	if err := c.checkBoth(queueResource(spec.Name), exchangeResource(ch.name(route.Exchange))); err != nil || route.Key == nil {
		return err
	}
	return ch.foresee(route.Exchange, &message{keys: []string{*route.Key}})
}

func (c *consumer) checkRights() *amqp091.Error {
	conn := c.channel.conn
	if c.queue == nil { // direct replies need none
		return nil
	}
	if err := conn.check(auth.Read, queueResource(c.queue.Name)); err != nil || conn.server.Broker.QueueByID(c.queue.ID) == nil {
		return err
	}
	return conn.checkContent(auth.Read, c.queue)
}

// recheck closes what the connection may no longer have.
func (c *connection) recheck() {
	if c.reviewQuotas(); c.stage != running || c.gone {
		return
	}
	if err := c.checkVhost(c.vhost); err != nil {
		c.fail(err)
		return
	}
	c.eachChannel(func(ch *channel) {
		for _, consumer := range ch.consumers {
			if err := consumer.checkRights(); err != nil {
				ch.failUnprompted(err)
				return
			}
		}
	})
}
