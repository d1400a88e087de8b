package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"golang.org/x/sync/errgroup"

	"tercet/e2e/cluster"
)

const (
	// The topic is limited to a twentieth of what passes through it, and the directory to a fifth.
	retainedDivisor, directoryDivisor = 20, 5
	smallTopicRate                    = 256 << 10
	// settleTime is how long the cleaner has after the last write.
	settleTime = 30 * time.Second

	largeReadyTargetMs = 3000

	rebuildLimit = 5 * time.Minute
	// liveRetainedBytes bounds the topic that is written during a rebuild.
	liveRetainedBytes = 1000 * mb
	// keptUpShare is how much of the asked rate counts as keeping up.
	keptUpShare = 0.9
)

// withStore starts a cluster, if the disk has room for all that it might keep.
func (b *bench) withStore(
	ctx context.Context, size, bytes int, flags []string, use func(*cluster.Cluster) error,
) error {
	if err := prepareDisk(b.dir, int64(size*bytes)*11/10); err != nil {
		return err
	}
	return b.withCluster(ctx, cluster.Tercet{Binary: b.tercet.Binary, Flags: flags}, size, func(c *cluster.Cluster) error {
		if err := c.Start(ctx); err != nil {
			return err
		}
		return use(c)
	})
}

func (b *bench) retention(ctx context.Context) error {
	total := b.retentionMB * mb
	limit, target := total/retainedDivisor, int64(total/directoryDivisor)
	log.Printf("%d MB through a topic limited to %d MB", total/mb, limit/mb)
	return b.withStore(ctx, 1, total, nil, func(c *cluster.Cluster) error {
		large, largeErr := newLoad(ctx, c, "limited", "retention.bytes", limit/loadPartitions)
		small, smallErr := newLoad(ctx, c, "kept", "retention.ms", -1)
		if err := errors.Join(largeErr, smallErr); err != nil {
			return err
		}
		node := c.Nodes[0]
		sampling, stop := context.WithCancel(ctx)
		defer stop()
		var peak int64
		var sampler errgroup.Group
		sampler.Go(func() (err error) { peak, err = peakDiskBytes(sampling, node); return err })

		var rate float64
		err := small.writeBeside(ctx, c, smallTopicRate, func() (err error) {
			rate, err = large.fill(ctx, c, total)
			return err
		})
		stop()
		if err := errors.Join(err, sampler.Wait()); err != nil {
			return err
		}
		ended := time.Now()
		used, err := node.DiskBytes()
		for peak = max(peak, used); err == nil && used >= target && time.Since(ended) < settleTime; {
			if err = sleep(ctx, 100*time.Millisecond); err == nil {
				used, err = node.DiskBytes()
			}
		}
		settled := time.Since(ended)
		if err != nil {
			return err
		}
		if err := small.readBack(ctx, c); err != nil {
			log.Print(err)
		}
		read, acked := small.consumed.Load(), small.acked.Load()
		printTable(fmt.Sprintf("Retention: %d MB through %d MB", total/mb, limit/mb), verdictHeader, [][]string{
			noted("Write rate, MiB/s", rate/mib),
			noted("Data directory at its peak, MB", float64(peak)/mb),
			b.judged("Data directory afterwards, MB", float64(used)/mb, fmt.Sprint("< ", target/mb), used < target),
			noted("Wait for that after the last write, ms", milliseconds(settled)),
			b.judged("Records of the small topic read back", float64(read), fmt.Sprint("all ", acked), read == acked),
		})
		return ctx.Err()
	})
}

// peakDiskBytes samples a node's directory until ctx ends.
func peakDiskBytes(ctx context.Context, node *cluster.Node) (peak int64, err error) {
	for err == nil && sleep(ctx, 100*time.Millisecond) == nil {
		var used int64
		used, err = node.DiskBytes()
		peak = max(peak, used)
	}
	return peak, err
}

func (b *bench) large(ctx context.Context) error {
	var rows [][]string
	for _, storedMB := range []int{b.largeMB / 10, b.largeMB} {
		log.Printf("a store of %d MB", storedMB)
		err := b.withStore(ctx, 1, storedMB*mb, b.memoryFlags(), func(c *cluster.Cluster) error {
			measured, err := b.measureStore(ctx, c, storedMB)
			rows = append(rows, measured...)
			return err
		})
		if err != nil {
			return err
		}
	}
	printTable("A large store", verdictHeader, rows)
	return nil
}

// measureStore restarts only once: later restarts would have less of the log to replay.
func (b *bench) measureStore(ctx context.Context, c *cluster.Cluster, storedMB int) (rows [][]string, err error) {
	l, err := newLoad(ctx, c, "stored", "retention.ms", -1)
	if err != nil {
		return nil, err
	}
	var ready samples
	for _, step := range []struct {
		name string
		run  func() error
	}{
		{"writing", func() error { _, err := l.fill(ctx, c, storedMB*mb); return err }},
		{"restarting", func() error { c.Kill(); return timeStart(ctx, c, &ready) }},
		{"reading it all", func() error { return l.readBack(ctx, c) }},
	} {
		if err := step.run(); err != nil {
			return nil, fmt.Errorf("%s: %w", step.name, err)
		}
		used, err := readUsage(c)
		if err != nil {
			return nil, err
		}
		rows = append(rows, b.judgedMemory(fmt.Sprintf("%d MB: peak RSS while %s", storedMB, step.name), used.peakRSS))
	}
	return append(rows, b.judged(fmt.Sprintf("%d MB: ready after kill -9, ms", storedMB),
		ready[0], fmt.Sprint("< ", largeReadyTargetMs), ready[0] < largeReadyTargetMs)), nil
}

func (b *bench) rebuild(ctx context.Context) error {
	total := b.rebuildMB * mb
	retained := min(total/3, liveRetainedBytes)
	log.Printf("rebuilding a node that held %d MB", b.rebuildMB)
	return b.withStore(ctx, 3, total+2*retained, nil, func(c *cluster.Cluster) error {
		stored, storedErr := newLoad(ctx, c, "stored", "retention.ms", -1)
		live, liveErr := newLoad(ctx, c, "live", "retention.bytes", retained/loadPartitions)
		if err := errors.Join(storedErr, liveErr); err != nil {
			return err
		}
		first, firstErr := stored.write(ctx, c, b.duration, total/2)
		rest, restErr := stored.fill(ctx, c, total-int(stored.acked.Load())*valueBytes)
		if err := errors.Join(firstErr, restErr, c.AwaitWhole(ctx)); err != nil {
			return err
		}
		peak, victim := max(first, rest), c.Nodes[2]
		victim.Kill()
		if _, err := cluster.Wipe.Apply(victim, nil); err != nil {
			return err
		}
		var took time.Duration
		var achieved float64
		err := live.writeBeside(ctx, c, peak/2, func() (err error) {
			// The producers first find the new leaders, which is a failover's cost and not a rebuild's.
			if err := live.awaitFlow(ctx); err != nil {
				return err
			}
			before := live.acked.Load()
			took, err = b.timeRebuild(ctx, c, victim)
			achieved = float64(live.acked.Load()-before) * valueBytes / took.Seconds()
			return err
		})
		if err != nil {
			return err
		}
		held, err := victim.DiskBytes()
		if err != nil {
			return err
		}
		least := keptUpShare * peak / 2
		printTable(fmt.Sprintf("Rebuilding a node that held %d MB", b.rebuildMB), verdictHeader, [][]string{
			noted("Peak write rate, MiB/s", peak/mib),
			b.judged("Write rate during the rebuild, MiB/s", achieved/mib, fmt.Sprintf(">= %.0f", least/mib), achieved >= least),
			b.judged("Time until whole, s", took.Seconds(), fmt.Sprint("< ", rebuildLimit.Seconds()), took < rebuildLimit),
			b.judged("The node's directory then, MB", float64(held)/mb, fmt.Sprint(">= ", b.rebuildMB), held >= int64(total)),
		})
		return stored.readBack(ctx, c)
	})
}

// awaitFlow waits until the producers are well under way.
func (l *load) awaitFlow(ctx context.Context) error {
	return cluster.Retry(ctx, 10*time.Millisecond, func(context.Context) error {
		if acked := l.acked.Load(); acked < 50_000 {
			return fmt.Errorf("only %d records were acknowledged", acked)
		}
		return nil
	})
}

// timeRebuild starts the victim and waits until it is whole, or until the limit.
func (b *bench) timeRebuild(ctx context.Context, c *cluster.Cluster, victim *cluster.Node) (time.Duration, error) {
	start := time.Now()
	err := victim.Launch()
	for err == nil && time.Since(start) < rebuildLimit && victim.Whole(ctx) != nil {
		err = errors.Join(sleep(ctx, 100*time.Millisecond), c.Crashed(), checkRoom(b.dir, 0))
	}
	return time.Since(start), err
}
