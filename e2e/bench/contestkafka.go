package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"tercet/e2e/cluster"
)

// neverFlush is Kafka's default for flush.messages.
const neverFlush = "9223372036854775807"

func (b *bench) kafkaContest(size int) contest {
	c := contest{protocol: "Kafka", size: size, drive: new(kafkaDriver).drive, duration: b.duration}
	if b.withKafka {
		c.withPeers = b.withKafkaPeer
	}
	usual := workload{key: "rate", name: "1 KiB", valueBytes: valueBytes, partitions: loadPartitions}
	if size > 1 {
		usual.synced, usual.defaults = speedGoal(2, 2.5), speedGoal(1, 1.5)
		c.workloads = []workload{usual, pacedWorkload(loadPartitions, latencyGoal(0))}
		return c
	}
	usual.synced, usual.defaults = speedGoal(1.5, 2), speedGoal(1.2, 1.3)
	small, wide := usual, usual
	small.key, small.name, small.valueBytes, small.defaults = "small", "100 bytes", 100, speedGoal(1, 1)
	wide.key, wide.name, wide.partitions, wide.defaults = "partitions", "1,000 partitions", 1000, speedGoal(1, 1)
	wide.keepsTopic = true
	c.workloads = []workload{usual, pacedWorkload(loadPartitions, latencyGoal(1)), small, wide}
	return c
}

// withKafkaPeer has one cluster for both columns, since syncing is a topic's setting. Three nodes would elect
// anew after a pause, and use little CPU when idle.
func (b *bench) withKafkaPeer(ctx context.Context, size int, use func([]*peer) error) error {
	kafka, err := cluster.InstallKafka(ctx, b.cache)
	if err != nil {
		return err
	}
	kafka.Pauses = size == 1
	return b.withCluster(ctx, kafka, size, func(c *cluster.Cluster) error {
		if err := c.Start(ctx); err != nil {
			return err
		}
		name := "Kafka " + cluster.KafkaVersion
		return use([]*peer{{
			server: server{brokers: c}, syncedName: name + ", flush.messages=1", defaultsName: name + ", default (no fsync)",
			floor: jvmWarmup[size], pauses: kafka.Pauses,
		}})
	})
}

// A kafkaDriver remembers the load whose topic a peer keeps.
type kafkaDriver struct{ kept *load }

func (d *kafkaDriver) drive(ctx context.Context, at venue, w workload, watch *stopwatch, use func(session) error) error {
	l, keeps := d.kept, at.isPeer && w.keepsTopic
	if l == nil || !keeps {
		l = newShapedLoad(newName("load"), w.partitions, w.valueBytes)
		if err := at.brokers.CreateTopic(ctx, l.topic, l.partitions, nil); err != nil {
			return err
		}
	}
	if l.watch = watch; w.paced {
		l.step = 1
	}
	if at.isPeer {
		flush := "1"
		if at.defaults {
			flush = neverFlush
		}
		if err := at.brokers.SetConfig(ctx, l.topic, "flush.messages", flush); err != nil {
			return err
		}
	}
	err := l.withClients(ctx, at.brokers, !at.answersOnly, func(run flow) error {
		return use(session{flow: run, step: l.step})
	})
	switch {
	case keeps && err == nil:
		d.kept = l
	case keeps:
		d.kept = nil // its counts are no longer those of its topic
	case at.isPeer && err == nil:
		return deleteKafkaTopic(ctx, at.brokers, l.topic)
	}
	return err
}

// deleteKafkaTopic waits for the files to go too, so that removing them does not slow the next run.
func deleteKafkaTopic(ctx context.Context, c *cluster.Cluster, topic string) error {
	if err := c.DeleteTopic(ctx, topic); err != nil {
		return err
	}
	return cluster.Retry(ctx, 50*time.Millisecond, func(context.Context) error {
		for _, node := range c.Nodes {
			left, err := filepath.Glob(filepath.Join(node.DataDir(), topic+"-*"))
			if err != nil {
				return err
			}
			if len(left) > 0 {
				return fmt.Errorf("the deleted topic still has %s", left[0])
			}
		}
		return nil
	})
}
