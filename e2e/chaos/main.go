// Command chaos runs three real nodes and real clients under a seeded schedule of faults, and gives what the
// clients saw to the simulator's checkers. It exits with 1 on any failure. docs/chaos.md has the method. Run it
// with `make chaos`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"tercet/checker"
	"tercet/e2e/cluster"
)

// A run is one cluster, and all that has been done to it.
type run struct {
	duration, roundTime time.Duration

	cluster *cluster.Cluster
	links   *cluster.Links
	directs []*cluster.Direct // by node
	nemesis *nemesis
	churn   *churn
	// logs holds each finished round's partitions, as they were drained.
	logs              map[checker.Partition][]checker.Record
	acked, operations int
}

func main() {
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	r := &run{links: cluster.NewLinks(), logs: map[checker.Partition][]checker.Record{}}
	flag.DurationVar(&r.duration, "duration", 15*time.Minute, "how long to start new faults for")
	flag.DurationVar(&r.roundTime, "round", time.Minute, "how long one history is")
	seed := flag.Uint64("seed", 0, "chooses the faults (default: a random one)")
	binary := flag.String("tercet", "../bin/tercet-failpoints", "a binary built with -tags failpoints")
	dir := flag.String("dir", "../.cache/e2e", "where data and logs go; a failed run leaves them there")
	flag.Parse()
	if flag.NArg() > 0 || r.duration <= 0 || r.roundTime <= 0 {
		log.Fatal("give only flags, and positive durations; -help lists them")
	}
	if *seed == 0 {
		*seed = 1 + rand.Uint64N(1e9)
	}
	log.Printf("seed %d", *seed)
	if err := r.execute(*binary, *dir, *seed); err != nil {
		log.Fatalf("FAILED with -seed %d: %v", *seed, err)
	}
	log.Print("passed")
}

func (r *run) execute(binary, dir string, seed uint64) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	defer r.links.Close()
	flags := []string{"--segment-size", "1MiB", "--scrub-interval", "2s", "--memory", "256MiB"}
	r.cluster, err = cluster.New(ctx, cluster.Tercet{Binary: binary, Flags: flags, Links: r.links}, 3, dir)
	if err != nil {
		return err
	}
	r.nemesis = newNemesis(r.cluster, r.links, seed)
	err = r.rounds(ctx)
	r.cluster.Kill()
	r.report()
	if err == nil {
		err = r.checkEffort()
	}
	if err != nil {
		return fmt.Errorf("%w\nthe nodes' data and logs are in %s", err, r.cluster.Dir())
	}
	return r.cluster.Close()
}

func (r *run) rounds(ctx context.Context) (err error) {
	for _, node := range r.cluster.Nodes {
		direct, err := node.Direct()
		if err != nil {
			return err
		}
		defer direct.Close()
		r.directs = append(r.directs, direct)
	}
	if err := r.cluster.Start(ctx); err != nil {
		return err
	}
	if r.churn, err = newChurn(ctx, r.cluster); err != nil {
		return err
	}
	deadline := time.Now().Add(r.duration)
	for number := 1; time.Now().Before(deadline); number++ {
		if err := r.round(ctx, number, min(r.roundTime, time.Until(deadline))); err != nil {
			return fmt.Errorf("round %d: %w", number, err)
		}
	}
	return errors.Join(r.reread(ctx), r.cluster.Crashed())
}

// round puts a new topic and group through faults, heals the cluster, drains the topic and checks the history.
func (r *run) round(ctx context.Context, number int, length time.Duration) error {
	w, err := startWorkload(ctx, r, fmt.Sprint("round-", number))
	if err != nil {
		return err
	}
	defer w.stop()
	for end := time.Now().Add(length); time.Now().Before(end); {
		if err := r.nemesis.strike(ctx); err != nil {
			return err
		}
	}
	if err := r.cluster.AwaitWhole(ctx); err != nil {
		return err
	}
	err = w.finish(ctx)
	w.stop()
	report := checker.Check(&w.history)
	r.acked, r.operations = r.acked+report.Acked, r.operations+report.Operations
	for _, violation := range report.Violations {
		err = errors.Join(err, fmt.Errorf("broken: %s: %s", violation.Promise, violation.Detail))
	}
	log.Printf("round %d: %d messages acknowledged, %d operations checked", number, report.Acked, report.Operations)
	return errors.Join(err, r.churn.check(ctx, r), r.cluster.Crashed())
}

// reread shows that later faults took nothing from earlier rounds.
func (r *run) reread(ctx context.Context) error {
	for partition, want := range r.logs {
		got, err := r.read(ctx, partition, 0, func(checker.Poll) {})
		if err != nil {
			return err
		}
		for i, record := range want {
			if i >= len(got) || got[i] != record {
				return fmt.Errorf("%s has lost or changed offset %d since its round", partition, record.Offset)
			}
		}
		if len(got) > len(want) {
			return fmt.Errorf("%s has grown from %d to %d since its round", partition, len(want), len(got))
		}
	}
	return nil
}

// read returns a partition from an offset to its end, and shows each fetch to polled.
func (r *run) read(
	ctx context.Context, partition checker.Partition, from int64, polled func(checker.Poll),
) (records []checker.Record, err error) {
	for end := int64(-1); from != end; {
		err := r.askLeader(ctx, func(direct *cluster.Direct) error {
			start := now()
			fetched, err := direct.Fetch(ctx, partition.Topic, partition.Index, from)
			if err != nil {
				return err
			}
			if len(fetched.Records) == 0 && from != fetched.HighWatermark {
				return fmt.Errorf("got nothing, though the end is %d", fetched.HighWatermark)
			}
			poll := checker.Poll{
				Span: since(start), Client: "finisher", Partition: partition, From: from,
				Records: toRecords(fetched.Records), Final: true,
			}
			polled(poll)
			records, end = append(records, poll.Records...), fetched.HighWatermark
			if len(poll.Records) > 0 {
				from = records[len(records)-1].Offset + 1
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("reading %s at offset %d: %w", partition, from, err)
		}
	}
	return records, nil
}

// askLeader tries the nodes in turn until one answers.
func (r *run) askLeader(ctx context.Context, ask func(*cluster.Direct) error) error {
	return cluster.Retry(ctx, 50*time.Millisecond, func(context.Context) (failures error) {
		for _, direct := range r.directs {
			err := ask(direct)
			if err == nil {
				return nil
			}
			failures = errors.Join(failures, err)
		}
		return failures
	})
}

func (r *run) report() {
	fmt.Print("\n| Fault | Tried | Fired |\n| --- | --- | --- |\n")
	for _, name := range slices.Sorted(maps.Keys(r.nemesis.tried)) {
		fmt.Printf("| %s | %d | %d |\n", name, r.nemesis.tried[name], r.nemesis.fired[name])
	}
	fmt.Printf("\n%d messages acknowledged, %d operations checked.\n\n", r.acked, r.operations)
}

// checkEffort fails a run that passed only because it did too little.
func (r *run) checkEffort() (err error) {
	const ackedPerSecond, timePerFault, timeForAllKinds = 50, 30 * time.Second, 10 * time.Minute
	if least := int(r.duration.Seconds() * ackedPerSecond); r.acked < least {
		err = fmt.Errorf("only %d messages were acknowledged, want %d", r.acked, least)
	}
	fired := 0
	for _, fault := range r.nemesis.faults {
		count := r.nemesis.fired[fault.name]
		if fired += count; count == 0 && r.duration >= timeForAllKinds {
			err = errors.Join(err, fmt.Errorf("%q never fired", fault.name))
		}
	}
	if least := max(1, int(r.duration/timePerFault)); fired < least {
		err = errors.Join(err, fmt.Errorf("only %d faults fired, want %d", fired, least))
	}
	return err
}

var began = time.Now()

// now is the clock of every history.
func now() time.Duration { return time.Since(began) }

func since(start time.Duration) checker.Span { return checker.Span{Start: start, End: now()} }

// pause reports whether ctx outlasted it.
func pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}
