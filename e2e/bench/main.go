// Command bench measures Tercet: alone, and beside Apache Kafka, RabbitMQ and Apache RocketMQ on their own protocols.
// It prints Markdown tables, and exits with 1 if a target is missed or with 2 if it cannot measure.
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
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"tercet/e2e/bench/page"
	"tercet/e2e/bench/standin"
	"tercet/e2e/cluster"
)

const exitMissed, exitFailed = 1, 2

// bench is one invocation: its settings, and the targets missed so far.
type bench struct {
	tercet    cluster.Tercet
	cache     string
	dir       string // holds all data, and is deleted at the end
	cases     []benchCase
	onlyLoad  string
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

// A benchCase is what -case names.
type benchCase struct {
	name    string
	measure func(context.Context) error
}

func (b *bench) allCases() []benchCase {
	return []benchCase{
		{"throughput", b.contests(b.kafkaContest)},
		{"queues", b.contests(b.amqpContest)},
		{"sends", b.isolated("sends", b.contests(b.rocketMQContest))},
		{"limits", b.limits},
		{"failover", b.failover},
		{"queue-failover", b.queueFailover},
		{"rolling", b.rolling},
		{"startup", b.startup},
		{"transactions", b.transactions},
		{"retention", b.retention},
		{"large", b.large},
		{"rebuild", b.rebuild},
		{"timers", b.isolated("timers", b.timers)},
		{"backlog", b.backlog},
		{"growth", b.growth},
		{"cold", b.coldDrain},
		{"overload", b.overload},
		{"soak", b.soak},
	}
}

// scalingCases write into scalingPage, which lies beside -page.
var scalingCases = []string{"growth", "cold", "overload", "soak"}

const scalingPage = "scaling.md"

func main() {
	log.SetFlags(log.Ltime)
	if len(os.Args) > 1 && os.Args[1] == standInCommand {
		log.Fatal(standin.Serve(os.Args[2:]))
	}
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
	b := &bench{sizes: []int{1, 3}}
	b.cases = b.allCases()
	var names []string
	for _, c := range b.cases {
		names = append(names, c.name)
	}
	flag.StringVar(&b.tercet.Binary, "tercet", "../bin/tercet", "the binary to measure")
	flag.StringVar(&b.cache, "cache", "../.cache/e2e", "where Kafka, RocketMQ and RabbitMQ are installed")
	flag.StringVar(&b.dir, "dir", "../.cache/e2e", "a directory on the disk to measure")
	only := flag.String("case", "", fmt.Sprint("run only these, with commas between them, of ", names))
	flag.StringVar(&b.onlyLoad, "load", "", fmt.Sprint("run only one of a contest's loads: ", loadKeys))
	write := flag.Bool("write", false, "also write the tables and charts of the cases that run into -page")
	pagePath := flag.String("page", "../docs/performance.md", "the page that -write changes")
	nodes := flag.Int("nodes", 0, "run the cases that have both sizes only on 1 or only on 3 nodes")
	flag.BoolVar(&b.withKafka, "kafka", true, "compare with Kafka; without it, throughput and transactions have no target")
	flag.IntVar(&b.runs, "runs", 3, "runs of each measurement that is repeated")
	flag.IntVar(&b.trials, "trials", 5, "failovers of each kind; a queue has at least 3")
	flag.DurationVar(&b.duration, "duration", 3*time.Second, "how long a run of a contest or of transactions produces")
	flag.DurationVar(&b.warmup, "warmup", 0,
		"how long to warm up each peer (default: until its CPU per message stops falling, and a JVM at least 2m, or 5m on 3 nodes)")
	flag.DurationVar(&b.idle, "idle", 5*time.Second, "how long a node idles before its memory is read")
	flag.IntVar(&b.retentionMB, "retention-mb", 10_000, "what passes through a topic limited to a twentieth of it")
	flag.IntVar(&b.largeMB, "large-mb", 10_000, "what the large store holds; the small one holds a tenth")
	flag.IntVar(&b.rebuildMB, "rebuild-mb", 3000, "what each node holds when one is wiped")
	flag.IntVar(&b.memoryMiB, "memory-mib", 1024, "the --memory of a node with a large store, timers, a backlog or idle queues")
	flag.BoolVar(&b.withRocketMQ, "rocketmq", true, "compare with RocketMQ; without it, sends have no target")
	flag.IntVar(&b.senders, "senders", 64, "how many send at once, each waiting for its answer")
	flag.DurationVar(&b.sendDuration, "send-duration", 0, "how long a run of sends lasts (default -duration)")
	flag.IntVar(&b.pendingTimers, "timers", 1_000_000, "how many timers are pending; a tenth as many fall due at once")
	flag.BoolVar(&b.withRabbitMQ, "rabbitmq", true, "compare with RabbitMQ; without it, a queue's rate has no target")
	flag.IntVar(&b.backlogMessages, "backlog", 10_000_000, "how many messages wait in one queue")
	flag.IntVar(&b.idleQueues, "idle-queues", 50_000, "how many queues are declared and left idle")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q; -help lists the flags", flag.Arg(0))
	case b.onlyLoad != "" && !slices.Contains(loadKeys, b.onlyLoad):
		return nil, fmt.Errorf("-load must be one of %v", loadKeys)
	case b.onlyLoad != "" && *write:
		return nil, errors.New("-write replaces whole tables, so it cannot go with -load")
	case *nodes != 0 && !slices.Contains(b.sizes, *nodes):
		return nil, errors.New("-nodes must be 1 or 3")
	case b.runs < 1 || b.trials < 1 || b.duration <= 0:
		return nil, errors.New("-runs, -trials and -duration must be positive")
	case min(b.retentionMB, b.largeMB, b.rebuildMB) < 100:
		return nil, errors.New("-retention-mb, -large-mb and -rebuild-mb must be at least 100")
	case b.senders < 1 || b.sendDuration < 0:
		return nil, errors.New("-senders and -send-duration must be positive")
	case b.pendingTimers < 1000:
		return nil, errors.New("-timers must be at least 1000")
	case b.backlogMessages < 1 || b.idleQueues < 1 || b.idle <= 0:
		return nil, errors.New("-backlog, -idle-queues and -idle must be positive")
	}
	if *only != "" {
		all := b.cases
		b.cases = nil
		for name := range strings.SplitSeq(*only, ",") {
			if !slices.Contains(names, name) {
				return nil, fmt.Errorf("-case must be among %v", names)
			}
			b.cases = append(b.cases, all[slices.Index(names, name)])
		}
	}
	if *nodes != 0 {
		b.sizes = []int{*nodes}
	}
	if *write {
		results.page = *pagePath
		return b, page.Check(*pagePath)
	}
	return b, nil
}

// command is how to repeat a case, without the flags that only say where things are.
func command(name string) string {
	words := []string{"-case " + name}
	flag.Visit(func(f *flag.Flag) {
		if !slices.Contains([]string{"case", "write", "page", "tercet", "cache", "dir"}, f.Name) {
			words = append(words, fmt.Sprintf("-%s=%v", f.Name, f.Value))
		}
	})
	return "make bench ARGS='" + strings.Join(words, " ") + "'"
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
	machine, err := describeMachine(b.dir)
	if err != nil {
		return err
	}
	mainPage := results.page
	for _, c := range b.cases {
		if results.page = mainPage; mainPage != "" && slices.Contains(scalingCases, c.name) {
			results.page = filepath.Join(filepath.Dir(mainPage), scalingPage)
		}
		results.origin = fmt.Sprintf("From `%s`, on %s.", command(c.name), machine)
		if err := errors.Join(c.measure(ctx), results.failure); err != nil {
			if cause := context.Cause(ctx); cause != nil && !errors.Is(err, cause) {
				err = errors.Join(cause, err)
			}
			return fmt.Errorf("%s: %w", c.name, err)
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

// withRegistry is for brokers that need one more process, the cluster's last node, to find each other. It starts
// that first, and then them.
func (b *bench) withRegistry(
	ctx context.Context, broker cluster.Broker, size int, use func(brokers, registry *cluster.Cluster) error,
) error {
	return b.withCluster(ctx, broker, size+1, func(c *cluster.Cluster) error {
		brokers, registry := &cluster.Cluster{Nodes: c.Nodes[:size]}, &cluster.Cluster{Nodes: c.Nodes[size:]}
		if err := registry.Start(ctx); err != nil {
			return err
		}
		if err := brokers.Start(ctx); err != nil {
			return err
		}
		return use(brokers, registry)
	})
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
