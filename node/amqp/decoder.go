package amqp

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"tercet/node/amqp091"
	"tercet/transport"
)

// The limits on what a client sends.
const (
	maxChannel   = 2047
	maxFrame     = 128 << 10
	leastFrame   = 4096
	maxBodyBytes = 16 << 20
	// maxPartialBytes bounds the messages that one connection has begun, on all of its channels.
	maxPartialBytes = 2 * maxBodyBytes
	// A connection with less than that is not worth counting.
	leastPartialBytes = 64 << 10
	// commandOverhead is roughly what a command takes besides its bytes.
	commandOverhead = 512
)

var errBroken = errors.New("the client has broken the protocol")

// A command is a method, and for a publish its message.
type command struct {
	channel uint16
	method  amqp091.Method
	message *message
	// refusal is what is wrong with the message.
	refusal *amqp091.Error
	size    int
	// partial is the connection's unfinished bytes after it.
	partial partialBytes

	round     uint64
	arrivedAt time.Duration
}

type (
	// greeting is a protocol header, and says whether it is the right one.
	greeting     bool
	partialBytes int
)

// An assembly is a publish whose content is on its way.
type assembly struct {
	*command
	routing    *routing
	properties []byte
	hasHeader  bool
	missing    uint64
	parts      [][]byte
}

// A decoder gives the loop a greeting, a command, partialBytes, nil, or last an *amqp091.Error. It fails only after
// that, so the client can still be told why.
type decoder struct {
	greeted, broken bool
	frameMax        int
	oversized       int
	assemblies      map[uint16]*assembly
	partial         int
	// spare is the last assembly that has ended, for its memory.
	spare *assembly
	// A client mostly repeats its last publish method, which is then not parsed again.
	lastPayload []byte
	lastRouting *routing
}

// A routing is a publish method and its key. Messages share it, and never change it.
type routing struct {
	*amqp091.BasicPublish
	key [1]string
}

func routingOf(m *amqp091.BasicPublish) *routing {
	return &routing{BasicPublish: m, key: [1]string{m.Key}}
}

// KeepsNoFrame implements [transport.Borrower].
func (*decoder) KeepsNoFrame() {}

func newDecoder() *decoder { return &decoder{frameMax: maxFrame, assemblies: map[uint16]*assembly{}} }

func (d *decoder) PrefixSize() int {
	if !d.greeted {
		return len(amqp091.ProtocolHeader)
	}
	return amqp091.PrefixSize
}

func (d *decoder) FrameSize(prefix []byte) (int, error) {
	switch {
	case d.broken:
		return 0, errBroken
	case !d.greeted:
		return len(prefix), nil
	}
	// Some clients forget that the limit includes the overhead.
	size := amqp091.FrameSize(prefix)
	if size > d.frameMax+amqp091.FrameOverhead {
		d.oversized = size
		return len(prefix), nil
	}
	return size, nil
}

func (d *decoder) Decode(whole []byte) (any, error) {
	if !d.greeted {
		d.greeted, d.broken = true, string(whole) != amqp091.ProtocolHeader
		return greeting(!d.broken), nil
	}
	cmd, err := d.decode(whole)
	if failure, failed := errors.AsType[*amqp091.Error](err); failed {
		d.broken = true
		return failure, nil
	}
	var partial partialBytes
	if d.partial >= leastPartialBytes {
		partial = partialBytes(d.partial)
	}
	if cmd == nil {
		return partial, nil
	}
	cmd.partial = partial
	return cmd, nil
}

func (d *decoder) decode(whole []byte) (*command, error) {
	if d.oversized > 0 {
		return nil, amqp091.FrameError.Errorf("a frame of %d bytes is larger than frame_max, %d", d.oversized, d.frameMax)
	}
	frame, err := amqp091.ParseFrame(whole)
	switch a := d.assemblies[frame.Channel]; {
	case err != nil:
		return nil, err
	case frame.Type == amqp091.FrameHeartbeat && frame.Channel == 0:
		return nil, nil
	case frame.Type < amqp091.FrameMethod || frame.Type > amqp091.FrameBody:
		return nil, amqp091.FrameError.Errorf("channel %d takes no frame of type %d", frame.Channel, frame.Type)
	case frame.Channel > maxChannel:
		return nil, amqp091.NotAllowed.Errorf("channel %d is above channel_max", frame.Channel)
	case a == nil && frame.Type == amqp091.FrameMethod:
		return d.begin(frame)
	case a == nil:
		return nil, amqp091.UnexpectedFrame.Errorf("expected a method frame on channel %d, and got content", frame.Channel)
	case frame.Type == amqp091.FrameHeader && !a.hasHeader:
		return d.takeHeader(a, frame.Payload)
	case frame.Type == amqp091.FrameBody && a.hasHeader:
		return d.takeBody(a, frame.Payload)
	}
	return nil, amqp091.UnexpectedFrame.Errorf("expected the content of a message on channel %d, and got a frame of type %d", frame.Channel, frame.Type)
}

func (d *decoder) begin(frame amqp091.Frame) (*command, error) {
	cmd := &command{channel: frame.Channel, size: len(frame.Payload) + commandOverhead}
	if d.lastRouting != nil && bytes.Equal(frame.Payload, d.lastPayload) {
		d.assemble(cmd)
		return nil, nil
	}
	var err error
	if cmd.method, err = amqp091.ParseMethod(frame.Payload); err != nil {
		return nil, err
	}
	switch m := cmd.method.(type) {
	case *amqp091.ConnectionTuneOK:
		d.frameMax = int(min(max(m.FrameMax, leastFrame), maxFrame))
	case *amqp091.BasicPublish:
		d.lastPayload, d.lastRouting = append(d.lastPayload[:0], frame.Payload...), routingOf(m)
		d.assemble(cmd)
		return nil, nil
	}
	return cmd, nil
}

func (d *decoder) assemble(cmd *command) {
	a := d.spare
	if a == nil {
		a = &assembly{}
	}
	a.command, a.routing, cmd.method = cmd, d.lastRouting, d.lastRouting.BasicPublish
	d.spare, d.assemblies[cmd.channel] = nil, a
	d.partial += cmd.size
}

func (d *decoder) takeHeader(a *assembly, payload []byte) (*command, error) {
	size, properties, err := amqp091.ParseHeader(payload)
	if err != nil {
		return nil, err
	}
	if a.hasHeader, a.missing = true, size; a.missing > maxBodyBytes {
		a.refusal = amqp091.PreconditionFailed.Errorf("message size %d is larger than max size %d", a.missing, maxBodyBytes)
		return a.command, nil // at once, and its body is skipped
	}
	a.properties = append(a.properties, properties...)
	return d.grow(a, len(payload), nil)
}

func (d *decoder) takeBody(a *assembly, payload []byte) (*command, error) {
	if uint64(len(payload)) > a.missing {
		return nil, amqp091.FrameError.Errorf("a body on channel %d is longer than its header says", a.channel)
	}
	if a.missing -= uint64(len(payload)); a.refusal != nil {
		if a.missing == 0 {
			d.forget(a)
		}
		return nil, nil
	}
	if a.missing == 0 {
		return d.grow(a, len(payload), payload)
	}
	if len(payload) <= transport.MaxLentBytes {
		payload = slices.Clone(payload)
	}
	a.parts = append(a.parts, payload)
	return d.grow(a, len(payload)+64, nil) // so that tiny frames are counted too
}

func (d *decoder) forget(a *assembly) {
	delete(d.assemblies, a.channel)
	if d.partial -= a.size; cap(a.properties) <= commandOverhead {
		*a, d.spare = assembly{properties: a.properties[:0]}, a
	}
}

// grow counts a frame. If that is the message's last, body is what it has of the body.
func (d *decoder) grow(a *assembly, size int, body []byte) (*command, error) {
	a.size += size
	if d.partial += size; d.partial > maxPartialBytes {
		return nil, amqp091.ResourceError.Errorf("this connection has more than %d bytes of unfinished messages", maxPartialBytes)
	}
	if a.missing > 0 {
		return nil, nil
	}
	defer d.forget(a)
	if len(a.parts) > 0 {
		body = slices.Concat(append(a.parts, body)...)
	}
	properties, err := amqp091.ParseProperties(a.properties)
	if err != nil {
		return nil, err
	}
	a.message, a.refusal = newMessage(a.routing, properties, a.properties, body)
	return a.command, nil
}
