package broker

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/peer"
	"tercet/node/shard"
	"tercet/node/upkeep"
	"tercet/sim/world"
	"tercet/storage"
	"tercet/storage/batch"
	"tercet/storage/commitlog"
	"tercet/storage/index"
)

const lockLife = 10 * time.Second

// A testBroker is one node of a simulated cluster that has already formed, with no front end.
type testBroker struct {
	*Broker
	t         *testing.T
	world     *world.World
	machine   *world.Host
	id        int32
	index     index.Store
	genesis   *peer.Genesis
	addresses map[int32]string
}

// startCluster returns ready brokers, with ids from 1.
func startCluster(t *testing.T, size int32) (brokers []*testBroker) {
	w := world.New(1)
	t.Cleanup(w.Close)
	genesis, addresses := &peer.Genesis{ShardsPerClass: 1}, map[int32]string{}
	for id := int32(1); id <= size; id++ {
		machine := w.Host(fmt.Sprint("n", id))
		genesis.Members, addresses[id] = append(genesis.Members, peer.NewID(id, 7)), machine.Name()+":1"
		brokers = append(brokers, &testBroker{
			t: t, world: w, machine: machine, id: id, index: index.NewMemory(),
			genesis: genesis, addresses: addresses,
		})
	}
	startAll(brokers...)
	return brokers
}

func startAll(brokers ...*testBroker) {
	for _, b := range brokers {
		b.start()
	}
	for _, b := range brokers {
		b.until("it is ready", func() bool { return b.Ready() == nil })
	}
}

func (b *testBroker) start() {
	process, logger := b.machine.Start(), slog.New(slog.DiscardHandler)
	store, err := storage.Open(storage.Options{
		Loop: process, Dir: b.machine.Disk(), Index: b.index,
		Fresh:        commitlog.Identity{NodeID: b.id, Incarnation: 7},
		SegmentBytes: 64 << 10, TailBytes: 1 << 20, Fatal: b.world.Fail,
	})
	must(b.t, err)
	host, err := shard.Recover(shard.Options{
		Loop: process, Logger: logger, Store: store, NewMachines: NewMachines, Fatal: b.world.Fail,
		PendingBytes: 1 << 20, ReplicationBytes: 1 << 20,
		CheckpointBytes: 1 << 20, CheckpointInterval: time.Second, KeptEntries: 4096,
	})
	must(b.t, err)
	mesh := peer.New(peer.Options{
		Loop: process, Network: process, Logger: logger, Self: host.Self(), Addresses: b.addresses,
		Decode: shard.DecodeMessage, Raise: host.SetGenesis,
	})
	if host.Genesis() == nil {
		b.await(func(done func()) { host.Adopt(b.genesis, done) })
	}
	_, err = process.Listen(b.addresses[b.id], mesh.Accept)
	must(b.t, err)
	b.Broker = New(Options{
		Loop: process, Logger: logger, Host: host, Mesh: mesh, NoteCompany: func(_ bool, done func(error)) { done(nil) },
		AutoCreateTopics: true, DefaultPartitions: 2, MaxHeld: 1000,
		Groups: group.Config{LockLife: lockLife},
		Upkeep: upkeep.Options{Dir: b.machine.Disk(), SegmentBytes: 64 << 10, Config: upkeep.Config{
			RepairRate: 1 << 20, ScrubRate: 1 << 20, ScrubInterval: time.Hour, CleanInterval: time.Minute,
		}},
	})
	b.Start()
	var tick func()
	tick = func() {
		process.After(shard.TickInterval, tick)
		mesh.Tick()
		b.Tick()
	}
	tick()
}

func (b *testBroker) until(what string, condition func() bool) {
	b.t.Helper()
	if err := b.world.RunUntil(condition, time.Minute); err != nil {
		b.t.Fatalf("node %d, waiting until %s: %v", b.id, what, err)
	}
}

func (b *testBroker) await(start func(done func())) {
	b.t.Helper()
	finished := false
	start(func() { finished = true })
	b.until("it answers", func() bool { return finished })
}

// call waits for an operation's answer.
func call[T any](b *testBroker, start func(done func(T, error))) (value T, err error) {
	b.t.Helper()
	b.await(func(done func()) {
		start(func(got T, failure error) {
			value, err = got, failure
			done()
		})
	})
	return value, err
}

// create makes a topic of two partitions, and returns them once this node leads them.
func (b *testBroker) create(name string, config controller.TopicConfig) (logs [2]Log) {
	b.t.Helper()
	spec := controller.TopicSpec{
		Name: name, Partitions: 2, ReplicationFactor: controller.Default, Config: config,
	}
	topic, err := call(b, func(done func(*controller.Topic, error)) {
		b.CreateTopic(spec, false, time.Minute, done)
	})
	must(b.t, err)
	for i := range logs {
		b.until("it leads", func() bool {
			logs[i], err = b.Led(topic, int32(i))
			return err == nil
		})
	}
	return logs
}

var oneRecord = batch.Build(batch.NoProducer, make([]batch.Record, 1))

func (b *testBroker) append(l Log) (int64, error) {
	b.t.Helper()
	return call(b, func(done func(int64, error)) { l.Append(oneRecord, 5*time.Second, done) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
