package amqp

import (
	"slices"
	"time"

	"tercet/node/amqp091"
)

// A connection is slowed by not releasing its frames, so that its reader stops. That happens first to those that
// have the most under way, and never to one that has nothing.

const (
	windowFrames = 1024
	windowBytes  = 256 << 10
	// strangerFrames is all that is read of a connection that has yet to log in, where it must.
	strangerFrames = 8
	// maxLoad is a connection's share of the pending bytes. Once they are spent, it is smallLoad.
	maxLoad   = 16 << 20
	smallLoad = 64 << 10
	// partialPatience is how long one connection may take over a message while others wait for the memory.
	partialPatience = 30 * time.Second
	// pressurePatience is how long memory is short before clients are told.
	pressurePatience = time.Second
)

// intake is the server's part in that.
type intake struct {
	load, partial int
	// assembling lists the connections that have partial bytes. The first may always go on, and has been first
	// since firstSince.
	assembling []*connection
	firstSince time.Duration
	paused     []*connection
	resuming   bool
	// easyAt is when the load was last well within its limit.
	easyAt time.Duration
}

// connectionIntake is a connection's.
type connectionIntake struct {
	load    int
	partial partialBytes
	// withheld has the sizes of the frames that it has not released.
	withheld           []int
	publishes, blocked bool
}

func (c *connection) mustPause() bool {
	s := c.server
	in := &s.intake
	if c.backedUp || c.session.NeedsLogin() || c.partial > 0 && in.partial >= s.PendingBytes+maxPartialBytes && in.assembling[0] != c {
		return true
	}
	return c.load >= maxLoad || c.load > smallLoad && in.load >= s.PendingBytes || c.load > 0 && in.load >= 2*s.PendingBytes
}

func (c *connection) releaseFrame(size int) {
	if len(c.withheld) == 0 && !c.mustPause() {
		c.conn.Release(size)
		return
	}
	if len(c.withheld) == 0 {
		c.server.intake.paused = append(c.server.intake.paused, c)
	}
	c.withheld = append(c.withheld, size)
}

func (c *connection) addLoad(bytes int) {
	c.load += bytes
	if c.server.intake.load += bytes; bytes < 0 {
		c.server.resumeLater()
	}
}

func (c *connection) setPartial(bytes partialBytes) {
	if bytes == c.partial {
		return
	}
	s := c.server
	in := &s.intake
	if len(in.assembling) == 0 || bytes == 0 && in.assembling[0] == c {
		in.firstSince = s.Loop.Uptime()
	}
	switch {
	case c.partial == 0:
		in.assembling = append(in.assembling, c)
	case bytes == 0:
		in.assembling = slices.DeleteFunc(in.assembling, func(other *connection) bool { return other == c })
		s.resumeLater()
	}
	in.partial, c.partial = in.partial+int(bytes-c.partial), bytes
}

func (s *Server) resumeLater() {
	in := &s.intake
	if len(in.paused) == 0 || in.resuming {
		return
	}
	in.resuming = true
	s.Loop.Later(func() {
		in.resuming, in.paused = false, slices.DeleteFunc(in.paused, (*connection).resume)
	})
}

func (c *connection) resume() bool {
	if !c.gone && c.mustPause() {
		return false
	}
	for _, size := range c.withheld {
		c.conn.Release(size)
	}
	c.withheld = nil
	return true
}

// tickIntake returns why publishers are held up, if they are.
func (s *Server) tickIntake(now time.Duration) (pressure string) {
	in := &s.intake
	if in.partial >= s.PendingBytes+maxPartialBytes && now-in.firstSince > partialPatience {
		c := in.assembling[0]
		c.refuse(amqp091.ResourceError.Errorf("a message has been unfinished for %v, and others need the memory", partialPatience))
		c.drop()
	}
	if in.load < s.PendingBytes*7/8 {
		in.easyAt = now
	}
	if err := s.Broker.DiskPressure(); err != nil {
		return "low on disk: " + err.Error()
	}
	if now-in.easyAt > pressurePatience {
		return "low on memory"
	}
	return ""
}

func (c *connection) notePressure(pressure string) {
	blocked := pressure != "" && (c.blocked || c.publishes && c.load > 0)
	switch {
	case blocked == c.blocked || !c.hearsBlocked:
	case blocked:
		c.send(0, &amqp091.ConnectionBlocked{Reason: pressure})
	default:
		c.send(0, &amqp091.ConnectionUnblocked{})
	}
	c.blocked = blocked
}
