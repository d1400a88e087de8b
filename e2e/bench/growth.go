package main

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"tercet/e2e/cluster"
)

var onlyDimension = flag.String("dimension", "", "run only those dimensions of the case growth whose names start with this")

const (
	growthFactor = 10
	// growthNoise is how much more a unit may cost at ten times the size, and count as the same.
	growthNoise = 1.5
	// defaultMemoryMiB is a node's --memory unless it is set.
	defaultMemoryMiB = 1024

	idleFor, trafficFor = 5 * time.Second, 5 * time.Second
	// A node idles for at least two periods, and up to idlePeriods until it takes no more than calmShare of one.
	idlePeriods, calmShare = 6, idleFor / 40
	// cpuTick is the step in which the kernel reports CPU time.
	cpuTick           = 10 * time.Millisecond
	bystanderInterval = 20 * time.Millisecond
)

// A dimension is one way in which a node's work grows.
type dimension struct {
	name  string
	usual int
	// unit is what the traffic's CPU time is divided by.
	unit string
	// build makes what has that size. It lasts until ctx ends.
	build func(ctx context.Context, c *cluster.Cluster, size int) (traffic, error)
}

// A traffic passes checked messages. It calls begin once its clients are warm, and returns the units since.
type traffic func(ctx context.Context, begin func()) (units float64, err error)

// A phase is what a node did during some work.
type phase struct {
	took, cpu, longestPause time.Duration
	peakRSS                 float64
}

// growthCosts are those of one size.
type growthCosts struct {
	setup, idle, busy phase
	units             float64
}

func (b *bench) growth(ctx context.Context) error {
	var rows [][]string
	for _, d := range dimensions {
		if !strings.HasPrefix(d.name, *onlyDimension) {
			continue
		}
		var costs [2]growthCosts
		for i, size := range []int{d.usual, growthFactor * d.usual} {
			log.Printf("%s: %d", d.name, size)
			err := b.withQueueStore(ctx, 1, 1<<30, nil, func(c *cluster.Cluster) error { return costs[i].measure(ctx, c, d, size) })
			if err != nil {
				return fmt.Errorf("%s, %d: %w", d.name, size, err)
			}
		}
		rows = append(rows, costs[0].row(d, d.usual, ""), costs[1].row(d, growthFactor*d.usual, b.judgeGrowth(d, costs[0], costs[1])))
	}
	if len(rows) == 0 {
		return fmt.Errorf("no dimension's name starts with %q", *onlyDimension)
	}
	printTable("Cost as the work grows", []string{
		"What grows", "Size", "Set-up, s", "Set-up CPU, s", "Idle CPU, ms a second", "CPU under traffic, µs",
		"Longest pause in set-up, idle and traffic, ms", "Peak RSS, MiB", "Verdict",
	}, rows)
	return nil
}

func (g *growthCosts) measure(parent context.Context, c *cluster.Cluster, d dimension, size int) (err error) {
	ctx, stop := context.WithCancel(parent)
	defer stop()
	var pass traffic
	g.setup, err = observe(ctx, c, func(func()) (err error) {
		pass, err = d.build(ctx, c, size)
		return err
	})
	if err != nil {
		return err
	}
	log.Print("idling")
	if g.idle, err = observeIdle(ctx, c); err != nil {
		return err
	}
	log.Print("passing messages")
	g.busy, err = observe(ctx, c, func(begin func()) (err error) {
		g.units, err = pass(ctx, begin)
		return err
	})
	return err
}

// observeIdle gives the calmest of a few periods, since a checkpoint and the index's compaction follow a set-up.
func observeIdle(ctx context.Context, c *cluster.Cluster) (calmest phase, err error) {
	for period := 0; period < idlePeriods && err == nil; period++ {
		var p phase
		p, err = observe(ctx, c, func(func()) error { return sleep(ctx, idleFor) })
		if period == 0 || p.cpu < calmest.cpu {
			calmest = p
		}
		if period > 0 && p.cpu <= calmShare {
			break
		}
	}
	return calmest, err
}

// microsPerUnit leaves out what the node would have spent idle, since a slower client makes the traffic last longer.
func (g growthCosts) microsPerUnit() float64 {
	idle := g.idle.cpu.Seconds() * g.busy.took.Seconds() / g.idle.took.Seconds()
	return max(g.busy.cpu.Seconds()-idle, cpuTick.Seconds()) * 1e6 / g.units
}

func (g growthCosts) row(d dimension, size int, verdict string) []string {
	return []string{
		d.name, fmt.Sprint(size), fmt.Sprintf("%.2f", g.setup.took.Seconds()), fmt.Sprintf("%.2f", g.setup.cpu.Seconds()),
		fmt.Sprintf("%.0f", float64(g.idle.cpu.Milliseconds())/g.idle.took.Seconds()),
		fmt.Sprintf("%.1f a %s", g.microsPerUnit(), d.unit),
		fmt.Sprintf("%d, %d, %d", g.setup.longestPause.Milliseconds(), g.idle.longestPause.Milliseconds(), g.busy.longestPause.Milliseconds()),
		fmt.Sprintf("%.0f", g.busy.peakRSS/(1<<20)), verdict,
	}
}

// judgeGrowth lets set-up and memory follow the size, and nothing else.
func (b *bench) judgeGrowth(d dimension, usual, large growthCosts) string {
	var grown []string
	for _, check := range []struct {
		what string
		met  bool
	}{
		{"set-up", large.setup.cpu.Seconds() <= growthNoise*growthFactor*(usual.setup.cpu+cpuTick).Seconds()},
		{"idle CPU", large.idle.cpu <= growthFactor*(usual.idle.cpu+cpuTick)},
		{"CPU under traffic", large.microsPerUnit() <= growthNoise*usual.microsPerUnit()},
		{"memory", large.busy.peakRSS <= min(growthFactor*usual.busy.peakRSS, defaultMemoryMiB<<20)},
	} {
		if !check.met {
			grown = append(grown, check.what)
		}
	}
	what := strings.Join(grown, ", ")
	return strings.TrimSpace(b.judge(what == "", fmt.Sprintf("the growth of %s: %s", d.name, what)) + " " + what)
}

// observe measures work, from its start or else from its call of begin.
func observe(ctx context.Context, c *cluster.Cluster, work func(begin func()) error) (p phase, err error) {
	watching, stop := context.WithCancel(ctx)
	defer stop()
	var pauses []pause
	var bystander errgroup.Group
	bystander.Go(func() (err error) { pauses, err = standBy(watching, c.Brokers()[0]); return err })

	var start time.Time
	var before float64
	begin := func() {
		used, readErr := readUsage(c)
		start, before, err = time.Now(), used.cpuSeconds, errors.Join(err, readErr)
	}
	begin()
	workErr := work(begin)
	after, afterErr := readUsage(c)
	p = phase{took: time.Since(start), cpu: time.Duration((after.cpuSeconds - before) * float64(time.Second)), peakRSS: after.peakRSS}
	stop()
	err = errors.Join(err, workErr, afterErr, bystander.Wait())
	for _, one := range pauses {
		if one.ended.After(start) {
			p.longestPause = max(p.longestPause, one.took)
		}
	}
	return p, err
}

type pause struct {
	ended time.Time
	took  time.Duration
}

// standBy times a small request again and again, until ctx ends.
func standBy(ctx context.Context, address string) (pauses []pause, err error) {
	// The last request is waited for, since it may be the slowest.
	patient, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(cluster.Patience, stop) })()
	err = withSocket(patient, address, func(socket net.Conn) error {
		for sleep(ctx, bystanderInterval) == nil {
			start := time.Now()
			if err := askVersions(socket); err != nil {
				return fmt.Errorf("the bystander: %w", err)
			}
			pauses = append(pauses, pause{time.Now(), time.Since(start)})
		}
		return nil
	})
	return pauses, err
}

func writeKafkaRequest(socket net.Conn, request kmsg.Request) error {
	_, err := socket.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("bench")).AppendRequest(nil, request, 1))
	return err
}

func askVersions(socket net.Conn) error {
	if err := writeKafkaRequest(socket, kmsg.NewPtrApiVersionsRequest()); err != nil {
		return err
	}
	var size uint32
	if err := binary.Read(socket, binary.BigEndian, &size); err != nil {
		return err
	}
	_, err := io.CopyN(io.Discard, socket, int64(size))
	return err
}
