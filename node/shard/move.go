package shard

import (
	"cmp"
	"math"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"tercet/node/peer"
	"tercet/storage/codec"
	"tercet/storage/index"
	"tercet/transport/failpoint"
	"tercet/transport/probe"
)

// A shard's leader moves it to its placement in three changes of seats, between which Raft's members follow one at a time:
//
//  1. A new node that has made its replica becomes an observer. It takes a snapshot, and copies the messages.
//  2. When it has them all, it gets a seat.
//  3. When every node that stays has them all, those that leave lose their seats.
//
// The leader then reports to the controller, whose record tells the old nodes to drop their replicas.
const (
	rollEveryTicks   = 2
	reportEveryTicks = 5
	// A seat is kept for this long while messages are missing on all that stay. Its node may yet read them.
	gapPatienceTicks = 3000
)

// A Placement is where the controller wants a shard.
type Placement struct {
	// Move rises with each change.
	Move uint64
	// Seats starts with the preferred leader. Only the controller has Observers, which are all nodes.
	Seats, Observers []int32
	// Former is empty once the move is done. Until then it lists the nodes that have had a part since the last.
	Former []int32
}

// A mover is a leader's knowledge of a move.
type mover struct {
	// roll holds the answers of the last roll call, unless anything has changed since.
	roll                         *roll
	calling                      bool
	nextRollTick, nextReportTick uint64
	// gapTick is since when every roll has found messages missing, or zero.
	gapTick uint64
}

// A roll is how the live nodes of a move stand, each at some moment after it was called.
type roll struct {
	move uint64
	// present lists those that have a replica, and know of the move. Only a later one makes them drop it.
	present []int32
	// missing counts, for each that is copying nothing, the messages that it lacks.
	missing map[int32]int64
}

// whole lists those of the nodes that have as many of the messages as any.
func (c *roll) whole(nodes []int32) []int32 {
	least := int64(math.MaxInt64)
	for _, node := range c.present {
		if missing, known := c.missing[node]; known {
			least = min(least, missing)
		}
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(node int32) bool {
		missing, known := c.missing[node]
		return (!known || missing > least) && !failpoint.Bug("move-before-copied")
	})
}

// leavesNothing reports whether the nodes lack no message, or only those that all have lacked for a long time.
func (r *Replica) leavesNothing(c *roll, nodes []int32) bool {
	o := r.office
	if !slices.ContainsFunc(nodes, func(node int32) bool { return c.missing[node] > 0 }) {
		o.gapTick = 0
		return true
	}
	o.gapTick = cmp.Or(o.gapTick, r.host.ticks)
	return len(c.missing) == len(c.present) && r.host.ticks-o.gapTick >= gapPatienceTicks
}

// nextSeating is the next step towards the shard's placement, or nil.
func (r *Replica) nextSeating() *pb.ConfChange {
	h, o, m := r.host, r.office, r.members
	want, known := h.observer.Placement(r.id)
	if !known {
		return nil
	}
	arrived := m.move == want.Move && slices.Equal(m.seats, want.Seats) && slices.Equal(m.observers, except(want.Observers, want.Seats))
	if arrived || m.move > want.Move {
		// The metadata is behind only for a moment, unless a reform has set it back.
		leftovers := except(m.nodes(), union(m.seats, m.observers))
		isDone := len(leftovers) == 0 && len(m.voters) <= len(m.seats)
		if (m.move > want.Move || len(want.Former) > 0) && isDone && h.ticks >= o.nextReportTick {
			o.nextReportTick = h.ticks + reportEveryTicks
			h.observer.Settled(r.id, m.move, m.seats)
		}
		return nil
	}
	if h.genesis.FeatureLevel < peer.LevelMembership {
		return nil
	}
	r.callRoll(want)
	if o.roll == nil || o.roll.move != want.Move {
		return nil
	}
	seats, observers := r.nextSeats(want, o.roll)
	if m.move == want.Move && slices.Equal(seats, m.seats) && slices.Equal(observers, m.observers) {
		return nil
	}
	h.Probe.Mark(probe.SeatsChanged)
	return seating(want.Move, seats, observers)
}

func (r *Replica) nextSeats(want Placement, c *roll) (seats, observers []int32) {
	h, m := r.host, r.members
	isAway := func(node int32) bool { return !h.mesh.Alive(node) }
	arriving, leaving := except(want.Seats, m.seats), except(m.seats, want.Seats)
	ready := c.whole(arriving)
	// Two voters survive less than one, so a shard that grows from one takes all of its new seats together.
	if len(slices.DeleteFunc(except(arriving, ready), isAway)) > 0 {
		ready = nil
	}
	staying := except(want.Seats, except(arriving, ready))
	seats = union(staying, leaving)

	voting := slices.DeleteFunc(c.whole(want.Seats), func(node int32) bool { return !slices.Contains(m.voters, h.mesh.IDOf(node)) })
	// A live node keeps its seat while any that stays is unfit, since its copy may be needed yet.
	allGone := len(slices.DeleteFunc(slices.Clone(leaving), isAway)) == 0
	if len(arriving) == 0 && (len(voting) == len(want.Seats) || allGone && len(voting) > len(want.Seats)/2) &&
		(len(leaving) == 0 || r.leavesNothing(c, voting)) {
		seats = want.Seats
	}
	absent := except(except(arriving, c.present), m.observers)
	return seats, except(union(want.Observers, except(arriving, absent)), seats)
}

func (r *Replica) callRoll(want Placement) {
	h, o := r.host, r.office
	if o.calling || h.ticks < o.nextRollTick {
		return
	}
	var question codec.Writer
	question.Uint(uint64(r.id))
	question.Uint(want.Move)
	question.Uint(r.members.epoch)
	question.Uint(o.recentCommit)
	c, others := &roll{move: want.Move, missing: map[int32]int64{}}, except(union(want.Seats, r.members.seats), []int32{h.self.Node()})
	waiting, applied := len(others)+1, r.members
	note := func(node int32, answer []byte) {
		if reader := codec.NewReader(answer); len(answer) > 0 {
			c.present = append(c.present, node)
			if known, missing := reader.Bool(), reader.Int(); known {
				c.missing[node] = missing
			}
		}
		if waiting--; waiting == 0 {
			o.calling, o.nextRollTick = false, h.ticks+rollEveryTicks
			if slices.Equal(applied.voters, r.members.voters) && slices.Equal(applied.learners, r.members.learners) {
				o.roll = c
			}
		}
	}
	o.calling = true
	for _, node := range others {
		h.ask(node, subjectRoll, question.Buf, surveyTimeout, func(answer []byte, _ bool) { note(node, answer) })
	}
	note(h.self.Node(), h.answerRoll(question.Buf))
}

// answerRoll is empty unless the node is present.
//
//	question  shard | move | epoch | index
//	answer    known | missing
func (h *Host) answerRoll(question []byte) []byte {
	q := codec.NewReader(question)
	id, move, epoch, committed := ID(q.Uint()), q.Uint(), q.Uint(), q.Uint()
	r := h.Replica(id)
	if placement, known := h.observer.Placement(id); r == nil || !known || placement.Move < move {
		return nil
	}
	missing, known := h.observer.Missing(r)
	var w codec.Writer
	w.Bool(known && r.members.holdsPlace(h.self) && r.members.epoch == epoch && r.applied >= committed)
	w.Int(missing)
	return w.Buf
}

// A blankNotice answers a leader's Raft message to a blank replica.
type blankNotice struct {
	shard ID
	from  peer.ID
}

func (r *Replica) askForSnapshot(m *pb.Message) {
	if m.GetType() != pb.MsgHeartbeat {
		return
	}
	if f := r.host.mesh.Frame(peer.ID(m.GetFrom()).Node(), peer.Control); f != nil {
		f.Byte(messageBlank)
		f.Uint(uint64(r.id))
		f.Uint(uint64(r.host.self))
	}
}

// disowns reports whether the shard has moved away from the node. Such a node may not know that, and if the shard allows
// unclean reforms it may have started a history of its own, which must not replace the real one.
func (h *Host) disowns(id ID, node int32) bool {
	p, known := h.observer.Placement(id)
	r := h.Replica(id)
	return known && id != ControllerID && p.Move > 0 && !slices.Contains(p.Seats, node) && !slices.Contains(p.Former, node) &&
		(r == nil || r.members.move <= p.Move)
}

// Move is that of the last placement that the replica knows its shard to have followed.
func (r *Replica) Move() uint64 { return r.members.move }

// Drop deletes this node's replica of a shard that has moved away. It goes from the disk in one checkpoint with the
// metadata that says so, or else a restart would make it again as it was founded.
func (r *Replica) Drop() {
	h := r.host
	r.stopRaft()
	r.dropped = true
	r.reads.finish(ErrNotLeader, func(read) bool { return true })
	h.replicas.remove(r.id)
	h.dropping.set(r.id, r)
	for _, machine := range r.machines {
		if hoarder, is := machine.(Hoarder); is {
			hoarder.Abandon()
		}
	}
	h.Probe.Mark(probe.ReplicaDropped)
	h.Probe.Voted(uint32(r.id), uint64(h.self), 0) // the next replica here is blank, and owes no vote
	h.Checkpoint(func(Needs) {})
}

func (r *Replica) erase(batch *index.Batch) {
	for kind, machine := range r.machines {
		if _, is := machine.(Hoarder); is {
			machine.Save(StateWriter{Batch: batch, Prefix: statePrefix(r.id, Kind(kind)), AfterCommit: func(func()) {}})
		}
	}
	state := shardKey(spaceState, r.id)
	batch.DeleteRange(state, index.PrefixEnd(state))
	batch.Delete(shardKey(spaceReplica, r.id))
}

// Dropped reports whether [Replica.Drop] has been called.
func (r *Replica) Dropped() bool { return r.dropped }
