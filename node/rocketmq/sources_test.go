package rocketmq_test

import (
	"strings"
	"testing"
	"time"

	"tercet/node/auth"
	"tercet/node/remoting"
)

func view(locator int64) *remoting.Command {
	return request(remoting.ViewMessage, "offset", locator, "topic", "t")
}

func TestAnIDReachesNoMessageOfADeniedTopic(t *testing.T) {
	root := startGuarded(t, 1)
	c, stored := root.newUser("alice", readT, readG), root.sent(send("secret", "x"))
	for _, attempt := range []*remoting.Command{
		view(stored), view(stored + 1000), view(root.sent(send("secret", "x", "DELAY", "18"))), view(root.sent(half("secret", "key"))),
		with(sendBack(stored, 0, 3), "originTopic", "t"), with(sendBack(stored, -1, 3), "originTopic", "t"),
	} {
		if remark := c.denied(attempt, "the topic of that message").Remark; strings.Contains(remark, "secret") {
			t.Errorf("the remark names the topic: %s", remark)
		}
	}
	wantEqual(t, "topics and held messages", [2]int{len(root.node.Broker().Topics()), root.node.Status().HeldMessages}, [2]int{2, 2})
}

func TestAGroupsTopicsBelongToIt(t *testing.T) {
	root := startGuarded(t, 1)
	root.ok(sendBack(root.sent(send("t", "x")), -1, 3))
	outsider := root.newUser("outsider", may(auth.All, auth.Topic(auth.Any)), may(auth.Read, auth.Group("h")))
	member := root.newUser("member", readT, readG)
	for _, topic := range []string{"%RETRY%g", "%DLQ%g"} {
		outsider.denied(with(pull(topic, 0), "consumerGroup", "h"), `group "g"`)
		outsider.denied(send(topic, "x"), `group "g"`)
		outsider.denied(request(remoting.DeleteTopic, "topic", topic), `group "g"`)
		member.ok(send(topic, "y", "RETRY_TOPIC", "t"))
		member.denied(send(topic, "z", "RETRY_TOPIC", "t", "RETRY_TOPIC", "secret"), `topic "secret"`)
		member.denied(sendBatch(topic, remoting.Message{Body: []byte("z"), Properties: properties("RETRY_TOPIC", "secret")}), `topic "secret"`)
	}
	wantEqual(t, "retries", bodies(member.drain(pull("%RETRY%g", 0))), []string{"y"})
	wantEqual(t, "dead letters", bodies(member.drain(pull("%DLQ%g", 0))), []string{"x", "y"})
}

func TestADenialOnAGroupsTopicHolds(t *testing.T) {
	root := startGuarded(t, 1)
	stored := root.sent(send("t", "x"))
	root.ok(sendBack(stored, -1, 3))
	copied := root.drain(pull("%DLQ%g", 0))[0].Locator
	member, denials := root.newUser("member", readT, readG), rulesOf("member", may(auth.All, auth.Topic("%DLQ%g")))
	denials[0].Deny = true
	root.change(auth.Change{Add: denials})
	for _, attempt := range []*remoting.Command{
		pull("%DLQ%g", 0), query("k", "topic", "%DLQ%g"), send("%DLQ%g", "y"), sendBack(stored, -1, 3), with(send("%RETRY%g", "y"), "j", 99),
	} {
		member.denied(attempt, `topic "%DLQ%g"`)
	}
	member.denied(view(copied), "may not read")
	member.ok(sendBack(stored, 1, 3))
	wantEqual(t, "dead letters", bodies(root.drain(pull("%DLQ%g", 0))), []string{"x"})
}

func TestACopyIsHandedOnlyToReadersOfItsSource(t *testing.T) {
	for topic, level := range map[string]int{"%RETRY%g": 1, "%DLQ%g": -1} {
		root := startGuarded(t, 1, shortDelays)
		for _, original := range []*remoting.Command{
			send("t", "first", "KEYS", "k"), send("secret", "hidden", "KEYS", "k", "RETRY_TOPIC", "t"), send("t", "last", "KEYS", "k"),
		} {
			root.ok(sendBack(root.sent(original), level, 3))
			root.pass(2 * time.Second)
		}
		copies, c := root.drain(pull(topic, 0)), root.newUser("alice", readT, readG)
		response := c.ok(pull(topic, 0))
		wantEqual(t, "up to the copy", []any{bodies(c.messages(response)), c.number(response, "nextBeginOffset")}, []any{[]string{"first"}, int64(1)})
		c.denied(pull(topic, 1), `offset 1 holds a copy from another topic: access denied: user "alice" may not read topic "secret"`)
		c.denied(with(pull(topic, 1), "subscription", "no such tag"), "holds a copy")
		wantEqual(t, "after it", bodies(c.drain(pull(topic, 2))), []string{"last"})
		wantEqual(t, "by key", bodies(c.messages(c.ok(query("k", "topic", topic)))), []string{"first", "last"})
		c.ok(view(copies[0].Locator))
		c.denied(view(copies[1].Locator), "may not read")
		c.denied(sendBack(copies[1].Locator, -1, 3), "may not read")

		// What was read ahead under a right goes with it.
		root.change(auth.Change{Add: rulesOf("alice", readSecret)})
		wantEqual(t, "with the right", bodies(c.drain(pull(topic, 0))), []string{"first", "hidden", "last"})
		c.ok(with(pull(topic, 0), "maxMsgNums", 1))
		root.change(auth.Change{Remove: rulesOf("alice", readSecret)})
		c.denied(pull(topic, 1), "holds a copy")
	}
}

func TestAWaitingRetryAndAnAbandonedMessageKeepTheirSources(t *testing.T) {
	root := startGuarded(t, 1, shortDelays)
	c := root.newUser("alice", readG, may(auth.Read, auth.Topic(remoting.AbandonedTopic)))
	c.denied(view(root.sent(send("%RETRY%g", "x", "RETRY_TOPIC", "secret", "DELAY", "4"))), "may not read")

	root.sent(half("secret", "key", "REAL_TOPIC", remoting.AbandonedTopic))
	root.pass(20 * time.Second)
	c.denied(pull(remoting.AbandonedTopic, 0), `topic "secret"`)
	root.ok(sendBack(root.drain(pull(remoting.AbandonedTopic, 0))[0].Locator, -1, 3))
	c.denied(pull("%DLQ%g", 0), `topic "secret"`)
}

func TestOnlyItsOwnProducersDecideAHalfMessage(t *testing.T) {
	root := startGuarded(t, 3)
	owner := root.newUser("owner", writeT, transact)
	locator := owner.sent(half("t", "key"))
	rival := root.nodes[1].newUser("rival", writeT, may(auth.Write, auth.TransactionalID("rivals")))
	rival.denied(decide("key", locator, remoting.SysRollback), `transactional-id "producers"`)

	// These two have the same token, which is made of the group, a space and the key.
	spaced := owner.sent(half("t", "a b"))
	root.change(auth.Change{Add: rulesOf("rival", may(auth.Write, auth.TransactionalID("producers a")))})
	rival.want(remoting.NotFound, with(decide("b", spaced, remoting.SysRollback), "producerGroup", "producers a"))

	owner.ok(decide("key", locator, remoting.SysCommit))
	owner.ok(decide("a b", spaced, remoting.SysCommit))
	root.eventually("both are delivered", func() bool { return root.end("t") == 2 })
}

func TestACheckGoesOnlyToAProducerThatCouldHaveSentTheMessage(t *testing.T) {
	root := startGuarded(t, 3, shortDelays)
	var strangers []*client
	for i, m := range root.nodes {
		strangers = append(strangers, m.newUser("writer"+remoting.Number(i), writeT), m.newUser("member"+remoting.Number(i), transact))
	}
	strangers = append(strangers, root.newUser("former", writeT, transact))
	for _, c := range strangers {
		c.ok(producerHeartbeat(c.user))
	}
	root.change(auth.Change{Remove: rulesOf("former", transact)})
	owner := root.leaderOf("t").others()[0].newUser("owner", writeT, transact)
	owner.sent(half("t", "key"))
	root.pass(20 * time.Second)
	wantEqual(t, "checks on the owner", len(owner.calls), 3)
	for _, c := range strangers {
		wantEqual(t, "checks on "+c.user, len(c.calls), 0)
	}
}

func TestStrangersInAProducerGroupUseUpNoChecks(t *testing.T) {
	root := startGuarded(t, 1, shortDelays)
	owner, stranger := root.newUser("owner", writeT, transact), root.newUser("stranger", writeT)
	owner.sent(half("t", "key"))
	owner.conn.Close()
	stranger.ok(producerHeartbeat("stranger"))
	root.pass(20 * time.Second)
	heir := root.dialAs("owner")
	heir.ok(producerHeartbeat("heir"))
	check := heir.messages(heir.nextCall(remoting.CheckTransaction))[0]
	wantEqual(t, "the check's number", check.Properties.Get("TRANSACTION_CHECK_TIMES"), "1")
}

func TestAReplyReachesOnlyTheUserThatAsked(t *testing.T) {
	root := startGuarded(t, 3)
	for i, introduce := range []bool{false, true} {
		name := "asker" + remoting.Number(i)
		impostor, asker := root.nodes[1].newUser("impostor", writeT), root.nodes[2].newUser(name, writeT)
		impostor.ok(producerHeartbeat("id"))
		impostor.ok(producerHeartbeat("user:" + name + ":id"))
		root.nodes[1].dialAs("impostor").ok(send("t", "forged", "REPLY_TO_CLIENT", "user:"+name+":id"))
		if introduce {
			asker.ok(producerHeartbeat("id"))
		}
		offset := asker.number(asker.ok(send("t", "question", "REPLY_TO_CLIENT", "id", "CORRELATION_ID", "42")), "queueOffset")
		question := root.drain(pull("t", offset))[0]
		wantEqual(t, "the question", []any{string(question.Body), question.Properties},
			[]any{"question", properties("CORRELATION_ID", "42", "REPLY_TO_CLIENT", "user:"+name+":id") + addedOnDelivery})
		posted := root.post(reply(question.Properties.Get("REPLY_TO_CLIENT")))
		wantEqual(t, "the reply", string(asker.takeReply().Body), "answer")
		wantEqual(t, "the code, and calls on the impostor", [2]int{int(root.answerTo(posted).Code), len(impostor.calls)}, [2]int{})
		impostor.denied(with(reply("user:"+name+":id"), "b", "t"), "DefaultCluster_REPLY_TOPIC")
	}
}
