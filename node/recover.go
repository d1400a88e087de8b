package node

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"

	"tercet/node/broker"
	"tercet/node/shard"
	"tercet/storage"
	"tercet/storage/commitlog"
	"tercet/storage/disk"
	"tercet/storage/index"
	"tercet/transport/probe"
)

// ErrRestart marks a fatal error that a new process can mend by itself.
var ErrRestart = errors.New("the node must restart")

const minSegmentBytes = 256 << 10

// mustRebuild reports whether a running node's failure is a damaged index that its peers can replace.
func (n *Node) mustRebuild(failure error) bool {
	return errors.Is(failure, index.ErrCorrupt) && n.hasPeers()
}

// recover blocks. A node with peers gets past any damage: it keeps what is intact if it can, and
// otherwise starts empty.
func (n *Node) recover(fresh commitlog.Identity) (*shard.Host, error) {
	config, env := n.config, n.env
	// On a full disk, this frees the room that opening needs. A failure shows again in what follows.
	var err error
	n.space, err = storage.CheckSpace(env.LogDir, config.Upkeep.ReserveBytes, 0)
	if err == nil && n.space.Reserve < config.Upkeep.ReserveBytes {
		// On a small disk, the cleaner must still be able to copy a segment within the reserve.
		n.segmentBytes = min(n.segmentBytes, max(int(n.space.Reserve/4), minSegmentBytes))
	}
	if n.company, err = storage.ReadCompany(env.LogDir); err != nil {
		return nil, err
	}
	host, err := n.open(fresh)
	switch {
	case storage.IsDamage(err) && !n.hasPeers():
		return nil, fmt.Errorf("%w; this node has no peers to repair it from, so restore a backup or run "+
			"`tercet storage salvage`", err)
	case storage.IsDamage(err):
		env.Probe.Mark(probe.DataSetAside)
		env.Logger.Error("the data directory is damaged; setting it aside and rebuilding from peers", "cause", err)
		if err := storage.SetAside(env.LogDir, env.SetIndexAside); err != nil {
			return nil, fmt.Errorf("setting the damaged data aside: %w", err)
		}
		host, err = n.open(fresh)
	}
	if err != nil {
		return nil, err
	}
	switch loss := host.Store.Log.Loss(); {
	case errors.Is(loss, commitlog.ErrUnsynced):
		env.Probe.Mark(probe.UnsyncedLogAccepted)
		env.Logger.Warn("the last writes may be lost; rejoining as a new incarnation", "cause", loss)
	case loss != nil:
		env.Probe.Mark(probe.LogDamageAccepted)
		env.Logger.Error("the log is damaged; keeping what is intact and repairing the rest from peers", "cause", loss)
	}
	if host.Genesis() == nil {
		n.rebuilding, err = commitlog.HasAside(env.LogDir)
		return host, err
	}
	if n.mayHaveGrown() {
		return host, nil
	}
	return host, host.Genesis().Check(slices.Sorted(maps.Keys(config.Cluster)))
}

func (n *Node) open(fresh commitlog.Identity) (host *shard.Host, err error) {
	config, env := n.config, n.env
	// A directory that is another node's, or a later release's, must not be taken for a damaged one.
	if owner, err := commitlog.Owner(env.LogDir); errors.Is(err, commitlog.ErrNewerFormat) {
		return nil, err
	} else if err == nil && owner.NodeID != config.NodeID {
		return nil, fmt.Errorf("the data directory belongs to node %d, not node %d; correct --node-id or --data-dir",
			owner.NodeID, config.NodeID)
	}
	if err := storage.CheckNotCondemned(env.LogDir); err != nil {
		return nil, err
	}
	keys, err := env.OpenIndex()
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = keys.Close() // the first failure is the one to report
		}
	}()
	store, err := storage.Open(storage.Options{
		Loop: env.Loop, Dir: env.LogDir, Index: keys, Fresh: fresh, Fatal: n.writeFailed,
		AcceptLoss: n.hasPeers(), Async: config.AsyncFlush,
		SegmentBytes: n.segmentBytes, TailBytes: config.TailBytes,
	})
	if err != nil {
		return nil, err
	}
	return shard.Recover(shard.Options{
		Loop: env.Loop, Logger: env.Logger, Store: store, NewMachines: broker.NewMachines,
		Fatal: env.Fatal, IndexFailed: n.indexFailed, Forgot: n.forgot,
		OnApply: env.OnApply, Probe: env.Probe,
		PendingBytes: config.PendingBytes, ReplicationBytes: config.ReplicationBytes,
		CheckpointBytes: config.CheckpointBytes, CheckpointInterval: config.CheckpointInterval,
		KeptEntries: config.KeptEntries, UncleanDelay: config.UncleanDelay, HasPeers: n.hasPeers,
	})
}

func (n *Node) writeFailed(err error) {
	if n.mustRebuild(err) {
		n.indexFailed(err)
		return
	}
	if errors.Is(err, index.ErrCorrupt) {
		n.env.Fatal(err)
		return
	}
	n.env.Fatal(Diagnose(n.config, n.env.LogDir, err))
}

// indexFailed hears of a read that failed. A lone node carries on with what it can still read.
func (n *Node) indexFailed(err error) {
	if !n.mustRebuild(err) {
		n.env.Logger.Error("the index failed a read", "cause", err)
		return
	}
	if !n.condemning {
		n.condemning = true
		n.env.Loop.Offload(func() { err = Diagnose(n.config, n.env.LogDir, err) }, func() { n.env.Fatal(err) })
	}
}

// forgot restarts a node whose peers show that it has lost what it promised, as a new incarnation.
func (n *Node) forgot(evidence error) {
	n.host.Store.Log.Distrust(func() { n.env.Fatal(fmt.Errorf("%w: %w", ErrRestart, evidence)) })
}

// Diagnose adds [ErrRestart] to a failure of the storage, if a new process will mend it. For a damaged
// index it first marks the directory, and blocks. It may be called anywhere.
func Diagnose(config Config, logDir disk.Dir, failure error) error {
	switch {
	case errors.Is(failure, syscall.ENOSPC):
	case !errors.Is(failure, index.ErrCorrupt):
		return failure
	default:
		company, _ := storage.ReadCompany(logDir) // without it, the failure stands as it is
		if n := (Node{config: config, company: company}); !n.hasPeers() {
			return failure
		}
		if err := storage.Condemn(logDir); err != nil {
			return errors.Join(failure, err)
		}
	}
	return fmt.Errorf("%w: %w", ErrRestart, failure)
}

// discardAside deletes the segments that a rebuild set aside, once all that they held is back or their room
// is needed for it. If some shard was reformed, or has no leader, they may hold the only copy of something.
func (n *Node) discardAside() {
	if n.asideGone || n.broker.Whole() != nil && !n.broker.NeedsRoomToRebuild() {
		return
	}
	n.asideGone = true
	if slices.ContainsFunc(n.host.Replicas(), func(r *shard.Replica) bool { return r.Epoch() > 0 }) {
		return
	}
	var removed int
	var err error
	n.env.Loop.Offload(func() { removed, err = commitlog.RemoveAside(n.env.LogDir) }, func() {
		if err != nil {
			n.env.Logger.Warn("cannot delete the damaged files that were set aside", "cause", err)
		} else if removed > 0 {
			n.env.Logger.Info("deleted the damaged files that were set aside, whose contents the peers have", "files", removed)
		}
	})
}
