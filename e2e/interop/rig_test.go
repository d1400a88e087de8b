package interop

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"tercet/e2e/cluster"
	"tercet/e2e/history"
)

const (
	topic      = "interop"
	partitions = 6
)

// rig is one test's cluster, its drivers, and all that they have reported.
type rig struct {
	*testing.T
	client  client
	cluster *cluster.Cluster

	// mu guards the fields below and those of every producer and member.
	mu         sync.Mutex
	failure    error // the first thing to go wrong off the test's goroutine
	sends      []history.Send
	deliveries []history.Delivery
	delivered  map[string]bool // by key
	tenures    int
}

func newRig(t *testing.T, client client, nodes int) *rig {
	var broker cluster.Broker = cluster.Tercet{Binary: *binary}
	if *againstKafka {
		var err error
		if broker, err = cluster.InstallKafka(t.Context(), cache); err != nil {
			t.Fatal(err)
		}
	}
	r := layOutRig(t, broker, nodes)
	r.client = client
	r.startNodes()
	return r
}

// newTercetRig is for a test in which no other broker can stand in.
func newTercetRig(t *testing.T, nodes int, flags ...string) *rig {
	skipUnlessTercet(t)
	r := layOutRig(t, cluster.Tercet{Binary: *binary, Flags: flags}, nodes)
	r.startNodes()
	return r
}

func skipUnlessTercet(t *testing.T) {
	if *againstKafka || *realRocketMQ != "" || *realRabbitMQ != "" {
		t.Skip("this tests Tercet itself")
	}
}

// layOutRig makes a rig whose nodes are yet to start.
func layOutRig(t *testing.T, broker cluster.Broker, nodes int) *rig {
	r := &rig{T: t, delivered: map[string]bool{}}
	repeatFailureLast(t)
	var err error
	r.cluster, err = cluster.New(t.Context(), broker, nodes, t.TempDir())
	r.must(err)
	t.Cleanup(func() {
		if err := r.cluster.Crashed(); err != nil {
			r.Error(err)
		}
		if t.Failed() {
			t.Log(r.cluster.Logs())
		}
		r.must(r.cluster.Close())
	})
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// startNodes starts the nodes that are down, and waits until all are ready.
func (r *rig) startNodes() {
	r.Helper()
	r.must(r.cluster.Start(r.Context()))
}

func (r *rig) bootstrap() string { return strings.Join(r.cluster.Brokers(), ",") }

func (r *rig) createTopic() {
	r.Helper()
	r.must(r.cluster.CreateTopic(r.Context(), topic, partitions, nil))
}

// await waits until condition, which is called with mu held, returns nil. It fails at once if a node or a
// driver does.
func (r *rig) await(condition func() error) {
	r.Helper()
	var failure error
	err := cluster.Retry(r.Context(), 20*time.Millisecond, func(context.Context) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if failure = errors.Join(r.cluster.Crashed(), r.failure); failure != nil {
			return nil
		}
		return condition()
	})
	r.must(errors.Join(failure, err))
}

// retry is await for an attempt that is costly, or that itself waits: it does not hold mu.
func (r *rig) retry(attempt func() error) {
	r.Helper()
	r.must(cluster.Retry(r.Context(), 200*time.Millisecond, func(context.Context) error {
		r.await(func() error { return nil })
		return attempt()
	}))
}

// driver is a running driver process.
type driver struct {
	rig     *rig
	name    string
	process *cluster.Process
	input   io.WriteCloser
	// Guarded by rig.mu.
	mayExit, killed, ended bool
}

// handler is called, with mu held, for each event that a driver prints.
type handler func(event string, fields []string) error

// startDriver runs the client's driver.
func (r *rig) startDriver(handle handler, role string, args ...string) *driver {
	r.Helper()
	return r.startDriverOf(r.client, topic, handle, role, args...)
}

func (r *rig) startDriverOf(c client, topic string, handle handler, role string, args ...string) *driver {
	r.Helper()
	args = slices.Concat(c.command[1:], []string{role, r.bootstrap(), topic}, args)
	return r.startProgram(c.name+" "+role, exec.Command(c.command[0], args...), handle)
}

func (r *rig) startProgram(name string, cmd *exec.Cmd, handle handler) *driver {
	r.Helper()
	repeatFailureLast(r.T)
	input, err := cmd.StdinPipe()
	r.must(err)
	events, output := io.Pipe()
	cmd.Stdout = output
	logPath := filepath.Join(r.TempDir(), "log")
	process, err := cluster.StartProcess(cmd, logPath)
	if err != nil {
		r.Fatalf("%v; `make interop` installs the drivers", err)
	}
	d := &driver{rig: r, name: name, process: process, input: input}
	d.mayExit = handle == nil // only producers and consumers run until they are told to stop
	go func() { _ = output.CloseWithError(process.Wait()) }()
	go d.listen(events, handle)
	r.Cleanup(func() {
		d.kill()
		if r.Failed() {
			r.Logf("--- %s\n%s", d.name, cluster.Tail(logPath, 40))
		}
	})
	return d
}

func (d *driver) listen(events *io.PipeReader, handle handler) {
	lines := bufio.NewReader(events)
	for {
		line, err := lines.ReadString('\n')
		d.rig.mu.Lock()
		switch fields := strings.Split(strings.TrimSuffix(line, "\n"), " "); {
		case err != nil:
			d.ended = true
			if clean := errors.Is(err, io.EOF) && d.mayExit; !clean && !d.killed {
				d.report(fmt.Errorf("ended: %w", err))
			}
		case handle == nil:
			d.report(fmt.Errorf("printed %q", line))
		default:
			if err := handle(fields[0], fields[1:]); err != nil {
				d.report(fmt.Errorf("printed %q: %w", line, err))
			}
		}
		d.rig.mu.Unlock()
		if err != nil {
			return
		}
	}
}

func (d *driver) report(err error) { d.rig.fail(fmt.Errorf("%s %w", d.name, err)) }

// fail is called with mu held.
func (r *rig) fail(err error) {
	if r.failure == nil {
		r.failure = err
	}
}

// stop ends the driver's input, and waits until it has finished its work and exited cleanly.
func (d *driver) stop() {
	d.rig.Helper()
	d.rig.mu.Lock()
	d.mayExit = true
	d.rig.mu.Unlock()
	_ = d.input.Close() // already closed if the driver has exited
	d.rig.await(func() error {
		if !d.ended {
			return fmt.Errorf("%s has not exited", d.name)
		}
		return nil
	})
}

// kill is kill -9.
func (d *driver) kill() {
	d.rig.mu.Lock()
	d.killed = true
	d.rig.mu.Unlock()
	d.process.Kill()
}

// administer has the client's admin API do one thing to the topic.
func (r *rig) administer(role string, args ...string) {
	r.Helper()
	r.startDriver(nil, role, args...).stop()
}
