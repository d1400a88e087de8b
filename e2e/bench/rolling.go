package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"slices"
	"time"

	"tercet/e2e/cluster"
)

const (
	rollingTopic = "rolling"
	// rollingPartitions puts one in each shard.
	rollingPartitions = 15
	rollingInterval   = 10 * time.Millisecond
	rollingTargetMs   = 300
)

func (b *bench) rolling(ctx context.Context) error {
	java, franzGo := filepath.Join(b.cache, "java"), filepath.Join(b.cache, "franzgo")
	clients := []struct {
		name    string
		command []string
		// stale is set for a client that keeps the connections that a stopping node has closed. It finds that out only
		// when the node leads again, and then backs off whatever the cluster does, so its rows have no target.
		stale bool
	}{
		{"Java", []string{"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", java + ":" + filepath.Join(java, "lib/*"), "Driver"}, false},
		{"franz-go, idle connections closed", []string{"env", "STOCK_METADATA_AGE=1", "CONN_IDLE_TIMEOUT=250ms", franzGo}, false},
		{"franz-go", []string{"env", "STOCK_METADATA_AGE=1", franzGo}, true},
	}
	var rows [][]string
	for _, client := range clients {
		err := b.withCluster(ctx, b.tercet, 3, func(c *cluster.Cluster) error {
			acks, deliveries, err := b.roll(ctx, c, client.command)
			if err != nil {
				return fmt.Errorf("%s: %w", client.name, err)
			}
			for i, pauses := range []samples{acks, deliveries} {
				of, worst := []string{"acknowledgements", "deliveries"}[i], slices.Max(pauses)
				row := []string{
					client.name, of, fmt.Sprint(len(pauses)), fmt.Sprintf("%.0f", pauses.median()), fmt.Sprintf("%.0f", worst), "", "",
				}
				if !client.stale {
					row[5] = fmt.Sprint(rollingTargetMs)
					row[6] = b.judge(worst <= rollingTargetMs, fmt.Sprintf("%s in a rolling restart, with %s", of, client.name))
				}
				rows = append(rows, row)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	header := []string{"Client", "Pause in", "Restarts", "Median, ms", "Worst, ms", "Target, ms", "Verdict"}
	printTable("Rolling restart", header, rows)
	return nil
}

// roll restarts each node in turn, and returns the longest pause of any partition around each restart.
func (b *bench) roll(ctx context.Context, c *cluster.Cluster, driver []string) (acks, deliveries samples, err error) {
	if err := c.Start(ctx); err != nil {
		return nil, nil, err
	}
	p := &pulse{}
	defer p.stop()
	if err := c.CreateTopic(ctx, rollingTopic, rollingPartitions, nil); err != nil {
		return nil, nil, err
	}
	if err := p.start(c, driver); err != nil {
		return nil, nil, err
	}
	for range 3 { // the clients start, and their runtime warms up
		if _, _, err := p.longestPauses(ctx); err != nil {
			return nil, nil, err
		}
	}
	for range b.runs {
		for i, node := range c.Nodes {
			err := errors.Join(node.Stop(), c.Start(ctx), c.AwaitTopic(ctx, rollingTopic, rollingPartitions))
			if err == nil && i == len(c.Nodes)-1 {
				err = awaitPreferredLeaders(ctx, node)
			}
			if err != nil {
				return nil, nil, err
			}
			ack, delivery, err := p.longestPauses(ctx)
			if err != nil {
				return nil, nil, err
			}
			log.Printf("around a restart of node %d, acknowledgements paused for %v and deliveries for %v",
				node.ID, ack.Round(time.Millisecond), delivery.Round(time.Millisecond))
			acks, deliveries = append(acks, milliseconds(ack)), append(deliveries, milliseconds(delivery))
		}
	}
	return acks, deliveries, nil
}

// awaitPreferredLeaders makes a round include the handing back of leaderships.
func awaitPreferredLeaders(ctx context.Context, node *cluster.Node) error {
	return cluster.Retry(ctx, 200*time.Millisecond, func(ctx context.Context) error {
		described, err := node.Describe(ctx, rollingTopic)
		for _, p := range described {
			if p.Leader != p.Replicas[0] {
				return fmt.Errorf("partition %d is led by node %d, of %v", p.Partition, p.Leader, p.Replicas)
			}
		}
		return err
	})
}
