package node_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tercet/node/amqp091"
	"tercet/node/peer"
)

// openForAMQP is openFiles for a node that takes no checkpoint while it runs. Its clock starts at the same time in
// every life.
func openForAMQP(t *testing.T, path string, life uint64) *rabbit {
	t.Helper()
	m := newCluster(t, newWorld(t, life), "node", 1)[0]
	m.config.AMQPAddress, m.config.SegmentBytes, m.config.Upkeep.CleanInterval = "node1:5672", 4<<20, 24*time.Hour
	m.openFiles(path)
	m.await("it is at level 3", func() bool { return m.node.Broker().Supports(peer.LevelAMQP) })
	return m.dialAMQP()
}

// A queueStage is what one life writes. It starts the name of each of its queues, exchanges and topics.
type queueStage string

var queueStages = []queueStage{"saved", "replayed"}

const longMillis = int32(10 * 60 * 1000)

func (s queueStage) of(name string) string { return string(s) + "." + name }

// declarations are what outlasts a restart. To repeat them is an error unless they are unchanged.
func (s queueStage) declarations() []amqp091.Method {
	queue := func(name string, arguments ...any) amqp091.Method {
		return &amqp091.QueueDeclare{Queue: s.of(name), Durable: true, Arguments: table(arguments...)}
	}
	exchange := func(name, kind string, arguments ...any) amqp091.Method {
		return &amqp091.ExchangeDeclare{Exchange: s.of(name), Type: kind, Durable: true, Arguments: table(arguments...)}
	}
	const dlx, dlk = "x-dead-letter-exchange", "x-dead-letter-routing-key"
	return []amqp091.Method{
		exchange("topic", "topic", "alternate-exchange", s.of("rest")), exchange("rest", "fanout"), exchange("headers", "headers"),
		exchange("delay", "x-delayed-message", "x-delayed-type", "direct"),
		queue("work", "x-queue-type", "quorum", "x-delivery-limit", int32(2), dlx, "", dlk, s.of("dead")),
		queue("dead", "x-max-length-bytes", int32(1000)), queue("routed"), queue("unrouted"), queue("late"),
		queue("brief", "x-message-ttl", 2*longMillis, dlx, "", dlk, s.of("dead")),
		queue("capped", "x-max-length-bytes", int32(8), "x-overflow", "reject-publish"),
		queue("ranked", "x-max-priority", int32(2)), queue("stream", "x-queue-type", "stream"), queue("reader", "x-topic", s.of("topic")),
	}
}

func (s queueStage) everyProperty() amqp091.Properties {
	return amqp091.Properties{
		Flags: ^amqp091.Flags(3) &^ amqp091.HasUserID, ContentType: "text/plain", ContentEncoding: "utf-8", Headers: table("colour", "red"),
		DeliveryMode: 2, Priority: 1, CorrelationID: "c", ReplyTo: "r", Expiration: "86400000", MessageID: string(s), Timestamp: 1234,
		Type: "t", AppID: "a", ClusterID: "k",
	}
}

func (s queueStage) write(r *rabbit) {
	t, none := r.t, amqp091.Properties{}
	r.dial().create(plainTopic(s.of("topic"), 1))
	r.publish("tercet.topics", s.of("topic"), "before the queue", none)
	r.call(s.declarations()...)
	stale := &amqp091.QueueBind{Queue: s.of("routed"), Exchange: s.of("topic"), Key: "stale"}
	r.call(
		&amqp091.ExchangeBind{Source: s.of("topic"), Destination: s.of("headers"), Key: "a.#"},
		&amqp091.QueueBind{Queue: s.of("routed"), Exchange: s.of("headers"), Arguments: table("x-match", "any", "colour", "red", "size", int32(3))},
		&amqp091.QueueBind{Queue: s.of("unrouted"), Exchange: s.of("rest")}, &amqp091.QueueBind{Queue: s.of("late"), Exchange: s.of("delay"), Key: "k"},
		stale, &amqp091.QueueUnbind{Queue: stale.Queue, Exchange: stale.Exchange, Key: stale.Key},
		&amqp091.QueueDeclare{Queue: s.of("transient")}, &amqp091.QueueDeclare{Queue: s.of("exclusive"), Exclusive: true},
		&amqp091.QueueDeclare{Queue: s.of("deleted"), Durable: true}, &amqp091.QueueDelete{Queue: s.of("deleted")},
		&amqp091.ExchangeDeclare{Exchange: s.of("transient"), Type: "direct"},
	)

	r.publish(s.of("topic"), "a.b", "routed", s.everyProperty())
	r.publish(s.of("delay"), "k", "soon", withHeaders("x-delay", int32(10)))
	r.publish(s.of("delay"), "k", "later", withHeaders("x-delay", longMillis))
	r.enqueue(s.of("brief"), "by the queue")
	r.publish("", s.of("brief"), "by itself", amqp091.Properties{Flags: amqp091.HasExpiration, Expiration: "600000"})
	r.enqueue(s.of("capped"), "gone", "kept")
	wantEqual(t, "a full queue takes a message", r.offer("", s.of("capped"), "over", none), false)
	r.get(s.of("capped"), true)
	r.enqueue(s.of("ranked"), "low")
	r.publish("", s.of("ranked"), "high", amqp091.Properties{Flags: amqp091.HasPriority, Priority: 2})
	r.enqueue(s.of("stream"), "zero", "one")
	r.enqueue(s.of("reader"), "unacked", "acked", "unread")
	r.get(s.of("reader"), false)
	r.send(&amqp091.BasicAck{Tag: r.get(s.of("reader"), false).Tag})

	work := s.of("work")
	r.enqueue(work, "acked first", "unacked", "acked", "rejected", "dying", "returned", "unread")
	r.send(&amqp091.BasicAck{Tag: r.get(work, false).Tag})
	r.get(work, false)
	r.send(&amqp091.BasicAck{Tag: r.get(work, false).Tag})
	r.send(&amqp091.BasicReject{Tag: r.get(work, false).Tag})
	dying := r.get(work, false)
	r.send(&amqp091.BasicReject{Tag: r.get(work, false).Tag, Requeue: true})
	r.pass(5 * time.Second)

	// The life ends as this is applied, before the message can be sent on.
	applied := false
	r.onApply = func() { applied = true }
	r.send(&amqp091.BasicReject{Tag: dying.Tag})
	r.await("a rejection has been applied", func() bool { return applied })
}

// makeLevel3 runs two lives. The first ends with a checkpoint and the second with a crash.
func makeLevel3(t *testing.T, path string) {
	r := openForAMQP(t, path, 1)
	queueStages[0].write(r)
	r.stop()

	r = openForAMQP(t, path, 2)
	r.pass(time.Second)
	saved := r.dumpIndex()
	queueStages[1].write(r)
	wantEqual(t, "the second stage is only in the log", r.dumpIndex() == saved, true)
	r.loseProcess()
}

// count changes nothing.
func (s queueStage) count(r *rabbit) {
	want := map[string]uint32{"work": 3, "dead": 2, "routed": 1, "unrouted": 0, "late": 1, "brief": 2, "capped": 1, "ranked": 2, "reader": 2}
	got := map[string]uint32{}
	for _, name := range strings.Fields("work dead routed unrouted late brief capped ranked reader") {
		got[name] = r.depth(s.of(name))
	}
	wantEqual(r.t, string(s)+": messages", got, want)
	for _, name := range []string{"transient", "exclusive", "deleted"} {
		wantEqual(r.t, s.of(name), r.refusal(&amqp091.QueueDeclare{Queue: s.of(name), Passive: true}), amqp091.NotFound)
	}
	wantEqual(r.t, "a transient exchange", r.refusal(&amqp091.ExchangeDeclare{Exchange: s.of("transient"), Passive: true}), amqp091.NotFound)
	r.call(s.declarations()...)
}

func (s queueStage) wantIn(r *rabbit, name string, want ...string) {
	r.t.Helper()
	wantEqual(r.t, s.of(name), r.drain(s.of(name)), want)
}

func (s queueStage) consume(r *rabbit) {
	t, none := r.t, amqp091.Properties{}
	s.wantIn(r, "work", "unacked again", "returned again 1", "unread")
	s.wantIn(r, "dead", "rejected rejected", "dying rejected")
	s.wantIn(r, "late", "soon -10")
	s.wantIn(r, "ranked", "high", "low")
	s.wantIn(r, "reader", "unacked again", "unread")

	d := r.get(s.of("routed"), true)
	wantEqual(t, "a message", []any{d.Exchange, d.Key, d.body, d.Properties}, []any{s.of("topic"), "a.b", "routed", s.everyProperty()})
	r.publish(s.of("topic"), "a", "by its size", withHeaders("size", int32(3)))
	r.publish(s.of("topic"), "a", "by nothing", withHeaders("size", int32(4)))
	r.publish(s.of("topic"), "stale", "by the alternate", none)
	s.wantIn(r, "routed", "by its size")
	s.wantIn(r, "unrouted", "by the alternate")

	wantEqual(t, "what a limit lets in", []bool{r.offer("", s.of("capped"), "five!", none), r.offer("", s.of("capped"), "four", none)}, []bool{false, true})
	s.wantIn(r, "capped", "kept", "four")

	reader := r.dialAMQP()
	reader.call(&amqp091.BasicQos{PrefetchCount: 9}, &amqp091.BasicConsume{Queue: s.of("stream"), Arguments: table("x-stream-offset", int64(1))})
	reader.method()
	p, body := reader.content()
	wantEqual(t, "a stream", []any{p.Headers.Get("x-stream-offset"), body}, []any{int64(1), "one"})
}

func checkLevel3(t *testing.T, path string) {
	var r *rabbit
	for life := range uint64(2) { // by the second, this release has saved what it replayed
		if r != nil {
			r.stop()
		}
		r = openForAMQP(t, path, 3+life)
		r.pass(time.Second)
		for _, s := range queueStages {
			s.count(r)
		}
	}
	for _, s := range queueStages {
		s.consume(r)
	}
	for _, step := range []struct {
		span       time.Duration
		late, dead []string
	}{
		{9 * time.Minute, nil, nil},
		{2 * time.Minute, []string{"later -600000"}, nil}, // only the head of a queue expires
		{10 * time.Minute, nil, []string{"by the queue expired", "by itself expired"}},
	} {
		r.host.JumpClock(step.span - time.Minute)
		r.pass(time.Minute)
		for _, s := range queueStages {
			s.wantIn(r, "late", step.late...)
			s.wantIn(r, "dead", step.dead...)
		}
	}
	r.stop()
}

func TestFormatVersion3(t *testing.T) { checkLevel3(t, unzipGolden(t, "format-v3.zip")) }

// To keep a new version: go test ./node -run CurrentLevel3 -write-golden testdata/format-vN.zip
func TestCurrentLevel3(t *testing.T) {
	path := t.TempDir()
	makeLevel3(t, path)
	keepIfAsked(t, path)
	checkLevel3(t, path)
}

func TestEarlierVersionsRiseToLevel3(t *testing.T) {
	for name, test := range map[string]struct {
		topic    string
		messages []string
		check    func(*testing.T, string)
	}{
		"format-v1.zip": {"pinned", []string{"at 1"}, func(t *testing.T, path string) {
			c := openFiles(t, path, 12)
			checkGolden(t, c)
			c.stop()
		}},
		"format-v2.zip": {ledger, []string{"saved plain", "saved released", "replayed plain", "replayed released"}, checkLevel2},
	} {
		t.Run(name, func(t *testing.T) {
			path := unzipGolden(t, name)
			r := openForAMQP(t, path, 10)
			rise := fmt.Sprint("older releases can no longer join\" feature_level=", peer.FeatureLevel)
			wantEqual(t, "it has risen", strings.Count(r.log.String(), rise), 1)
			r.call(&amqp091.QueueDeclare{Queue: "new", Durable: true},
				&amqp091.QueueDeclare{Queue: "old", Durable: true, Arguments: table("x-topic", test.topic, "x-topic-start", "first")})
			r.enqueue("new", "first", "second")
			r.get("new", true)
			r.loseProcess()

			r = openForAMQP(t, path, 11)
			wantEqual(t, "it has risen again", strings.Count(r.log.String(), rise), 0)
			wantEqual(t, "a topic from before, through a queue", r.drain("old"), test.messages)
			wantEqual(t, "a new queue has its message", r.get("new", true).body, "second")
			r.stop()
			test.check(t, path)
		})
	}
}
