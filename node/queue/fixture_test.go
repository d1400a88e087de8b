package queue

import (
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"pgregory.net/rapid"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/peer"
	"tercet/node/shard"
	"tercet/sim/world"
	"tercet/storage"
	"tercet/storage/batch"
	"tercet/storage/commitlog"
	"tercet/storage/index"
)

// tester is what *testing.T and *rapid.T share.
type tester interface {
	rapid.TB
	Cleanup(func())
}

const (
	home, neighbour, absent shard.ID = 1, 2, 3
	// theQueue is the one that most tests have. Its first lane reads the partition of the same number.
	theQueue controller.QueueID = 1
)

const firstTerm = 5

// A replica drives a machine as a shard would, beside real partitions. Places are made up.
type replica struct {
	*Machine
	t            tester
	logs         *partition.Machine
	index        index.Store
	term, reform uint64
	// submit takes a command to Apply.
	submit func(command []byte) []byte
	// heard has what the listener was told, and delivered what the neighbour was sent.
	heard, delivered []string
}

func newReplica(t tester, ids ...controller.PartitionID) *replica {
	r := &replica{t: t, logs: partition.NewMachine(), index: index.NewMemory(), term: firstTerm}
	r.submit = func(command []byte) []byte {
		return r.Apply(&shard.Applying{Place: commitlog.Place{Length: uint32(len(command))}}, command)
	}
	r.restart()
	r.logs.Apply(nil, controller.EncodeOrder(controller.OrderEnsure, ids))
	return r
}

// withQueue has theQueue, with so many messages in its one lane.
func withQueue(t tester, terms controller.Terms, messages int) *replica {
	r := newReplica(t, 1)
	r.subscribe(controller.Subscription{Queue: theQueue, Terms: terms, Partitions: []controller.PartitionID{1}})
	r.publish(1, messages)
	r.heard = nil
	return r
}

// Apply sets the term and the reform, which a shard of one replica would not vary.
func (r *replica) Apply(at *shard.Applying, command []byte) []byte {
	changed := *at
	changed.Term, changed.Reform = r.term, r.reform
	return r.Machine.Apply(&changed, command)
}

func (r *replica) Subscribed(s *Subscription) {
	r.heard = append(r.heard, fmt.Sprintf("%d has %d lanes", s.Queue, len(s.Lanes)))
}

func (r *replica) Unsubscribed(s *Subscription) {
	r.heard = append(r.heard, fmt.Sprint(s.Queue, " ended"))
}

func (r *replica) Gone(s *Subscription, lane int, span Span) {
	r.heard = append(r.heard, fmt.Sprintf("%d/%d lost %v", s.Queue, lane, span))
}

func (r *replica) subscribe(list ...controller.Subscription) {
	r.submit(controller.EncodeSubscriptions(list))
}

func (r *replica) toLogs(command []byte) {
	r.t.Helper()
	at := &shard.Applying{Term: r.term, Place: commitlog.Place{Length: uint32(len(command))}}
	_, err := partition.DecodeResult(r.logs.Apply(at, command))
	must(r.t, err)
}

func message() batch.Batch {
	return batch.Build(batch.NoProducer, []batch.Record{{Value: []byte("body")}})
}

func (r *replica) publish(id controller.PartitionID, count int) {
	for range count {
		r.toLogs(slices.Concat(Append(controller.Partition{ID: id}).Head, message()))
	}
}

func offerCommand(queue controller.QueueID, id controller.PartitionID, size int, insists bool) []byte {
	return slices.Concat(Offer(queue, controller.Partition{ID: id}, size, insists).Head, message())
}

func (r *replica) offer(id controller.PartitionID, size int) error {
	return Refusal(r.submit(offerCommand(theQueue, id, size, false)))
}

func (r *replica) settleAll(settlements ...Settlement) []Spans {
	r.t.Helper()
	missed, err := Missed(settlements, r.submit(SettleCommand(settlements)))
	must(r.t, err)
	return missed
}

// settlement is for the first lane of theQueue.
func settlement(fate Fate, bounds ...int64) Settlement {
	return Settlement{Queue: theQueue, Partition: 1, Term: firstTerm, Fate: fate, Spans: spans(bounds...)}
}

func moveCommand(offset int64, last bool, routes ...Route) []byte {
	return slices.Concat(Move{Term: firstTerm, Queue: theQueue, Partition: 1, Offset: offset, Last: last, Routes: routes}.Head(), message())
}

// spans takes each span's two ends.
func spans(bounds ...int64) (s Spans) {
	for pair := range slices.Chunk(bounds, 2) {
		s = append(s, Span{From: pair[0], To: pair[1]})
	}
	return s
}

func (r *replica) lane() *Lane { return r.Subscription(theQueue).Lanes[0] }

func (r *replica) held(id controller.PartitionID) Span {
	span, _ := r.logs.Span(id)
	return span
}

func (r *replica) live() Spans { return r.lane().Live(r.held(1)) }

// saved saves, and lists the keys and values.
func (r *replica) saved() (pairs [][2][]byte) {
	changes := new(index.Batch)
	if r.Machine != nil {
		r.Save(shard.StateWriter{Batch: changes})
	}
	must(r.t, r.index.Commit(changes))
	must(r.t, r.index.Scan(nil, nil, func(key, value []byte) bool {
		pairs = append(pairs, [2][]byte{slices.Clone(key), slices.Clone(value)})
		return true
	}))
	return pairs
}

// restart carries on with a machine that is restored from what this one saves.
func (r *replica) restart() {
	pairs := r.saved()
	r.Machine = NewMachine(r.logs)
	for _, pair := range pairs {
		must(r.t, r.Restore(pair[0], pair[1]))
		clear(pair[1]) // it must have copied what it keeps
	}
	r.Listen(r)
}

// state is all that the machine holds, as text that does not depend on how it is saved.
func (m *Machine) state() (lines []string) {
	for _, s := range m.Subscriptions() {
		lines = append(lines, fmt.Sprintf("%d %s %v", s.Queue, controller.EncodeSubscriptions([]controller.Subscription{{Terms: s.Terms}}), s.Used))
		for _, l := range s.Lanes {
			plain := *l
			plain.Dying = nil
			lines = append(lines, fmt.Sprint(plain, l.DyingOf(Rejected), l.DyingOf(Expired), l.DyingOf(Overflowed), l.DyingOf(Exhausted)))
		}
	}
	return lines
}

// A station runs a replica within a real shard, which alone has an outbox. Its neighbour takes letters, and the
// absent shard never does.
type station struct {
	*replica
	world *world.World
	host  *shard.Host
}

func onShard(r *replica) *station {
	s := &station{replica: r, world: world.New(1)}
	r.t.Cleanup(s.world.Close)
	machine, logger := s.world.Host("node"), slog.New(slog.DiscardHandler)
	process := machine.Start()
	store, err := storage.Open(storage.Options{
		Loop: process, Dir: machine.Disk(), Index: index.NewMemory(), Fresh: commitlog.Identity{NodeID: 1, Incarnation: 7},
		SegmentBytes: 64 << 10, TailBytes: 1 << 20, Fatal: s.world.Fail,
	})
	must(r.t, err)
	s.host, err = shard.Recover(shard.Options{
		Loop: process, Logger: logger, Store: store, NewMachines: s.newMachines, Fatal: s.world.Fail,
		PendingBytes: 64 << 20, ReplicationBytes: 1 << 20, CheckpointBytes: 1 << 30, CheckpointInterval: time.Hour,
	})
	must(r.t, err)
	self := []peer.ID{s.host.Self()}
	s.await(func(done func()) { s.host.Adopt(&peer.Genesis{Members: self, ShardsPerClass: 1}, done) })
	s.host.Start(peer.New(peer.Options{Loop: process, Logger: logger, Self: self[0]}), deaf{})
	s.host.Ensure(home, self, nil)
	s.host.Ensure(neighbour, self, nil)
	var tick func()
	tick = func() {
		process.After(shard.TickInterval, tick)
		s.host.Tick()
	}
	tick()
	r.submit = func(command []byte) (result []byte) {
		s.await(func(done func()) {
			s.host.Submit(home, shard.KindQueues, nil, command, time.Minute, func(answer []byte, err error) {
				must(r.t, err)
				result = slices.Clone(answer)
				done()
			})
		})
		return result
	}
	return s
}

func (s *station) await(start func(done func())) {
	finished := false
	start(func() { finished = true })
	must(s.t, s.world.RunUntil(func() bool { return finished }, time.Minute))
}

func (s *station) undelivered(target shard.ID) int {
	count, _ := s.host.Replica(home).Undelivered(target)
	return count
}

func (s *station) newMachines(id shard.ID, _ *peer.Genesis) (machines shard.Machines) {
	if id == home {
		machines[shard.KindQueues] = applier(s.Apply)
		return machines
	}
	for _, kind := range []shard.Kind{shard.KindPartitions, shard.KindQueues} {
		machines[kind] = applier(func(_ *shard.Applying, command []byte) []byte {
			s.delivered = append(s.delivered, letter(kind, command))
			return nil
		})
	}
	return machines
}

func letter(kind shard.Kind, command []byte) string { return fmt.Sprintf("%d %x", kind, command) }

// An applier is a machine that saves nothing.
type applier func(*shard.Applying, []byte) []byte

func (a applier) Apply(at *shard.Applying, command []byte) []byte { return a(at, command) }
func (applier) Save(shard.StateWriter)                            {}
func (applier) Restore(_, _ []byte) error                         { return nil }

type deaf struct{}

func (deaf) Applied(*shard.Replica)                     {}
func (deaf) LeadingChanged(*shard.Replica)              {}
func (deaf) Replaced(*shard.Replica)                    {}
func (deaf) Serve(int32, []byte, func([]byte))          {}
func (deaf) Answer([]byte, func([]byte))                {}
func (deaf) Placement(shard.ID) (shard.Placement, bool) { return shard.Placement{}, false }
func (deaf) Refresh(done func(error))                   { done(nil) }
func (deaf) Settled(shard.ID, uint64, []int32)          {}
func (deaf) Missing(*shard.Replica) (int64, bool)       { return 0, true }
func (deaf) Room() int64                                { return 1 << 40 }
func (deaf) LeaderFound()                               {}

func wantEqual[T any](t tester, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// wantAlike takes an empty list and nil for the same.
func wantAlike[S ~[]E, E comparable](t tester, what string, got, want S) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
