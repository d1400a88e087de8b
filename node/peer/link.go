package peer

import (
	"time"

	"tercet/transport"
)

const (
	// Both ends of a connection ping, so that each notices when the other has gone without a word.
	pingInterval = 2 * time.Second
	silenceLimit = 7 * time.Second

	minRedialDelay = 50 * time.Millisecond
	maxRedialDelay = time.Second

	maxUnsentBytes = 64 << 20
)

var peerWindow = transport.Window{Frames: 256, Bytes: 8 << 20}

// A link is the connection that this node opens to one peer on one lane. Messages go out on it,
// and only pings come back, or a rebuff.
type link struct {
	mesh *Mesh
	// to is nil for the link to the seeds.
	to   *remote
	lane Lane

	conn    transport.Conn // nil while down
	frame   Frame
	sentAt  time.Duration
	heardAt time.Duration

	// attempt chooses among the peer's addresses. It moves on unless the connection was answered.
	attempt  int
	answered bool

	dialing, closed bool
	redialAt        time.Duration
	redialDelay     time.Duration
}

func (l *link) tick(now time.Duration) {
	switch {
	case l.conn == nil:
		if now >= l.redialAt {
			l.dial()
		}
	case now-l.heardAt > silenceLimit:
		l.drop()
	case now-l.sentAt > pingInterval:
		l.send(pingFrame)
	}
}

func (l *link) node() int32 {
	if l.to == nil {
		return 0
	}
	return l.to.node
}

func (l *link) dial() {
	if l.dialing || l.conn != nil || l.closed {
		return
	}
	m, addresses := l.mesh, l.mesh.Seeds
	if l.to != nil {
		addresses = m.addresses(l.to)
	}
	if len(addresses) == 0 {
		return
	}
	l.dialing = true
	attempt := l.attempt
	m.Network.Dial(addresses[attempt%len(addresses)], func(conn transport.Conn, err error) {
		l.dialing = false
		switch {
		case err != nil && l.attempt != attempt:
			l.dial() // it has said where it is meanwhile
		case err != nil:
			l.drop()
		case l.closed:
			conn.Close()
		default:
			l.conn, l.heardAt = conn, m.Loop.Uptime()
			conn.Start(&decoder{message: m.Decode}, l, peerWindow)
			l.greet()
			if m.handler != nil && l.to != nil {
				m.handler.PeerConnected(l.node())
			}
		}
	})
}

func (l *link) greet() {
	m := l.mesh
	h := hello{
		Protocol: m.protocol(), From: m.Self, To: l.node(), Lane: l.lane, Level: m.Level, Joining: m.NeverFounds,
		Founders: m.founders, Genesis: m.genesis, Rebuilding: m.Rebuilding, Profile: m.Profile,
	}
	l.send(h.encode())
}

func (l *link) flush() {
	if l.frame.Len() > 0 {
		l.send(l.frame.take()...)
	}
}

func (l *link) send(parts ...[]byte) {
	if l.conn != nil {
		l.conn.Send(parts...)
		l.sentAt = l.mesh.Loop.Uptime()
	}
}

// drop closes the connection, if there is one, and plans the next dial.
func (l *link) drop() {
	if l.conn != nil {
		l.conn.Close()
	}
	if !l.answered {
		l.attempt++
	}
	l.conn, l.frame, l.answered = nil, Frame{}, false
	l.redialDelay = min(max(2*l.redialDelay, minRedialDelay), maxRedialDelay)
	l.redialAt = l.mesh.Loop.Uptime() + l.redialDelay
}

func (l *link) close() {
	l.closed = true
	l.drop()
}

// Receive implements [transport.Handler].
func (l *link) Receive(frame any, size int) {
	m := l.mesh
	l.conn.Release(size)
	if cause, refused := frame.(rebuff); refused {
		if m.isNews(string(cause)) {
			m.Logger.Error("a peer refuses this node", "cause", string(cause))
		}
		if m.rebuff = string(cause); l.to == nil {
			m.seedRebuff = m.rebuff
		}
		return
	}
	l.heardAt, l.redialDelay, l.answered, m.rebuff = m.Loop.Uptime(), 0, true, ""
}

// Closed implements [transport.Handler].
func (l *link) Closed(error) { l.drop() }
