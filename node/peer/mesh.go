package peer

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"time"

	"tercet/storage/codec"
	"tercet/transport"
)

// A Lane is one of the two connections from one node to another. Order holds only within a lane.
type Lane uint8

// Heartbeats and votes have a lane of their own, so that they never queue behind data.
const (
	Control Lane = iota
	Data
	laneCount
)

// A peer that has been silent for longer is not offered to clients.
const aliveWithin = time.Second

// A Handler hears from the members of the cluster.
type Handler interface {
	Receive(from int32, message any)
	// PeerConnected reports that a connection to or from the node has opened. What was sent
	// before may have been lost.
	PeerConnected(node int32)
	// PeerClosed reports that a connection from the node has ended, as when its process dies.
	PeerClosed(node int32)
}

// Options is what a [Mesh] is made from.
type Options struct {
	Loop    transport.Loop
	Network transport.Network
	Logger  *slog.Logger
	Self    ID
	Profile Profile
	// Addresses holds the nodes that found the cluster if all are empty, this one included.
	Addresses map[int32]string
	// NeverFounds is set for a node that joins a cluster, or whose cluster has grown. It introduces itself to any Seeds.
	NeverFounds bool
	Seeds       []string
	// Level, unless it is zero, is the highest feature level that this node admits to.
	Level int
	// ShardsPerClass goes into the genesis, if this node writes it.
	ShardsPerClass int
	// Rebuilding says that this node has set damaged data aside. It may join a cluster, but not found one.
	Rebuilding bool
	// Decode reads one message. It runs off the loop.
	Decode func(*codec.Reader) (any, error)
	// Adopt is called once on an empty node, when there is a cluster for it. The caller makes the
	// genesis durable and then calls [Mesh.Join].
	Adopt func(*Genesis)
	// Raise is given the genesis again when its feature level rises. The caller stores it ahead of all else.
	Raise func(*Genesis)
}

// A Mesh is one node's connections to the others. Messages can be lost, but are never repeated,
// and come only from members of the same cluster.
type Mesh struct {
	Options
	founders []int32
	peers    []*remote // sorted by node id
	inbound  []*inbound
	// introduction asks the seeds to connect to this node, while it misses a peer.
	introduction *link
	// rebuff is why a peer last refused this node, and seedRebuff why a seed did.
	rebuff, seedRebuff string
	// rival is the node that last showed this one to be usurping.
	rival   int32
	rivalAt time.Duration
	// logged holds the last refusals, either way.
	logged []string
	sent   uint64

	// genesis and handler are nil until Join.
	genesis  *Genesis
	handler  Handler
	adopting bool

	unflushed []*link
	flushFunc func()
}

// New makes a mesh, which connects on its first Tick.
func New(options Options) *Mesh {
	m := &Mesh{Options: options, founders: slices.Sorted(maps.Keys(options.Addresses))}
	m.flushFunc, m.Level = m.flush, cmp.Or(m.Level, FeatureLevel)
	m.introduction = &link{mesh: m}
	for _, node := range m.founders {
		if node != m.Self.Node() {
			m.meet(node).listed = true
		}
	}
	return m
}

// Tick dials, pings and drops silent connections. Call it several times a second.
func (m *Mesh) Tick() {
	now := m.Loop.Uptime()
	for _, p := range m.peers {
		for _, l := range p.links {
			l.tick(now)
		}
	}
	for i := len(m.inbound) - 1; i >= 0; i-- {
		m.inbound[i].tick(now)
	}
	if len(m.Seeds) > 0 && m.missesAnyone() || m.introduction.conn != nil {
		m.introduction.tick(now)
	}
	m.forgetVisitors(now)
	m.considerFounding()
	m.raiseTo(m.commonLevel())
}

// Join makes this node a member of the cluster, and starts passing messages to the handler.
func (m *Mesh) Join(genesis *Genesis, handler Handler) {
	m.genesis, m.handler, m.founders = genesis, handler, genesis.Nodes()
	m.greetAll()
}

// greetAll tells every peer of the genesis, and judges each again by it.
func (m *Mesh) greetAll() {
	for _, p := range m.peers {
		for lane := range laneCount {
			p.links[lane].greet()
			if in := p.from[lane]; in != nil {
				m.admit(in, in.hello)
			}
		}
	}
}

// Close ends every connection.
func (m *Mesh) Close() {
	m.introduction.close()
	for _, p := range m.peers {
		for _, l := range p.links {
			l.close()
		}
	}
	for _, in := range m.inbound {
		in.conn.Close()
	}
}

// Peers lists the ids of the other nodes on the roster, and of any more that are connected, in order.
func (m *Mesh) Peers() []int32 {
	nodes := make([]int32, len(m.peers))
	for i, p := range m.peers {
		nodes[i] = p.node
	}
	return nodes
}

// Sent counts the messages that have been given to [Mesh.Frame].
func (m *Mesh) Sent() uint64 { return m.sent }

// PeersUp counts the other nodes that are alive.
func (m *Mesh) PeersUp() (count int) {
	for _, p := range m.peers {
		if m.Alive(p.node) {
			count++
		}
	}
	return count
}

// Alive reports whether the node is this one, or a member that was heard from just now.
func (m *Mesh) Alive(node int32) bool {
	_, alive := m.ProfileOf(node)
	return alive
}

// ProfileOf returns what a node last said about itself, which is zero if it has said nothing.
func (m *Mesh) ProfileOf(node int32) (profile Profile, alive bool) {
	if node == m.Self.Node() {
		return m.Profile, true
	}
	p := m.remote(node)
	if p == nil {
		return Profile{}, false
	}
	in := p.from[Control]
	return p.profile, in != nil && in.member && m.Loop.Uptime()-in.heardAt <= aliveWithin
}

// IDOf returns the incarnation that a node has now, or zero if it is not alive.
func (m *Mesh) IDOf(node int32) ID {
	switch {
	case node == m.Self.Node():
		return m.Self
	case !m.Alive(node):
		return 0
	}
	return m.remote(node).from[Control].hello.From
}

// Frame returns the frame to which the caller adds one message for the node, to be sent at the
// end of the turn. It is nil if the lane is down or backed up: the message is then lost.
func (m *Mesh) Frame(node int32, lane Lane) *Frame {
	p := m.remote(node)
	if p == nil {
		return nil
	}
	l := p.links[lane]
	if l.frame.Len() >= fullFrameBytes {
		l.flush()
	}
	if l.conn == nil || l.conn.Unsent() > maxUnsentBytes {
		return nil
	}
	if l.frame.Len() == 0 {
		l.frame.begin()
		if len(m.unflushed) == 0 {
			m.Loop.Later(m.flushFunc)
		}
		m.unflushed = append(m.unflushed, l)
	}
	m.sent++
	return &l.frame
}

func (m *Mesh) flush() {
	for _, l := range m.unflushed {
		l.flush()
	}
	m.unflushed = m.unflushed[:0]
}
