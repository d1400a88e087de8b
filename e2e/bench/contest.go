package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync/atomic"
	"time"

	"tercet/e2e/cluster"
)

// leadInDivisor makes the untimed start of each run that part of the timed rest.
const leadInDivisor = 4

// A contest is Tercet beside one other broker, on that broker's protocol and on one size of cluster.
type contest struct {
	protocol string
	size     int
	// workloads begins with the one by which a warm-up is judged.
	workloads []workload
	drive     driver
	duration  time.Duration
	// withPeers starts the other broker's clusters, calls use, and deletes them. It is nil if they are left out.
	withPeers func(ctx context.Context, size int, use func([]*peer) error) error
}

// loadKeys are those of all workloads.
var loadKeys = []string{"rate", "latency", "small", "partitions"}

// A workload is what the clients do in a run, and by how much Tercet must win at it.
type workload struct {
	key, name              string // for -load, and for tables
	valueBytes, partitions int
	// paced offers [pacedRate] and measures latency. Any other workload goes as fast as it can.
	paced bool
	// keepsTopic gives a peer one topic for all runs, since it is slow to make. Such a workload comes last, and has
	// an untimed run in place of a part in the warm-up.
	keepsTopic bool

	// The goals are against the peer at equal durability, and at its defaults.
	synced, defaults goal
}

// A goal says how many times better than the peer Tercet must be. Zero is no target.
type goal struct{ rate, cpu, p99, memory float64 }

// speedGoal and latencyGoal both ask for less memory than the peer's too.
func speedGoal(rate, cpu float64) goal { return goal{rate: rate, cpu: cpu, memory: 1} }
func latencyGoal(p99 float64) goal     { return goal{p99: p99, memory: 1} }

func pacedWorkload(partitions int, defaults goal) workload {
	return workload{
		key: "latency", name: fmt.Sprintf("1 KiB at %d a second", pacedRate), valueBytes: valueBytes,
		partitions: partitions, paced: true, synced: latencyGoal(2), defaults: defaults,
	}
}

// A venue is where a run takes place.
type venue struct {
	server
	// isPeer marks a cluster that outlives the run, and defaults one that is to run at its defaults.
	isPeer, defaults bool
	// answersOnly marks a server that keeps nothing, so there are no consumers.
	answersOnly bool
}

// A driver connects a protocol's producers and consumers to a new topic or queue, and calls use.
type driver func(ctx context.Context, at venue, w workload, watch *stopwatch, use func(session) error) error

// A session is connected clients.
type session struct {
	flow flow
	// step is how many messages a producer sends each time that it is told to go on.
	step int
	// failed, if set, counts the sends that were refused and replaced.
	failed func() int
}

// newName is for a topic or a queue that no earlier run has had.
func newName(prefix string) string { return fmt.Sprint(prefix, lastMessageID.Add(1)) }

// An entrant is a broker with one setting, and its runs of one workload.
type entrant struct {
	name string
	// peer is nil for one of our own programs, which gets a new cluster for each run.
	peer     *peer
	defaults bool
	turn     func(run func(venue) error) error

	perSecond, cpuMicros, clientMicros, peakMiB, p50, p99, p999 samples
	failed                                                      int
}

// A heat is one workload's runs. Tercet is its first entrant.
type heat struct {
	workload
	entrants []*entrant
	// diskMiB is the disk's best synced rate in each round.
	diskMiB samples
}

// contests makes a case of a protocol's contest on each size of cluster.
func (b *bench) contests(plan func(size int) contest) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, size := range b.sizes {
			c := plan(size)
			if len(b.chosen(c.workloads)) == 0 {
				log.Printf("%s has no load %q", c.title(), b.onlyLoad)
				continue
			}
			log.Print(c.title())
			var err error
			if c.withPeers == nil {
				err = b.compete(ctx, c, nil)
			} else {
				err = c.withPeers(ctx, size, func(peers []*peer) error { return b.compete(ctx, c, peers) })
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

func (b *bench) chosen(all []workload) []workload {
	return slices.DeleteFunc(slices.Clone(all), func(w workload) bool { return b.onlyLoad != "" && w.key != b.onlyLoad })
}

func (c contest) title() string {
	return c.protocol + " on " + counted(c.size, "node")
}

// compete warms the peers up, and then takes the entrants in turn, one run at a time.
func (b *bench) compete(ctx context.Context, c contest, peers []*peer) error {
	for _, p := range peers {
		if err := giveFloor(ctx, peers, p); err != nil {
			return err
		}
		if err := b.warm(ctx, c, p); err != nil {
			return err
		}
	}
	var heats []heat
	for _, w := range b.chosen(c.workloads) {
		h := heat{workload: w, entrants: []*entrant{b.tercetEntrant(ctx, c.size)}}
		for _, p := range peers {
			h.entrants = append(h.entrants, p.entrants()...)
			if w.keepsTopic {
				if err := b.rehearse(ctx, c, peers, p, w); err != nil {
					return err
				}
			}
		}
		for range b.runs {
			if err := b.round(ctx, c, peers, &h); err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
		}
		heats = append(heats, h)
	}
	b.printContest(c, peers, heats)
	return nil
}

func (b *bench) round(ctx context.Context, c contest, peers []*peer, h *heat) error {
	for _, e := range h.entrants {
		if err := giveFloor(ctx, peers, e.peer); err != nil {
			return err
		}
		if err := b.runEntrant(ctx, c, h.workload, e); err != nil {
			return fmt.Errorf("%s: %w", e.name, err)
		}
	}
	if len(peers) == 0 || h.paced {
		return nil
	}
	if err := giveFloor(ctx, peers, nil); err != nil {
		return err
	}
	rate, err := b.bestDiskRate()
	h.diskMiB = append(h.diskMiB, rate)
	return err
}

func (b *bench) tercetEntrant(ctx context.Context, size int) *entrant {
	return &entrant{name: "Tercet", turn: func(run func(venue) error) error {
		return b.withQueueStore(ctx, size, 0, nil, func(c *cluster.Cluster) error {
			return run(venue{server: tercetServer(c)})
		})
	}}
}

// runEntrant adds a run to an entrant's. A peer gets more than one try, since its warm-up is long to lose.
func (b *bench) runEntrant(ctx context.Context, c contest, w workload, e *entrant) error {
	for {
		err := b.tryRun(ctx, c, w, e)
		if err == nil || e.peer == nil || e.peer.repeats == maxRepeats || ctx.Err() != nil {
			return err
		}
		e.peer.repeats++
		log.Printf("repeating a run of %s: %v", e.name, err)
		if err := e.peer.settle(ctx); err != nil {
			return err
		}
	}
}

// A lap is what was measured in one flow.
type lap struct {
	messages      float64
	elapsed       time.Duration
	before, after usage
	latencies     samples
	failed        int
}

func (b *bench) tryRun(ctx context.Context, c contest, w workload, e *entrant) error {
	var timed lap
	err := e.turn(func(at venue) error {
		var watch *stopwatch
		if w.paced {
			watch = &stopwatch{}
		}
		if err := resetPeaks(at.brokers); err != nil {
			return err
		}
		return c.drive(ctx, at, w, watch, func(s session) (err error) {
			for _, duration := range []time.Duration{c.duration / leadInDivisor, c.duration} {
				if err := prepareDisk(b.dir, runBytes); err != nil {
					return err
				}
				if timed, err = s.lap(at.brokers, w, watch, duration); err != nil {
					return err
				}
			}
			return nil
		})
	})
	if err == nil && timed.messages == 0 {
		err = errors.New("the run is too short for one message")
	}
	if err == nil {
		e.add(w, timed)
	}
	return err
}

// lap's clock stops when every message has been both acknowledged and verified by a consumer.
func (s session) lap(c *cluster.Cluster, w workload, watch *stopwatch, duration time.Duration) (l lap, err error) {
	if l.before, err = readUsage(c); err != nil {
		return l, err
	}
	var steps atomic.Int64
	maxSteps := int64(runBytes / len(c.Nodes) / w.valueBytes / s.step)
	counted := func(more func() bool) error {
		return s.flow(func() bool {
			if steps.Load() >= maxSteps || !more() {
				return false
			}
			steps.Add(1)
			return true
		})
	}
	start := time.Now()
	if w.paced {
		l.latencies, err = watch.offer(duration, counted)
	} else {
		err = counted(during(duration))
	}
	l.elapsed, l.messages = time.Since(start), float64(steps.Load())*float64(s.step)
	if err != nil {
		return l, err
	}
	if s.failed != nil {
		l.failed = s.failed()
	}
	l.after, err = readUsage(c)
	return l, err
}

func (e *entrant) add(w workload, l lap) {
	rate, cpu := l.messages/l.elapsed.Seconds(), (l.after.cpuSeconds-l.before.cpuSeconds)*1e6/l.messages
	e.perSecond, e.cpuMicros = append(e.perSecond, rate), append(e.cpuMicros, cpu)
	e.clientMicros = append(e.clientMicros, (l.after.clientSeconds-l.before.clientSeconds)*1e6/l.messages)
	e.peakMiB = append(e.peakMiB, l.after.peakRSS/mib)
	e.failed += l.failed
	var tail string
	if w.paced {
		e.p50, e.p99 = append(e.p50, l.latencies.median()), append(e.p99, l.latencies.percentile(99))
		e.p999 = append(e.p999, l.latencies.perMille(999))
		tail = fmt.Sprintf(", p99 %.2f ms", l.latencies.percentile(99))
	}
	log.Printf("%s, %s: %.0f messages/s, %.2f µs each%s", e.name, w.name, rate, cpu, tail)
}
