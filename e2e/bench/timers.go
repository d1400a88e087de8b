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

const (
	heldMetric = "tercet_held_messages"
	farAhead   = 30 * 24 * time.Hour
	// dueDivisor makes the timers that fall due at once a tenth of those that are pending.
	dueDivisor = 10
	// A burst's moment is chosen before its timers are sent: this many times as far ahead as that should take.
	leadFactor    = 1.5
	burstAttempts = 3

	warmupParts, warmupDelay = 4, 4 * time.Second
)

var timerQueues = []int{1, 8}

// A burst is timers that all fall due at one moment.
type burst struct {
	name   string
	queues int
	// lateness is how many milliseconds after that moment a reader had each timer.
	lateness samples
}

// perSecond counts from the due time, or from the first arrival if that was early.
func (b burst) perSecond() float64 {
	return float64(len(b.lateness)) * 1000 / (slices.Max(b.lateness) - min(slices.Min(b.lateness), 0))
}

func (b *bench) timers(ctx context.Context) error {
	var rows [][]string
	var bursts []burst
	for _, queues := range timerQueues {
		log.Printf("%d timers on %s", b.pendingTimers, counted(queues, "queue"))
		// A timer that falls due is written twice, and each has its properties.
		err := b.withStore(ctx, 1, 2*b.pendingTimers*valueBytes, b.memoryFlags(), func(c *cluster.Cluster) error {
			measured, released, err := b.measureTimers(ctx, tercetServer(c), queues)
			rows, bursts = append(rows, measured...), append(bursts, released)
			return err
		})
		if err != nil {
			return err
		}
	}
	printTable(fmt.Sprintf("%d pending timers", b.pendingTimers), verdictHeader, rows)
	var peer *burst
	if b.withRocketMQ {
		released, err := b.peerBurst(ctx, slices.Max(timerQueues))
		if err != nil {
			return err
		}
		bursts, peer = append(bursts, released), &released
	}
	printBursts(bursts, peer)
	return nil
}

func printBursts(bursts []burst, peer *burst) {
	var rows [][]string
	for _, b := range bursts {
		ratio := ""
		if peer != nil && peer.queues == b.queues {
			ratio = fmt.Sprintf("%.2f", b.perSecond()/peer.perSecond())
		}
		row := []string{b.name, fmt.Sprint(b.queues), fmt.Sprintf("%.0f", b.perSecond()), ratio}
		for _, percent := range []int{0, 50, 99, 100} {
			row = append(row, fmt.Sprintf("%.0f", b.lateness.percentile(percent)))
		}
		rows = append(rows, row)
	}
	printTable(fmt.Sprintf("%d timers due at one moment", len(bursts[0].lateness)), []string{
		"Broker", "Queues", "Messages/s", "Ratio to SYNC_FLUSH", "First, ms late", "p50", "p99", "Last",
	}, rows)
}

// measureTimers fills a node with timers, restarts it, and has a burst fall due while it holds them.
func (b *bench) measureTimers(ctx context.Context, s server, queues int) (rows [][]string, released burst, err error) {
	c, topic, label := s.brokers, fmt.Sprint("timers", queues), "On "+counted(queues, "queue")+": "
	var held sent
	var rate float64
	memory := func(what string, read func(usage) float64) error {
		used, err := readUsage(c)
		rows = append(rows, b.judgedMemory(label+what, read(used)))
		return err
	}
	peak, current := func(u usage) float64 { return u.peakRSS }, func(u usage) float64 { return u.rss }
	countHeld := func(when string) error {
		count, err := c.Nodes[0].Metric(ctx, heldMetric)
		least := len(held.receipts)
		rows = append(rows, b.judged(label+"held "+when, count, fmt.Sprint("all ", least),
			int(count) >= least && int(count) <= least+len(held.failed)))
		return err
	}
	for _, step := range []func() error{
		func() error { return s.createTopic(ctx, topic, queues) },
		func() error {
			held, rate, err = s.sendTimers(ctx, topic, queues, b.pendingTimers, time.Now().Add(farAhead))
			rows = append(rows, noted(label+"sent a second", rate))
			return err
		},
		func() error { return sleep(ctx, b.idle) },
		func() error { return memory("peak RSS while sending", peak) },
		func() error { return memory("settled RSS", current) },
		func() error { return countHeld("before kill -9") },
		func() error {
			c.Kill()
			var ready samples
			err := timeStart(ctx, c, &ready)
			rows = append(rows, noted(label+"ready after kill -9, ms", ready[0]))
			return err
		},
		func() error { return countHeld("when ready") },
		func() error {
			released, err = s.burst(ctx, topic, queues, b.pendingTimers/dueDivisor, rate)
			released.name = "Tercet"
			return err
		},
		func() error { return memory("peak RSS while restarting and releasing", peak) },
	} {
		if err := step(); err != nil {
			return nil, burst{}, err
		}
	}
	early := len(slices.DeleteFunc(slices.Clone(released.lateness), func(late float64) bool { return late >= 0 }))
	return append(rows, b.judged(label+"delivered early", float64(early), "0", early == 0)), released, nil
}

// burst sends timers to a topic that has delivered nothing, and waits for them. If they take so much longer
// than the expected rate says that their moment comes first, it starts again.
func (s server) burst(ctx context.Context, topic string, queues, count int, expected float64) (burst, error) {
	reader := s.newAudit(topic, queues, true)
	for range burstAttempts {
		lead := time.Duration(leadFactor * float64(count) / expected * float64(time.Second))
		// RocketMQ's timers tick in whole seconds, so such a moment suits it best.
		due := time.Now().Add(lead + 3*time.Second).Truncate(time.Second)
		all, rate, err := s.sendTimers(ctx, topic, queues, count, due)
		if err != nil {
			return burst{}, err
		}
		inTime := time.Until(due) > time.Second
		arrivals, err := reader.await(ctx, all)
		if err != nil || inTime {
			result := burst{queues: queues}
			for _, arrival := range arrivals {
				result.lateness = append(result.lateness, milliseconds(arrival.Sub(due)))
			}
			return result, err
		}
		log.Printf("the timers were sent at %.0f a second, not %.0f, so they missed their moment", rate, expected)
		expected = rate
	}
	return burst{}, errors.New("the timers could not be sent before they were due")
}

// peerBurst warms RocketMQ up with as many timers as it then gets in a burst.
func (b *bench) peerBurst(ctx context.Context, queues int) (released burst, err error) {
	count := b.pendingTimers / dueDivisor
	log.Printf("%d timers on %s", count, rocketMQName(true))
	err = b.withRocketMQCluster(ctx, 1, true, func(s server) error {
		room := prepareDisk(b.dir, int64(8*count*valueBytes))
		if err := errors.Join(room, s.createTopic(ctx, "warmup", queues), s.createTopic(ctx, "timers", queues)); err != nil {
			return err
		}
		// Only the last part's rate says how long the burst will take to send.
		var warmup sent
		var rate float64
		for range warmupParts {
			var part sent
			if part, rate, err = s.sendTimers(ctx, "warmup", queues, count/warmupParts, time.Now().Add(warmupDelay)); err != nil {
				return err
			}
			warmup.add(part)
		}
		if _, err := s.newAudit("warmup", queues, true).await(ctx, warmup); err != nil {
			return err
		}
		released, err = s.burst(ctx, "timers", queues, count, rate)
		return err
	})
	released.name = rocketMQName(true)
	return released, err
}
