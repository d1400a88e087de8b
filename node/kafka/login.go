package kafka

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// admit starts a call on a connection that has so far sent only ApiVersions and SASL. A client that has a certificate
// and begins no SASL exchange is logged in by that.
func (c *connection) admit(next *call) {
	switch {
	case c.shouldTryCertificate(next):
		c.triedCertificate = true
		next.holdBack()
		c.session.LoginByCertificate(func(err error) {
			if err != nil {
				next.hangUp(fmt.Errorf("login by certificate: %w", err))
			} else if !c.closed {
				c.loggedIn()
				c.admit(next)
			}
		})
	case next.api.beforeLogin:
		next.api.handle(c.server, next)
	case c.session.NeedsLogin() || c.exchange != nil && !c.exchange.finished:
		next.hangUp(fmt.Errorf("it sent %s before it had logged in", next.api.key.Name()))
	case next.undecoded != nil:
		c.admitted = true
		next.holdBack()
		c.decodeLate(next)
	default:
		c.admitted = true
		c.handle(next)
	}
}

// shouldTryCertificate is true of ApiVersions if the login is likely to succeed, because the next request may be large.
func (c *connection) shouldTryCertificate(next *call) bool {
	name := c.conn.CertifiedName()
	if name == "" || c.triedCertificate || c.exchange != nil {
		return false
	}
	return !next.api.beforeLogin || next.api.key == kmsg.ApiVersions && c.server.broker.Gate().Table().User(name) != nil
}

// decodeLate starts a request that came before the login that it has caused.
func (c *connection) decodeLate(next *call) {
	var err error
	c.server.loop.Offload(func() { err = new(decoder).read(next, next.undecoded) }, func() {
		if err != nil {
			next.hangUp(err)
		} else if !c.closed {
			c.handle(next)
		}
	})
}

// loggedIn lifts the limits on strangers. While they hold, the window has room only for the call that is logging
// in, so the decoder is not running.
func (c *connection) loggedIn() {
	if c.guarded != nil {
		c.guarded.beforeLogin, c.guarded = false, nil
	}
	c.fitWindow()
}

// recheck hears that the user's rights or quota may have changed.
func (c *connection) recheck() {
	c.fitWindow()
	if c.running > 0 && !c.queue[0].answered && c.queue[0].recheck != nil {
		c.queue[0].recheck()
	}
}
