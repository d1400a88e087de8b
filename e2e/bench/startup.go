package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"tercet/e2e/cluster"
)

const (
	readyTargetMs = 1000
	idleTargetMiB = 64
	// existingBytes is how much a data directory holds when it is restarted.
	existingBytes = 100 * mib
)

type startups struct {
	freshMs, existingMs, idleMiB samples
}

func (b *bench) startup(ctx context.Context) error {
	var rows [][]string
	for _, size := range b.sizes {
		log.Printf("start-up of %s", counted(size, "node"))
		var s startups
		for run := range b.runs {
			err := b.withCluster(ctx, b.tercet, size, func(c *cluster.Cluster) error {
				return s.measure(ctx, c, b.idle, run == 0)
			})
			if err != nil {
				return err
			}
		}
		row := func(what, value string, measured float64, target int) {
			verdict := b.judge(measured < float64(target), fmt.Sprintf("%s, on %s", what, counted(size, "node")))
			rows = append(rows, []string{fmt.Sprint(size), what, value, fmt.Sprint("< ", target), verdict})
		}
		row("Ready on a fresh directory, ms", s.freshMs.String(), s.freshMs.median(), readyTargetMs)
		row("Ready on an existing directory, ms", s.existingMs.String(), s.existingMs.median(), readyTargetMs)
		idle := slices.Max(s.idleMiB)
		row("Idle RSS of a node, MiB", fmt.Sprintf("%.0f", idle), idle, idleTargetMiB)
	}
	printTable("Start-up", []string{"Nodes", "Measure", "Result", "Target", "Verdict"}, rows)
	return nil
}

// measure starts a new cluster, fills it, kills it and starts it again. Only the first run idles.
func (s *startups) measure(ctx context.Context, c *cluster.Cluster, idle time.Duration, first bool) error {
	if err := timeStart(ctx, c, &s.freshMs); err != nil {
		return err
	}
	if first {
		if err := sleep(ctx, idle); err != nil {
			return err
		}
		used, err := readUsage(c)
		if err != nil {
			return err
		}
		s.idleMiB = append(s.idleMiB, used.rss/mib)
	}
	l := newShapedLoad("existing", loadPartitions, valueBytes)
	if err := c.CreateTopic(ctx, l.topic, l.partitions, nil); err != nil {
		return err
	}
	if err := l.withClients(ctx, c, true, func(run flow) error { return run(times(existingBytes / stepBytes)) }); err != nil {
		return err
	}
	c.Kill()
	return timeStart(ctx, c, &s.existingMs)
}

func timeStart(ctx context.Context, c *cluster.Cluster, into *samples) error {
	start := time.Now()
	err := c.Start(ctx)
	*into = append(*into, milliseconds(time.Since(start)))
	return err
}
