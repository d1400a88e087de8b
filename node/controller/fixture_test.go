package controller

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"pgregory.net/rapid"

	"tercet/node/exchange"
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

func (*rig) Applied(*shard.Replica)                     {}
func (*rig) LeadingChanged(*shard.Replica)              {}
func (*rig) Replaced(*shard.Replica)                    {}
func (*rig) Serve(int32, []byte, func([]byte))          {}
func (*rig) Answer([]byte, func([]byte))                {}
func (*rig) Placement(shard.ID) (shard.Placement, bool) { return shard.Placement{}, false }
func (*rig) Refresh(done func(error))                   { done(nil) }
func (*rig) Settled(shard.ID, uint64, []int32)          {}
func (*rig) Missing(*shard.Replica) (int64, bool)       { return 0, true }
func (*rig) Room() int64                                { return 1 << 40 }
func (*rig) LeaderFound()                               {}

func (r *rig) newMachines(id shard.ID, genesis *peer.Genesis) (machines shard.Machines) {
	if id == shard.ControllerID {
		r.Machine = NewMachine(genesis)
		machines[shard.KindController] = r.Machine
	}
	machines[shard.KindPartitions] = listener{r, fmt.Sprint(id, "/partitions")}
	machines[shard.KindGroups] = listener{r, fmt.Sprint(id, "/groups")}
	machines[shard.KindQueues] = listener{r, fmt.Sprint(id, "/queues")}
	return machines
}

type listener struct {
	rig  *rig
	name string
}

func (listener) Save(shard.StateWriter)    {}
func (listener) Restore(_, _ []byte) error { return nil }

func (l listener) Apply(_ *shard.Applying, order []byte) []byte {
	var list any
	var err error
	switch order[0] {
	case OrderSubscribe:
		var subscriptions []Subscription
		subscriptions, err = DecodeList[Subscription](order)
		list = string(encode(subscriptions)[1:])
	case OrderUnsubscribe:
		list, err = DecodeList[QueueID](order)
	default:
		list, err = DecodeOrder(order)
	}
	must(l.rig.t, err)
	verbs := map[byte]string{OrderEnsure: "ensure ", OrderDrop: "drop ", OrderSubscribe: "subscribe ", OrderUnsubscribe: "unsubscribe "}
	l.rig.heard[l.name] = append(l.rig.heard[l.name], fmt.Sprint(verbs[order[0]], list))
	return nil
}

// obey starts every shard, and waits until they have applied the orders of an entry, and all before it.
func (r *rig) obey(last Result) {
	for _, s := range r.Shards() {
		r.host.Ensure(s.ID, []peer.ID{r.host.Self()}, nil)
	}
	replica := r.host.Replica(shard.ControllerID)
	must(r.t, r.world.RunUntil(func() bool {
		return !slices.ContainsFunc(r.Shards(), func(s Shard) bool { return !replica.DeliveredThrough(s.ID, last.Index) })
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
	return fmt.Sprint(string(encode(m.counters)), m.shards, string(encode(m.topics)), byID, owners, m.notes, m.topologyState(), m.accessState())
}

// topologyState leaves out the index of each queue, since a restart adds an entry to the log.
func (m *Machine) topologyState() string {
	var queues []Queue
	for _, q := range m.Queues() {
		queues = append(queues, Queue{QueueSpec: q.QueueSpec, ID: q.ID, Partitions: q.Partitions})
	}
	t := &m.queues
	byName, byPartition := map[exchange.Name]QueueID{}, map[PartitionID]QueueID{}
	for name, q := range t.byName {
		byName[name] = q.ID
	}
	for id, q := range t.byPartition {
		byPartition[id] = q.ID
	}
	stored := encode([]any{queues, m.exchanges.Exchanges(), m.exchanges.Bindings()})
	return fmt.Sprint(string(stored), byName, byPartition, t.byOwner, t.byTopic, t.lanes)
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

func named(name string) exchange.Name { return exchange.Name{Vhost: "/", Name: name} }

// queue makes a durable one with one lane, unless the edits say otherwise.
func queue(name string, edits ...func(*QueueSpec)) Command {
	spec := &QueueSpec{Name: named(name), Lanes: 1, Durable: true}
	for _, edit := range edits {
		edit(spec)
	}
	return Command{Topology: &Topology{CreateQueue: spec}}
}

func transient(s *QueueSpec)              { s.Durable = false }
func lanes(count int) func(*QueueSpec)    { return func(s *QueueSpec) { s.Lanes = count } }
func replicas(count int) func(*QueueSpec) { return func(s *QueueSpec) { s.Replicas = count } }
func ownedBy(owner Owner) func(*QueueSpec) {
	return func(s *QueueSpec) { s.Owner, s.Durable = &owner, false }
}

func reading(topic string) func(*QueueSpec) {
	return func(s *QueueSpec) { s.Lanes, s.Topic = 0, new(idOf(topic)) }
}

// declare makes a direct exchange, with whatever else x has.
func declare(name string, x exchange.Exchange) Command {
	x.Name, x.Type = named(name), exchange.Direct
	return Command{Topology: &Topology{CreateExchange: &x}}
}

func bind(source, queue string) Command {
	return Command{Topology: &Topology{Bind: &exchange.Binding{Source: named(source), Destination: queue}}}
}

func link(source, destination string) Command {
	command := bind(source, destination)
	command.Topology.Bind.ToExchange = true
	return command
}

func unbind(binding Command) Command {
	return Command{Topology: &Topology{Unbind: binding.Topology.Bind}}
}
func deleteQueue(id QueueID) Command { return Command{Topology: &Topology{DeleteQueue: id}} }
func release(owner Owner) Command    { return Command{Topology: &Topology{Release: &owner}} }
func depart(life Life) Command       { return Command{Topology: &Topology{Depart: &life}} }

func deleteExchange(name string, ifUnused bool) Command {
	return Command{Topology: &Topology{DeleteExchange: &ExchangeDeletion{Name: named(name), IfUnused: ifUnused}}}
}

func arrive(life Life, peers ...Life) Command {
	return Command{Topology: &Topology{Arrive: &Arrival{Life: life, Peers: peers}}}
}

// succeed is the arrival of a life that has seen an earlier one of its node.
func succeed(earlier, life Life, peers ...Life) Command {
	command := arrive(life, peers...)
	command.Topology.Arrive.Replaces = earlier.Number
	return command
}

// names lists the queues by id, then the exchanges, then the bindings.
func (m *Machine) names() (all []string) {
	for _, q := range m.Queues() {
		all = append(all, q.Name.Name)
	}
	for _, x := range m.Exchanges().Exchanges() {
		all = append(all, x.Name.Name+":")
	}
	for _, b := range m.Exchanges().Bindings() {
		all = append(all, b.Source.Name+">"+b.Destination)
	}
	return all
}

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
