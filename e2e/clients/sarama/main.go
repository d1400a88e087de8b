// Command sarama drives the IBM/sarama client. Package driver has the line protocol.
package main

import (
	"context"
	"iter"
	"log"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"tercet/e2e/clients/driver"
)

// retries outlasts any outage; sarama's default of 3 is spent in under a second.
const retries = 1000

type client struct {
	brokers []string
	topic   string
}

func main() {
	sarama.Logger = log.Default()
	driver.Main(func(brokers []string, topic string) driver.Client { return client{brokers, topic} })
}

func newConfig() *sarama.Config {
	config := sarama.NewConfig()
	config.Metadata.Retry.Max = retries
	return config
}

func (c client) Produce(messages iter.Seq[driver.Message]) {
	producers := map[string]sarama.AsyncProducer{}
	var reporters sync.WaitGroup
	for m := range messages {
		if producers[m.Codec] == nil {
			producers[m.Codec] = c.newProducer(m.Codec, &reporters)
		}
		message := &sarama.ProducerMessage{
			Topic: c.topic, Partition: m.Partition,
			Key: sarama.StringEncoder(m.Key), Value: sarama.StringEncoder(m.Value),
		}
		for _, header := range m.Headers {
			message.Headers = append(message.Headers,
				sarama.RecordHeader{Key: []byte(header.Name), Value: []byte(header.Value)})
		}
		producers[m.Codec].Input() <- message
	}
	for _, producer := range producers {
		producer.AsyncClose()
	}
	reporters.Wait()
}

func (c client) newProducer(codec string, reporters *sync.WaitGroup) sarama.AsyncProducer {
	config := newConfig()
	driver.Check(config.Producer.Compression.UnmarshalText([]byte(codec)))
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Net.MaxOpenRequests = 1 // which sarama's idempotence requires
	config.Producer.Retry.Max = retries
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.Return.Successes = true
	producer := driver.Must(sarama.NewAsyncProducer(c.brokers, config))
	reporters.Go(func() {
		for message := range producer.Successes() {
			driver.Emit("acked", message.Key, message.Partition, message.Offset)
		}
	})
	reporters.Go(func() {
		for err := range producer.Errors() {
			driver.Check(err)
		}
	})
	return producer
}

func (c client) Consume(ctx context.Context, member driver.Member) {
	if member.Cooperative {
		log.Fatal("this driver has only the eager strategy")
	}
	config := newConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Interval = 500 * time.Millisecond
	config.Consumer.Retry.Backoff = 250 * time.Millisecond
	config.Consumer.Group.InstanceId = member.Instance
	config.Consumer.Group.Session.Timeout = member.SessionTimeout
	config.Consumer.Group.Heartbeat.Interval = 500 * time.Millisecond
	config.Consumer.Group.Rebalance.Retry.Backoff = 250 * time.Millisecond
	config.Consumer.Group.Rebalance.Retry.Max = retries
	group := driver.Must(sarama.NewConsumerGroup(c.brokers, member.Group, config))
	// Consume lasts for one generation, or until a connection breaks; sarama leaves rejoining to its caller.
	for ctx.Err() == nil {
		if err := group.Consume(ctx, []string{c.topic}, c); err != nil {
			log.Print("rejoining after: ", err)
			time.Sleep(config.Consumer.Retry.Backoff)
		}
	}
	driver.Check(group.Close())
}

func (c client) Setup(session sarama.ConsumerGroupSession) error {
	driver.EmitPartitions("assigned", session.Claims()[c.topic])
	return nil
}

func (c client) Cleanup(session sarama.ConsumerGroupSession) error {
	driver.EmitPartitions("revoked", session.Claims()[c.topic])
	return nil
}

func (client) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		var headers []string
		for _, header := range message.Headers {
			headers = append(headers, string(header.Key)+"="+string(header.Value))
		}
		driver.Emit("record", message.Partition, message.Offset, string(message.Key), string(message.Value),
			strings.Join(headers, ","))
		session.MarkMessage(message, "")
	}
	return nil
}

func (c client) Read() {
	config := newConfig()
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	consumer := driver.Must(sarama.NewConsumer(c.brokers, config))
	for m := range driver.Must(consumer.ConsumePartition(c.topic, 0, sarama.OffsetOldest)).Messages() {
		driver.EmitRead(m.Offset, m.Timestamp, m.Key, m.Value)
	}
}

func (c client) admin() sarama.ClusterAdmin {
	return driver.Must(sarama.NewClusterAdmin(c.brokers, newConfig()))
}

func (c client) Create(partitions, replicas int) error {
	detail := &sarama.TopicDetail{NumPartitions: int32(partitions), ReplicationFactor: int16(replicas)}
	return c.admin().CreateTopic(c.topic, detail, false)
}

func (c client) Grow(partitions int) error {
	return c.admin().CreatePartitions(c.topic, int32(partitions), nil, false)
}

func (c client) Delete() error { return c.admin().DeleteTopic(c.topic) }
