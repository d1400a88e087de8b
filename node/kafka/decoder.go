package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
)

// A request's frame, big-endian:
//
//	length of the rest 4 | API key 2 | version 2 | correlation id 4 | client id 2+n | tags | body
//
// Only the versions that Kafka calls flexible have the tags.
const (
	lengthSize    = 4
	prefixSize    = lengthSize + 2
	minHeaderSize = 2 + 2 + 4 + 2
)

// errBadRequest wraps every reason for which the decoder ends a connection.
var errBadRequest = errors.New("bad request")

// A decoder turns one connection's frames into calls. It runs off the loop.
type decoder struct {
	apis apiTable
	// clientID is the last one seen, which is nearly always the next one too.
	clientID string
	// beforeLogin keeps frames small, and leaves undecoded those that need a login.
	beforeLogin bool
	// tooLateForSASL is set by a handshake, or a request that needs a login.
	tooLateForSASL bool
	// bareTokens is how many of the next frames are SASL tokens with no header.
	bareTokens int
}

// PrefixSize covers the length and the API key, which decides the limit on the length.
func (d *decoder) PrefixSize() int {
	if d.bareTokens > 0 {
		return lengthSize
	}
	return prefixSize
}

// FrameSize refuses a request that is not served, or is too large for its kind.
func (d *decoder) FrameSize(prefix []byte) (int, error) {
	size := int64(binary.BigEndian.Uint32(prefix))
	if d.bareTokens > 0 {
		if size > loginFrameBytes {
			return 0, fmt.Errorf("%w: a SASL token of %d bytes is over the limit of %d", errBadRequest, size, loginFrameBytes)
		}
		return lengthSize + int(size), nil
	}
	key := kmsg.Key(binary.BigEndian.Uint16(prefix[lengthSize:]))
	served := d.apis.find(key)
	switch {
	case size < minHeaderSize:
		return 0, fmt.Errorf("%w: %d bytes are too few for a header", errBadRequest, size)
	case served == nil:
		return 0, fmt.Errorf("%w: API key %d (%s) is not supported; the frame starts with %q",
			errBadRequest, key, key.Name(), prefix)
	case d.beforeLogin && (size > auth.MaxFrameBeforeLogin || served.beforeLogin && size > loginFrameBytes):
		return 0, fmt.Errorf("%w: %s of %d bytes is too large before a login", errBadRequest, key.Name(), size)
	case size > int64(served.maxFrameBytes):
		return 0, fmt.Errorf("%w: %s of %d bytes is over the limit of %d",
			errBadRequest, key.Name(), size, served.maxFrameBytes)
	}
	return lengthSize + int(size), nil
}

// Decode returns a *call, for a frame that FrameSize has accepted.
func (d *decoder) Decode(frame []byte) (any, error) {
	if d.bareTokens > 0 {
		d.bareTokens--
		return &call{api: &bareTokenAPI, request: &kmsg.SASLAuthenticateRequest{SASLAuthBytes: frame[lengthSize:]}}, nil
	}
	c := &call{api: d.apis.find(kmsg.Key(binary.BigEndian.Uint16(frame[lengthSize:])))}
	d.tooLateForSASL = d.tooLateForSASL || !c.api.beforeLogin
	if d.beforeLogin && !c.api.beforeLogin {
		c.undecoded = frame // The client may have a certificate, which only the loop can tell.
		return c, nil
	}
	if err := d.read(c, frame); err != nil {
		return nil, err
	}
	if handshake, is := c.request.(*kmsg.SASLHandshakeRequest); is && !d.tooLateForSASL {
		if d.tooLateForSASL = true; handshake.Version == 0 {
			d.bareTokens = tokensOf(handshake.Mechanism)
		}
	}
	return c, nil
}

// read fills in a call that has only its api.
func (d *decoder) read(c *call, frame []byte) error {
	header := kbin.Reader{Src: frame[prefixSize:]}
	served, version := c.api, header.Int16()
	c.correlationID, c.request = header.Int32(), served.newRequest()
	c.request.SetVersion(version)
	if version > served.maxVersion && served.key == kmsg.ApiVersions {
		return nil // The rest cannot be read, but the client is owed an answer.
	}
	if version < served.minVersion || version > served.maxVersion {
		return fmt.Errorf("%w: %s version %d is not supported, only %d to %d",
			errBadRequest, served.key.Name(), version, served.minVersion, served.maxVersion)
	}
	if id := header.Span(max(0, int(header.Int16()))); string(id) != d.clientID {
		d.clientID = string(id)
	}
	c.clientID = d.clientID
	if c.request.IsFlexible() {
		skipTags(&header)
	}
	err := header.Complete()
	if err == nil {
		err = c.request.ReadFrom(header.Src)
	}
	if err != nil {
		return fmt.Errorf("%w: malformed %s version %d: %w", errBadRequest, served.key.Name(), version, err)
	}
	return nil
}

// skipTags is kmsg.SkipTags without the interface, which would move the reader to the heap.
func skipTags(r *kbin.Reader) {
	for count := r.Uvarint(); count > 0 && r.Ok(); count-- {
		r.Uvarint()
		r.Span(int(r.Uvarint()))
	}
}
