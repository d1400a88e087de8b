// Package rocketmq is the RocketMQ front end, for the classic remoting protocol. It translates requests into
// calls on the broker, and holds no durable state.
//
// Clients keep a route for half a minute, whatever becomes of its node, so any node serves any queue and any
// group. A connection's reader decodes each request off the loop (requests.go has the table of them). Requests
// are identified in order (login.go) and checked (rights.go), then run side by side, and are answered in any order.
package rocketmq

import (
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"time"

	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/egress"
	"tercet/node/peer"
	"tercet/node/rate"
	"tercet/transport"
)

// Config is a node's settings for RocketMQ.
type Config struct {
	// Cluster is the name that clients and tools know the cluster by.
	Cluster string
	// Alias offers producers a second node, under a second broker name.
	Alias bool
	// DelayLevels holds the delays of levels 1 and up. It is not empty.
	DelayLevels []time.Duration
	// A half message is asked about after CheckAfter, then at each CheckInterval, and MaxChecks times in all.
	CheckAfter, CheckInterval time.Duration
	MaxChecks                 int
	// MemberLife is how long a consumer or a producer is known after its last heartbeat.
	MemberLife time.Duration
}

// DefaultConfig has RocketMQ's own defaults.
func DefaultConfig() Config {
	const s, m = time.Second, time.Minute
	return Config{
		Cluster: "DefaultCluster", Alias: true,
		DelayLevels: []time.Duration{
			s, 5 * s, 10 * s, 30 * s, m, 2 * m, 3 * m, 4 * m, 5 * m, 6 * m, 7 * m, 8 * m, 9 * m, 10 * m, 20 * m, 30 * m, 60 * m, 120 * m,
		},
		CheckAfter: 6 * s, CheckInterval: 30 * s, MaxChecks: 15, MemberLife: 2 * m,
	}
}

// Options is what a [Server] is made from.
type Options struct {
	Config
	Loop    transport.Loop
	Logger  *slog.Logger
	Broker  *broker.Broker
	Replies *egress.Budget
	// Host goes into message ids. Tools connect to it to look a message up.
	Host netip.AddrPort
	// Announce calls done once the name servers know of this node's topics.
	Announce func(done func())
}

const (
	// sweepInterval is how often offsets that came with pulls are stored, and old state is dropped.
	sweepInterval = time.Second
	// At most so many reads for consumers, decompressions for producers and look-ups by key run at once.
	maxReads      = 32
	maxInflations = 8
	maxSearches   = 4
)

// A Server serves RocketMQ clients. All of its methods run on the loop.
type Server struct {
	Options
	connections map[uint64]*connection
	// unanswered counts the requests of all connections.
	unanswered int
	closed     bool

	groups            map[string]*groupState
	changedGroups     map[string]struct{}
	creations         map[string][]topicCallback
	packer            packer
	lobby             lobby
	ahead             aheadList
	reads, inflations turnstile
	searches          turnstile
	sent, delivered   meter

	nextSweep time.Duration
	warnings  rate.Quiet
}

// NewServer returns a server that waits to be given connections. Without any it still has work to do for the
// other nodes' clients.
func NewServer(options Options) *Server {
	s := &Server{
		Options: options, connections: map[uint64]*connection{}, groups: map[string]*groupState{},
		changedGroups: map[string]struct{}{}, creations: map[string][]topicCallback{},
		packer: packer{open: map[controller.PartitionID]*pack{}, writingTo: map[controller.PartitionID]int{}},
		reads:  turnstile{loop: options.Loop, free: maxReads}, inflations: turnstile{loop: options.Loop, free: maxInflations},
		searches: turnstile{loop: options.Loop, free: maxSearches}, lobby: lobby{bytesAt: map[string]int{}},
	}
	s.Broker.OnUndecided(s.checkBack)
	s.Broker.Presence().Listen(s.notePresence)
	s.Broker.Handle(broker.ProcRelay, s.serveRelay)
	s.Broker.Handle(broker.ProcNoteReset, s.serveNoteReset)
	return s
}

// Accept serves a new connection. Until the cluster has formed, and every node has a release that knows this
// protocol, it closes it.
func (s *Server) Accept(conn transport.Conn) {
	if s.closed || !s.Broker.Supports(peer.LevelRocketMQ) {
		conn.Close()
		return
	}
	s.open(conn)
}

// Tick must be called several times a second.
func (s *Server) Tick() {
	now := s.Loop.Uptime()
	if now < s.nextSweep {
		return
	}
	s.nextSweep = now + sweepInterval
	s.ahead.trim(now, s.Replies.Limit())
	s.sent.tick(now)
	s.delivered.tick(now)
	for _, c := range s.sortedConnections() {
		c.sweep(now)
	}
	for _, name := range slices.Sorted(maps.Keys(s.groups)) {
		s.groups[name].sweep(now)
	}
}

// Close closes every connection, and any that is accepted later.
func (s *Server) Close() {
	s.closed = true
	for _, c := range s.sortedConnections() {
		c.close()
	}
}

func (s *Server) sortedConnections() []*connection {
	connections := make([]*connection, 0, len(s.connections))
	for _, id := range slices.Sorted(maps.Keys(s.connections)) {
		connections = append(connections, s.connections[id])
	}
	return connections
}

// warn logs what no client will hear of, at most once a second.
func (s *Server) warn(message string, attributes ...any) {
	if s.warnings.Allows(s.Loop.Uptime(), time.Second) {
		s.Logger.Warn(message, attributes...)
	}
}
