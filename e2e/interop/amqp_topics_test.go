package interop

import (
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const topicsExchange = "tercet.topics"

// A view is what every protocol can see of a message.
type view struct{ key, tag, colour string }

// TestAMQPNinePairs sends a message in each protocol, and reads all three in each.
func TestAMQPNinePairs(t *testing.T) {
	onOneNodeAndThree(t, nil, func(shared *rig) {
		tests, addresses := map[string]func(*testing.T){}, shared.cluster.AMQPAddresses()
		for i, client := range rocketClients {
			tests[client.name] = func(t *testing.T) {
				r := &rig{T: t, cluster: shared.cluster}
				r.newScene(fmt.Sprint("pairs-", i), addresses[0], addresses[len(addresses)-1]).ninePairs(client)
			}
		}
		together(shared.T, tests)
	})
}

func (s *scene) ninePairs(client rocketClient) {
	topic, sent := s.prefix, map[string]view{}
	for _, body := range []string{"amqp", "kafka", "rocketmq"} {
		sent[body] = view{"key of " + body, "tag-" + body, "青 & " + body}
	}
	s.createRoutedTopic(topic, sharedQueues, s.cluster.Nodes)
	agent := s.startAgent(client, s.cluster.NameServers(), stockPoll)
	in := s.far.consume(s.queue("q", amqp.Table{"x-topic": topic}), manualAck, nil)

	v := sent["amqp"]
	s.near.publish(topicsExchange, topic, headed("amqp", amqp.Table{"x-key": v.key, "TAGS": v.tag, "colour": v.colour}))
	v = sent["kafka"]
	s.produce(&kgo.Record{
		Topic: topic, Value: []byte("kafka"), Key: []byte(v.key), Headers: headers("TAGS", v.tag, "colour", v.colour),
	})
	v = sent["rocketmq"]
	agent.mustSend(topic, "rocketmq", url.Values{"KEYS": {v.key}, "TAGS": {v.tag}, "colour": {v.colour}})

	got := map[string]view{}
	for range sent {
		delivery := in.next()
		header := func(name string) string { value, _ := delivery.Headers[name].(string); return value }
		got[string(delivery.Body)] = view{header("x-key"), header("TAGS"), header("colour")}
		s.must(delivery.Ack(false))
	}
	same(s.rig, "AMQP's view", got, sent)

	got = map[string]view{}
	for _, record := range s.readRecords(topic) {
		byName := headersOf(record)
		got[string(record.Value)] = view{string(record.Key), byName["TAGS"], byName["colour"]}
	}
	same(s.rig, "Kafka's view", got, sent)

	got = map[string]view{}
	agent.join(topic, topic, "tag-amqp||tag-kafka||tag-rocketmq", concurrently, endless)
	for _, receipt := range agent.awaitReceipts(topic, len(sent)) {
		property := receipt.properties.Get
		got[receipt.body] = view{property("KEYS"), property("TAGS"), property("colour")}
	}
	same(s.rig, "RocketMQ's view", got, sent)
}

func (s *scene) produce(records ...*kgo.Record) {
	s.Helper()
	s.must(s.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(s.Context(), records...).FirstErr())
}

func headersOf(record *kgo.Record) map[string]string {
	byName := map[string]string{}
	for _, header := range record.Headers {
		byName[header.Key] = string(header.Value)
	}
	return byName
}

var topicChecks = map[string]func(*scene){
	"topic-start": (*scene).topicStart, "topic-competing-consumers": (*scene).topicCompetingConsumers,
	"topic-keys": (*scene).topicKeys, "topic-typed-headers": (*scene).topicTypedHeaders,
	"topic-dead-letters": (*scene).topicDeadLetters, "topic-errors": (*scene).topicErrors,
	"topic-grown-and-deleted": (*scene).topicGrownAndDeleted, "topic-ways-in": (*scene).topicWaysIn,
	"topic-awkward-records": (*scene).topicAwkwardRecords, "topic-created-on-use": (*scene).topicCreatedOnUse,
	"topic-trimmed": (*scene).topicTrimmed, "topic-limits": (*scene).topicLimits,
}

func (s *scene) topic(partitions int) string {
	s.Helper()
	if *realRabbitMQ != "" {
		s.Skip("it has no topics")
	}
	s.must(s.cluster.CreateTopic(s.Context(), s.prefix, partitions, nil))
	return s.prefix
}

// Each queue has its own place in the topic, and takes nothing away from it.
func (s *scene) topicStart() {
	topic := s.topic(1)
	s.near.publish(topicsExchange, topic, text("old"))
	next := s.queue("next", amqp.Table{"x-topic": topic})
	first := s.queue("first", amqp.Table{"x-topic": topic, "x-topic-start": "first"})
	s.near.publish(topicsExchange, topic, text("new"))
	s.far.holds(next, "new")
	s.far.holds(first, "old", "new")
	_, err := s.near.QueueDelete(first, false, false, false)
	s.must(err)
	same(s.rig, "the topic's records", len(s.readRecords(topic)), 2)
}

// The records share compressed batches, and are still settled one by one.
func (s *scene) topicCompetingConsumers() {
	topic := s.topic(sharedQueues)
	queue, bodies := s.queue("q", amqp.Table{"x-topic": topic}), numbered(60)
	var records []*kgo.Record
	for i, body := range bodies {
		records = append(records, &kgo.Record{
			Topic: topic, Partition: int32(i % sharedQueues), Value: []byte(body), Key: make([]byte, 200),
		})
	}
	quitter := s.near.sibling().prefetch(30).consume(queue, manualAck, nil)
	stayer := s.far.prefetch(30).consume(queue, manualAck, nil)
	s.produce(records...)
	var acked []string
	var held []amqp.Delivery
	for range 30 {
		held = append(held, quitter.next(), stayer.next())
	}
	quitter.cancel()
	for i, delivery := range held {
		if i%4 != 0 {
			s.must(delivery.Ack(false))
			acked = append(acked, string(delivery.Body))
		}
	}
	s.must(quitter.Close())
	for len(acked) < len(bodies) {
		delivery := stayer.next()
		same(s.rig, "redelivered", delivery.Redelivered, true)
		acked = append(acked, string(delivery.Body))
	}
	same(s.rig, "the messages", slices.Sorted(slices.Values(acked)), slices.Sorted(slices.Values(bodies)))
	stayer.expectNothing()
}

// A key goes to the partition that Kafka's clients choose for it.
func (s *scene) topicKeys() {
	topic, kafka := s.topic(sharedQueues), s.newClient()
	for _, key := range numbered(20) {
		s.near.publish(topicsExchange, topic, headed("", amqp.Table{"x-key": key}))
		s.must(kafka.ProduceSync(s.Context(), &kgo.Record{Topic: topic, Key: []byte(key)}).FirstErr())
	}
	type placed struct {
		key       string
		partition int32
	}
	copies := map[placed]int{}
	for _, record := range s.readRecords(topic) {
		copies[placed{string(record.Key), record.Partition}]++
	}
	same(s.rig, "the records with each key in each partition", slices.Collect(maps.Values(copies)), slices.Repeat([]int{2}, 20))
}

func (s *scene) topicTypedHeaders() {
	topic := s.topic(1)
	queue := s.queue("q", amqp.Table{"x-topic": topic})
	sent := amqp.Table{"x-key": "k", "count": int32(-7), "yes": true, "bytes": []byte{0, 255}, "table": amqp.Table{"a": "b"}}
	s.near.publish(topicsExchange, topic, amqp.Publishing{Headers: sent, ContentType: "text/plain", CorrelationId: "id"})
	got := s.far.holds(queue, "")[0]
	same(s.rig, "AMQP's headers", got.Headers, sent)
	same(s.rig, "the properties", []string{got.ContentType, got.CorrelationId}, []string{"text/plain", "id"})
	byName := headersOf(s.readRecords(topic)[place{}])
	same(s.rig, "Kafka's headers", []string{byName["count"], byName["yes"], byName["bytes"]}, []string{"-7", "true", "\x00\xff"})
}

// A record that came through Kafka can be dead-lettered, and to another topic.
func (s *scene) topicDeadLetters() {
	topic, dead := s.topic(1), s.prefix+"-dead"
	s.must(s.cluster.CreateTopic(s.Context(), dead, 1, nil))
	queue := s.queue("q", amqp.Table{
		"x-topic": topic, "x-dead-letter-exchange": topicsExchange, "x-dead-letter-routing-key": dead,
	})
	watcher := s.near.consume(s.queue("dead", amqp.Table{"x-topic": dead}), manualAck, nil)
	s.produce(&kgo.Record{Topic: topic, Key: []byte("k"), Value: []byte("poison"), Headers: headers("mine", "kept")})
	s.must(s.far.consume(queue, manualAck, nil).expect("poison")[0].Reject(false))
	same(s.rig, "the entries in x-death", len(s.deaths(watcher.expect("poison")[0])), 1)
	record := s.readRecords(dead)[place{}]
	same(s.rig, "the dead record", []string{string(record.Key), headersOf(record)["mine"], headersOf(record)["x-first-death-reason"]},
		[]string{"k", "kept", "rejected"})
}

func (s *scene) topicErrors() {
	topic := s.topic(1)
	for name, value := range (amqp.Table{
		"x-max-length": 1, "x-max-length-bytes": 1, "x-max-priority": 5, "x-single-active-consumer": true,
		"x-topic-start": "middle",
	}) {
		l := s.far.sibling()
		ignore(l.QueueDeclare(s.name("q"), true, false, false, false, amqp.Table{"x-topic": topic, name: value}))
		l.closedWith(amqp.PreconditionFailed, name)
	}
	other := s.connectWith(s.farAddress, amqp.Config{Vhost: otherVhost})
	ignore(other.QueueDeclare(s.name("q"), true, false, false, false, amqp.Table{"x-topic": topic}))
	other.closedWith(amqp.PreconditionFailed, "vhost")

	binder := s.far.sibling()
	ignore(binder.QueueBind(s.queue("plain", nil), topic, topicsExchange, false, nil))
	binder.closedWith(amqp.AccessRefused, "x-topic")

	same(s.rig, "the return of a key that is no topic name", s.near.returned(topicsExchange, "a b", text("")) != nil, true)
	ignore(s.far.Publish(topicsExchange, topic, false, false, amqp.Publishing{Body: make([]byte, 2*mib)}))
	s.far.closedWith(amqp.PreconditionFailed, topic)
}

func (s *scene) topicWaysIn() {
	topic := s.topic(1)
	queue, bound := s.queue("q", amqp.Table{"x-topic": topic}), s.exchange("bound", "fanout", nil)
	s.must(s.near.ExchangeBind(topicsExchange, "", bound, false, nil))
	s.near.publish(bound, topic, text("bound"))
	s.near.publish(s.exchange("x", "direct", amqp.Table{"alternate-exchange": topicsExchange}), topic, text("alternate"))
	s.near.send(queue, "to the queue")
	same(s.rig, "the exchange", s.far.holds(queue, "bound", "alternate", "to the queue")[0].Exchange, bound)
	same(s.rig, "the topic's records", len(s.readRecords(topic)), 3)
}

func (s *scene) topicCreatedOnUse() {
	published, declared := s.topic(1)+"-published", s.prefix+"-declared"
	s.near.publish(topicsExchange, published, text("a"))
	s.far.holds(s.queue("published", amqp.Table{"x-topic": published, "x-topic-start": "first"}), "a")
	queue := s.queue("declared", amqp.Table{"x-topic": declared})
	s.produce(&kgo.Record{Topic: declared, Value: []byte("b")})
	s.far.holds(queue, "b")
}

func (s *scene) topicAwkwardRecords() {
	topic, at := s.topic(1), time.Unix(1_900_000_000, 0)
	in := s.far.consume(s.queue("q", amqp.Table{"x-topic": topic}), manualAck, nil)
	s.produce(&kgo.Record{Topic: topic, Key: []byte{255}, Timestamp: at, Headers: headers(
		strings.Repeat("n", 256), "long name", "\xff", "bad name", "large", strings.Repeat("v", 110*kib),
		"tercet.amqp", "no envelope", "good", "kept",
	)})
	got := in.expect("")[0]
	same(s.rig, "the headers", got.Headers, amqp.Table{"x-key": []byte{255}, "good": "kept", "TERCET_OMITTED": "3 headers"})
	same(s.rig, "the route, mode and time", []any{got.Exchange, got.RoutingKey, got.DeliveryMode, got.Timestamp},
		[]any{topicsExchange, topic, amqp.Persistent, at})
}

// The queue does not hold the topic's messages back, and a purge takes none away.
func (s *scene) topicTrimmed() {
	topic := s.topic(1)
	queue := s.queue("q", amqp.Table{"x-topic": topic})
	s.near.send(queue, "trimmed", "kept", "purged")
	(&ledger{rig: s.rig, topic: topic}).trim(1)
	s.far.awaitReady(queue, 2)
	same(s.rig, "the first message", string(s.far.get(queue).Body), "kept")
	purged, err := s.far.QueuePurge(queue, false)
	s.must(err)
	same(s.rig, "purged", purged, 1)
	s.far.holds(s.queue("again", amqp.Table{"x-topic": topic, "x-topic-start": "first"}), "kept", "purged")
}

func (s *scene) topicLimits() {
	topic := s.topic(sharedQueues)
	s.deliveryLimit(amqp.Table{"x-topic": topic, "x-delivery-limit": 1}, 2)
	dead := s.queue("expired", nil)
	s.queue("brief", amqp.Table{"x-topic": topic, "x-message-ttl": 100, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead})
	s.produce(&kgo.Record{Topic: topic, Value: []byte("unread")})
	same[any](s.rig, "the reason", s.far.consume(dead, noAck, nil).expect("unread")[0].Headers["x-first-death-reason"], "expired")
}

func (s *scene) topicGrownAndDeleted() {
	topic := s.topic(sharedQueues)
	queue := s.queue("q", amqp.Table{"x-topic": topic})
	cancels, in := s.far.NotifyCancel(make(chan string, 1)), s.far.consume(queue, manualAck, nil)
	grown, err := kadm.NewClient(s.newClient()).CreatePartitions(s.Context(), 1, topic)
	s.must(err)
	s.must(grown.Error())
	s.must(s.cluster.AwaitTopic(s.Context(), topic, sharedQueues+1))
	s.produce(&kgo.Record{Topic: topic, Partition: sharedQueues, Value: []byte("in a new partition")})
	in.expect("in a new partition")

	s.must(s.cluster.DeleteTopic(s.Context(), topic))
	same(s.rig, "the cancelled tag", receive(s.rig, "a cancel", cancels), in.tag)
	s.near.awaitGone(queue)
}

// TestAMQPDocumentedExample runs the program of docs/cross-protocol.md twice, as a reader might.
func TestAMQPDocumentedExample(t *testing.T) {
	t.Parallel()
	r := newTercetRig(t, 1)
	page, err := os.ReadFile("../../docs/cross-protocol.md")
	r.must(err)
	for range 2 {
		output, err := exec.CommandContext(r.Context(), filepath.Join(cache, "crossprotocol"),
			"-kafka", r.cluster.Brokers()[0], "-rocketmq", r.cluster.NameServers(),
			"-amqp", amqpURL(r.cluster.AMQPAddresses()[0])).CombinedOutput()
		if err != nil || !strings.Contains(string(page), "```text\n"+string(output)+"```\n") {
			r.Fatalf("the example ended with %v, and the page should show all that it printed:\n%s", err, output)
		}
	}
}
