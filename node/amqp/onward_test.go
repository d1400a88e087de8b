package amqp_test

import (
	"fmt"
	"testing"
	"time"

	wire "tercet/node/amqp091"
	"tercet/node/auth"
)

const (
	topics       = "tercet.topics"
	refusedQueue = "amq.refused"
)

var writeSecret = onTopic(auth.Write, "secret")

func toTopic(name string) *wire.BasicPublish { return &wire.BasicPublish{Exchange: topics, Key: name} }

func (ch *channel) declareExchange(name, kind string, arguments ...any) {
	ch.t.Helper()
	ask[*wire.ExchangeDeclareOK](ch, &wire.ExchangeDeclare{Exchange: name, Type: kind, Durable: true, Arguments: table(arguments...)})
}

func (ch *channel) bindToTopics(source string) {
	ch.t.Helper()
	ask[*wire.ExchangeBindOK](ch, &wire.ExchangeBind{Source: source, Destination: topics})
}

// startWithSecret makes the topic "secret", and its reader.
func startWithSecret(t *testing.T, size int32) (root *channel) {
	t.Helper()
	return startGuarded(t, size).declare("reader", "x-topic", "secret")
}

func (ch *channel) wantInSecret(count int) {
	ch.t.Helper()
	ch.pass(3 * time.Second)
	wantEqual(ch.t, "the records of the topic", ch.stored("secret"), count)
}

// wantKept takes the one message that was refused by the topic.
func (ch *channel) wantKept(body string) *received {
	ch.t.Helper()
	ch.eventually("a message is kept", func() bool { return ch.knows(refusedQueue) && ch.ready(refusedQueue) > 0 })
	ch.send(&wire.BasicGet{Queue: refusedQueue, NoAck: true})
	m, r := nextMessage[*wire.BasicGetOK](ch)
	wantEqual(ch.t, "what is kept", []any{string(r.body), r.Headers.Get("x-refused-topics"), m.Messages}, []any{body, []any{"secret"}, uint32(0)})
	return r
}

func TestEveryWayOfPublishingToATopicNeedsItsRight(t *testing.T) {
	root := startWithSecret(t, 1).declare("q")
	root.declareExchange("bound", "fanout")
	root.bindToTopics("bound")
	root.bind("q", "bound", "")
	root.declareExchange("alternating", "direct", "alternate-exchange", topics)
	root.declareExchange("alternating by name", "direct", "alternate-exchange", "")
	root.declareExchange("delaying", "x-delayed-message", "x-delayed-type", "fanout")
	root.bindToTopics("delaying")
	root.bind("reader", "amq.direct", "k")
	ann, bob := root.addTenant("ann"), root.addTenant("bob", writeSecret)
	for i, way := range []struct {
		exchange, key string
		headers       wire.Table
	}{
		{exchange: topics, key: "secret"},
		{exchange: "", key: "reader"},
		{exchange: "amq.direct", key: "k"},
		{exchange: "bound", key: "secret"},
		{exchange: "alternating", key: "secret"},
		{exchange: "alternating by name", key: "reader"},
		{exchange: "", key: "q", headers: table("CC", []any{"reader"})},
		{exchange: topics, key: "no topic's name", headers: table("BCC", []any{"secret"})},
		{exchange: "delaying", key: "secret", headers: table("x-delay", 500)},
	} {
		m, p, before := &wire.BasicPublish{Exchange: way.exchange, Key: way.key}, properties{Headers: way.headers}, root.everything()
		ann.publishWith(m, p, "a")
		ann.wantClosed(wire.AccessRefused, `user "ann" may not write topic "secret"`)
		inTx(ann)
		ann.publish("q", "before it")
		ann.publishWith(m, p, "a")
		ann.wantRefused(&wire.TxCommit{}, wire.AccessRefused, `may not write topic "secret"`)
		root.pass(time.Second)
		wantEqual(t, fmt.Sprintf("what there is after %+v", way), root.everything(), before)
		bob.publishWith(m, p, "b")
		root.wantInSecret(i + 1)
	}
}

func TestRocketMQsCopiesAreForThoseWhoMayHaveEveryTopic(t *testing.T) {
	root, every, member := startGuarded(t, 1), onTopic(auth.All, auth.Any), right{auth.Read, auth.Group("g")}
	ann, bob := root.addTenant("ann", every, member), root.addTenant("bob", every, member)
	denials := rules("ann", onTopic(auth.Read, "secret"))
	denials[0].Deny = true
	root.changeAccess(auth.Change{Add: denials})
	for _, name := range []string{"%RETRY%g", "%DLQ%g", "TRANS_CHECK_MAX_TIME_TOPIC"} {
		root.declare(name, "x-topic", name)
		ann.wantRefused(&wire.QueueDeclare{Queue: "new", Arguments: table("x-topic", name)}, wire.AccessRefused, "it holds copies")
		ann.wantRefused(&wire.BasicConsume{Queue: name}, wire.AccessRefused, "it holds copies")
		ann.publishWith(toTopic(name), properties{}, "a")
		ann.wantClosed(wire.AccessRefused, "may not write")
		bob.publishWith(toTopic(name), properties{}, "b")
		bob.pass(time.Second)
		wantEqual(t, "the messages", bob.ready(name), 1)
	}
}

func TestOneRefusedTopicStopsTheMakingOfAnother(t *testing.T) {
	root := startGuarded(t, 1)
	ann := root.addTenant("ann", onTopic(auth.All, "mine"), writeSecret)
	ann.publishWith(toTopic("mine"), properties{Headers: table("CC", []any{"secret"})}, "a")
	ann.wantClosed(wire.AccessRefused, `may not create topic "secret"`)
	wantEqual(t, "the topics", len(root.node.Broker().Topics()), 0)
}

func TestADeadLetterEntersATopicOnlyIfAllWhoSentItMay(t *testing.T) {
	toTopics := []any{"x-dead-letter-exchange", topics, "x-message-ttl", 0}
	for name, send := range map[string]func(root, ann *channel){
		"by her own route": func(_, ann *channel) {
			ann.declare("secret", toTopics...).publish("secret", "a")
		},
		"by a route that she completes later": func(_, ann *channel) {
			ann.declareExchange("x", "fanout")
			ann.declare("q", "x-dead-letter-exchange", "x", "x-dead-letter-routing-key", "secret", "x-message-ttl", 1000).publish("q", "a")
			ann.bindToTopics("x")
		},
		"by another's route": func(root, ann *channel) {
			root.declare("q", deadTo("reader", "x-message-ttl", 0)...)
			ann.publish("q", "a")
		},
		"with another's message": func(root, ann *channel) {
			ann.declare("secret", toTopics...)
			root.publish("secret", "a")
		},
		"with another's message, by another's route, and her key": func(root, ann *channel) {
			root.declare("last", toTopics...).bind("last", "amq.fanout", "")
			ann.declare("q", "x-dead-letter-exchange", "amq.fanout", "x-dead-letter-routing-key", "secret", "x-message-ttl", 0)
			root.publish("q", "a")
		},
		"by overflowing": func(root, ann *channel) {
			root.declare("q", deadTo("reader", "x-max-length", 0, "x-overflow", "reject-publish-dlx")...)
			ann.publish("q", "a")
		},
		"by a delay, and a binding that she makes meanwhile": func(_, ann *channel) {
			ann.declareExchange("x", "x-delayed-message", "x-delayed-type", "fanout")
			ann.publishWith(&wire.BasicPublish{Exchange: "x", Key: "secret"}, properties{Headers: table("x-delay", 1000)}, "a")
			ann.bindToTopics("x")
		},
	} {
		t.Run(name, func(t *testing.T) {
			root := startWithSecret(t, 3)
			send(root, root.nodes[1].addTenant("ann"))
			root.wantKept("a")
			root.wantInSecret(0)
			root.wantLogged("audit=refusal user=ann protocol=amqp", "action=write", "secret")

			root = startWithSecret(t, 1)
			send(root, root.addTenant("ann", writeSecret))
			root.wantInSecret(1)
			wantEqual(t, "whether anything was refused", root.knows(refusedQueue), false)
		})
	}
}

func TestARefusedDeadLetterHoldsUpNoOtherAndIsForAdministrators(t *testing.T) {
	root := startWithSecret(t, 1).declare("copy").declare("q", "x-dead-letter-exchange", "amq.fanout", "x-message-ttl", 0)
	root.bind("reader", "amq.fanout", "")
	root.bind("copy", "amq.fanout", "")
	ann := root.addTenant("ann")
	ann.publish("q", "a")
	ann.ready("q")
	root.publish("q", "b")
	root.wantInSecret(1)
	wantEqual(t, "the other copies", root.drain("copy"), []string{"a", "b"})
	for _, m := range []wire.Method{
		passive(refusedQueue), &wire.BasicGet{Queue: refusedQueue}, &wire.BasicConsume{Queue: refusedQueue}, &wire.QueuePurge{Queue: refusedQueue},
		&wire.QueueDelete{Queue: refusedQueue}, &wire.QueueBind{Queue: refusedQueue, Exchange: "amq.direct"},
	} {
		ann.wantRefused(m, wire.AccessRefused, "may not alter the cluster")
	}
	ann.publishWith(&wire.BasicPublish{Key: refusedQueue, Mandatory: true}, properties{}, "forged")
	next[*wire.BasicReturn](ann)
	wantEqual(t, "its deaths", root.wantKept("a").deaths(), []string{"q expired 1"})
}

func TestSendersAreJudgedWhenTheMessageIsRouted(t *testing.T) {
	root := startWithSecret(t, 1)
	root.clientIP = "10.0.0.1"
	fromHere := rules("ann", writeSecret)
	fromHere[0].Host = root.clientIP
	ann := root.addTenant("ann")
	root.changeAccess(auth.Change{Add: fromHere})
	ann.declare("q", deadTo("reader")...)
	for _, after := range []string{"5000", "15000"} {
		ann.publishWith(to("q"), properties{Expiration: after}, after)
	}
	wantEqual(t, "the messages", ann.ready("q"), 2)
	root.crash()
	root.start(root.member)
	root.pass(5 * time.Second)
	root = root.openAs("root")
	root.wantInSecret(1)
	root.changeAccess(auth.Change{Users: []auth.UserChange{{Name: "ann", Delete: true}}})
	root.wantKept("15000")
	root.wantInSecret(1)
}

func TestWhatWasSentWithNoLoginHasNoRightOnceLoginsAreRequired(t *testing.T) {
	m := startCluster(t, 1, inMode(auth.Optional)).nodes[0]
	m.changeAccess(auth.Change{Users: []auth.UserChange{{Name: "root", Set: credentials, Admin: new(true)}}})
	root := m.openAs("root").declare("reader", "x-topic", "secret").declare("q", deadTo("reader")...)
	anonymous := m.open()
	for _, after := range []string{"0", "15000"} {
		anonymous.publishWith(to("q"), properties{Expiration: after}, after)
	}
	root.wantInSecret(1)
	m.crash()
	inMode(auth.Required)(&m.config)
	m.start(m)
	m.openAs("root").wantKept("15000")
}

func TestDeadLettersLeaveATopicOnlyWhileTheirDeclarerMayReadIt(t *testing.T) {
	root, read := startWithSecret(t, 1), onTopic(auth.Read, "secret")
	ann := root.addTenant("ann", read).declare("q").declare("tap", deadTo("q", "x-topic", "secret", "x-message-ttl", 0)...).consume("q", 0)
	root.publish("reader", "a")
	ann.wantDeliveries("a")
	root.revoke("ann", read)
	root.publish("reader", "b", "c")
	ann.wantSilence(15 * time.Second)
	wantEqual(t, "the refusals in the log", root.countLogged("audit=refusal user=ann", "action=read"), 2)
	root.allow("ann", read)
	ann.wantDeliveries("b", "c")
}

func TestAWriterOfOneTopicCannotSteerItsDeadLettersIntoAnother(t *testing.T) {
	root := startWithSecret(t, 1).declare("tap", "x-topic", "public", "x-dead-letter-exchange", topics, "x-message-ttl", 0)
	root.bind("tap", "amq.fanout", "")
	root.addTenant("ann", onTopic(auth.Write, "public")).publishWith(&wire.BasicPublish{Exchange: "amq.fanout", Key: "secret"}, properties{}, "a")
	root.wantKept("a")
	root.wantInSecret(0)
}

// A node that lags sends the message to the old queue, and routes it again when that has gone.
func TestAMessageThatIsRoutedAgainIsCheckedAgain(t *testing.T) {
	root := startWithSecret(t, 5)
	root.addTenant("ann")
	for i, m := range root.nodes {
		name := fmt.Sprint("q", i)
		admin, ann := m.others()[0].openAs("root").declare(name), m.openAs("ann")
		ann.ready(name)
		m.host.Disk().Slow(100*time.Millisecond, time.Second)
		ask[*wire.QueueDeleteOK](admin, &wire.QueueDelete{Queue: name})
		admin.declare(name, "x-topic", "secret")
		ann.publish(name, "a")
		ann.wantClosed(wire.AccessRefused, `may not write topic "secret"`)
		admin.wantInSecret(0)
	}
}
