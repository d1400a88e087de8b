// Package remoting is the wire format that RocketMQ's clients speak to brokers and to name servers: frames,
// codes, and the layout of a message. It gives them no meaning.
//
// A frame, big-endian:
//
//	+----------------------+---------------+-----------------+--------+------+
//	| length of the rest 4 | header type 1 | header length 3 | header | body |
//	+----------------------+---------------+-----------------+--------+------+
//
// A header of type 0 is JSON. One of type 1 is:
//
//	code 2 | language 1 | version 2 | opaque 4 | flag 4 | remark 4+n | fields 4+n, each: name 2+n, value 4+n
package remoting

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

const (
	// MaxFrameBytes is the most that the Java client reads, length included.
	MaxFrameBytes = 16 << 20
	// MaxHeaderBytes has room for a message's properties, even if JSON escapes every byte.
	MaxHeaderBytes = 256 << 10
	// Version is the release that this side claims to be, 5.3.3. Clients enable features by it.
	Version = 479

	prefixBytes    = 8
	maxRemarkBytes = 1000
	tlsHandshake   = 0x16
)

// The bits of [Command.Flag].
const (
	FlagResponse = 1
	FlagOneWay   = 2
)

// ErrBadFrame wraps every reason for which a [Decoder] ends a connection.
var ErrBadFrame = errors.New("bad frame")

// languages is indexed by the byte in a binary header.
var languages = []string{
	"JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY", "OTHER", "HTTP", "GO", "PHP", "OMS", "RUST",
}

// A Command is a request or a response. Either end of a connection may send both.
type Command struct {
	Code     Code   `json:"code"`
	Language string `json:"language"`
	Version  int    `json:"version"`
	// Opaque is chosen by a request, and repeated by its response.
	Opaque int32  `json:"opaque"`
	Flag   int32  `json:"flag"`
	Remark string `json:"remark,omitempty"`
	Fields Fields `json:"extFields,omitempty"`

	// Binary selects the type of the header.
	Binary bool `json:"-"`
	// Body points into the frame, if the command was decoded.
	Body []byte `json:"-"`
}

// NewRequest returns a request that the caller must still number.
func NewRequest(code Code, fields Fields, body []byte) *Command {
	return &Command{Code: code, Language: languages[0], Version: Version, Fields: fields, Body: body}
}

// Response returns the answer to a request, with no fields or body yet.
func (c *Command) Response(code Code, remark string) *Command {
	return &Command{
		Code: code, Language: languages[0], Version: Version, Opaque: c.Opaque, Flag: FlagResponse,
		Remark: remark[:min(len(remark), maxRemarkBytes)], Binary: c.Binary,
	}
}

// IsResponse reports whether the command answers another.
func (c *Command) IsResponse() bool { return c.Flag&FlagResponse != 0 }

// IsOneWay reports whether the command wants no answer.
func (c *Command) IsOneWay() bool { return c.Flag&FlagOneWay != 0 }

// Frame returns the parts of the command's frame. They share its body, and then any more parts of it.
func (c *Command) Frame(more ...[]byte) [][]byte { return c.FrameWith(c.Fields.Sorted(), more...) }

// FrameWith is [Command.Frame] with these fields in place of the command's. It spares a frequent answer its map.
func (c *Command) FrameWith(fields []Field, more ...[]byte) [][]byte {
	head, headerType := make([]byte, prefixBytes, 320), uint32(0)
	if c.Binary {
		head, headerType = c.appendBinaryHeader(head, fields), 1
	} else {
		head = c.appendJSONHeader(head, fields)
	}
	binary.BigEndian.PutUint32(head[4:], headerType<<24|uint32(len(head)-prefixBytes))
	parts := append(make([][]byte, 0, 2+len(more)), head)
	if len(c.Body) > 0 {
		parts = append(parts, c.Body)
	}
	parts = append(parts, more...)
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	binary.BigEndian.PutUint32(head, uint32(size-4))
	return parts
}

func (c *Command) appendBinaryHeader(dst []byte, fields []Field) []byte {
	dst = kbin.AppendInt16(dst, int16(c.Code))
	dst = append(dst, byte(max(slices.Index(languages, c.Language), 0)))
	dst = kbin.AppendInt16(dst, int16(c.Version))
	dst = kbin.AppendInt32(kbin.AppendInt32(dst, c.Opaque), c.Flag)
	dst = kbin.AppendBytes(dst, []byte(c.Remark))
	start := len(dst)
	dst = kbin.AppendInt32(dst, 0)
	for _, field := range fields {
		dst = append(kbin.AppendInt32(kbin.AppendString(dst, field.Name), int32(len(field.Value))), field.Value...)
	}
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}

// JSON encodes a header or a body, whose type must be one that always encodes.
func JSON(value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("remoting: encoding a %T: %v", value, err))
	}
	return encoded
}

// A Decoder is a [tercet/transport.Decoder] that yields a *[Command] for each frame.
type Decoder struct{}

// PrefixSize covers both lengths.
func (Decoder) PrefixSize() int { return prefixBytes }

// FrameSize refuses a frame or a header that is too large.
func (Decoder) FrameSize(prefix []byte) (int, error) {
	size, headerSize := 4+int64(binary.BigEndian.Uint32(prefix)), headerSize(prefix)
	switch {
	case prefix[0] == tlsHandshake:
		return 0, fmt.Errorf("%w: the client starts TLS, and this port has no --tls-cert", ErrBadFrame)
	case size > MaxFrameBytes:
		return 0, fmt.Errorf("%w: %d bytes are over the limit of %d; it starts with %q", ErrBadFrame, size, MaxFrameBytes, prefix)
	case prefix[4] > 1:
		return 0, fmt.Errorf("%w: header type %d is neither JSON nor binary", ErrBadFrame, prefix[4])
	case headerSize > MaxHeaderBytes:
		return 0, fmt.Errorf("%w: a header of %d bytes is over the limit of %d", ErrBadFrame, headerSize, MaxHeaderBytes)
	case int64(prefixBytes+headerSize) > size:
		return 0, fmt.Errorf("%w: a header of %d bytes does not fit its %d", ErrBadFrame, headerSize, size)
	}
	return int(size), nil
}

func headerSize(frame []byte) int { return int(binary.BigEndian.Uint32(frame[4:]) & 0xffffff) }

// Decode is [Decode].
func (Decoder) Decode(frame []byte) (any, error) { return Decode(frame) }

// Decode reads a frame that [Decoder.FrameSize] has accepted.
func Decode(frame []byte) (*Command, error) {
	return DecodeParts(frame[:prefixBytes], frame[prefixBytes:])
}

// DecodeParts is [Decode] for a frame whose prefix lies apart.
func DecodeParts(prefix, rest []byte) (*Command, error) {
	end := headerSize(prefix)
	c := &Command{Binary: prefix[4] == 1, Body: rest[end:]}
	var err error
	if header := rest[:end]; c.Binary {
		err = c.readBinaryHeader(header)
	} else {
		err = c.readJSONHeader(header)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: its header cannot be read: %w", ErrBadFrame, err)
	}
	return c, nil
}

// DecodeWhole is [Decode] for bytes that should be exactly one frame.
func DecodeWhole(frame []byte) (*Command, error) {
	if len(frame) < prefixBytes || int(binary.BigEndian.Uint32(frame)) != len(frame)-4 {
		return nil, fmt.Errorf("%w: its length is not that of its %d bytes", ErrBadFrame, len(frame))
	}
	if _, err := (Decoder{}).FrameSize(frame[:prefixBytes]); err != nil {
		return nil, err
	}
	return Decode(frame)
}

func (c *Command) readBinaryHeader(header []byte) error {
	r := kbin.Reader{Src: header}
	c.Code, c.Language = Code(r.Int16()), "OTHER"
	if language := int(uint8(r.Int8())); language < len(languages) {
		c.Language = languages[language]
	}
	c.Version, c.Opaque, c.Flag, c.Remark = int(r.Int16()), r.Int32(), r.Int32(), string(r.Bytes())
	fields := kbin.Reader{Src: r.Bytes()}
	for c.Fields = make(Fields, usualFields); len(fields.Src) > 0 && fields.Ok(); {
		name := fields.String()
		c.Fields[name] = string(fields.Bytes())
	}
	if err := r.Complete(); err != nil {
		return err
	}
	return fields.Complete()
}
