// Package kafka is the Kafka front end. It translates requests into calls on the broker, and holds
// no durable state.
//
// A decoder cuts each connection's bytes into calls, off the loop (decoder.go). The connection
// starts them and sends their replies in order (connection.go). Each request has a file of its own
// and a row in the table of APIs (apis.go). A connection logs in first (login.go), and each handler
// asks its call for the rights that it needs (access.go).
package kafka

import (
	"log/slog"

	"tercet/node/broker"
	"tercet/node/egress"
	"tercet/node/share"
	"tercet/transport"
)

// A Server serves Kafka clients. All of its methods run on the loop.
type Server struct {
	loop     transport.Loop
	logger   *slog.Logger
	broker   *broker.Broker
	apis     apiTable
	replies  *egress.Budget
	settings Settings

	// connections[i].slot == i. The network bounds their number.
	connections   []*connection
	closed        bool
	sessions      sessionCache
	shares        *share.Groups
	shareSessions shareSessions
	// scratch is where a reply is encoded before its size is known.
	scratch []byte
}

// NewServer returns a server that waits to be given connections. Fetches wait for room in the budget.
func NewServer(loop transport.Loop, logger *slog.Logger, b *broker.Broker, replies *egress.Budget, settings Settings) *Server {
	return &Server{
		loop: loop, logger: logger, broker: b, apis: newAPITable(servedAPIs()), replies: replies, settings: settings,
		shares: share.New(loop, b, replies), shareSessions: shareSessions{byKey: map[shareKey]*shareSession{}},
	}
}

// Accept serves a new connection. Until the cluster has formed it closes it, which makes clients
// try again.
func (s *Server) Accept(conn transport.Conn) {
	if s.closed || !s.broker.Formed() {
		conn.Close()
		return
	}
	s.open(conn, s.broker.Gate())
}

// Connections is the number of open connections.
func (s *Server) Connections() int { return len(s.connections) }

// Close closes every connection, and any that is accepted later.
func (s *Server) Close() {
	s.closed = true
	for len(s.connections) > 0 {
		s.connections[len(s.connections)-1].close()
	}
}

func (s *Server) forget(c *connection) {
	last := len(s.connections) - 1
	moved := s.connections[last]
	s.connections[c.slot], moved.slot = moved, c.slot
	s.connections[last] = nil
	s.connections = s.connections[:last]
}
