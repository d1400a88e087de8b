package main

import (
	"context"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"tercet/e2e/cluster"
)

// erlangWarmup is short, since Erlang compiles all code as it loads it.
const erlangWarmup = 20 * time.Second

func (b *bench) amqpContest(size int) contest {
	usual := workload{key: "rate", name: "1 KiB", valueBytes: valueBytes, synced: speedGoal(3, 10)}
	if size > 1 {
		usual.synced = speedGoal(5, 10)
	}
	c := contest{
		protocol: "AMQP", size: size, drive: driveAMQP, duration: b.duration,
		workloads: []workload{usual, pacedWorkload(0, goal{})},
	}
	if b.withRabbitMQ {
		c.withPeers = b.withRabbitMQPeer
	}
	return c
}

// withRabbitMQPeer leaves three nodes idle, since they would take a pause for each other's failure.
func (b *bench) withRabbitMQPeer(ctx context.Context, size int, use func([]*peer) error) error {
	return b.withRabbitMQCluster(ctx, size, func(c *cluster.Cluster) error {
		return use([]*peer{{
			server: server{brokers: c}, syncedName: rabbitMQName + ", quorum queue",
			defaultsName: rabbitMQName + ", classic queue", floor: erlangWarmup, pauses: size == 1,
		}})
	})
}

func driveAMQP(ctx context.Context, at venue, _ workload, watch *stopwatch, use func(session) error) error {
	l := &queueLoad{queue: newName("load"), classic: at.defaults, window: confirmWindow, ackEvery: ackBatch, watch: watch}
	publishAt := spread(at.brokers, queueClients)
	consumeAt := publishAt
	if at.answersOnly {
		consumeAt = nil
	}
	err := l.withClients(ctx, publishAt, consumeAt, func(run flow) error { return use(session{flow: run, step: 1}) })
	if err != nil || !at.isPeer {
		return err
	}
	return withChannel(ctx, publishAt[0], func(channel *amqp.Channel) error {
		_, err := channel.QueueDelete(l.queue, false, false, false)
		return err
	})
}
