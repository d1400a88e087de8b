// Command crossprotocol is the example of docs/cross-protocol.md. It sends a message to one topic in each protocol,
// and reads all three in each.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

var (
	kafkaAddress = flag.String("kafka", "127.0.0.1:9092", "a node's Kafka address")
	nameServer   = flag.String("rocketmq", "127.0.0.1:9876", "a node's RocketMQ name server")
	amqpURL      = flag.String("amqp", "amqp://guest:guest@127.0.0.1:5672/", "a node's AMQP URL")

	ctx   = context.Background()
	topic = fmt.Sprint("orders-", time.Now().UnixMilli())
)

type order struct{ body, key, colour string }

func main() {
	flag.Parse()
	rlog.SetLogLevel("fatal")
	time.AfterFunc(time.Minute, func() { log.Fatal("gave up waiting") })

	kafka := must(kgo.NewClient(kgo.SeedBrokers(*kafkaAddress), kgo.ConsumeTopics(topic)))
	admin := kadm.NewClient(kafka)
	must(admin.CreateTopic(ctx, 1, -1, nil, topic))
	channel := must(must(amqp.Dial(*amqpURL)).Channel())

	sendKafka(kafka, order{"apples", "order-1", "red"})
	sendRocketMQ(order{"pears", "order-2", "green"})
	sendAMQP(channel, order{"plums", "order-3", "blue"})

	show("Kafka", readKafka(kafka))
	show("RocketMQ", readRocketMQ())
	show("AMQP", readAMQP(channel))
	must(admin.DeleteTopic(ctx, topic))
}

func sendKafka(client *kgo.Client, o order) {
	check(client.ProduceSync(ctx, &kgo.Record{
		Topic: topic, Value: []byte(o.body), Key: []byte(o.key),
		Headers: []kgo.RecordHeader{{Key: "colour", Value: []byte(o.colour)}},
	}).FirstErr())
}

func sendRocketMQ(o order) {
	sender := must(rocketmq.NewProducer(producer.WithNameServer([]string{*nameServer})))
	check(sender.Start())
	message := primitive.NewMessage(topic, []byte(o.body))
	message.WithProperty(primitive.PropertyKeys, o.key)
	message.WithProperty("colour", o.colour)
	must(sender.SendSync(ctx, message))
}

// The routing key names the topic.
func sendAMQP(channel *amqp.Channel, o order) {
	check(channel.Confirm(false))
	confirmation := must(channel.PublishWithDeferredConfirm("tercet.topics", topic, false, false, amqp.Publishing{
		Body: []byte(o.body), Headers: amqp.Table{"x-key": o.key, "colour": o.colour},
	}))
	if !confirmation.Wait() {
		log.Fatal("the publish was nacked")
	}
}

func readKafka(client *kgo.Client) <-chan order {
	orders := make(chan order)
	go func() {
		for {
			for record := range client.PollFetches(ctx).RecordsAll() {
				colour := slices.IndexFunc(record.Headers, func(h kgo.RecordHeader) bool { return h.Key == "colour" })
				orders <- order{string(record.Value), string(record.Key), string(record.Headers[colour].Value)}
			}
		}
	}()
	return orders
}

func readRocketMQ() <-chan order {
	orders := make(chan order)
	reader := must(rocketmq.NewPushConsumer(consumer.WithNameServer([]string{*nameServer}),
		consumer.WithGroupName(topic), consumer.WithConsumerOrder(true),
		consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset)))
	check(reader.Subscribe(topic, consumer.MessageSelector{},
		func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			for _, message := range messages {
				orders <- order{string(message.Body), message.GetKeys(), message.GetProperty("colour")}
			}
			return consumer.ConsumeSuccess, nil
		}))
	check(reader.Start())
	return orders
}

// A queue with x-topic reads the topic's own log.
func readAMQP(channel *amqp.Channel) <-chan order {
	orders := make(chan order)
	queue := must(channel.QueueDeclare(topic, true, false, false, false,
		amqp.Table{"x-topic": topic, "x-topic-start": "first"}))
	deliveries := must(channel.Consume(queue.Name, "", false, false, false, false, nil))
	go func() {
		for delivery := range deliveries {
			check(delivery.Ack(false))
			orders <- order{string(delivery.Body), fmt.Sprint(delivery.Headers["x-key"]), fmt.Sprint(delivery.Headers["colour"])}
		}
	}()
	return orders
}

func show(protocol string, orders <-chan order) {
	for range 3 {
		o := <-orders
		fmt.Printf("%-8s read %-6s with key %s and colour %s\n", protocol, o.body, o.key, o.colour)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
