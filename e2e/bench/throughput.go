package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"path/filepath"
	"slices"
	"time"

	"tercet/e2e/cluster"
)

// diskShare is the part of the disk's synced write rate that is enough, even where Kafka reaches more.
const diskShare = 0.8

// kafkaWarmup is how long, by cluster size, Kafka's code takes to settle on two cores.
var kafkaWarmup = map[int]time.Duration{1: 2 * time.Minute, 3: 5 * time.Minute}

// series is the runs of one broker and setting.
type series struct {
	name    string
	configs map[string]*string // of the topic

	mibPerSecond, cpuMicros, peakMiB samples
}

func (s *series) add(r result) {
	rate := float64(r.records) * valueBytes / mib / r.elapsed.Seconds()
	log.Printf("%s: %.0f MiB/s for %v", s.name, rate, r.elapsed.Round(time.Millisecond))
	s.mibPerSecond = append(s.mibPerSecond, rate)
	s.cpuMicros = append(s.cpuMicros, r.cpuSeconds*1e6/float64(r.records))
	s.peakMiB = append(s.peakMiB, r.peakRSS/mib)
}

func (s *series) row() []string {
	return []string{
		s.name, s.mibPerSecond.String(), fmt.Sprintf("%.0f", s.mibPerSecond.median()*mib/valueBytes),
		fmt.Sprintf("%.2f", s.cpuMicros.median()), fmt.Sprintf("%.0f", slices.Max(s.peakMiB)),
	}
}

func (b *bench) throughput(ctx context.Context) error {
	for _, size := range b.sizes {
		log.Printf("throughput on %d node(s)", size)
		if err := b.compare(ctx, size); err != nil {
			return err
		}
	}
	return nil
}

// compare measures each broker in turn on a cluster of one size. Only one of them runs at any time.
func (b *bench) compare(ctx context.Context, size int) error {
	title := fmt.Sprintf("Throughput on %d node(s)", size)
	header := []string{"Broker", "MiB/s", "Records/s", "Broker CPU per record, µs", "Peak RSS, MiB"}
	tercet := &series{name: "Tercet"}
	if err := b.measureTercet(ctx, size, tercet); err != nil {
		return err
	}
	if !b.withKafka {
		printTable(title, header, [][]string{tercet.row()})
		return nil
	}
	var disk samples
	for range b.runs {
		rate, err := diskRate(b.dir)
		if err != nil {
			return err
		}
		disk = append(disk, rate/float64(size))
	}
	kafka := "Kafka " + cluster.KafkaVersion
	synced := &series{name: kafka + ", flush.messages=1"}
	synced.configs = map[string]*string{"flush.messages": new("1")}
	unsynced := &series{name: kafka + ", default (no fsync)"}
	if err := b.measureKafka(ctx, size, synced, unsynced); err != nil {
		return err
	}
	printTable(title, header, [][]string{
		tercet.row(), synced.row(), unsynced.row(),
		{"The disk's synced writes, per replica", disk.String(), "", "", ""},
	})
	target := min(synced.mibPerSecond.median(), diskShare*disk.median())
	verdict := b.judge(tercet.mibPerSecond.median() >= target, fmt.Sprintf("throughput on %d node(s)", size))
	fmt.Printf("Target: %.0f MiB/s, %s.\n\n", target, verdict)
	return nil
}

// measureTercet gives each run a new cluster, so that no run pays for cleaning up after the last.
func (b *bench) measureTercet(ctx context.Context, size int, into *series) error {
	for range b.runs {
		err := b.withCluster(ctx, b.tercet, size, func(c *cluster.Cluster) error {
			if err := c.Start(ctx); err != nil {
				return err
			}
			r, err := b.runOnNewTopic(ctx, c, "load", nil)
			if err == nil {
				into.add(r)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// measureKafka warms one cluster up and then measures it, alternating between the settings in both phases.
func (b *bench) measureKafka(ctx context.Context, size int, settings ...*series) error {
	kafka, err := cluster.InstallKafka(ctx, b.cache)
	if err != nil {
		return err
	}
	return b.withCluster(ctx, kafka, size, func(c *cluster.Cluster) error {
		if err := c.Start(ctx); err != nil {
			return err
		}
		warmup := cmp.Or(b.warmup, kafkaWarmup[size])
		log.Printf("warming Kafka up for %v", warmup)
		warm := time.Now().Add(warmup)
		for run, measured := 0, 0; measured < b.runs*len(settings); run++ {
			s, topic, counts := settings[run%len(settings)], fmt.Sprint("load", run), time.Now().After(warm)
			r, err := b.runOnNewTopic(ctx, c, topic, s.configs)
			if err != nil {
				return err
			}
			if counts {
				s.add(r)
				measured++
			}
			if err := deleteKafkaTopic(ctx, c, topic); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *bench) runOnNewTopic(
	ctx context.Context, c *cluster.Cluster, topic string, configs map[string]*string,
) (result, error) {
	if err := c.CreateTopic(ctx, topic, loadPartitions, configs); err != nil {
		return result{}, err
	}
	if err := prepareDisk(b.dir, runBytes); err != nil {
		return result{}, err
	}
	return runLoad(ctx, c, topic, b.duration, runBytes/len(c.Nodes))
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
