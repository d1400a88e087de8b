package world

import (
	"fmt"
	"io"
	"slices"
	"syscall"
	"time"

	"github.com/cespare/xxhash/v2"

	"tercet/transport"
)

// linger is how long a closed connection keeps trying to send what is queued.
const linger = time.Second

// A conn is one end of a connection.
type conn struct {
	process *Process
	remote  string
	in, out *stream

	closed bool // its owner hears no more
	gone   bool // closed, and no longer sending either

	decoder transport.Decoder
	handler transport.Handler
	window  transport.Window
	frames  int // unreleased
	bytes   int
	stalled bool // the window stopped the reading

	prefix  []byte
	frame   []byte // nil until the prefix is whole
	filled  int    // of the prefix, and then of the frame
	onDrain func()
}

func (p *Process) newConn(remote string) *conn {
	c := &conn{process: p, remote: remote}
	p.conns = append(p.conns, c)
	return c
}

func (c *conn) RemoteAddress() string { return c.remote }

func (*conn) CertifiedName() string { return "" }

func (c *conn) Start(decoder transport.Decoder, handler transport.Handler, window transport.Window) {
	c.decoder, c.handler, c.window = decoder, handler, window
	if c.in.arrived > 0 || c.in.ended {
		c.process.post(c)
	}
}

func (c *conn) Release(size int) {
	if c.closed {
		return
	}
	c.frames--
	c.bytes -= size
	if c.frames < 0 || c.bytes < 0 {
		panic("more was released than the connection had received")
	}
	c.resume()
}

func (c *conn) Widen(frames, bytes int) {
	c.window.Frames, c.window.Bytes = frames, bytes
	c.resume()
}

func (c *conn) resume() {
	if c.stalled && !c.windowFull() {
		c.stalled = false
		c.process.post(c)
	}
}

func (c *conn) windowFull() bool {
	return c.frames > 0 && (c.frames >= c.window.Frames || c.bytes >= c.window.Bytes)
}

func (c *conn) Send(parts ...[]byte) {
	c.process.mustBeOnLoop()
	if c.closed {
		return
	}
	for _, part := range parts {
		if len(part) > 0 {
			c.out.chunks = append(c.out.chunks, part)
			c.out.sent += len(part)
		}
	}
	c.flushAfterTurn()
}

func (c *conn) flushAfterTurn() {
	if !c.out.awaitsFlush {
		c.out.awaitsFlush = true
		c.process.unflushed = append(c.process.unflushed, c.out)
		c.process.wakeUnlessRunning()
	}
}

func (c *conn) Unsent() int { return c.out.sent - c.out.taken }

func (c *conn) OnDrain(fn func()) {
	if !c.closed {
		c.onDrain = fn
		c.flushAfterTurn()
	}
}

// drained hears that the operating system has taken everything.
func (c *conn) drained() {
	switch {
	case c.closed:
		c.forget()
		c.out.finish(io.EOF)
		c.in.resetIfUnwanted()
	case c.onDrain != nil:
		c.process.post(call(func() {
			if fn := c.onDrain; fn != nil && !c.closed && c.Unsent() == 0 {
				c.onDrain = nil
				fn()
			}
		}))
	}
}

func (c *conn) Close() {
	c.process.mustBeOnLoop()
	if !c.closed {
		c.closed = true
		c.flushAfterTurn()
		c.process.world.After(linger, c.abandon)
	}
}

func (c *conn) forget() {
	c.closed, c.gone = true, true
	at := slices.Index(c.process.conns, c)
	c.process.conns = slices.Delete(c.process.conns, at, at+1)
}

// abandon drops this end without sending what is queued.
func (c *conn) abandon() {
	if c.gone {
		return
	}
	c.forget()
	switch host := c.out.link.from; {
	case host.off:
		c.out.loseInFlight()
		host.orphans = append(host.orphans, c)
	case host.world.chance(0.5):
		c.out.abort()
	default:
		c.out.finish(syscall.ECONNRESET)
	}
}

// fail ends the connection and tells its handler why.
func (c *conn) fail(cause error) {
	if c.closed {
		return
	}
	c.abandon()
	if c.handler != nil {
		c.handler.Closed(cause)
	}
}

// run reads what has arrived, in the process's turn.
func (c *conn) run() {
	if c.handler == nil {
		return
	}
	for !c.closed && !c.windowFull() && c.in.read < c.in.arrived {
		if err := c.readFrame(); err != nil {
			c.fail(fmt.Errorf("decode a frame from %s: %w", c.remote, err))
		}
	}
	if c.closed {
		return
	}
	if c.in.taken < c.in.sent && !c.in.awaitsFlush {
		c.in.transmit()
	}
	c.stalled = c.windowFull() && (c.in.read < c.in.arrived || c.in.ended)
	switch {
	case c.in.wasReset():
		c.fail(c.in.ending)
	case !c.in.ended || c.stalled:
	case c.filled > 0:
		c.fail(io.ErrUnexpectedEOF)
	default:
		c.fail(io.EOF)
	}
}

// readFrame reads towards the end of one frame, and hands it over if it gets there.
func (c *conn) readFrame() error {
	if c.frame == nil {
		if c.filled == 0 {
			size := c.decoder.PrefixSize()
			c.prefix = slices.Grow(c.prefix[:0], size)[:size]
		}
		if c.filled += c.in.readInto(c.prefix[c.filled:]); c.filled < len(c.prefix) {
			return nil
		}
		size, err := c.decoder.FrameSize(c.prefix)
		if err != nil {
			return err
		}
		if size < len(c.prefix) {
			return fmt.Errorf("a frame of %d bytes is shorter than its prefix", size)
		}
		c.frame = make([]byte, size)
		copy(c.frame, c.prefix)
	}
	if c.filled += c.in.readInto(c.frame[c.filled:]); c.filled < len(c.frame) {
		return nil
	}
	frame := c.frame
	c.frame, c.filled = nil, 0
	c.process.world.mix(xxhash.Sum64(frame))
	message, err := c.decoder.Decode(frame)
	if err != nil {
		return err
	}
	if _, lent := c.decoder.(transport.Borrower); lent && len(frame) <= transport.MaxLentBytes {
		clear(frame)
	}
	c.frames++
	c.bytes += len(frame)
	c.handler.Receive(message, len(frame))
	return nil
}
