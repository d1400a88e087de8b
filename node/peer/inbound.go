package peer

import (
	"slices"
	"time"

	"tercet/transport"
)

// maxStrangers bounds the connections that have not said who they are.
const maxStrangers = 64

// An inbound is a connection that another node opened.
type inbound struct {
	mesh *Mesh
	conn transport.Conn
	// hello is the latest that was accepted, or nil.
	hello *hello
	// member is set once both ends are known to be in the same cluster. Messages are dropped
	// until then.
	member   bool
	heardAt  time.Duration
	pingedAt time.Duration
}

// Accept takes a connection from the peer listener.
func (m *Mesh) Accept(conn transport.Conn) {
	if len(m.inbound) >= len(m.peers)*int(laneCount)+maxStrangers {
		// The oldest stranger gives way, so that idle connections cannot lock the peers out.
		m.inbound[slices.IndexFunc(m.inbound, func(in *inbound) bool { return in.hello == nil })].drop()
	}
	in := &inbound{mesh: m, conn: conn, heardAt: m.Loop.Uptime()}
	m.inbound = append(m.inbound, in)
	conn.Start(&decoder{message: m.Decode}, in, peerWindow)
}

func (in *inbound) tick(now time.Duration) {
	switch {
	case now-in.heardAt > silenceLimit:
		in.drop()
	case in.hello != nil && now-in.pingedAt > pingInterval:
		in.ping()
	}
}

func (in *inbound) ping() {
	in.conn.Send(pingFrame)
	in.pingedAt = in.mesh.Loop.Uptime()
}

// Receive implements [transport.Handler].
func (in *inbound) Receive(frame any, size int) {
	m := in.mesh
	in.conn.Release(size)
	in.heardAt = m.Loop.Uptime()
	switch frame := frame.(type) {
	case *hello:
		m.admit(in, frame)
	case []any:
		if in.member {
			for _, message := range frame {
				m.handler.Receive(in.hello.From.Node(), message)
			}
		}
	}
}

// Closed implements [transport.Handler].
func (in *inbound) Closed(cause error) {
	m := in.mesh
	if in.member && in.hello.Lane == Control {
		m.Logger.Info("lost the connection from a peer", "peer", in.hello.From.Node(), "cause", cause)
	} else {
		m.Logger.Debug("a peer connection closed", "from", in.conn.RemoteAddress(), "cause", cause)
	}
	in.drop()
	if in.member {
		m.handler.PeerClosed(in.hello.From.Node())
	}
}

func (in *inbound) drop() {
	m := in.mesh
	in.conn.Close()
	m.inbound = slices.DeleteFunc(m.inbound, func(other *inbound) bool { return other == in })
	if in.hello != nil {
		m.remote(in.hello.From.Node()).from[in.hello.Lane] = nil
	}
}
