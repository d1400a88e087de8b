package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"tercet/cmd/tercet/loadtest"
	"tercet/node/api"
	"tercet/node/doctor"
)

const (
	rocketMQKeyVariable = "TERCET_ROCKETMQ_KEY"
	// benchRetentionTime empties the topic of a run that was killed.
	benchRetentionTime = time.Hour
)

// A benchProtocol is what differs between the benchmarks.
type benchProtocol struct {
	// service names the sub-command, and the nodes' addresses.
	service string
	// part is what the protocol calls a partition, and so the flag that counts them.
	part string
	// usual has the defaults. An InFlight of 1 is fixed.
	usual      loadtest.Plan
	maxSizeMiB int
	// competes is whether consumers can share a partition.
	competes bool
	// readFlags is for the protocol's own, and may be nil.
	readFlags func(*benchmark) error
	// prepare makes the topic or the queues, and notes them in made.
	prepare func(context.Context, *benchmark) (loadtest.Protocol, error)
}

func newKafkaBench() *cobra.Command {
	command := &cobra.Command{
		Short:   "Measure idempotent Kafka producers with acks=all, and their consumers",
		Example: "  tercet bench kafka\n  tercet bench kafka --rate 2000 --duration 1m\n  tercet bench kafka --size 100 --partitions 100 --linger 5ms --json",
	}
	var linger time.Duration
	lingerText := command.Flags().String("linger", "0s", "the `DURATION` that a producer waits to fill a batch, up to 1s")
	return newProtocolBench(command, benchProtocol{
		service: doctor.Kafka, part: "partition", maxSizeMiB: 15,
		usual: loadtest.Plan{Producers: 4, Consumers: 2, Partitions: 6, InFlight: 2048},
		readFlags: func(*benchmark) error {
			return require(parseDuration(*lingerText, 0, time.Second, &linger), "--linger: give a duration from 0s to 1s")
		},
		prepare: func(_ context.Context, b *benchmark) (loadtest.Protocol, error) {
			return loadtest.Kafka{Cluster: b.cluster, Topic: b.name, Linger: linger, BatchBytes: loadtest.BatchBytes(b.plan.Size)}, b.createTopic()
		},
	})
}

func newRocketMQBench() *cobra.Command {
	command := &cobra.Command{
		Short:   "Measure synchronous RocketMQ sends, and their pulls",
		Example: "  tercet bench rocketmq\n  tercet bench rocketmq --producers 128 --queues 16\n  tercet bench rocketmq --user alice --key-file alice.key",
	}
	keyFile := command.Flags().String("key-file", "", "the `FILE` with the RocketMQ key of --user, in place of "+rocketMQKeyVariable)
	return newProtocolBench(command, benchProtocol{
		service: doctor.RocketMQ, part: "queue", maxSizeMiB: 4,
		usual: loadtest.Plan{Producers: 32, Consumers: 2, Partitions: 8, InFlight: 1},
		readFlags: func(b *benchmark) (err error) {
			if b.cluster.Secret = os.Getenv(rocketMQKeyVariable); *keyFile == "" {
				return nil
			}
			if b.cluster.Secret, err = readPasswordFile(*keyFile); err != nil {
				return fmt.Errorf("--key-file: %w", err)
			}
			return require(b.user != "", "--key-file is for logging in, and needs --user")
		},
		prepare: func(_ context.Context, b *benchmark) (loadtest.Protocol, error) {
			return loadtest.RocketMQ{Cluster: b.cluster, Topic: b.name}, b.createTopic()
		},
	})
}

func newAMQPBench() *cobra.Command {
	command := &cobra.Command{
		Short:   "Measure AMQP quorum queues, with confirms and acks",
		Example: "  tercet bench amqp\n  tercet bench amqp --queues 4 --consumers 8 --vhost shop\n  tercet bench amqp --in-flight 1 --messages 10000",
	}
	vhost := command.Flags().String("vhost", "/", "the `NAME` of the vhost for the queues")
	prefetch := command.Flags().Uint16("prefetch", 512, "the `COUNT` of unacknowledged messages that a consumer takes from a queue")
	return newProtocolBench(command, benchProtocol{
		service: doctor.AMQP, part: "queue", maxSizeMiB: 15, competes: true,
		usual: loadtest.Plan{Producers: 2, Consumers: 2, Partitions: 2, InFlight: 512},
		prepare: func(ctx context.Context, b *benchmark) (loadtest.Protocol, error) {
			amqp := loadtest.AMQP{Cluster: b.cluster, Vhost: *vhost, Prefetch: int(*prefetch)}
			for i := range b.plan.Partitions {
				amqp.Queues = append(amqp.Queues, fmt.Sprint(b.name, "-", i))
			}
			made, err := amqp.Declare(ctx, b.replicas)
			for _, name := range made {
				b.made = append(b.made, api.Ref{Kind: api.KindQueue, Vhost: *vhost, Name: name})
			}
			return amqp, err
		},
	})
}

func (b *benchmark) createTopic() error {
	err := b.call(http.MethodPost, api.TopicsPath, api.NewTopic{
		Name: b.name, Partitions: int32(b.plan.Partitions), ReplicationFactor: b.replicas,
		Configs: map[string]string{
			"retention.bytes":   strconv.Itoa(b.plan.Retention / b.plan.Partitions),
			"retention.ms":      fmt.Sprint(benchRetentionTime.Milliseconds()),
			"max.message.bytes": strconv.Itoa(loadtest.BatchBytes(b.plan.Size)),
		},
	}, &api.ChangedTopic{})
	if !isFinalRefusal(err) { // after which a topic of that name would be another's
		b.made = append(b.made, api.Ref{Kind: api.KindTopic, Name: b.name})
	}
	return err
}
