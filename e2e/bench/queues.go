package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"tercet/e2e/cluster"
)

// queueRatioTarget is how many times RabbitMQ's rate Tercet must reach.
const queueRatioTarget = 2

// queueSeries is the runs of one broker on one size of cluster.
type queueSeries struct {
	name string

	perSecond, cpuMicros, clientMicros, peakMiB samples
}

func (b *bench) queues(ctx context.Context) error {
	brokers, err := b.queueBrokers(ctx)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, size := range b.sizes {
		log.Printf("a quorum queue on %d node(s)", size)
		all := make([]queueSeries, len(brokers))
		for run := range b.runs * len(brokers) {
			broker, series := brokers[run%len(brokers)], &all[run%len(brokers)]
			series.name = broker.name
			if err := broker.with(ctx, size, func(c *cluster.Cluster) error { return b.runQueue(ctx, c, series) }); err != nil {
				return fmt.Errorf("%s: %w", broker.name, err)
			}
		}
		for i, s := range all {
			var ratio, target, verdict string
			if i == 0 && b.withRabbitMQ {
				times := s.perSecond.median() / all[1].perSecond.median()
				ratio, target = fmt.Sprintf("%.2f", times), fmt.Sprint(">= ", queueRatioTarget)
				verdict = b.judge(times >= queueRatioTarget, fmt.Sprintf("a quorum queue's rate on %d node(s)", size))
			}
			rows = append(rows, []string{
				fmt.Sprint(size), s.name, s.perSecond.String(), fmt.Sprintf("%.1f", s.cpuMicros.median()),
				fmt.Sprintf("%.1f", s.clientMicros.median()), fmt.Sprintf("%.0f", slices.Max(s.peakMiB)),
				ratio, target, verdict,
			})
		}
	}
	printTable("A quorum queue", []string{
		"Nodes", "Broker", "Messages/s", "Broker CPU per message, µs", "Client CPU per message, µs", "Peak RSS, MiB",
		"Ratio to RabbitMQ", "Target", "Verdict",
	}, rows)
	return nil
}

// runQueue warms a new cluster up with one run, and adds the next to the series.
func (b *bench) runQueue(ctx context.Context, c *cluster.Cluster, series *queueSeries) error {
	l, err := newQueueLoad(ctx, c)
	if err != nil {
		return err
	}
	clients := spread(c, queueClients)
	return l.withClients(ctx, clients, clients, func(run flow) error {
		warmup := queueSeries{name: series.name + ", warming up"}
		for _, into := range []*queueSeries{&warmup, series} {
			if err := prepareDisk(b.dir, runBytes); err != nil {
				return err
			}
			inTime, inSpace := during(b.duration), times(runBytes/valueBytes/len(c.Nodes))
			err := into.measure(c, l, func() error { return run(func() bool { return inTime() && inSpace() }) })
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *queueSeries) measure(c *cluster.Cluster, l *queueLoad, run func() error) error {
	before, beforeErr := readUsage(c)
	earlier, start := l.delivered.Load(), time.Now()
	err := run()
	elapsed, count := time.Since(start), float64(l.delivered.Load()-earlier)
	after, afterErr := readUsage(c)
	if err := errors.Join(beforeErr, err, afterErr); err != nil {
		return err
	}
	if count == 0 {
		return errors.New("-duration is too short for one message")
	}
	log.Printf("%s: %.0f messages/s for %v", s.name, count/elapsed.Seconds(), elapsed.Round(time.Millisecond))
	s.perSecond = append(s.perSecond, count/elapsed.Seconds())
	s.cpuMicros = append(s.cpuMicros, (after.cpuSeconds-before.cpuSeconds)*1e6/count)
	s.clientMicros = append(s.clientMicros, (after.clientSeconds-before.clientSeconds)*1e6/count)
	s.peakMiB = append(s.peakMiB, after.peakRSS/mib)
	return nil
}
