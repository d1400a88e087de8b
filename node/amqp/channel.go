package amqp

import (
	"errors"
	"time"

	"tercet/node/amqp091"
	"tercet/node/auth"
	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/exchange"
	"tercet/node/lease"
)

// A channel runs its commands one after another.
type channel struct {
	conn   *connection
	server *Server
	number uint16

	commands []*command
	// While it is busy, the current command or a round of freshening has yet to call resume.
	busy, advancing bool
	current         amqp091.MethodID
	// refused is set once the server has closed it, and crossed if the client has too.
	refused, crossed bool
	// closed is set once it takes no more commands.
	closed bool

	lastQueue string
	// watchesUntil is [deadLetterWatch] after it last made a dead letter.
	watchesUntil time.Duration
	publishing
	consuming
	holder lease.Holder
	// tx is nil unless it is transactional.
	tx *transaction
	// errand is set if it has no client, and runs one method for an operator.
	errand *errand
}

func newChannel(c *connection, number uint16) *channel {
	return &channel{conn: c, server: c.server, number: number}
}

func (ch *channel) send(m amqp091.Method) {
	if !ch.refused {
		ch.conn.send(ch.number, m)
	}
}

// answer ends a command that has waited, or has not.
func (ch *channel) answer(noWait bool, m amqp091.Method) {
	if ch.errand != nil {
		ch.errand.done(nil)
		return
	}
	if !noWait {
		ch.send(m)
	}
	ch.resume()
}

func (ch *channel) receive(cmd *command) {
	if ch.closed {
		ch.hearWhileClosed(cmd)
		return
	}
	cmd.round, cmd.arrivedAt = ch.server.fresh.next(), ch.server.Loop.Uptime()
	ch.conn.addLoad(cmd.size)
	ch.commands = append(ch.commands, cmd)
	ch.advance()
}

func (ch *channel) hearWhileClosed(cmd *command) {
	switch cmd.method.(type) {
	case *amqp091.ChannelClose:
		if ch.refused && cmd.channel != 0 {
			ch.crossed = true
			ch.conn.send(ch.number, &amqp091.ChannelCloseOK{})
		}
	case *amqp091.ChannelCloseOK:
		ch.conn.channels[ch.number] = nil
	}
}

func (ch *channel) resume() {
	ch.busy = false
	ch.advance()
}

func (ch *channel) advance() {
	if ch.advancing || ch.server.closed {
		return
	}
	ch.advancing = true
	for len(ch.commands) > 0 && !ch.busy && !ch.conn.backedUp && !ch.overQuota(ch.commands[0]) {
		cmd := ch.commands[0]
		reads, follows := ch.needs(cmd)
		switch {
		case reads && !ch.server.isFresh(cmd):
			ch.server.awaitFresh(ch)
		case follows && ch.unstored > 0:
			ch.busy, ch.whenStored = true, ch.resume
		default:
			if ch.commands[0] = nil; len(ch.commands) > 1 {
				ch.commands = ch.commands[1:]
			} else {
				ch.commands = ch.commands[:0] // which keeps its memory for the next
			}
			ch.conn.addLoad(-cmd.size)
			ch.current = cmd.method.ID()
			if err := ch.run(cmd); err != nil {
				ch.fail(err)
			}
		}
	}
	ch.advancing = false
}

// overQuota reports whether a command is a get that must wait for its turn.
func (ch *channel) overQuota(cmd *command) bool {
	_, gets := cmd.method.(*amqp091.BasicGet)
	return gets && ch.conn.paused(auth.Out)
}

// needs says whether a command reads the topology, and whether it must follow the channel's publishes.
func (ch *channel) needs(cmd *command) (reads, follows bool) {
	switch m := cmd.method.(type) {
	case *amqp091.BasicPublish:
		return cmd.refusal == nil && !ch.hasPlainRoute(cmd.message), false
	case *amqp091.BasicGet:
		return !ch.server.knows(ch.name(m.Queue)), true
	case *amqp091.QueueDeclare, *amqp091.QueueDelete, *amqp091.QueuePurge, *amqp091.TxCommit:
		return true, true
	case *amqp091.BasicConsume, *amqp091.QueueBind, *amqp091.QueueUnbind, *amqp091.ExchangeDeclare, *amqp091.ExchangeDelete,
		*amqp091.ExchangeBind, *amqp091.ExchangeUnbind:
		return true, false
	}
	return false, false
}

func (ch *channel) run(cmd *command) *amqp091.Error {
	switch m := cmd.method.(type) {
	case *amqp091.BasicPublish:
		return ch.publish(cmd, m)
	case *amqp091.BasicAck:
		return ch.conclude(m.Tag, m.Multiple, acknowledge)
	case *amqp091.BasicNack:
		return ch.conclude(m.Tag, m.Multiple, refusalOf(m.Requeue))
	case *amqp091.BasicReject:
		return ch.conclude(m.Tag, false, refusalOf(m.Requeue))
	case *amqp091.BasicRecover:
		return ch.recover(m.Requeue, false)
	case *amqp091.BasicRecoverAsync:
		return ch.recover(m.Requeue, true)
	case *amqp091.BasicQos:
		return ch.setQos(m)
	case *amqp091.BasicConsume:
		return ch.consume(m)
	case *amqp091.BasicCancel:
		ch.cancel(m)
	case *amqp091.BasicCancelOK: // some clients answer the server's cancel
	case *amqp091.BasicGet:
		return ch.get(m, false)
	case *amqp091.ConfirmSelect:
		return ch.selectConfirms(m)
	case *amqp091.TxSelect:
		return ch.selectTx()
	case *amqp091.TxCommit:
		return ch.commit()
	case *amqp091.TxRollback:
		return ch.rollBack()
	default:
		return ch.administer(cmd.method)
	}
	return nil
}

func (ch *channel) administer(method amqp091.Method) *amqp091.Error {
	switch m := method.(type) {
	case *amqp091.QueueDeclare:
		return ch.declareQueue(m)
	case *amqp091.QueueDelete:
		return ch.deleteQueue(m)
	case *amqp091.QueuePurge:
		return ch.purgeQueue(m)
	case *amqp091.QueueBind:
		return ch.bindQueue(m.Queue, m.Exchange, m.Key, m.Arguments, true, func() { ch.answer(m.NoWait, &amqp091.QueueBindOK{}) })
	case *amqp091.QueueUnbind:
		return ch.bindQueue(m.Queue, m.Exchange, m.Key, m.Arguments, false, func() { ch.answer(false, &amqp091.QueueUnbindOK{}) })
	case *amqp091.ExchangeDeclare:
		return ch.declareExchange(m)
	case *amqp091.ExchangeDelete:
		return ch.deleteExchange(m)
	case *amqp091.ExchangeBind:
		return ch.bindExchange(m, true, &amqp091.ExchangeBindOK{})
	case *amqp091.ExchangeUnbind:
		return ch.bindExchange((*amqp091.ExchangeBind)(m), false, &amqp091.ExchangeUnbindOK{})
	case *amqp091.AccessRequest:
		ch.send(&amqp091.AccessRequestOK{Ticket: 1})
	case *amqp091.ChannelFlow:
		if !m.Active {
			return amqp091.NotImplemented.Errorf("active=false")
		}
		ch.send(&amqp091.ChannelFlowOK{Active: true})
	case *amqp091.ChannelClose:
		ch.close()
	default:
		return amqp091.CommandInvalid.Errorf("only a server sends that method")
	}
	return nil
}

// orFail ends a command that has waited, unless it has gone on to wait again.
func (ch *channel) orFail(err *amqp091.Error) {
	if err != nil {
		ch.fail(err)
	}
}

// fail closes the channel, or the connection if the code says so.
func (ch *channel) fail(err *amqp091.Error) {
	if err.Method == 0 {
		err.Method = ch.current
	}
	ch.failUnprompted(err)
}

// failUnprompted is fail for an error that need not be the current command's.
func (ch *channel) failUnprompted(err *amqp091.Error) {
	if ch.errand != nil {
		ch.errand.done(err)
		return
	}
	if !ch.closed && !err.Code.ClosesConnection() {
		ch.server.warn("closing an AMQP channel", "client", ch.conn.conn.RemoteAddress(), "channel", ch.number, "cause", err.Error())
		ch.flushConfirms()
		ch.send(&amqp091.ChannelClose{Reason: err.Reason()})
	}
	if !ch.closed {
		ch.refused = true
		ch.windDown(ch.finish)
	}
	if err.Code.ClosesConnection() {
		ch.conn.fail(err)
	}
}

// close answers the client's, once what it did on the channel has taken effect.
func (ch *channel) close() {
	answered := false
	answer := func() {
		if c := ch.conn; !answered && c.stage == running && c.channels[ch.number] == ch {
			ch.flushConfirms()
			ch.send(&amqp091.ChannelCloseOK{})
			ch.refused, c.channels[ch.number] = true, nil
		}
		answered = true
	}
	timer := ch.server.Loop.After(closeTimeout, answer)
	ch.windDown(func() {
		ch.afterStored(func() {
			timer.Stop()
			answer()
			ch.finish()
		})
	})
}

// windDown drops the commands that wait, ends the consumers and requeues their deliveries.
func (ch *channel) windDown(done func()) {
	dropped := ch.commands
	ch.closed, ch.commands, ch.whenStored = true, nil, nil
	for _, cmd := range dropped {
		ch.conn.addLoad(-cmd.size)
		ch.hearWhileClosed(cmd)
	}
	if ch.tx != nil {
		ch.undoTx()
	}
	ch.cancelAll(func() { ch.holder.Afterwards(done) })
	ch.requeueAll()
}

func (ch *channel) finish() {
	ch.flushConfirms()
	ch.conn.channelFinished()
}

func (ch *channel) name(of string) exchange.Name {
	return exchange.Name{Vhost: ch.conn.vhost, Name: of}
}

// change waits for the controller. next runs unless the channel has closed meanwhile.
func (ch *channel) change(t controller.Topology, next func(error) *amqp091.Error) {
	ch.busy = true
	what, details := ch.server.describeChange(t)
	ch.server.Broker.ChangeTopology(t, func(err error) {
		if what != "" {
			broker.Audit(ch.conn.session, err, what, details...)
		}
		if ch.errand != nil && err == nil {
			ch.errand.changed = true
		}
		if !ch.closed {
			ch.orFail(next(err))
		}
	})
}

// brokerError is for those that have no wording of their own in RabbitMQ.
func brokerError(err error) *amqp091.Error {
	if errors.Is(err, controller.ErrLimit) || errors.Is(err, exchange.ErrFull) || errors.Is(err, lease.ErrTooManyHeld) {
		return amqp091.PreconditionFailed.Errorf("%v", err)
	}
	return amqp091.InternalError.Errorf("%v", err)
}

func (ch *channel) now() time.Duration { return ch.server.Loop.Uptime() }
