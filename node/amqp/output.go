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
	// A body of less than leastLent is cheaper to copy than to send as a part of its own.
	leastLent = 512
)

// output gathers what one turn sends.
type output struct {
	// out is the unsent part of the current chunk. It follows parts, which have partBytes in all.
	out                []byte
	parts              [][]byte
	chunk, partBytes   int
	flushing, draining bool
	// In a turn that finds the client up to date, bodies are sent from where they lie. Each keeps a whole entry of the
	// log in memory, so a client that lags gets copies. The transport copies those that the client then leaves waiting.
	lending bool
	// While it is backedUp, its commands wait for it to read what the earlier ones have brought it.
	backedUp bool
	// heard and spoke are set between ticks.
	heard, spoke bool
	spokeAt      time.Duration
}

// reserve returns the buffer to append about so many bytes to.
func (c *connection) reserve(size int) []byte {
	if cap(c.out)-len(c.out) < size {
		c.cut()
		c.chunk = min(max(2*c.chunk, leastChunk), mostChunk)
		c.out = make([]byte, 0, max(size, c.chunk))
	}
	if !c.flushing {
		c.flushing, c.lending = true, c.conn.Unsent() == 0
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

func (c *connection) sendDelivery(channel uint16, consumerTag string, tag uint64, redelivered bool, v view) {
	if c.listening() {
		c.out = amqp091.AppendDeliver(c.reserve(methodBytes), channel, consumerTag, tag, redelivered, v.exchange, v.key)
		c.writeContent(channel, v.properties, v.body)
	}
}

func (c *connection) writeContent(channel uint16, properties, body []byte) {
	c.out = amqp091.AppendHeader(c.reserve(methodBytes+len(properties)), channel, len(body), properties)
	most := c.frameMax - amqp091.FrameOverhead
	for c.lending && len(body) >= leastLent {
		size := min(len(body), most)
		c.out = amqp091.AppendPrefix(c.reserve(amqp091.FrameOverhead), amqp091.FrameBody, channel, size)
		c.cut()
		c.parts, c.partBytes = append(c.parts, body[:size]), c.partBytes+size
		c.out, body = append(c.out, amqp091.FrameEnd), body[size:]
	}
	if len(body) > 0 {
		c.out = amqp091.AppendBody(c.reserve(len(body)+(len(body)/most+1)*amqp091.FrameOverhead), channel, body, c.frameMax)
	}
	if c.partBytes+len(c.out) >= mostChunk { // so that it counts as unsent
		c.flush()
	}
}

// cut makes a part of what has been written into the chunk.
func (c *connection) cut() {
	if size := len(c.out); size > 0 {
		c.parts, c.partBytes, c.out = append(c.parts, c.out[:size:size]), c.partBytes+size, c.out[size:]
	}
}

func (c *connection) flush() {
	if c.cut(); c.partBytes > 0 && !c.gone {
		c.spoke = true
		c.server.Replies.Owe(c.partBytes)
		c.outlet.Send(c.parts...)
	}
	clear(c.parts)
	c.parts, c.partBytes = c.parts[:0], 0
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
	if c.draining = c.conn.Unsent() >= slowBytes || c.outlet.Lags(); c.draining {
		c.eachChannel((*channel).wakeConsumersLater) // to withdraw their credit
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
	unsent := c.conn.Unsent()
	return unsent >= slowBytes && (unsent >= c.server.Replies.Limit()/2 || c.outlet.Lags())
}

// sendAnswer sends a message that one of the client's own commands has brought.
func (c *connection) sendAnswer(channel uint16, m amqp091.Method, properties, body []byte) {
	if !c.listening() {
		return
	}
	c.write(channel, m)
	if c.writeContent(channel, properties, body); c.stage == running && c.hoards() {
		c.backedUp = !c.takesMessages()
	}
}

func (c *connection) tickOutput(now time.Duration) {
	switch {
	case c.spoke:
		c.spoke, c.spokeAt = false, now
	case c.heartbeat > 0 && now-c.spokeAt >= c.heartbeat/2 && c.listening():
		c.out = append(c.reserve(len(amqp091.Heartbeat)), amqp091.Heartbeat...)
	case !c.flushing:
		c.out, c.parts, c.chunk = nil, nil, 0
	}
}
