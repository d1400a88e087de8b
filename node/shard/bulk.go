package shard

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"tercet/node/peer"
	"tercet/storage/commitlog"
	"tercet/transport/probe"
)

// Raft wants an entry in one buffer, and then copies that. So a leader keeps an entry with large bodies to itself, and
// gives Raft a stand-in. The log, its tail and the followers' sockets get the bodies from the buffers that they arrived in.
// Stand-ins never leave the leader's memory: what is stored and sent is the same either way.

// standIn is the data of such an entry. A real one starts with its version, which is not 0.
var standIn = []byte{0}

// bulkShare of [Options.ReplicationBytes] is the smallest body that is worth keeping apart.
const bulkShare = 512

// A bulk is an entry that a stand-in stands for.
type bulk struct {
	// parts are the entry's data. Every second one is a body that is kept apart.
	parts []commitlog.Part
	size  int
	// The same, as decoding would give it, but with the large bodies apart from their heads.
	stamp    int64
	envelope *envelope
	left     []int
}

func isStandIn(entry *pb.Entry) bool {
	return entry.GetType() == pb.EntryNormal && slices.Equal(entry.Data, standIn)
}

// A buffer is memory that the bodies of several commands lie in.
type buffer struct {
	size, submitted int
	checksum        Checksum
}

// A Checksum returns the CRC-32C that a body's last bytes are known to have, and how many those are.
type Checksum func(body []byte) (known int, sum uint32)

// SubmitFrom calls submit, whose bodies all lie in one buffer of the size. Any other body is taken to have its own.
func (h *Host) SubmitFrom(size int, checksum Checksum, submit func()) {
	outer := h.submittingFrom
	h.submittingFrom = &buffer{size: size, checksum: checksum}
	submit()
	h.submittingFrom = outer
}

// keepsApart refuses a body that would hold much more memory than the log's tail counts for it and its neighbours.
func (r *Replica) keepsApart(c command) bool {
	if len(c.body) <= r.host.ReplicationBytes/bulkShare || c.kind >= kindCount {
		return false
	}
	_, parted := r.machines[c.kind].(PartedMachine)
	return parted && (c.buffer == nil || 4*c.buffer.submitted >= 3*c.buffer.size)
}

// makeBulk returns nil for a proposal that gains nothing by it, or whose commands take more than the room.
func (r *Replica) makeBulk(p proposal, stamp int64, room *bulkRoom) *bulk {
	e, isEnvelope := p.(*envelope)
	if !isEnvelope || !slices.ContainsFunc(e.commands, r.keepsApart) || !room.take(r, e.size()) {
		return nil
	}
	r.host.Probe.Mark(probe.StandInProposed)
	b, s := &bulk{stamp: stamp, envelope: e, left: make([]int, 0, len(e.commands))}, &r.host.splicer
	encodeEntryHead(&s.Writer, stamp, e)
	e.encode(&s.Writer, func(c command) {
		b.left = append(b.left, len(c.head)-s.Len())
		if r.keepsApart(c) {
			s.Splice(c.body)
		} else {
			s.Buf = append(s.Buf, c.body...)
		}
	})
	b.size = s.Len()
	for _, part := range s.Take() {
		b.parts = append(b.parts, commitlog.Part{Bytes: part})
	}
	apart := 1
	for i, c := range e.commands {
		if b.left[i] += b.size; !r.keepsApart(c) {
			e.commands[i] = command{kind: c.kind, body: slices.Concat(c.head, c.body)}
			continue
		}
		if part := &b.parts[apart]; c.buffer != nil {
			part.Known, part.Checksum = c.buffer.checksum(c.body)
		}
		apart += 2
	}
	return b
}

// A bulkRoom is how many more bytes one turn may propose behind stand-ins. Raft paces a follower by the sizes that it
// sees, so they are used only while no follower is far enough behind to need pacing.
type bulkRoom struct {
	measured, unlimited bool
	bytes               int
}

func (room *bulkRoom) take(r *Replica, size int) bool {
	if !room.measured {
		*room = r.measureRoom()
	}
	room.bytes -= size
	return room.unlimited || room.bytes >= 0
}

func (r *Replica) measureRoom() bulkRoom {
	room, l := bulkRoom{measured: true, unlimited: true, bytes: r.host.inflightBytes()}, &r.log
	held := l.last()
	r.raft.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		if peer.ID(id) != r.host.self {
			room.unlimited, held = false, min(held, progress.Match)
		}
	})
	if held+1 < l.first || l.last()-held > maxInflightMessages {
		room.bytes = 0
	}
	for index := l.last(); index > held && room.bytes > 0; index-- {
		room.bytes -= int(l.window[index-l.first].place.Length)
	}
	return room
}

// takeBulk returns what an entry that Raft wants stored stands for, or nil.
func (r *Replica) takeBulk(entry *pb.Entry) *bulk {
	if len(r.proposedBulks) == 0 || !isStandIn(entry) {
		return nil
	}
	b := r.proposedBulks[0]
	r.proposedBulks = slices.Delete(r.proposedBulks, 0, 1)
	return b
}

// bulkOf returns what a stored entry stands for. It is nil once the entry has been applied or replaced.
func (l *entryLog) bulkOf(entry *pb.Entry) *bulk {
	if index := entry.GetIndex(); isStandIn(entry) && index >= l.first && index <= l.last() && l.termAt(index) == entry.GetTerm() {
		return l.window[index-l.first].bulk
	}
	return nil
}

// sendable cuts an append short at a stand-in whose bulk has gone, or would make it too large. Raft sends the rest again.
func (l *entryLog) sendable(entries []*pb.Entry) []*pb.Entry {
	size := 0
	for i, entry := range entries {
		if !isStandIn(entry) {
			size += len(entry.Data)
			continue
		}
		b := l.bulkOf(entry)
		if b == nil || i > 0 && size+b.size > maxInflightBytes {
			return entries[:i]
		}
		size += b.size
	}
	return entries
}

// shareData appends an entry's data, after its length.
func (l *entryLog) shareData(f *peer.Frame, entry *pb.Entry) {
	b := l.bulkOf(entry)
	if b == nil {
		f.Count(len(entry.Data))
		f.Share(entry.Data)
		return
	}
	f.Count(b.size)
	for _, part := range b.parts {
		f.Share(part.Bytes)
	}
}
