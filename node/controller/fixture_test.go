package controller

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"reflect"
	"time"

	"pgregory.net/rapid"

	"tercet/node/peer"
	"tercet/node/shard"
	"tercet/sim/world"
	"tercet/storage"
	"tercet/storage/commitlog"
	"tercet/storage/index"
)

// tester is what *testing.T and *rapid.T share.
type tester interface {
	rapid.TB
	Cleanup(func())
}

func genesisOf(nodes int32, shardsPerClass int) *peer.Genesis {
	genesis := &peer.Genesis{ShardsPerClass: shardsPerClass}
	for node := range nodes {
		genesis.Members = append(genesis.Members, peer.NewID(node+1, 7))
	}
	return genesis
}

// A rig runs a controller as a shard of one replica, whatever nodes its genesis names. Orders stay
// in its outbox, unless their targets are started with obey.
type rig struct {
	*Machine
	t     tester
	world *world.World
	index index.Store
	host  *shard.Host
	// heard holds the orders that each shard's machines have applied, by "shard/kind".
	heard map[string][]string
}

func newRig(t tester, genesis *peer.Genesis) *rig {
	r := &rig{t: t, world: world.New(1), index: index.NewMemory(), heard: map[string][]string{}}
	t.Cleanup(r.world.Close)
	r.start(genesis)
	return r
}

func (r *rig) start(genesis *peer.Genesis) {
	machine, logger := r.world.Host("node"), slog.New(slog.DiscardHandler)
	process := machine.Start()
	store, err := storage.Open(storage.Options{
		Loop: process, Dir: machine.Disk(), Index: r.index,
		Fresh:        commitlog.Identity{NodeID: 1, Incarnation: 7},
		SegmentBytes: 64 << 10, TailBytes: 1 << 20, Fatal: r.world.Fail,
	})
	must(r.t, err)
	r.host, err = shard.Recover(shard.Options{
		Loop: process, Logger: logger, Store: store, NewMachines: r.newMachines, Fatal: r.world.Fail,
		PendingBytes: 64 << 20, ReplicationBytes: 1 << 20,
		CheckpointBytes: 1 << 30, CheckpointInterval: time.Hour,
	})
	must(r.t, err)
	if r.host.Genesis() == nil {
		r.await(func(done func()) { r.host.Adopt(genesis, done) })
	}
	r.host.Start(peer.New(peer.Options{Loop: process, Logger: logger, Self: r.host.Self()}), r)
	r.host.Ensure(shard.ControllerID, []peer.ID{r.host.Self()}, nil)
	var tick func()
	tick = func() {
		process.After(shard.TickInterval, tick)
		r.host.Tick()
	}
	tick()
}

func (*rig) Applied(*shard.Replica)            {}
func (*rig) LeadingChanged(*shard.Replica)     {}
func (*rig) Replaced(*shard.Replica)           {}
func (*rig) Serve(int32, []byte, func([]byte)) {}
func (*rig) Answer([]byte, func([]byte))       {}
func (*rig) Room() int64                       { return 1 << 40 }
func (*rig) LeaderFound()                      {}

func (r *rig) newMachines(id shard.ID, genesis *peer.Genesis) (machines shard.Machines) {
	if id == shard.ControllerID {
		r.Machine = NewMachine(genesis)
		machines[shard.KindController] = r.Machine
	}
	machines[shard.KindPartitions] = listener{r, fmt.Sprint(id, "/partitions")}
	machines[shard.KindGroups] = listener{r, fmt.Sprint(id, "/groups")}
	return machines
}

type listener struct {
	rig  *rig
	name string
}

func (listener) Save(shard.StateWriter)    {}
func (listener) Restore(_, _ []byte) error { return nil }

func (l listener) Apply(_ *shard.Applying, order []byte) []byte {
	ids, err := DecodeOrder(order)
	must(l.rig.t, err)
	verb := map[byte]string{OrderEnsure: "ensure ", OrderDrop: "drop "}[order[0]]
	l.rig.heard[l.name] = append(l.rig.heard[l.name], fmt.Sprint(verb, ids))
	return nil
}

// obey starts every shard, and waits until they have applied the orders of an entry.
func (r *rig) obey(last Result) {
	for _, s := range r.Shards() {
		r.host.Ensure(s.ID, []peer.ID{r.host.Self()}, nil)
	}
	replica := r.host.Replica(shard.ControllerID)
	must(r.t, r.world.RunUntil(func() bool {
		return replica.Delivered(last.Index, shard.KindPartitions) &&
			replica.Delivered(last.Index, shard.KindGroups)
	}, time.Minute))
}

// restart takes a checkpoint, and carries on with a machine that is restored from it.
func (r *rig) restart() {
	r.await(func(done func()) { r.host.Stop(func() { r.host.Store.Close(done) }) })
	r.world.Host("node").Process().Crash()
	r.start(nil)
}

func (r *rig) await(start func(done func())) {
	finished := false
	start(func() { finished = true })
	must(r.t, r.world.RunUntil(func() bool { return finished }, time.Minute))
}

func (r *rig) propose(encoded []byte, done func([]byte, error)) {
	r.host.Submit(shard.ControllerID, shard.KindController, nil, encoded, time.Minute, done)
}

func (r *rig) submit(encoded []byte) (result Result) {
	r.await(func(done func()) {
		r.propose(encoded, func(b []byte, err error) {
			must(r.t, err)
			result = DecodeResult(b)
			done()
		})
	})
	return result
}

func (r *rig) do(commands ...Command) (last Result) {
	r.t.Helper()
	for _, command := range commands {
		last = r.submit(command.Encode())
		must(r.t, last.Err)
	}
	return last
}

// state is all that the machine holds, as text.
func (m *Machine) state() string {
	owners := map[PartitionID]string{}
	for id, owner := range m.partitions {
		owners[id] = fmt.Sprint(*owner.topic, owner.index)
	}
	byID := map[TopicID]Topic{}
	for id, topic := range m.topicsByID {
		byID[id] = *topic
	}
	return fmt.Sprint(m.counters, m.shards, string(encode(m.topics)), byID, owners, m.notes)
}

func idOf(name string) TopicID {
	sum := sha256.Sum256([]byte(name))
	return TopicID(sum[:])
}

func create(name string, partitions int32, replication int, assignment ...[]int32) Command {
	spec := TopicSpec{Name: name, Partitions: partitions, ReplicationFactor: replication}
	spec.Assignment = assignment
	return Command{Create: &Creation{TopicSpec: spec, ID: idOf(name)}}
}

func assign(name string, assignment ...[]int32) Command {
	return create(name, Default, Default, assignment...)
}

func grow(name string, total int32, assignment ...[]int32) Command {
	return Command{Grow: &Growth{Name: name, Total: total, Assignment: assignment}}
}

func remove(name string) Command { return Command{Delete: new(idOf(name))} }

func wantEqual[T any](t tester, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
