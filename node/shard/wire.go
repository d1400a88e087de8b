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
	messageSnapshotPart byte = 5
	messageEpochNotice  byte = 6
	messageExchange     byte = 7
	messageConsent      byte = 8
	messageBlank        byte = 9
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
	case messageSnapshotPart:
		return decodeSnapshotPart(r)
	case messageEpochNotice:
		message = &epochNotice{shard: ID(r.Uint()), from: peer.ID(r.Uint()), epoch: r.Uint()}
	case messageBlank:
		message = &blankNotice{shard: ID(r.Uint()), from: peer.ID(r.Uint())}
	case messageExchange:
		message = decodeExchange(r)
	case messageConsent:
		message = consent(decodeNumbers[ID](r))
	default:
		return nil, fmt.Errorf("unknown message %d", kind)
	}
	return message, r.Err()
}

// A raftMessage is a Raft message and, in the same allocation, the values that it points to.
// It has its own encoding so that entries are neither copied into a frame nor out of one.
type raftMessage struct {
	shard   ID
	epoch   uint64
	message pb.Message

	kind                                         pb.MessageType
	from, to, term, logTerm, index, commit, hint uint64
	reject                                       bool
}

func encodeRaftMessage(f *peer.Frame, id ID, epoch uint64, m *pb.Message, log *entryLog) {
	f.Byte(messageRaft)
	f.Uint(uint64(id))
	f.Uint(epoch)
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
		log.shareData(f, entry)
	}
}

func decodeRaftMessage(r *codec.Reader) (*raftMessage, error) {
	d := &raftMessage{
		shard: ID(r.Uint()), epoch: r.Uint(), kind: pb.MessageType(r.Byte()),
		from: r.Uint(), to: r.Uint(), term: r.Uint(),
		logTerm: r.Uint(), index: r.Uint(), commit: r.Uint(), hint: r.Uint(), reject: r.Bool(),
	}
	m := &d.message
	m.Type, m.From, m.To, m.Term, m.LogTerm = &d.kind, &d.from, &d.to, &d.term, &d.logTerm
	m.Index, m.Commit, m.RejectHint, m.Reject = &d.index, &d.commit, &d.hint, &d.reject
	m.Context = r.Bytes()
	for i, count := 0, r.Count(); i < count && r.Err() == nil; i++ {
		entryType := pb.EntryType(r.Byte())
		if entryType != pb.EntryNormal && entryType != pb.EntryConfChange {
			return nil, fmt.Errorf("unknown entry type %d", entryType)
		}
		m.Entries = append(m.Entries, newEntry(entryType == pb.EntryConfChange, r.Uint(), d.index+1+uint64(i), r.Bytes()))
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

func (a *announcement) send(f *peer.Frame) {
	f.Byte(messageAnnouncement)
	f.Bool(a.full)
	f.Bool(a.unfit)
	encodeNumbers(&f.Writer, a.repairing)
	f.Int(a.wallMillis)
	f.Count(len(a.claims))
	for _, c := range a.claims {
		f.Uint(uint64(c.shard))
		f.Uint(c.term)
		f.Uint(c.commit)
		encodeNumbers(&f.Writer, c.inSync)
	}
}

func decodeAnnouncement(r *codec.Reader) *announcement {
	a := &announcement{condition: condition{full: r.Bool(), unfit: r.Bool(), repairing: decodeNumbers[ID](r)}}
	a.wallMillis = r.Int()
	for count := r.Count(); len(a.claims) < count && r.Err() == nil; {
		a.claims = append(a.claims,
			claim{shard: ID(r.Uint()), term: r.Uint(), commit: r.Uint(), inSync: decodeNumbers[int32](r)})
	}
	return a
}
