package shard

import (
	"errors"

	"tercet/storage/commitlog"
	"tercet/storage/index"
)

// ID names a Raft group. IDs are never reused.
type ID uint32

// ControllerID is the group that holds the cluster's metadata.
const ControllerID ID = 0

// Kind says which of a shard's machines a command is for. The numbers are stored.
type Kind uint8

// The machines. Kind 0 is the shard's own bookkeeping.
const (
	kindShard        Kind = 0
	KindController   Kind = 1
	KindPartitions   Kind = 2
	KindGroups       Kind = 3
	KindQueues       Kind = 4
	KindTransactions Kind = 5
	kindCount             = 6
)

// The ways in which a command or a read can fail to get an answer.
var (
	// ErrTimeout is indefinite: the command may have been applied, or may be later.
	ErrTimeout = errors.New("no answer from a majority of replicas in time")
	// ErrNotLeader is definite: nothing was proposed.
	ErrNotLeader = errors.New("this node does not lead the shard")
	// ErrOverloaded is definite: too much is already waiting, and nothing was proposed.
	ErrOverloaded = errors.New("too many writes are waiting for replication")
)

// Machines holds a shard's machines by kind. A command for an absent one does nothing.
type Machines [kindCount]Machine

// A Machine is one part of a shard's replicated state.
type Machine interface {
	// Apply runs a committed command and returns its result, which should be small. It is a pure
	// function of its arguments and the machine's state, and never panics on a command's contents.
	// It must copy what it keeps of the command.
	Apply(at *Applying, command []byte) (result []byte)
	// Save writes what has changed since the last Save or Restore. Replicas with equal state must
	// end up with equal keys and values, whenever each of them saved.
	Save(w StateWriter)
	// Restore is given each saved key and value, in key order, before any Apply. It must copy what
	// it keeps.
	Restore(key, value []byte) error
}

// A PartedMachine is a machine that can spare a large body the copy that joins it to its head.
type PartedMachine interface {
	// ApplyParted does just what Apply does with the two joined. Only the replica that proposed the command calls it.
	ApplyParted(at *Applying, head, body []byte) (result []byte)
}

// An Heir is a machine that has something on this node besides its replicated state.
type Heir interface {
	// Inherit is called on a machine that was restored from a snapshot, with the one that it replaces.
	// After a reform, the old one may have applied commands that the new one never will.
	Inherit(old Machine, mayDiverge bool)
}

// A Hoarder is a machine that keeps something in the index besides its state.
type Hoarder interface {
	// Abandon is called when this node gives its replica up. The next Save deletes what it has kept.
	Abandon()
}

// Applying describes the command that is being applied. It is valid only during Apply.
type Applying struct {
	Index uint64
	// Term is that of the leader that proposed the command, which need not be the one it was
	// submitted under.
	Term uint64
	// Reform is the term at which the shard was last reformed, or zero. Commands before it may be lost.
	Reform uint64
	// TimeMillis is the leader's wall clock, made never to run backwards within the shard.
	TimeMillis int64
	// StampMillis is that clock as it was. Delays count from it, so one that was once ahead stalls none.
	StampMillis int64
	// Place is where the command's bytes lie in this node's log. It differs between replicas, so it
	// must not affect results or replicated state.
	Place commitlog.Place

	outbox *outbox
}

// Send adds a command for another shard to this shard's outbox. It is applied there exactly once,
// after every command that was sent there before it.
func (at *Applying) Send(target ID, kind Kind, command []byte) {
	at.outbox.add(target, at.Index, kind, command)
}

// KeyLocal starts the keys of what a machine knows of this replica alone. They are restored after the others, and
// are left out of snapshots and digests.
const KeyLocal byte = 0xff

// isLocal takes a key that starts with a machine's kind.
func isLocal(key []byte) bool { return len(key) > 1 && key[1] == KeyLocal }

// A StateWriter adds one machine's changes to a checkpoint. It keeps the values that it is given.
type StateWriter struct {
	// Batch is the whole checkpoint, for keys that are not replicated state.
	Batch *index.Batch
	// Prefix goes before each of the machine's keys.
	Prefix []byte
	// AfterCommit asks for a call on the loop once the checkpoint can be read from the index.
	AfterCommit func(func())
}

// Set stores the value under the key.
func (w StateWriter) Set(key, value []byte) { w.Batch.Set(w.fullKey(key), value) }

// Delete removes the key.
func (w StateWriter) Delete(key []byte) { w.Batch.Delete(w.fullKey(key)) }

func (w StateWriter) fullKey(key []byte) []byte {
	return append(w.Prefix[:len(w.Prefix):len(w.Prefix)], key...)
}
