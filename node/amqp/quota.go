package amqp

import (
	"time"

	"tercet/node/auth"
	"tercet/transport"
)

// A connection that takes its user over a quota waits until the debt of that moment is paid, and then has a turn
// whatever the others owe. So a user's connections share the rate.

// quotas is a connection's part in that.
type quotas struct {
	pauses [2]pause
	// unread has a publish that waits for its turn, and all that came after it. None of it has been released.
	unread []unread
}

// A pause is on while it has a timer.
type pause struct {
	timer transport.Timer
	until time.Duration
	// cut is set if the debt needs longer.
	cut bool
}

type unread struct {
	decoded any
	size    int
}

// paused is false for a connection that is ending, since what it has sent must still take effect.
func (c *connection) paused(d auth.Direction) bool {
	return c.pauses[d].timer != nil && c.winding == nil
}

func (c *connection) charge(d auth.Direction, bytes int) {
	if wait := c.session.Charge(d, bytes); wait > 0 && !c.gone {
		p := &c.pauses[d]
		if p.until, p.cut = c.server.Loop.Uptime()+wait, wait >= auth.MaxThrottle; p.timer == nil {
			c.sleep(d, wait)
		}
	}
}

func (c *connection) sleep(d auth.Direction, wait time.Duration) {
	p := &c.pauses[d]
	p.timer = c.server.Loop.After(wait, func() {
		switch p.timer = nil; {
		case p.until > c.server.Loop.Uptime():
			c.sleep(d, p.until-c.server.Loop.Uptime())
		case p.cut:
			c.charge(d, 0)
		}
		c.goOn(d)
	})
}

func (c *connection) goOn(d auth.Direction) {
	switch {
	case c.gone || c.paused(d):
	case d == auth.In:
		c.readOn(false)
	default:
		c.eachChannel((*channel).wakeConsumers)
		c.eachChannel((*channel).advance)
	}
}

func (c *connection) stopPause(d auth.Direction) (wasOn bool) {
	p := &c.pauses[d]
	if wasOn = p.timer != nil; wasOn {
		p.timer.Stop()
		p.timer = nil
	}
	return wasOn
}

// reviewQuotas is for when they may have changed.
func (c *connection) reviewQuotas() {
	for _, d := range [...]auth.Direction{auth.In, auth.Out} {
		wasOn := c.stopPause(d)
		if c.charge(d, 0); wasOn {
			c.goOn(d)
		}
	}
}

func (c *connection) awaitsTurn(decoded any) bool {
	if !c.paused(auth.In) {
		return false
	}
	cmd, is := decoded.(*command)
	return is && cmd.message != nil
}

// readOn takes what has waited, up to the next publish that must, or else all of it.
func (c *connection) readOn(all bool) {
	for len(c.unread) > 0 && !c.gone && (all || !c.awaitsTurn(c.unread[0].decoded)) {
		next := c.unread[0]
		c.unread[0], c.unread = unread{}, c.unread[1:]
		c.take(next.decoded, next.size)
	}
}
