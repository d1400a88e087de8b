package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"tercet/e2e/cluster"
)

const (
	coldPartitions, coldMessages = 1000, 1_000_000
	// longestDrain bounds what the producers write.
	longestDrain = 5 * time.Minute
	// keptRate is how much of their rate the producers must keep beside a drain.
	keptRate = 0.9

	// Each protocol has floodSenders, and together they have more under way than the node has memory.
	floodSenders, floodAheadBytes = 9, 16 << 20
	floodLanes                    = 4
	floodFor                      = 15 * time.Second
	// floodBytes is the most that one sender sends.
	floodBytes = 192 << 20
)

var floodSizes = []int{1 << 10, 32 << 10, 512 << 10}

var strainHeader = []string{"Measure", "Result", "Target", "Verdict"}

func (b *bench) peakRow(p phase, limitMiB int, of string) []string {
	return []string{
		"Peak RSS, MiB", fmt.Sprintf("%.0f", p.peakRSS/(1<<20)), fmt.Sprint("< ", limitMiB),
		b.judge(p.peakRSS < float64(limitMiB<<20), "the peak RSS of "+of),
	}
}

func plainRow(what string, result float64) []string {
	return []string{what, fmt.Sprintf("%.1f", result), "", ""}
}

func (b *bench) coldDrain(ctx context.Context) error {
	return b.withQueueStore(ctx, 1, 2*coldMessages*usualBodyBytes, nil, func(c *cluster.Cluster) error {

		cold := kafkaCarrier{strand: newStrand("cold", coldPartitions, usualBodyBytes), cluster: c}
		live := kafkaCarrier{strand: newStrand("live", coldPartitions, usualBodyBytes), cluster: c}
		log.Printf("filling %d partitions", coldPartitions)
		if err := errors.Join(cold.create(ctx), live.create(ctx)); err != nil {
			return err
		}
		if err := errors.Join(cold.send(ctx, upTo(coldMessages)), cold.refusals(), evictFiles(c.Nodes[0].DataDir())); err != nil {
			return err
		}
		log.Print("draining them")
		var written int64
		p, err := observe(ctx, c, func(func()) error {
			running, stop := context.WithTimeout(ctx, longestDrain)
			defer stop()
			return forEach(ctx, []carrier{cold, live}, func(one carrier, ctx context.Context) error {
				if one.tally() == live.strand {
					return errors.Join(carry(ctx, live, atRate(running, growthRate)), live.refusals())
				}
				defer func() { written = live.received.Load(); stop() }()
				return drain(cold, ctx)
			})
		})
		if err != nil {
			return err
		}
		rate := float64(written) / p.took.Seconds()
		printTable(fmt.Sprintf("Draining %d cold messages of %d partitions", coldMessages, coldPartitions), strainHeader, [][]string{
			plainRow("Drained and checked, MiB/s", coldMessages*usualBodyBytes/(1<<20)/p.took.Seconds()),
			plainRow("CPU per message, µs", float64(p.cpu.Microseconds())/float64(coldMessages+written)),
			{
				"New messages written and checked a second", fmt.Sprintf("%.0f", rate), fmt.Sprint(">= ", keptRate*growthRate),
				b.judge(rate >= keptRate*growthRate, "the writes beside a cold drain"),
			},
			plainRow("Longest pause, ms", p.longestPause.Seconds()*1000),
			b.peakRow(p, defaultMemoryMiB, "a cold drain"),
		})
		return nil
	})
}

// evictFiles drops a directory's files from the page cache.
func evictFiles(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var file *os.File
		if err == nil && entry.Type().IsRegular() {
			if file, err = os.Open(path); err == nil {
				err = errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close())
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // the node has just deleted it
		}
		return err
	})
}

func (b *bench) overload(ctx context.Context) error {
	for _, size := range b.sizes {
		log.Printf("overloading %s", counted(size, "node"))
		err := b.withQueueStore(ctx, size, 3*floodSenders*floodBytes/size, leastMemoryFlags, func(c *cluster.Cluster) error {
			return b.measureOverload(ctx, c)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) measureOverload(ctx context.Context, c *cluster.Cluster) error {
	var all []carrier
	for i := range floodSenders {
		all = append(all, threeCarriers(c, fmt.Sprint("flood-", i), floodLanes, floodSizes[i%len(floodSizes)], nil)...)
	}
	for _, one := range all {
		one.tally().aheadBytes = floodAheadBytes
	}
	if err := forEach(ctx, all, carrier.create); err != nil {
		return err
	}
	flooded, err := observe(ctx, c, func(func()) error { return flood(ctx, all, floodBytes/len(c.Nodes)) })
	if err != nil {
		return err
	}
	log.Print("reading it all back")
	drained, err := observe(ctx, c, func(func()) error {
		return errors.Join(forEach(ctx, all, awaitNoConsumers), forEach(ctx, all, drain))
	})
	if err != nil {
		return err
	}
	var acked, refused, bytes int64
	for _, one := range all {
		s := one.tally()
		acked, refused, bytes = acked+s.acked.Load(), refused+s.refused.Load(), bytes+s.acked.Load()*int64(s.size)
	}
	fewest := slices.MinFunc(all, func(a, b carrier) int { return int(a.tally().acked.Load() - b.tally().acked.Load()) }).tally()
	printTable("Overload of "+counted(len(c.Nodes), "node"), strainHeader, [][]string{
		plainRow("Acknowledged, MiB/s", float64(bytes>>20)/flooded.took.Seconds()),
		{"Messages acknowledged, and all read back", fmt.Sprint(acked), "", ""},
		{"Messages refused", fmt.Sprint(refused), "", ""},
		{
			"Fewest acknowledged of one sender", fmt.Sprint(fewest.acked.Load()), "> 0",
			b.judge(fewest.acked.Load() > 0, "overload starves "+fewest.name),
		},
		plainRow("Longest pause, ms", max(flooded.longestPause, drained.longestPause).Seconds()*1000),
		b.peakRow(drained, leastMemoryMiB, counted(len(c.Nodes), "overloaded node")),
	})
	return nil
}

// flood has each carrier send as fast as it may, beside a consumer that asks for its messages and does not read them.
func flood(parent context.Context, all []carrier, bytesEach int) error {
	ctx, stop := context.WithTimeout(parent, floodFor+2*cluster.Patience)
	defer stop()
	deadline := time.Now().Add(floodFor)
	return forEach(ctx, all, func(one carrier, sending context.Context) error {
		if topic, isKafka := one.(kafkaCarrier); isKafka {
			topic.options = []kgo.Opt{kgo.MaxBufferedBytes(floodAheadBytes), kgo.MaxBufferedRecords(topic.window())}
			one = topic
		}
		// The consumer first needs something to ask for.
		if err := one.send(sending, upTo(one.tally().window())); err != nil {
			return err
		}
		if err := stall(ctx, one); err != nil {
			return fmt.Errorf("the stalled consumer of %s: %w", one.tally().name, err)
		}
		inSpace := upTo(bytesEach/one.tally().size - one.tally().window())
		if err := one.send(sending, func() bool { return inSpace() && time.Now().Before(deadline) }); err != nil {
			return fmt.Errorf("%s, after %d messages: %w", one.tally().name, one.tally().acked.Load(), err)
		}
		return nil
	})
}

// stall asks for a carrier's messages again and again, on sockets that are not read until ctx ends.
func stall(ctx context.Context, one carrier) error {
	const requests = 16
	ask := func(address string, request func(socket net.Conn, lane int) error) error {
		socket, err := holdSocket(ctx, address)
		for i := 0; i < requests && err == nil; i++ {
			err = request(socket, i%floodLanes)
		}
		return err
	}
	switch one := one.(type) {
	case rocketCarrier:
		return ask(one.address(), func(socket net.Conn, lane int) error { return one.pull(socket, lane, 0) })
	case kafkaCarrier:
		return ask(one.cluster.Brokers()[0], func(socket net.Conn, lane int) error {
			return writeKafkaRequest(socket, &kmsg.FetchRequest{
				Version: 4, ReplicaID: -1, MaxBytes: floodAheadBytes,
				Topics: []kmsg.FetchRequestTopic{{
					Topic:      one.name,
					Partitions: []kmsg.FetchRequestTopicPartition{{Partition: int32(lane), PartitionMaxBytes: floodAheadBytes}},
				}},
			})
		})
	case amqpCarrier:
		socket, err := holdSocket(ctx, one.address)
		if err != nil {
			return err
		}
		return startConsuming(&deafSocket{Conn: socket, until: ctx.Done()}, one.queue(0))
	}
	return nil
}

// A deafSocket reads enough for a handshake, and then nothing.
type deafSocket struct {
	net.Conn
	until <-chan struct{}
	read  atomic.Int64
}

func (s *deafSocket) Read(into []byte) (int, error) {
	if s.read.Load() > 16<<10 {
		<-s.until
	}
	count, err := s.Conn.Read(into)
	s.read.Add(int64(count))
	return count, err
}

// awaitNoConsumers waits until a stalled AMQP consumer has given its messages back, so that they come in order.
func awaitNoConsumers(one carrier, ctx context.Context) error { //nolint:revive // it has the shape of a carrier's methods
	queues, isAMQP := one.(amqpCarrier)
	if !isAMQP {
		return nil
	}
	return cluster.Retry(ctx, 50*time.Millisecond, func(ctx context.Context) error {
		return queues.withChannel(ctx, func(channel *amqp.Channel) error {
			queue, err := channel.QueueDeclarePassive(queues.queue(0), true, false, false, false, nil)
			if err == nil && queue.Consumers > 0 {
				return fmt.Errorf("%s still has a consumer", queue.Name)
			}
			return err
		})
	})
}
