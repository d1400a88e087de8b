package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"tercet/e2e/cluster"
)

const (
	// A transaction writes one record to each of so many partitions.
	transactionRecords    = 2
	transactionValueBytes = 100
	// kafkaTransactionLog is where Kafka's coordinators keep their decisions.
	kafkaTransactionLog = "__transaction_state"
)

// transactorCounts are how many producers commit at once, each waiting for its own commit.
var transactorCounts = []int{1, 16}

// commits is the runs of one broker and setting, with one number of producers.
type commits struct{ perSecond, medianMs, tailMs, cpuMicros samples }

func (b *bench) transactions(ctx context.Context) error {
	for _, size := range b.sizes {
		log.Printf("transactions on %s", counted(size, "node"))
		names := []string{"Tercet"}
		results, err := b.measureCommits(ctx, b.tercet, size, 0, "")
		if err != nil {
			return err
		}
		if b.withKafka {
			kafka, err := cluster.InstallKafka(ctx, b.cache)
			if err != nil {
				return err
			}
			ofKafka, err := b.measureCommits(ctx, kafka, size, cmp.Or(b.warmup, jvmWarmup[size]), "1", neverFlush)
			if err != nil {
				return err
			}
			name := "Kafka " + cluster.KafkaVersion
			names, results = append(names, name+", flush.messages=1", name+", default (no fsync)"), append(results, ofKafka...)
		}
		var rows [][]string
		for i, producers := range transactorCounts {
			for j, name := range names {
				c, verdict := results[j][i], ""
				if j == 0 && b.withKafka {
					verdict = b.judge(c.perSecond.median() >= results[1][i].perSecond.median(),
						fmt.Sprintf("transactions of %s on %s", counted(producers, "producer"), counted(size, "node")))
				}
				rows = append(rows, []string{
					fmt.Sprint(producers), name, c.perSecond.String(), fmt.Sprintf("%.1f", c.medianMs.median()),
					fmt.Sprintf("%.1f", c.tailMs.median()), fmt.Sprintf("%.0f", c.cpuMicros.median()), verdict,
				})
			}
		}
		printTable("Small transactions on "+counted(size, "node"), []string{
			"Producers", "Broker", "Commits/s", "Median, ms", "p99, ms", "Broker CPU per commit, µs", "Verdict",
		}, rows)
	}
	return nil
}

// measureCommits returns results by value of flush.messages, where "" sets none, and then by number of producers.
// It takes all of those in turn, through the warm-up and the runs.
func (b *bench) measureCommits(
	ctx context.Context, broker cluster.Broker, size int, warmup time.Duration, flushes ...string,
) (results [][]commits, err error) {
	for range flushes {
		results = append(results, make([]commits, len(transactorCounts)))
	}
	return results, b.withCluster(ctx, broker, size, func(c *cluster.Cluster) error {
		if err := c.Start(ctx); err != nil {
			return err
		}
		warm := time.Now().Add(warmup)
		for round, measured := 0, 0; measured < b.runs; round++ {
			counts := !time.Now().Before(warm)
			for i, flush := range flushes {
				for j, producers := range transactorCounts {
					into := &results[i][j]
					if !counts {
						into = new(commits)
					}
					if err := b.runCommits(ctx, c, fmt.Sprint("commits-", round, "-", i, "-", j), producers, flush, into); err != nil {
						return err
					}
				}
			}
			if counts {
				measured++
			}
		}
		return nil
	})
}

func (b *bench) runCommits(
	parent context.Context, c *cluster.Cluster, topic string, producers int, flush string, into *commits,
) error {
	ctx, cancel := context.WithTimeout(parent, b.duration+2*cluster.Patience)
	defer cancel()
	var configs map[string]*string
	if flush != "" {
		configs = map[string]*string{"flush.messages": &flush}
	}
	if err := c.CreateTopic(ctx, topic, loadPartitions, configs); err != nil {
		return err
	}
	committers := make([]*committer, producers)
	for i := range committers {
		client, err := c.Client(kgo.TransactionalID(fmt.Sprint(topic, "-", i)), kgo.DefaultProduceTopic(topic),
			kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()),
			kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(retryBackoff))
		if err != nil {
			return err
		}
		defer client.Close()
		committers[i] = &committer{client: client, id: uint32(i)}
	}
	// One untimed transaction each gets the producer ids, and has Kafka create its log of transactions.
	if _, err := commitFor(ctx, committers, 0); err != nil {
		return err
	}
	if flush != "" {
		if err := c.SetConfig(ctx, kafkaTransactionLog, "flush.messages", flush); err != nil {
			return err
		}
	}
	before, err := readUsage(c)
	if err != nil {
		return err
	}
	start := time.Now()
	latencies, err := commitFor(ctx, committers, b.duration)
	if err != nil {
		return err
	}
	count := float64(len(latencies))
	rate := count / time.Since(start).Seconds()
	after, err := readUsage(c)
	if err != nil {
		return err
	}
	log.Printf("%s, %d producer(s): %.0f commits/s", topic, producers, rate)
	into.perSecond = append(into.perSecond, rate)
	into.medianMs = append(into.medianMs, latencies.median())
	into.tailMs = append(into.tailMs, latencies.percentile(99))
	into.cpuMicros = append(into.cpuMicros, (after.cpuSeconds-before.cpuSeconds)*1e6/count)
	if err := verifyCommits(ctx, c, topic, committers); err != nil {
		return err
	}
	return c.DeleteTopic(ctx, topic)
}

// committer is one transactional producer.
type committer struct {
	client        *kgo.Client
	id, committed uint32
}

// commitFor has each producer commit at least once, and returns how long every transaction took.
func commitFor(ctx context.Context, committers []*committer, duration time.Duration) (samples, error) {
	deadline, latencies := time.Now().Add(duration), make([]samples, len(committers))
	var group errgroup.Group
	for i, c := range committers {
		group.Go(func() error {
			for len(latencies[i]) == 0 || time.Now().Before(deadline) {
				start := time.Now()
				if err := c.commit(ctx); err != nil {
					return fmt.Errorf("transaction %d of producer %d: %w", c.committed, c.id, err)
				}
				latencies[i] = append(latencies[i], milliseconds(time.Since(start)))
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.Concat(latencies...), err
}

// commit keys its records by producer and transaction. Each transaction moves on by one partition.
func (c *committer) commit(ctx context.Context) error {
	if err := c.client.BeginTransaction(); err != nil {
		return err
	}
	var records []*kgo.Record
	for i := range uint32(transactionRecords) {
		records = append(records, &kgo.Record{
			Partition: int32((c.id + c.committed + i) % loadPartitions),
			Key:       binary.BigEndian.AppendUint64(nil, uint64(c.id)<<32|uint64(c.committed)),
			Value:     noise[:transactionValueBytes],
		})
	}
	if err := c.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	c.committed++
	return c.client.EndTransaction(ctx, kgo.TryCommit)
}

// verifyCommits requires a read_committed consumer to get all the records of every transaction.
func verifyCommits(ctx context.Context, c *cluster.Cluster, topic string, committers []*committer) error {
	missing := map[uint64]int{}
	for _, committer := range committers {
		for transaction := range committer.committed {
			missing[uint64(committer.id)<<32|uint64(transaction)] = transactionRecords
		}
	}
	client, err := c.Client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(100*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	for len(missing) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("%d transactions are not whole: %w", len(missing), err)
		}
		for record := range fetches.RecordsAll() {
			key := binary.BigEndian.Uint64(record.Key)
			switch missing[key]--; {
			case missing[key] < 0:
				return fmt.Errorf("transaction %x has a record too many", key)
			case missing[key] == 0:
				delete(missing, key)
			}
		}
	}
	return nil
}
