package kafka

import (
	"fmt"

	"tercet/node/auth"
	"tercet/transport"
)

// greet logs a client in by its certificate, if that names a user, before anything is read. Any other client may
// use SASL.
func (c *connection) greet(gate *auth.Gate) {
	name := c.conn.CertifiedName()
	logIn := func(error) {
		if gate.Table().User(name) == nil {
			c.startReading()
			return
		}
		c.session.LoginByCertificate(func(err error) {
			if err != nil {
				c.close() // The gate has logged why.
			}
			c.startReading()
		})
	}
	switch {
	case name == "" || gate.Mode() == auth.Open:
		c.startReading()
	case gate.Table().User(name) == nil:
		c.server.broker.Refresh(logIn) // The user may be new.
	default:
		logIn(nil)
	}
}

// startReading takes a stranger's frames one at a time, so that none is read past a login that has yet to succeed.
func (c *connection) startReading() {
	if c.closed {
		return
	}
	d := &decoder{apis: c.server.apis}
	window := transport.Window{Frames: windowFrames, Bytes: c.withinQuota(auth.In, windowBytes), Budgeted: true}
	if c.session.NeedsLogin() {
		c.guarded, d.beforeLogin, window.Frames = d, true, 1
	}
	c.conn.Start(d, c, window)
}

// loggedIn lifts the limits on strangers. While they hold, the call that is logging in fills the window, so the
// decoder is not running.
func (c *connection) loggedIn() {
	if c.guarded != nil {
		c.guarded.beforeLogin, c.guarded = false, nil
	}
	c.fitWindow()
}

// admit is why a call must not be served: its login is unfinished or revoked, or this node cannot tell.
func (c *connection) admit(next *call) error {
	if next.api.beforeLogin {
		return nil
	}
	if c.exchange != nil && !c.exchange.finished {
		return fmt.Errorf("it sent %s in the middle of a login", next.api.key.Name())
	}
	c.admitted = true
	return c.session.Err()
}

// recheck hears that the user's rights or quota may have changed.
func (c *connection) recheck() {
	c.fitWindow()
	if c.running > 0 && !c.queue[0].answered && c.queue[0].recheck != nil {
		c.queue[0].recheck()
	}
}
