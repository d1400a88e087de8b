package scenario

import "slices"

// A Fault is something that goes wrong, once or repeatedly.
type Fault struct {
	Kind   Kind   `toml:"kind"`
	Target Target `toml:"target"`
	// At is when it first happens. With Every it repeats, at most Times in all unless that is 0.
	At    Duration `toml:"at"`
	Every Duration `toml:"every"`
	Times int      `toml:"times,omitempty"`
	// For is how long it lasts, or how far a clock jumps.
	For Duration `toml:"for"`
	// Random makes Every and For averages, and waits one such interval after At.
	Random bool `toml:"random,omitempty"`
	// When waits for a moment in the life of the first target node, and Delay for longer still.
	When  Moment   `toml:"when,omitempty"`
	Delay Duration `toml:"delay,omitempty"`
	// SplitClients puts each client on one side of a cut. Otherwise clients reach every node.
	SplitClients bool `toml:"split_clients,omitempty"`
	// Latency is how long a slow disk takes to sync.
	Latency Duration `toml:"latency,omitempty"`
}

// A Kind is what a fault does to its target nodes.
type Kind string

// The kinds of fault. docs/simulation.md describes them.
const (
	Crash            Kind = "crash"
	PowerLoss        Kind = "power-loss"
	Restart          Kind = "restart"
	Pause            Kind = "pause"
	Partition        Kind = "partition"
	PartialPartition Kind = "partial-partition"
	CutOutbound      Kind = "cut-outbound"
	CutInbound       Kind = "cut-inbound"
	Clog             Kind = "clog"
	Reset            Kind = "reset"
	LoseReplies      Kind = "lose-replies"
	SlowDisk         Kind = "slow-disk"
	ClockJump        Kind = "clock-jump"

	StalledDisk  Kind = "stalled-disk"
	FullDisk     Kind = "full-disk"
	WriteError   Kind = "write-error"
	FsyncFailure Kind = "fsync-failure"

	BitFlip          Kind = "bit-flip"
	LostWrite        Kind = "lost-write"
	MisdirectedWrite Kind = "misdirected-write"
	CutFile          Kind = "cut-file"
	DeletedFile      Kind = "deleted-file"
	ReadErrors       Kind = "read-errors"
	IndexDamage      Kind = "index-damage"
	Wipe             Kind = "wipe"

	// Recover is an operator's unclean recovery, after its targets have crashed.
	Recover Kind = "recover"

	// These are an operator's too. A join starts a spare node for each target.
	Join     Kind = "join"
	Remove   Kind = "remove"
	Drain    Kind = "drain"
	Relocate Kind = "relocate"
	Upgrade  Kind = "upgrade"
)

var (
	harmless = []Kind{
		Crash, PowerLoss, Restart, Pause, Partition, PartialPartition, CutOutbound, CutInbound,
		Clog, Reset, LoseReplies, SlowDisk, ClockJump, StalledDisk, FullDisk, WriteError, FsyncFailure,
	}
	damaging = []Kind{BitFlip, LostWrite, MisdirectedWrite, CutFile, DeletedFile, ReadErrors, IndexDamage, Wipe}
	staffing = []Kind{Join, Remove, Drain, Relocate, Upgrade}
	// Kinds lists every kind of fault.
	Kinds = slices.Concat(harmless, damaging, []Kind{Recover}, staffing)
)

// Damages reports whether a fault of the kind can make a node lose what it has acknowledged.
func (p Plan) Damages(kind Kind) bool {
	return slices.Contains(damaging, kind) || p.Settings.Flush == AsyncFlush && (kind == PowerLoss || kind == FsyncFailure)
}

// Instant reports whether the fault has no duration. The kinds that damage files may have one: the node
// then crashes first, and stays down that long.
func (k Kind) Instant() bool {
	return k == Reset || k == Join || k == Remove || slices.Contains(damaging, k) && k != ReadErrors && k != Wipe
}

// ChangesNodes reports whether the fault is an operator's change to the cluster.
func (k Kind) ChangesNodes() bool { return slices.Contains(staffing, k) }

// DividesNodes reports whether the fault comes between its targets and the other nodes.
func (k Kind) DividesNodes() bool {
	return k == Partition || k == PartialPartition || k == CutOutbound || k == CutInbound
}

// A Target chooses nodes, afresh each time that a fault happens.
type Target string

// The targets. Leader, Follower and LeaderSide are about one of the workload's partitions.
const (
	Leader     Target = "leader"
	Follower   Target = "follower"
	LeaderSide Target = "leader-side" // the largest minority, with the leader in it
	Controller Target = "controller"
	Any        Target = "any"
	Next       Target = "next" // each node in turn
	Minority   Target = "minority"
	Majority   Target = "majority"
	All        Target = "all"
	Rack       Target = "rack"

	// QueueLeader leads one of the AMQP clients' queues.
	QueueLeader Target = "queue-leader"
	// TxnLeader leads a transactional or compacted partition, and TxnCoordinator a producer's transactions.
	TxnLeader      Target = "txn-leader"
	TxnCoordinator Target = "txn-coordinator"

	// These are standalone name servers.
	NameServer        Target = "name-server"
	NameServersButOne Target = "name-servers-but-one"
	NameServers       Target = "name-servers"
)

var (
	nameServerTargets = []Target{NameServer, NameServersButOne, NameServers}
	targets           = append([]Target{
		Leader, Follower, LeaderSide, Controller, Any, Next, Minority, Majority, All, Rack, QueueLeader, TxnLeader, TxnCoordinator,
	}, nameServerTargets...)
	// nameServerKinds are those that mean something for a process with no disk. A cut parts it from the nodes.
	nameServerKinds = []Kind{Crash, PowerLoss, Pause, Reset, Partition, PartialPartition, CutOutbound, CutInbound}
)

// IsNameServer reports whether the target is standalone name servers, and no node.
func (t Target) IsNameServer() bool { return slices.Contains(nameServerTargets, t) }

// damages reports whether the fault can make a node lose what it has acknowledged.
func (f Fault) damages(p Plan) bool { return !f.Target.IsNameServer() && p.Damages(f.Kind) }

// NeedsPeers reports whether the fault needs a cluster of three.
func (f Fault) NeedsPeers() bool {
	if f.Target.IsNameServer() {
		return false
	}
	return f.Kind.DividesNodes() || slices.Contains(damaging, f.Kind) ||
		f.Target == Follower || f.Target == Minority || f.Target == LeaderSide
}

// A Moment is a short-lived state of a node that a fault can wait for.
type Moment string

const (
	// Syncing is the middle of a sync of the commit log, when a write is pending.
	Syncing Moment = "syncing"
	// Applied is just after applying an entry, when answers and the commit index are on their way.
	Applied Moment = "applied"
)
