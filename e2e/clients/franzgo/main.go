// Command franzgo drives the franz-go client. Package driver has the line protocol.
package main

import (
	"context"
	"errors"
	"iter"
	"log"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"tercet/e2e/clients/driver"
)

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

type franz struct {
	brokers []string
	topic   string
}

func main() {
	driver.Main(func(brokers []string, topic string) driver.Client { return franz{brokers, topic} })
}

func (f franz) connect(options ...kgo.Opt) *kgo.Client {
	return driver.Must(kgo.NewClient(f.with(options)...))
}

func (f franz) with(options []kgo.Opt) []kgo.Opt {
	// The client's own 5 s only make most tests wait.
	if os.Getenv("STOCK_METADATA_AGE") == "" {
		options = append(options, kgo.MetadataMinAge(250*time.Millisecond))
	}
	if idle := os.Getenv("CONN_IDLE_TIMEOUT"); idle != "" {
		options = append(options, kgo.ConnIdleTimeout(driver.Must(time.ParseDuration(idle))))
	}
	return append(options,
		kgo.SeedBrokers(f.brokers...),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)),
	)
}

func (f franz) Produce(messages iter.Seq[driver.Message]) {
	producers := map[string]*kgo.Client{}
	for name, codec := range codecs {
		producers[name] = f.connect(kgo.ProducerBatchCompression(codec),
			kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	for m := range messages {
		record := kgo.KeyStringRecord(m.Key, m.Value)
		record.Topic, record.Partition = f.topic, m.Partition
		for _, header := range m.Headers {
			record.Headers = append(record.Headers,
				kgo.RecordHeader{Key: header.Name, Value: []byte(header.Value)})
		}
		producers[m.Codec].Produce(context.Background(), record, func(record *kgo.Record, err error) {
			driver.Check(err)
			driver.Emit("acked", m.Key, record.Partition, record.Offset)
		})
	}
	for _, producer := range producers {
		driver.Check(producer.Flush(context.Background()))
		producer.Close()
	}
}

func (f franz) Consume(ctx context.Context, member driver.Member) {
	report := func(event string) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			driver.EmitPartitions(event, partitions[f.topic])
		}
	}
	balancer := kgo.RangeBalancer()
	if member.Cooperative {
		balancer = kgo.CooperativeStickyBalancer()
	}
	options := []kgo.Opt{
		kgo.ConsumeTopics(f.topic), kgo.ConsumerGroup(member.Group), kgo.Balancers(balancer),
		kgo.SessionTimeout(member.SessionTimeout), kgo.HeartbeatInterval(500 * time.Millisecond),
		kgo.AutoCommitInterval(500 * time.Millisecond), kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(report("assigned")),
		kgo.OnPartitionsRevoked(report("revoked")),
		kgo.OnPartitionsLost(report("revoked")),
	}
	if member.ServerAssigns {
		options = append(options, kgo.Balancers(kgo.CooperativeStickyBalancer()), kgo.ServerSideBalancer())
	}
	if member.ByPattern {
		options = append(options, kgo.ConsumeRegex())
	}
	if member.Instance != "" {
		options = append(options, kgo.InstanceID(member.Instance))
	}
	consumer := f.connect(options...)
	for ctx.Err() == nil {
		fetches := consumer.PollFetches(ctx)
		fetches.EachError(checkFetch)
		fetches.EachRecord(emitRecord)
		consumer.AllowRebalance()
	}
	driver.Check(consumer.CommitUncommittedOffsets(context.Background()))
	consumer.Close()
}

func checkFetch(_ string, _ int32, err error) {
	// The client rejoins after a lost session. It also goes on after ErrDataLoss, which must fail the test.
	if _, rejoins := errors.AsType[*kgo.ErrGroupSession](err); rejoins || errors.Is(err, context.Canceled) {
		log.Print(err)
		return
	}
	driver.Check(err)
}

func emitRecord(record *kgo.Record) {
	var headers []string
	for _, header := range record.Headers {
		headers = append(headers, header.Key+"="+string(header.Value))
	}
	driver.Emit("record", record.Partition, record.Offset, string(record.Key), string(record.Value),
		strings.Join(headers, ","))
}

func (f franz) Read() {
	reader := f.connect(kgo.ConsumeTopics(f.topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for {
		fetches := reader.PollFetches(context.Background())
		driver.Check(fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { driver.EmitRead(r.Offset, r.Timestamp, r.Key, r.Value) })
	}
}

func (f franz) Create(partitions, replicas int) error {
	admin := kadm.NewClient(f.connect())
	_, err := admin.CreateTopic(context.Background(), int32(partitions), int16(replicas), nil, f.topic)
	return err
}

func (f franz) Grow(partitions int) error {
	responses, err := kadm.NewClient(f.connect()).UpdatePartitions(context.Background(), partitions, f.topic)
	return errors.Join(err, responses.Error())
}

func (f franz) Delete() error {
	_, err := kadm.NewClient(f.connect()).DeleteTopic(context.Background(), f.topic)
	return err
}
