package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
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
	// beforeLogin takes only small frames of ApiVersions and SASL. The connection clears it while reading is stopped.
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
	case d.beforeLogin && !served.beforeLogin:
		return 0, fmt.Errorf("%w: %s needs a login, by SASL or by a user's certificate", errBadRequest, key.Name())
	case d.beforeLogin && size > loginFrameBytes:
		return 0, fmt.Errorf("%w: %s of %d bytes is over the limit of %d before a login", errBadRequest, key.Name(), size, loginFrameBytes)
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
	header := kbin.Reader{Src: frame[lengthSize:]}
	served := d.apis.find(kmsg.Key(header.Int16()))
	version := header.Int16()
	c := &call{api: served, correlationID: header.Int32(), request: served.newRequest()}
	c.request.SetVersion(version)
	if version > served.maxVersion && served.key == kmsg.ApiVersions {
		return c, nil // The rest cannot be read, but the client is owed an answer.
	}
	if version < served.minVersion || version > served.maxVersion {
		return nil, fmt.Errorf("%w: %s version %d is not supported, only %d to %d",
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
		return nil, fmt.Errorf("%w: malformed %s version %d: %w", errBadRequest, served.key.Name(), version, err)
	}
	d.followSASL(c)
	return c, nil
}

// followSASL expects bare tokens after version 0 of a handshake that the connection will accept.
func (d *decoder) followSASL(c *call) {
	handshake, isHandshake := c.request.(*kmsg.SASLHandshakeRequest)
	if isHandshake && handshake.Version == 0 && !d.tooLateForSASL {
		d.bareTokens = tokensOf(handshake.Mechanism)
	}
	d.tooLateForSASL = d.tooLateForSASL || isHandshake || !c.api.beforeLogin
}

// skipTags is kmsg.SkipTags without the interface, which would move the reader to the heap.
func skipTags(r *kbin.Reader) {
	for count := r.Uvarint(); count > 0 && r.Ok(); count-- {
		r.Uvarint()
		r.Span(int(r.Uvarint()))
	}
}
