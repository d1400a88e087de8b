package interop

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A courier is AMQP traffic through a queue in each shard. Its publisher and its consumer move on to the next node when
// theirs goes away. Its maps and counts are guarded by rig.mu.
type courier struct {
	*rig
	queues      []string
	stopSending func()
	rounds      int // of one message to each queue
	nacked      int
	repeated    int
	confirmed   map[string]bool
	delivered   map[string]bool
	// newest is the latest round that each queue has delivered.
	newest map[string]int
}

func (r *rig) startCourier(addresses []string) *courier {
	r.Helper()
	c := &courier{rig: r, confirmed: map[string]bool{}, delivered: map[string]bool{}, newest: map[string]int{}}
	l := r.connect(addresses[0])
	for i := range shardsInClass {
		c.queues = append(c.queues, l.declare(fmt.Sprint("courier-", i), nil))
	}
	sending, cancel := context.WithCancel(r.Context())
	var publisher, consumer sync.WaitGroup
	publisher.Go(func() { c.roam(sending, addresses, c.publish) })
	consumer.Go(func() { c.roam(r.Context(), addresses, c.consume) })
	c.stopSending = func() { cancel(); publisher.Wait() }
	r.Cleanup(func() { c.stopSending(); consumer.Wait() })
	return c
}

// roam works through each node in turn. Only the end of a connection excuses an error.
func (c *courier) roam(ctx context.Context, addresses []string, work func(*amqp.Channel) error) {
	for i := 0; ctx.Err() == nil; i++ {
		conn, err := amqp.Dial(amqpURL(addresses[i%len(addresses)]))
		if err != nil {
			time.Sleep(sendInterval)
			continue
		}
		release := context.AfterFunc(ctx, func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) })
		channel, err := conn.Channel()
		if err == nil {
			err = work(channel)
		}
		if _, probe := conn.Channel(); probe == nil && ctx.Err() == nil {
			c.mu.Lock()
			c.fail(fmt.Errorf("AMQP through %s: %w", addresses[i%len(addresses)], err))
			c.mu.Unlock()
			return
		}
		release()
	}
}

func (c *courier) publish(channel *amqp.Channel) error {
	if err := channel.Confirm(false); err != nil {
		return err
	}
	for ticks := time.Tick(50 * time.Millisecond); ; <-ticks {
		c.mu.Lock()
		c.rounds++
		round := c.rounds
		c.mu.Unlock()
		pending := map[string]*amqp.DeferredConfirmation{}
		for _, queue := range c.queues {
			body := fmt.Sprint(queue, " ", round)
			confirmation, err := channel.PublishWithDeferredConfirm("", queue, false, false, text(body))
			if err != nil {
				return err
			}
			pending[body] = confirmation
		}
		for body, confirmation := range pending {
			acked := confirmation.Wait()
			c.mu.Lock()
			if acked {
				c.confirmed[body] = true
			} else if !channel.IsClosed() {
				c.nacked++
			}
			c.mu.Unlock()
		}
	}
}

// consume returns when any of its consumers ends.
func (c *courier) consume(channel *amqp.Channel) error {
	ends := make(chan error, len(c.queues))
	for _, queue := range c.queues {
		deliveries, err := channel.Consume(queue, "", false, false, false, false, nil)
		if err != nil {
			return err
		}
		go func() {
			for delivery := range deliveries {
				c.take(queue, delivery)
				_ = delivery.Ack(false) // a closed channel ends the deliveries too
			}
			ends <- fmt.Errorf("the consumer of %s was ended", queue)
		}()
	}
	return <-ends
}

func (c *courier) take(queue string, delivery amqp.Delivery) {
	c.mu.Lock()
	defer c.mu.Unlock()
	body, round := string(delivery.Body), 0
	if _, err := fmt.Sscanf(body, queue+" %d", &round); err != nil || round > c.rounds {
		c.fail(fmt.Errorf("%s delivered %q, which was not sent to it", queue, body))
	}
	if c.delivered[body] {
		if c.repeated++; !delivery.Redelivered {
			c.fail(fmt.Errorf("%s came again, and is not marked as redelivered", body))
		}
	}
	c.delivered[body], c.newest[queue] = true, max(c.newest[queue], round)
}

// awaitFlowing waits until each queue has delivered a message that is published from now on.
func (c *courier) awaitFlowing() {
	c.Helper()
	c.mu.Lock()
	since := c.rounds
	c.mu.Unlock()
	c.await(func() error {
		for _, queue := range c.queues {
			if c.newest[queue] <= since {
				return fmt.Errorf("%s has delivered round %d, of %d", queue, c.newest[queue], c.rounds)
			}
		}
		return nil
	})
}

// verify ends the sends, and waits for every message that was confirmed.
func (c *courier) verify() {
	c.Helper()
	c.stopSending()
	c.await(func() error {
		if len(c.confirmed) == 0 {
			return errors.New("no publish was confirmed")
		}
		for body := range c.confirmed {
			if !c.delivered[body] {
				return fmt.Errorf("%s was confirmed, and has not been delivered", body)
			}
		}
		c.Logf("AMQP: %d confirmed, %d nacked, %d delivered, %d repeated", len(c.confirmed), c.nacked, len(c.delivered), c.repeated)
		return nil
	})
}
