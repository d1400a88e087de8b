package amqp

import (
	"errors"
	"slices"
	"time"

	"tercet/node/amqp091"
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
}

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
	method, err := amqp091.ParseMethod(frame.Payload)
	if err != nil {
		return nil, err
	}
	cmd := &command{channel: frame.Channel, method: method, size: len(frame.Payload) + commandOverhead}
	switch m := method.(type) {
	case *amqp091.ConnectionTuneOK:
		d.frameMax = int(min(max(m.FrameMax, leastFrame), maxFrame))
	case *amqp091.BasicPublish:
		d.assemblies[frame.Channel] = &assembly{command: cmd}
		d.partial += cmd.size
		return nil, nil
	}
	return cmd, nil
}

func (d *decoder) takeHeader(a *assembly, payload []byte) (cmd *command, err error) {
	if a.missing, a.properties, err = amqp091.ParseHeader(payload); err != nil {
		return nil, err
	}
	if a.hasHeader = true; a.missing > maxBodyBytes {
		a.refusal = amqp091.PreconditionFailed.Errorf("message size %d is larger than max size %d", a.missing, maxBodyBytes)
		return a.command, nil // at once, and its body is skipped
	}
	return d.grow(a, len(payload))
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
	size := len(payload)
	if a.parts = append(a.parts, payload); a.missing > 0 {
		size += 64 // so that tiny frames are counted too
	}
	return d.grow(a, size)
}

func (d *decoder) forget(a *assembly) {
	delete(d.assemblies, a.channel)
	d.partial -= a.size
}

func (d *decoder) grow(a *assembly, size int) (*command, error) {
	a.size += size
	if d.partial += size; d.partial > maxPartialBytes {
		return nil, amqp091.ResourceError.Errorf("this connection has more than %d bytes of unfinished messages", maxPartialBytes)
	}
	if a.missing > 0 {
		return nil, nil
	}
	d.forget(a)
	var body []byte
	if len(a.parts) == 1 {
		body = a.parts[0]
	} else {
		body = slices.Concat(a.parts...)
	}
	properties, err := amqp091.ParseProperties(a.properties)
	if err != nil {
		return nil, err
	}
	a.message, a.refusal = newMessage(a.method.(*amqp091.BasicPublish), properties, a.properties, body)
	return a.command, nil
}
