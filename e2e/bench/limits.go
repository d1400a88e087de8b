package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"tercet/e2e/bench/standin"
	"tercet/e2e/cluster"
)

const (
	// standInCommand as its first argument makes this program the servers of package standin.
	standInCommand = "stand-in"
	// bareLoopTarget is how many times the bare loop's CPU Tercet may spend.
	bareLoopTarget = 1.5
)

// limits measures what no broker can beat on this machine.
func (b *bench) limits(ctx context.Context) error {
	return inTurn(b.diskLimit, func() error { return b.clientLimit(ctx) }, func() error { return b.cpuLimit(ctx) })
}

func (b *bench) diskLimit() error {
	var rows [][]string
	for _, style := range slices.Concat(largeWrites, smallWrites) {
		var writes, mibs samples
		for range b.runs {
			perSecond, err := b.syncedWrites(style)
			if err != nil {
				return err
			}
			writes, mibs = append(writes, perSecond), append(mibs, perSecond*float64(style.bytes)/mib)
		}
		rows = append(rows, []string{style.name, mibs.precise(), writes.precise()})
	}
	printTable("The disk's synced writes", []string{"Writes", "MiB/s", "Syncs/s"}, rows)
	return nil
}

func (b *bench) standInEntrant(ctx context.Context, name string) *entrant {
	return &entrant{name: name, turn: func(run func(venue) error) error {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		return b.withCluster(ctx, cluster.StandIn{Command: []string{self, standInCommand}}, 1, func(c *cluster.Cluster) error {
			if err := c.Start(ctx); err != nil {
				return err
			}
			address := c.Nodes[0].RocketMQAddress()
			return run(venue{server: server{brokers: c, nameServer: address, broker: address}, answersOnly: true})
		})
	}}
}

func (b *bench) clientLimit(ctx context.Context) error {
	var rows [][]string
	for _, c := range []contest{b.kafkaContest(1), b.amqpContest(1), b.rocketMQContest(1)} {
		c.duration /= 2
		for _, w := range b.chosen(c.workloads) {
			if w.paced {
				continue
			}
			e := b.standInEntrant(ctx, c.protocol+" answers")
			for range b.runs {
				if err := b.runEntrant(ctx, c, w, e); err != nil {
					return fmt.Errorf("%s: %w", e.name, err)
				}
			}
			rows = append(rows, []string{
				c.protocol, w.name, e.perSecond.precise(), e.clientMicros.precise(), e.cpuMicros.precise(),
			})
		}
	}
	printTable("Producers against a server that only answers",
		[]string{"Protocol", "Load", "Messages/s", "Client CPU per message, µs", "Server CPU per message, µs"}, rows)
	return nil
}

func (b *bench) cpuLimit(ctx context.Context) error {
	kafka := b.kafkaContest(1)
	w, bare := kafka.workloads[0], kafka
	bare.drive = driveBareLoop
	tercet, loop := b.tercetEntrant(ctx, 1), b.standInEntrant(ctx, "The bare loop")
	for range b.runs {
		if err := errors.Join(b.runEntrant(ctx, kafka, w, tercet), b.runEntrant(ctx, bare, w, loop)); err != nil {
			return err
		}
	}
	ratio := tercet.cpuMicros.median() / loop.cpuMicros.median()
	verdict := b.judge(ratio <= bareLoopTarget, fmt.Sprintf("Kafka's path takes %.2f times the CPU of the bare loop", ratio))
	printTable("A bare loop", []string{"Server", "Messages/s", "CPU per 1 KiB message, µs", "Times the loop's"}, [][]string{
		{loop.name, loop.perSecond.precise(), loop.cpuMicros.precise(), ""},
		{
			"Tercet, Kafka on one node", tercet.perSecond.precise(), tercet.cpuMicros.precise(),
			fmt.Sprintf("%.2f (target at most %v: %s)", ratio, bareLoopTarget, verdict),
		},
	})
	return nil
}

// driveBareLoop sends batches, and checks that each comes back.
func driveBareLoop(parent context.Context, at venue, w workload, _ *stopwatch, use func(session) error) error {
	conn, err := new(net.Dialer).DialContext(parent, "tcp", at.brokers.Nodes[0].BareLoopAddress())
	if err != nil {
		return err
	}
	hangUp := func() { _ = conn.Close() }
	defer hangUp()
	defer context.AfterFunc(parent, hangUp)()
	batch, echo := noise[:standin.BatchBytes], make([]byte, standin.BatchBytes)
	return use(session{step: len(batch) / w.valueBytes, flow: func(more func() bool) error {
		underway := make(chan struct{}, loadProducers)
		var sender errgroup.Group
		sender.Go(func() (err error) {
			defer close(underway)
			for err == nil && more() {
				underway <- struct{}{}
				_, err = conn.Write(batch)
			}
			return err
		})
		var failure error
		for range underway {
			_, err := io.ReadFull(conn, echo)
			if err == nil && !bytes.Equal(echo, batch) {
				err = errors.New("the bare loop sent other bytes on")
			}
			if err != nil && failure == nil {
				failure = err
				hangUp() // ends the sender
			}
		}
		return errors.Join(failure, sender.Wait())
	}})
}
