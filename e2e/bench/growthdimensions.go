package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"tercet/e2e/cluster"
	"tercet/node/remoting"
)

const (
	// growthRate is in messages a second. At a fixed rate, both sizes get batches of the same size.
	growthRate = 5000
	fanoutRate = 200
	// One of singleMessages starts in each singleInterval, which is longer than the client takes over one at either size.
	// A node spends more on the same work when it has slept longer before it.
	singleMessages, singleInterval = 500, 25 * time.Millisecond
	warmMessages                   = 100
	// busyQueues is how many of the queues get traffic, and boundQueues how many the bindings lead to.
	busyQueues, boundQueues = 1000, 100
	// workingConnections are left free, of a node's 10,000, for the traffic and the bystander.
	workingConnections = 20
	largeMessagesMiB   = 400
	growthExchange     = "growth"
)

var dimensions = []dimension{
	{"Partitions", 1000, "message", buildPartitions},
	{"Idle partitions", 1000, "message", buildIdlePartitions},
	{"Queues", 10_000, "message", buildQueues},
	{"Bindings, direct", 10_000, "message", buildBindings(amqp.ExchangeDirect, "orders.%d.new")},
	{"Bindings, topic", 10_000, "message", buildBindings(amqp.ExchangeTopic, "*.%d.#")},
	{"Connections", 1000, "message", buildConnections},
	{"Fanout", 10, "delivery", buildFanout},
	{"Message MiB, Kafka", 1, "MiB", buildLargeRecords},
	{"Message MiB, AMQP", 1, "MiB", buildLargeMessages},
}

// pacedTraffic has each sender send at a rate. It is warm once every lane has passed a message.
func pacedTraffic(senders, receivers []carrier, rate int) traffic {
	return func(ctx context.Context, begin func()) (float64, error) {
		received := func() (sum int64) {
			for _, one := range receivers {
				sum += one.tally().received.Load()
			}
			return sum
		}
		var before int64
		err := receiveAllDuring(ctx, receivers, func(ctx context.Context) error {
			err := forEach(ctx, senders, func(one carrier, ctx context.Context) error { return one.send(ctx, upTo(one.tally().lanes)) })
			for _, one := range receivers {
				err = errors.Join(err, one.tally().awaitAll(ctx))
			}
			if err != nil {
				return err
			}
			begin()
			before = received()
			return forEach(ctx, senders, func(one carrier, ctx context.Context) error {
				running, stop := context.WithTimeout(ctx, trafficFor)
				defer stop()
				return errors.Join(one.send(ctx, atRate(running, rate)), one.tally().refusals())
			})
		})
		return float64(received() - before), err
	}
}

func (s *strand) refusals() error {
	if refused := s.refused.Load(); refused > 0 {
		return fmt.Errorf("%d messages of %s were refused", refused, s.name)
	}
	return nil
}

func pacedAlone(one carrier) traffic { return pacedTraffic([]carrier{one}, []carrier{one}, growthRate) }

func newAMQPCarrier(c *cluster.Cluster, name string, lanes, size int) amqpCarrier {
	return amqpCarrier{strand: newStrand(name, lanes, size), address: c.Nodes[len(c.Nodes)-1].AMQPAddress()}
}

func buildPartitions(ctx context.Context, c *cluster.Cluster, size int) (traffic, error) {
	topic := kafkaCarrier{strand: newStrand("wide", size, usualBodyBytes), cluster: c}
	return pacedAlone(topic), topic.create(ctx)
}

// buildIdlePartitions passes messages through one partition, one at a time, so that each costs a fetch of them all.
func buildIdlePartitions(ctx context.Context, c *cluster.Cluster, size int) (traffic, error) {
	topic := kafkaCarrier{strand: newStrand("wide", 1, usualBodyBytes), cluster: c, options: []kgo.Opt{kgo.ProducerLinger(0)}}
	return func(ctx context.Context, begin func()) (float64, error) {
		return singleMessages, receiveDuring(ctx, topic, func(parent context.Context) error {
			ctx, stop := context.WithTimeout(parent, 2*cluster.Patience)
			defer stop()
			pace := time.NewTicker(singleInterval)
			defer pace.Stop()
			return topic.send(ctx, func() bool {
				<-pace.C
				for topic.received.Load() < topic.sent.Load() && sleep(ctx, time.Millisecond) == nil {
					continue
				}
				if topic.sent.Load() == warmMessages {
					begin()
				}
				return topic.sent.Load() < warmMessages+singleMessages
			})
		})
	}, c.CreateTopic(ctx, topic.name, size, nil)
}

func buildQueues(ctx context.Context, c *cluster.Cluster, size int) (traffic, error) {
	busy, idle := newAMQPCarrier(c, "busy", busyQueues, usualBodyBytes), newAMQPCarrier(c, "idle", size-busyQueues, usualBodyBytes)
	return pacedAlone(busy), errors.Join(busy.create(ctx), idle.create(ctx))
}

func declareExchange(ctx context.Context, queues amqpCarrier, kind string) error {
	return queues.withChannel(ctx, func(channel *amqp.Channel) error {
		return channel.ExchangeDeclare(growthExchange, kind, true, false, false, false, nil)
	})
}

// buildBindings makes a binding for each number. A message matches one, and the messages go through them all.
func buildBindings(kind, pattern string) func(context.Context, *cluster.Cluster, int) (traffic, error) {
	return func(ctx context.Context, c *cluster.Cluster, size int) (traffic, error) {
		queues := newAMQPCarrier(c, "bound", boundQueues, usualBodyBytes)
		queues.route = func(serial int64) (exchange, key string) {
			return growthExchange, fmt.Sprintf("orders.%d.new", int(serial)%size)
		}
		if err := errors.Join(queues.create(ctx), declareExchange(ctx, queues, kind)); err != nil {
			return nil, err
		}
		return pacedAlone(queues), inParallel(ctx, queues.address, size, func(channel *amqp.Channel, i int) error {
			return channel.QueueBind(queues.queue(i%boundQueues), fmt.Sprintf(pattern, i), growthExchange, false, nil)
		})
	}
}

func buildFanout(ctx context.Context, c *cluster.Cluster, size int) (traffic, error) {
	sender := newAMQPCarrier(c, "fanout", 1, usualBodyBytes)
	sender.route = func(int64) (exchange, key string) { return growthExchange, "" }
	if err := declareExchange(ctx, sender, amqp.ExchangeFanout); err != nil {
		return nil, err
	}
	var receivers []carrier
	err := sender.withChannel(ctx, func(channel *amqp.Channel) (err error) {
		for i := 0; i < size && err == nil; i++ {
			one := newAMQPCarrier(c, fmt.Sprint("copy-", i), 1, usualBodyBytes)
			receivers, sender.copies = append(receivers, one), append(sender.copies, one.strand)
			err = errors.Join(declareQueue(channel, one.queue(0)), channel.QueueBind(one.queue(0), "", growthExchange, false, nil))
		}
		return err
	})
	return pacedTraffic([]carrier{sender}, receivers, fanoutRate), err
}

// buildConnections deals the connections out to the three protocols. Each introduces itself, and then waits.
func buildConnections(ctx context.Context, c *cluster.Cluster, size int) (traffic, error) {
	const dialers = 32
	working, empty := threeCarriers(c, "working", 8, usualBodyBytes, nil), newAMQPCarrier(c, "empty", boundQueues, usualBodyBytes)
	if err := errors.Join(forEach(ctx, working, carrier.create), empty.create(ctx)); err != nil {
		return nil, err
	}
	addresses := []string{c.Brokers()[0], empty.address, c.Nodes[0].RocketMQAddress()}
	introductions := []func(net.Conn, int) error{
		func(socket net.Conn, _ int) error { return askVersions(socket) },
		func(socket net.Conn, i int) error { return startConsuming(socket, empty.queue(i%boundQueues)) },
		sendHeartbeat,
	}
	var group errgroup.Group
	group.SetLimit(dialers)
	for i := range size - workingConnections {
		group.Go(func() error {
			socket, err := holdSocket(ctx, addresses[i%len(addresses)])
			if err == nil {
				err = introductions[i%len(addresses)](socket, i)
			}
			if err != nil {
				return fmt.Errorf("connection %d, for which ulimit -n must be %d: %w", i, 2*size, err)
			}
			return nil
		})
	}
	return pacedTraffic(working, working, growthRate/len(working)), group.Wait()
}

// holdSocket dials a socket that is closed when ctx ends.
func holdSocket(ctx context.Context, address string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = socket.Close() })
	}
	return socket, err
}

func startConsuming(socket net.Conn, queue string) error {
	connection, err := amqp.Open(socket, amqp.Config{
		SASL: []amqp.Authentication{&amqp.PlainAuth{Username: "guest", Password: "guest"}}, Vhost: "/", Heartbeat: time.Minute,
	})
	if err != nil {
		return err
	}
	channel, err := connection.Channel()
	if err == nil {
		_, err = channel.Consume(queue, "", false, false, false, false, nil)
	}
	return err
}

func sendHeartbeat(socket net.Conn, client int) error {
	body := fmt.Appendf(nil, `{"clientID":"client-%d","producerDataSet":[{"groupName":"growth"}],"consumerDataSet":[]}`, client)
	if err := writeCommand(socket, 1, remoting.Heartbeat, remoting.Fields{}, body); err != nil {
		return err
	}
	answer, err := readCommand(bufio.NewReader(socket))
	if err == nil && answer.Code != remoting.Success {
		return fmt.Errorf("a heartbeat got code %d: %s", answer.Code, answer.Remark)
	}
	return err
}

// largeTraffic passes the same number of bytes, whatever a message's size.
func largeTraffic(one carrier, sizeMiB int) traffic {
	return func(ctx context.Context, _ func()) (float64, error) {
		return largeMessagesMiB, errors.Join(carry(ctx, one, upTo(largeMessagesMiB/sizeMiB)), one.tally().refusals())
	}
}

func buildLargeRecords(ctx context.Context, c *cluster.Cluster, sizeMiB int) (traffic, error) {
	limit := sizeMiB<<20 + 1024
	topic := kafkaCarrier{
		newStrand("large", 1, sizeMiB<<20), c, map[string]*string{"max.message.bytes": new(fmt.Sprint(limit))},
		[]kgo.Opt{kgo.ProducerBatchMaxBytes(int32(limit)), kgo.MaxBufferedRecords(2)},
	}
	return largeTraffic(topic, sizeMiB), topic.create(ctx)
}

func buildLargeMessages(ctx context.Context, c *cluster.Cluster, sizeMiB int) (traffic, error) {
	queue := newAMQPCarrier(c, "large", 1, sizeMiB<<20)
	return largeTraffic(queue, sizeMiB), queue.create(ctx)
}
