package kafka

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"tercet/node/auth"
	"tercet/node/egress"
	"tercet/transport"
)

const (
	idleTimeout = 10 * time.Minute
	// Reading stops while this many requests, or bytes of them, are unanswered.
	windowFrames = 64
	windowBytes  = 16 << 20
	// maxQueuedBytes bounds the unanswered requests other than Produce, which grow when decoded.
	maxQueuedBytes = 4 << 20
	// maxUnsentBytes of replies stop further calls from starting until the client has read them.
	maxUnsentBytes = 1 << 20

	// A request over largeFrameBytes holds some of the node's budget. After largeFrameWait it ends a long
	// poll that is ahead of it, and after maxLargeFrameWait its connection.
	largeFrameBytes   = 32 << 10
	largeFrameWait    = 100 * time.Millisecond
	maxLargeFrameWait = 10 * time.Second
)

// A connection makes one client's requests take effect, and answers them, in the order sent.
//
// The first `running` calls of the queue have started. If there are several, all are pipelined,
// and only the last can be exclusive. A call keeps its place in the window until its reply is sent.
type connection struct {
	server *Server
	conn   transport.Conn
	outlet *egress.Outlet
	slot   int
	host   string

	session *auth.Session
	// guarded is the decoder, for as long as that keeps to the limits before a login.
	guarded  *decoder
	exchange *saslExchange
	// admitted is set once a request other than ApiVersions or SASL has been let in.
	admitted bool
	throttle throttle

	queue       []*call
	running     int
	queuedBytes int
	advancing   bool
	// served is set once a request other than ApiVersions or SASL has been answered.
	served bool
	closed bool

	shareSessions []*shareSession
	// refusingUntil is a little after the last write that was refused.
	refusingUntil time.Duration
	lastActive    time.Duration
	idleTimer     transport.Timer
}

func (s *Server) open(conn transport.Conn, gate *auth.Gate) {
	host, _, _ := net.SplitHostPort(conn.RemoteAddress())
	c := &connection{server: s, conn: conn, slot: len(s.connections), host: host, lastActive: s.loop.Uptime()}
	var err error
	// The gate logs why it refuses or ends a connection.
	c.session, err = gate.Open(auth.Client{Protocol: "kafka", Conn: conn, Close: func(error) { c.close() }, Recheck: c.recheck})
	if err != nil {
		conn.Close()
		return
	}
	s.connections = append(s.connections, c)
	c.outlet, c.idleTimer = s.replies.Open(conn, c.fail), s.loop.After(idleTimeout, c.closeIfIdle)
	c.greet(gate)
}

// Receive queues a call from the decoder.
func (c *connection) Receive(message any, size int) {
	next := message.(*call)
	next.connection, next.clientHost, next.frameSize = c, c.host, size
	if !next.api.pipelined {
		if c.queuedBytes >= maxQueuedBytes {
			c.fail(fmt.Errorf("%d bytes of requests other than Produce are waiting", c.queuedBytes))
			return
		}
		c.queuedBytes += size
		next.exclusive = true
	}
	c.queue = append(c.queue, next)
	c.advance()
	if size > largeFrameBytes {
		c.limitWait(next, 0)
	}
}

// limitWait keeps a large request that cannot start from holding memory that all clients share.
func (c *connection) limitWait(large *call, waited time.Duration) {
	if !slices.Contains(c.queue[c.running:], large) {
		return
	}
	if waited >= maxLargeFrameWait && (c.throttle.timer == nil || waited >= maxLargeFrameWait+auth.MaxThrottle) {
		c.fail(fmt.Errorf("a request of %d bytes has waited %v behind earlier ones", large.frameSize, waited))
		return
	}
	c.server.loop.After(largeFrameWait, func() { c.limitWait(large, waited+largeFrameWait) })
	if first := c.queue[0]; waited > 0 && first.hurry != nil {
		first.hurry()
	}
}

// Closed hears that the client has gone, or sent something that the decoder refused.
func (c *connection) Closed(cause error) {
	if errors.Is(cause, errBadRequest) || errors.Is(cause, io.ErrUnexpectedEOF) {
		c.fail(cause)
		return
	}
	c.server.logger.Debug("a Kafka client disconnected", "client", c.conn.RemoteAddress(), "cause", cause)
	c.close()
}

// advance sends and starts whatever it can. Handlers that answer at once re-enter it, and leave
// the work to the outer loop.
func (c *connection) advance() {
	if c.advancing || c.closed {
		return
	}
	c.advancing = true
	c.lastActive = c.server.loop.Uptime()
	for !c.closed && (c.sendNext() || c.startNext()) {
	}
	c.advancing = false
}

func (c *connection) sendNext() bool {
	if c.running == 0 || !c.queue[0].answered {
		return false
	}
	first := c.queue[0]
	if first.lapse != nil {
		c.fail(first.lapse)
		return false
	}
	c.queue = slices.Delete(c.queue, 0, 1)
	c.running--
	c.served = c.served || !first.api.beforeLogin
	if !first.api.pipelined {
		c.queuedBytes -= first.frameSize
	}
	if len(first.parts) > 0 {
		c.outlet.Send(first.parts...)
	}
	if first.last {
		c.close()
		return false
	}
	c.conn.Release(first.frameSize)
	return true
}

func (c *connection) startNext() bool {
	if c.running == len(c.queue) {
		return false
	}
	next := c.queue[c.running]
	if c.running > 0 && (!next.api.pipelined || c.queue[c.running-1].exclusive) {
		return false
	}
	if c.conn.Unsent() >= maxUnsentBytes {
		c.conn.OnDrain(c.advance)
		return false
	}
	if c.mustWait(next) {
		return false
	}
	if err := c.admit(next); err != nil {
		c.fail(err)
		return false
	}
	c.running++
	next.api.handle(c.server, next)
	return true
}

// closeIfIdle spares a client that is waiting for the server, but not one that does not read.
func (c *connection) closeIfIdle() {
	left := c.lastActive + idleTimeout - c.server.loop.Uptime()
	if c.running > 0 {
		left = idleTimeout
	}
	if left > 0 {
		c.idleTimer = c.server.loop.After(left, c.closeIfIdle)
		return
	}
	c.server.logger.Debug("closing an idle Kafka connection", "client", c.conn.RemoteAddress())
	c.close()
}

func (c *connection) fail(cause error) {
	if !c.closed {
		c.server.logger.Warn("closing a Kafka connection", "client", c.conn.RemoteAddress(), "cause", cause)
		c.close()
	}
}

// close drops the calls that have not started.
func (c *connection) close() {
	if c.closed {
		return
	}
	c.closed = true
	c.outlet.Close()
	c.idleTimer.Stop()
	c.session.Close()
	if c.throttle.timer != nil {
		c.throttle.timer.Stop()
	}
	c.server.forget(c)
	started := c.queue[:c.running]
	c.queue, c.running = nil, 0
	for _, abandoned := range started {
		if !abandoned.answered && abandoned.onClose != nil {
			abandoned.onClose()
		}
	}
	for len(c.shareSessions) > 0 {
		c.server.closeShareSession(c.shareSessions[len(c.shareSessions)-1])
	}
}
