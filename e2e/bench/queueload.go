package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"tercet/e2e/cluster"
)

const (
	loadQueue = "load"

	confirmWindow = 1000
	prefetch      = 1000
	ackBatch      = 100
)

// A queueLoad is AMQP publishers and consumers at work on one durable queue.
type queueLoad struct {
	queue string
	// classic is for RabbitMQ's default kind of queue, in place of a quorum queue.
	classic bool
	watch   *stopwatch
	// window is how many messages a publisher leaves unconfirmed, and ackEvery how many one ack covers.
	window, ackEvery int
	// confirmGaps and deliveryGaps, if set, are told of each confirm and each delivery.
	confirmGaps, deliveryGaps *gapMeter

	ledger
	confirmed atomic.Int64
	// progress counts both confirms and deliveries.
	progress atomic.Int64
}

func newQueueLoad(ctx context.Context, c *cluster.Cluster) (*queueLoad, error) {
	l := &queueLoad{queue: loadQueue, window: confirmWindow, ackEvery: ackBatch}
	return l, withChannel(ctx, c.AMQPAddresses()[0], l.declare)
}

func (l *queueLoad) declare(channel *amqp.Channel) error {
	if !l.classic {
		return declareQueue(channel, l.queue)
	}
	_, err := channel.QueueDeclare(l.queue, true, false, false, false, nil)
	return err
}

// A flow has the publishers send for as long as more says so. It returns when every message is confirmed and, if
// there are consumers, checked.
type flow func(more func() bool) error

// withClients connects a publisher or a consumer to each address, and calls use. Consumers then acknowledge what
// they still hold, and the queue must be empty.
func (l *queueLoad) withClients(parent context.Context, publishAt, consumeAt []string, use func(flow) error) error {
	ctx, stop := watch(parent, &l.progress)
	defer stop(nil)
	err := withChannels(ctx, slices.Concat(publishAt, consumeAt), 1, func(channels []*amqp.Channel) error {
		publishers, err := l.newPublishers(channels[:len(publishAt)])
		if err != nil {
			return err
		}
		return l.withConsumers(channels[len(publishAt):], stop, func() error {
			return use(func(more func() bool) error {
				var group errgroup.Group
				for _, p := range publishers {
					group.Go(func() error { return p.publish(more) })
				}
				err := group.Wait()
				for err == nil && len(consumeAt) > 0 && l.arrived() < l.confirmed.Load() {
					err = sleep(ctx, time.Millisecond)
				}
				return err
			})
		})
	})
	if err != nil {
		return fmt.Errorf("with %d messages confirmed and %d delivered: %w", l.confirmed.Load(), l.delivered.Load(), err)
	}
	// A classic queue on another node can hear that a channel has closed before it hears its last ack.
	if len(consumeAt) == 0 || l.classic {
		return nil
	}
	return awaitEmpty(parent, consumeAt[0], l.queue)
}

type publisher struct {
	load     *queueLoad
	number   int
	channel  *amqp.Channel
	confirms chan amqp.Confirmation
}

func (l *queueLoad) newPublishers(channels []*amqp.Channel) (all []publisher, err error) {
	for number, channel := range channels {
		// Only a client that has declared a queue is sure that its node routes to it.
		if err := errors.Join(l.declare(channel), channel.Confirm(false)); err != nil {
			return nil, err
		}
		all = append(all, publisher{l, number, channel, channel.NotifyPublish(make(chan amqp.Confirmation, l.window))})
	}
	return all, nil
}

func (p publisher) publish(more func() bool) error {
	var body []byte
	unconfirmed := 0
	awaitConfirms := func(leave int) error {
		for ; unconfirmed > leave; unconfirmed-- {
			confirm, open := <-p.confirms
			if !open {
				return errors.New("a publisher's channel was closed")
			}
			if !confirm.Ack {
				if err := p.load.nack(p.number, unconfirmed); err != nil {
					return err
				}
				continue
			}
			p.load.confirmGaps.note()
			p.load.confirmed.Add(1)
			p.load.progress.Add(1)
		}
		return nil
	}
	for more() {
		body = p.load.next(p.number, body[:0])
		p.load.watch.sending(binary.BigEndian.Uint64(body), p.load.watch.due())
		if err := p.channel.Publish("", p.load.queue, false, false, persistent(body)); err != nil {
			return err
		}
		unconfirmed++
		if err := awaitConfirms(p.load.window - 1); err != nil {
			return err
		}
	}
	return awaitConfirms(0)
}

// withConsumers consumes on each channel while use runs. A consumer reports its error to fail.
func (l *queueLoad) withConsumers(channels []*amqp.Channel, fail func(error), use func() error) (err error) {
	done := make(chan struct{})
	var consumers errgroup.Group
	defer func() { close(done); err = errors.Join(err, consumers.Wait()) }()
	for _, channel := range channels {
		if err := errors.Join(l.declare(channel), channel.Qos(prefetch, 0, false)); err != nil {
			return err
		}
		closed := channel.NotifyClose(make(chan *amqp.Error, 1))
		deliveries, err := channel.Consume(l.queue, "", false, false, false, false, nil)
		if err != nil {
			return err
		}
		consumers.Go(func() error {
			err := l.consume(channel, deliveries, done)
			if err != nil {
				fail(errors.Join(err, firstReason([]chan *amqp.Error{closed})))
			}
			return err
		})
	}
	return use()
}

func (l *queueLoad) consume(channel *amqp.Channel, deliveries <-chan amqp.Delivery, done <-chan struct{}) error {
	var at position
	var last, acked uint64
	for {
		select {
		case <-done:
			if last > acked {
				if err := channel.Ack(last, true); err != nil {
					return err
				}
			}
			return channel.Close() // fails if the broker has refused an ack
		case delivery, open := <-deliveries:
			if !open {
				return errors.New("a consumer was cancelled, or its channel closed")
			}
			l.deliveryGaps.note()
			if err := l.take(delivery.Body, delivery.Redelivered, &at); err != nil {
				return err
			}
			l.watch.received(binary.BigEndian.Uint64(delivery.Body))
			l.progress.Add(1)
			if last = delivery.DeliveryTag; last-acked >= uint64(l.ackEvery) {
				if err := channel.Ack(last, true); err != nil {
					return err
				}
				acked = last
			}
		}
	}
}
