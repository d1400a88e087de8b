package shard

import (
	"fmt"
	"slices"
	"time"

	"tercet/node/peer"
	"tercet/storage/batch"
	"tercet/transport/probe"
)

const (
	// MaxCommandBytes leaves room in one log record for the entry around a command.
	MaxCommandBytes = 20 << 20
	// maxPendingCommands bounds a channel's unanswered commands, and so an inbox's results.
	maxPendingCommands = 16384

	// Commands gather behind this many envelopes. Only full ones go beyond it, up to the maximum.
	usualFlights = 2
	maxFlights   = 16

	// A channel to another node that makes no progress starts over, waiting twice as long each time.
	minResendTicks = 10
	maxResendTicks = 80
)

// A route names a channel at its sending node: the target shard in the low half, and in the high
// half zero for the node's own commands or one more than the id of the shard whose outbox it drains.
type route uint64

func routeOf(from sender, target ID) route {
	if peer.ID(from).Node() != 0 {
		return route(target)
	}
	return route(from) + 1<<32 | route(target)
}

// A channel is the sending end of the sequence of commands from one sender to one shard. It sends
// them to whichever node leads, again and again, until it has each result.
//
// pending[i] has number base+i. Of those, the first sent have gone to the current leader.
type channel struct {
	host   *Host
	sender sender
	boot   uint64
	target ID

	base    uint64
	pending []call
	sent    int
	// flights holds the number after the last command of each unanswered envelope.
	flights []uint64
	leader  int32
	term    uint64

	stalledTicks, resendTicks int
	dirty                     bool
}

// A call is a command and whoever waits for it. One that has timed out is blank: it still takes
// its number, but can no longer take effect by being sent again.
type call struct {
	command
	deadline time.Duration // zero for none
	done     func(result []byte, err error)
}

// Submit has the shard apply the command that is head followed by body, which must never change.
// Commands from this node to one shard are applied in the order of the calls, at most once each.
// done gets the result, [ErrTimeout] or [ErrOverloaded], after Submit has returned.
func (h *Host) Submit(target ID, kind Kind, head, body []byte, timeout time.Duration,
	done func(result []byte, err error),
) {
	c := h.channels.get(routeOf(sender(h.self), target))
	if c == nil {
		c = h.openChannel(sender(h.self), h.boot, target, 0)
	}
	cmd := command{kind: kind, head: head, body: body, buffer: h.submittingFrom}
	if cmd.size() > MaxCommandBytes {
		panic(fmt.Sprintf("shard %d: a command of %d bytes was not refused earlier", target, cmd.size()))
	}
	// Messages leave a reserve, so that offsets, metadata and deletions can go on under any load.
	limit := h.PendingBytes
	if kind != KindPartitions || cmd.size() < batch.HeaderSize {
		limit += MaxCommandBytes
	}
	if len(c.pending) >= maxPendingCommands || !h.fits(cmd.size(), limit) {
		h.Loop.Later(func() { done(nil, ErrOverloaded) })
		return
	}
	if cmd.buffer != nil {
		cmd.buffer.submitted += len(body)
	}
	c.add(call{command: cmd, deadline: h.Loop.Uptime() + max(timeout, 1), done: done})
}

func (h *Host) fits(size, limit int) bool { return h.pendingBytes == 0 || h.pendingBytes+size <= limit }

// HasRoom reports whether [Host.Submit] would take messages of that size now, and leave room for other commands.
func (h *Host) HasRoom(target ID, size int) bool {
	c := h.channels.get(routeOf(sender(h.self), target))
	return (c == nil || len(c.pending) < maxPendingCommands/2) && h.fits(size, h.PendingBytes)
}

func (h *Host) openChannel(from sender, boot uint64, target ID, base uint64) *channel {
	c := &channel{host: h, sender: from, boot: boot, target: target, base: base, resendTicks: minResendTicks}
	h.channels.set(routeOf(from, target), c)
	return c
}

// close abandons the pending calls without a word.
func (c *channel) close() {
	for i := range c.pending {
		c.host.pendingBytes -= c.pending[i].size()
	}
	c.pending, c.sent = nil, 0
	c.host.channels.remove(routeOf(c.sender, c.target))
}

func (c *channel) add(pending call) {
	c.pending = append(c.pending, pending)
	c.host.pendingBytes += pending.size()
	c.touch()
}

func (c *channel) touch() {
	if !c.dirty && len(c.pending) > 0 {
		c.dirty = true
		c.host.dirtyChannels = append(c.host.dirtyChannels, c)
		c.host.planFlush()
	}
}

// rewind sends every unanswered command again.
func (c *channel) rewind() {
	c.sent, c.flights, c.stalledTicks = 0, c.flights[:0], 0
	c.touch()
}

func (c *channel) flush() {
	h := c.host
	leader := h.Leader(c.target)
	if leader.Node != 0 && (leader.Node != c.leader || leader.Term != c.term) {
		c.leader, c.term, c.resendTicks = leader.Node, leader.Term, minResendTicks
		c.rewind()
	}
	c.dirty = false
	for leader.Node != 0 && c.sent < len(c.pending) && len(c.flights) < maxFlights {
		count, full := c.nextRun()
		if !full && len(c.flights) >= usualFlights {
			return
		}
		if !full && c.awaitsLog() {
			h.Store.Log.AfterFlush(h.resumeFunc)
			return
		}
		c.sendRun(count)
	}
}

// awaitsLog reports whether commands could only wait in this node's log. Held back, all that gather share one entry.
func (c *channel) awaitsLog() bool {
	h := c.host
	r := h.Replica(c.target)
	return r != nil && r.Leading() && len(r.members.voters) == 1 && h.Store.Log.Busy()
}

// nextRun says how many of the unsent commands fit one envelope, and whether more would not.
func (c *channel) nextRun() (count int, full bool) {
	size := 0
	for _, pending := range c.pending[c.sent:] {
		size += pending.size()
		if count > 0 && size > c.host.ReplicationBytes || count == maxPendingCommands {
			return count, true
		}
		count++
	}
	return count, size >= c.host.ReplicationBytes
}

func (c *channel) sendRun(count int) {
	h := c.host
	e := &envelope{
		target: c.target, sender: c.sender, boot: c.boot, replyTo: h.self.Node(),
		first: c.base + uint64(c.sent), acknowledged: c.base, commands: make([]command, count),
	}
	for i := range e.commands {
		e.commands[i] = c.pending[c.sent+i].command
	}
	c.sent += count
	c.flights = append(c.flights, c.base+uint64(c.sent))
	if c.leader == h.self.Node() {
		h.offer(e)
	} else if frame := h.mesh.Frame(c.leader, peer.Data); frame != nil {
		e.send(frame)
	}
}

func (c *channel) tick() {
	now := c.host.Loop.Uptime()
	for i := 0; i < len(c.pending); i++ {
		if expired := c.pending[i]; expired.deadline != 0 && now >= expired.deadline {
			c.host.pendingBytes -= expired.size()
			c.pending[i] = call{}
			c.host.Probe.Mark(probe.CommandBlanked)
			expired.done(nil, ErrTimeout)
		}
	}
	if len(c.flights) > 0 && c.host.Probe.Force(probe.ResendCommands) {
		c.rewind()
	}
	// Within one term, this node's own replica loses nothing that it is offered.
	if len(c.flights) == 0 || c.leader == c.host.self.Node() {
		return
	}
	if c.stalledTicks++; c.stalledTicks >= c.resendTicks {
		c.resendTicks = min(2*c.resendTicks, maxResendTicks)
		c.rewind()
	}
}

// settle completes the calls that a receipt answers. One that has overtaken a lost receipt is
// ignored; both are asked for again.
func (h *Host) settle(a *receipt) {
	c := h.channels.get(routeOf(a.sender, a.target))
	if c == nil || c.sender != a.sender || c.boot != a.boot || a.first > c.base {
		return
	}
	for end := a.first + uint64(len(a.results)); c.base < end && len(c.pending) > 0; {
		answered, result := c.pending[0], a.results[c.base-a.first]
		c.pending[0] = call{}
		c.pending, c.sent = c.pending[1:], max(c.sent-1, 0)
		c.base++
		c.stalledTicks, c.resendTicks = 0, minResendTicks
		h.pendingBytes -= answered.size()
		if answered.done != nil {
			answered.done(result, nil)
		}
	}
	c.flights = slices.DeleteFunc(c.flights, func(end uint64) bool { return end <= c.base })
	c.touch()
}

func (h *Host) sendReceipt(a *receipt) {
	if frame := h.mesh.Frame(a.replyTo, peer.Control); frame != nil {
		frame.Byte(messageReceipt)
		a.encode(&frame.Writer)
	}
}
