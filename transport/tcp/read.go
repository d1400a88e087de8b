package tcp

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime/debug"
	"strings"
	"time"
	"unsafe"

	"tercet/transport"
)

// readBufferBytes is what an idle connection keeps. It must not exceed smallFrameBytes.
const readBufferBytes = transport.MaxLentBytes

// maxQueuedBytes bounds a connection's small frames that the loop has yet to take. No budget covers them, so a loop
// that falls behind would otherwise find a whole window from each connection.
const maxQueuedBytes = 256 << 10

// ErrStalled is wrapped by the cause of a connection that was closed for being too slow.
var ErrStalled = errors.New("connection stalled")

// A reader is the state of a connection's reading goroutine.
type reader struct {
	*conn
	decoder transport.Decoder
	lends   bool
	// buffered passes a read that is larger than its buffer straight to the socket.
	buffered *bufio.Reader
	// hasDeadline saves touching the deadline for frames that arrive whole.
	hasDeadline bool
	ahead       readAhead
	// decoded waits until the reader is about to block, so that the frames of one read wake the loop once.
	decoded []decodedFrame
	// queuedBytes is guarded by the connection's lock.
	queuedBytes int
}

type decodedFrame struct {
	message any
	size    int
}

func newReader(c *conn, decoder transport.Decoder) *reader {
	r := &reader{conn: c, decoder: decoder}
	_, r.lends = decoder.(transport.Borrower)
	r.ahead = readAhead{source: c.netConn(), buffers: c.network.ahead, beforeRead: r.post}
	r.buffered = bufio.NewReaderSize(&r.ahead, readBufferBytes)
	return r
}

func (r *reader) post() {
	frames := r.decoded
	if len(frames) == 0 {
		return
	}
	r.decoded = make([]decodedFrame, 0, len(frames))
	r.network.loop.Post(func() {
		r.dequeue(frames)
		for _, frame := range frames {
			if !r.closed {
				r.handler.Receive(frame.message, frame.size)
			}
		}
	})
}

func (r *reader) dequeue(frames []decodedFrame) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.queuedBytes >= maxQueuedBytes {
		r.windowOpened.Signal()
	}
	for _, frame := range frames {
		if frame.size <= smallFrameBytes {
			r.queuedBytes -= frame.size
		}
	}
}

// run posts messages to the loop until the stream ends, and returns why.
func (r *reader) run() (cause error) {
	defer r.ahead.giveBack()
	defer r.post()
	defer func() {
		if failure := recover(); failure != nil {
			cause = fmt.Errorf("the decoder panicked: %v", failure)
			r.network.logger.Error("closing a connection", "remote", r.RemoteAddress(),
				"error", cause, "stack", string(debug.Stack()))
		}
	}()
	for r.awaitWindow() {
		size, err := r.nextSize()
		if err != nil {
			return err
		}
		frame, err := r.readFrame(size)
		if err != nil {
			return err
		}
		message, err := r.decoder.Decode(frame)
		if err != nil {
			return fmt.Errorf("bad frame: %w", err)
		}
		r.decoded = append(r.decoded, decodedFrame{message, size})
	}
	return net.ErrClosed
}

// awaitWindow waits until another frame may be read, and returns false if the connection closes.
func (r *reader) awaitWindow() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.ctx.Err() == nil {
		if r.heldFrames == 0 || r.heldFrames < r.window.Frames && r.heldBytes < r.window.Bytes && r.queuedBytes < maxQueuedBytes {
			return true
		}
		r.post()
		r.windowOpened.Wait()
	}
	return false
}

// nextSize waits, without a time limit, for a frame to begin.
func (r *reader) nextSize() (int, error) {
	if r.hasDeadline {
		if err := r.setDeadline(time.Time{}); err != nil {
			return 0, err
		}
	}
	if _, err := r.buffered.Peek(1); err != nil {
		return 0, err
	}
	prefix, err := r.peek(r.decoder.PrefixSize())
	if err != nil {
		return 0, err
	}
	size, err := r.decoder.FrameSize(prefix)
	if err != nil {
		return 0, fmt.Errorf("bad frame: %w", err)
	}
	if size < max(len(prefix), 1) {
		return 0, fmt.Errorf("bad frame: its size, %d, is less than its prefix", size)
	}
	return size, nil
}

// readFrame counts the frame as held. It is in a buffer of its own, unless it is lent until the next read.
func (r *reader) readFrame(size int) ([]byte, error) {
	// A size alone earns neither memory nor a place in the budget's queue.
	start, err := r.peek(min(size, readBufferBytes))
	if err != nil {
		return nil, err
	}
	if r.lends && len(start) == size {
		_, _ = r.buffered.Discard(size) // they are buffered
		return start[:size:size], r.hold(size)
	}
	budget, charged := r.network.budget, r.isCharged(size)
	if charged {
		r.post() // those may hold the memory that this one waits for
		if err := budget.reserve(r.ctx, size); err != nil {
			return nil, err
		}
		defer budget.arrived(size)
	}
	frame := unzeroed(size)
	if err = r.fill(frame); err == nil {
		err = r.hold(size)
	}
	if err == nil {
		return frame, nil
	}
	if charged {
		budget.all.give(size)
	}
	return nil, err
}

// unzeroed is make for a frame, which is filled or else dropped. Zeroing would be one more pass over all that clients
// send, and a string's builder is the one public way to get memory without it.
func unzeroed(size int) []byte {
	var b strings.Builder
	b.Grow(size)
	b.WriteByte(0) // an empty string has no address
	return unsafe.Slice(unsafe.StringData(b.String()), size)
}

// hold puts a frame in the window. From then on Release or Close returns its charge.
func (r *reader) hold(size int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return net.ErrClosed
	}
	r.heldFrames++
	r.heldBytes += size
	if size <= smallFrameBytes {
		r.queuedBytes += size
	}
	if r.isCharged(size) {
		r.heldCharge += r.network.budget.all.charge(size)
	}
	return nil
}

// peek returns the first bytes of a frame that has begun.
func (r *reader) peek(count int) ([]byte, error) {
	if r.buffered.Buffered() < count {
		err := r.watch(0, func() (int, error) {
			before := r.buffered.Buffered()
			_, err := r.buffered.Peek(count)
			return r.buffered.Buffered() - before, err
		})
		if err != nil {
			return nil, err
		}
	}
	return r.buffered.Peek(count)
}

func (r *reader) fill(frame []byte) error {
	rest := frame
	step := func() (int, error) {
		got, err := io.ReadFull(r.buffered, rest)
		rest = rest[got:]
		return got, err
	}
	if r.buffered.Buffered() >= len(frame) {
		_, err := step()
		return err
	}
	return r.watch(len(frame), step)
}

// watch repeats a read of part of a frame, one PaceInterval at a time, until it succeeds or the
// sender proves too slow. Size is that of the frame's buffer, or 0 before it is made. Silence is
// counted in intervals and not in time, so that a pause of this process is not blamed on the sender.
func (r *reader) watch(size int, read func() (int, error)) error {
	limits := &r.network.limits
	var silence time.Duration
	for {
		if err := r.setDeadline(time.Now().Add(limits.PaceInterval)); err != nil {
			return err
		}
		got, err := read()
		if errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		if r.isCharged(size) && got < limits.PaceBytes && r.network.budget.wanted(size) {
			return fmt.Errorf("%w: %d bytes of a %d-byte frame came in %v, while others waited for memory",
				ErrStalled, got, size, limits.PaceInterval)
		}
		if got > 0 {
			silence = 0
		} else if silence += limits.PaceInterval; silence >= limits.ReadStall {
			return fmt.Errorf("%w: nothing came for %v in the middle of a frame", ErrStalled, silence)
		}
	}
}

// setDeadline never undoes the deadline with which Close interrupts the reader.
func (r *reader) setDeadline(deadline time.Time) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return net.ErrClosed
	}
	r.hasDeadline = !deadline.IsZero()
	return r.socket.SetReadDeadline(deadline)
}
