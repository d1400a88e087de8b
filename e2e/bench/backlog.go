package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"tercet/e2e/cluster"
)

const (
	// storedMessageBytes allows for what is kept beside each body.
	storedMessageBytes = valueBytes + 256
	// declaringChannels are opened on each of [queueClients] connections.
	declaringChannels = 64
	sampledQueues     = 500
)

// A sheet collects the rows of steps that are taken on one cluster.
type sheet struct {
	bench   *bench
	cluster *cluster.Cluster
	label   string
	rows    [][]string
}

func (b *bench) backlog(ctx context.Context) error {
	log.Printf("a backlog of %d messages", b.backlogMessages)
	s := &sheet{bench: b}
	err := b.withQueueStore(ctx, 1, b.backlogMessages*storedMessageBytes, b.memoryFlags(), func(c *cluster.Cluster) error {
		s.cluster = c
		return s.measureBacklog(ctx, b.backlogMessages)
	})
	if err != nil {
		return err
	}
	printTable(fmt.Sprintf("A backlog of %d messages", b.backlogMessages), verdictHeader, s.rows)

	s = &sheet{bench: b}
	for _, size := range b.sizes {
		log.Printf("%d idle queues on %s", b.idleQueues, counted(size, "node"))
		err := b.withQueueStore(ctx, size, 0, b.memoryFlags(), func(c *cluster.Cluster) error {
			s.cluster, s.label = c, "On "+counted(size, "node")+": "
			return s.measureIdleQueues(ctx, b.idleQueues)
		})
		if err != nil {
			return err
		}
	}
	printTable(fmt.Sprintf("%d idle queues", b.idleQueues), verdictHeader, s.rows)
	return nil
}

func (s *sheet) measureBacklog(ctx context.Context, count int) error {
	l, err := newQueueLoad(ctx, s.cluster)
	if err != nil {
		return err
	}
	clients := spread(s.cluster, queueClients)
	return inTurn(
		s.rate("Confirmed a second", count, func() error {
			return l.withClients(ctx, clients, nil, func(run flow) error { return run(times(count)) })
		}),
		s.peak("Peak RSS while publishing"),
		func() error { return s.restart(ctx, "Ready after kill -9, ms") },
		func() error {
			return withChannel(ctx, clients[0], func(channel *amqp.Channel) error {
				ready, err := countReady(channel, loadQueue)
				s.add(s.bench.judged("Messages in the queue then", float64(ready), fmt.Sprint("all ", count), ready == count))
				return err
			})
		},
		s.peak("Peak RSS while restarting"),
		s.rate("Delivered and checked a second", count, func() error {
			return l.withClients(ctx, nil, clients, func(run flow) error { return run(times(0)) })
		}),
		s.peak("Peak RSS while draining"),
	)
}

func (s *sheet) measureIdleQueues(ctx context.Context, count int) error {
	sampled := min(count, sampledQueues)
	return inTurn(
		s.rate("declared a second", count, func() error { return s.forQueues(ctx, count, count, declareQueue) }),
		func() error { return s.idle(ctx) },
		s.peak("peak RSS while declaring and idling"),
		func() error { return s.restart(ctx, "ready after kill -9, ms") },
		func() error {
			start := time.Now()
			err := s.forQueues(ctx, sampled, count, passMessage)
			s.add(noted(fmt.Sprintf("%sa message through each of %d queues then, ms", s.label, sampled),
				milliseconds(time.Since(start))))
			return err
		},
		s.peak("peak RSS while restarting and serving"),
	)
}

func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// add logs the row too, since a later step may fail, or take minutes.
func (s *sheet) add(row []string) {
	log.Printf("%s: %s", row[0], row[1])
	s.rows = append(s.rows, row)
}

// rate is a step that times work on that many things.
func (s *sheet) rate(what string, count int, work func() error) func() error {
	return func() error {
		start := time.Now()
		if err := work(); err != nil {
			return err
		}
		s.add(noted(s.label+what, float64(count)/time.Since(start).Seconds()))
		return nil
	}
}

// peak is a step that judges the most memory that a node has had since it started.
func (s *sheet) peak(what string) func() error {
	return func() error {
		used, err := readUsage(s.cluster)
		if err == nil {
			s.add(s.bench.judgedMemory(s.label+what, used.peakRSS))
		}
		return err
	}
}

func (s *sheet) restart(ctx context.Context, what string) error {
	s.cluster.Kill()
	var ready samples
	err := timeStart(ctx, s.cluster, &ready)
	if err == nil {
		s.add(noted(s.label+what, ready[0]))
	}
	return err
}

// idle leaves the nodes one period to finish their work, and measures the next two.
func (s *sheet) idle(ctx context.Context) error {
	period := s.bench.idle
	if err := sleep(ctx, period); err != nil {
		return err
	}
	before, beforeErr := readUsage(s.cluster)
	err := sleep(ctx, 2*period)
	after, afterErr := readUsage(s.cluster)
	if err := errors.Join(beforeErr, err, afterErr); err != nil {
		return err
	}
	perNode := (after.cpuSeconds - before.cpuSeconds) / float64(len(s.cluster.Nodes))
	s.add(noted(s.label+"idle CPU of a node, ms a second", 1000*perNode/(2*period).Seconds()))
	return nil
}

// forQueues calls use, on many channels at once, for some of the idle queues: evenly spaced, and ending with the last.
func (s *sheet) forQueues(parent context.Context, some, all int, use func(*amqp.Channel, string) error) error {
	var begun atomic.Int64
	ctx, stop := watch(parent, &begun)
	defer stop(nil)
	return withChannels(ctx, spread(s.cluster, queueClients), declaringChannels, func(channels []*amqp.Channel) error {
		var group errgroup.Group
		for _, channel := range channels {
			group.Go(func() error {
				for i := int(begun.Add(1)); i <= some; i = int(begun.Add(1)) {
					queue := fmt.Sprint("idle-", i*all/some)
					if err := use(channel, queue); err != nil {
						return fmt.Errorf("queue %s: %w", queue, err)
					}
				}
				return nil
			})
		}
		return group.Wait()
	})
}

// passMessage checks that a queue exists, and gives back the message that it has confirmed.
func passMessage(channel *amqp.Channel, queue string) error {
	if _, err := countReady(channel, queue); err != nil {
		return err
	}
	if err := channel.Confirm(false); err != nil {
		return err
	}
	_, body := newMessage()
	confirm, err := channel.PublishWithDeferredConfirm("", queue, false, false, persistent(body))
	if err != nil {
		return err
	}
	if !confirm.Wait() {
		return errors.New("a publish was not confirmed")
	}
	delivery, found, err := channel.Get(queue, false)
	if err != nil {
		return err
	}
	if !found || !bytes.Equal(delivery.Body, body) {
		return errors.New("the confirmed message did not come back")
	}
	return delivery.Ack(false)
}
