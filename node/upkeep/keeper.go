// Package upkeep looks after the messages on one node's disk. It copies those that the node lacks from
// its peers, scrubs the rest for damage, compacts them, gives back the space of those that were deleted, and watches
// how much space is left.
//
// Its jobs run one at a time, and each ends with a checkpoint if it has changed the index. So no job
// ever works from places that another is about to change.
package upkeep

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/peer"
	"tercet/node/shard"
	"tercet/storage"
	"tercet/storage/disk"
	"tercet/storage/index"
	"tercet/transport"
	"tercet/transport/probe"
)

// stepBytes is about how much one job copies.
const stepBytes = 16 << 20

// Config holds the rates and intervals of the background work.
type Config struct {
	// ReserveBytes of the disk, or an eighth of it if that is less, are kept from new messages.
	ReserveBytes int64
	// RepairRate bounds, in bytes a second, what is copied from peers, what the cleaner moves, and what compaction reads.
	RepairRate int
	// A scrub reads every message at ScrubRate bytes a second. The first begins at once, and the next
	// ScrubInterval after it ends.
	ScrubRate     int
	ScrubInterval time.Duration
	// CleanInterval is how often a node that has written anything looks for space to give back.
	CleanInterval time.Duration
	// CompactionBytes bounds the keys that compaction has in memory. More keys take more passes.
	CompactionBytes int
}

// Options is what a [Keeper] is made from.
type Options struct {
	Config
	Loop   transport.Loop
	Logger *slog.Logger
	Probe  probe.Probe
	Host   *shard.Host
	Mesh   *peer.Mesh
	Reader *partition.Reader
	Dir    disk.Dir
	// Space is the disk as it was just before the log was opened.
	Space storage.Space
	// SegmentBytes is the size of a full segment.
	SegmentBytes int
	// Describe returns the log attributes that name a partition to an operator.
	Describe func(controller.PartitionID) []any
}

// Stats counts the work since the node started, and what is left to do.
type Stats struct {
	RepairedBytes, ScrubbedBytes, MovedBytes, FreedBytes uint64
	Scrubs, CompactedRecords                             uint64
	// MissingOffsets counts those that this node cannot read from its own disk.
	MissingOffsets int64
	// These are of the disk, when it was last measured.
	FreeBytes, TotalBytes, ReserveBytes int64
	Full                                bool
}

// A Keeper does nothing until its first Tick, which must follow the host's start.
type Keeper struct {
	Options
	stats Stats

	busy, closed bool
	// offloaded counts the work that is off the loop. A node that is stopping sets afterClose to wait for it.
	offloaded  int
	afterClose func()
	// copyAfter is when the rate allows more to be copied.
	copyAfter time.Duration

	wants     wantList
	peersUp   int
	cleaner   cleaner
	compactor compactor
	scrubber  scrubber
	space     space
}

// A held is a partition of one of this node's replicas.
type held struct {
	replica *shard.Replica
	machine *partition.Machine
	*partition.Partition
}

// New makes a keeper.
func New(options Options) *Keeper {
	return &Keeper{
		Options: options, cleaner: cleaner{urgent: true},
		space: space{Space: options.Space, logBytes: options.Host.Store.Log.Bytes()},
		wants: wantList{all: map[controller.PartitionID]*want{}, hopeful: map[shard.ID]int{}},
	}
}

// Tick must be called every [shard.TickInterval].
func (k *Keeper) Tick() {
	k.NoteWrites()
	if up := k.Mesh.PeersUp(); up != k.peersUp {
		k.peersUp = up
		k.reviewAll(true)
	}
	k.next()
}

// Close abandons the job in progress.
func (k *Keeper) Close() { k.closed = true }

// AfterClose calls done once a closed keeper leaves the disk alone.
func (k *Keeper) AfterClose(done func()) {
	if k.offloaded == 0 {
		done()
	} else {
		k.afterClose = done
	}
}

// Stats returns the counters.
func (k *Keeper) Stats() Stats {
	stats := k.stats
	stats.MissingOffsets = k.wants.offsets
	return stats
}

// Replaced is told of a replica that has taken a snapshot, and so may lack messages.
func (k *Keeper) Replaced(r *shard.Replica) {
	if machineOf(r) != nil {
		r.SetRepairing(true)
		k.cleaner.urgent = true
	}
}

// Dropped is told of a replica that this node has given up.
func (k *Keeper) Dropped(r *shard.Replica) {
	for _, id := range slices.Sorted(maps.Keys(k.wants.all)) {
		if w := k.wants.all[id]; w.replica == r {
			w.deferred, w.reported, w.lost = nil, nil, nil
			k.review(w)
		}
	}
	k.cleaner.again = true
}

// Missing is [shard.Observer.Missing].
func (k *Keeper) Missing(r *shard.Replica) (count int64, known bool) {
	if k.cleaner.urgent || k.cleaner.counting || k.cleaner.failure != nil {
		return 0, false
	}
	for _, id := range slices.Sorted(maps.Keys(k.wants.all)) {
		if w := k.wants.all[id]; w.replica == r {
			if count += w.countedOffsets; len(w.missing.without(w.reported...)) > 0 {
				return 0, false
			}
		}
	}
	return count, true
}

// Settled reports whether the node knows what it lacks, and has all of it that any peer has.
func (k *Keeper) Settled() bool {
	return !k.cleaner.urgent && !k.cleaner.counting && !slices.ContainsFunc(k.Host.Replicas(), (*shard.Replica).Repairing)
}

// CensusFailure is why the last census failed, or nil. Until one succeeds, nothing is cleaned.
func (k *Keeper) CensusFailure() error { return k.cleaner.failure }

// next starts the most pressing job, if there is one.
func (k *Keeper) next() {
	if k.busy || k.closed {
		return
	}
	k.busy = true
	mayCopy := k.Loop.Uptime() >= k.copyAfter
	moved := k.cleaner.moved
	k.cleaner.moved = moved && !mayCopy
	switch {
	case k.startCensus():
	case mayCopy && !k.stats.Full && k.startRepair():
	case mayCopy && moved && k.startCompaction(): // they take turns
	case mayCopy && k.startMove():
	case mayCopy && k.startCompaction():
	case k.startScrub():
	default:
		k.busy = false
	}
}

// finish ends a job that began at the given time, and has copied so many bytes.
func (k *Keeper) finish(began time.Duration, copied int) {
	k.busy = false
	if copied == 0 {
		return
	}
	k.copyAfter = began + atRate(copied, k.RepairRate)
	k.Loop.After(k.copyAfter-k.Loop.Uptime(), k.next)
}

func atRate(bytes, rate int) time.Duration {
	return time.Duration(bytes) * time.Second / time.Duration(rate)
}

// offload starts nothing and drops its callback once the node is stopping, when reads fail for no fault of the disk.
func (k *Keeper) offload(work, done func()) {
	if k.closed {
		return
	}
	k.offloaded++
	k.Loop.Offload(work, func() {
		switch k.offloaded--; {
		case !k.closed:
			done()
		case k.offloaded == 0 && k.afterClose != nil:
			k.afterClose()
		}
	})
}

// adopt has the next checkpoint point the index at a copy.
func (k *Keeper) adopt(h held, c *partition.Copy, done func(adopted bool)) {
	if c.Empty() {
		done(false)
		return
	}
	var err error
	k.offload(func() { err = c.Prepare(k.Host.Store.Index, h.ID()) }, func() {
		if err != nil {
			k.noteFailure(err)
		} else {
			h.machine.Adopt(h.Partition, c)
			h.replica.MarkUnsaved()
		}
		done(err == nil && !h.Dropped())
	})
}

// noteFailure is for an error that names no offsets.
func (k *Keeper) noteFailure(err error) {
	switch {
	case k.closed || errors.Is(err, partition.ErrAbsent) || errors.Is(err, partition.ErrOffsetOutOfRange):
	case errors.Is(err, index.ErrCorrupt):
		k.Host.IndexFailed(err)
	default:
		k.Logger.Error("the disk failed a read", "cause", err)
	}
}

func machineOf(r *shard.Replica) *partition.Machine {
	machine, _ := r.Machine(shard.KindPartitions).(*partition.Machine) // nil for the controller
	return machine
}

// find returns the partition as the replica has it now. The replica may be nil.
func find(r *shard.Replica, id controller.PartitionID) (held, bool) {
	if r == nil || machineOf(r) == nil {
		return held{}, false
	}
	h := held{replica: r, machine: machineOf(r), Partition: machineOf(r).Partition(id)}
	return h, h.Partition != nil
}

// everything lists the partitions of every replica.
func (k *Keeper) everything() (all []held) {
	for _, r := range k.Host.Replicas() {
		if machine := machineOf(r); machine != nil {
			for _, p := range machine.Partitions() {
				all = append(all, held{replica: r, machine: machine, Partition: p})
			}
		}
	}
	return all
}
