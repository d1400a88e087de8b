package amqp_test

import (
	"testing"
	"time"

	"tercet/node"
	wire "tercet/node/amqp091"
)

func TestABadDeclarationClosesItsChannel(t *testing.T) {
	ch := startNode(t).declare("q", "x-message-ttl", int8(100), "unknown", 1).declare("q", "x-message-ttl", 100, "x-queue-type", "classic")
	ask[*wire.ExchangeDeclareOK](ch, &wire.ExchangeDeclare{Exchange: "x", Type: "direct"})
	ch.bind("q", "x", "")
	for _, bad := range []struct {
		method wire.Method
		code   wire.Code
		text   string
	}{
		{&wire.QueueDeclare{Queue: "q", Durable: true}, wire.PreconditionFailed, "inequivalent arg 'x-message-ttl'"},
		{&wire.QueueDeclare{Queue: "q"}, wire.PreconditionFailed, "inequivalent arg 'durable'"},
		{&wire.QueueDeclare{Queue: "q", Exclusive: true}, wire.ResourceLocked, "exclusive"},
		{&wire.QueueDeclare{Queue: "amq.q"}, wire.AccessRefused, "reserved prefix"},
		{&wire.QueueDeclare{Queue: "\xff"}, wire.PreconditionFailed, "UTF-8"},
		{&wire.QueueDeclare{Queue: "new", Arguments: table("x-queue-type", "quorum")}, wire.PreconditionFailed, "non-durable"},
		{&wire.QueueDeclare{Queue: "new", Arguments: table("x-max-priority", 256)}, wire.PreconditionFailed, "x-max-priority"},
		{&wire.QueueDeclare{Queue: "new", Arguments: table("x-dead-letter-routing-key", "k")}, wire.PreconditionFailed, "no_dlx"},
		{&wire.QueuePurge{}, wire.NotFound, "no previously declared queue"},
		{&wire.ExchangeDeclare{Exchange: "x", Type: "topic"}, wire.PreconditionFailed, "inequivalent arg 'type'"},
		{&wire.ExchangeDeclare{Exchange: "new", Type: "novel"}, wire.PreconditionFailed, "unknown exchange type"},
		{&wire.ExchangeDeclare{Passive: true}, wire.AccessRefused, "default exchange"},
		{&wire.ExchangeDelete{Exchange: "amq.direct"}, wire.AccessRefused, "system exchange"},
		{&wire.ExchangeDelete{Exchange: "x", IfUnused: true}, wire.PreconditionFailed, "in use"},
		{&wire.ExchangeBind{Source: "x", Destination: "none"}, wire.NotFound, "no exchange 'none'"},
		{&wire.QueueBind{Queue: "none", Exchange: "x"}, wire.NotFound, "no queue 'none'"},
		{&wire.QueueBind{Queue: "q", Exchange: "tercet.topics"}, wire.AccessRefused, "x-topic"},
		{&wire.QueueBind{Queue: "q", Exchange: "amq.match", Arguments: table("x-match", "some")}, wire.PreconditionFailed, "x-match"},
	} {
		ch.wantRefused(bad.method, bad.code, bad.text)
	}
}

func TestAMessageTakesEveryPathAndArrivesOnce(t *testing.T) {
	ch := startNode(t).declare("q").declare("spare")
	ask[*wire.ExchangeDeclareOK](ch, &wire.ExchangeDeclare{Exchange: "x", Type: "topic", Arguments: table("alternate-exchange", "amq.fanout")})
	ask[*wire.ExchangeBindOK](ch, &wire.ExchangeBind{Source: "x", Destination: "amq.match", Key: "a.#"})
	ask[*wire.QueueBindOK](ch, &wire.QueueBind{Queue: "q", Exchange: "amq.match", Arguments: table("x-match", "any", "n", int8(1), "present", nil)})
	ch.bind("q", "x", "a.b")
	ch.bind("spare", "amq.fanout", "")
	publish := func(key, body string, headers ...any) {
		ch.publishWith(&wire.BasicPublish{Exchange: "x", Key: key}, properties{Headers: table(headers...)}, body)
	}
	publish("a.b", "both", "n", 1)
	publish("a", "by presence", "present", "anything")
	publish("a", "a dead end", "n", "1")
	publish("b", "unmatched")
	ask[*wire.ExchangeUnbindOK](ch, &wire.ExchangeUnbind{Source: "x", Destination: "amq.match", Key: "a.#"})
	publish("a", "unbound", "n", 1)
	wantEqual(t, "the bound queue", ch.drain("q"), []string{"both", "by presence"})
	wantEqual(t, "the alternate's", ch.drain("spare"), []string{"unmatched", "unbound"})
}

func TestANodeThatLagsPublishesToAQueueThatWasMadeAgain(t *testing.T) {
	cl := startCluster(t, 5)
	for _, m := range cl.nodes {
		ch, lagging := m.others()[0].open().declare("q"), m.open()
		lagging.ready("q")
		m.host.Disk().Slow(100*time.Millisecond, time.Second)
		ask[*wire.QueueDeleteOK](ch, &wire.QueueDelete{Queue: "q"})
		ch.declare("q")
		lagging.confirming().publish("q", "a")
		outcome := lagging.outcomes(1, 1)
		wantEqual(t, "whether it is confirmed, and stored", []any{outcome, ch.drain("q")}, []any{"+", []string{"a"}})
	}
}

func TestAConsumerOfATopicFollowsItsGrowth(t *testing.T) {
	ch := startNode(t).declare("q", "x-topic", "t").consume("q", 0)
	grown := false
	ch.host.Process().Do(func() {
		ch.node.Broker().GrowTopic("t", 4, nil, false, patience, func(err error) { grown = err == nil })
	})
	ch.await("the topic has grown", func() bool { return grown })
	for _, key := range numbered(12, 1) {
		ch.publishWith(&wire.BasicPublish{Exchange: "tercet.topics", Key: "t"}, properties{Headers: table("x-key", key)}, key)
		ch.wantDeliveries(key)
	}
}

func TestManyQueuesAreReadFromDiskAtOnce(t *testing.T) {
	const queues, count, size = 20, 60, 16 << 10
	ch := startNode(t, func(c *node.Config) { c.TailBytes = 1 << 20 })
	var readers []*channel
	for i, name := range numbered(queues, 1) {
		ch.declare(name).store(name, numbered(count, size)...)
		readers = append(readers, ch.openChannel(uint16(i+2)))
	}
	for i, name := range numbered(queues, 1) {
		readers[i].send(&wire.BasicConsume{Queue: name, NoWait: true})
	}
	for _, reader := range readers {
		reader.wantDeliveries(numbered(count, size)...)
	}
}
