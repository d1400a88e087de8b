package interop

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	sending "github.com/apache/rocketmq-client-go/v2/producer"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/api"
)

// expectFates waits until the newest match has just these readers, each with a state and a detail that begin so.
func (d mailroom) expectFates(want map[string]string, args ...string) {
	d.Helper()
	d.retry(func() error {
		var trace api.Trace
		if err := d.tercetJSON(&trace, append([]string{"trace", d.name}, args...)...); err != nil {
			return err
		}
		fates := trace.Found[0].Fates
		for _, fate := range fates {
			if begins, known := want[fate.Name]; !known || !strings.HasPrefix(fate.State+" "+fate.Detail, begins) {
				return fmt.Errorf("%q: got %+v, want %q", args, fate, begins)
			}
		}
		if len(fates) != len(want) {
			return fmt.Errorf("%q: got %+v, want %q", args, fates, want)
		}
		return nil
	})
}

func (d mailroom) tracesThroughEveryReader() {
	d.must(d.cluster.CreateTopic(d.Context(), d.name, 1, nil))
	l, client := d.amqp(), d.kafka()
	d.declareDying(l, "traced.queue", amqp.Table{"x-topic": d.name})
	_, err := kadm.NewClient(client).CommitOffsets(d.Context(), "absent", kadm.Offsets{d.name: {0: {Topic: d.name, At: 0, LeaderEpoch: -1}}})
	d.must(err)
	records := []*kgo.Record{kgo.KeyStringRecord("a", "1"), kgo.KeyStringRecord("b", "2"), kgo.KeyStringRecord("c", "3")}
	d.must(client.ProduceSync(d.Context(), records...).FirstErr())

	member := d.kafka(kgo.ConsumerGroup("kafka"), kgo.ConsumeTopics(d.name), kgo.DisableAutoCommit())
	d.must(member.CommitRecords(d.Context(), d.poll(member, 2)...))
	in := l.prefetch(3).consume("traced.queue", manualAck, nil)
	got := in.expect("1", "2", "3")
	d.must(got[0].Ack(false))
	d.must(got[1].Reject(false))
	d.shareFromStart(client, "sharers")
	sharer := d.kafka(kgo.ShareGroup("sharers"), kgo.ConsumeTopics(d.name))
	shared := d.poll(sharer, 3)
	shared[0].Ack(kgo.AckAccept)
	d.must(sharer.FlushAcks(d.Context()))

	// A search from the end must go back through several windows.
	d.feed(strings.Repeat("filler:c\n", 7000), "produce", d.name, "--key-separator", ":")
	d.expectFates(map[string]string{"absent": "waiting it is the group's next", "kafka": "done", "sharers": "done", "traced.queue": "done"}, "--key", "a")
	d.expectFates(map[string]string{
		"absent": "waiting the group is at offset 0", "kafka": "done", "sharers": "held by consumer",
		"traced.queue": `dead-lettered rejected; it is at offset 0 of queue "traced.dead"`,
	}, "--offset", "1")
	d.contains(d.tercet("trace", d.name, "--key", "c"), "partition 0, offset 2, stored 2", "Body: 3", "kafka group - waiting",
		fmt.Sprintf("traced.queue queue / held by consumer %q from %s on node 2", in.tag, l.socket.LocalAddr()))
	d.contains(d.tercet("trace", d.name, "--key", "filler"), "offset 7002,", "traced.queue queue / waiting", "older matches than the newest 20")
	d.fails("no such message", "trace", d.name, "--key", "z")
	d.contains(d.fails("no such message", "trace", d.name, "--offset", "9000"), "no committed message from offset 7003 on")
}

func (d mailroom) shareFromStart(client *kgo.Client, group string) {
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{
			{Name: "share.auto.offset.reset", Value: new("earliest")}, {Name: "share.record.lock.duration.ms", Value: new("600000")},
		},
	}}
	response, err := request.RequestWith(d.Context(), client)
	d.must(err)
	same(d.rig, "the code of the group's configs", response.Resources[0].ErrorCode, 0)
}

// pushTo starts a consumer that reports what it takes, and fails whatever it does not.
func (d mailroom) pushTo(group string, retries int32, takes func() bool) <-chan *primitive.MessageExt {
	taken := make(chan *primitive.MessageExt, 100)
	c, err := rocketmq.NewPushConsumer(consumer.WithNameServer([]string{d.cluster.Nodes[1].NameServerAddress()}), consumer.WithGroupName(group),
		consumer.WithInstance(d.name+group), consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset), consumer.WithMaxReconsumeTimes(retries))
	d.must(err)
	d.must(c.Subscribe(d.name, consumer.MessageSelector{}, func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		if !takes() {
			return consumer.ConsumeRetryLater, nil
		}
		taken <- messages[0]
		return consumer.ConsumeSuccess, nil
	}))
	d.must(c.Start())
	d.Cleanup(func() { _ = c.Shutdown() })
	return taken
}

func (d mailroom) followsRocketMQFailures() {
	const store = "%DLQ%billing"
	d.must(d.cluster.CreateTopic(d.Context(), d.name, 1, nil))
	sender, err := rocketmq.NewProducer(sending.WithNameServer([]string{d.cluster.Nodes[1].NameServerAddress()}), sending.WithInstanceName(d.name))
	d.must(err)
	d.must(sender.Start())
	d.Cleanup(func() { _ = sender.Shutdown() })
	var sent *primitive.SendResult
	for _, key := range []string{"order-1", "order-2"} {
		sent, err = sender.SendSync(d.Context(), primitive.NewMessage(d.name, []byte("for "+key)).WithKeys([]string{"shop", key}).WithTag("paid"))
		d.must(err)
	}
	var mended atomic.Bool
	billed := d.pushTo("billing", 1, mended.Load)
	d.pushTo("patient", 16, func() bool { return false })
	fates := map[string]string{"billing": "dead-lettered after 2 failures", "patient": "waiting for the time of its retry, after 2 failures"}
	for _, by := range [][]string{{"--key", "order-1"}, {"--id", sent.MsgID}, {"--id", sent.OffsetMsgID}} {
		d.expectFates(fates, by...)
	}
	same(d.rig, "the dead letters", d.storeCount(store), 2)
	d.contains(d.tercet("dlq", "list", store, "--origin", d.name), "retried retries 2 shop order-1", "for order-2")

	mended.Store(true)
	for i, key := range []string{"order-2", "order-1"} {
		d.contains(d.tercet("dlq", "replay", store, "--key", key, "--yes"), "Replayed 1 dead letter.")
		m := receive(d.rig, "a replayed message", billed)
		same(d.rig, "the message", []any{m.Topic, string(m.Body), m.GetTags(), m.ReconsumeTimes}, []any{d.name, "for " + key, "paid", int32(0)})
		same(d.rig, "the dead letters left", d.storeCount(store), int64(1-i))
	}
	d.contains(d.tercet("dlq", "replay", store, "--yes"), "Replayed 0")
	d.contains(d.tercet("trace", d.name, "--key", "order-1"), "after a replay")
	same(d.rig, "the topic", d.tercet("consume", d.name), "for order-1\nfor order-2\n")
	var groups api.Groups
	d.must(d.tercetJSON(&groups, "group", "list"))
	same(d.rig, "a group without a name", groups.Groups[0].Name == "", false)
}
