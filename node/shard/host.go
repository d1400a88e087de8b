// Package shard runs a node's Raft groups over its one commit log, and carries commands to them.
//
// A [Host] holds the node's replicas. Each [Replica] wraps an etcd raft node and applies committed
// entries to the shard's [Machines]. Every command reaches a shard through a sequenced channel
// (channel.go is the sending end, inbox.go the receiving end), so it is applied once and in order
// whichever node leads by then.
//
// Events only mark replicas and channels as dirty. The host then visits each once, at the end of
// the turn, which is where proposals, disk writes and peer messages are batched.
package shard

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"tercet/node/peer"
	"tercet/storage"
	"tercet/storage/codec"
	"tercet/storage/commitlog"
	"tercet/transport"
	"tercet/transport/probe"
)

// TickInterval is how often [Host.Tick] must be called.
const TickInterval = 100 * time.Millisecond

// Options is what a [Host] is made from.
type Options struct {
	Loop   transport.Loop
	Logger *slog.Logger
	Store  *storage.Store
	// NewMachines makes a shard's initial state. It may run off the loop.
	NewMachines func(ID, *peer.Genesis) Machines
	Fatal       func(error)
	// IndexFailed hears of a read of the index that failed.
	IndexFailed func(error)
	// Forgot hears, once, of proof that this node has lost what it acknowledged. The host has stopped.
	Forgot func(evidence error)
	// OnApply may be nil. It hears a digest of each applied entry and its results.
	OnApply func(shard uint32, epoch, index, digest uint64)
	Probe   probe.Probe

	PendingBytes       int
	ReplicationBytes   int
	CheckpointBytes    int
	CheckpointInterval time.Duration
	KeptEntries        int
	UncleanDelay       time.Duration
	// HasPeers is false for a node whose cluster has never had another.
	HasPeers func() bool
}

// An Observer follows what happens to the shards.
type Observer interface {
	// Applied is called after a replica has applied one or more entries.
	Applied(*Replica)
	// Replaced is called when a snapshot or a reform has changed a replica, which may have new machines.
	Replaced(*Replica)
	// LeadingChanged is called when [Replica.Leading] changes.
	LeadingChanged(*Replica)
	// LeaderFound is called when any shard, here or elsewhere, has a new leader.
	LeaderFound()
	// Placement is where this node's metadata says that a shard belongs, if it knows the shard.
	Placement(ID) (Placement, bool)
	// Refresh succeeds once that metadata is current.
	Refresh(done func(error))
	// Settled is told now and then of a shard that is led here, and has finished a move that the metadata has not.
	Settled(id ID, move uint64, seats []int32)
	// Missing counts the messages that a replica lacks and no peer could give. It is not known while any are being
	// counted, or have yet to be asked for.
	Missing(*Replica) (count int64, known bool)
	// Room is how many bytes of backlog the disk can take.
	Room() int64
	// Answer serves another node's [Host.Ask]. The answer must never change.
	Answer(question []byte, reply func(answer []byte))
	// Serve is Answer for [Host.Call].
	Serve(from int32, question []byte, reply func(answer []byte))
}

// A Host is one node's part in every shard.
type Host struct {
	Options
	self peer.ID
	// boot names this life in its channels. It is the log's boot number and then random bits, so that it
	// differs even if the files are put back as they once were.
	boot     uint64
	genesis  *peer.Genesis
	mesh     *peer.Mesh
	observer Observer

	replicas table[ID, *Replica]
	// dropping holds the replicas that are gone from memory, and not yet from the disk.
	dropping table[ID, *Replica]
	leaders  table[ID, *leaderRecord]
	// channels holds this node's own, and those of the outboxes of the shards that it leads.
	channels     table[route, *channel]
	pendingBytes int

	// questions holds the open ones by number, and asked counts them all.
	questions map[uint64]openQuestion
	asked     uint64
	// conditions holds those of the other nodes.
	conditions               table[int32, condition]
	full, stalled, resigning bool
	// arrivingBytes is the size of the entries that Raft has taken this turn, and the log has not.
	arrivingBytes int64
	// clocks holds each node's wall time less this one's uptime, and medianClock the middle one.
	clocks      table[int32, time.Duration]
	medianClock time.Duration

	dirtyChannels         []*channel
	dirtyReplicas         []*Replica
	mustAnnounce          bool
	flushPlanned          bool
	flushFunc, resumeFunc func()
	// scratch is where proposals are encoded. Raft copies them. splicer is the same for a [bulk].
	scratch        codec.Writer
	splicer        codec.Splicer
	submittingFrom *buffer

	checkpoints checkpointer
	ticks       uint64
	stopped     bool
}

// Self is this node's id in every group.
func (h *Host) Self() peer.ID { return h.self }

// Genesis is nil until this node has joined a cluster.
func (h *Host) Genesis() *peer.Genesis { return h.genesis }

// SetGenesis stores the genesis, ahead of any entry that arrives later.
func (h *Host) SetGenesis(genesis *peer.Genesis) {
	h.genesis = genesis
	h.Store.Log.Append(commitlog.Record{Kind: recordGenesis, Body: encodeGenesis(genesis)})
	h.noteLevel()
}

func (h *Host) noteLevel() {
	if h.genesis.FeatureLevel >= peer.LevelRocketMQ {
		h.Store.Log.NoteUpgrade()
	}
}

// Adopt stores the genesis on an empty node.
func (h *Host) Adopt(genesis *peer.Genesis, done func()) {
	h.SetGenesis(genesis)
	h.Store.Log.Sync(func() {
		if !h.stopped {
			done()
		}
	})
}

// Start sets the recovered replicas running. The node must have joined a cluster.
func (h *Host) Start(mesh *peer.Mesh, observer Observer) {
	h.mesh, h.observer = mesh, observer
	h.flushFunc, h.resumeFunc, h.questions = h.flush, h.resume, map[uint64]openQuestion{}
	h.boot = h.Store.Log.Boot()<<32 | uint64(h.Loop.Rand().Uint32())
	h.tickClock()
	h.checkpoints.startedAt = h.Loop.Uptime()
	for _, r := range h.replicas.values {
		r.start()
	}
	h.noteLevel() // a crash may have come before the superblock had it
	mesh.Join(h.genesis, h)
}

// Ensure creates this node's replica of a new shard, unless it exists. Every replica must be
// given the same membership. The first voter is the preferred leader.
func (h *Host) Ensure(id ID, voters, learners []peer.ID) *Replica {
	return h.ensure(id, newMembership(voters, learners))
}

// EnsureBlank is [Host.Ensure] for a shard that may be running already, and has come here by the move.
func (h *Host) EnsureBlank(id ID, move uint64) *Replica { return h.ensure(id, membership{move: move}) }

// ensure returns nil while an earlier replica is being dropped.
func (h *Host) ensure(id ID, members membership) *Replica {
	if r := h.Replica(id); r != nil || h.dropping.get(id) != nil {
		return r
	}
	h.Store.Log.Append(commitlog.Record{Kind: recordCreate, Shard: uint32(id), Body: versioned(members.encode)})
	r := h.addReplica(id, members)
	r.start()
	return r
}

// Replica returns this node's replica of the shard, or nil.
func (h *Host) Replica(id ID) *Replica { return h.replicas.get(id) }

// Replicas lists this node's replicas, by id. The caller must not change the list.
func (h *Host) Replicas() []*Replica { return h.replicas.values }

// Tick drives heartbeats, elections, timeouts and checkpoints.
func (h *Host) Tick() {
	if h.stopped {
		return
	}
	h.ticks++
	h.tickCondition()
	// A reform of the controller may add replicas.
	for _, r := range slices.Clone(h.replicas.values) {
		r.tick()
	}
	h.tickQuestions()
	// A timeout's callback may open a channel.
	for _, c := range slices.Clone(h.channels.values) {
		c.tick()
	}
	h.tickLeaders()
	h.planFlush()
}

// Stop ends all activity and takes a last checkpoint. Waiting callbacks are never called.
func (h *Host) Stop(done func()) {
	h.stopped = true
	if h.genesis == nil {
		done()
		return
	}
	h.checkpoint(func(release func()) {
		release()
		done()
	})
}

// Receive implements [peer.Handler].
func (h *Host) Receive(from int32, message any) {
	if h.stopped {
		return
	}
	switch m := message.(type) {
	case *raftMessage:
		if r := h.Replica(m.shard); r != nil && peer.ID(m.to) == h.self && peer.ID(m.from).Node() == from && (m.epoch <= r.members.epoch || !h.disowns(m.shard, from)) {
			r.receive(&m.message, m.epoch)
		}
	case *envelope:
		if isOutbox := peer.ID(m.sender).Node() == 0; !isOutbox || m.boot == 0 || !h.disowns(ID(m.sender>>32), from) {
			h.offer(m)
		}
	case *receipt:
		h.settle(m)
	case *announcement:
		h.conditions.set(from, m.condition)
		h.noteClock(from, m.wallMillis)
		h.learnLeaders(from, m.claims)
	case *snapshotPart:
		if r := h.Replica(m.shard); r != nil && m.to == h.self && !h.disowns(m.shard, from) {
			r.receivePart(m)
		}
	case *epochNotice:
		if r := h.Replica(m.shard); r != nil && (m.epoch <= r.members.epoch || !h.disowns(m.shard, from)) {
			r.receiveEpochNotice(m)
		}
	case *blankNotice:
		if r := h.Replica(m.shard); r != nil && r.office != nil && m.from == h.mesh.IDOf(from) {
			r.follower(m.from).outdatedTick = h.ticks
		}
	case *exchange:
		h.receiveExchange(from, m)
	case consent:
		h.receiveConsent(m)
	}
}

// PeerConnected implements [peer.Handler].
func (h *Host) PeerConnected(node int32) {
	h.abandonQuestions(node)
	for _, r := range h.replicas.values {
		r.hurryElection()
	}
	for _, c := range h.channels.values {
		if c.leader == node {
			c.rewind()
		}
	}
	h.announce()
}

// PeerClosed implements [peer.Handler].
func (h *Host) PeerClosed(node int32) {
	h.abandonQuestions(node)
	for _, r := range h.replicas.values {
		r.suspect(node)
	}
	if !h.mesh.Alive(node) {
		h.learnLeaders(node, nil)
	}
}

// forgot is for files that were put back from a copy, or that lost their last write to damage.
func (h *Host) forgot(format string, args ...any) {
	if !h.stopped {
		h.stopped = true
		h.Forgot(fmt.Errorf(format, args...))
	}
}

func (h *Host) planFlush() {
	if !h.flushPlanned {
		h.flushPlanned = true
		h.Loop.Later(h.flushFunc)
	}
}

// resume is for the commands and proposals that have waited for the log.
func (h *Host) resume() {
	for _, c := range h.channels.values {
		c.touch()
	}
	for _, r := range h.replicas.values {
		if r.office != nil && len(r.office.proposals) > 0 {
			r.touch()
		}
	}
}

// flush ends a turn. Applying runs callbacks that can dirty more, so it repeats until all is calm.
func (h *Host) flush() {
	if h.stopped {
		return
	}
	for len(h.dirtyChannels)+len(h.dirtyReplicas) > 0 {
		for i := 0; i < len(h.dirtyChannels); i++ {
			h.dirtyChannels[i].flush()
		}
		h.dirtyChannels = h.dirtyChannels[:0]
		for i := 0; i < len(h.dirtyReplicas); i++ {
			h.dirtyReplicas[i].flush()
		}
		h.dirtyReplicas = h.dirtyReplicas[:0]
	}
	if h.mustAnnounce {
		h.sendAnnouncement()
	}
	h.flushPlanned, h.arrivingBytes = false, 0
	if len(h.dirtyChannels)+len(h.dirtyReplicas) > 0 {
		h.planFlush()
	}
	h.checkpointIfDue()
}
