package shard

import (
	"fmt"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"tercet/node/peer"
	"tercet/storage/commitlog"
	"tercet/transport/failpoint"
)

// A leader has at most this much unacknowledged on its way to each follower, and as much again behind stand-ins. One
// whose disk lags holds that for every shard, so the bytes are also a share of [Options.PendingBytes] at most.
const (
	maxInflightMessages = 256
	maxInflightBytes    = 8 << 20
	inflightShare       = 32
)

func (h *Host) inflightBytes() int {
	return min(maxInflightBytes, max(h.PendingBytes/inflightShare, 2*h.ReplicationBytes))
}

// A Replica is this node's member of one Raft group.
//
// applied <= commit <= log.last(). A checkpoint syncs the log first, so none is ahead of it.
type Replica struct {
	host *Host
	id   ID
	raft *raft.RawNode

	// What has been handed to the commit log, synced or not.
	members            membership
	log                entryLog
	term, vote, commit uint64
	// fencedBy is the highest epoch that this replica has heard of from another.
	fencedBy uint64
	// unsynced has an item for each sync that is awaited, oldest first: the responses that Raft
	// wants delivered after it.
	unsynced   [][]*pb.Message
	syncedFunc func()
	// proposedBulks has one for each stand-in that Raft has been given in this flush, and has yet to have stored.
	proposedBulks []*bulk

	// The replicated state, as of the applied index.
	applied    uint64
	timeMillis int64
	machines   Machines
	inboxes    table[sender, *inbox]
	outbox     outbox
	// installed is the snapshot that replaced that state, until the next checkpoint.
	installed *snapshot
	// incoming is the start of another.
	incoming     []byte
	incomingFrom snapshotSource

	role   raft.StateType
	leader peer.ID // zero if none is known
	// office is not nil while this replica is Raft's leader.
	office   *office
	election electionTimer
	reads    readQueue
	catchUp  catchUp
	reformer reformer

	dirty, repairing, shunning, dropped bool
	// truncated is set if recovery found one of the checkpoint's entries damaged.
	truncated bool
	// unsaved is set when anything has changed since the last checkpoint.
	unsaved bool
}

func (h *Host) addReplica(id ID, members membership) *Replica {
	r := &Replica{
		host: h, id: id, members: members, log: entryLog{first: 1},
		machines: h.NewMachines(id, h.genesis), unsaved: true,
	}
	r.syncedFunc = r.synced
	h.replicas.set(id, r)
	return r
}

func (r *Replica) start() {
	h := r.host
	node, err := raft.NewRawNode(&raft.Config{
		ID:                        uint64(h.self),
		ElectionTick:              quorumCheckTicks,
		HeartbeatTick:             1,
		Storage:                   raftStorage{r},
		Applied:                   r.applied,
		AsyncStorageWrites:        true,
		MaxSizePerMsg:             uint64(h.ReplicationBytes),
		MaxCommittedSizePerReady:  64 << 20,
		MaxInflightMsgs:           maxInflightMessages,
		MaxInflightBytes:          uint64(max(h.inflightBytes(), h.ReplicationBytes)),
		StepDownOnRemoval:         true,
		CheckQuorum:               true,
		PreVote:                   true,
		ReadOnlyOption:            raft.ReadOnlySafe,
		DisableProposalForwarding: true,
		Logger:                    raftLogger{h.Logger.With("shard", r.id)},
	})
	if err != nil {
		panic(fmt.Sprintf("shard %d: starting Raft: %v", r.id, err))
	}
	r.raft, r.election.fruitlessTerms = node, 0
	h.Probe.Resumed(uint32(r.id), uint64(h.self), r.term)
	r.rearmElection()
	r.hurryElection()
	r.touch()
}

// stopRaft comes before the replica's state is changed behind Raft's back, and start after. What
// Raft has not yet said is lost, as in a crash.
func (r *Replica) stopRaft() {
	if r.office != nil {
		r.leaveOffice()
	}
	r.role, r.leader = raft.StateFollower, 0
	r.shunning = false
	clear(r.unsynced)
}

// ID is the shard's id.
func (r *Replica) ID() ID { return r.id }

// Term is the replica's Raft term.
func (r *Replica) Term() uint64 { return r.term }

// Reform is [Applying.Reform].
func (r *Replica) Reform() uint64 { return r.members.epoch >> epochNodeBits }

// Applied is the index of the last entry that the machines have seen.
func (r *Replica) Applied() uint64 { return r.applied }

// Machine returns one of the shard's machines, for reading.
func (r *Replica) Machine(kind Kind) Machine { return r.machines[kind] }

// touch asks for a flush at the end of the turn.
func (r *Replica) touch() {
	if !r.dirty && !r.dropped {
		r.dirty = true
		r.host.dirtyReplicas = append(r.host.dirtyReplicas, r)
		r.host.planFlush()
	}
}

func (r *Replica) tick() {
	if r.dropped {
		return
	}
	if r.office != nil {
		r.raft.Tick()
		r.tickOffice()
	} else {
		r.tickElection()
	}
	if in := r.inboxes.get(sender(r.host.self)); in != nil && in.boot > r.host.boot {
		r.host.forgot("shard %d has heard from a later life of this node", r.id)
	}
	r.tickReads()
	r.tickReformer()
	r.forgetEntries()
	r.catchUp.expire(r.host.ticks)
	r.touch()
}

// receive steps a message from a peer.
func (r *Replica) receive(m *pb.Message, epoch uint64) {
	if epoch != r.members.epoch || r.fenced() {
		r.fence(epoch)
		r.sendEpochNotice(peer.ID(m.GetFrom()).Node())
		return
	}
	if r.members.blank() {
		r.askForSnapshot(m)
		return
	}
	switch m.GetType() {
	case pb.MsgApp, pb.MsgHeartbeat:
		if m.GetTerm() >= r.term {
			r.election.heardLeader()
		}
		if m.GetType() == pb.MsgApp && r.shuns(m) {
			return
		}
		// A heartbeat commits only what its follower has acknowledged.
		if m.GetType() == pb.MsgHeartbeat && m.GetTerm() >= r.term && m.GetCommit() > r.log.last() {
			r.host.forgot("this node acknowledged entry %d of shard %d, and no longer has it", m.GetCommit(), r.id)
			return
		}
	case pb.MsgAppResp, pb.MsgHeartbeatResp:
		if r.office != nil && m.GetTerm() == r.term {
			r.heardFollower(peer.ID(m.GetFrom()), m.GetType() == pb.MsgAppResp)
		}
	default:
	}
	r.step(m)
}

func (r *Replica) step(m *pb.Message) {
	if err := r.raft.Step(m); err != nil {
		r.host.Logger.Debug("Raft dropped a message", "shard", r.id, "type", m.GetType(), "cause", err)
	}
	r.touch()
}

// flush hands Raft the turn's proposals and reads, and does what it asks.
func (r *Replica) flush() {
	if r.dirty = false; r.dropped {
		return
	}
	r.propose()
	r.sendReadRound()
	for r.raft.HasReady() {
		ready := r.raft.Ready()
		term := r.term
		var committed *pb.Message
		for _, m := range ready.Messages {
			switch m.GetType() {
			case pb.MsgStorageAppend:
				r.store(m)
			case pb.MsgStorageApply:
				committed = m
			default:
			}
		}
		for _, m := range ready.Messages { // after storing, which is how a stand-in's bulk is found
			if !raft.IsLocalMsgTarget(m.GetTo()) {
				r.send(m)
			}
		}
		state := ready.SoftState
		if state == nil && r.leader == 0 {
			// Raft reports no change if the leader was forgotten and heard again since the last Ready.
			if status := r.raft.BasicStatus(); status.Lead != raft.None {
				state = &status.SoftState
			}
		}
		if state != nil || r.term != term {
			r.changeRole(state, r.term != term)
		}
		if committed != nil {
			r.applyAll(committed)
		}
		r.answerReads(ready.ReadStates)
	}
	r.proposedBulks = slices.Delete(r.proposedBulks, 0, len(r.proposedBulks)) // Raft dropped any that are left
}

// store appends what Raft asks to the commit log. Recovery may stop after any record, so the term
// goes before the entries that need it, and the commit index after the entries that it covers.
func (r *Replica) store(m *pb.Message) {
	log, shard := r.host.Store.Log, uint32(r.id)
	voted := false
	if m.Term != nil && (m.GetTerm() != r.term || m.GetVote() != r.vote) {
		r.term, r.vote, voted = m.GetTerm(), m.GetVote(), true
		log.Append(commitlog.Record{Kind: recordVote, Shard: shard, Term: r.term, Index: r.vote})
	}
	for _, entry := range m.Entries {
		record := commitlog.Record{Kind: recordEntry, Shard: shard, Term: entry.GetTerm(), Index: entry.GetIndex(), Body: entry.Data}
		b := r.takeBulk(entry)
		if b != nil {
			record.Body, record.More = b.parts[0].Bytes, b.parts[1:]
		} else if entry.GetType() == pb.EntryConfChange {
			record.Kind = recordChange
		}
		r.log.append(entry, log.Append(record)).bulk = b
	}
	if m.GetCommit() > r.commit {
		r.commit = m.GetCommit()
		log.Append(commitlog.Record{Kind: recordCommit, Shard: shard, Index: r.commit})
		r.unsaved = true
	}

	switch last := len(r.unsynced) - 1; {
	case voted && len(m.Entries) == 0 && failpoint.Bug("vote-not-synced"):
		r.respond(m.Responses)
	case voted || len(m.Entries) > 0:
		r.unsaved = true
		r.unsynced = append(r.unsynced, m.Responses)
		if voted || r.id == ControllerID {
			log.Sync(r.syncedFunc)
		} else {
			log.Flush(r.syncedFunc)
		}
	case last >= 0:
		// These responses vouch for earlier writes too.
		r.unsynced[last] = append(r.unsynced[last], m.Responses...)
	default:
		r.respond(m.Responses)
	}
}

func (r *Replica) synced() {
	responses := r.unsynced[0]
	r.unsynced[0] = nil
	r.unsynced = r.unsynced[1:]
	if !r.host.stopped {
		r.respond(responses)
	}
}

func (r *Replica) respond(responses []*pb.Message) {
	for _, m := range responses {
		if peer.ID(m.GetTo()) == r.host.self {
			r.step(m)
		} else {
			r.send(m)
		}
	}
}

func (r *Replica) send(m *pb.Message) {
	if m.GetType() == pb.MsgVoteResp && !m.GetReject() {
		r.host.Probe.Voted(uint32(r.id), uint64(r.host.self), m.GetTerm())
	}
	lane := peer.Control
	if m.GetType() == pb.MsgApp {
		lane, m.Entries = peer.Data, r.log.sendable(m.Entries)
		if r.office != nil {
			r.office.thin(m)
		}
	}
	if frame := r.host.mesh.Frame(peer.ID(m.GetTo()).Node(), lane); frame != nil {
		encodeRaftMessage(frame, r.id, r.members.epoch, m, &r.log)
	} else if lane == peer.Data {
		r.raft.ReportUnreachable(m.GetTo())
	}
}

// changeRole notes a new role, leader or term. A nil state means that only the term changed.
func (r *Replica) changeRole(state *raft.SoftState, newTerm bool) {
	oldRole := r.role
	if state != nil {
		r.role, r.leader = state.RaftState, peer.ID(state.Lead)
	}
	if r.office != nil && (newTerm || r.role != raft.StateLeader) {
		r.leaveOffice()
	}
	if r.office == nil && r.role == raft.StateLeader {
		r.takeOffice()
	}
	if r.leader != 0 {
		r.election.fruitlessTerms = 0
	} else if newTerm {
		r.election.fruitlessTerms++
	}
	// Forgetting a silent leader is the one change that leaves the timer running.
	if newTerm || r.role != oldRole || r.leader != 0 {
		r.rearmElection()
	}
}
