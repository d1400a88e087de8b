package amqp

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"tercet/node/amqp091"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/exchange"
	"tercet/node/lease"
)

const reservedNames = "amq."

var lineEnds = strings.NewReplacer("\r", "", "\n", "")

func describe(kind string, name exchange.Name) string {
	return fmt.Sprintf("%s '%s' in vhost '%s'", kind, name.Name, name.Vhost)
}

func notFound(kind string, name exchange.Name) *amqp091.Error {
	return amqp091.NotFound.Errorf("no %s", describe(kind, name))
}

func queueError(q *controller.Queue, err error) *amqp091.Error {
	if errors.Is(err, controller.ErrUnknownQueue) {
		return notFound("queue", q.Name)
	}
	return brokerError(err)
}

// checkNewName is for a queue or an exchange that a client is about to make.
func checkNewName(kind, name string) *amqp091.Error {
	switch {
	case strings.HasPrefix(name, reservedNames):
		return amqp091.AccessRefused.Errorf("%s name '%s' contains reserved prefix 'amq.*'", kind, name)
	case !utf8.ValidString(name):
		return amqp091.PreconditionFailed.Errorf("%s name '%s' is not UTF-8", kind, name)
	}
	return nil
}

// queueName takes an empty one for the last that the channel declared.
func (ch *channel) queueName(given string) (exchange.Name, *amqp091.Error) {
	switch {
	case given != "":
		return ch.name(lineEnds.Replace(given)), nil
	case ch.lastQueue == "":
		return exchange.Name{}, amqp091.NotFound.Errorf("no previously declared queue")
	}
	return ch.name(ch.lastQueue), nil
}

// findQueue returns one that this connection may use for the action.
func (ch *channel) findQueue(given string, action auth.Action) (*controller.Queue, *amqp091.Error) {
	name, err := ch.queueName(given)
	if err == nil {
		err = ch.conn.check(action, queueResource(name))
	}
	if err != nil {
		return nil, err
	}
	q := ch.server.Broker.Queue(name)
	switch {
	case q == nil:
		return nil, notFound("queue", name)
	case q.Owner != nil && (ch.conn.owner == nil || *q.Owner != *ch.conn.owner):
		return nil, locked(q)
	case q.Name == refusedQueue:
		return q, ch.conn.checkContent(action, q)
	}
	return q, nil
}

// findReadable is findQueue for a method that takes or counts messages.
func (ch *channel) findReadable(given string, action auth.Action) (*controller.Queue, *amqp091.Error) {
	q, err := ch.findQueue(given, action)
	if err != nil {
		return nil, err
	}
	return q, ch.conn.checkContent(auth.Read, q)
}

func locked(q *controller.Queue) *amqp091.Error {
	return amqp091.ResourceLocked.Errorf("cannot obtain exclusive access to locked %s. It could be originally declared on another "+
		"connection or the exclusive property value does not match that of the original declaration.", describe("queue", q.Name))
}

// inspect waits for a queue's counts. If the queue goes meanwhile, the command starts again.
func (ch *channel) inspect(q *controller.Queue, command amqp091.Method, next func(lease.Census) *amqp091.Error) {
	ch.busy = true
	ch.server.Broker.Leases().Inspect(q, func(census lease.Census, err error) {
		switch {
		case ch.closed:
		case errors.Is(err, controller.ErrUnknownQueue):
			ch.orFail(ch.administer(command))
		case err != nil:
			ch.fail(brokerError(err))
		default:
			ch.orFail(next(census))
		}
	})
}

func (ch *channel) declareQueue(m *amqp091.QueueDeclare) *amqp091.Error {
	if m.Queue == replyQueue || strings.HasPrefix(m.Queue, replyPrefix) {
		ch.declareReplyQueue(m)
		return nil
	}
	if m.Passive {
		q, err := ch.findReadable(m.Queue, auth.Describe)
		if err == nil {
			ch.report(q, m)
		}
		return err
	}
	name := ch.name(lineEnds.Replace(m.Queue))
	if err := checkNewName("queue", name.Name); err != nil {
		return err
	}
	if name.Name == "" {
		name.Name = ch.server.randomName("amq.gen-")
	}
	if err := ch.conn.check(auth.Create, queueResource(name)); err != nil {
		return err
	}
	spec, topic, refusal := specify(name, m)
	if ch.server.Broker.Queue(name) == nil {
		if refusal == nil {
			return ch.createQueue(spec, topic, m)
		}
		return refusal
	}
	q, err := ch.findReadable(name.Name, auth.Create)
	switch {
	case err != nil:
		return err
	case m.Exclusive != (q.Owner != nil):
		return locked(q)
	case refusal != nil:
		return refusal
	}
	if err = compareQueue(q, spec); err == nil {
		ch.report(q, m)
	}
	return err
}

func (ch *channel) report(q *controller.Queue, m *amqp091.QueueDeclare) {
	ch.inspect(q, m, func(census lease.Census) *amqp091.Error {
		ch.declared(q.Name.Name, m, census)
		return nil
	})
}

func (ch *channel) declared(name string, m *amqp091.QueueDeclare, census lease.Census) {
	ch.lastQueue = name
	ch.answer(m.NoWait, &amqp091.QueueDeclareOK{Queue: name, Messages: count32(census.Messages), Consumers: count32(census.Consumers)})
}

func (ch *channel) createQueue(spec controller.QueueSpec, topicName *string, m *amqp091.QueueDeclare) *amqp091.Error {
	b, c := ch.server.Broker, ch.conn
	if err := ch.checkNewQueue(&spec, topicName); err != nil {
		return err
	}
	if spec.DeadLetter != nil {
		// Only a cluster that can store this has users.
		spec.DeadLetter.Declarer = c.session.Principal()
	}
	if topicName != nil {
		topic := b.Topic(*topicName)
		if topic == nil {
			return ch.createTopic(*topicName, m)
		}
		spec.Topic = &topic.ID
	}
	if m.Exclusive && c.owner == nil {
		c.owner = new(b.Owner(ch.server.Loop.Rand().Uint64()))
	}
	if m.Exclusive {
		spec.Owner = c.owner
	}
	ch.change(controller.Topology{CreateQueue: &spec}, func(err error) *amqp091.Error {
		switch q := b.Queue(spec.Name); {
		case errors.Is(err, controller.ErrQueueExists) || errors.Is(err, controller.ErrUnknownTopic):
			return ch.declareQueue(m)
		case err != nil:
			return brokerError(err)
		case q != nil && q.Topic != nil:
			ch.report(q, m) // which also waits until each shard knows where the queue starts
		default:
			ch.declared(spec.Name.Name, m, lease.Census{})
		}
		return nil
	})
	return nil
}

func (ch *channel) createTopic(name string, m *amqp091.QueueDeclare) *amqp091.Error {
	if err := ch.conn.checkNewTopic(name); err != nil {
		return err
	}
	ch.busy = true
	ch.conn.createTopic(name, func(err error) {
		switch {
		case ch.closed:
		case errors.Is(err, broker.ErrAutoCreateOff):
			ch.fail(amqp091.NotFound.Errorf("no topic '%s', and %v", name, err))
		case err != nil:
			ch.fail(brokerError(err))
		default:
			ch.orFail(ch.declareQueue(m))
		}
	})
	return nil
}

func (ch *channel) deleteQueue(m *amqp091.QueueDelete) *amqp091.Error {
	q, err := ch.findQueue(m.Queue, auth.Delete)
	if err != nil && err.Code == amqp091.NotFound && m.Queue+ch.lastQueue != "" {
		ch.answer(m.NoWait, &amqp091.QueueDeleteOK{})
		return nil
	} else if err != nil {
		return err
	}
	ch.inspect(q, m, func(census lease.Census) *amqp091.Error {
		switch {
		case m.IfUnused && census.Consumers > 0:
			return amqp091.PreconditionFailed.Errorf("%s in use", describe("queue", q.Name))
		case m.IfEmpty && census.Messages > 0:
			return amqp091.PreconditionFailed.Errorf("%s not empty", describe("queue", q.Name))
		}
		ch.changeThen(controller.Topology{DeleteQueue: q.ID}, func() {
			ch.answer(m.NoWait, &amqp091.QueueDeleteOK{Messages: count32(census.Messages)})
		})
		return nil
	})
	return nil
}

// changeThen is for a change that only a failure of the cluster refuses.
func (ch *channel) changeThen(t controller.Topology, done func()) {
	ch.change(t, func(err error) *amqp091.Error {
		if err != nil {
			return brokerError(err)
		}
		done()
		return nil
	})
}

func (ch *channel) purgeQueue(m *amqp091.QueuePurge) *amqp091.Error {
	q, err := ch.findReadable(m.Queue, auth.Read)
	switch {
	case err != nil:
		return err
	case q.Stream != nil:
		return amqp091.NotImplemented.Errorf("queue.purge not supported by stream %s", describe("queue", q.Name))
	}
	ch.busy = true
	ch.server.Broker.Leases().Purge(q, func(purged lease.Census, err error) {
		if q.Durable {
			broker.Audit(ch.conn.session, err, "purged a queue", append(named("queue", q.Name), "messages", purged.Messages)...)
		}
		if err != nil {
			ch.fail(queueError(q, err))
			return
		}
		ch.answer(m.NoWait, &amqp091.QueuePurgeOK{Messages: count32(purged.Messages)})
	})
	return nil
}
