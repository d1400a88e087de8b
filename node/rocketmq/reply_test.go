package rocketmq_test

import (
	"testing"
	"time"

	"tercet/node/remoting"
)

func reply(to string) *remoting.Command {
	sent := send("DefaultCluster_REPLY_TOPIC", "answer", "REPLY_TO_CLIENT", to)
	sent.Code = remoting.SendReplyV2
	return sent
}

// takeReply answers the server's next delivery of one.
func (c *client) takeReply() *remoting.Command {
	c.t.Helper()
	call := c.nextCall(remoting.DeliverReply)
	c.conn.Send(call.Response(remoting.Success, "").Frame()...)
	return call
}

func TestAReplyReachesItsRequesterAndNoOneWhoForwardsTheRequest(t *testing.T) {
	cl := startCluster(t, 3)
	forwarder, replier, requester := cl.nodes[0].dial(), cl.nodes[1].dial(), cl.nodes[2].dial()
	requester.createTopic("t", 1)
	for _, c := range []*client{requester, forwarder} {
		c.ok(send("t", "question", "REPLY_TO_CLIENT", "asker"))
		cl.pass(200 * time.Millisecond) // nodes that have just started have yet to ask each other for their clients
	}
	posted := replier.post(with(reply("asker"), "i", "REPLY_TO_CLIENT\x01asker\x02CORRELATION_ID\x0142"))
	call := requester.takeReply()
	wantEqual(t, "the reply", []string{string(call.Body), remoting.Properties(call.Fields["properties"]).Get("CORRELATION_ID")}, []string{"answer", "42"})
	wantEqual(t, "the code", replier.answerTo(posted).Code, remoting.Success)
	wantEqual(t, "calls on the forwarder", len(forwarder.calls), 0)

	wantText(t, "the remark", replier.want(remoting.SystemError, reply("nobody")).Remark, "not connected")
	replier.want(remoting.MessageIllegal, reply(""))
}

func TestAReplyTriesTheOtherConnectionAtOnceWhenOneCloses(t *testing.T) {
	cl := startCluster(t, 3)
	first, second, replier := cl.nodes[0].dial(), cl.nodes[1].dial(), cl.nodes[2].dial()
	first.ok(producerHeartbeat("asker"))
	second.ok(producerHeartbeat("asker"))
	cl.pass(100 * time.Millisecond)
	since, posted := cl.world.Now(), replier.post(reply("asker"))
	first.nextCall(remoting.DeliverReply)
	first.conn.Close()
	second.takeReply()
	wantEqual(t, "the code", replier.answerTo(posted).Code, remoting.Success)
	wantEqual(t, "it was prompt", cl.world.Now()-since < time.Second, true)
}

func TestRunningInfoIsRelayedOrTimesOut(t *testing.T) {
	cl := startCluster(t, 3)
	consumer, admin := cl.nodes[0].dial(), cl.nodes[1].dial()
	question := request(remoting.GetRunningInfo, "consumerGroup", "g", "clientId", "a")
	admin.want(remoting.ConsumerGroupAbsent, question)
	consumer.ok(join("a"))
	admin.awaitConsumers("a")
	admin.want(remoting.SystemError, question)
	late := consumer.nextCall(remoting.GetRunningInfo)

	posted := admin.post(question)
	current := consumer.nextCall(remoting.GetRunningInfo)
	for i, call := range []*remoting.Command{late, current, current} {
		consumer.conn.Send(call.Response(remoting.Success, "").Frame([]byte(remoting.Number(i)))...)
	}
	wantEqual(t, "the answer", string(admin.answerTo(posted).Body), "1")
	consumer.ok(join("a"))
}
