package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"syscall"
	"time"

	"tercet/e2e/cluster"
)

const (
	sendQueues = 8
	// rocketMQWarmup is for each RocketMQ broker.
	rocketMQWarmup = 2 * time.Minute
)

// sendSeries is the runs of one broker with one number of senders.
type sendSeries struct {
	name    string
	senders int
	// turn gives a run its server, while no other broker runs.
	turn func(run func(server) error) error
	// target is the series that this one must keep up with, and base the one it is shown as a ratio of.
	target, base *sendSeries

	perSecond, p50, p99, cpuMicros samples
	failed                         int
}

func (b *bench) sends(ctx context.Context) error {
	if !b.withRocketMQ {
		return b.compareSends(ctx, nil)
	}
	return b.withWarmPeer(ctx, true, func(synced sendSeries) error {
		return b.withWarmPeer(ctx, false, func(unsynced sendSeries) error {
			return b.compareSends(ctx, []sendSeries{synced, unsynced})
		})
	})
}

// withWarmPeer keeps the broker stopped between its turns, since even an idle one uses the processor.
func (b *bench) withWarmPeer(ctx context.Context, syncFlush bool, use func(sendSeries) error) error {
	return b.withPeer(ctx, syncFlush, func(s server) error {
		process := s.brokers.Nodes[0].Process
		peer := sendSeries{name: rocketMQName(syncFlush), senders: b.senders, turn: func(run func(server) error) error {
			return errors.Join(process.Signal(syscall.SIGCONT), run(s), process.Signal(syscall.SIGSTOP))
		}}
		warmup := cmp.Or(b.warmup, rocketMQWarmup)
		log.Printf("warming %s up for %v", peer.name, warmup)
		for discarded, warming := peer, during(warmup); warming(); {
			if err := b.runSends(ctx, &discarded); err != nil {
				return err
			}
		}
		return use(peer)
	})
}

// compareSends takes the peers with SYNC_FLUSH first. Each round runs every series once.
func (b *bench) compareSends(ctx context.Context, peers []sendSeries) error {
	var all []*sendSeries
	for _, senders := range slices.Compact([]int{b.senders, 1}) {
		var synced *sendSeries
		for _, peer := range peers {
			peer.senders, synced = senders, cmp.Or(synced, &peer)
			peer.base = synced
			all = append(all, &peer)
		}
		for _, size := range b.sizes {
			tercet := &sendSeries{name: fmt.Sprintf("Tercet, %d node(s)", size), senders: senders, base: synced}
			tercet.turn = func(run func(server) error) error {
				return b.withStore(ctx, size, 0, nil, func(c *cluster.Cluster) error {
					return errors.Join(c.AwaitWhole(ctx), run(tercetServer(c)))
				})
			}
			if size == 1 {
				tercet.target = synced
			}
			all = append(all, tercet)
		}
	}
	log.Print("measuring synchronous sends")
	for _, series := range slices.Repeat(all, b.runs) {
		if err := b.runSends(ctx, series); err != nil {
			return err
		}
	}
	var rows [][]string
	for _, series := range all {
		rows = append(rows, b.sendRow(series))
	}
	printTable("Synchronous RocketMQ sends", []string{
		"Broker", "Senders", "Messages/s", "Ratio to SYNC_FLUSH", "p50, ms", "p99, ms",
		"Broker CPU per message, µs", "Failed sends", "Verdict",
	}, rows)
	return nil
}

func (b *bench) sendRow(s *sendSeries) []string {
	var ratio, verdict string
	if s.base != nil {
		ratio = fmt.Sprintf("%.2f", s.perSecond.median()/s.base.perSecond.median())
	}
	if s.target != nil {
		met := s.perSecond.median() >= s.target.perSecond.median() && s.failed == 0
		verdict = b.judge(met, fmt.Sprintf("synchronous sends from %d sender(s)", s.senders))
	}
	return []string{
		s.name, fmt.Sprint(s.senders), s.perSecond.String(), ratio, fmt.Sprintf("%.2f", s.p50.median()),
		fmt.Sprintf("%.2f", s.p99.median()), fmt.Sprintf("%.0f", s.cpuMicros.median()), fmt.Sprint(s.failed), verdict,
	}
}

// runSends adds a run on a new topic to the series, and then reads the topic back.
func (b *bench) runSends(ctx context.Context, series *sendSeries) error {
	topic := fmt.Sprint("sends", lastMessageID.Add(1))
	return series.turn(func(s server) error {
		if err := errors.Join(s.createTopic(ctx, topic, sendQueues), prepareDisk(b.dir, runBytes)); err != nil {
			return err
		}
		return s.withSenders(topic, func(clients *senders) error {
			all, err := clients.prime(ctx, series.senders)
			if err != nil {
				return err
			}
			before, beforeErr := readUsage(s.brokers)
			start := time.Now()
			timed, err := clients.send(ctx, series.senders, during(b.sendDuration))
			elapsed := time.Since(start)
			after, afterErr := readUsage(s.brokers)
			if err := errors.Join(beforeErr, err, afterErr); err != nil {
				return err
			}
			if len(timed.receipts) == 0 {
				return errors.New("-send-duration is too short for one send")
			}
			series.add(timed, elapsed, after.cpuSeconds-before.cpuSeconds)
			all.add(timed)
			_, err = s.newAudit(topic, sendQueues, false).await(ctx, all)
			return err
		})
	})
}

func (s *sendSeries) add(run sent, elapsed time.Duration, cpuSeconds float64) {
	latencies, count := make(samples, len(run.receipts)), float64(len(run.receipts))
	for i, r := range run.receipts {
		latencies[i] = milliseconds(r.latency)
	}
	log.Printf("%s, %d sender(s): %.0f messages/s", s.name, s.senders, count/elapsed.Seconds())
	s.perSecond = append(s.perSecond, count/elapsed.Seconds())
	s.p50, s.p99 = append(s.p50, latencies.median()), append(s.p99, latencies.percentile(99))
	s.cpuMicros = append(s.cpuMicros, cpuSeconds*1e6/count)
	s.failed += len(run.failed)
}
