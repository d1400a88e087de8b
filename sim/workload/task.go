package workload

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/checker"
	"tercet/transport"
)

// A client is one task, with its own host, connections and view of the cluster.
type client struct {
	w       *Workload
	name    string
	rng     *rand.Rand
	history *checker.History
	network transport.Network

	resume func() (struct{}, bool)
	cancel func()
	yield  func(struct{}) bool
	// ready is what the task waits for. It is nil unless the task is parked.
	ready func() bool

	versions versionCaps
	conns    []*conn
	cluster  clusterView
	// own and subscribed, if set, are the partitions that it uses and that its group shares out, in place of the workload's.
	own, subscribed []checker.Partition

	// goal, if set, must be reached for the run to finish. The obstacle helps to explain why it was not.
	goal     string
	obstacle obstacle
}

// An obstacle is the last error that a client met.
type obstacle struct {
	at   time.Duration
	call fmt.Stringer
	err  error
}

func (o obstacle) String() string {
	if o.err == nil {
		return ""
	}
	return fmt.Sprintf("%q, for %s at %.3fs", o.err, o.call, o.at.Seconds())
}

// cancelled is the panic that unwinds a task.
type cancelled struct{}

func (w *Workload) newClient(name string) *client {
	c := &client{
		w: w, name: name, rng: w.rng, history: w.env.History, network: w.env.Network(name),
		versions: drawVersionCaps(w.rng), cluster: newClusterView(),
	}
	if w.config.Lossy {
		// A forgotten topic must come back with its settings, and not by being asked about.
		c.versions[kmsg.Metadata] = max(c.versions[kmsg.Metadata], metadataWithoutCreation)
	}
	w.clients = append(w.clients, c)
	return c
}

// start runs the task on a later turn of the loop.
func (c *client) start(task func(*client)) {
	c.resume, c.cancel = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			// A panic would otherwise reach the loop without the task's frames.
			if cause := recover(); cause != nil && cause != (cancelled{}) {
				panic(fmt.Sprintf("client %s: %v\n%s", c.name, cause, debug.Stack()))
			}
		}()
		c.yield = yield
		task(c)
		c.goal = ""
		c.disconnect()
	})
	c.ready = func() bool { return true }
	c.w.env.Loop.After(0, c.wake)
}

// wake resumes the task if what it waits for has happened.
func (c *client) wake() {
	if c.w.phase != stopped && c.ready != nil && c.ready() {
		c.ready = nil
		c.resume()
	}
}

// await parks the task until ready holds. Whatever makes it hold must call wake.
func (c *client) await(ready func() bool) {
	if ready() {
		return
	}
	c.ready = ready
	if !c.yield(struct{}{}) {
		panic(cancelled{})
	}
}

// awaitFor is await with a time limit.
func (c *client) awaitFor(limit time.Duration, ready func() bool) {
	expired := false
	timer := c.w.env.Loop.After(limit, func() {
		expired = true
		c.wake()
	})
	c.await(func() bool { return expired || ready() })
	timer.Stop()
}

// sleep parks the task for a time, or until the run enters another phase.
func (c *client) sleep(duration time.Duration) {
	began := c.w.phase
	c.awaitFor(duration, func() bool { return c.w.phase != began })
}

// awaitPartitions parks the task until there is something to write to or read.
func (c *client) awaitPartitions() {
	c.await(func() bool { return len(c.w.partitions) > 0 })
}

func (c *client) now() time.Duration { return c.w.env.Loop.Uptime() }

func (c *client) note(format string, args ...any) {
	if c.w.env.Note != nil {
		c.w.env.Note(c.name, fmt.Sprintf(format, args...))
	}
}

// fault records an answer that no correct broker would give.
func (c *client) fault(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	c.note("protocol fault: %s", text)
	c.history.RecordFault(checker.Fault{At: c.now(), Client: c.name, Text: text})
}

// A backoff spaces out retries, so that an outage costs few requests. The zero value is fresh.
type backoff struct {
	failures int
}

func (b *backoff) next(rng *rand.Rand) time.Duration {
	b.failures = min(b.failures+1, 5)
	mean := 25 * time.Millisecond << b.failures
	return mean/2 + around(rng, mean/2)
}
