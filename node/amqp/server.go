// Package amqp is the front end for AMQP 0-9-1, as RabbitMQ speaks it. It translates methods into calls on the
// broker, and holds no durable state. Any node serves any queue.
//
// A connection's reader joins frames into commands, off the loop. Each channel then runs its commands in order
// (channel.go has the table of them). A publish is handed on without waiting for its outcome.
package amqp

import (
	"log/slog"
	"slices"
	"time"

	"tercet/node/amqp091"
	"tercet/node/broker"
	"tercet/node/egress"
	"tercet/node/exchange"
	"tercet/node/peer"
	"tercet/node/rate"
	"tercet/transport"
)

// Config is a node's settings for AMQP.
type Config struct {
	// Vhosts lists those that clients may open. With none, they may open any.
	Vhosts []string
	// AckTimeout is how long a client may hold a delivery.
	AckTimeout time.Duration
}

// DefaultConfig has RabbitMQ's own timeout.
func DefaultConfig() Config { return Config{AckTimeout: 30 * time.Minute} }

// Options is what a [Server] is made from.
type Options struct {
	Config
	Loop    transport.Loop
	Logger  *slog.Logger
	Broker  *broker.Broker
	Replies *egress.Budget
	// PendingBytes bounds the commands that have been read and are not finished.
	PendingBytes int
}

// A node that cannot reach a majority still takes clients for acceptPatience, and keeps them for isolationPatience.
// After that, another node may do better.
const (
	acceptPatience    = 2 * time.Second
	isolationPatience = 15 * time.Second
)

// protocol names this front end in the audit log.
const protocol = "amqp"

// A Server serves AMQP clients. All of its methods run on the loop.
type Server struct {
	Options
	// connections[i].slot == i.
	connections []*connection
	closed      bool

	intake intake
	fresh  freshness
	// requesters finds the consumers of direct replies.
	requesters map[uint64]*consumer
	// uncommitted sums the messages of all open transactions.
	uncommitted int
	// readAhead sums what the readers of streams have in memory.
	readAhead int
	routes    exchange.Routes

	awaitingRefusedQueue []func(error)

	wasInTouch bool
	inTouchAt  time.Duration

	warnings, stallReports rate.Quiet
}

// NewServer returns a server that waits to be given connections. Without any it still routes the dead letters of
// the queues that this node leads.
func NewServer(options Options) *Server {
	s := &Server{Options: options, requesters: map[uint64]*consumer{}}
	s.Broker.OnDeadLetter(s.forward)
	s.Broker.Handle(broker.ProcReply, s.serveReply)
	return s
}

// Accept serves a new connection. It closes it while this node has no majority, or some node has a release that does
// not know this protocol.
func (s *Server) Accept(conn transport.Conn) {
	if s.closed || !s.Broker.Supports(peer.LevelAMQP) || !s.inTouch(acceptPatience) {
		conn.Close()
		return
	}
	s.open(conn)
}

// inTouch reports whether this node has had a majority within the patience.
func (s *Server) inTouch(patience time.Duration) bool {
	now := s.Loop.Uptime()
	if s.Broker.InTouch() {
		s.wasInTouch, s.inTouchAt = true, now
	}
	return s.wasInTouch && now-s.inTouchAt <= patience
}

// Tick must be called several times a second.
func (s *Server) Tick() {
	now, isolated := s.Loop.Uptime(), !s.inTouch(isolationPatience)
	pressure := s.tickIntake(now)
	for _, c := range slices.Clone(s.connections) {
		if c.tick(now, pressure); isolated {
			c.fail(amqp091.ConnectionForced.Errorf("node %d cannot reach a majority of its cluster", s.Broker.NodeID()))
		}
	}
}

// Close closes every connection, and any that is accepted later.
func (s *Server) Close() {
	s.closed = true
	for _, c := range slices.Clone(s.connections) {
		c.refuse(amqp091.ConnectionForced.Errorf("node %d is stopping", s.Broker.NodeID()))
		c.drop()
	}
}

// warn logs at most once a second, since clients choose how often it happens.
func (s *Server) warn(message string, attributes ...any) {
	if s.warnings.Allows(s.Loop.Uptime(), time.Second) {
		s.Logger.Warn(message, attributes...)
	}
}
