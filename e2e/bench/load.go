package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"tercet/e2e/cluster"
)

const (
	loadPartitions = 16
	loadProducers  = 4
	loadConsumers  = 2
	valueBytes     = 1024
	keyBytes       = 8
	// A producer sends in steps, as a rule of so many records.
	stepRecords = 16
	stepBytes   = stepRecords * valueBytes
)

// A record's key is its id: its producer, and its number among that producer's, as two big-endian uint32s. The
// number chooses the partition, and the id a window on noise for the value. So a consumer can check every byte,
// and a producer need build nothing.
var noise = randomBytes(mib + valueBytes)

// load is Kafka producers and consumers at work on one new topic.
type load struct {
	topic                        string
	partitions, valueBytes, step int
	// watch, if set, times each record, and the producers then do not linger.
	watch *stopwatch
	// sent counts each producer's records.
	sent [loadProducers]uint32
	// next counts what each partition has had from each producer. A row belongs to its consumer.
	next            [][loadProducers]uint32
	acked, consumed atomic.Int64
	// pace, if set, is called by [load.write] before each step with the producer's count of them. False ends the producer.
	pace func(step uint32) bool
}

func newShapedLoad(topic string, partitions, valueBytes int) *load {
	return &load{
		topic: topic, partitions: partitions, valueBytes: valueBytes, step: stepRecords,
		next: make([][loadProducers]uint32, partitions),
	}
}

func (l *load) valueOf(producer, number uint32) []byte {
	return noise[(number*loadProducers+producer)*1031%mib:][:l.valueBytes]
}

func newProducer(c *cluster.Cluster, options ...kgo.Opt) (*kgo.Client, error) {
	return c.Client(append(options, kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(retryBackoff))...)
}

// withClients connects the producers, and the consumers if there are to be any, and calls use.
func (l *load) withClients(parent context.Context, c *cluster.Cluster, consumes bool, use func(flow) error) error {
	progress := &l.acked
	if consumes {
		progress = &l.consumed
	}
	ctx, stop := watch(parent, progress)
	var consumers errgroup.Group
	defer func() { stop(nil); _ = consumers.Wait() }()
	for i := int32(0); consumes && i < loadConsumers; i++ {
		consumers.Go(func() error { stop(l.consume(ctx, c, i)); return nil })
	}
	var options []kgo.Opt
	if l.watch != nil {
		options = append(options, kgo.ProducerLinger(0))
	}
	var producers [loadProducers]*kgo.Client
	for i := range producers {
		client, err := newProducer(c, options...)
		if err != nil {
			return err
		}
		defer client.Close()
		producers[i] = client
	}
	return use(func(more func() bool) error {
		var group errgroup.Group
		for i, client := range producers {
			group.Go(func() error { return l.produce(ctx, client, uint32(i), more) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		for progress.Load() < l.acked.Load() {
			if sleep(ctx, time.Millisecond) != nil {
				return context.Cause(ctx)
			}
		}
		return nil
	})
}

// produce returns when all that it has sent is acknowledged.
func (l *load) produce(parent context.Context, client *kgo.Client, producer uint32, more func() bool) error {
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	answered := func(_ *kgo.Record, err error) {
		if err != nil {
			fail(fmt.Errorf("producing: %w", err))
			return
		}
		l.acked.Add(1)
	}
	for ctx.Err() == nil && more() {
		records, keys := make([]kgo.Record, l.step), make([]byte, l.step*keyBytes)
		first := l.sent[producer]
		l.sent[producer] += uint32(l.step)
		for i := range records {
			number, key := first+uint32(i), keys[i*keyBytes:][:keyBytes]
			id := uint64(producer)<<32 | uint64(number)
			binary.BigEndian.PutUint64(key, id)
			records[i] = kgo.Record{
				Topic: l.topic, Partition: int32(number % uint32(l.partitions)), Key: key, Value: l.valueOf(producer, number),
			}
			l.watch.sending(id, l.watch.due())
			client.Produce(ctx, &records[i], answered)
		}
	}
	if err := client.Flush(ctx); ctx.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}

// consume verifies its share of the partitions from where the last consumer stopped, until ctx ends or a record is
// wrong.
func (l *load) consume(ctx context.Context, c *cluster.Cluster, consumer int32) error {
	share := map[int32]kgo.Offset{}
	for partition := consumer; int(partition) < l.partitions; partition += loadConsumers {
		var read int64
		for _, count := range l.next[partition] {
			read += int64(count)
		}
		share[partition] = kgo.NewOffset().At(read)
	}
	options := []kgo.Opt{
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{l.topic: share}),
		kgo.MetadataMinAge(retryBackoff), kgo.FetchMaxWait(500 * time.Millisecond),
	}
	return poll(ctx, c, options, func(fetches kgo.Fetches) error {
		for record := range fetches.RecordsAll() {
			if err := l.verify(record); err != nil {
				return fmt.Errorf("offset %d of partition %d: %w", record.Offset, record.Partition, err)
			}
		}
		l.consumed.Add(int64(fetches.NumRecords()))
		return nil
	})
}

// poll passes what a new consumer fetches to take, until ctx ends or either fails.
func poll(ctx context.Context, c *cluster.Cluster, options []kgo.Opt, take func(kgo.Fetches) error) error {
	client, err := c.Client(options...)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("consuming: %w", err)
		}
		if err := take(fetches); err != nil {
			return err
		}
	}
}

func (l *load) verify(record *kgo.Record) error {
	if len(record.Key) != keyBytes || binary.BigEndian.Uint32(record.Key) >= loadProducers {
		return fmt.Errorf("the key %x was never sent", record.Key)
	}
	id := binary.BigEndian.Uint64(record.Key)
	producer, number := uint32(id>>32), uint32(id)
	next := &l.next[record.Partition][producer]
	if want := *next*uint32(l.partitions) + uint32(record.Partition); number != want {
		return fmt.Errorf("record %d of producer %d stands where %d should", number, producer, want)
	}
	if !bytes.Equal(record.Value, l.valueOf(producer, number)) {
		return fmt.Errorf("record %d of producer %d has another value", number, producer)
	}
	l.watch.received(id)
	*next++
	return nil
}
