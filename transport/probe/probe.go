// Package probe lets the simulator see which rare paths a node takes, and push it onto them. In
// production there is no hook, and every call does nothing.
package probe

// A Hook is one node's link to the simulator.
type Hook interface {
	Reached(Mark)
	// Forces draws whether to take a legal path that the node would seldom take by itself.
	Forces(Switch) bool
	// A forgotten vote seldom elects two leaders, so it is checked for directly.
	Voted(shard uint32, voter, term uint64)
	Resumed(shard uint32, voter, term uint64)
}

// A Probe is safe to use without a hook, and on or off the loop.
type Probe struct{ Hook Hook }

// Mark notes that a path was taken.
func (p Probe) Mark(m Mark) {
	if p.Hook != nil {
		p.Hook.Reached(m)
	}
}

// Force reports whether to take the rare path.
func (p Probe) Force(s Switch) bool { return p.Hook != nil && p.Hook.Forces(s) }

// Voted notes that a vote has left the node.
func (p Probe) Voted(shard uint32, voter, term uint64) {
	if p.Hook != nil {
		p.Hook.Voted(shard, voter, term)
	}
}

// Resumed notes the term in which a replica starts.
func (p Probe) Resumed(shard uint32, voter, term uint64) {
	if p.Hook != nil {
		p.Hook.Resumed(shard, voter, term)
	}
}

// A Mark names a path that some seed ought to reach.
type Mark string

// Marks lists every mark.
var Marks []Mark

func mark(name string) Mark {
	Marks = append(Marks, Mark(name))
	return Mark(name)
}

// The marks.
var (
	LogDamageAccepted   = mark("recovery drops a damaged part of the log")
	UnsyncedLogAccepted = mark("recovery follows an unclean stop with async flush")
	EntryDamageAccepted = mark("recovery drops a damaged entry that a checkpoint lists")
	DataSetAside        = mark("recovery sets a whole data directory aside")
	SnapshotReplayed    = mark("recovery replays a snapshot")
	ReformReplayed      = mark("recovery replays a reform")

	StandInProposed      = mark("a leader gives Raft a stand-in for an entry")
	EntriesReadBack      = mark("a leader reads entries from disk for a follower")
	EntriesUnreadable    = mark("a leader cannot read entries for a follower")
	SnapshotInstalled    = mark("a follower installs a snapshot")
	SnapshotUnneeded     = mark("a follower has all that a snapshot holds")
	OwnEntriesKept       = mark("a follower applies its own entries before a snapshot")
	IncarnationSwappedIn = mark("a new incarnation becomes a voter")
	StalledLeaderYields  = mark("a leader with a stalled disk hands over")
	Reformed             = mark("a shard reforms with every replica")
	ReformedUncleanly    = mark("a shard reforms without some replica")
	Fenced               = mark("a replica is fenced by a reform")
	SeatsChanged         = mark("a shard takes a step of a move")
	ReplicaDropped       = mark("a node drops a replica that has moved away")
	CommandRepeated      = mark("a shard recognises a command that was sent again")
	CommandBlanked       = mark("a command times out in its channel")

	ReadFromPeer      = mark("a read is served from a peer's copy")
	ReadRetried       = mark("a read is repeated because the cleaner ran")
	Repaired          = mark("messages are copied from a peer")
	NoCopyFound       = mark("no live replica has some messages")
	DamageFound       = mark("a stored batch is found damaged, or its file gone")
	ScrubFoundDamage  = mark("the scrubber finds damage")
	SegmentDeleted    = mark("the cleaner deletes a segment")
	BatchesMoved      = mark("the cleaner moves batches")
	DiskFull          = mark("a publish is refused for a full disk")
	Expired           = mark("retention deletes messages")
	PartitionRestored = mark("a partition that a reform lost is made again")

	ReadForwarded        = mark("a node with no replica in sync reads through the leader")
	ReaderAheadOfReplica = mark("a consumer is ahead of the replica that serves it")
	HeldReleased         = mark("a held message is released")
	HeldMoved            = mark("a held message is moved within the holding log")

	HoldingsReclaimed = mark("a new leader learns of deliveries that a node still holds")
	LeasesLost        = mark("what a node held is given to others")
	GrantsRecalled    = mark("a consumer gives back messages that it has no room for")
	DeadLettered      = mark("a message is moved to another queue")

	TransactionExpired  = mark("a transaction is aborted for its age")
	TransactionOrphaned = mark("a shard ends a transaction whose marker it will never get")
	LateWriteRefused    = mark("a transaction's write comes after its marker")
	Compacted           = mark("compaction removes records")
	TombstoneDropped    = mark("compaction removes a tombstone")
)

// A Switch names a choice that the simulator may make for the node.
type Switch string

// The switches.
const (
	CheckpointEarly Switch = "checkpoint early"
	ForgetEntries   Switch = "forget applied entries at once"
	ResendCommands  Switch = "send unanswered commands again"
	HandOver        Switch = "hand a leadership over"
	CleanEarly      Switch = "clean early"
	MoveAnySegment  Switch = "rewrite a segment that is mostly live"
	MoveHeld        Switch = "move a held message that pins little"
	ReopenSession   Switch = "have a node report its consumers again"
	PurgeEarly      Switch = "remove aborted records though there are few"
)

// Switches lists every switch.
var Switches = []Switch{
	CheckpointEarly, ForgetEntries, ResendCommands, HandOver, CleanEarly, MoveAnySegment, MoveHeld, ReopenSession, PurgeEarly,
}
