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
	// A producer sends in rounds, of one record to each partition.
	roundBytes = loadPartitions * valueBytes
)

// A record's key is its producer and round, as two big-endian uint32s. Its value is a window on noise that
// they and the partition choose, so a consumer can check every byte and a producer need build nothing.
var noise = randomBytes(mib + valueBytes)

func valueOf(producer, round uint32, partition int32) []byte {
	start := (round*loadPartitions*loadProducers + producer*loadPartitions + uint32(partition)) * 1031 % mib
	return noise[start : start+valueBytes]
}

// result is one run of the load.
type result struct {
	records    int64
	elapsed    time.Duration
	cpuSeconds float64
	peakRSS    float64
}

// load is producers and consumers at work on one new topic.
type load struct {
	topic string
	// rounds counts what each producer has had acknowledged.
	rounds [loadProducers]uint32
	// next is the round that each partition must hold next from each producer. A row belongs to its consumer.
	next     [loadPartitions][loadProducers]uint32
	consumed atomic.Int64
	// acked counts records as they are acknowledged.
	acked atomic.Int64
	// pace, if set, is called before each round with the producer's count of them. False ends the producer.
	pace func(round uint32) bool
}

// runLoad produces until either limit is reached. Its clock stops when every record has been both
// acknowledged and verified by a consumer.
func runLoad(
	parent context.Context, c *cluster.Cluster, topic string, duration time.Duration, maxBytes int,
) (result, error) {
	ctx, stop := context.WithCancelCause(parent)
	l := &load{topic: topic}
	var consumers errgroup.Group
	defer func() { stop(nil); _ = consumers.Wait() }()
	watchdog := time.AfterFunc(duration+cluster.Patience, func() {
		stop(fmt.Errorf("the load is stuck after %d records", l.consumed.Load()))
	})
	defer watchdog.Stop()
	for i := range int32(loadConsumers) {
		consumers.Go(func() error { stop(l.consume(ctx, c, i)); return nil })
	}
	var producers [loadProducers]*kgo.Client
	for i := range producers {
		client, err := newProducer(c)
		if err != nil {
			return result{}, err
		}
		defer client.Close()
		producers[i] = client
	}

	// One untimed round opens the connections and gets the producer ids.
	primed, err := l.flow(ctx, producers, duration, 1)
	if err != nil {
		return result{}, err
	}
	before, err := readUsage(c)
	if err != nil {
		return result{}, err
	}
	start := time.Now()
	total, err := l.flow(ctx, producers, duration, maxBytes/roundBytes/loadProducers)
	if err != nil {
		return result{}, err
	}
	elapsed := time.Since(start)
	after, err := readUsage(c)
	return result{total - primed, elapsed, after.cpuSeconds - before.cpuSeconds, after.peakRSS}, err
}

func newProducer(c *cluster.Cluster) (*kgo.Client, error) {
	return c.Client(kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(retryBackoff))
}

// flow has each producer send more rounds, waits for the consumers, and returns the topic's record count.
func (l *load) flow(
	ctx context.Context, producers [loadProducers]*kgo.Client, duration time.Duration, maxRounds int,
) (total int64, err error) {
	deadline := time.Now().Add(duration)
	var group errgroup.Group
	for i, client := range producers {
		group.Go(func() error { return l.produce(ctx, client, uint32(i), deadline, maxRounds) })
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	for _, rounds := range l.rounds {
		total += int64(rounds) * loadPartitions
	}
	for l.consumed.Load() < total {
		if sleep(ctx, time.Millisecond) != nil {
			return 0, context.Cause(ctx)
		}
	}
	return total, nil
}

func (l *load) produce(
	parent context.Context, client *kgo.Client, producer uint32, deadline time.Time, maxRounds int,
) error {
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	answered := func(_ *kgo.Record, err error) {
		if err != nil {
			fail(fmt.Errorf("producing: %w", err))
			return
		}
		l.acked.Add(1)
	}
	for range maxRounds {
		round := l.rounds[producer]
		if l.pace != nil && !l.pace(round) {
			break
		}
		key := binary.BigEndian.AppendUint64(nil, uint64(producer)<<32|uint64(round))
		records := make([]kgo.Record, loadPartitions)
		for i := range int32(loadPartitions) {
			value := valueOf(producer, round, i)
			records[i] = kgo.Record{Topic: l.topic, Partition: i, Key: key, Value: value}
			client.Produce(ctx, &records[i], answered)
		}
		l.rounds[producer]++
		if ctx.Err() != nil || time.Now().After(deadline) {
			break
		}
	}
	if err := client.Flush(ctx); ctx.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}

// consume verifies its share of the partitions until ctx ends or a record is wrong.
func (l *load) consume(ctx context.Context, c *cluster.Cluster, consumer int32) error {
	share := map[int32]kgo.Offset{}
	for partition := consumer; partition < loadPartitions; partition += loadConsumers {
		share[partition] = kgo.NewOffset().At(0)
	}
	client, err := c.Client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{l.topic: share}),
		kgo.MetadataMinAge(retryBackoff), kgo.FetchMaxWait(500*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("consuming: %w", err)
		}
		for record := range fetches.RecordsAll() {
			if err := l.verify(record); err != nil {
				return fmt.Errorf("offset %d of partition %d: %w", record.Offset, record.Partition, err)
			}
		}
		l.consumed.Add(int64(fetches.NumRecords()))
	}
}

func (l *load) verify(record *kgo.Record) error {
	if len(record.Key) != keyBytes || binary.BigEndian.Uint32(record.Key) >= loadProducers {
		return fmt.Errorf("the key %x was never sent", record.Key)
	}
	producer, round := binary.BigEndian.Uint32(record.Key), binary.BigEndian.Uint32(record.Key[4:])
	next := &l.next[record.Partition][producer]
	if round != *next {
		return fmt.Errorf("record %d of producer %d stands where %d should", round, producer, *next)
	}
	if !bytes.Equal(record.Value, valueOf(producer, round, record.Partition)) {
		return fmt.Errorf("record %d of producer %d has another value", round, producer)
	}
	*next++
	return nil
}
