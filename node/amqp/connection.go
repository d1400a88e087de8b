package amqp

import (
	"fmt"
	"time"

	"tercet/node/amqp091"
	"tercet/node/auth"
	"tercet/node/controller"
	"tercet/node/egress"
	"tercet/transport"
)

const (
	handshakeTimeout = 10 * time.Second
	// closeTimeout is how long a close waits: for the client's answer, or for what the client did to take effect.
	closeTimeout = 5 * time.Second
	// abandonTimeout is how long the commands of a client that has left may keep what it held.
	abandonTimeout = 30 * time.Second
)

type stage uint8

const (
	awaitingGreeting stage = iota
	awaitingStartOK
	loggingIn
	awaitingTuneOK
	awaitingOpen
	running
	// closing follows the client's close, and refused the server's.
	closing
	refused
)

// A connection is one client's. It outlasts its socket until its channels have finished.
type connection struct {
	server *Server
	conn   transport.Conn
	outlet *egress.Outlet
	slot   int
	stage  stage
	// gone is set once the socket is closed.
	gone bool

	session *auth.Session
	// senders has only its own user, for its messages to share.
	senders senders
	// renewing is set while a new secret is being checked.
	renewing bool

	// user is the name that it gave, which is unproven unless the session has it too.
	user, vhost               string
	frameMax                  int
	channelMax                uint16
	heartbeat                 time.Duration
	hearsCancel, hearsBlocked bool
	// owner is set once it has asked for an exclusive queue.
	owner *controller.Owner
	introduction

	// channels is indexed by number. unfinished counts those that are open, or still winding down.
	channels   []*channel
	unfinished int
	// winding is set once it winds down, and is the deadline for that.
	winding transport.Timer

	connectionIntake
	quotas
	output
	stageSince, heardAt time.Duration
}

func (s *Server) open(conn transport.Conn) {
	now := s.Loop.Uptime()
	c := &connection{server: s, conn: conn, slot: len(s.connections), stageSince: now, heardAt: now}
	var err error
	if c.session, err = s.Broker.Gate().Open(auth.Client{Protocol: protocol, Conn: conn, Close: c.expel, Recheck: c.recheck}); err != nil {
		conn.Close() // the audit log says why
		return
	}
	d, window := newDecoder(), transport.Window{Frames: windowFrames, Bytes: windowBytes}
	if c.session.NeedsLogin() {
		d.frameMax, window = auth.MaxFrameBeforeLogin, transport.Window{Frames: strangerFrames, Bytes: auth.MaxFrameBeforeLogin}
	}
	s.connections, c.outlet = append(s.connections, c), s.Replies.Open(conn, c.cutOff)
	conn.Start(d, c, window)
}

// Receive takes what the decoder has made of a frame.
func (c *connection) Receive(decoded any, size int) {
	if c.heard = true; len(c.unread) > 0 || c.awaitsTurn(decoded) {
		c.unread = append(c.unread, unread{decoded: decoded, size: size})
	} else {
		c.take(decoded, size)
	}
}

func (c *connection) take(decoded any, size int) {
	switch v := decoded.(type) {
	case partialBytes:
		c.setPartial(v)
	case *command:
		if c.setPartial(v.partial); v.message != nil {
			c.charge(auth.In, len(v.message.stored))
		}
		c.dispatch(v)
	case greeting:
		c.greet(bool(v))
	case *amqp091.Error:
		c.fail(v)
		c.drop() // the decoder could not follow an answer
	}
	if !c.gone {
		c.releaseFrame(size)
	}
}

// Closed hears that the client has gone.
func (c *connection) Closed(cause error) {
	c.server.Logger.Debug("an AMQP client disconnected", "client", c.conn.RemoteAddress(), "cause", cause)
	c.readOn(true)
	c.drop()
}

func (c *connection) dispatch(cmd *command) {
	id := cmd.method.ID()
	var err *amqp091.Error
	switch {
	case c.stage >= closing:
		c.hearWhileClosing(cmd.method)
	case id.OfConnection() && cmd.channel != 0:
		err = amqp091.CommandInvalid.Errorf("a method of the connection came on channel %d", cmd.channel)
	case id.OfConnection():
		err = c.negotiate(cmd.method)
	case c.stage != running:
		err = amqp091.CommandInvalid.Errorf("the connection is not open yet")
	case cmd.channel == 0 || cmd.channel > c.channelMax:
		err = amqp091.ChannelError.Errorf("channel %d is outside 1 to %d", cmd.channel, c.channelMax)
	default:
		err = c.dispatchToChannel(cmd)
	}
	if err != nil {
		err.Method = id
		c.fail(err)
	}
}

func (c *connection) dispatchToChannel(cmd *command) *amqp091.Error {
	for len(c.channels) <= int(cmd.channel) {
		c.channels = append(c.channels, nil)
	}
	ch := c.channels[cmd.channel]
	switch cmd.method.(type) {
	case *amqp091.ChannelOpen:
		if ch != nil && !ch.crossed {
			return amqp091.ChannelError.Errorf("second 'channel.open' seen")
		}
		c.channels[cmd.channel] = newChannel(c, cmd.channel)
		c.unfinished++
		c.send(cmd.channel, &amqp091.ChannelOpenOK{})
		return nil
	case *amqp091.ChannelCloseOK:
		if ch == nil || !ch.refused {
			return nil // a late one, after two closes crossed
		}
	}
	if ch == nil {
		return amqp091.ChannelError.Errorf("expected 'channel.open'")
	}
	ch.receive(cmd)
	return nil
}

func (c *connection) hearWhileClosing(method amqp091.Method) {
	switch method.(type) {
	case *amqp091.ConnectionClose:
		c.write(0, &amqp091.ConnectionCloseOK{})
		c.drop()
	case *amqp091.ConnectionCloseOK:
		c.drop()
	}
}

func (c *connection) enter(next stage) { c.stage, c.stageSince = next, c.server.Loop.Uptime() }

func (c *connection) tick(now time.Duration, pressure string) {
	if c.heard || len(c.withheld)+len(c.unread) > 0 {
		c.heard, c.heardAt = false, now
	}
	switch age := now - c.stageSince; {
	case c.gone:
	case c.stage < running && age > handshakeTimeout:
		c.cutOff(fmt.Errorf("its handshake took more than %v", handshakeTimeout))
	case c.stage == refused && age > closeTimeout:
		c.drop()
	case c.stage == closing && age > closeTimeout:
		c.fail(amqp091.InternalError.Errorf("the last publishes or acknowledgements have not taken effect yet"))
	case c.stage == running && c.heartbeat > 0 && now-c.heardAt > 2*c.heartbeat+c.heartbeat/2:
		c.cutOff(fmt.Errorf("it has missed two heartbeats of %v", c.heartbeat))
	case c.stage == running:
		c.notePressure(pressure)
		c.eachChannel(func(ch *channel) { ch.checkDeadlines(now) })
	}
	c.tickOutput(now)
}

func (c *connection) eachChannel(visit func(*channel)) {
	for _, ch := range c.channels {
		if ch != nil {
			visit(ch)
		}
	}
}

// refuse tells the client why the connection is over.
func (c *connection) refuse(err *amqp091.Error) {
	if c.stage != refused && c.stage != awaitingGreeting {
		c.write(0, &amqp091.ConnectionClose{Reason: err.Reason()})
	}
	c.enter(refused)
}

func (c *connection) fail(err *amqp091.Error) {
	if c.stage != refused && !c.gone {
		c.server.warn("closing an AMQP connection", "client", c.conn.RemoteAddress(), "cause", err.Error())
		c.refuse(err)
		c.windDown()
	}
}

// cutOff closes the socket of a client that would not hear why.
func (c *connection) cutOff(cause error) {
	if !c.gone {
		c.server.warn("closing an AMQP connection", "client", c.conn.RemoteAddress(), "cause", cause)
		c.drop()
	}
}

func (c *connection) drop() {
	if c.gone {
		return
	}
	s := c.server
	c.flush()
	c.gone, c.unread = true, nil
	c.session.Close()
	c.stopPause(auth.In)
	c.stopPause(auth.Out)
	c.outlet.Close()
	c.setPartial(0)
	s.resumeLater()
	last := len(s.connections) - 1
	s.connections[c.slot], s.connections[last].slot = s.connections[last], c.slot
	s.connections[last], s.connections = nil, s.connections[:last]
	// This can be reached from within a delivery.
	s.Loop.Later(c.windDown)
}

// windDown lets the commands that have arrived run, since a client may close right after a publish. Then it gives
// back all that the connection has.
func (c *connection) windDown() {
	if c.winding != nil || c.server.closed {
		return
	}
	c.winding, c.backedUp = c.server.Loop.After(abandonTimeout, c.abandon), false
	if len(c.unread) > 0 {
		c.server.Loop.Later(func() { c.readOn(true) })
	}
	c.unfinished++
	c.eachChannel(func(ch *channel) { ch.receive(&command{method: &amqp091.ChannelClose{}}) })
	c.channelFinished()
}

// abandon stops waiting. A full disk holds a publish up for as long as it lasts, and freeing it may take consumers.
func (c *connection) abandon() {
	if c.server.closed {
		return
	}
	c.eachChannel(func(ch *channel) {
		if !ch.closed {
			ch.refused = true
			ch.windDown(ch.finish)
		}
	})
	if c.owner != nil {
		c.server.Broker.Release(*c.owner, func() {})
	}
}

func (c *connection) channelFinished() {
	if c.unfinished--; c.unfinished > 0 || c.winding == nil {
		return
	}
	c.winding.Stop()
	finish := func() {
		if c.stage == closing {
			c.write(0, &amqp091.ConnectionCloseOK{})
			c.drop()
		}
	}
	if c.owner != nil {
		c.server.Broker.Release(*c.owner, finish)
	} else {
		finish()
	}
}
