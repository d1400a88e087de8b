package loadtest

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	amqpHeartbeat = 10 * time.Second
	closeTimeout  = time.Second
	// queueExpiry deletes the queues of a run that was killed.
	queueExpiry = 10 * time.Minute
)

var errNacked = errors.New("the cluster refused a message with basic.nack; 'tercet doctor' may give the cause")

// AMQP has publishers that wait for confirms, and consumers that acknowledge each message.
type AMQP struct {
	Cluster
	Vhost string
	// Queues has one for each partition of the plan.
	Queues   []string
	Prefetch int
}

// An amqpClient is a connection with one channel.
type amqpClient struct {
	conn    *amqp.Connection
	channel *amqp.Channel
	closed  chan *amqp.Error
}

// connect opens a channel and prepares it.
func (a AMQP) connect(ctx context.Context, number int, prepare func(*amqp.Channel) error) (*amqpClient, error) {
	socket, err := a.dial(ctx, "tcp", a.addressFor(number))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	var login amqp.Authentication = &amqp.PlainAuth{Username: a.User, Password: a.Secret}
	if a.User == "" && a.TLS != nil && len(a.TLS.Certificates) > 0 {
		login = &amqp.ExternalAuth{}
	}
	c := &amqpClient{}
	c.conn, err = amqp.Open(socket, amqp.Config{
		SASL: []amqp.Authentication{login, &amqp.PlainAuth{}}, Vhost: a.Vhost, Heartbeat: amqpHeartbeat, Locale: "en_US",
	})
	if err == nil {
		c.channel, err = c.conn.Channel()
	}
	if err == nil {
		c.closed = c.channel.NotifyClose(make(chan *amqp.Error, 1))
		err = prepare(c.channel)
	}
	if err != nil {
		_ = socket.Close()
		return nil, errors.Join(ctx.Err(), err)
	}
	return c, nil
}

func (c *amqpClient) Close() { _ = c.conn.CloseDeadline(time.Now().Add(closeTimeout)) }

// explain prefers the node's reason for closing the channel, if it has given one.
func (c *amqpClient) explain(err error) error {
	select {
	case reason := <-c.closed:
		if reason != nil {
			return fmt.Errorf("its channel to %s was closed: %w", c.conn.RemoteAddr(), reason)
		}
	default:
	}
	return err
}

// Declare makes the quorum queues. It returns those that may exist, also if it fails.
func (a AMQP) Declare(ctx context.Context, replicas int) (made []string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	arguments := amqp.Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": replicas, "x-expires": queueExpiry.Milliseconds()}
	c, err := a.connect(ctx, 0, func(channel *amqp.Channel) error {
		for _, name := range a.Queues {
			_, err := channel.QueueDeclare(name, true, false, false, false, arguments)
			if refusal, is := errors.AsType[*amqp.Error](err); !is || !refusal.Server || !refusal.Recover {
				made = append(made, name)
			}
			if err != nil {
				return fmt.Errorf("declaring queue %q: %w", name, err)
			}
		}
		return nil
	})
	if err == nil {
		c.Close()
	}
	return made, err
}

type amqpProducer struct {
	*amqpClient
	queues []string
	// unconfirmed is in the order of publishing, in which the library also gives the confirms.
	unconfirmed chan *Message
}

// Producer implements [Protocol].
func (a AMQP) Producer(ctx context.Context, number, inFlight int) (Producer, error) {
	c, err := a.connect(ctx, number, func(channel *amqp.Channel) error { return channel.Confirm(false) })
	if err != nil {
		return nil, err
	}
	p := &amqpProducer{c, a.Queues, make(chan *Message, inFlight)}
	go p.settle(c.channel.NotifyPublish(make(chan amqp.Confirmation, inFlight)))
	return p, nil
}

func (p *amqpProducer) Send(ctx context.Context, m *Message) {
	p.unconfirmed <- m
	err := p.channel.PublishWithContext(ctx, "", p.queues[m.Partition], false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: m.Body})
	if err != nil {
		m.Done(p.explain(err))
	}
}

func (p *amqpProducer) settle(confirms <-chan amqp.Confirmation) {
	for confirm := range confirms {
		if m := <-p.unconfirmed; confirm.Ack {
			m.Done(nil)
		} else {
			m.Done(errNacked)
		}
	}
	if len(p.unconfirmed) > 0 {
		(<-p.unconfirmed).Done(p.explain(amqp.ErrClosed))
	}
}

type amqpConsumer struct {
	*amqpClient
	deliveries map[int]<-chan amqp.Delivery
}

// Consumer implements [Protocol].
func (a AMQP) Consumer(ctx context.Context, number int, partitions []int) (Consumer, error) {
	deliveries := map[int]<-chan amqp.Delivery{}
	c, err := a.connect(ctx, number, func(channel *amqp.Channel) error {
		err := channel.Qos(a.Prefetch, 0, false)
		for _, partition := range partitions {
			if err == nil {
				deliveries[partition], err = channel.Consume(a.Queues[partition], "", false, false, false, false, nil)
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return amqpConsumer{c, deliveries}, nil
}

func (c amqpConsumer) Consume(_ context.Context, deliver func(Delivery)) error {
	ended := make(chan error, len(c.deliveries))
	for partition, deliveries := range c.deliveries {
		go func() {
			for d := range deliveries {
				deliver(Delivery{partition, d.Body, d.Redelivered})
				_ = d.Ack(false) // a failure also ends the deliveries
			}
			ended <- errors.New("the cluster cancelled it, as it does when the queue is deleted")
		}()
	}
	return c.explain(<-ended)
}
