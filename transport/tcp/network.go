// Package tcp is the [transport.Network] of a real process.
//
// Each started connection has a goroutine that reads, frames and decodes, and posts the messages
// to the loop. A second goroutine exists only while there is something to write.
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
	// ReadStall is how long a sender may be silent in the middle of a frame.
	ReadStall time.Duration
	// While others wait for the budget, a sender that holds some of it must deliver PaceBytes of
	// its frame in every PaceInterval.
	PaceBytes    int
	PaceInterval time.Duration
	// WriteStall is how long the other end may take none of the queued bytes.
	WriteStall time.Duration
	// Linger is how long a closed connection has to send what was queued.
	Linger time.Duration
}

// DefaultLimits are the limits that docs/configuration.md states.
func DefaultLimits() Limits {
	return Limits{
		Connections:    10_000,
		AllConnections: math.MaxInt,
		BudgetBytes:    128 << 20,
		ReadStall:      30 * time.Second,
		PaceBytes:      256 << 10,
		PaceInterval:   time.Second,
		WriteStall:     5 * time.Minute,
		Linger:         2 * time.Second,
	}
}

// A Network implements [transport.Network] on TCP.
type Network struct {
	loop   Loop
	limits Limits
	budget *budget
	logger *slog.Logger
	// open is the sum over its listeners.
	open atomic.Int64
}

var _ transport.Network = (*Network)(nil)

// New returns a network whose callbacks run on the loop.
func New(loop Loop, limits Limits, logger *slog.Logger) *Network {
	return &Network{loop: loop, limits: limits, budget: newBudget(limits.BudgetBytes), logger: logger}
}

// Dial implements [transport.Network].
func (n *Network) Dial(address string, done func(transport.Conn, error)) {
	go func() {
		socket, err := net.DialTimeout("tcp", address, dialTimeout)
		n.loop.Post(func() {
			if err != nil {
				done(nil, err)
				return
			}
			done(newConn(n, socket.(*net.TCPConn), func() {}), nil)
		})
	}()
}

// Listen implements [transport.Network]. Its error is the net package's.
func (n *Network) Listen(address string, accept func(transport.Conn)) (transport.Listener, error) {
	socket, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	l := &listener{network: n, socket: socket, accept: accept}
	go l.run()
	return l, nil
}

type listener struct {
	network *Network
	socket  net.Listener
	accept  func(transport.Conn)
	// open counts the accepted sockets that still hold a file descriptor.
	open atomic.Int64
	// closed belongs to the loop.
	closed bool
}

func (l *listener) Close() {
	l.closed = true
	_ = l.socket.Close()
}

func (l *listener) run() {
	logger := l.network.logger.With("address", l.socket.Addr().String())
	pause := minAcceptPause
	var lastRefusalLog time.Time
	for {
		socket, err := l.socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			logger.Warn("cannot accept a connection", "error", err, "retry_in", pause)
			time.Sleep(pause)
			pause = min(2*pause, maxAcceptPause)
			continue
		}
		pause = minAcceptPause
		if l.hasRoom() {
			l.admit(socket.(*net.TCPConn))
			continue
		}
		_ = socket.Close()
		if time.Since(lastRefusalLog) > refusalLogInterval {
			lastRefusalLog = time.Now()
			logger.Warn("refusing connections: the limit is reached", "on_this_port", l.open.Load(), "on_all", l.network.open.Load())
		}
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
	l.count(1)
	c := newConn(l.network, socket, func() { l.count(-1) })
	l.network.loop.Post(func() {
		if l.closed {
			c.Close()
			return
		}
		l.accept(c)
	})
}
