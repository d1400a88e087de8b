package amqp_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	wire "tercet/node/amqp091"
	"tercet/node/auth"
)

// A use is one way of sending a method on an open connection.
type use struct {
	method wire.Method
	// answer is what comes once it has succeeded, if anything does.
	answer wire.Method
	// needs has the rights that it takes, each of which is needed.
	needs []right
	// prepare brings the channel into the state for it. It has the right to read q, and then so has the method.
	prepare func(*channel)
}

func needs(rights ...right) []right { return rights }

func holdOne(ch *channel) { ask[*wire.BasicGetOK](ch, &wire.BasicGet{Queue: "q"}) }
func inTx(ch *channel)    { ask[*wire.TxSelectOK](ch, &wire.TxSelect{}) }
func prefetch(ch *channel) {
	ask[*wire.BasicQosOK](ch, &wire.BasicQos{PrefetchCount: 1})
}

// uses start from what [furnish] makes.
var uses = []use{
	{method: &wire.ExchangeDeclare{Exchange: "new", Type: "direct"}, answer: &wire.ExchangeDeclareOK{}, needs: needs(onExchange(auth.Create, "new"))},
	{method: &wire.ExchangeDeclare{Exchange: "x", Type: "fanout"}, answer: &wire.ExchangeDeclareOK{}, needs: needs(onExchange(auth.Create, "x"))},
	{method: &wire.ExchangeDeclare{Exchange: "new", Type: "direct", Arguments: table("alternate-exchange", "x")}, answer: &wire.ExchangeDeclareOK{},
		needs: needs(onExchange(auth.Create, "new"), onExchange(auth.Read, "new"), onExchange(auth.Write, "x"))},
	{method: &wire.ExchangeDeclare{Exchange: "x", Passive: true}, answer: &wire.ExchangeDeclareOK{}, needs: needs(onExchange(auth.Create, "x"))},
	{method: &wire.ExchangeDeclare{Exchange: "x", Passive: true}, answer: &wire.ExchangeDeclareOK{}, needs: needs(onExchange(auth.Write, "x"))},
	{method: &wire.ExchangeDelete{Exchange: "x"}, answer: &wire.ExchangeDeleteOK{}, needs: needs(onExchange(auth.Delete, "x"))},
	{method: &wire.ExchangeDelete{Exchange: "missing"}, answer: &wire.ExchangeDeleteOK{}, needs: needs(onExchange(auth.Delete, "missing"))},
	{method: &wire.ExchangeBind{Source: "x", Destination: "amq.direct"}, answer: &wire.ExchangeBindOK{},
		needs: needs(onExchange(auth.Read, "x"), onExchange(auth.Write, "amq.direct"))},
	{method: &wire.ExchangeBind{Source: "amq.direct", Destination: topics, Key: "t"}, answer: &wire.ExchangeBindOK{},
		needs: needs(onExchange(auth.Read, "amq.direct"), onExchange(auth.Write, topics), onTopic(auth.Write, "t"))},
	{method: &wire.ExchangeUnbind{Source: "x", Destination: "amq.topic"}, answer: &wire.ExchangeUnbindOK{},
		needs: needs(onExchange(auth.Read, "x"), onExchange(auth.Write, "amq.topic"))},

	{method: &wire.QueueDeclare{Queue: "new"}, answer: &wire.QueueDeclareOK{}, needs: needs(onQueue(auth.Create, "new"))},
	{method: &wire.QueueDeclare{Queue: "ne\nw"}, answer: &wire.QueueDeclareOK{}, needs: needs(onQueue(auth.Create, "new"))},
	{method: &wire.QueueDeclare{Queue: "q", Durable: true}, answer: &wire.QueueDeclareOK{}, needs: needs(onQueue(auth.Create, "q"))},
	{method: &wire.QueueDeclare{Exclusive: true}, answer: &wire.QueueDeclareOK{}, needs: needs(onQueue(auth.Create, auth.Any))},
	{method: &wire.QueueDeclare{Queue: "new", Arguments: table("x-dead-letter-exchange", "x")}, answer: &wire.QueueDeclareOK{},
		needs: needs(onQueue(auth.Create, "new"), onQueue(auth.Read, "new"), onExchange(auth.Write, "x"))},
	{method: &wire.QueueDeclare{Queue: "new", Arguments: table(deadTo("reader")...)}, answer: &wire.QueueDeclareOK{},
		needs: needs(onQueue(auth.Create, "new"), onQueue(auth.Read, "new"), onExchange(auth.Write, ""), onTopic(auth.Write, "t"))},
	{method: &wire.QueueDeclare{Queue: "new", Arguments: table("x-topic", "t", "x-dead-letter-exchange", "x")}, answer: &wire.QueueDeclareOK{},
		needs: needs(onQueue(auth.Create, "new"), onQueue(auth.Read, "new"), onExchange(auth.Write, "x"), onTopic(auth.Read, "t"))},
	{method: &wire.QueueDeclare{Queue: "new", Arguments: table("x-topic", "fresh")}, answer: &wire.QueueDeclareOK{},
		needs: needs(onQueue(auth.Create, "new"), onTopic(auth.Read, "fresh"), onTopic(auth.Create, "fresh"))},
	{method: &wire.QueueDeclare{Queue: "reader", Durable: true, Arguments: table("x-topic", "t")}, answer: &wire.QueueDeclareOK{},
		needs: needs(onQueue(auth.Create, "reader"), onTopic(auth.Read, "t"))},
	{method: passive("q"), answer: &wire.QueueDeclareOK{}, needs: needs(onQueue(auth.Create, "q"))},
	{method: passive("q"), answer: &wire.QueueDeclareOK{}, needs: needs(onQueue(auth.Write, "q"))},
	{method: passive("reader"), answer: &wire.QueueDeclareOK{}, needs: needs(onQueue(auth.Read, "reader"), onTopic(auth.Read, "t"))},
	{method: passive("amq.rabbitmq.reply-to"), answer: &wire.QueueDeclareOK{}},
	{method: &wire.QueueBind{Queue: "q", Exchange: "amq.direct"}, answer: &wire.QueueBindOK{},
		needs: needs(onQueue(auth.Write, "q"), onExchange(auth.Read, "amq.direct"))},
	{method: &wire.QueueBind{Queue: "reader", Exchange: "x"}, answer: &wire.QueueBindOK{},
		needs: needs(onQueue(auth.Write, "reader"), onExchange(auth.Read, "x"), onTopic(auth.Write, "t"))},
	{method: &wire.QueueUnbind{Queue: "q", Exchange: "x", Key: "k"}, answer: &wire.QueueUnbindOK{},
		needs: needs(onQueue(auth.Write, "q"), onExchange(auth.Read, "x"))},
	{method: &wire.QueuePurge{Queue: "q"}, answer: &wire.QueuePurgeOK{}, needs: needs(onQueue(auth.Read, "q"))},
	{method: &wire.QueuePurge{Queue: "reader"}, answer: &wire.QueuePurgeOK{}, needs: needs(onQueue(auth.Read, "reader"), onTopic(auth.Read, "t"))},
	{method: &wire.QueueDelete{Queue: "q"}, answer: &wire.QueueDeleteOK{}, needs: needs(onQueue(auth.Delete, "q"))},
	{method: &wire.QueueDelete{Queue: "missing"}, answer: &wire.QueueDeleteOK{}, needs: needs(onQueue(auth.Delete, "missing"))},

	{method: to("q"), answer: &wire.BasicAck{}, needs: needs(onExchange(auth.Write, ""))},
	{method: to("amq.rabbitmq.reply-to.1.1"), answer: &wire.BasicAck{}, needs: needs(onExchange(auth.Write, ""))},
	{method: &wire.BasicPublish{Exchange: "x"}, answer: &wire.BasicAck{}, needs: needs(onExchange(auth.Write, "x"))},
	{method: toTopic("t"), answer: &wire.BasicAck{}, needs: needs(onExchange(auth.Write, topics), onTopic(auth.Write, "t"))},
	{method: toTopic("fresh"), answer: &wire.BasicAck{},
		needs: needs(onExchange(auth.Write, topics), onTopic(auth.Write, "fresh"), onTopic(auth.Create, "fresh"))},
	{method: toTopic("fresh"), answer: &wire.BasicAck{},
		needs: needs(onExchange(auth.Write, topics), onTopic(auth.Write, "fresh"), right{auth.Create, auth.Cluster()})},
	{method: &wire.BasicGet{Queue: "q", NoAck: true}, answer: &wire.BasicGetOK{}, needs: needs(onQueue(auth.Read, "q"))},
	{method: &wire.BasicGet{Queue: "reader", NoAck: true}, answer: &wire.BasicGetOK{}, needs: needs(onQueue(auth.Read, "reader"), onTopic(auth.Read, "t"))},
	{method: &wire.BasicConsume{Queue: "q", NoAck: true}, answer: &wire.BasicConsumeOK{}, needs: needs(onQueue(auth.Read, "q"))},
	{method: &wire.BasicConsume{Queue: "reader", NoAck: true}, answer: &wire.BasicConsumeOK{}, needs: needs(onQueue(auth.Read, "reader"), onTopic(auth.Read, "t"))},
	{method: &wire.BasicConsume{Queue: "stream"}, answer: &wire.BasicConsumeOK{}, needs: needs(onQueue(auth.Read, "stream")), prepare: prefetch},
	{method: &wire.BasicConsume{Queue: "amq.rabbitmq.reply-to", NoAck: true}, answer: &wire.BasicConsumeOK{}},

	// These touch only what the connection has already.
	{method: &wire.BasicAck{Tag: 1}, prepare: holdOne},
	{method: &wire.BasicNack{Tag: 1}, prepare: holdOne},
	{method: &wire.BasicReject{Tag: 1}, prepare: holdOne},
	{method: &wire.BasicRecover{Requeue: true}, answer: &wire.BasicRecoverOK{}},
	{method: &wire.BasicRecoverAsync{Requeue: true}},
	{method: &wire.BasicQos{}, answer: &wire.BasicQosOK{}},
	{method: &wire.BasicCancel{}, answer: &wire.BasicCancelOK{}},
	{method: &wire.BasicCancelOK{}},
	{method: &wire.ConfirmSelect{}, answer: &wire.ConfirmSelectOK{}},
	{method: &wire.TxSelect{}, answer: &wire.TxSelectOK{}},
	{method: &wire.TxCommit{}, answer: &wire.TxCommitOK{}, prepare: inTx},
	{method: &wire.TxRollback{}, answer: &wire.TxRollbackOK{}, prepare: inTx},
	{method: &wire.AccessRequest{}, answer: &wire.AccessRequestOK{}},
	{method: &wire.ChannelFlow{Active: true}, answer: &wire.ChannelFlowOK{}},
	{method: &wire.ChannelClose{}, answer: &wire.ChannelCloseOK{}},
	{method: &wire.ChannelCloseOK{}},
	{method: &wire.ChannelOpen{}, answer: &wire.ChannelOpenOK{}, prepare: func(ch *channel) { ask[*wire.ChannelCloseOK](ch, &wire.ChannelClose{}) }},
	{method: &wire.ConnectionUpdateSecret{Secret: password}, answer: &wire.ConnectionUpdateSecretOK{}},
	{method: &wire.ConnectionClose{}, answer: &wire.ConnectionCloseOK{}},
}

// furnish makes a topic t and its reader, a queue q, and a stream, each with one message, and an exchange x.
func furnish(root *channel) {
	root.t.Helper()
	root.declare("q").declare("reader", "x-topic", "t").declare("stream", "x-queue-type", "stream")
	ask[*wire.ExchangeDeclareOK](root, &wire.ExchangeDeclare{Exchange: "x", Type: "fanout"})
	ask[*wire.ExchangeBindOK](root, &wire.ExchangeBind{Source: "x", Destination: "amq.topic"})
	root.bind("q", "x", "k")
	for _, queue := range []string{"q", "reader", "stream"} {
		root.publish(queue, "a")
	}
	root.eventually("the reader has its message", func() bool { return root.ready("reader") == 1 })
}

// try returns the channel on which the answer comes.
func (u use) try(ch *channel) *channel {
	if u.method.ID().OfConnection() {
		ch = ch.channel(0)
	}
	if m, publishes := u.method.(*wire.BasicPublish); publishes {
		ch.publishWith(m, properties{}, "b")
	} else {
		ch.send(u.method)
	}
	return ch
}

func (u use) tryWith(root *channel, user string, rights []right) *channel {
	root.t.Helper()
	root.addUser(user, append(rights, entry)...)
	ch := root.openAs(user)
	if _, publishes := u.method.(*wire.BasicPublish); publishes {
		ch.confirming()
	} else if u.prepare != nil && u.needs == nil {
		root.allow(user, onQueue(auth.Read, "q"))
		u.prepare(ch)
		root.revoke(user, onQueue(auth.Read, "q"))
	} else if u.prepare != nil {
		u.prepare(ch)
	}
	return u.try(ch)
}

func TestEachMethodNeedsItsRights(t *testing.T) {
	for _, u := range uses {
		t.Run(reflect.TypeOf(u.method).Elem().Name(), func(t *testing.T) {
			root := startGuarded(t, 1)
			furnish(root)
			before := root.everything()

			stranger := u.try(root.dial().greet().channel(1))
			if _, leaves := u.method.(*wire.ConnectionClose); leaves {
				next[*wire.ConnectionCloseOK](stranger)
			} else {
				stranger.wantClosed(wire.CommandInvalid, "connection")
			}
			if len(u.needs) > 1 {
				u.tryWith(root, "rightless", nil).wantClosed(wire.AccessRefused, "may not")
			}
			for i := range u.needs {
				user := fmt.Sprint("lacking", i)
				reason := u.tryWith(root, user, slices.Delete(slices.Clone(u.needs), i, i+1)).wantClosed(wire.AccessRefused, "may not")
				wantEqual(t, "the method that failed", reason.Method, u.method.ID())
				root.wantLogged("audit=refusal", "user="+user, "protocol=amqp")
			}
			root.pass(time.Second)
			wantEqual(t, "what there is after the refusals", root.everything(), before)

			if ch := u.tryWith(root, "entitled", u.needs); u.answer == nil {
				ask[*wire.BasicQosOK](ch, &wire.BasicQos{})
			} else {
				wantEqual(t, "the answer", reflect.TypeOf(ch.take().method), reflect.TypeOf(u.answer))
			}
		})
	}
}

// everyMethod has one of each that can be parsed.
func everyMethod(t *testing.T) (all []wire.Method) {
	for id := range uint32(256 * 256) {
		payload := binary.BigEndian.AppendUint32(nil, id/256<<16|id%256)
		m, err := wire.ParseMethod(payload)
		if failure, failed := errors.AsType[*wire.Error](err); failed && failure.Code == wire.NotImplemented {
			continue
		}
		for ; err != nil && len(payload) < 100; m, err = wire.ParseMethod(payload) {
			payload = append(payload, 0)
		}
		must(t, err)
		all = append(all, m)
	}
	return all
}

// Those of the handshake are refused here too, since it is over. login_test.go has them in their place.
func TestAMethodWithNoUseIsRefusedToEveryone(t *testing.T) {
	root, refused := startGuarded(t, 1), 0
	for _, m := range everyMethod(t) {
		if slices.ContainsFunc(uses, func(u use) bool { return u.method.ID() == m.ID() }) {
			continue
		}
		ch := use{method: m}.try(root.openAs("root"))
		if root.pass(100 * time.Millisecond); len(ch.channel(0).inbox) == 0 {
			t.Fatalf("%T is served, and has no row among the uses", m)
		}
		ch.wantClosed(wire.CommandInvalid, "")
		refused++
	}
	wantEqual(t, "the methods that only a server sends, or only in a handshake", refused, 33)
}

func TestRightsAreRabbitMQsPatterns(t *testing.T) {
	root := startGuarded(t, 1).declare("other")
	root.addUser("ann")
	root.changeAccess(auth.Grant("ann", "/", `^(ann\.|amq\.gen)`, `^amq\.default$`, `^ann\.`))
	ch := root.openAs("ann").declare("ann.q")
	ch.publish("ann.q", "a")
	wantEqual(t, "her own queue", ch.drain("ann.q"), []string{"a"})
	ask[*wire.QueueDeclareOK](ch, &wire.QueueDeclare{Exclusive: true})
	ch.wantRefused(&wire.BasicGet{}, wire.AccessRefused, `may not read queue "amq.gen-`)
	for _, name := range []string{"other", "missing"} {
		ch.wantRefused(passive(name), wire.AccessRefused, "may not describe")
	}
}

func TestRevokingReachesRunningConsumers(t *testing.T) {
	for _, c := range []struct {
		queue   string
		revoked right
	}{{"q", onQueue(auth.Read, "q")}, {"reader", onTopic(auth.Read, "t")}, {"stream", onQueue(auth.Read, "stream")}} {
		t.Run(c.queue, func(t *testing.T) {
			root := startGuarded(t, 3)
			furnish(root)
			root.declare("other").addUser("ann", entry, onQueue(auth.Read, c.queue), onQueue(auth.Read, "other"), onTopic(auth.Read, "t"))
			ch := root.nodes[2].openAs("ann").consume(c.queue, 10, "x-stream-offset", "first")
			other := ch.openChannel(2).consume("other", 10)
			ch.wantDeliveries("a")

			root.revoke("ann", c.revoked)
			ch.takes("the revocation", 0, time.Second, func() { ch.wantClosed(wire.AccessRefused, "may not read") })
			root.publish(c.queue, "b")
			root.publish("other", "c")
			other.wantDeliveries("c")
			ch.wantSilence(time.Second)
			if c.queue != "stream" {
				wantEqual(t, "what the queue has", root.drain(c.queue), []string{"a", "b"})
			}
		})
	}
}

func TestRevokingReachesAPublisherAndItsTransaction(t *testing.T) {
	root := startGuarded(t, 1).declare("q")
	root.addUser("ann", entry, onExchange(auth.Write, ""))
	ch := root.openAs("ann").confirming()
	tx := ch.openChannel(2)
	inTx(tx)
	tx.publish("q", "uncommitted")
	ch.publish("q", "a")
	wantEqual(t, "the confirm", ch.outcomes(1, 1), "+")
	root.revoke("ann", onExchange(auth.Write, ""))
	ch.publish("q", "b")
	ch.wantClosed(wire.AccessRefused, `may not write exchange "amq.default"`)
	tx.wantRefused(&wire.TxCommit{}, wire.AccessRefused, "may not write")
	wantEqual(t, "what the queue has", root.drain("q"), []string{"a"})
}

func TestDurableChangesAreAudited(t *testing.T) {
	root := startGuarded(t, 1).declare("kept").declare("kept").declare("reader", "x-topic", "t")
	for _, name := range []string{"kept", "fleeting"} {
		ask[*wire.QueueDeclareOK](root, &wire.QueueDeclare{Queue: name, Durable: name == "kept"})
		ask[*wire.ExchangeDeclareOK](root, &wire.ExchangeDeclare{Exchange: name, Type: "direct", Durable: name == "kept"})
		root.bind(name, name, "k")
		ask[*wire.QueueUnbindOK](root, &wire.QueueUnbind{Queue: name, Exchange: name, Key: "k"})
		ask[*wire.QueuePurgeOK](root, &wire.QueuePurge{Queue: name})
		ask[*wire.QueueDeleteOK](root, &wire.QueueDelete{Queue: name})
		ask[*wire.ExchangeDeleteOK](root, &wire.ExchangeDelete{Exchange: name})
	}
	for _, what := range []string{
		"declared a queue", "declared an exchange", "made a binding", "removed a binding", "purged a queue", "deleted a queue", "deleted an exchange",
	} {
		wantEqual(t, what, root.countLogged(what, "audit=change user=root protocol=amqp", "vhost=/", "=kept"), 1)
	}
	root.wantLogged("audit=change user=root", "created a topic", "topic=t")
	wantEqual(t, "the lines about transient things", root.countLogged("audit=", "fleeting"), 0)
}
