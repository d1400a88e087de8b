// Package amqp091 is the wire format of AMQP 0-9-1 with RabbitMQ's extensions, in both directions.
//
// A client opens with [ProtocolHeader]. After that both sides send frames, whose integers are big-endian:
//
//	+------+---------+------+---------+------+
//	| type | channel | size | payload | 0xCE |
//	|  1   |    2    |  4   |  size   |  1   |
//	+------+---------+------+---------+------+
//
// A message is a method frame, a header frame, and as many body frames as its body needs.
package amqp091

import "encoding/binary"

// ProtocolHeader is also the answer to a client of any other version.
const ProtocolHeader = "AMQP\x00\x00\x09\x01"

// The types of frame.
const (
	FrameMethod    byte = 1
	FrameHeader    byte = 2
	FrameBody      byte = 3
	FrameHeartbeat byte = 8
)

const (
	// PrefixSize is the number of bytes before a payload.
	PrefixSize = 7
	// FrameOverhead is the size of a frame with no payload.
	FrameOverhead = PrefixSize + 1
	// FrameEnd follows every payload.
	FrameEnd = 0xCE

	// Heartbeat is that whole frame.
	Heartbeat = "\x08\x00\x00\x00\x00\x00\x00\xCE"
)

// A Frame points into the bytes that it was parsed from.
type Frame struct {
	Type    byte
	Channel uint16
	Payload []byte
}

// FrameSize is the size of the frame that starts with these [PrefixSize] bytes.
func FrameSize(prefix []byte) int { return int(binary.BigEndian.Uint32(prefix[3:])) + FrameOverhead }

// ParseFrame is given [FrameSize] bytes.
func ParseFrame(whole []byte) (Frame, error) {
	last := len(whole) - 1
	if whole[last] != FrameEnd {
		return Frame{}, FrameError.Errorf("a frame ends with 0x%02X, not 0xCE", whole[last])
	}
	return Frame{Type: whole[0], Channel: binary.BigEndian.Uint16(whole[1:]), Payload: whole[PrefixSize:last]}, nil
}

// AppendPrefix starts a frame, which the caller goes on with its payload and [FrameEnd].
func AppendPrefix(dst []byte, frameType byte, channel uint16, size int) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(append(dst, frameType), channel), uint32(size))
}

// endFrame completes the frame that starts at start, and whose size was not yet known.
func endFrame(dst []byte, start int) []byte {
	binary.BigEndian.PutUint32(dst[start+3:], uint32(len(dst)-start-PrefixSize))
	return append(dst, FrameEnd)
}

// AppendMethod appends a method frame.
func AppendMethod(dst []byte, channel uint16, m Method) []byte {
	c := coder{writing: true, buf: binary.BigEndian.AppendUint32(AppendPrefix(dst, FrameMethod, channel, 0), uint32(m.ID()))}
	m.fields(&c)
	return endFrame(c.buf, len(dst))
}

// AppendDeliver is [AppendMethod] for a [BasicDeliver], with no allocation.
func AppendDeliver(dst []byte, channel uint16, consumerTag string, tag uint64, redelivered bool, exchange, key []byte) []byte {
	frame := binary.BigEndian.AppendUint32(AppendPrefix(dst, FrameMethod, channel, 0), uint32((*BasicDeliver).ID(nil)))
	frame = append(binary.BigEndian.AppendUint64(appendShort(frame, consumerTag), tag), 0)
	if redelivered {
		frame[len(frame)-1] = 1
	}
	return endFrame(appendShort(appendShort(frame, exchange), key), len(dst))
}

// ParseMethod is given a method frame's payload.
func ParseMethod(payload []byte) (Method, error) {
	var id uint32
	c := coder{buf: payload}
	c.long(&id)
	create := methods[MethodID(id)]
	if create == nil {
		return nil, &Error{Code: NotImplemented, Cause: "no such method is known", Method: MethodID(id)}
	}
	m := create()
	m.fields(&c)
	if err := c.finish(); err != nil {
		err.Method = m.ID()
		return nil, err
	}
	return m, nil
}

// AppendHeader appends a header frame, with properties from [Properties.Append].
func AppendHeader(dst []byte, channel uint16, bodySize int, properties []byte) []byte {
	frame := append(AppendPrefix(dst, FrameHeader, channel, 0), 0, classBasic, 0, 0)
	return endFrame(append(binary.BigEndian.AppendUint64(frame, uint64(bodySize)), properties...), len(dst))
}

// ParseHeader splits a header frame's payload.
func ParseHeader(payload []byte) (bodySize uint64, properties []byte, err error) {
	var class, weight uint16
	c := coder{buf: payload}
	c.short(&class)
	c.short(&weight)
	c.longLong(&bodySize)
	if c.err != nil || class != classBasic {
		return 0, nil, UnexpectedFrame.Errorf("expected a content header of class %d", classBasic)
	}
	return bodySize, c.buf, nil
}

// AppendBody appends the body frames of a message, none larger than frameMax.
func AppendBody(dst []byte, channel uint16, body []byte, frameMax int) []byte {
	for len(body) > 0 {
		size := min(len(body), frameMax-FrameOverhead)
		dst, body = append(append(AppendPrefix(dst, FrameBody, channel, size), body[:size]...), FrameEnd), body[size:]
	}
	return dst
}
