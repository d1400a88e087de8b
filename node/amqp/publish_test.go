package amqp_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tercet/node"
	wire "tercet/node/amqp091"
	"tercet/node/controller"
)

func TestEachPublishHasOneOutcome(t *testing.T) {
	ch := startCluster(t, 3).nodes[1].open().declare("q").declare("small", "x-max-length", 1, "x-overflow", "reject-publish").confirming()
	ch.bind("q", "amq.fanout", "")
	ch.bind("small", "amq.fanout", "")
	ch.publish("small", "fits", "refused")
	ch.publish("nowhere", "unroutable")
	ch.publishWith(&wire.BasicPublish{Exchange: "amq.fanout"}, properties{}, "refused by one")
	ch.publish("q", "a", "b")
	wantEqual(t, "the confirms", ch.outcomes(1, 6), "+-+-++")
	wantEqual(t, "the queue with room", ch.drain("q"), []string{"refused by one", "a", "b"})

	ch.confirming().publishWith(&wire.BasicPublish{Key: "nowhere", Mandatory: true}, properties{Headers: table("BCC", []any{"x"}, "h", 1)}, "back")
	returned, r := nextMessage[*wire.BasicReturn](ch)
	wantEqual(t, "the return", *returned, wire.BasicReturn{Code: wire.NoRoute, Text: "NO_ROUTE", Key: "nowhere"})
	wantEqual(t, "its headers", r.Headers, table("h", 1))
	wantEqual(t, "its confirm", ch.outcomes(7, 7), "+")
}

func TestABadPublishClosesItsChannel(t *testing.T) {
	ch := startNode(t)
	var keys []any
	for _, key := range numbered(1024, 1) {
		keys = append(keys, key)
	}
	for _, bad := range []struct {
		exchange string
		properties
		code wire.Code
		text string
	}{
		{"none", properties{}, wire.NotFound, "no exchange 'none'"},
		{"amq.rabbitmq.trace", properties{}, wire.AccessRefused, "internal"},
		{"", properties{UserID: "bob"}, wire.PreconditionFailed, "user_id"},
		{"", properties{Expiration: "-1"}, wire.PreconditionFailed, "expiration"},
		{"", properties{Headers: table("CC", "q")}, wire.PreconditionFailed, "array"},
		{"", properties{Headers: table("BCC", keys)}, wire.PreconditionFailed, "1024 routing keys"},
		{"", properties{ReplyTo: replyQueue}, wire.PreconditionFailed, "reply consumer"},
	} {
		ch.publishWith(&wire.BasicPublish{Exchange: bad.exchange, Key: "q"}, bad.properties, "a")
		wantEqual(t, "the method that failed", ch.wantClosed(bad.code, bad.text).Method, to("").ID())
	}
}

func TestABindingRoutesTheNextPublishOnAnyNode(t *testing.T) {
	cl := startCluster(t, 3)
	for i, m := range cl.nodes {
		name := fmt.Sprint("q", i)
		binder, publisher := m.open().declare(name), m.others()[0].open().confirming()
		publisher.host.Disk().Slow(50*time.Millisecond, time.Second)
		binder.bind(name, "amq.direct", name)
		publisher.publishWith(&wire.BasicPublish{Exchange: "amq.direct", Key: name, Mandatory: true}, properties{}, "a")
		wantEqual(t, "the confirm", publisher.outcomes(1, 1), "+")
		wantEqual(t, "the messages", binder.drain(name), []string{"a"})
	}
}

// strictTopic makes one with a partition in each shard, which takes nothing while a node is down.
func (m *member) strictTopic(name string) {
	spec := controller.TopicSpec{Name: name, Partitions: 2, ReplicationFactor: 3, Config: controller.TopicConfig{"min.insync.replicas": "3"}}
	made := false
	m.host.Process().Do(func() {
		m.node.Broker().CreateTopic(spec, false, patience, func(_ *controller.Topic, err error) { made = err == nil })
	})
	m.await("the topic exists", func() bool { return made })
}

func TestATopicThatLacksReplicasHoldsUpNoQueue(t *testing.T) {
	cl := startCluster(t, 3)
	ch := cl.nodes[0].open().declare("q").confirming()
	ch.strictTopic("strict")
	cl.nodes[2].crash()
	cl.pass(5 * time.Second)
	for _, key := range numbered(8, 1) {
		ch.publishWith(&wire.BasicPublish{Exchange: "tercet.topics", Key: "strict"}, properties{Headers: table("x-key", key)}, "a")
	}
	ch.wantSilence(time.Second)
	cl.takes("a publish to a queue", 0, time.Second, func() { ch.store("q", "a") })
	wantEqual(t, "the confirms of the topic", ch.outcomes(1, 8), "--------")
}

func TestAPublishIsNotGivenUpWithAnEarlierOne(t *testing.T) {
	cl := startCluster(t, 3)
	ch := cl.nodes[0].open().confirming()
	ch.strictTopic("strict")
	cl.nodes[2].crash()
	cl.pass(5 * time.Second)
	for range 2 {
		ch.publishWith(&wire.BasicPublish{Exchange: "tercet.topics", Key: "strict"}, properties{Headers: table("x-key", "k")}, "a")
		ch.wantSilence(14 * time.Second)
	}
	wantEqual(t, "the first confirm", ch.outcomes(1, 1), "-")
	ch.start(cl.nodes[2])
	wantEqual(t, "the second confirm", ch.outcomes(2, 2), "+")
}

// stranded returns a channel, and the name of a queue whose only replica is on a node that has crashed.
func stranded(t *testing.T, changes ...func(*node.Config)) (ch *channel, queue string, crashed *member) {
	ch = startCluster(t, 3, changes...).nodes[0].open()
	for i := 0; crashed == nil || crashed == ch.member; i++ {
		queue = fmt.Sprint("lone", i)
		crashed = ch.declare(queue, "x-quorum-initial-group-size", 1).leaderOf(queue)
	}
	crashed.crash()
	ch.pass(5 * time.Second)
	return ch, queue, crashed
}

func TestAPublishThatWaitsDoesNotKeepThoseAfterItInMemory(t *testing.T) {
	ch, lone, crashed := stranded(t)
	ch.declare("full", "x-max-length", 0, "x-overflow", "reject-publish").confirming().publish(lone, "waits")
	for round := range uint64(20) {
		ch.publish("nowhere", make([]string, 999)...)
		ch.publish("full", "")
		wantEqual(t, "the confirms", ch.outcomes(2+1000*round, 1001+1000*round), strings.Repeat("+", 999)+"-")
	}
	wantAtMost(t, "the publications that are kept", ch.sum("amqp.connections.channels.unconfirmed"), 2000)
	ch.start(crashed)
	wantEqual(t, "the first confirm", *next[*wire.BasicAck](ch), wire.BasicAck{Tag: 1})
}

func TestAQueueWithNoMajority(t *testing.T) {
	ch, lone, crashed := stranded(t)
	unconfirmed, consumer, closing := ch.open(), ch.open(), ch.open()
	ch.confirming().publish(lone, "a")
	unconfirmed.publish(lone, "b")
	closing.confirming().publish(lone, "c")
	consumer.send(&wire.BasicConsume{Queue: lone})
	ch.takes("a close", 4*time.Second, 6*time.Second, func() { ask[*wire.ChannelCloseOK](closing, &wire.ChannelClose{}) })
	closing.openChannel(1)
	consumer.wantClosed(wire.InternalError, "no leader")
	wantEqual(t, "the confirm", ch.outcomes(1, 1), "-")
	unconfirmed.wantClosed(wire.InternalError, "could not be stored")
	closing.wantSilence(time.Second)
	ch.start(crashed)
	wantEqual(t, "the messages", ch.ready(lone), 0)
}

func transactional(ch *channel) *channel {
	ask[*wire.TxSelectOK](ch, &wire.TxSelect{})
	return ch
}

func TestATransactionWaitsForItsCommit(t *testing.T) {
	watcher := startNode(t).declare("in").declare("out")
	watcher.store("in", "1", "2", "3")
	ch := transactional(watcher.open()).consume("in", 2)
	ack := &wire.BasicAck{Tag: ch.wantDeliveries("1", "2"), Multiple: true}
	ch.publish("out", "rolled back")
	ask[*wire.TxRollbackOK](ch, ack, &wire.TxRollback{})

	ch.publish("out", "committed")
	ch.publishWith(&wire.BasicPublish{Key: "nowhere", Mandatory: true}, properties{}, "back")
	ch.publishWith(&wire.BasicPublish{Exchange: "tercet.topics", Key: "new-topic", Mandatory: true}, properties{}, "makes its topic")
	ch.send(ack)
	ch.wantSilence(time.Second)
	wantEqual(t, "the messages before the commit", watcher.ready("out"), 0)
	ask[*wire.BasicCancelOK](ch, &wire.BasicCancel{ConsumerTag: "in"})
	ask[*wire.TxCommitOK](ch, &wire.TxCommit{})
	wantEqual(t, "the return", next[*wire.BasicReturn](ch).Key, "nowhere")
	ask[*wire.ChannelCloseOK](ch, &wire.ChannelClose{})
	wantEqual(t, "what was published", watcher.drain("out"), []string{"committed"})
	wantEqual(t, "what is left", watcher.drain("in"), []string{"3"})
	wantEqual(t, "the topic", watcher.declare("t", "x-topic", "new-topic", "x-topic-start", "first").drain("t"), []string{"makes its topic"})
}

func TestAFailedCommitAcknowledgesNothing(t *testing.T) {
	ch := startNode(t).declare("in").declare("full", "x-max-length", 0, "x-overflow", "reject-publish")
	ch.store("in", "work")
	ch.send(&wire.BasicAck{Tag: transactional(ch).consume("in", 0).wantDeliveries("work")})
	ch.publish("full", "result")
	ch.wantRefused(&wire.TxCommit{}, wire.PreconditionFailed, "partial tx completion")
	ch.consume("in", 0).wantDeliveries("work*")
}

func TestTheLimitsOfTransactions(t *testing.T) {
	ch := startNode(t, func(c *node.Config) { c.PendingBytes = 4 << 20 })
	ch.wantRefused(&wire.TxCommit{}, wire.PreconditionFailed, "not transactional")
	ch.confirming().wantRefused(&wire.TxSelect{}, wire.PreconditionFailed, "confirm to tx")
	transactional(ch).wantRefused(&wire.ConfirmSelect{}, wire.PreconditionFailed, "tx to confirm")

	large, other := ch.message(to("q"), properties{}, make([]byte, 3<<20)), transactional(ch.open())
	for transactional(ch); ch.sum("amqp.uncommitted") < 30<<20; ask[*wire.TxSelectOK](ch, &wire.TxSelect{}) {
		ch.conn.Send(large)
	}
	other.conn.Send(large)
	other.wantClosed(wire.PreconditionFailed, "this node's open transactions")
	ch.conn.Send(large)
	ch.wantClosed(wire.PreconditionFailed, "a transaction may hold")
	transactional(other).conn.Send(large)
	ask[*wire.TxSelectOK](other, &wire.TxSelect{})
}

func TestDelayedMessagesOutlastARestart(t *testing.T) {
	ch := startNode(t).declare("q").confirming()
	ask[*wire.ExchangeDeclareOK](ch, &wire.ExchangeDeclare{Exchange: "x", Type: "x-delayed-message", Durable: true, Arguments: table("x-delayed-type", "fanout")})
	ch.bind("q", "x", "")
	for _, delay := range []int{8000, 4000} {
		ch.publishWith(&wire.BasicPublish{Exchange: "x"}, properties{Headers: table("x-delay", delay)}, fmt.Sprint(delay))
	}
	wantEqual(t, "the confirms", ch.outcomes(1, 2), "++")
	ch.takes("the first delay", 3900*time.Millisecond, 4300*time.Millisecond, func() {
		ch.crash()
		ch.start(ch.member)
		ch = ch.open().consume("q", 0)
		wantEqual(t, "its headers", ch.take().Headers, table("x-delay", -4000))
	})
	ch.takes("the second", 3700*time.Millisecond, 4300*time.Millisecond, func() { ch.wantDeliveries("8000") })
}

// The queue may not have stored that it gave the message out, so only the ack shows that there is room.
func TestAPublishFindsTheRoomThatAnAckHasMade(t *testing.T) {
	const count = 200
	ch := startCluster(t, 3).nodes[1].open().declare("small", "x-max-length", 1, "x-overflow", "reject-publish").confirming()
	ch.consume("small", 1)
	for tag := uint64(1); tag <= count; tag++ {
		ch.publish("small", "next")
		for answers := 0; answers < 2; answers++ {
			switch m := ch.take().method.(type) {
			case *wire.BasicDeliver:
				ch.send(&wire.BasicAck{Tag: m.Tag})
			case *wire.BasicNack:
				t.Fatalf("message %d was refused by an empty queue", tag)
			}
		}
	}
}
