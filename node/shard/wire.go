package shard

import (
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"

	"tercet/node/peer"
	"tercet/storage/codec"
)

// The first byte of each message between nodes.
const (
	messageRaft         byte = 1
	messageEnvelope     byte = 2
	messageReceipt      byte = 3
	messageAnnouncement byte = 4
)

// DecodeMessage reads one message from a peer's frame, for [Host.Receive].
func DecodeMessage(r *codec.Reader) (any, error) {
	var message any
	switch kind := r.Byte(); kind {
	case messageRaft:
		return decodeRaftMessage(r)
	case messageEnvelope:
		message, _ = decodeEnvelope(r)
	case messageReceipt:
		message = decodeReceipt(r)
	case messageAnnouncement:
		message = decodeAnnouncement(r)
	default:
		return nil, fmt.Errorf("unknown message %d", kind)
	}
	return message, r.Err()
}

// A raftMessage is a Raft message and, in the same allocation, the values that it points to.
// It has its own encoding so that entries are neither copied into a frame nor out of one.
type raftMessage struct {
	shard   ID
	message pb.Message

	kind                                         pb.MessageType
	from, to, term, logTerm, index, commit, hint uint64
	reject                                       bool
}

func encodeRaftMessage(f *peer.Frame, id ID, m *pb.Message) {
	f.Byte(messageRaft)
	f.Uint(uint64(id))
	f.Byte(byte(m.GetType()))
	for _, number := range [...]uint64{
		m.GetFrom(), m.GetTo(), m.GetTerm(), m.GetLogTerm(), m.GetIndex(), m.GetCommit(), m.GetRejectHint(),
	} {
		f.Uint(number)
	}
	f.Bool(m.GetReject())
	f.Bytes(m.Context)
	f.Count(len(m.Entries))
	for _, entry := range m.Entries {
		f.Byte(byte(entry.GetType()))
		f.Uint(entry.GetTerm())
		f.Count(len(entry.Data))
		f.Share(entry.Data)
	}
}

func decodeRaftMessage(r *codec.Reader) (*raftMessage, error) {
	d := &raftMessage{
		shard: ID(r.Uint()), kind: pb.MessageType(r.Byte()), from: r.Uint(), to: r.Uint(), term: r.Uint(),
		logTerm: r.Uint(), index: r.Uint(), commit: r.Uint(), hint: r.Uint(), reject: r.Bool(),
	}
	m := &d.message
	m.Type, m.From, m.To, m.Term, m.LogTerm = &d.kind, &d.from, &d.to, &d.term, &d.logTerm
	m.Index, m.Commit, m.RejectHint, m.Reject = &d.index, &d.commit, &d.hint, &d.reject
	m.Context = r.Bytes()
	for i, count := 0, r.Count(); i < count && r.Err() == nil; i++ {
		if entryType := pb.EntryType(r.Byte()); entryType != pb.EntryNormal {
			return nil, fmt.Errorf("unknown entry type %d", entryType)
		}
		m.Entries = append(m.Entries, newEntry(r.Uint(), d.index+1+uint64(i), r.Bytes()))
	}

	switch d.kind {
	case pb.MsgApp, pb.MsgAppResp, pb.MsgHeartbeat, pb.MsgHeartbeatResp, pb.MsgTimeoutNow,
		pb.MsgVote, pb.MsgVoteResp, pb.MsgPreVote, pb.MsgPreVoteResp:
		return d, r.Err()
	case pb.MsgReadIndex, pb.MsgReadIndexResp:
		if len(m.Entries) == 1 {
			return d, r.Err()
		}
	default:
	}
	return nil, fmt.Errorf("unexpected Raft message %v", d.kind)
}

func (a announcement) send(f *peer.Frame) {
	f.Byte(messageAnnouncement)
	f.Count(len(a))
	for _, c := range a {
		f.Uint(uint64(c.shard))
		f.Uint(c.term)
		f.Count(len(c.inSync))
		for _, node := range c.inSync {
			f.Uint(uint64(node))
		}
	}
}

func decodeAnnouncement(r *codec.Reader) announcement {
	var a announcement
	for count := r.Count(); len(a) < count && r.Err() == nil; {
		c := claim{shard: ID(r.Uint()), term: r.Uint(), inSync: make([]int32, r.Count())}
		for i := range c.inSync {
			c.inSync[i] = int32(r.Uint())
		}
		a = append(a, c)
	}
	return a
}
