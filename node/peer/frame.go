package peer

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"tercet/storage/codec"
)

// A frame on a peer connection:
//
//	+----------------------+------+---------+
//	| size, 4 B big-endian | kind | payload |    size counts kind and payload
//	+----------------------+------+---------+
//
// A hello's payload is JSON, a ping has none, a rebuff's is text, and messages lie end to end.
const (
	frameHello    byte = 1
	framePing     byte = 2
	frameMessages byte = 3
	frameRebuff   byte = 4

	frameHeaderBytes = 5
	maxHelloBytes    = 64 << 10
	maxFrameBytes    = 32 << 20
	// A frame this large takes no further message, so that the receiver can start on it.
	fullFrameBytes = 256 << 10
	// Smaller byte strings are cheaper to copy than to send from their own buffer.
	minSharedBytes = 2 << 10

	// The two differ in nothing but the number. The first release does not check its peers' feature level, so the
	// second is what makes it hang up before it is sent an entry that it would misread.
	protocolVersion = 1
	protocolRaised  = 2
)

var pingFrame = []byte{0, 0, 0, 1, framePing}

// A hello opens each connection, and is sent again when its sender joins a cluster.
type hello struct {
	Protocol int `json:"protocol"`
	From     ID  `json:"from"`
	// To is zero when a node introduces itself to a seed, which then connects to it.
	To   int32 `json:"to"`
	Lane Lane  `json:"lane"`
	// Level is the highest feature level that the sender can apply.
	Level int `json:"level,omitempty"`
	// Founders is the sender's list of the cluster's node ids.
	Founders []int32 `json:"founders"`
	// Genesis is nil while the sender is empty.
	Genesis *Genesis `json:"genesis,omitempty"`
	// Joining is [Options.NeverFounds].
	Joining bool `json:"joining,omitempty"`
	// Rebuilding is set by an empty node that once had data.
	Rebuilding bool    `json:"rebuilding,omitempty"`
	Profile    Profile `json:"profile"`
}

func (h *hello) encode() []byte {
	payload, err := json.Marshal(h)
	if err != nil {
		panic(fmt.Sprintf("peer: encoding a hello: %v", err))
	}
	return encodeFrame(frameHello, payload)
}

func encodeFrame(kind byte, payload []byte) []byte {
	frame := binary.BigEndian.AppendUint32(nil, uint32(1+len(payload)))
	return append(append(frame, kind), payload...)
}

type ping struct{}

// A rebuff tells the sender of a hello why it is refused.
type rebuff string

// A Frame gathers one turn's messages for one connection.
type Frame struct{ codec.Splicer }

// Share appends bytes that never change, without a length, and without copying large ones.
func (f *Frame) Share(b []byte) {
	if len(b) < minSharedBytes {
		f.Buf = append(f.Buf, b...)
	} else {
		f.Splice(b)
	}
}

func (f *Frame) begin() {
	f.Buf = append(f.Buf[:0], 0, 0, 0, 0, frameMessages)
}

// take returns the frame's bytes, and leaves it empty with its buffer kept for the next turn.
func (f *Frame) take() [][]byte {
	binary.BigEndian.PutUint32(f.Buf, uint32(f.Len()-4))
	return f.Take()
}

// A decoder is one connection's [transport.Decoder]. It yields *hello, ping, rebuff or []any.
type decoder struct {
	message func(*codec.Reader) (any, error)
	greeted bool
}

func (*decoder) PrefixSize() int { return frameHeaderBytes }

func (d *decoder) FrameSize(prefix []byte) (int, error) {
	size, kind := int64(binary.BigEndian.Uint32(prefix))+4, prefix[4]
	limit := int64(maxHelloBytes)
	switch {
	case kind == frameMessages && d.greeted:
		limit = maxFrameBytes
	case kind != frameHello && kind != framePing && kind != frameRebuff:
		return 0, errors.New("the other end does not speak Tercet's peer protocol")
	}
	if size < frameHeaderBytes || size > limit {
		return 0, fmt.Errorf("a peer frame of %d bytes is outside %d to %d", size, frameHeaderBytes, limit)
	}
	return int(size), nil
}

func (d *decoder) Decode(frame []byte) (any, error) {
	payload := frame[frameHeaderBytes:]
	switch frame[4] {
	case framePing:
		return ping{}, nil
	case frameRebuff:
		return rebuff(payload), nil
	case frameHello:
		h := new(hello)
		if err := json.Unmarshal(payload, h); err != nil {
			return nil, fmt.Errorf("reading a peer's hello: %w", err)
		}
		d.greeted = true
		return h, nil
	}
	var messages []any
	for r := codec.NewReader(payload); r.Len() > 0; {
		message, err := d.message(r)
		if err != nil {
			return nil, fmt.Errorf("reading a peer's message: %w", err)
		}
		messages = append(messages, message)
	}
	return messages, nil
}
