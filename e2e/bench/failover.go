package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"tercet/e2e/cluster"
)

const (
	failoverTopic  = "failover"
	requestTimeout = time.Second
	retryBackoff   = 100 * time.Millisecond
	// killTargetMs is how soon writes and confirms must resume after a kill -9.
	killTargetMs = 400
	// steadyWrites are acknowledged before a fault, and again after it.
	steadyWrites  = 100
	writeInterval = 5 * time.Millisecond
)

// fault is a way to lose a leader, and to get it back.
type fault struct {
	name     string
	targetMs float64
	// redials lets the client connect again at once to a node that has just timed out. It then spends
	// several timeouts in a row there, whatever the cluster does, so the row has no target.
	redials bool
	inflict func(*cluster.Node) error
	undo    func(*cluster.Node) error
}

var faults = []fault{
	{
		name: "kill -9", targetMs: killTargetMs,
		inflict: func(node *cluster.Node) error { node.Kill(); return nil },
		undo:    func(*cluster.Node) error { return nil }, // starting the cluster revives it
	},
	{name: "SIGSTOP", targetMs: 3000, inflict: suspend, undo: resume},
	{name: "SIGSTOP, client redials at once", redials: true, inflict: suspend, undo: resume},
}

func suspend(node *cluster.Node) error { return node.Process.Signal(syscall.SIGSTOP) }
func resume(node *cluster.Node) error  { return node.Process.Signal(syscall.SIGCONT) }

func (b *bench) failover(ctx context.Context) error {
	return b.withCluster(ctx, b.tercet, 3, func(c *cluster.Cluster) error {
		if err := c.Start(ctx); err != nil {
			return err
		}
		if err := c.CreateTopic(ctx, failoverTopic, 1, nil); err != nil {
			return err
		}
		var rows [][]string
		for _, fault := range faults {
			var gaps samples
			for range b.trials {
				gap, err := failoverTrial(ctx, c, fault)
				if err != nil {
					return fmt.Errorf("%s: %w", fault.name, err)
				}
				log.Printf("failover after %s: %v", fault.name, gap.Round(time.Millisecond))
				gaps = append(gaps, milliseconds(gap))
			}
			worst := slices.Max(gaps)
			row := []string{
				fault.name, fmt.Sprint(b.trials), fmt.Sprintf("%.0f", gaps.median()), fmt.Sprintf("%.0f", worst), "", "",
			}
			if !fault.redials {
				row[4], row[5] = fmt.Sprint(fault.targetMs), b.judge(worst <= fault.targetMs, "failover after "+fault.name)
			}
			rows = append(rows, row)
		}
		header := []string{"Fault", "Trials", "Median gap, ms", "Worst gap, ms", "Target, ms", "Verdict"}
		printTable("Failover", header, rows)
		return nil
	})
}

// failoverTrial returns the longest gap between acknowledgements, and leaves the cluster whole again.
func failoverTrial(ctx context.Context, c *cluster.Cluster, fault fault) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, cluster.Patience)
	defer cancel()
	client, err := c.Client(impatient(fault.redials)...)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	// An idempotent write that is in flight ignores its context, and ends only with its client.
	defer context.AfterFunc(ctx, client.Close)()

	w := writer{client: client}
	if err := w.write(ctx, steadyWrites); err != nil {
		return 0, err
	}
	described, err := c.Nodes[0].Describe(ctx, failoverTopic)
	if err != nil || described[0].Leader < 1 {
		return 0, errors.Join(errors.New("the partition has no leader while it takes writes"), err)
	}
	leader := c.Nodes[described[0].Leader-1]

	w.longestGap, w.lastAck = 0, time.Now()
	var group errgroup.Group
	group.Go(func() error { return w.write(ctx, steadyWrites) })
	if err := errors.Join(fault.inflict(leader), group.Wait(), fault.undo(leader)); err != nil {
		return 0, err
	}
	if err := c.Start(ctx); err != nil {
		return 0, err
	}
	return w.longestGap, c.AwaitTopic(ctx, failoverTopic, 1)
}

// writer writes one record at a time, as the partition's only producer.
type writer struct {
	client     *kgo.Client
	lastAck    time.Time
	nextOffset int64 // 0 until the first acknowledgement
	longestGap time.Duration
}

func (w *writer) write(ctx context.Context, count int) error {
	for range count {
		record := &kgo.Record{Topic: failoverTopic, Value: []byte("x")}
		if err := w.client.ProduceSync(ctx, record).FirstErr(); err != nil {
			return err
		}
		if w.nextOffset != 0 && record.Offset != w.nextOffset {
			return fmt.Errorf("a write was acknowledged at offset %d, want %d", record.Offset, w.nextOffset)
		}
		w.longestGap = max(w.longestGap, time.Since(w.lastAck))
		w.lastAck, w.nextOffset = time.Now(), record.Offset+1
		time.Sleep(writeInterval)
	}
	return nil
}

// impatient gives franz-go a 1 s timeout for every request and dial, and a 100 ms back-off for every retry
// and metadata refresh. Unless it redials, it leaves a node alone for as long as it has just waited for it.
func impatient(redials bool) []kgo.Opt {
	var timeouts sync.Map // the time of each address's last
	dialer := net.Dialer{Timeout: requestTimeout}
	return []kgo.Opt{
		kgo.ProducerLinger(0),
		kgo.ProduceRequestTimeout(requestTimeout),
		kgo.RequestTimeoutOverhead(requestTimeout),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryBackoff }),
		kgo.MetadataMinAge(retryBackoff),
		kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			if at, ok := timeouts.Load(address); ok && !redials && time.Since(at.(time.Time)) < requestTimeout {
				return nil, &net.OpError{Op: "dial", Net: network, Err: os.ErrDeadlineExceeded}
			}
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return impatientConn{conn, func() { timeouts.Store(address, time.Now()) }}, nil
		}),
	}
}

// impatientConn caps the wait for a response. franz-go waits for its overhead plus the timeout inside the
// request, so no setting makes both Produce and Metadata time out after the same second.
type impatientConn struct {
	net.Conn
	timedOut func()
}

func (c impatientConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.timedOut()
	}
	return n, err
}

func (c impatientConn) SetReadDeadline(deadline time.Time) error {
	if limit := time.Now().Add(requestTimeout); deadline.After(limit) {
		deadline = limit
	}
	return c.Conn.SetReadDeadline(deadline)
}
