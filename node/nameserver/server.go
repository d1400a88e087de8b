// Package nameserver tells RocketMQ's clients where to find a topic. A [Server] keeps nothing on disk and knows
// of no other: all that it has comes from the heartbeats that each node's [Registrar] sends to every one.
package nameserver

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"tercet/node/remoting"
	"tercet/transport"
)

const (
	idleTimeout = 2 * MaxHeartbeat
	// A client's next request waits while it has this much to read.
	maxUnsentBytes = 64 << 10
	// Only a registration is larger than this, and a node's first is not.
	maxStrangerFrameBytes = 32 << 10
	refusalLogInterval    = 10 * time.Second

	// orderNamespace holds, in RocketMQ, the fixed queue lists of ordered topics.
	orderNamespace = "ORDER_TOPIC_CONFIG"
)

// A Server is one name server. All of its methods run on the loop.
type Server struct {
	// MayRegister, if set, says which connections are from the cluster's nodes. Registering is the only request that
	// changes anything, so the others need no check.
	MayRegister func(transport.Conn) bool

	// refusedAt is when a stranger's registration was last logged, if refused is set.
	refused   bool
	refusedAt time.Duration

	loop        transport.Loop
	logger      *slog.Logger
	view        view
	connections []*connection
	closed      bool
}

// New returns a name server that waits to be given connections.
func New(loop transport.Loop, logger *slog.Logger) *Server {
	return &Server{loop: loop, logger: logger}
}

// Accept serves a new connection, from a client or from a broker.
func (s *Server) Accept(conn transport.Conn) {
	if s.closed {
		conn.Close()
		return
	}
	host, _, _ := net.SplitHostPort(conn.RemoteAddress())
	c := &connection{server: s, conn: conn, host: host, activeAt: s.loop.Uptime()}
	s.connections = append(s.connections, c)
	c.closeIfIdle()
	var decoder transport.Decoder = remoting.Decoder{}
	if c.stranger = s.MayRegister != nil && !s.MayRegister(conn); c.stranger {
		decoder = strangerDecoder{}
	}
	conn.Start(decoder, c, transport.Window{Frames: 1, Bytes: remoting.MaxFrameBytes, Budgeted: true})
}

type strangerDecoder struct{ remoting.Decoder }

func (d strangerDecoder) FrameSize(prefix []byte) (int, error) {
	size, err := d.Decoder.FrameSize(prefix)
	if size > maxStrangerFrameBytes {
		return 0, fmt.Errorf("%w: %d bytes are over the limit of %d for a client", remoting.ErrBadFrame, size, maxStrangerFrameBytes)
	}
	return size, err
}

// Close closes every connection, and any that is accepted later.
func (s *Server) Close() {
	s.closed, s.view = true, view{}
	for len(s.connections) > 0 {
		s.connections[len(s.connections)-1].close()
	}
}

type connection struct {
	server    *Server
	conn      transport.Conn
	host      string
	stranger  bool
	activeAt  time.Duration
	idleTimer transport.Timer
}

// Receive answers one request.
func (c *connection) Receive(message any, size int) {
	request := message.(*remoting.Command)
	c.activeAt = c.server.loop.Uptime()
	response := c.respond(request)
	if !request.IsOneWay() && !request.IsResponse() {
		c.conn.Send(response.Frame()...)
	}
	switch {
	case response.Code == remoting.Unavailable:
		c.close() // a client stays with a name server for as long as its connection lasts
	case c.conn.Unsent() > maxUnsentBytes:
		c.conn.OnDrain(func() { c.conn.Release(size) })
	default:
		c.conn.Release(size)
	}
}

func (c *connection) respond(request *remoting.Command) *remoting.Command {
	s := c.server
	switch request.Code {
	case remoting.RegisterTercetNode:
		return c.register(request)
	case remoting.GetKeyValue:
		return request.Response(remoting.NotFound, "a Tercet name server keeps no key-value settings")
	case remoting.PutKeyValue:
		if request.Fields["namespace"] == orderNamespace {
			return request.Response(remoting.Success, "") // the queues of every topic are already fixed and ordered
		}
	case remoting.GetRoute, remoting.GetClusterInfo, remoting.DeleteRoute,
		remoting.ListTopics, remoting.ListClusterTopics, remoting.ListSystemTopics:
		s.dropSilent()
		return s.view.respond(request, s.view.servingFor(c.host))
	}
	return request.Response(remoting.NotSupported, fmt.Sprintf("a Tercet name server does not support request %d", request.Code))
}

func (v *view) respond(request *remoting.Command, serving []*registered) *remoting.Command {
	switch {
	case len(serving) == 0:
		return request.Response(remoting.Unavailable, "no broker that can serve has registered with this name server")
	case request.Code == remoting.GetRoute:
		return v.route(request, serving)
	case request.Code == remoting.GetClusterInfo:
		return clusterInfo(request, serving)
	case request.Code != remoting.DeleteRoute:
		return v.listTopics(request, serving[0].Settings)
	case v.topics[request.Fields["topic"]] != Queues{}:
		return request.Response(remoting.SystemError, "the topic still exists; its route goes once a broker has deleted it")
	}
	return request.Response(remoting.Success, "")
}

func (c *connection) register(request *remoting.Command) *remoting.Command {
	if s := c.server; c.stranger {
		const reason = "only a node with this name server's --secret-file or --peer-ca may register"
		if now := s.loop.Uptime(); !s.refused || now-s.refusedAt >= refusalLogInterval {
			s.refused, s.refusedAt = true, now
			s.logger.Warn("refused a registration", "from", c.conn.RemoteAddress(), "cause", reason)
		}
		return request.Response(remoting.NoPermission, reason)
	}
	response := request.Response(remoting.Success, "")
	g, err := decodeRegistration(request.Body)
	if err == nil {
		response.Body, err = c.server.register(g, c)
	}
	if err != nil {
		return request.Response(remoting.SystemError, err.Error())
	}
	return response
}

// Closed implements [transport.Handler].
func (c *connection) Closed(cause error) {
	if errors.Is(cause, remoting.ErrBadFrame) {
		c.server.logger.Warn("closing a name server connection", "client", c.conn.RemoteAddress(), "cause", cause)
	}
	c.close()
}

func (c *connection) closeIfIdle() {
	if left := c.activeAt + idleTimeout - c.server.loop.Uptime(); left > 0 {
		c.idleTimer = c.server.loop.After(left, c.closeIfIdle)
		return
	}
	c.close()
}

func (c *connection) close() {
	s := c.server
	c.conn.Close()
	c.idleTimer.Stop()
	s.connections = slices.DeleteFunc(s.connections, func(other *connection) bool { return other == c })
	s.drop("its connection closed", func(b *registered) bool { return b.through == c })
}
