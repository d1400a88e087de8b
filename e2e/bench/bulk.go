package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"tercet/e2e/cluster"
)

// newLoad creates a topic whose writing and reading are separate steps.
func newLoad(ctx context.Context, c *cluster.Cluster, topic, config string, value int) (*load, error) {
	configs := map[string]*string{config: new(fmt.Sprint(value))}
	return newShapedLoad(topic, loadPartitions, valueBytes), c.CreateTopic(ctx, topic, loadPartitions, configs)
}

// watch ends the context if a count stands still for too long.
func watch(parent context.Context, count *atomic.Int64) (context.Context, context.CancelCauseFunc) {
	ctx, stop := context.WithCancelCause(parent)
	go func() {
		for last := count.Load(); sleep(ctx, cluster.Patience) == nil; last = count.Load() {
			if count.Load() == last {
				stop(fmt.Errorf("the load is stuck after %d records", last))
			}
		}
	}()
	return ctx, stop
}

// write produces until either limit is reached, and returns the bytes of values a second.
func (l *load) write(parent context.Context, c *cluster.Cluster, duration time.Duration, maxBytes int) (float64, error) {
	ctx, stop := watch(parent, &l.acked)
	defer stop(nil)
	start, before := time.Now(), l.acked.Load()
	var group errgroup.Group
	for i := range uint32(loadProducers) {
		group.Go(func() error {
			client, err := newProducer(c)
			if err != nil {
				return err
			}
			defer client.Close()
			inTime, inSpace := during(duration), times(maxBytes/stepBytes/loadProducers)
			return l.produce(ctx, client, i, func() bool {
				return inTime() && inSpace() && (l.pace == nil || l.pace(l.sent[i]/stepRecords))
			})
		})
	}
	err := group.Wait()
	return float64(l.acked.Load()-before) * valueBytes / time.Since(start).Seconds(), err
}

// fill produces that many bytes, as fast as the cluster takes them.
func (l *load) fill(ctx context.Context, c *cluster.Cluster, bytes int) (float64, error) {
	return l.write(ctx, c, 24*time.Hour, bytes)
}

// writeBeside produces at a rate, in bytes a second, for as long as work runs. A producer that falls behind
// makes up for it.
func (l *load) writeBeside(ctx context.Context, c *cluster.Cluster, rate float64, work func() error) error {
	var done atomic.Bool
	start := time.Now()
	l.pace = func(step uint32) bool {
		due := time.Duration(float64(step) * stepBytes * loadProducers / rate * float64(time.Second))
		if early := due - time.Since(start); early > time.Millisecond {
			_ = sleep(ctx, early) // the producer looks at ctx itself
		}
		return step == 0 || !done.Load()
	}
	var writer errgroup.Group
	writer.Go(func() error { _, err := l.fill(ctx, c, math.MaxInt); return err })
	err := work()
	done.Store(true)
	return errors.Join(err, writer.Wait())
}

// readBack verifies every acknowledged record.
func (l *load) readBack(parent context.Context, c *cluster.Cluster) error {
	ctx, stop := watch(parent, &l.consumed)
	var consumers errgroup.Group
	defer func() { stop(nil); _ = consumers.Wait() }()
	for i := range int32(loadConsumers) {
		consumers.Go(func() error { stop(l.consume(ctx, c, i)); return nil })
	}
	for l.consumed.Load() < l.acked.Load() {
		if sleep(ctx, 10*time.Millisecond) != nil {
			return fmt.Errorf("reading %s back: %w", l.topic, context.Cause(ctx))
		}
	}
	return nil
}

var verdictHeader = []string{"Measure", "Result", "Target", "Verdict"}

// judged is a row with a target, and noted one without.
func (b *bench) judged(what string, result float64, target string, met bool) []string {
	return []string{what, fmt.Sprintf("%.0f", result), target, b.judge(met, what)}
}

func noted(what string, result float64) []string {
	return []string{what, fmt.Sprintf("%.0f", result), "", ""}
}

func (b *bench) memoryFlags() []string { return []string{"--memory", fmt.Sprint(b.memoryMiB, "MiB")} }

// judgedMemory holds a number of bytes to [bench.memoryFlags].
func (b *bench) judgedMemory(what string, bytes float64) []string {
	return b.judged(what+", MiB", bytes/mib, fmt.Sprint("< ", b.memoryMiB), bytes < float64(b.memoryMiB)*mib)
}
