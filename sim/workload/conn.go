package workload

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/transport"
)

const maxResponseBytes = 128 << 20

var (
	errNoAnswer     = errors.New("no answer in time")
	errDisconnected = errors.New("the client closed the connection")
	errProtocol     = errors.New("the node broke the protocol")
)

// An endpoint names one of a client's connections.
type endpoint struct {
	address string
	// group keeps a coordinator's requests from queueing behind long polls.
	group bool
}

// A conn is one connection. It dials, negotiates versions, and then carries calls, which are answered in
// order. Any failure ends it and all of its calls.
type conn struct {
	endpoint
	client    *client
	serial    uint64
	formatter *kmsg.RequestFormatter
	stream    transport.Conn
	// offered is nil until the node has answered ApiVersions; calls wait in queued until then.
	offered []kmsg.ApiVersionsResponseApiKey
	queued  []*call
	flying  []*call

	lastCorrelation int32
	closed          bool
}

// connect returns the connection to an endpoint, and dials if there is none.
func (c *client) connect(to endpoint) *conn {
	for _, open := range c.conns {
		if open.endpoint == to {
			return open
		}
	}
	c.w.lastConn++
	n := &conn{
		endpoint: to, client: c, serial: c.w.lastConn,
		formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.name)),
	}
	c.conns = append(c.conns, n)
	c.network.Dial(to.address, n.dialed)
	return n
}

func (c *client) disconnect() {
	for len(c.conns) > 0 {
		c.conns[0].fail(errDisconnected)
	}
}

// pending counts the calls that are yet to be answered.
func (n *conn) pending() int { return len(n.queued) + len(n.flying) }

func (n *conn) dead() bool { return n.closed || n.client.w.phase == stopped }

func (n *conn) dialed(stream transport.Conn, err error) {
	switch {
	case err != nil:
		n.Closed(err)
	case n.dead():
		stream.Close()
	default:
		n.stream = stream
		stream.Start(frames{}, n, transport.Window{Frames: 64, Bytes: maxResponseBytes})
		n.negotiate(n.client.versions[kmsg.ApiVersions])
	}
}

func (n *conn) negotiate(version int16) {
	request := kmsg.NewPtrApiVersionsRequest()
	request.Version, request.ClientSoftwareName, request.ClientSoftwareVersion = version, "tercet-sim", "1"
	n.write(&call{conn: n, request: request, then: func(k *call) {
		if k.err != nil {
			return
		}
		response := k.response.(*kmsg.ApiVersionsResponse)
		older, listed := n.client.versions.choose(request.Key(), response.ApiKeys)
		switch {
		case response.ErrorCode == kerr.UnsupportedVersion.Code && listed && older < version:
			n.client.versions[kmsg.ApiVersions] = older
			n.negotiate(older)
		case response.ErrorCode != 0 || !listed:
			n.breach("%s got error code %d and %d ranges", k, response.ErrorCode, len(response.ApiKeys))
		default:
			n.offered = response.ApiKeys
			n.flush()
		}
	}})
}

// flush writes the queued calls, once versions are known.
func (n *conn) flush() {
	for n.offered != nil && len(n.queued) > 0 {
		k := n.queued[0]
		version, ok := n.client.versions.choose(k.request.Key(), n.offered)
		if !ok {
			n.breach("%s does not offer %s", n.address, kmsg.NameForKey(k.request.Key()))
			return
		}
		n.queued = slices.Delete(n.queued, 0, 1)
		k.request.SetVersion(version)
		n.write(k)
	}
}

func (n *conn) write(k *call) {
	n.lastCorrelation++
	k.correlation, k.written = n.lastCorrelation, true
	codecs := &n.client.w.codecs
	codecs.scratch = n.formatter.AppendRequest(codecs.scratch[:0], k.request, k.correlation)
	n.stream.Send(slices.Clone(codecs.scratch))
	if produce, ok := k.request.(*kmsg.ProduceRequest); ok && produce.Acks == 0 {
		k.finish(nil, nil)
	} else {
		n.flying = append(n.flying, k)
	}
}

// Receive implements [transport.Handler].
func (n *conn) Receive(message any, size int) {
	if n.dead() {
		return
	}
	n.stream.Release(size)
	defer n.client.wake()
	reader := kbin.Reader{Src: message.([]byte)}
	correlation := reader.Int32()
	if len(n.flying) == 0 || n.flying[0].correlation != correlation {
		n.breach("%s sent an answer with correlation id %d out of turn", n.address, correlation)
		return
	}
	k := n.flying[0]
	response := k.request.ResponseKind()
	if response.Key() != kmsg.ApiVersions.Int16() {
		if response.IsFlexible() {
			kmsg.SkipTags(&reader)
		}
	} else if peek := reader; peek.Int16() == kerr.UnsupportedVersion.Code {
		response.SetVersion(0)
	}
	if err := response.ReadFrom(reader.Src); err != nil {
		n.breach("the answer to %s is malformed: %v", k, err)
		return
	}
	n.flying = slices.Delete(n.flying, 0, 1)
	k.finish(response, nil)
}

// Closed implements [transport.Handler].
func (n *conn) Closed(cause error) {
	if n.dead() {
		return
	}
	if errors.Is(cause, errProtocol) {
		n.client.fault("%s: %v", n.address, cause)
	}
	if n.offered != nil {
		n.client.w.suspectFailover()
	}
	n.fail(cause)
	n.client.wake()
}

// breach ends a connection on which the node has broken the protocol.
func (n *conn) breach(format string, args ...any) {
	n.client.fault(format, args...)
	n.fail(errProtocol)
}

func (n *conn) fail(cause error) {
	n.closed = true
	if n.stream != nil {
		n.stream.Close()
	}
	c := n.client
	c.conns = slices.DeleteFunc(c.conns, func(open *conn) bool { return open == n })
	calls := slices.Concat(n.flying, n.queued)
	n.flying, n.queued = nil, nil
	for _, k := range calls {
		k.finish(nil, cause)
	}
}

// frames cuts a stream at its 4-byte length prefixes.
type frames struct{}

func (frames) PrefixSize() int { return 4 }

func (frames) FrameSize(prefix []byte) (int, error) {
	size := binary.BigEndian.Uint32(prefix)
	if size > maxResponseBytes {
		return 0, fmt.Errorf("%w: an answer of %d bytes", errProtocol, size)
	}
	return 4 + int(size), nil
}

func (frames) Decode(frame []byte) (any, error) { return frame[4:], nil }

// timeout is how long a client waits for an answer. After healing it is generous, so that a run does not
// fail for an impatient client on a slow network.
func (c *client) timeout() time.Duration {
	if c.w.phase > running {
		return max(millis(c.w.config.RequestTimeoutMillis), 3*time.Second)
	}
	return millis(c.w.config.RequestTimeoutMillis)
}
