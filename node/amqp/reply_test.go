package amqp_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	wire "tercet/node/amqp091"
)

const replyQueue = "amq.rabbitmq.reply-to"

// replyAddress makes a requester of the channel, and learns its address as a server would.
func (ch *channel) replyAddress() string {
	ch.t.Helper()
	ask[*wire.BasicConsumeOK](ch.declare("requests"), &wire.BasicConsume{Queue: replyQueue, ConsumerTag: "replies", NoAck: true})
	ch.publishWith(to("requests"), properties{ReplyTo: replyQueue}, "")
	ch.send(&wire.BasicGet{Queue: "requests", NoAck: true})
	return ch.take().ReplyTo
}

func TestDirectRepliesReachTheirRequesterFromAnyNode(t *testing.T) {
	cl := startCluster(t, 3)
	requester := cl.nodes[0].open()
	address := requester.replyAddress()
	for _, m := range cl.nodes {
		server := m.open()
		wantEqual(t, "its consumers", ask[*wire.QueueDeclareOK](server, passive(address)).Consumers, 1)
		server.publishWith(to(address), properties{CorrelationID: "7"}, "first")
		server.publish(address, "second")
		wantEqual(t, "the correlation", requester.take().CorrelationID, "7")
		requester.wantDeliveries("second")
	}

	ask[*wire.BasicCancelOK](requester, &wire.BasicCancel{ConsumerTag: "replies"})
	server := cl.nodes[1].open()
	for _, absent := range []string{address, replyQueue + ".9.1", replyQueue + ".x"} {
		server.confirming().publishWith(&wire.BasicPublish{Key: absent, Mandatory: true}, properties{}, "late")
		wantEqual(t, "the confirm", server.outcomes(1, 1), "+")
		server.wantRefused(passive(absent), wire.NotFound, "no queue")
	}
	requester.wantSilence(time.Second)

	address = requester.replyAddress()
	requester.crash()
	server.store(address, "to a dead node")
}

func TestARequesterTakesOneNoAckConsumer(t *testing.T) {
	ch := startNode(t)
	ch.wantRefused(&wire.BasicConsume{Queue: replyQueue}, wire.PreconditionFailed, "cannot acknowledge")
	ch.replyAddress()
	ch.wantRefused(&wire.BasicConsume{Queue: replyQueue, NoAck: true}, wire.PreconditionFailed, "already set")
}

func TestOneMessageMakesOnlySoManyBytesOfReplies(t *testing.T) {
	cl := startCluster(t, 3)
	ch := cl.nodes[0].open().confirming()
	var addresses []any
	for token := range 1000 {
		addresses = append(addresses, fmt.Sprintf("%s.2.%x", replyQueue, token))
	}
	ch.publishWith(to("q"), properties{Headers: table("BCC", addresses[:9])}, strings.Repeat("x", 64<<10))
	wantEqual(t, "the confirm", ch.outcomes(1, 1), "+")
	ch.publishWith(to("q"), properties{Headers: table("BCC", addresses)}, strings.Repeat("x", 64<<10))
	ch.wantClosed(wire.PreconditionFailed, "direct replies")
}
