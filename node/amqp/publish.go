package amqp

import (
	"cmp"
	"errors"
	"strings"

	"tercet/node/amqp091"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/exchange"
	"tercet/node/queue"
	"tercet/transport/failpoint"
)

// targetOverhead is roughly what each copy of a message takes while it waits.
const targetOverhead = 64

// publishing is a channel's part in that.
type publishing struct {
	confirms
	// unstored counts the publications that have no outcome yet.
	unstored   int
	whenStored func()
	scratch    destinations
}

// A publication is one message on its way to all of its queues.
type publication struct {
	channel   *channel
	message   *message
	mandatory bool
	size      int
	// fresh says that it was routed by a topology no older than itself.
	fresh bool
	// unanswered counts its copies, and one more while it is being routed.
	unanswered int
	failure    error

	// tag is zero unless the client wants a confirm. Once it is done, told says that the client has had that.
	tag        uint64
	done, told bool
}

// hasPlainRoute reports whether a message can be routed without the latest topology. If its queue has gone, the
// shard says so.
func (ch *channel) hasPlainRoute(m *message) bool {
	if m.exchange != exchange.Default || len(m.keys) > 1 {
		return false
	}
	return ch.server.knows(ch.name(m.keys[0])) || strings.HasPrefix(m.keys[0], replyPrefix)
}

func (ch *channel) publish(cmd *command, m *amqp091.BasicPublish) *amqp091.Error {
	if m.Immediate {
		return amqp091.NotImplemented.Errorf("immediate=true")
	}
	if cmd.refusal != nil {
		return cmd.refusal
	}
	if err := ch.checkPublish(cmd.message); err != nil {
		return err
	}
	ch.conn.publishes = true
	p := &publication{channel: ch, message: cmd.message, mandatory: m.Mandatory, size: cmd.size, fresh: ch.server.isFresh(cmd)}
	if ch.tx != nil {
		return ch.postpone(p)
	}
	return ch.dispatch(p, nil)
}

func (ch *channel) checkPublish(m *message) *amqp091.Error {
	name := ch.name(m.exchange)
	if err := ch.conn.check(auth.Write, exchangeResource(name)); err != nil {
		return err
	}
	if m.exchange != exchange.Default {
		switch x := ch.server.Broker.Exchanges().Exchange(name); {
		case x == nil:
			return notFound("exchange", name)
		case x.Internal:
			return amqp091.AccessRefused.Errorf("cannot publish to internal %s", describe("exchange", name))
		}
	}
	if p := &m.properties; p.Flags&amqp091.HasUserID != 0 {
		if err := ch.conn.checkUserID(p.UserID); err != nil {
			return err
		}
	}
	return ch.addressReply(m)
}

// dispatch routes a publication. If a topic has to be made first, the channel waits, and then goes on with resume
// or its own.
func (ch *channel) dispatch(p *publication, resume func()) *amqp091.Error {
	s, to := ch.server, &ch.scratch
	*to = destinations{queues: to.queues[:0]}
	s.route(ch.name(p.message.exchange), p.message, to, nil)
	if err := ch.checkRoute(p.message, to); err != nil {
		return err
	}
	if len(to.missingTopics) == 0 || !s.Broker.AutoCreates() {
		return p.send(to)
	}
	if ch.busy = true; resume == nil {
		resume = ch.resume
	}
	ch.conn.createTopic(to.missingTopics[0], func(err error) {
		s.Loop.Later(func() {
			switch {
			case ch.closed:
			case err != nil:
				ch.fail(brokerError(err))
			default:
				ch.busy = false
				if ch.orFail(ch.dispatch(p, resume)); !ch.busy && !ch.closed {
					resume()
				}
			}
		})
	})
	return nil
}

func (p *publication) send(to *destinations) *amqp091.Error {
	ch := p.channel
	ch.conn.sign(p.message, to)
	mail := ch.server.appendMail(make([]broker.Mail, 0, 2), p.message, to)
	for _, topic := range to.topics {
		if err := broker.Fits(topic, mail[len(mail)-1].Content); err != nil {
			return amqp091.PreconditionFailed.Errorf("topic '%s': %v", topic.Name, err)
		}
	}
	ch.unstored++
	ch.conn.addLoad(p.size)
	ch.expectConfirm(p)
	p.unanswered = 1
	if replied := p.sendReplies(); to.empty() && !replied {
		p.giveBack()
	}
	p.post(mail, true)
	if failpoint.Bug("confirm-before-commit") {
		ch.confirm(p)
	}
	if p.unanswered > 1 {
		p.unanswered--
	} else {
		p.Published(nil)
	}
	return nil
}

// post sends copies. Only an original can become a dead letter by being refused.
func (p *publication) post(all []broker.Mail, original bool) {
	for _, mail := range all {
		p.unanswered += len(mail.Targets)
		p.size += targetOverhead * len(mail.Targets)
		p.channel.conn.addLoad(targetOverhead * len(mail.Targets))
		for _, target := range mail.Targets {
			var sender broker.Sender = p
			if q := target.Queue; original && q != nil && q.Policy.RefusesOverflow && q.DeadLetter != nil {
				sender = refusable{publication: p, queue: q}
			}
			p.channel.server.Broker.Publish(target, mail.Content, sender)
		}
	}
}

// giveBack returns a mandatory message that has reached nothing.
func (p *publication) giveBack() {
	ch, m := p.channel, p.message
	switch {
	case !p.mandatory || ch.refused:
	case ch.tx != nil && ch.tx.committing:
		ch.tx.unrouted = append(ch.tx.unrouted, p)
	default:
		method := &amqp091.BasicReturn{Code: amqp091.NoRoute, Text: amqp091.NoRoute.Name(), Exchange: m.exchange, Key: m.keys[0]}
		ch.conn.sendAnswer(ch.number, method, m.properties.Append(nil), m.body)
	}
}

// Published implements [broker.Sender].
func (p *publication) Published(err error) {
	ch := p.channel
	if errors.Is(err, controller.ErrUnknownQueue) || errors.Is(err, controller.ErrUnknownTopic) {
		err = p.lostTarget(err)
	}
	if p.failure == nil || errors.Is(p.failure, queue.ErrFull) {
		p.failure = cmp.Or(err, p.failure)
	}
	if p.unanswered--; p.unanswered > 0 {
		if failpoint.Bug("confirm-after-first-queue") {
			ch.confirm(p)
		}
		return
	}
	ch.conn.addLoad(-p.size)
	ch.server.Broker.Meter(broker.AMQP).Published(1, len(p.message.body), p.failure)
	switch {
	case p.tag != 0:
		ch.confirm(p)
		p.message = nil
	case p.failure == nil:
	case ch.tx != nil:
		ch.tx.failure = p.failure
	case !errors.Is(p.failure, queue.ErrFull):
		// It has no other way to hear of it.
		ch.conn.fail(amqp091.InternalError.Errorf("a message could not be stored: %v", p.failure))
	}
	if ch.unstored--; ch.unstored == 0 && ch.whenStored != nil {
		next := ch.whenStored
		ch.whenStored = nil
		ch.server.Loop.Later(next)
	}
}

// lostTarget is for a queue that was deleted. If that happened after the publish, the message went with it. If
// before, it must be routed again.
func (p *publication) lostTarget(cause error) error {
	if p.fresh {
		return nil
	}
	var to destinations
	ch := p.channel
	p.fresh = true
	switch ch.server.route(ch.name(p.message.exchange), p.message, &to, nil); {
	case to.empty():
		p.giveBack()
	case p.tag != 0 && p.tag != ch.lastTag:
		return cause // later messages may have overtaken it
	default:
		if err := ch.checkRoute(p.message, &to); err != nil && ch.closed && !ch.refused {
			return err
		} else if err != nil {
			ch.failUnprompted(err) // it is sent no confirm after that
			return nil
		}
		ch.conn.sign(p.message, &to)
		p.post(ch.server.appendMail(nil, p.message, &to), true)
	}
	return nil
}

func (ch *channel) afterStored(next func()) {
	if ch.unstored == 0 {
		next()
	} else {
		ch.whenStored = next
	}
}

// refusable is a copy for a queue that may make a dead letter of what it refuses.
type refusable struct {
	*publication
	queue *controller.Queue
}

func (r refusable) Published(err error) {
	if errors.Is(err, queue.ErrFull) && argumentsOf(r.queue).Get(argOverflow) == any(overflowRejectToDLX) {
		s, dead := r.channel.server, *r.message
		mail, failure := s.deadLetter(r.queue, reasons[queue.Overflowed], &dead)
		if errors.Is(failure, errNoRefusedQueue) {
			s.makeRefusedQueue(func(failure error) {
				if failure == nil {
					r.Published(err)
				} else {
					r.publication.Published(failure)
				}
			})
			return
		}
		r.post(mail, false)
		err = cmp.Or(failure, err)
	}
	r.publication.Published(err)
}
