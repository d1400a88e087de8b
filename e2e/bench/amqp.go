package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"tercet/e2e/cluster"
)

const rabbitMQName = "RabbitMQ " + cluster.RabbitMQVersion

// A queueBroker is a product that serves AMQP.
type queueBroker struct {
	name string
	// with starts a new cluster, calls use, and deletes the cluster.
	with func(ctx context.Context, size int, use func(*cluster.Cluster) error) error
}

// queueBrokers returns Tercet, and then RabbitMQ unless that is left out.
func (b *bench) queueBrokers() []queueBroker {
	brokers := []queueBroker{{"Tercet", func(ctx context.Context, size int, use func(*cluster.Cluster) error) error {
		return b.withQueueStore(ctx, size, 0, nil, use)
	}}}
	if b.withRabbitMQ {
		brokers = append(brokers, queueBroker{rabbitMQName, b.withRabbitMQCluster})
	}
	return brokers
}

func (b *bench) withRabbitMQCluster(ctx context.Context, size int, use func(*cluster.Cluster) error) error {
	rabbitMQ, err := cluster.InstallRabbitMQ(ctx, b.cache)
	if err != nil {
		return fmt.Errorf("%w; -rabbitmq=false leaves RabbitMQ out", err)
	}
	return b.withRegistry(ctx, rabbitMQ, size, func(brokers, _ *cluster.Cluster) error { return use(brokers) })
}

// withQueueStore is [bench.withStore], but waits until every node is whole.
func (b *bench) withQueueStore(
	ctx context.Context, size, bytes int, flags []string, use func(*cluster.Cluster) error,
) error {
	return b.withStore(ctx, size, bytes, flags, func(c *cluster.Cluster) error {
		if err := c.AwaitWhole(ctx); err != nil {
			return err
		}
		return use(c)
	})
}

// spread deals that many clients out to a cluster's nodes.
func spread(c *cluster.Cluster, clients int) []string {
	nodes, addresses := c.AMQPAddresses(), make([]string, clients)
	for i := range addresses {
		addresses[i] = nodes[i%len(nodes)]
	}
	return addresses
}

// withChannels opens a connection to each address, and that many channels on each, and calls use. An error comes
// with the broker's reasons for closing any of them.
func withChannels(parent context.Context, addresses []string, each int, use func([]*amqp.Channel) error) (err error) {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	// The client's calls ignore contexts, and end only with their socket.
	config := amqp.Config{Dial: func(network, address string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			context.AfterFunc(ctx, func() { _ = socket.Close() })
		}
		return socket, err
	}}
	var connections []*amqp.Connection
	var channels []*amqp.Channel
	var reasons []chan *amqp.Error
	defer func() {
		if err != nil && parent.Err() != nil {
			err = context.Cause(parent)
		} else if err != nil {
			err = errors.Join(err, firstReason(reasons))
		}
	}()
	for _, address := range addresses {
		connection, err := amqp.DialConfig("amqp://guest:guest@"+address, config)
		if err != nil {
			return err
		}
		connections = append(connections, connection)
		for range each {
			channel, err := connection.Channel()
			if err != nil {
				return err
			}
			channels, reasons = append(channels, channel), append(reasons, channel.NotifyClose(make(chan *amqp.Error, 1)))
		}
	}
	err = use(channels)
	for _, connection := range connections {
		if err == nil {
			err = connection.Close()
		}
	}
	return err
}

func firstReason(reasons []chan *amqp.Error) error {
	for _, closed := range reasons {
		if len(closed) > 0 {
			return <-closed
		}
	}
	return nil
}

// withChannel is for a few calls, which have [cluster.Patience] in all.
func withChannel(parent context.Context, address string, use func(*amqp.Channel) error) error {
	ctx, cancel := context.WithTimeout(parent, cluster.Patience)
	defer cancel()
	return withChannels(ctx, []string{address}, 1, func(channels []*amqp.Channel) error { return use(channels[0]) })
}

func declareQueue(channel *amqp.Channel, name string) error {
	_, err := channel.QueueDeclare(name, true, false, false, false, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum})
	return err
}

// countReady returns how many messages of a queue no consumer holds. It fails if the queue does not exist.
func countReady(channel *amqp.Channel, name string) (int, error) {
	queue, err := channel.QueueDeclarePassive(name, true, false, false, false, nil)
	return queue.Messages, err
}

// awaitEmpty tries again, since RabbitMQ's count lags.
func awaitEmpty(ctx context.Context, address, queue string) error {
	return cluster.Retry(ctx, 50*time.Millisecond, func(ctx context.Context) error {
		return withChannel(ctx, address, func(channel *amqp.Channel) error {
			left, err := countReady(channel, queue)
			if err == nil && left > 0 {
				err = fmt.Errorf("%d messages are left in the queue, though all were acknowledged", left)
			}
			return err
		})
	})
}

func persistent(body []byte) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body}
}
