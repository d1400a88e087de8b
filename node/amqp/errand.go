package amqp

import (
	"math"
	"slices"

	"tercet/node/amqp091"
	"tercet/node/auth"
	"tercet/node/controller"
	"tercet/node/exchange"
	"tercet/node/peer"
)

// An errand is a method that comes from no AMQP client. It runs on a channel of its own, so it meets the same rules.
type errand struct {
	changed bool
	done    func(*amqp091.Error)
}

// An Outcome is what came of [Server.Perform].
type Outcome struct {
	// Changed is false if queues, exchanges and bindings were as it asks already.
	Changed bool
	// Ignored names the arguments of a declaration that mean nothing here.
	Ignored []string
}

// Perform declares, binds, purges or deletes, as if a client with the session had sent the method. No queue may be
// exclusive. The caller has checked the vhost, and freshened the metadata.
func (s *Server) Perform(session *auth.Session, vhost string, method amqp091.Method, done func(Outcome, *amqp091.Error)) {
	ch := newChannel(&connection{server: s, session: session, vhost: vhost}, 0)
	ch.errand = &errand{done: func(err *amqp091.Error) {
		done(Outcome{Changed: ch.errand.changed, Ignored: ch.ignored(method)}, err)
	}}
	ch.orFail(ch.runErrand(method))
}

func (ch *channel) runErrand(method amqp091.Method) *amqp091.Error {
	if !ch.server.Broker.Supports(peer.LevelAMQP) {
		return amqp091.InternalError.Errorf("there are no queues or exchanges until every node has been upgraded")
	}
	switch m := method.(type) {
	case *amqp091.QueueDeclare:
		// Direct replies and drawn names are of use only to a client.
		if err := checkNewName("queue", m.Queue); err != nil {
			return err
		}
		if lineEnds.Replace(m.Queue) == "" {
			return amqp091.PreconditionFailed.Errorf("the queue has no name")
		}
	case *amqp091.QueueBind:
		bind := *m
		bind.Arguments, method = ch.asBound(exchange.Binding{Source: ch.name(m.Exchange), Destination: m.Queue, Key: m.Key}, m.Arguments), &bind
	case *amqp091.ExchangeBind:
		bind := *m
		b := exchange.Binding{Source: ch.name(m.Source), Destination: m.Destination, ToExchange: true, Key: m.Key}
		bind.Arguments, method = ch.asBound(b, m.Arguments), &bind
	}
	return ch.administer(method)
}

// asBound gives integers the widths that they have in an existing binding, since those are part of its identity and
// JSON has none. Clients write them in 64 bits, in 32 where they fit, or in as few as they can.
func (ch *channel) asBound(b exchange.Binding, args amqp091.Table) amqp091.Table {
	for _, leastBits := range []int{32, 8} {
		narrowed := slices.Clone(args)
		for i, f := range narrowed {
			switch n, is := f.Value.(int64); {
			case !is || n < math.MinInt32 || n > math.MaxInt32:
			case leastBits == 8 && n == int64(int8(n)):
				narrowed[i].Value = int8(n)
			case leastBits == 8 && n == int64(int16(n)):
				narrowed[i].Value = int16(n)
			default:
				narrowed[i].Value = int32(n)
			}
		}
		if b.Arguments = narrowed.Append(nil); ch.server.Broker.Exchanges().Has(&b) {
			return narrowed
		}
	}
	return args
}

func (ch *channel) ignored(method amqp091.Method) (names []string) {
	var given, kept amqp091.Table
	switch m := method.(type) {
	case *amqp091.QueueDeclare:
		spec, _, _ := specify(ch.name(m.Queue), m)
		given, kept = m.Arguments, QueueArguments(&controller.Queue{QueueSpec: spec})
	case *amqp091.ExchangeDeclare:
		if x, err := specifyExchange(ch.name(m.Exchange), m); err == nil {
			given, kept = m.Arguments, Declaration(x).Arguments
		}
	}
	for _, f := range given {
		if _, found := kept.Lookup(f.Name); !found {
			names = append(names, f.Name)
		}
	}
	return names
}

// QueueArguments returns those that declare the queue as it is. As in RabbitMQ, they always have its type.
func QueueArguments(q *controller.Queue) amqp091.Table {
	table := argumentsOf(q)
	if table.Get(argQueueType) == nil {
		return table.With(argQueueType, classic)
	}
	return table
}

// Declaration is the method that declares the exchange as it is.
func Declaration(x *exchange.Exchange) *amqp091.ExchangeDeclare {
	m := &amqp091.ExchangeDeclare{Exchange: x.Name.Name, Type: string(x.Type), Durable: x.Durable, AutoDelete: x.AutoDelete, Internal: x.Internal}
	if x.Delays {
		m.Type, m.Arguments = delayingType, m.Arguments.With(argDelayedType, string(x.Type))
	}
	if x.Alternate != nil {
		m.Arguments = m.Arguments.With(argAlternate, *x.Alternate)
	}
	return m
}

// Declarable reports whether a declaration that outlasts its connection could make the queue.
func Declarable(q *controller.Queue) bool {
	return q.Vhost != "" && !q.Delays() && q.Owner == nil && checkNewName("queue", q.Name.Name) == nil
}
