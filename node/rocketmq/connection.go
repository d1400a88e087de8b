package rocketmq

import (
	"container/list"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"time"

	"tercet/node/auth"
	"tercet/node/egress"
	"tercet/node/remoting"
	"tercet/transport"
)

const (
	idleTimeout = 10 * time.Minute
	// Reading stops while this many requests, or bytes of them, are unanswered. A consumer has a pull out for
	// each of its queues.
	windowFrames = 8192
	windowBytes  = 16 << 20
	// maxUnanswered bounds the requests of all connections together. Idle pulls must leave room for the rest.
	maxUnanswered         = 100_000
	maxUnansweredForPulls = 75_000
	// A client with slowBytes to read is sent no messages until it has, and one with maxUnsentBytes is cut off.
	slowBytes      = 1 << 20
	maxUnsentBytes = 64 << 20
)

// A connection is one client's.
type connection struct {
	server *Server
	conn   transport.Conn
	outlet *egress.Outlet
	// id is random, so that no other life of this node has used it.
	id   uint64
	host string
	// binary says which type of header the client last used.
	binary bool
	// introduced is set once a heartbeat has said who the client is.
	introduced bool
	closed     bool
	activeAt   time.Duration

	session *auth.Session
	decoder *decoder
	// arrivals holds the requests that have yet to be identified, in order. While identifying, one is before them.
	arrivals    []*request
	identifying bool
	// welcomed is set once a request has been accepted, certified once the certificate has been, and hasUsers once
	// a request was not anonymous.
	welcomed, certified, hasUsers bool
	// lobbyBytes is the size of its frame in the lobby.
	lobbyBytes int
	// parked holds the pulls of users that wait for messages.
	parked list.List

	// sends holds those that have not been handed to the broker, in order. While sendBlocked, the first is waiting.
	sends       []*sending
	sendBlocked bool
	claims      map[string]*claim
	ahead       map[aheadKey]*readAhead
	// calls holds this side's requests that await the client's answer.
	calls      map[int32]func(*remoting.Command)
	lastOpaque int32
}

func (s *Server) open(conn transport.Conn) {
	host, _, _ := net.SplitHostPort(conn.RemoteAddress())
	c := &connection{
		server: s, conn: conn, id: s.Loop.Rand().Uint64(), host: host, activeAt: s.Loop.Uptime(),
		claims: map[string]*claim{}, ahead: map[aheadKey]*readAhead{}, calls: map[int32]func(*remoting.Command){},
	}
	var err error
	client := auth.Client{Protocol: "rocketmq", Conn: conn, Close: func(error) { c.close() }, Recheck: c.recheck}
	if c.session, err = s.Broker.Gate().Open(client); err != nil {
		conn.Close()
		return
	}
	s.connections[c.id], c.outlet = c, s.Replies.Open(conn, c.fail)
	guarded, window := s.isGuarded(), transport.Window{Frames: windowFrames, Bytes: windowBytes, Budgeted: true}
	if guarded {
		window.Frames = 1
	}
	c.decoder = &decoder{remote: conn.RemoteAddress(), guarded: guarded, unwelcomed: guarded, stranger: c.session.NeedsLogin()}
	conn.Start(c.decoder, c, window)
}

func (s *Server) isGuarded() bool { return s.Broker.Gate().Mode() != auth.Open }

// Receive takes what the decoder has made of a frame.
func (c *connection) Receive(message any, size int) {
	s := c.server
	r, isRequest := message.(*request)
	if !isRequest {
		s.lobby.enter(c, message.(announcement))
		return
	}
	r.conn, r.session, r.size, r.arrivedAt = c, c.session, size, s.Loop.Uptime()
	c.activeAt, c.binary = r.arrivedAt, r.Binary
	s.unanswered++
	switch {
	case r.IsResponse():
		r.drop()
		s.lobby.leave(c)
		c.finishCall(r.Opaque, r.Command)
	case r.signature == nil:
		c.start(r)
	default:
		c.arrivals = append(c.arrivals, r)
		c.advanceArrivals()
	}
}

func (c *connection) start(r *request) {
	if r.refused != nil {
		r.fail(r.refused)
		return
	}
	switch s, err := c.server, r.authorize(); {
	case err != nil:
		r.turnAway(err)
	case s.hasRoomFor(r):
		r.api.handle(s, r)
	case r.Code == remoting.QueryOffset:
		r.drop() // see queryOffset
	default:
		r.fail(refuse(remoting.Unavailable, "this node has %d unanswered requests", s.unanswered))
	}
}

func (s *Server) hasRoomFor(r *request) bool {
	switch r.Code {
	case remoting.ListConsumers: // it is answered at once, and a refusal would cost a consumer its queues
		return true
	case remoting.Pull, remoting.LitePull:
		return s.unanswered <= maxUnansweredForPulls
	}
	return s.unanswered <= maxUnanswered
}

// Closed hears that the client has gone, or sent something that the decoder refused.
func (c *connection) Closed(cause error) {
	if errors.Is(cause, remoting.ErrBadFrame) || errors.Is(cause, io.ErrUnexpectedEOF) {
		c.fail(cause)
		return
	}
	c.server.Logger.Debug("a RocketMQ client disconnected", "client", c.conn.RemoteAddress(), "cause", cause)
	c.close()
}

func (c *connection) send(parts [][]byte) {
	if c.closed {
		return
	}
	if unsent := c.conn.Unsent(); unsent > maxUnsentBytes {
		c.fail(fmt.Errorf("it has left %d bytes unread", unsent))
		return
	}
	for _, part := range parts {
		c.server.Replies.Owe(len(part))
	}
	c.outlet.Send(parts...)
}

func (c *connection) isSlow() bool { return c.conn.Unsent() >= slowBytes || c.outlet.Lags() }

// isSwamped leaves room for one more frame of any size.
func (c *connection) isSwamped() bool {
	return c.conn.Unsent() > min(maxUnsentBytes/4, max(c.server.Replies.Allowance(), slowBytes))
}

func (c *connection) sweep(now time.Duration) {
	if now-c.activeAt > idleTimeout {
		c.close()
	}
	c.expireClaims(now - c.server.MemberLife)
}

func (c *connection) fail(cause error) {
	if !c.closed {
		c.server.Logger.Warn("closing a RocketMQ connection", "client", c.conn.RemoteAddress(), "cause", cause)
		c.close()
	}
}

// close lets the requests that have arrived run on, since a client may close right after a one-way request.
func (c *connection) close() {
	if c.closed {
		return
	}
	c.closed = true
	c.outlet.Close()
	c.session.Close()
	if !c.identifying { // or else its frame is still held
		c.server.lobby.leave(c)
	}
	delete(c.server.connections, c.id)
	c.expireClaims(c.server.Loop.Uptime() + 1)
	for _, opaque := range slices.Sorted(maps.Keys(c.calls)) {
		c.finishCall(opaque, nil)
	}
}

// A request lasts from its arrival until exactly one of its methods ends it.
type request struct {
	*remoting.Command
	args remoting.Args
	// api is nil for a request that is not served.
	api *api
	// signature is set, unless the node is open, until the request has been identified. session is then its sender's.
	signature *remoting.Signature
	session   *auth.Session
	// prepared is what the decoder made of it, and refused why it could not.
	prepared any
	refused  error

	conn      *connection
	size      int
	arrivedAt time.Duration
	ended     bool
}

// drop ends the request without an answer.
func (r *request) drop() {
	if r.ended {
		panic(fmt.Sprintf("rocketmq: request %d was answered twice", r.Code))
	}
	r.ended = true
	r.conn.server.unanswered--
	r.conn.conn.Release(r.size)
}

func (r *request) answer(code remoting.Code, remark string, fields remoting.Fields, body ...[]byte) {
	r.answerWith(code, remark, fields.Sorted(), body...)
}

func (r *request) answerWith(code remoting.Code, remark string, fields []remoting.Field, body ...[]byte) {
	size := 0
	for _, part := range body {
		size += len(part)
	}
	if size > maxBodyBytes {
		code, remark, body = remoting.SystemError, "the answer is too large for a client to read; ask for less", nil
	}
	if !r.IsOneWay() && !r.conn.closed {
		r.conn.send(r.Response(code, remark).FrameWith(fields, body...))
	}
	r.drop()
}

func (r *request) succeed(fields remoting.Fields, body ...[]byte) {
	r.answer(remoting.Success, "", fields, body...)
}

func (r *request) fail(err error) {
	if r.IsOneWay() {
		r.conn.server.warn("a one-way RocketMQ request failed", "code", r.Code, "client", r.conn.conn.RemoteAddress(), "cause", err)
	}
	r.answer(codeOf(err), err.Error(), nil)
}

// finish is for a request whose answer has no contents.
func (r *request) finish(err error) {
	if err != nil {
		r.fail(err)
	} else {
		r.succeed(nil)
	}
}

// failed ends the request if there is an error, or else if one of its fields has been found wanting.
func (r *request) failed(err error) bool {
	if err == nil {
		err = r.args.Err
	}
	if err != nil {
		r.fail(err)
	}
	return err != nil
}

func (r *request) age() time.Duration { return r.conn.server.Loop.Uptime() - r.arrivedAt }
