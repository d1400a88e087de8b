// Package tcp is the [transport.Network] of a real process.
//
// Each started connection has a goroutine that reads, frames and decodes, and posts the messages
// to the loop. A second goroutine exists only while there is more to write than the loop does itself.
// TLS and the authentication of peers happen before the loop hears of a connection: see [Network.Secure].
package tcp

import (
	"errors"
	"log/slog"
	"math"
	"net"
	"sync/atomic"
	"time"

	"tercet/transport"
)

const (
	dialTimeout = 3 * time.Second

	// A failing accept, most often for want of file descriptors, is retried with these pauses.
	minAcceptPause = 5 * time.Millisecond
	maxAcceptPause = time.Second

	refusalLogInterval = 10 * time.Second

	assuredConnections = 64
)

// Loop is the part of the real loop that the network needs.
type Loop interface {
	// Post runs fn on the loop, in order. It may be called from any goroutine.
	Post(fn func())
	// Later is [transport.Loop.Later].
	Later(fn func())
}

// Limits bound what the other ends of connections can cost. Start from [DefaultLimits].
type Limits struct {
	// Connections is the most that one listener keeps open. Further ones are closed at once.
	Connections int
	// AllConnections is that for all listeners together. Each may have a few beyond it, so that one's clients
	// cannot lock another's out.
	AllConnections int
	// BudgetBytes is shared by the large frames of all Budgeted connections.
	BudgetBytes int
	// Handshake is how long an accepted connection may take to set up TLS.
	Handshake time.Duration
	// ReadStall is how long a sender may be silent in the middle of a frame.
	ReadStall time.Duration
	// While others wait for the budget, a sender that holds some of it must deliver PaceBytes of
	// its frame in every PaceInterval.
	PaceBytes    int
	PaceInterval time.Duration
	// WriteStall is how long the other end may take none of the queued bytes.
	WriteStall time.Duration
	// Borrow is how long a write to a client may wait before what is left is copied.
	Borrow time.Duration
	// Linger is how long a closed connection has to send what was queued.
	Linger time.Duration
}

// DefaultLimits are the limits that docs/configuration.md states.
func DefaultLimits() Limits {
	return Limits{
		Connections:    10_000,
		AllConnections: math.MaxInt,
		BudgetBytes:    128 << 20,
		Handshake:      10 * time.Second,
		ReadStall:      30 * time.Second,
		PaceBytes:      256 << 10,
		PaceInterval:   time.Second,
		WriteStall:     5 * time.Minute,
		Borrow:         250 * time.Millisecond,
		Linger:         2 * time.Second,
	}
}

// A Network implements [transport.Network] on TCP.
type Network struct {
	loop   Loop
	limits Limits
	budget *budget
	ahead  *aheadBuffers
	logger *slog.Logger
	// open is the sum over its listeners.
	open atomic.Int64
	// quickWrites counts those of this turn, and quick is their buffer. Both belong to the loop.
	quickWrites int
	quick       []byte

	peers      *Peers
	portAt     func(address string) Port
	complaints complaints
}

var _ transport.Network = (*Network)(nil)

// New returns a network whose callbacks run on the loop.
func New(loop Loop, limits Limits, logger *slog.Logger) *Network {
	return &Network{
		loop: loop, limits: limits, budget: newBudget(limits.BudgetBytes), logger: logger,
		ahead:  &aheadBuffers{free: make(chan []byte, maxAheadBuffers)},
		portAt: func(string) Port { return Port{} }, complaints: complaints{latest: map[complaintKind]complaint{}},
	}
}

// Secure is called before any other method. Every dial then authenticates as a peer, unless peers is nil: a node
// dials only other nodes and name servers. Each listener follows the [Port] for the address that Listen is given.
func (n *Network) Secure(peers *Peers, portAt func(address string) Port) {
	n.peers, n.portAt = peers, portAt
}

// Dial implements [transport.Network].
func (n *Network) Dial(address string, done func(transport.Conn, error)) {
	go func() {
		s, err := n.connect(address, n.peers)
		n.loop.Post(func() {
			if err != nil {
				done(nil, err)
				return
			}
			done(newConn(n, s, func() {}), nil)
		})
	}()
}

func (n *Network) connect(address string, peers *Peers) (stream, error) {
	socket, err := net.DialTimeout("tcp", address, dialTimeout)
	if err != nil {
		return stream{}, err
	}
	if peers == nil {
		return stream{socket: socket.(*net.TCPConn)}, nil
	}
	s, err := peers.introduce(socket.(*net.TCPConn), dialTimeout)
	if errors.Is(err, errHungUp) && peers.AllowPlaintext {
		return n.connect(address, nil)
	}
	if err != nil {
		n.complain("cannot authenticate with a peer", address, err)
	}
	return s, err
}

// Listen implements [transport.Network]. Its error is the net package's.
func (n *Network) Listen(address string, accept func(transport.Conn)) (transport.Listener, error) {
	socket, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	l := &listener{network: n, socket: socket, accept: accept}
	l.greeter = greeter{Port: n.portAt(address), network: n, address: socket.Addr().String()}
	go n.acceptAll(socket, l.admit)
	return l, nil
}

type listener struct {
	network *Network
	socket  net.Listener
	accept  func(transport.Conn)
	greeter greeter
	// lastRefusalLog belongs to the accepting goroutine.
	lastRefusalLog time.Time
	// open counts the accepted sockets that still hold a file descriptor.
	open atomic.Int64
	// closed belongs to the loop.
	closed bool
}

func (l *listener) Close() {
	l.closed = true
	_ = l.socket.Close()
}

// acceptAll returns when the listening socket is closed.
func (n *Network) acceptAll(listening net.Listener, admit func(*net.TCPConn)) {
	pause := minAcceptPause
	for {
		socket, err := listening.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			n.logger.Warn("cannot accept a connection", "address", listening.Addr().String(), "error", err, "retry_in", pause)
			time.Sleep(pause)
			pause = min(2*pause, maxAcceptPause)
			continue
		}
		pause = minAcceptPause
		admit(socket.(*net.TCPConn))
	}
}

func (l *listener) hasRoom() bool {
	limits, own := l.network.limits, l.open.Load()
	return own < int64(limits.Connections) && (own < assuredConnections || l.network.open.Load() < int64(limits.AllConnections))
}

func (l *listener) count(change int64) {
	l.network.open.Add(change)
	l.open.Add(change)
}

func (l *listener) admit(socket *net.TCPConn) {
	if !l.hasRoom() && !l.greeter.makeRoom(0) {
		_ = socket.Close()
		if time.Since(l.lastRefusalLog) > refusalLogInterval {
			l.lastRefusalLog = time.Now()
			l.network.logger.Warn("refusing connections: the limit is reached", "address", l.greeter.address,
				"on_this_port", l.open.Load(), "on_all", l.network.open.Load())
		}
		return
	}
	l.count(1)
	l.greeter.greet(socket, l.deliver)
}

func (l *listener) deliver(s stream, ok bool) {
	if !ok {
		l.count(-1)
		return
	}
	c := newConn(l.network, s, func() { l.count(-1) })
	c.accepted = true
	l.network.loop.Post(func() {
		if l.closed {
			c.Close()
			return
		}
		l.accept(c)
	})
}
