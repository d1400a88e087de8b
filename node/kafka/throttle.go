package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tercet/node/auth"
	"tercet/transport"
)

// A throttle holds one connection to its user's byte rates. As in Kafka, the request that passes a quota is served and
// told how long to wait, and the connection starts nothing else for that long.
type throttle struct {
	mutedUntil time.Duration
	// timer is set while a call waits for mutedUntil.
	timer transport.Timer
	// paidUp is by direction. It is false while the user may owe more time than this connection has been muted for:
	// at first, so that connecting again gains nothing, and after a wait that was cut to the longest.
	paidUp [2]bool
}

// charge counts bytes against the quota, and returns the throttle time for the reply.
func (c *connection) charge(direction auth.Direction, bytes int) (millis int32) {
	wait := c.session.Charge(direction, bytes)
	c.throttle.paidUp[direction] = wait < auth.MaxThrottle
	if wait > 0 {
		c.throttle.mutedUntil = max(c.throttle.mutedUntil, c.server.loop.Uptime()+wait)
	}
	return int32((wait + time.Millisecond - 1).Milliseconds())
}

// mustWait reports whether the call cannot start yet. If so, the connection advances when it may.
func (c *connection) mustWait(next *call) bool {
	if c.waitForMute() {
		return true
	}
	direction := auth.In
	if key := next.api.key; key == kmsg.Fetch || key == kmsg.ShareFetch {
		direction = auth.Out
	} else if key != kmsg.Produce {
		return false
	}
	return !c.throttle.paidUp[direction] && c.charge(direction, 0) > 0 && c.waitForMute()
}

func (c *connection) waitForMute() bool {
	t := &c.throttle
	if t.mutedUntil == 0 || t.timer != nil {
		return t.timer != nil
	}
	left := t.mutedUntil - c.server.loop.Uptime()
	if left <= 0 {
		t.mutedUntil = 0
		return false
	}
	t.timer = c.server.loop.After(left, func() {
		t.timer = nil
		c.advance()
	})
	return true
}

// withinQuota cuts a number of bytes to a second's worth, so that no one wait is long.
func (c *connection) withinQuota(direction auth.Direction, bytes int) int {
	if rate := c.session.Rate(direction); rate > 0 {
		return int(min(rate, int64(bytes)))
	}
	return bytes
}

// fitWindow leaves the requests that a quota will hold back in the client's socket, and not in this node's memory.
func (c *connection) fitWindow() {
	if c.guarded == nil {
		c.conn.Widen(windowFrames, c.withinQuota(auth.In, windowBytes))
	}
}
