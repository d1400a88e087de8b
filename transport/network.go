package transport

// A Network makes reliable, ordered byte streams between "host:port" addresses.
//
// Every method here and on [Conn] must be called on the loop, and every callback except a
// [Decoder]'s runs there. No method calls back before it returns.
type Network interface {
	// Listen passes each new connection to accept, which must Start or Close it.
	Listen(address string, accept func(Conn)) (Listener, error)
	// Dial calls done exactly once, within a few seconds.
	Dial(address string, done func(Conn, error))
}

// A Listener accepts connections until it is closed. Closing it leaves them open.
type Listener interface {
	Close()
}

// A Conn is one stream. It reads nothing until Start.
type Conn interface {
	// Start begins to cut the stream into frames and pass them to the handler.
	Start(decoder Decoder, handler Handler, window Window)
	// Release returns one received frame, of the size that the handler was given, to the window.
	// Closing a connection releases all of its frames; later calls do nothing.
	Release(size int)
	// Widen sets the window's limits. A connection that starts with a window of one frame is read no further than it
	// is answered, and its handler may change the decoder while it holds that frame. So limits can last until a login.
	Widen(frames, bytes int)
	// Send queues bytes without blocking or copying: the caller must never change them. It does
	// nothing on a closed connection. The caller bounds the queue, with Unsent and OnDrain.
	Send(parts ...[]byte)
	// Unsent is the number of queued bytes that the operating system has not yet taken.
	Unsent() int
	// OnDrain calls fn once, when Unsent is zero, unless the connection closes first. It replaces
	// an earlier fn that is still waiting.
	OnDrain(fn func())
	// Close sends what is queued, if the other end takes it promptly, and ends the stream. The
	// handler hears nothing more. Closing twice does nothing.
	Close()
	// RemoteAddress is the other end's "host:port".
	RemoteAddress() string
	// CertifiedName is the common name of the other end's verified certificate, or empty. It is known before Start.
	CertifiedName() string
}

// A Decoder turns one connection's bytes into messages. It runs off the loop, one call at a
// time, and must share no mutable state with it. An error closes the connection.
type Decoder interface {
	// PrefixSize is how many bytes FrameSize needs to see of the next frame.
	PrefixSize() int
	// FrameSize returns the size of the whole frame, prefix included. It refuses an oversized
	// frame here, before any memory is spent on it.
	FrameSize(prefix []byte) (int, error)
	// Decode is given the whole frame, and may keep it.
	Decode(frame []byte) (any, error)
}

// MaxLentBytes is the largest frame that a [Borrower] may be lent.
const MaxLentBytes = 8 << 10

// A Borrower is a Decoder that keeps no byte of a frame of up to [MaxLentBytes], so that such a frame needs no buffer
// of its own.
type Borrower interface {
	Decoder
	KeepsNoFrame()
}

// A Handler receives one connection's messages, in order.
type Handler interface {
	// Receive is given a decoded frame, which occupies the window until [Conn.Release].
	Receive(message any, size int)
	// Closed reports, once and last, that the stream has ended other than by [Conn.Close]. The
	// cause is io.EOF when the other end closed between frames, or wraps the decoder's error.
	Closed(cause error)
}

// A Window is a connection's back-pressure. Reading stops while the unreleased frames reach
// either limit, so one frame of any permitted size always gets through.
type Window struct {
	Frames int
	Bytes  int
	// Budgeted also charges large frames to the node's memory budget for requests. Peers are
	// exempt, so that clients cannot starve replication.
	Budgeted bool
}
