package shard

import (
	"tercet/node/peer"
	"tercet/storage/codec"
)

// The data of a Raft entry. A new leader's first entry has none.
//
//	+---------+------+------------------------+---------+
//	| version | type | the leader's time (ms) | payload |
//	+---------+------+------------------------+---------+
const (
	entryEnvelope  byte = 1
	entryDelivered byte = 2
)

// A proposal is the payload of one entry.
type proposal interface {
	entryType() byte
	encodePayload(*codec.Writer)
}

func encodeEntry(w *codec.Writer, timeMillis int64, p proposal) {
	encodeEntryHead(w, timeMillis, p)
	p.encodePayload(w)
}

func encodeEntryHead(w *codec.Writer, timeMillis int64, p proposal) {
	w.Byte(formatVersion)
	w.Byte(p.entryType())
	w.Int(timeMillis)
}

// A sender is the source of a channel: a node's [peer.ID], or a shard's outbox, with the shard's
// id in the high half and zero where a node id would be.
type sender uint64

func outboxSender(id ID) sender { return sender(id) << 32 }

// A command is a head and a body, which are applied as one byte string. They are apart so that a
// large body need not be copied to put a head on it. A decoded command is all body.
type command struct {
	kind       Kind
	head, body []byte
	// buffer is nil unless the body shares one.
	buffer *buffer
}

func (c command) size() int { return len(c.head) + len(c.body) }

// An envelope is a run of one channel's commands.
//
//	target, sender, boot, replyTo, first, acknowledged, count, count x (kind, length, bytes)
type envelope struct {
	target ID
	sender sender
	// boot tells a node's lives, or a shard's epochs, apart. Numbers mean nothing across them.
	boot uint64
	// replyTo is the node that waits for the results.
	replyTo int32
	// first is the number of commands[0]. The sender has the results of all below acknowledged.
	first, acknowledged uint64
	commands            []command
}

func (*envelope) entryType() byte { return entryEnvelope }

func (e *envelope) encodePayload(w *codec.Writer) {
	e.encode(w, func(c command) { w.Buf = append(w.Buf, c.body...) })
}

// size leaves out all but the commands.
func (e *envelope) size() (size int) {
	for _, c := range e.commands {
		size += c.size()
	}
	return size
}

// encode leaves the bodies to appendBody, so that they need not be copied.
func (e *envelope) encode(w *codec.Writer, appendBody func(command)) {
	w.Uint(uint64(e.target))
	w.Uint(uint64(e.sender))
	w.Uint(e.boot)
	w.Uint(uint64(e.replyTo))
	w.Uint(e.first)
	w.Uint(e.acknowledged)
	w.Count(len(e.commands))
	for _, c := range e.commands {
		w.Byte(byte(c.kind))
		w.Count(c.size())
		w.Buf = append(w.Buf, c.head...)
		appendBody(c)
	}
}

func (e *envelope) send(frame *peer.Frame) {
	frame.Byte(messageEnvelope)
	e.encode(&frame.Writer, func(c command) { frame.Share(c.body) })
}

// decodeEnvelope also returns, for each command, how many bytes the reader had left at its start.
func decodeEnvelope(r *codec.Reader) (e *envelope, left []int) {
	e = &envelope{
		target: ID(r.Uint()), sender: sender(r.Uint()), boot: r.Uint(), replyTo: int32(r.Uint()),
		first: r.Uint(), acknowledged: r.Uint(),
	}
	count := min(r.Count(), maxPendingCommands)
	e.commands, left = make([]command, count), make([]int, count)
	for i := range e.commands {
		e.commands[i] = command{kind: Kind(r.Byte()), body: r.Bytes()}
		left[i] = r.Len() + len(e.commands[i].body)
	}
	return e, left
}

// A delivery records that the target has applied this shard's outbox up to, not including, next.
type delivery struct {
	target ID
	next   uint64
}

func (delivery) entryType() byte { return entryDelivered }

func (d delivery) encodePayload(w *codec.Writer) {
	w.Uint(uint64(d.target))
	w.Uint(d.next)
}
