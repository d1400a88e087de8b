package tcp

import (
	"bytes"
	"errors"
	"iter"
	"net"
	"os"
	"time"
)

// A message is sent from where it lies, and so keeps a whole request or entry of the log in memory, though only its own size
// counts as unsent. That is harmless for a moment. A client that makes the writer wait is sent copies.

func copyEach(parts [][]byte) {
	for i, part := range parts {
		parts[i] = bytes.Clone(part)
	}
}

// persist calls write until that has written all that it has, or the other end has stalled.
func (c *conn) persist(socket net.Conn, write func() (written int64, err error)) error {
	limits := &c.network.limits
	for {
		wait, borrowing := limits.WriteStall, c.accepted && !c.copying.Load()
		if borrowing {
			wait = limits.Borrow
		}
		_ = socket.SetWriteDeadline(time.Now().Add(wait))
		switch written, err := write(); {
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return err
		case borrowing:
			c.stopBorrowing()
		case written == 0:
			return writeStalled(wait)
		}
	}
}

// stopBorrowing holds until the writer has finished the parts that it has in hand.
func (c *conn) stopBorrowing() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.copying.Store(true)
	copyEach(c.inHand)
	copyEach(c.queued)
}

// takeEach takes parts out of the writer's hand. It needs the lock because TLS also writes, and so may stop the
// borrowing, on behalf of the reader.
func (c *conn) takeEach(parts [][]byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i := range parts {
			c.mu.Lock()
			part := parts[i]
			parts[i] = nil
			c.mu.Unlock()
			if !yield(part) {
				return
			}
		}
	}
}
