package loadtest

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

// Kafka has idempotent producers that wait for all replicas, and consumers that are given their partitions.
type Kafka struct {
	Cluster
	Topic  string
	Linger time.Duration
	// BatchBytes is the most that the topic takes at once.
	BatchBytes int
}

// BatchBytes is the size of a batch that has room for a message, and is at least the usual 1 MiB.
func BatchBytes(size int) int { return max(size+4<<10, 1<<20) }

type kafkaClient struct{ *kgo.Client }

func (k Kafka) connect(ctx context.Context, options ...kgo.Opt) (*kgo.Client, error) {
	options = append(options, kgo.SeedBrokers(k.Addresses...), kgo.Dialer(k.dial), kgo.ClientID("tercet-bench"),
		kgo.DisableClientMetrics(), kgo.MetadataMinAge(100*time.Millisecond))
	if k.User != "" { // not SCRAM, which an imported password cannot do
		options = append(options, kgo.SASL(plain.Auth{User: k.User, Pass: k.Secret}.AsMechanism()))
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return nil, err
	}
	if err := client.Ping(ctx); err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

// Producer implements [Protocol].
func (k Kafka) Producer(ctx context.Context, _, inFlight int) (Producer, error) {
	client, err := k.connect(ctx, kgo.DefaultProduceTopic(k.Topic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(k.Linger),
		kgo.ProducerBatchMaxBytes(int32(k.BatchBytes)), kgo.MaxBufferedRecords(2*inFlight))
	if err != nil {
		return nil, err
	}
	return kafkaClient{client}, nil
}

func (c kafkaClient) Send(ctx context.Context, m *Message) {
	c.Produce(ctx, &kgo.Record{Partition: int32(m.Partition), Value: m.Body}, func(_ *kgo.Record, err error) { m.Done(err) })
}

// Consumer implements [Protocol].
func (k Kafka) Consumer(ctx context.Context, _ int, partitions []int) (Consumer, error) {
	offsets := map[int32]kgo.Offset{}
	for _, partition := range partitions {
		offsets[int32(partition)] = kgo.NewOffset().At(0)
	}
	client, err := k.connect(ctx, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{k.Topic: offsets}))
	if err != nil {
		return nil, err
	}
	return kafkaClient{client}, nil
}

func (c kafkaClient) Consume(ctx context.Context, deliver func(Delivery)) error {
	for {
		fetches := c.PollFetches(ctx)
		if failures := fetches.Errors(); len(failures) > 0 {
			return fmt.Errorf("fetching partition %d: %w", failures[0].Partition, failures[0].Err)
		}
		fetches.EachRecord(func(r *kgo.Record) { deliver(Delivery{Partition: int(r.Partition), Body: r.Value}) })
	}
}
