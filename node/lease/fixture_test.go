package lease

import (
	"log/slog"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"tercet/node/controller"
	"tercet/node/egress"
	"tercet/node/partition"
	"tercet/node/queue"
	"tercet/node/shard"
	"tercet/sim/world"
	"tercet/storage/batch"
)

const (
	theShard     shard.ID               = 1
	theQueue     controller.QueueID     = 5
	thePartition controller.PartitionID = 5
	latency                             = time.Millisecond
)

// A scene is one shard with one queue, its dispatcher, and the clients of two nodes. Its log never fails.
type scene struct {
	t       testing.TB
	world   *world.World
	loop    *world.Process
	queue   *controller.Queue
	machine *queue.Machine
	stored  []partition.Stored
	// unapplied counts messages that are committed, and that the leader has yet to apply.
	unapplied int
	// While it lags, commands are answered by a follower, and wait in behind for the leader to apply them.
	lags         bool
	behind       [][]byte
	term, reform uint64
	dispatcher   *Dispatcher
	nodes        [2]*member
	// padding is the size of each message's key. largestAnswer is that of any poll so far.
	padding, largestAnswer int
	// commands and tells count the calls of Submit and Tell.
	commands, tells int
}

// A member is a node's [Cluster]. While it is cut off, its calls fail.
type member struct {
	*scene
	*Client
	id     int32
	cutOff bool
}

func newScene(t testing.TB, policy controller.Policy) *scene {
	s := &scene{t: t, world: world.New(1)}
	t.Cleanup(s.world.Close)
	s.loop, s.machine = s.world.Host("n").Start(), queue.NewMachine(s)
	s.queue = &controller.Queue{
		QueueSpec: controller.QueueSpec{Lanes: 1, Policy: policy}, ID: theQueue, Partitions: []controller.Partition{{ID: thePartition, Shard: theShard}},
	}
	s.machine.Apply(&shard.Applying{}, controller.EncodeSubscriptions([]controller.Subscription{s.queue.Subscription(theShard, 0)}))
	for i := range s.nodes {
		m := &member{scene: s, id: int32(i + 1)}
		s.nodes[i], m.Client = m, NewClient(m.env(), 1, egress.New(s.loop, 64<<20))
	}
	s.elect()
	s.tick()
	return s
}

func (m *member) env() *Env {
	return &Env{Cluster: cluster{m.scene, m}, Loop: m.loop, Logger: slog.New(slog.DiscardHandler)}
}

// elect starts the next term.
func (s *scene) elect() {
	if s.term++; s.dispatcher != nil {
		s.dispatcher.Close()
	}
	s.dispatcher = NewDispatcher(s.nodes[0].env(), s, s.machine)
}

func (s *scene) tick() {
	s.loop.After(shard.TickInterval, s.tick)
	s.dispatcher.Tick()
	for _, m := range s.nodes {
		m.Tick()
	}
}

// publish adds messages whose bodies are their offsets.
func (s *scene) publish(count int) {
	for range count {
		content := batch.Record{Key: make([]byte, s.padding), Value: []byte(strconv.Itoa(len(s.stored)))}.Content()
		s.stored = append(s.stored, partition.Stored{BaseOffset: int64(len(s.stored)), Batch: batch.Pack(0, content)})
	}
	s.dispatcher.Changed(thePartition)
}

func (*scene) ID() shard.ID                         { return theShard }
func (s *scene) Term() uint64                       { return s.term }
func (s *scene) Reform() uint64                     { return s.reform }
func (*scene) Apply(*shard.Applying, []byte) []byte { return nil }

func (s *scene) Confirm(done func(error)) {
	s.publish(s.unapplied)
	for _, command := range s.behind {
		s.machine.Apply(&shard.Applying{Term: s.term}, command)
	}
	s.unapplied, s.behind = 0, nil
	done(nil)
}

func (*scene) Retire(controller.QueueID, func(error)) {}
func (*scene) Refresh(done func(error))               { done(nil) }
func (*scene) HasRoom(shard.ID) bool                  { return true }
func (s *scene) Span(controller.PartitionID) (queue.Span, bool) {
	return queue.Span{To: int64(len(s.stored))}, true
}

func (*scene) Letters(controller.QueueID, queue.Fate, Message) ([]Letter, error) { return nil, nil }

func (s *scene) Read(_ controller.PartitionID, request partition.Request, done func([]partition.Stored, error)) {
	done(s.stored[request.From:request.To], nil)
}

type cluster struct {
	*scene
	node *member
}

func (c cluster) NodeID() int32                                  { return c.node.id }
func (cluster) Members() []int32                                 { return []int32{1, 2} }
func (c cluster) Alive(node int32) bool                          { return int(node) > len(c.nodes) || !c.nodes[node-1].cutOff }
func (c cluster) NowMillis() int64                               { return c.loop.Now().UnixMilli() }
func (cluster) Shards() []controller.Shard                       { return []controller.Shard{{ID: theShard}} }
func (c cluster) Leader(shard.ID) shard.Leader                   { return shard.Leader{Node: 1, Term: c.term} }
func (c cluster) QueueByID(controller.QueueID) *controller.Queue { return c.queue }
func (cluster) QueueCount() int                                  { return 1 }

func (c cluster) ReformedSince(_ shard.ID, term uint64) bool { return c.reform > term }

func (c cluster) carry(done func([]byte, error), arrive func()) {
	c.loop.After(latency, func() {
		if c.node.cutOff {
			done(nil, shard.ErrTimeout)
		} else {
			arrive()
		}
	})
}

func (c cluster) Submit(_ shard.ID, _ shard.Kind, head, body []byte, _ time.Duration, done func([]byte, error)) {
	c.commands++
	c.carry(done, func() {
		if command := slices.Concat(head, body); c.lags {
			c.behind = append(c.behind, command)
			done([]byte{0}, nil)
		} else {
			done(c.machine.Apply(&shard.Applying{Term: c.term, Reform: c.reform}, command), nil)
		}
	})
}

func (c cluster) Tell(_ int32, call []byte, _ time.Duration, done func([]byte, error)) {
	c.tells++
	c.carry(done, func() { done(nil, c.dispatcher.Tell(c.node.id, call)) })
}

func (c cluster) Poll(_ int32, call []byte, _ time.Duration, done func([]byte, error)) {
	c.carry(done, func() {
		c.dispatcher.Poll(c.node.id, call, func(events []byte, err error) {
			c.largestAnswer = max(c.largestAnswer, len(events))
			c.carry(done, func() { done(events, err) })
		})
	})
}

// A sink notes each body, with a star if it is marked as redelivered.
type sink struct {
	*Consumer
	Holder
	left int
	held []*Delivery
	got  []string
}

func (k *sink) Room() int { return k.left }
func (*sink) Ended(error) {}

func (k *sink) Deliver(d *Delivery) {
	text := string(d.Content.Value())
	if d.Redelivered {
		text += "*"
	}
	k.left, k.held, k.got = k.left-1, append(k.held, d), append(k.got, text)
}

func (m *member) consume(room int, terms Terms) *sink {
	m.t.Helper()
	k, started := &sink{left: room}, false
	k.Consumer = m.Consume(m.queue, terms, k, func(err error) { started = err == nil })
	m.await("the consumer has started", func() bool { return started })
	return k
}

func (s *scene) await(what string, condition func() bool) {
	s.t.Helper()
	if err := s.world.RunUntil(condition, time.Minute); err != nil {
		s.t.Fatalf("waiting until %s: %v", what, err)
	}
}

func (s *scene) pass(span time.Duration) {
	s.t.Helper()
	if err := s.world.RunFor(span); err != nil {
		s.t.Fatal(err)
	}
}

// wantGot takes what the sink has had, and checks that no more follows.
func (s *scene) wantGot(k *sink, want ...string) {
	s.t.Helper()
	s.await("the messages have come", func() bool { return len(k.got) >= len(want) })
	s.pass(shard.TickInterval)
	wantEqual(s.t, "the deliveries", k.got, want)
	k.got = nil
}

func (s *scene) lane() *lane { return s.dispatcher.backlogs[theQueue].lanes[0] }

// wantBalanced checks the dispatcher's sums against what they sum up.
func (s *scene) wantBalanced() {
	s.t.Helper()
	l, leased, cached := s.lane(), queue.Amount{}, 0
	for offset, held := range l.leases {
		leased = queue.Amount{Count: leased.Count + 1, Bytes: leased.Bytes + held.size}
		wantEqual(s.t, "whether a leased message is ready", l.ready.Has(offset), false)
	}
	for _, m := range l.cache {
		cached += len(m.Content) + messageOverhead
	}
	wantEqual(s.t, "what is leased", l.leased, leased)
	wantEqual(s.t, "how many wait", l.waiting, l.ready.Count())
	wantEqual(s.t, "how many are live", l.waiting+leased.Count, l.Live(queue.Span{To: int64(len(s.stored))}).Count())
	wantEqual(s.t, "the cached bytes", s.dispatcher.reads.bytes, cached)
	wantEqual(s.t, "the free reads", s.dispatcher.reads.free, maxReads)
}

func wantEqual[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}
