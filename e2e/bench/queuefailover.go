package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"tercet/e2e/cluster"
)

// A gapMeter finds the longest time between two events. A nil one ignores them.
type gapMeter struct {
	mutex   sync.Mutex
	last    time.Time
	longest time.Duration
}

func (g *gapMeter) note() {
	if g == nil {
		return
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	now := time.Now()
	g.last, g.longest = now, max(g.longest, now.Sub(g.last))
}

// restart returns the longest gap so far, in milliseconds, and measures anew from now.
func (g *gapMeter) restart() float64 {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	longest := g.longest
	g.last, g.longest = time.Now(), 0
	return milliseconds(longest)
}

// queueGaps has the longest gaps of each kill, in milliseconds.
type queueGaps struct{ deliveries, confirms samples }

func (b *bench) queueFailover(ctx context.Context) error {
	brokers := b.queueBrokers()
	var rows [][]string
	for i, broker := range brokers {
		log.Printf("a queue's failover on %s", broker.name)
		err := broker.with(ctx, 3, func(c *cluster.Cluster) error {
			isTercet := i == 0
			l, gaps, err := b.killEachNode(ctx, c, isTercet)
			if err != nil {
				return err
			}
			var target, verdict string
			if isTercet {
				worst := slices.Max(slices.Concat(gaps.deliveries, gaps.confirms))
				target = fmt.Sprint(killTargetMs)
				verdict = b.judge(worst <= killTargetMs, "a queue's failover")
			}
			rows = append(rows, []string{
				broker.name, listed(gaps.deliveries), listed(gaps.confirms), fmt.Sprint(l.confirmed.Load()),
				fmt.Sprint(len(l.nacked)), fmt.Sprint(l.delivered.Load()), fmt.Sprint(l.repeats.Load()), target, verdict,
			})
			return nil
		})
		if err != nil {
			return fmt.Errorf("%s: %w", broker.name, err)
		}
	}
	printTable("A queue's failover", []string{
		"Broker", "Gap in deliveries at each kill, ms", "Gap in confirms, ms", "Confirmed", "Nacked", "Delivered",
		"Repeated", "Target, ms", "Verdict",
	}, rows)
	return nil
}

func listed(values samples) string {
	var texts []string
	for _, value := range values {
		texts = append(texts, fmt.Sprintf("%.0f", value))
	}
	return strings.Join(texts, ", ")
}

// killEachNode goes round at least once, since AMQP does not say which node leads a queue.
func (b *bench) killEachNode(ctx context.Context, c *cluster.Cluster, isTercet bool) (*queueLoad, queueGaps, error) {
	var gaps queueGaps
	l, err := newQueueLoad(ctx, c)
	// A trial has fewer messages than the prefetch, so deliveries from before the kill are acknowledged after it.
	l.window, l.ackEvery, l.failingOver = 1, prefetch, true
	l.confirmGaps, l.deliveryGaps = &gapMeter{}, &gapMeter{}
	for trial := 0; err == nil && trial < max(b.trials, len(c.Nodes)); trial++ {
		victim := trial % len(c.Nodes)
		if err = l.outlive(ctx, c, victim, &gaps); err != nil {
			return l, gaps, fmt.Errorf("killing node %d: %w", victim+1, err)
		}
		if err = c.Start(ctx); err == nil && isTercet {
			err = c.AwaitWhole(ctx)
		}
	}
	return l, gaps, err
}

// outlive kills a node while a publisher uses the next one, and a consumer the third.
func (l *queueLoad) outlive(ctx context.Context, c *cluster.Cluster, victim int, into *queueGaps) error {
	others := slices.Repeat(c.AMQPAddresses(), 2)[victim+1:]
	steady := func() func() bool {
		goal := l.confirmed.Load() + steadyWrites
		return func() bool { time.Sleep(writeInterval); return l.confirmed.Load() < goal }
	}
	return l.withClients(ctx, others[:1], others[1:2], func(run flow) error {
		if err := run(steady()); err != nil {
			return err
		}
		l.deliveryGaps.restart()
		l.confirmGaps.restart()
		var publisher errgroup.Group
		publisher.Go(func() error { return run(steady()) })
		c.Nodes[victim].Kill()
		if err := publisher.Wait(); err != nil {
			return err
		}
		deliveries, confirms := l.deliveryGaps.restart(), l.confirmGaps.restart()
		log.Printf("without node %d: %.0f ms with no delivery, %.0f ms with no confirm", victim+1, deliveries, confirms)
		into.deliveries, into.confirms = append(into.deliveries, deliveries), append(into.confirms, confirms)
		return nil
	})
}
