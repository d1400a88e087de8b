package main

import (
	"fmt"
	"io"
	"runtime"
	"sync"

	"tercet/sim"
	"tercet/sim/scenario"
)

// lookAhead bounds how far the workers may run ahead of the slowest unfinished run.
const lookAhead = 256

// A batch is every seed of every scenario.
type batch struct {
	options   runOptions
	scenarios []*scenario.Scenario
}

// A job is one run. Its outcome may be read once done is closed.
type job struct {
	scenario *scenario.Scenario
	seed     uint64
	done     chan struct{}

	plan   scenario.Plan
	result sim.Result
	err    error
}

// start runs the jobs on all cores, and returns them in order. Stop waits for those that have begun.
func (b batch) start() (jobs <-chan *job, stop func()) {
	stopped := make(chan struct{})
	var workers sync.WaitGroup
	ordered, work := make(chan *job, lookAhead), make(chan *job)
	go func() {
		defer close(ordered)
		defer close(work)
		for _, s := range b.scenarios {
			for i := range b.options.seeds {
				next := &job{scenario: s, seed: b.options.firstSeed + i, done: make(chan struct{})}
				select {
				case work <- next:
				case <-stopped:
					return
				}
				select {
				case ordered <- next:
				case <-stopped:
					return
				}
			}
		}
	}()
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for j := range work {
				if j.plan, j.err = j.scenario.Plan(j.seed); j.err == nil {
					j.result = sim.Run(j.plan, j.seed)
				}
				close(j.done)
			}
		})
	}
	return ordered, func() {
		close(stopped)
		workers.Wait()
	}
}

// run prints a line for each run on stdout, and everything else on stderr.
func (b batch) run(stdout, stderr io.Writer) error {
	jobs, stop := b.start()
	defer stop()
	totals := newSummary()
	bar := newProgressBar(stderr, uint64(len(b.scenarios))*b.options.seeds)
	for j := range jobs {
		<-j.done
		bar.erase()
		if j.err != nil {
			return fmt.Errorf("%w (with what seed %d draws for the other keys)", j.err, j.seed)
		}
		totals.add(j.result)
		if _, err := fmt.Fprintln(stdout, j.line()); err != nil {
			return err
		}
		if j.failed() || b.options.trace {
			keepFiles := b.options.trace || totals.failed <= maxRecordedFailures
			if err := j.explain(stderr, b.options.outDir, keepFiles); err != nil {
				return err
			}
		}
		if j.failed() && totals.failed == 1 && b.options.shrink {
			if err := j.shrink(stderr, b.options.outDir); err != nil {
				return err
			}
		}
		bar.draw(totals.runs, totals.failed)
	}
	bar.erase()
	if _, err := io.WriteString(stderr, totals.String()); err != nil {
		return err
	}
	if totals.failed > 0 {
		return fmt.Errorf("%d of %d runs failed", totals.failed, totals.runs)
	}
	return nil
}

func (j *job) failed() bool { return len(j.result.Violations) > 0 }

func (j *job) line() string {
	verdict := "ok  "
	if j.failed() {
		verdict = "FAIL"
	}
	return fmt.Sprintf("%s scenario=%s seed=%d trace=%016x acked=%d nodes=%d simulated=%.0fs events=%d",
		verdict, j.scenario.Name, j.seed, j.result.Hash, j.result.Acked, j.plan.Nodes,
		j.result.Simulated.Seconds(), j.result.World.Events)
}
