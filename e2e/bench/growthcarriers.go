package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"tercet/e2e/cluster"
	"tercet/node/remoting"
)

// A kafkaCarrier has a topic, whose partitions are the lanes.
type kafkaCarrier struct {
	*strand
	cluster *cluster.Cluster
	configs map[string]*string
	// options are added to those of both clients.
	options []kgo.Opt
}

func (k kafkaCarrier) create(ctx context.Context) error {
	return k.cluster.CreateTopic(ctx, k.name, k.lanes, k.configs)
}

func (k kafkaCarrier) remove(ctx context.Context) error { return k.cluster.DeleteTopic(ctx, k.name) }

func (k kafkaCarrier) send(ctx context.Context, more func() bool) error {
	client, err := k.cluster.Client(append([]kgo.Opt{
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(100 * time.Millisecond),
	}, k.options...)...)
	if err != nil {
		return err
	}
	defer client.Close()
	for ctx.Err() == nil && more() {
		serial, lane, body := k.next()
		client.Produce(ctx, &kgo.Record{Topic: k.name, Partition: int32(lane), Value: body},
			func(_ *kgo.Record, err error) { k.answered(serial, err == nil) })
	}
	return client.Flush(ctx)
}

func (k kafkaCarrier) receive(ctx context.Context) error {
	options := append([]kgo.Opt{kgo.ConsumeTopics(k.name), kgo.MetadataMinAge(100 * time.Millisecond)}, k.options...)
	return poll(ctx, k.cluster, options, func(fetches kgo.Fetches) error {
		for record := range fetches.RecordsAll() {
			if err := k.arrived(int(record.Partition), record.Value, false); err != nil {
				return err
			}
		}
		return nil
	})
}

// An amqpCarrier has a queue for each lane.
type amqpCarrier struct {
	*strand
	address string
	// route gives a message's exchange and key. Without it, messages go to their queues by name.
	route func(serial int64) (exchange, key string)
}

func (a amqpCarrier) queue(lane int) string { return fmt.Sprint(a.name, "-", lane) }

func (a amqpCarrier) withChannel(ctx context.Context, use func(*amqp.Channel) error) error {
	return withChannels(ctx, []string{a.address}, 1, func(channels []*amqp.Channel) error { return use(channels[0]) })
}

// inParallel calls use with each number below count, on many channels at once.
func inParallel(ctx context.Context, address string, count int, use func(*amqp.Channel, int) error) error {
	const mostChannels = 200
	return withChannels(ctx, []string{address}, min(count, mostChannels), func(channels []*amqp.Channel) error {
		var group errgroup.Group
		for first, channel := range channels {
			group.Go(func() (err error) {
				for i := first; i < count && err == nil; i += len(channels) {
					err = use(channel, i)
				}
				return err
			})
		}
		return group.Wait()
	})
}

func (a amqpCarrier) create(ctx context.Context) error {
	return inParallel(ctx, a.address, a.lanes, func(channel *amqp.Channel, lane int) error {
		return declareQueue(channel, a.queue(lane))
	})
}

func (a amqpCarrier) remove(ctx context.Context) error {
	return inParallel(ctx, a.address, a.lanes, func(channel *amqp.Channel, lane int) error {
		_, err := channel.QueueDelete(a.queue(lane), false, false, false)
		return err
	})
}

func (a amqpCarrier) send(ctx context.Context, more func() bool) error {
	return a.withChannel(ctx, func(channel *amqp.Channel) error {
		if err := channel.Confirm(false); err != nil {
			return err
		}
		confirms := channel.NotifyPublish(make(chan amqp.Confirmation, a.window()))
		oldest := a.sent.Load()
		awaitConfirms := func(leave int) error {
			for ; a.sent.Load()-oldest > int64(leave); oldest++ {
				confirm, open := <-confirms
				if !open {
					return errors.New("the publisher's channel was closed")
				}
				a.answered(oldest, confirm.Ack)
			}
			return nil
		}
		for more() {
			serial, lane, body := a.next()
			exchange, key := "", a.queue(lane)
			if a.route != nil {
				exchange, key = a.route(serial)
			}
			err := channel.Publish(exchange, key, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body})
			if err := errors.Join(err, awaitConfirms(a.window()-1)); err != nil {
				return err
			}
		}
		return awaitConfirms(0)
	})
}

func (a amqpCarrier) receive(parent context.Context) error {
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	return a.withChannel(ctx, func(channel *amqp.Channel) error {
		var lanes errgroup.Group
		defer func() { stop(nil); _ = lanes.Wait() }()
		err := channel.Qos(a.window(), 0, false)
		for lane := 0; lane < a.lanes && err == nil; lane++ {
			var deliveries <-chan amqp.Delivery
			if deliveries, err = channel.Consume(a.queue(lane), "", false, false, false, false, nil); err == nil {
				lanes.Go(func() error { stop(a.receiveLane(lane, deliveries)); return nil })
			}
		}
		if err == nil {
			<-ctx.Done()
		}
		return errors.Join(err, context.Cause(ctx))
	})
}

func (a amqpCarrier) receiveLane(lane int, deliveries <-chan amqp.Delivery) error {
	for delivery := range deliveries {
		if err := errors.Join(delivery.Ack(false), a.arrived(lane, delivery.Body, delivery.Redelivered)); err != nil {
			return err
		}
	}
	return errors.New("a consumer was cancelled, or its channel closed")
}

// A rocketCarrier has a topic, whose queues are the lanes. Kafka's requests make it, since only they can set its retention.
type rocketCarrier struct{ kafkaCarrier }

// withSocket dials, and calls use. The end of ctx breaks off what use does.
func withSocket(ctx context.Context, address string, use func(net.Conn) error) error {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer func() { _ = socket.Close() }()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	return use(socket)
}

func (r rocketCarrier) address() string { return r.cluster.Nodes[0].RocketMQAddress() }

func writeCommand(socket net.Conn, opaque int64, code remoting.Code, fields remoting.Fields, body []byte) error {
	request := remoting.NewRequest(code, fields, body)
	request.Opaque = int32(opaque)
	frame := net.Buffers(request.Frame())
	_, err := frame.WriteTo(socket)
	return err
}

func (r rocketCarrier) send(ctx context.Context, more func() bool) error {
	return withSocket(ctx, r.address(), func(socket net.Conn) error {
		reader, unanswered := bufio.NewReader(socket), 0
		awaitAnswers := func(leave int) error {
			for ; unanswered > leave; unanswered-- {
				answer, err := readCommand(reader)
				if err != nil {
					return err
				}
				r.answered(int64(answer.Opaque), answer.Code == remoting.Success)
			}
			return nil
		}
		for more() {
			serial, lane, body := r.next()
			unanswered++
			err := writeCommand(socket, serial, remoting.SendV2, remoting.Fields{
				"a": r.name, "b": r.name, "c": remoting.TemplateTopic, "d": "4", "e": strconv.Itoa(lane), "f": "0",
				"g": remoting.Number(time.Now().UnixMilli()), "h": "0", "i": "", "j": "0", "k": "false", "m": "false",
			}, body)
			if err := errors.Join(err, awaitAnswers(r.window()-1)); err != nil {
				return err
			}
		}
		return awaitAnswers(0)
	})
}

// pull asks for a lane's messages. The answer carries the lane as its opaque.
func (r rocketCarrier) pull(socket net.Conn, lane int, offset int64) error {
	return writeCommand(socket, int64(lane), remoting.Pull, remoting.Fields{
		"consumerGroup": "growth", "topic": r.name, "queueId": strconv.Itoa(lane), "queueOffset": remoting.Number(offset),
		"maxMsgNums": "32", "sysFlag": remoting.Number(remoting.PullHasExpression | remoting.PullMayWait),
		"suspendTimeoutMillis": "15000", "commitOffset": "0", "subscription": "*", "subVersion": "0", "expressionType": "TAG",
	}, nil)
}

func (r rocketCarrier) receive(ctx context.Context) error {
	return withSocket(ctx, r.address(), func(socket net.Conn) (err error) {
		for lane := 0; lane < r.lanes && err == nil; lane++ {
			err = r.pull(socket, lane, 0)
		}
		reader, offsets := bufio.NewReader(socket), make([]int64, r.lanes)
		for err == nil {
			var answer *remoting.Command
			if answer, err = readCommand(reader); err == nil {
				lane := int(answer.Opaque)
				err = errors.Join(r.take(answer, &offsets[lane]), r.pull(socket, lane, offsets[lane]))
			}
		}
		return err
	})
}

func (r rocketCarrier) take(answer *remoting.Command, offset *int64) error {
	switch answer.Code {
	case remoting.Success:
	case remoting.NothingNew, remoting.PullAgain, remoting.SystemError, remoting.Unavailable:
		return nil
	default:
		return fmt.Errorf("a pull at offset %d got code %d: %s", *offset, answer.Code, answer.Remark)
	}
	messages, err := remoting.DecodeMessages(answer.Body)
	for _, m := range messages {
		*offset = m.QueueOffset + 1
		err = errors.Join(err, r.arrived(int(answer.Opaque), m.Body, false))
	}
	return err
}

// threeCarriers returns a carrier for each protocol: Kafka, AMQP and RocketMQ.
func threeCarriers(c *cluster.Cluster, name string, lanes, size int, configs map[string]*string) []carrier {
	return []carrier{
		kafkaCarrier{newStrand(name+"-kafka", lanes, size), c, configs, nil},
		amqpCarrier{newStrand(name+"-amqp", lanes, size), c.Nodes[len(c.Nodes)-1].AMQPAddress(), nil},
		rocketCarrier{kafkaCarrier{newStrand(name+"-rocketmq", lanes, size), c, configs, nil}},
	}
}
