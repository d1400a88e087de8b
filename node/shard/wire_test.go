package shard

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"
	"pgregory.net/rapid"

	"tercet/node/peer"
	"tercet/storage/codec"
)

// Byte strings are short, so that a frame holds them in its own buffer.
var shortBytes = rapid.SliceOfN(rapid.Byte(), 0, 8)

func drawRaftMessage(t *rapid.T) *pb.Message {
	number := func() *uint64 { return new(rapid.Uint64().Draw(t, "number")) }
	kind := rapid.SampledFrom([]pb.MessageType{
		pb.MsgApp, pb.MsgAppResp, pb.MsgHeartbeat, pb.MsgHeartbeatResp, pb.MsgTimeoutNow,
		pb.MsgVote, pb.MsgVoteResp, pb.MsgPreVote, pb.MsgPreVoteResp, pb.MsgReadIndex, pb.MsgReadIndexResp,
	}).Draw(t, "kind")
	m := &pb.Message{
		Type: &kind, From: number(), To: number(), Term: number(), LogTerm: number(), Index: number(),
		Commit: number(), RejectHint: number(), Reject: new(rapid.Bool().Draw(t, "reject")),
		Context: shortBytes.Draw(t, "context"),
	}
	count := rapid.Uint64Range(0, 3).Draw(t, "entries")
	if kind == pb.MsgReadIndex || kind == pb.MsgReadIndexResp {
		count = 1
	}
	for i := range count {
		m.Entries = append(m.Entries, newEntry(rapid.Bool().Draw(t, "change"), *number(), *m.Index+1+i, shortBytes.Draw(t, "data")))
	}
	return m
}

// drawMessage returns the bytes of a message, and what they should decode to.
func drawMessage(t *rapid.T) (encoded []byte, want any) {
	var frame peer.Frame
	id := ID(rapid.Uint32().Draw(t, "shard"))
	number := func() uint64 { return rapid.Uint64().Draw(t, "number") }
	bodies := rapid.SliceOfN(shortBytes, 1, 3).Draw(t, "bodies")
	switch rapid.ByteRange(messageRaft, messageConsent).Draw(t, "message") {
	case messageRaft:
		m, epoch := drawRaftMessage(t), number()
		encodeRaftMessage(&frame, id, epoch, m, &entryLog{first: 1})
		want = []any{id, epoch, m}
	case messageEnvelope:
		e := &envelope{
			target: id, sender: sender(number()), boot: number(), replyTo: rapid.Int32Min(0).Draw(t, "node"),
			first: number(), acknowledged: number(),
		}
		joined := *e
		for i, body := range bodies {
			cut := rapid.IntRange(0, len(body)).Draw(t, "head")
			e.commands = append(e.commands, command{kind: Kind(i), head: body[:cut], body: body[cut:]})
			joined.commands = append(joined.commands, command{kind: Kind(i), body: body})
		}
		e.send(&frame)
		want = &joined
	case messageReceipt:
		a := &receipt{target: id, sender: sender(number()), boot: number(), first: number(), results: bodies}
		frame.Byte(messageReceipt)
		a.encode(&frame.Writer)
		want = a
	case messageAnnouncement:
		a := &announcement{condition: condition{full: rapid.Bool().Draw(t, "full"), unfit: rapid.Bool().Draw(t, "stalled")}}
		if rapid.Bool().Draw(t, "repairing") {
			a.repairing = []ID{id, 3}
		}
		for i := range rapid.IntRange(0, 3).Draw(t, "claims") {
			inSync := rapid.SliceOfN(rapid.Int32Min(1), 1, 5).Draw(t, "in sync")
			a.claims = append(a.claims, claim{shard: id + ID(i), term: number(), commit: number(), inSync: inSync})
		}
		a.send(&frame)
		want = a
	case messageSnapshotPart:
		size := rapid.Uint64Max(maxSnapshotBytes).Draw(t, "size")
		p := &snapshotPart{
			shard: id, to: peer.ID(number()), offset: number(), data: bodies[0],
			snapshotSource: snapshotSource{leader: peer.ID(number()), term: number(), index: number(), size: size},
		}
		p.send(&frame)
		want = p
	// The rest are written straight to a connection, so their layout is spelled out here.
	case messageEpochNotice:
		notice := &epochNotice{shard: id, from: peer.ID(number()), epoch: number()}
		frame.Byte(messageEpochNotice)
		frame.Uint(uint64(id))
		frame.Uint(uint64(notice.from))
		frame.Uint(notice.epoch)
		want = notice
	case messageExchange:
		e := &exchange{isAnswer: rapid.Bool().Draw(t, "answer"), subject: subjectObserver, number: number(), body: bodies[0]}
		frame.Byte(messageExchange)
		frame.Bool(e.isAnswer)
		frame.Byte(e.subject)
		frame.Uint(e.number)
		frame.Bytes(e.body)
		want = e
	case messageConsent:
		frame.Byte(messageConsent)
		encodeNumbers(&frame.Writer, []ID{id, 0})
		want = consent{id, 0}
	}
	return frame.Buf, want
}

func TestMessagesRoundTripAndCutOnesAreRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		encoded, want := drawMessage(t)
		r := codec.NewReader(slices.Concat(encoded, []byte("next")))
		got, err := DecodeMessage(r)
		if m, isRaft := got.(*raftMessage); isRaft && err == nil {
			got = []any{m.shard, m.epoch, &m.message}
		}
		if err != nil || r.Len() != len("next") || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v, with %d bytes left; want %+v", got, err, r.Len(), want)
		}
		for size := range encoded {
			if _, err := DecodeMessage(codec.NewReader(encoded[:size])); err == nil {
				t.Fatalf("%d bytes of %d were accepted", size, len(encoded))
			}
		}
	})
}

func TestDecodeMessageTakesAnyBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		encoded, _ := drawMessage(t)
		for at := range encoded {
			spoilt := slices.Concat(encoded[:at], shortBytes.Draw(t, "noise"), encoded[at+1:])
			r := codec.NewReader(spoilt)
			// A frame is read until it is empty, so success must consume something.
			if got, err := DecodeMessage(r); err == nil && (got == nil || r.Len() >= len(spoilt)) {
				t.Fatalf("%x gave %v, with %d bytes left", spoilt, got, r.Len())
			}
		}
	})
}

// Raft trusts these, or indexes their entries without looking.
func TestRaftMessagesThatNoPeerSendsAreRefused(t *testing.T) {
	for i, m := range []*pb.Message{
		{Type: new(pb.MsgHup)},
		{Type: new(pb.MsgProp), Entries: []*pb.Entry{{}}},
		{Type: new(pb.MsgSnap)},
		{Type: new(pb.MsgStorageAppendResp)},
		{Type: new(pb.MsgReadIndex)},
		{Type: new(pb.MsgReadIndexResp), Entries: []*pb.Entry{{}, {}}},
		{Type: new(pb.MsgApp), Entries: []*pb.Entry{{Type: new(pb.EntryConfChangeV2)}}},
	} {
		t.Run(fmt.Sprint(i, m.GetType()), func(t *testing.T) {
			var frame peer.Frame
			encodeRaftMessage(&frame, 1, 0, m, &entryLog{first: 1})
			if _, err := DecodeMessage(codec.NewReader(frame.Buf)); err == nil {
				t.Error("it was accepted")
			}
		})
	}
}

func TestAnOversizedSnapshotIsRefused(t *testing.T) {
	var frame peer.Frame
	(&snapshotPart{snapshotSource: snapshotSource{size: maxSnapshotBytes + 1}}).send(&frame)
	if _, err := DecodeMessage(codec.NewReader(frame.Buf)); err == nil {
		t.Error("it was accepted")
	}
}
