package tcp

import (
	"bytes"
	"fmt"
	"net"
	"syscall"
	"time"
)

// writeStepBytes is about how much goes into one vectored write, and so how far Unsent can lag.
const writeStepBytes = 1 << 20

// To wake a writer costs more than a small write does. So the loop makes a few of those in each turn, and leaves the rest
// to other cores.
const (
	maxQuickWrites     = 16
	maxQuickWriteBytes = 64 << 10
)

// Send only stages the parts, so that all that a turn sends goes out in one system call.
func (c *conn) Send(parts ...[]byte) {
	if c.closed {
		return
	}
	size := 0
	for _, part := range parts {
		if len(part) == 0 {
			continue
		}
		if len(c.staged) == 0 {
			c.network.loop.Later(c.flushStaged)
		}
		c.staged = append(c.staged, part)
		size += len(part)
	}
	c.unsent.Add(int64(size))
}

func (c *conn) Unsent() int { return int(c.unsent.Load()) }

func (c *conn) OnDrain(fn func()) {
	if c.closed {
		return
	}
	c.onDrain = fn
	// The writer lowers unsent and then reads wantsDrain, so at least one side sees the other.
	c.wantsDrain.Store(true)
	if c.unsent.Load() == 0 {
		c.network.loop.Later(c.tellDrained)
	}
}

func (c *conn) tellDrained() {
	if fn := c.onDrain; fn != nil && c.unsent.Load() == 0 {
		c.onDrain = nil
		c.wantsDrain.Store(false)
		fn()
	}
}

// flush hands the staged parts to the writer, and starts it if need be.
func (c *conn) flush() {
	if len(c.staged) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.writing && c.writeQuickly() {
		return
	}
	if c.copying.Load() {
		copyEach(c.staged)
	}
	if len(c.queued) == 0 {
		c.queued, c.staged = c.staged, c.queued
	} else {
		c.queued = append(c.queued, c.staged...)
		clear(c.staged)
		c.staged = c.staged[:0]
	}
	if !c.writing {
		c.writing = true
		c.workers.Go(c.writeQueued)
	}
}

// writeQuickly takes from the staged parts what the socket accepts without waiting, and reports whether that was all.
// An error is left for the writer to meet again.
func (c *conn) writeQuickly() bool {
	n, size := c.network, c.Unsent()
	if c.secure != nil || size > maxQuickWriteBytes || n.quickWrites == maxQuickWrites {
		return false
	}
	if n.quickWrites++; n.quickWrites == 1 {
		n.loop.Later(func() { n.quickWrites = 0 })
	}
	n.quick = n.quick[:0]
	for _, part := range c.staged {
		n.quick = append(n.quick, part...)
	}
	written := 0
	_ = c.raw.Control(func(fd uintptr) { written, _ = syscall.Write(int(fd), n.quick) })
	if written <= 0 {
		return false
	}
	clear(c.staged)
	c.staged = c.staged[:0]
	if c.unsent.Add(-int64(written)) > 0 {
		c.staged = append(c.staged, bytes.Clone(n.quick[written:]))
		return false
	}
	if c.onDrain != nil {
		n.loop.Later(c.tellDrained)
	}
	return true
}

// writeQueued is the writer. After a failure it leaves writing set, so that no other starts.
func (c *conn) writeQueued() {
	var parts [][]byte
	for {
		c.mu.Lock()
		c.copying.Store(false)
		if c.inHand = c.queued; len(c.queued) == 0 {
			c.queued, c.writing = parts[:0], false
			c.mu.Unlock()
			return
		}
		parts, c.queued = c.queued, parts[:0]
		c.mu.Unlock()

		if err := c.writeParts(parts); err != nil {
			c.network.loop.Post(func() { c.fail(err) })
			return
		}
		if c.unsent.Load() == 0 && c.wantsDrain.Load() {
			c.network.loop.Post(c.tellDrained)
		}
	}
}

func (c *conn) writeParts(parts [][]byte) error {
	for len(parts) > 0 {
		count, size := 0, 0
		c.mu.Lock()
		for ; count < len(parts) && size < writeStepBytes; count++ {
			size += len(parts[count])
		}
		c.mu.Unlock()
		step := net.Buffers(parts[:count])
		parts = parts[count:]

		if c.secure != nil {
			if err := writeRecords(c.secure, c.takeEach(step)); err != nil {
				return err
			}
			c.unsent.Add(-int64(size))
			continue
		}
		err := c.persist(c.socket, func() (int64, error) {
			written, err := step.WriteTo(c.socket)
			c.unsent.Add(-written)
			return written, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func writeStalled(stall time.Duration) error {
	return fmt.Errorf("%w: the other end read nothing for %v", ErrStalled, stall)
}
