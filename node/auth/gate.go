package auth

import (
	"container/list"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"tercet/transport"
	"tercet/transport/failpoint"
)

// A Mode says what a node asks of its clients.
type Mode int

// The modes.
const (
	// Open accepts any login or none, and allows everything.
	Open Mode = iota
	// Optional checks and limits a login for a user that exists. Any other connection is anonymous, and may do
	// everything but manage users, rules and quotas.
	Optional
	// Required serves only users.
	Required
)

// Config is a node's settings. The zero value is open.
type Config struct {
	Mode Mode
	// Secret is the cluster's. From it, all nodes make up the same salt for a user that does not exist.
	Secret []byte
}

// The limits on connections that have yet to log in, where logins are [Required].
const (
	LoginTimeout = 10 * time.Second
	// MaxFrameBeforeLogin is for front ends to enforce. A frame may grow many times over as it is decoded.
	MaxFrameBeforeLogin = 4 << 10
	// MaxPending and MaxPendingPerAddress hold for each protocol, so that a flood of one port spares the others.
	MaxPending           = 2048
	MaxPendingPerAddress = 256
)

const (
	// MaxStaleness is the longest that any node honors a right after its revocation has been acknowledged.
	MaxStaleness    = 10 * time.Second
	refreshInterval = time.Second
)

// Options is what a [Gate] is made from.
type Options struct {
	Config
	Loop transport.Loop
	// Audit gets the audit log. If it is nil, Logger gets all of that but successful logins.
	Logger, Audit *slog.Logger
	// Table returns this node's replica, or nil while it has none.
	Table func() *Table
	// Refresh succeeds once the table has every change that was made before the call.
	Refresh func(done func(error))
}

// A Gate is one node's sessions.
type Gate struct {
	options Options
	loop    transport.Loop
	audit   auditLog

	table        *Table
	tableVersion uint64
	// generation rises when the table changes or is replaced, and swept is the last that the sessions were told of.
	generation, swept uint64
	// trustedUntil is MaxStaleness after the start of the last refresh that succeeded.
	trustedUntil, nextRefresh time.Duration

	// sessions has those of connections, unless the gate is open.
	sessions list.List
	lobbies  []*lobby
	// hashing counts the passwords that are being hashed, and turn is the lobby that the last came from.
	hashing, turn int
	accounts      map[string]*account
}

// A lobby is one protocol's connections that have yet to log in.
type lobby struct {
	protocol  string
	pending   int
	pendingAt map[netip.Addr]int
	hashes    []hashJob
}

func (g *Gate) lobbyOf(protocol string) *lobby {
	for _, l := range g.lobbies {
		if l.protocol == protocol {
			return l
		}
	}
	g.lobbies = append(g.lobbies, &lobby{protocol: protocol, pendingAt: map[netip.Addr]int{}})
	return g.lobbies[len(g.lobbies)-1]
}

// NewGate makes a gate that trusts no table yet.
func NewGate(options Options) *Gate {
	return &Gate{
		options: options, loop: options.Loop, table: NewTable(), generation: 1, swept: 1,
		audit: newAuditLog(options), accounts: map[string]*account{},
	}
}

// Mode is the node's.
func (g *Gate) Mode() Mode { return g.options.Mode }

// Table is this node's replica. It may lag, so catch up with the controller before listing it for a client.
func (g *Gate) Table() *Table {
	g.NoteChange()
	return g.table
}

// A Conn is the part of a [transport.Conn] that says who is there.
type Conn interface {
	RemoteAddress() string
	CertifiedName() string
}

// A Client is a connection, as its front end presents it. The callbacks may be nil. They are never called from within
// a method of a session, nor after [Session.Close].
type Client struct {
	// Protocol is "kafka", "amqp", "rocketmq" or "http".
	Protocol string
	Conn     Conn
	// Close must end the connection. The session is closed already. The reason may be shown to the client.
	Close func(reason error)
	// Recheck says that rights may have changed, so parked reads and running consumers must be checked again.
	Recheck func()
}

// Open starts a session, or fails with [ErrTooManyConnections].
func (g *Gate) Open(client Client) (*Session, error) {
	s := &Session{gate: g, client: client, address: client.Conn.RemoteAddress()}
	s.connection = s
	if g.Mode() == Open {
		return s, nil
	}
	host, _, _ := net.SplitHostPort(s.address) // one that has no IP address matches only rules for any host
	s.host = parseHost(host)
	if g.Mode() == Required {
		l := g.lobbyOf(client.Protocol)
		if l.pending >= MaxPending || l.pendingAt[s.host] >= MaxPendingPerAddress {
			err := fmt.Errorf("%w have yet to log in", ErrTooManyConnections)
			g.audit.refusal(s, "connection refused", "", "reason", err.Error())
			return nil, err
		}
		l.pending++
		l.pendingAt[s.host]++
		s.loginTimer = g.loop.After(LoginTimeout, func() { s.expel(fmt.Errorf("%w: no login within %v", ErrDenied, LoginTimeout)) })
	}
	s.element = g.sessions.PushBack(s)
	return s, nil
}

// OpenAsRoot is for a client that holds the cluster's secret, which the caller has checked. Root is under no limit, and
// may do everything, even on a node that is cut off.
func (g *Gate) OpenAsRoot(client Client) *Session {
	s := &Session{gate: g, client: client, address: client.Conn.RemoteAddress(), root: true}
	s.connection = s
	g.audit.login(s, byClusterSecret)
	return s
}

// stopWaiting takes a connection out of those that have yet to log in.
func (g *Gate) stopWaiting(s *Session) {
	if s.loginTimer == nil {
		return
	}
	s.loginTimer.Stop()
	s.loginTimer = nil
	l := g.lobbyOf(s.client.Protocol)
	l.pending--
	if l.pendingAt[s.host]--; l.pendingAt[s.host] == 0 {
		delete(l.pendingAt, s.host)
	}
}

// NoteChange must be called when the table may have changed.
func (g *Gate) NoteChange() {
	table := g.options.Table()
	if table == nil || table == g.table && table.version == g.tableVersion {
		return
	}
	g.table, g.tableVersion = table, table.version
	if g.generation++; g.sessions.Len() > 0 {
		g.loop.Later(g.sweep)
	}
}

// Tick must be called several times a second, once the node has a table.
func (g *Gate) Tick() {
	now := g.loop.Uptime()
	if g.audit.flush(); g.Mode() == Open || now < g.nextRefresh {
		return
	}
	g.nextRefresh = now + refreshInterval
	g.refresh(func(confirmed bool) {
		if !confirmed && !g.trusted() {
			g.sweep()
		}
	})
	g.forgetAccounts()
}

// Ready is nil unless the node has lost touch with the controller, and so can serve no client.
func (g *Gate) Ready() error {
	if g.Mode() == Required && g.trustedUntil > 0 && !g.trusted() {
		return errStale
	}
	return nil
}

func (g *Gate) trusted() bool {
	return g.loop.Uptime() < g.trustedUntil || failpoint.Bug("trust-stale-rights") && g.trustedUntil > 0
}

func (g *Gate) refresh(done func(confirmed bool)) {
	if g.options.Table() == nil {
		done(false)
		return
	}
	began := g.loop.Uptime()
	g.options.Refresh(func(err error) {
		if g.NoteChange(); err == nil {
			g.trustedUntil = max(g.trustedUntil, began+MaxStaleness)
		}
		done(err == nil && g.trusted())
	})
}

// sweep closes the connections whose logins no longer hold, and has the others check their rights.
func (g *Gate) sweep() {
	changed := g.swept != g.generation
	if !changed && g.trusted() {
		return
	}
	g.swept = g.generation
	sessions := make([]*Session, 0, g.sessions.Len())
	for e := g.sessions.Front(); e != nil; e = e.Next() {
		s, _ := e.Value.(*Session)
		sessions = append(sessions, s)
	}
	for _, s := range sessions {
		if s.closed || s.user == "" && len(s.signers) == 0 {
			continue
		}
		if err := s.lapsed(); err != nil {
			s.expel(err)
		} else if changed && s.client.Recheck != nil {
			s.client.Recheck()
		}
	}
}
