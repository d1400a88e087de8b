package amqp

import (
	"fmt"
	"time"

	"tercet/node/amqp091"
)

const (
	// A client with slowBytes to read is given no messages until it has, and one with maxUnsentBytes is cut off.
	slowBytes      = 1 << 20
	maxUnsentBytes = 128 << 20
	// Frames are written into chunks, which grow from the least to the most while the client is busy.
	leastChunk = 1 << 10
	mostChunk  = 256 << 10
	// methodBytes is enough for most methods.
	methodBytes = 128
)

// output gathers what one turn sends.
type output struct {
	// out is the unsent part of the current chunk.
	out                []byte
	chunk              int
	flushing, draining bool
	// While it is backedUp, its commands wait for it to read what the earlier ones have brought it.
	backedUp bool
	// heard and spoke are set between ticks.
	heard, spoke bool
	spokeAt      time.Duration
}

// reserve returns the buffer to append about so many bytes to.
func (c *connection) reserve(size int) []byte {
	if cap(c.out)-len(c.out) < size {
		c.flush()
		c.chunk = min(max(2*c.chunk, leastChunk), mostChunk)
		c.out = make([]byte, 0, max(size, c.chunk))
	}
	if !c.flushing {
		c.flushing = true
		c.server.Loop.Later(c.endTurn)
	}
	return c.out
}

func (c *connection) write(channel uint16, m amqp091.Method) {
	c.out = amqp091.AppendMethod(c.reserve(methodBytes), channel, m)
}

// listening is false once the client must be sent nothing but the end of the connection.
func (c *connection) listening() bool { return c.stage != refused && !c.gone }

func (c *connection) send(channel uint16, m amqp091.Method) {
	if c.listening() {
		c.write(channel, m)
	}
}

func (c *connection) sendContent(channel uint16, m amqp091.Method, properties, body []byte) {
	if c.listening() {
		frames := len(body)/(c.frameMax-amqp091.FrameOverhead) + 2
		out := c.reserve(2*methodBytes + len(properties) + len(body) + frames*amqp091.FrameOverhead)
		out = amqp091.AppendHeader(amqp091.AppendMethod(out, channel, m), channel, len(body), properties)
		c.out = amqp091.AppendBody(out, channel, body, c.frameMax)
	}
}

func (c *connection) flush() {
	sent := c.out
	if c.out = sent[len(sent):]; len(sent) > 0 && !c.gone {
		c.spoke = true
		c.server.Replies.Owe(len(sent))
		c.outlet.Send(sent[:len(sent):len(sent)])
	}
}

func (c *connection) endTurn() {
	c.flushing = false
	if c.flush(); !c.gone && c.conn.Unsent() > maxUnsentBytes {
		c.cutOff(fmt.Errorf("it has left %d bytes unread", c.conn.Unsent()))
	}
}

// takesMessages reports whether deliveries may go on. If the client is slow, its consumers are woken when it has
// caught up.
func (c *connection) takesMessages() bool {
	if c.gone || c.stage != running || c.draining {
		return false
	}
	if c.draining = c.conn.Unsent() >= slowBytes; c.draining {
		c.conn.OnDrain(func() {
			c.draining, c.backedUp = false, false
			c.eachChannel((*channel).wakeConsumers)
			c.eachChannel((*channel).advance)
			c.server.resumeLater()
		})
	}
	return !c.draining
}

// hoards reports whether the client has left so much unread that more would soon hold up all other consumers.
func (c *connection) hoards() bool {
	return c.conn.Unsent() >= max(c.server.Replies.Limit()/2, slowBytes)
}

// sendAnswer is sendContent for a message that one of the client's own commands has brought.
func (c *connection) sendAnswer(channel uint16, m amqp091.Method, properties, body []byte) {
	if c.sendContent(channel, m, properties, body); c.stage == running && !c.gone && c.hoards() {
		c.backedUp = !c.takesMessages()
	}
}

func (c *connection) tickOutput(now time.Duration) {
	switch {
	case c.spoke:
		c.spoke, c.spokeAt = false, now
	case c.heartbeat > 0 && now-c.spokeAt >= c.heartbeat/2 && c.listening():
		c.out = append(c.reserve(len(amqp091.Heartbeat)), amqp091.Heartbeat...)
	case len(c.out) == 0:
		c.out, c.chunk = nil, 0
	}
}
