package workload

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/klauspost/compress/zlib"

	"tercet/checker"
)

// RocketEnv is what the RocketMQ clients take from the world.
type RocketEnv struct {
	// Brokers and Embedded have each node's addresses, in the order of [Env.Bootstrap].
	Brokers, Embedded []string
	Standalone        []string
	// Holding reports whether any node may still hold a timer or a half message.
	Holding func() bool
	// EveryBroker also has those that are not in the cluster now.
	EveryBroker []string
	// Silence pauses a node, once the clients have nothing more to write or read.
	Silence func(node int) (resume func())
}

// rocket is what the RocketMQ clients share.
type rocket struct {
	RocketConfig
	// topic is the one that they write to. It is never trimmed, so a held message's absence means something.
	topic     string
	groups    []*subscription
	consumers []*consumer

	// verdicts is the producers' database, and requests has what each request may be answered with.
	verdicts map[uint64]verdict
	requests map[uint64]*request
	// timersDue is when each accepted timer falls due.
	timersDue []time.Duration

	counter
	lastProcess int
	deflater    *zlib.Writer
}

// A dialect is a client library.
type dialect int

const (
	java4 dialect = iota
	java5
	golang
)

func (w *Workload) startRocket() {
	r := &w.rocket
	r.RocketConfig, r.topic = w.config.RocketMQ, w.topics[len(w.topics)-1]
	r.verdicts, r.requests, r.counter = map[uint64]verdict{}, map[uint64]*request{}, newCounter(r.Minimum())

	w.writers += r.Producers
	for i := range r.Producers {
		w.newClient(fmt.Sprintf("sender-%d", i+1)).start(runSender)
	}
	// A request needs somebody to answer it.
	for i := range max(r.Groups, min(r.RequestPercent, 1)-r.OrderlyGroups) {
		w.startSubscription(fmt.Sprintf("push-%d", i+1), false)
	}
	for i := range r.OrderlyGroups {
		w.startSubscription(fmt.Sprintf("orderly-%d", i+1), true)
	}
	if r.MovingGroup {
		w.startMovingGroup()
	}
	if r.NameServers > 0 {
		w.newClient("surveyor").start(runSurveyor)
	}
}

func (w *Workload) startSubscription(name string, orderly bool) {
	s := &subscription{
		name: name, topics: []string{w.rocket.topic}, orderly: orderly, filter: pick(w.rng, filters...),
		fromLast: chance(w.rng, 70), maxRetries: between(w.rng, 1, 2), failPercent: w.rocket.FailPercent,
		replies: len(w.rocket.groups) == 0, commitsOnPulls: true,
	}
	// Only a topic that is trimmed moves a consumer's offset.
	if first := w.topics[0]; w.trims(first) {
		s.topics = append(s.topics, first)
	}
	w.subscribe(s)
	for i := range w.rocket.GroupMembers {
		w.newClient(fmt.Sprintf("%s-member-%d", name, i+1)).start(func(c *client) { runSubscriber(c, s) })
	}
}

func (w *Workload) subscribe(s *subscription) {
	w.rocket.groups = append(w.rocket.groups, s)
	w.env.History.RecordSubscription(checker.Subscription{
		Group: s.name, Topics: s.topics, Classes: s.filter.classes(),
		Orderly: s.orderly, LockLife: LockLife, MaxRetries: s.maxRetries,
	})
}

// An app is one life of a client's process: its threads, and the connections and routes that they share.
type app struct {
	id      string
	dialect dialect
	binary  bool
	threads []*client
	ended   bool

	channels   []*channel
	lastOpaque int32
	// serve is given the brokers' own requests. It must not park.
	serve func(*channel, *command)

	routing
}

// A thread is one task of an app.
type thread struct {
	*client
	*app
}

// newApp starts a process on the client's host. As with the real ones, no two have the same id.
func (c *client) newApp(topics ...string) thread {
	c.w.rocket.lastProcess++
	a := &app{
		id:      fmt.Sprintf("%s@%d", c.name, c.w.rocket.lastProcess),
		dialect: pick(c.rng, java4, java5, golang),
		// JSON is the default, but costs a run several times as much.
		binary:  chance(c.rng, 95),
		routing: c.newRouting(topics),
	}
	return thread{c, a}
}

// fork runs a task beside the others, until it returns or the app ends.
func (t thread) fork(task func(thread)) {
	w := t.w
	c := &client{w: w, name: t.name, rng: t.rng, history: t.history, network: t.network}
	w.clients, t.threads = append(w.clients, c), append(t.threads, c)
	c.start(func(*client) {
		task(thread{c, t.app})
		t.forget(c)
	})
}

func (t thread) forget(c *client) {
	is := func(other *client) bool { return other == c }
	t.threads = slices.DeleteFunc(t.threads, is)
	// The old list may be in use, by wakeAll.
	t.w.clients = slices.DeleteFunc(slices.Clone(t.w.clients), is)
}

// every repeats a task, at an interval that a real client would keep exactly.
func (t thread) every(interval time.Duration, task func(thread)) {
	t.fork(func(t thread) {
		for t.sleep(around(t.rng, interval/2)); t.w.phase < finishing; t.sleep(interval) {
			task(t)
		}
	})
}

// nudge has the threads look again at what they wait for.
func (t thread) nudge() {
	t.w.env.Loop.After(0, func() {
		for _, c := range slices.Clone(t.threads) {
			c.wake()
		}
	})
}

// halt ends every thread but the one that made the app, which must be the caller.
func (t thread) halt() {
	t.serve = nil
	for len(t.threads) > 0 {
		c := t.threads[0]
		c.cancel()
		t.forget(c)
	}
}

// exit ends the app. A silent one leaves its connections open, as a host that has lost power does.
func (t thread) exit(silent bool) {
	t.halt()
	for !silent && len(t.channels) > 0 {
		t.channels[0].close(errDisconnected)
	}
	t.ended = true
}

// drawDeath returns when an app that starts now is to end, if faults are still going on by then.
func (c *client) drawDeath() time.Duration {
	if lifetime := millis(c.w.rocket.LifetimeMillis); lifetime > 0 {
		return c.now() + lifetime/4 + around(c.rng, lifetime*3/4)
	}
	return math.MaxInt64
}

// awaitTopic parks the task until the admin has created a topic.
func (c *client) awaitTopic(name string) {
	c.await(func() bool { return c.w.countPartitions(name) > 0 })
}
