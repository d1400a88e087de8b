// Package broker is what the protocol front ends call: topics, partitions, groups and queues, with no wire
// format. It joins the controller's metadata to the shards that this node leads.
//
// Every callback is called exactly once, and may be called before the method returns.
package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"tercet/node/auth"
	"tercet/node/controller"
	"tercet/node/egress"
	"tercet/node/group"
	"tercet/node/lease"
	"tercet/node/partition"
	"tercet/node/peer"
	"tercet/node/presence"
	"tercet/node/queue"
	"tercet/node/shard"
	"tercet/node/txn"
	"tercet/node/upkeep"
	"tercet/transport"
	"tercet/transport/latency"
	"tercet/transport/probe"
)

// The broker's own refusals. Each is definite.
var (
	ErrUnknownPartition  = errors.New("the topic has no such partition")
	ErrTooLarge          = errors.New("the batch is too large")
	ErrNotEnoughReplicas = errors.New("too few replicas are in sync")
	ErrDiskFull          = errors.New("a disk is full")
	ErrNotDeletable      = errors.New("the topic's cleanup.policy does not include delete")
	ErrNoLeader          = errors.New("no leader is known yet")
	ErrAutoCreateOff     = errors.New("topics are not created on first use")
)

// Options is what a [Broker] is made from.
type Options struct {
	Loop   transport.Loop
	Logger *slog.Logger
	Host   *shard.Host
	Mesh   *peer.Mesh
	Probe  probe.Probe
	// Upkeep needs only its settings. The broker fills in the rest.
	Upkeep upkeep.Options

	AutoCreateTopics  bool
	DefaultPartitions int32
	Groups            group.Config
	// MaxHeld is how many held messages this node's replicas may have before it refuses more.
	MaxHeld int
	// Replies is the node's memory for messages on their way to consumers.
	Replies *egress.Budget
	// RebuildAfter is how long a node may be silent before its replicas are rebuilt elsewhere. At zero they never are.
	RebuildAfter time.Duration
	// NoteCompany records on this node's disk that it is the only one left, or else that the cluster's nodes have changed,
	// or are about to.
	NoteCompany func(alone bool, done func(error))
	// Removed is called once, if the cluster says that this node is no longer a member.
	Removed func()

	Auth auth.Config
	// Audit may be nil.
	Audit *slog.Logger
}

// Traffic counts what has passed through this node since it started.
type Traffic struct {
	AppendedMessages, AppendedBytes, FetchedBytes uint64
}

// A Broker serves nothing until [Broker.Start].
type Broker struct {
	options Options
	loop    transport.Loop
	host    *shard.Host
	reader  *partition.Reader
	keeper  *upkeep.Keeper
	gate    *auth.Gate

	presence *presence.Table
	handlers map[Procedure]Handler
	askAbout func(HeldMessage) (again time.Duration, asked bool)
	forward  func(*controller.Queue, queue.Fate, lease.Message) ([]Mail, error)

	leaseEnv  *lease.Env
	leases    *lease.Client
	publisher publisher
	life      life

	// onChange lists those who follow the metadata.
	onChange []func()
	closed   bool

	// controller is this node's replica of it, and metadata that replica's state.
	controller *shard.Replica
	metadata   *controller.Machine
	roster     roster
	balancer   balancer
	led        map[shard.ID]*ledShard

	changes   []*pendingChange
	producers producerIDs
	elections electionWait
	watches   map[shard.ID]watchLists
	wakeups   []*watch
	wakeFunc  func()

	// caughtUp is set once the metadata has been current at some time since the node started.
	caughtUp, catchingUp bool
	// wasWhole is set once the replicas have been, since the node started.
	wasWhole  bool
	retention retentionRound
	setbacks  map[string]setback

	traffic    Traffic
	meters     [protocols]Meter
	writeTimes latency.Histogram
}

// NewMachines makes the initial state of a shard.
func NewMachines(id shard.ID, genesis *peer.Genesis) (machines shard.Machines) {
	if id == shard.ControllerID {
		machines[shard.KindController] = controller.NewMachine(genesis)
		return machines
	}
	partitions := partition.NewMachine()
	machines[shard.KindPartitions], machines[shard.KindQueues] = partitions, queue.NewMachine(partitions)
	if controller.IsHome(id, genesis) {
		machines[shard.KindGroups], machines[shard.KindTransactions] = group.NewMachine(), txn.NewMachine()
	}
	return machines
}

// New makes a broker over a host that has been recovered and not started.
func New(options Options) *Broker {
	b := &Broker{
		options: options, loop: options.Loop, host: options.Host, led: map[shard.ID]*ledShard{},
		handlers: map[Procedure]Handler{}, watches: map[shard.ID]watchLists{},
		reader: &partition.Reader{Loop: options.Loop, Store: options.Host.Store, Probe: options.Probe},
	}
	keeping := options.Upkeep
	keeping.Loop, keeping.Logger, keeping.Probe = options.Loop, options.Logger, options.Probe
	keeping.Host, keeping.Mesh, keeping.Reader, keeping.Describe = options.Host, options.Mesh, b.reader, b.describe
	b.keeper = upkeep.New(keeping)
	b.wakeFunc = b.wake
	b.balancer = balancer{heardAt: map[int32]time.Duration{}, reporting: map[shard.ID]bool{}}
	b.presence = presence.New(presence.Options{
		Loop: b.loop, Self: b.NodeID(), Peers: options.Mesh.Peers, Alive: options.Mesh.Alive,
		Ask: func(node int32, question []byte, timeout time.Duration, done func([]byte, error)) {
			b.Call(node, procPresence, question, timeout, done)
		},
	})
	b.options.Groups.HasGuests = func(name string) bool { return len(b.presence.Entries(GuestPrefix+name)) > 0 }
	b.options.Groups.Catalog, b.options.Groups.Upgraded = catalog{b}, func() bool { return b.Supports(peer.LevelTransactions) }
	b.life = life{Life: controller.Life{Node: b.NodeID(), Number: b.loop.Rand().Uint64() | 1}, heardAt: map[int32]time.Duration{}}
	b.leaseEnv = &lease.Env{Cluster: cluster{b}, Loop: b.loop, Logger: options.Logger, Probe: options.Probe}
	b.leases = lease.NewClient(b.leaseEnv, b.life.Number, options.Replies)
	b.handleOwnProcedures()
	b.openGate()
	return b
}

// Start runs the shards. The node must have joined a cluster.
func (b *Broker) Start() {
	b.life.startedAt = b.loop.Uptime()
	b.host.Start(b.options.Mesh, observer{b})
	voters, learners := controller.Membership(b.host.Genesis())
	b.controller = b.host.Ensure(shard.ControllerID, voters, learners)
	b.metadata = machineOf[*controller.Machine](b.controller, shard.KindController)
	b.followLayout()
	b.catchUp()
	b.keeper.Tick()
}

// Tick must be called every [shard.TickInterval] from Start on.
func (b *Broker) Tick() {
	b.host.Tick()
	b.catchUp()
	b.followLayout()
	b.tickEnlistment()
	b.tickSearch()
	b.tickBalancer()
	b.finishChanges()
	b.checkElections()
	b.gate.Tick()
	b.keeper.Tick()
	b.tickRetention()
	if b.Supports(peer.LevelRocketMQ) {
		b.presence.Tick()
	}
	for _, r := range b.host.Replicas() {
		if led := b.led[r.ID()]; led != nil {
			b.release(led)
			led.dispatcher.Tick()
		}
	}
	b.leases.Tick()
	b.tickLife()
	b.pumpLater()
	for _, coordinator := range b.Coordinators() {
		coordinator.Tick()
	}
	for _, coordinator := range b.TransactionCoordinators() {
		coordinator.Tick(b.NowMillis())
	}
}

// Supports reports whether the cluster has formed, and is at the feature level.
func (b *Broker) Supports(level int) bool {
	return b.Formed() && b.host.Genesis().FeatureLevel >= level
}

// Presence is what the connections of all nodes own.
func (b *Broker) Presence() *presence.Table { return b.presence }

// NowMillis is the cluster's clock.
func (b *Broker) NowMillis() int64 { return b.host.NowMillis() }

// Close ends the coordinators. The host is the caller's to stop.
func (b *Broker) Close() {
	b.closed = true
	b.keeper.Close()
	b.leases.Close()
	for _, r := range b.host.Replicas() {
		if led := b.led[r.ID()]; led != nil {
			led.dispatcher.Close()
		}
	}
	for _, coordinator := range b.Coordinators() {
		coordinator.Close()
	}
	for _, coordinator := range b.TransactionCoordinators() {
		coordinator.Close()
	}
}

// AfterClose calls done once a closed broker leaves the data directory alone.
func (b *Broker) AfterClose(done func()) { b.keeper.AfterClose(done) }

// Formed reports whether the broker has started.
func (b *Broker) Formed() bool { return b.controller != nil }

// Ready is nil if the node can serve clients, or else says what it waits for.
func (b *Broker) Ready() error {
	switch {
	case !b.Formed():
		return b.options.Mesh.WhyNotJoined()
	case len(b.roster.nodes) == 1 && b.options.Mesh.SeedRefusal() != nil: // it is a cluster by itself, and was not meant to be
		return b.options.Mesh.SeedRefusal()
	case b.options.Mesh.Usurping() != nil:
		return b.options.Mesh.Usurping()
	case !b.caughtUp && b.options.Mesh.Refusal() != nil:
		return b.options.Mesh.Refusal()
	case !b.caughtUp && b.roster.refusal != nil:
		return b.roster.refusal
	case !b.caughtUp:
		return errors.New("waiting for a majority of the nodes, to learn the cluster's topics")
	case slices.ContainsFunc(b.metadata.Homes(), func(s controller.Shard) bool { return b.host.Leader(s.ID).Node == 0 }):
		return errors.New("waiting for the shards to elect their leaders")
	}
	if !b.wasWhole {
		if err := b.catchingUpWith(false); err != nil {
			return err
		}
		b.wasWhole = true
	}
	return nil
}

// Whole is nil if every replica here has a leader, its place in its shard, and all of its messages. Until
// then, damage to another node could lose messages.
func (b *Broker) Whole() error {
	if err := cmp.Or(b.Ready(), b.catchingUpWith(true)); err != nil {
		return err
	}
	if missing := b.keeper.Stats().MissingOffsets; missing > 0 {
		return fmt.Errorf("%d messages have no good copy here", missing)
	}
	return b.keeper.CensusFailure()
}

// catchingUpWith says what the replicas are waiting for. A restart of the next node should wait for it too.
func (b *Broker) catchingUpWith(leaderless bool) error {
	for _, r := range b.host.Replicas() {
		s, known := b.metadata.AnyShard(r.ID())
		inUse := r == b.controller || known && slices.Contains(s.Nodes(), b.NodeID())
		if inUse && !r.Current() && (leaderless || b.host.Leader(r.ID()).Node != 0) {
			return fmt.Errorf("catching up with shard %d", r.ID())
		}
	}
	if !b.keeper.Settled() {
		return errors.New("checking which messages this node lacks, and copying them from its peers")
	}
	return nil
}

// NeedsRoomToRebuild reports whether the disk is full, and every shard here has a leader and whole peers.
func (b *Broker) NeedsRoomToRebuild() bool {
	return b.caughtUp && b.keeper.Stats().Full && !slices.ContainsFunc(b.host.Replicas(), func(r *shard.Replica) bool {
		return len(r.Seats()) == 1 || b.host.Leader(r.ID()).Node == 0 || r.PeerRepairing()
	})
}

// Upkeep returns the counters of repairs and cleaning.
func (b *Broker) Upkeep() upkeep.Stats { return b.keeper.Stats() }

func (b *Broker) describe(id controller.PartitionID) []any {
	if topic, index := b.TopicOfPartition(id); topic != nil {
		return []any{"topic", topic.Name, "partition", index}
	}
	if q := b.metadata.QueueOfPartition(id); q != nil {
		return []any{"vhost", q.Vhost, "queue", q.Name.Name}
	}
	return []any{"partition_id", id}
}

// Traffic returns the counters.
func (b *Broker) Traffic() Traffic { return b.traffic }

func (b *Broker) catchUp() {
	if b.caughtUp || b.catchingUp {
		return
	}
	b.catchingUp = true
	b.Refresh(func(err error) {
		if b.catchingUp, b.caughtUp = false, err == nil; b.caughtUp {
			b.roster.layout = 0
			b.reserveProducerIDs()
			b.noteChange()
		}
	})
}

func machineOf[M shard.Machine](r *shard.Replica, kind shard.Kind) M {
	machine, _ := r.Machine(kind).(M) // nil if the shard has none
	return machine
}
