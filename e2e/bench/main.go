// Command bench measures start-up, failover, rolling restarts, throughput and transactions beside Apache Kafka, retention,
// large stores, rebuilding, sends and timers beside Apache RocketMQ, and queues beside RabbitMQ. It prints Markdown tables, and
// exits with 1 if a target is missed or with 2 if it cannot measure.
// docs/performance.md has the method. Run it with `make bench`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"tercet/e2e/cluster"
)

const exitMissed, exitFailed = 1, 2

// bench is one invocation: its settings, and the targets missed so far.
type bench struct {
	tercet    cluster.Tercet
	cache     string
	dir       string // holds all data, and is deleted at the end
	cases     []string
	sizes     []int
	withKafka bool
	runs      int
	trials    int
	duration  time.Duration
	warmup    time.Duration
	idle      time.Duration

	retentionMB, largeMB, rebuildMB, memoryMiB int

	withRocketMQ           bool
	senders, pendingTimers int
	sendDuration           time.Duration

	withRabbitMQ                bool
	backlogMessages, idleQueues int

	missed []string
}

func main() {
	log.SetFlags(log.Ltime)
	// The client shares the cores with the brokers, so it spends memory to save their time.
	debug.SetGCPercent(400)
	b, err := parseFlags()
	if err == nil {
		err = b.run()
	}
	if err != nil {
		log.Print(err)
		os.Exit(exitFailed)
	}
	for _, miss := range b.missed {
		log.Print("missed: ", miss)
	}
	if len(b.missed) > 0 {
		os.Exit(exitMissed)
	}
}

func parseFlags() (*bench, error) {
	b := &bench{
		cases: []string{
			"startup", "failover", "rolling", "throughput", "transactions", "retention", "large", "rebuild", "sends",
			"timers", "queues", "backlog", "queue-failover",
		},
		sizes: []int{1, 3},
	}
	flag.StringVar(&b.tercet.Binary, "tercet", "../bin/tercet", "the binary to measure")
	flag.StringVar(&b.cache, "cache", "../.cache/e2e", "where Kafka, RocketMQ and RabbitMQ are installed")
	flag.StringVar(&b.dir, "dir", "../.cache/e2e", "a directory on the disk to measure")
	only := flag.String("case", "", fmt.Sprint("run only one of ", b.cases))
	nodes := flag.Int("nodes", 0, "run start-up, throughput, transactions, sends, queues and idle queues only on 1 or only on 3 nodes")
	flag.BoolVar(&b.withKafka, "kafka", true, "compare with Kafka; without it, throughput and transactions have no target")
	flag.IntVar(&b.runs, "runs", 3, "runs of each start-up, rolling restart, throughput, transactions, sends and queues measurement")
	flag.IntVar(&b.trials, "trials", 5, "failovers of each kind; a queue has at least 3")
	flag.DurationVar(&b.duration, "duration", 5*time.Second, "how long a run of throughput, transactions or queues produces")
	flag.DurationVar(&b.warmup, "warmup", 0,
		"how long to warm up Kafka (default 2m, or 5m on 3 nodes) and each RocketMQ that takes sends (default 2m)")
	flag.DurationVar(&b.idle, "idle", 5*time.Second, "how long a node idles before its memory is read")
	flag.IntVar(&b.retentionMB, "retention-mb", 10_000, "what passes through a topic limited to a twentieth of it")
	flag.IntVar(&b.largeMB, "large-mb", 10_000, "what the large store holds; the small one holds a tenth")
	flag.IntVar(&b.rebuildMB, "rebuild-mb", 3000, "what each node holds when one is wiped")
	flag.IntVar(&b.memoryMiB, "memory-mib", 1024, "the --memory of a node with a large store, timers, a backlog or idle queues")
	flag.BoolVar(&b.withRocketMQ, "rocketmq", true, "compare with RocketMQ; without it, sends have no target")
	flag.IntVar(&b.senders, "senders", 64, "how many send at once, each waiting for its answer")
	flag.DurationVar(&b.sendDuration, "send-duration", 3*time.Second, "how long a run of sends lasts")
	flag.IntVar(&b.pendingTimers, "timers", 1_000_000, "how many timers are pending; a tenth as many fall due at once")
	flag.BoolVar(&b.withRabbitMQ, "rabbitmq", true, "compare with RabbitMQ; without it, a queue's rate has no target")
	flag.IntVar(&b.backlogMessages, "backlog", 10_000_000, "how many messages wait in one queue")
	flag.IntVar(&b.idleQueues, "idle-queues", 50_000, "how many queues are declared and left idle")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q; -help lists the flags", flag.Arg(0))
	case *only != "" && !slices.Contains(b.cases, *only):
		return nil, fmt.Errorf("-case must be one of %v", b.cases)
	case *nodes != 0 && !slices.Contains(b.sizes, *nodes):
		return nil, errors.New("-nodes must be 1 or 3")
	case b.runs < 1 || b.trials < 1 || b.duration <= 0:
		return nil, errors.New("-runs, -trials and -duration must be positive")
	case min(b.retentionMB, b.largeMB, b.rebuildMB) < 100:
		return nil, errors.New("-retention-mb, -large-mb and -rebuild-mb must be at least 100")
	case b.senders < 1 || b.sendDuration <= 0:
		return nil, errors.New("-senders and -send-duration must be positive")
	case b.pendingTimers < 1000:
		return nil, errors.New("-timers must be at least 1000")
	case b.backlogMessages < 1 || b.idleQueues < 1 || b.idle <= 0:
		return nil, errors.New("-backlog, -idle-queues and -idle must be positive")
	}
	if *only != "" {
		b.cases = []string{*only}
	}
	if *nodes != 0 {
		b.sizes = []int{*nodes}
	}
	return b, nil
}

func (b *bench) run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if b.dir, err = os.MkdirTemp(b.dir, "bench-data-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.dir)) }()
	ctx, stopGuard := guardDisk(ctx, b.dir)
	defer stopGuard(nil)
	measure := map[string]func(context.Context) error{
		"startup": b.startup, "failover": b.failover, "rolling": b.rolling, "throughput": b.throughput,
		"transactions": b.transactions, "retention": b.retention, "large": b.large, "rebuild": b.rebuild,
		"sends": b.isolated("sends", b.sends), "timers": b.isolated("timers", b.timers),
		"queues": b.queues, "backlog": b.backlog, "queue-failover": b.queueFailover,
	}
	for _, name := range b.cases {
		if err := measure[name](ctx); err != nil {
			if cause := context.Cause(ctx); cause != nil && !errors.Is(err, cause) {
				err = errors.Join(cause, err)
			}
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// withCluster lays a cluster out, calls use, and deletes the cluster. An error comes with the nodes' logs.
func (b *bench) withCluster(
	ctx context.Context, broker cluster.Broker, size int, use func(*cluster.Cluster) error,
) error {
	c, err := cluster.New(ctx, broker, size, b.dir)
	if err != nil {
		return err
	}
	if err = errors.Join(use(c), c.Crashed()); err != nil && ctx.Err() == nil {
		err = fmt.Errorf("%w\n%s", err, c.Logs())
	}
	return errors.Join(err, c.Close())
}

// judge records a missed target, and returns the word for the table.
func (b *bench) judge(met bool, what string) string {
	if met {
		return "met"
	}
	b.missed = append(b.missed, what)
	return "**missed**"
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}
