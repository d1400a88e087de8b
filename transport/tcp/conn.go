package tcp

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"tercet/transport"
)

// lingerDiscardBytes is the most input that a closed connection reads and drops.
const lingerDiscardBytes = 1 << 20

// A conn is shared by the loop (this file), a reader (read.go) and a writer (write.go).
type conn struct {
	network *Network
	stream
	// onGone is called once the socket is closed.
	onGone func()
	// accepted is false for a link to another node, whose queue shares its bytes with the log and the other links.
	accepted bool
	// window is set before the reader starts.
	window transport.Window
	// ctx ends when the loop closes the connection. It is canceled under mu.
	ctx    context.Context
	cancel context.CancelFunc
	// workers counts the reader and the writer. Only the loop starts them.
	workers sync.WaitGroup

	// These belong to the loop.
	handler transport.Handler
	closed  bool
	// untold is why the stream ended, until the handler has heard it.
	untold error
	// staged is what this turn has sent. A flush is due exactly while it is not empty.
	staged  [][]byte
	onDrain func()
	// raw is the socket, for writes that must not wait.
	raw syscall.RawConn

	// unsent counts the bytes that are staged, queued or being written.
	unsent      atomic.Int64
	wantsDrain  atomic.Bool
	flushStaged func()

	mu sync.Mutex
	// heldFrames and heldBytes are decoded and not released; heldCharge is their part of the budget.
	heldFrames, heldBytes int
	heldCharge            int64
	windowOpened          sync.Cond
	// inHand is what the writer has taken from queued. Each part is dropped as it is written.
	queued, inHand [][]byte
	writing        bool
	copying        atomic.Bool
}

func newConn(network *Network, s stream, onGone func()) *conn {
	c := &conn{network: network, stream: s, onGone: onGone}
	if s.secure != nil {
		s.secure.NetConn().(*wire).owner = c
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.windowOpened.L = &c.mu
	c.flushStaged = c.flush
	c.raw, _ = s.socket.SyscallConn() // only a nil socket fails
	return c
}

func (c *conn) RemoteAddress() string { return c.socket.RemoteAddr().String() }

func (c *conn) CertifiedName() string { return c.certifiedName }

func (c *conn) Start(decoder transport.Decoder, handler transport.Handler, window transport.Window) {
	c.handler, c.window = handler, window
	if c.closed {
		c.network.loop.Later(c.tellClosed)
		return
	}
	c.workers.Go(func() {
		cause := newReader(c, decoder).run()
		c.network.loop.Post(func() { c.fail(cause) })
	})
}

// isCharged reports whether a frame of the size counts against the budget.
func (c *conn) isCharged(size int) bool { return c.window.Budgeted && size > smallFrameBytes }

func (c *conn) Release(size int) {
	if c.closed {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heldFrames--
	c.heldBytes -= size
	if c.isCharged(size) {
		c.heldCharge -= c.network.budget.all.charge(size)
		c.network.budget.all.give(size)
	}
	c.windowOpened.Signal()
}

func (c *conn) Close() {
	c.untold = nil
	if c.closed {
		return
	}
	c.closed = true
	c.onDrain = nil
	c.flush()

	c.mu.Lock()
	c.cancel()
	c.network.budget.all.free.Release(c.heldCharge)
	c.windowOpened.Signal()
	_ = c.socket.SetReadDeadline(time.Unix(0, 1)) // Interrupts the reader.
	c.mu.Unlock()

	go c.linger()
}

// fail closes a connection whose reader or writer cannot go on.
func (c *conn) fail(cause error) {
	if c.closed {
		return
	}
	c.Close()
	c.untold = cause
	c.tellClosed()
}

func (c *conn) tellClosed() {
	if cause := c.untold; cause != nil && c.handler != nil {
		c.untold = nil
		c.handler.Closed(cause)
	}
}

// linger lets the writer finish and then closes the socket. It reads to the end first, because
// closing with unread input resets the stream, which can destroy the last bytes sent.
func (c *conn) linger() {
	timeout := time.AfterFunc(c.network.limits.Linger, func() { _ = c.socket.Close() })
	c.workers.Wait()
	if c.secure != nil {
		_ = c.secure.CloseWrite()
	}
	_ = c.socket.CloseWrite()
	_ = c.socket.SetReadDeadline(time.Time{})
	_, _ = io.CopyN(io.Discard, c.socket, lingerDiscardBytes)
	timeout.Stop()
	_ = c.socket.Close()
	c.onGone()
}
