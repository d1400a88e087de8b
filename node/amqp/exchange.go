package amqp

import (
	"errors"
	"strings"
	"unicode/utf8"

	"tercet/node/amqp091"
	"tercet/node/auth"
	"tercet/node/controller"
	"tercet/node/exchange"
)

const (
	delayingType   = "x-delayed-message"
	argDelayedType = "x-delayed-type"
	argAlternate   = "alternate-exchange"
	argMatch       = "x-match"
)

func defaultRefusal() *amqp091.Error {
	return amqp091.AccessRefused.Errorf("operation not permitted on the default exchange")
}

func (ch *channel) declareExchange(m *amqp091.ExchangeDeclare) *amqp091.Error {
	name := ch.name(lineEnds.Replace(m.Exchange))
	current := ch.server.Broker.Exchanges().Exchange(name)
	answer := func() { ch.answer(m.NoWait, &amqp091.ExchangeDeclareOK{}) }
	action := auth.Create
	if m.Passive {
		action = auth.Describe
	}
	switch refusal := ch.conn.check(action, exchangeResource(name)); {
	case name.Name == exchange.Default:
		return defaultRefusal()
	case refusal != nil:
		return refusal
	case m.Passive && current == nil:
		return notFound("exchange", name)
	case m.Passive:
		answer()
		return nil
	}
	wanted, err := specifyExchange(name, m)
	switch {
	case err != nil:
		return err
	case current != nil:
		if err = compareExchange(current, wanted); err == nil {
			answer()
		}
		return err
	}
	if err := checkNewName("exchange", name.Name); err != nil {
		return err
	}
	if wanted.Alternate != nil {
		if err := ch.conn.checkBoth(exchangeResource(name), exchangeResource(ch.name(*wanted.Alternate))); err != nil {
			return err
		}
	}
	ch.change(controller.Topology{CreateExchange: wanted}, func(err error) *amqp091.Error {
		switch {
		case errors.Is(err, exchange.ErrExists):
			return ch.declareExchange(m)
		case err != nil:
			return brokerError(err)
		}
		answer()
		return nil
	})
	return nil
}

func specifyExchange(name exchange.Name, m *amqp091.ExchangeDeclare) (*exchange.Exchange, *amqp091.Error) {
	a := arguments{table: m.Arguments, of: describe("exchange", name)}
	x := &exchange.Exchange{
		Name: name, Type: exchange.Type(m.Type), Durable: m.Durable, AutoDelete: m.AutoDelete, Internal: m.Internal,
		Delays: m.Type == delayingType, Alternate: a.text(argAlternate),
	}
	if x.Delays {
		text, _ := amqp091.Text(m.Arguments.Get(argDelayedType))
		if x.Type = exchange.Type(text); !x.Type.Known() {
			a.refuse(argDelayedType, "give one of direct, fanout, topic, headers")
		}
	} else if !x.Type.Known() {
		return nil, amqp091.PreconditionFailed.Errorf("unknown exchange type '%s'", m.Type)
	}
	return x, a.err
}

func compareExchange(current, wanted *exchange.Exchange) *amqp091.Error {
	traits := func(x *exchange.Exchange) amqp091.Table {
		var kind, alternate any = x.Type, nil
		if x.Delays {
			kind = delayingType
		}
		if x.Alternate != nil {
			alternate = *x.Alternate
		}
		return amqp091.Table{
			{Name: "type", Value: kind}, {Name: argDelayedType, Value: x.Type}, {Name: "durable", Value: x.Durable},
			{Name: "auto_delete", Value: x.AutoDelete}, {Name: "internal", Value: x.Internal}, {Name: argAlternate, Value: alternate},
		}
	}
	has := traits(current)
	for i, f := range traits(wanted) {
		if f.Value != has[i].Value {
			return inequivalent(f.Name, describe("exchange", current.Name), f.Value, has[i].Value)
		}
	}
	return nil
}

func (ch *channel) deleteExchange(m *amqp091.ExchangeDelete) *amqp091.Error {
	name := ch.name(lineEnds.Replace(m.Exchange))
	answer := func() { ch.answer(m.NoWait, &amqp091.ExchangeDeleteOK{}) }
	switch refusal := ch.conn.check(auth.Delete, exchangeResource(name)); {
	case name.Name == exchange.Default:
		return defaultRefusal()
	case refusal != nil:
		return refusal
	case name.BuiltIn() || strings.HasPrefix(name.Name, reservedNames):
		return amqp091.AccessRefused.Errorf("deletion of system %s not allowed", describe("exchange", name))
	case ch.server.Broker.Exchanges().Exchange(name) == nil:
		answer()
		return nil
	}
	ch.change(controller.Topology{DeleteExchange: &controller.ExchangeDeletion{Name: name, IfUnused: m.IfUnused}}, func(err error) *amqp091.Error {
		switch {
		case errors.Is(err, exchange.ErrInUse):
			return amqp091.PreconditionFailed.Errorf("%s in use", describe("exchange", name))
		case err != nil:
			return brokerError(err)
		}
		answer()
		return nil
	})
	return nil
}

func (ch *channel) bindQueue(queue, source, key string, args amqp091.Table, binds bool, done func()) *amqp091.Error {
	name, err := ch.queueName(queue)
	if err != nil {
		return err
	}
	if queue == "" && key == "" {
		key = name.Name
	}
	b := &exchange.Binding{Source: ch.name(lineEnds.Replace(source)), Destination: name.Name, Key: key}
	if b.Source.Name == exchange.Default {
		return defaultRefusal()
	}
	if err := ch.conn.checkBoth(exchangeResource(b.Source), queueResource(name)); err != nil {
		return err
	}
	q, err := ch.findQueue(queue, auth.Write)
	if err == nil && binds { // what is routed to a queue goes into its topic
		err = ch.conn.checkContent(auth.Write, q)
	}
	if err != nil && (binds || err.Code != amqp091.NotFound) {
		return err
	}
	return ch.bind(b, args, binds, done)
}

func (ch *channel) bindExchange(m *amqp091.ExchangeBind, binds bool, ok amqp091.Method) *amqp091.Error {
	b := &exchange.Binding{Source: ch.name(lineEnds.Replace(m.Source)), Destination: lineEnds.Replace(m.Destination), ToExchange: true, Key: m.Key}
	if b.Source.Name == exchange.Default || b.Destination == exchange.Default {
		return defaultRefusal()
	}
	if err := ch.conn.checkBoth(exchangeResource(b.Source), exchangeResource(b.To())); err != nil {
		return err
	}
	if source := ch.server.Broker.Exchanges().Exchange(b.Source); binds && source != nil && source.Type == exchange.Direct {
		if err := ch.foresee(b.Destination, &message{keys: []string{b.Key}}); err != nil {
			return err
		}
	}
	return ch.bind(b, m.Arguments, binds, func() { ch.answer(m.NoWait, ok) })
}

// bind makes a binding, or else removes it.
func (ch *channel) bind(b *exchange.Binding, args amqp091.Table, binds bool, done func()) *amqp091.Error {
	table := ch.server.Broker.Exchanges()
	if len(args) > 0 {
		b.Arguments = args.Append(nil)
	}
	switch source := table.Exchange(b.Source); {
	case table.Has(b) == binds:
		done()
		return nil
	case !binds:
		ch.changeThen(controller.Topology{Unbind: b}, done)
		return nil
	case source == nil:
		return notFound("exchange", b.Source)
	case b.ToExchange && table.Exchange(b.To()) == nil:
		return notFound("exchange", b.To())
	case b.Source.BuiltIn() && b.Source.Name == exchange.Topics:
		return amqp091.AccessRefused.Errorf("%s routes only to topics. To read one, declare a queue with %s", exchange.Topics, argTopic)
	case !utf8.ValidString(b.Key):
		return amqp091.PreconditionFailed.Errorf("binding key '%s' is not UTF-8", b.Key)
	case source.Type == exchange.Headers:
		if err := setCriteria(b, args); err != nil {
			return err
		}
	}
	ch.change(controller.Topology{Bind: b}, func(err error) *amqp091.Error {
		switch {
		case errors.Is(err, controller.ErrUnknownQueue):
			return notFound("queue", b.To())
		case errors.Is(err, exchange.ErrUnknown):
			return notFound("exchange", b.Source)
		case err != nil:
			return brokerError(err)
		}
		done()
		return nil
	})
	return nil
}

func setCriteria(b *exchange.Binding, args amqp091.Table) *amqp091.Error {
	a := arguments{table: args, of: "a binding to " + describe("exchange", b.Source)}
	mode, withX := strings.CutSuffix(a.choice(argMatch, "all", "any", "all-with-x", "any-with-x"), "-with-x")
	b.Any = mode == "any"
	for _, f := range args {
		if f.Name == argMatch || strings.HasPrefix(f.Name, "x-") && !withX {
			continue
		}
		criterion := exchange.Criterion{Header: []byte(f.Name)}
		if f.Value != nil {
			criterion.Value = amqp091.Canonical(f.Value)
		}
		b.Criteria = append(b.Criteria, criterion)
	}
	return a.err
}
