package kafka

import (
	"fmt"
	"slices"
	"time"
)

const (
	// budgetRetry is how often a fetch that found no room looks again.
	budgetRetry = 5 * time.Millisecond
	// maxReplyHold is how long a client may leave a reply unread while others wait for room.
	maxReplyHold = 5 * time.Second
)

// A replyBudget bounds the batches that are being read for fetches, or wait to be sent.
type replyBudget struct {
	limit, reading int
	// unsent is never too low. It is counted afresh only when it stands in the way.
	unsent    int
	countedAt time.Duration
}

func (b *replyBudget) spent() bool { return b.reading+b.unsent >= b.limit }

// roomForReply reports whether another fetch may read now.
func (s *Server) roomForReply() bool {
	b, now := &s.replies, s.loop.Uptime()
	if !b.spent() || now-b.countedAt < budgetRetry {
		return !b.spent()
	}
	b.unsent, b.countedAt = 0, now
	for _, c := range s.connections {
		b.unsent += c.conn.Unsent()
	}
	for _, c := range slices.Clone(s.connections) {
		if unsent := c.conn.Unsent(); b.spent() && unsent > 0 && now-c.lastSent > maxReplyHold {
			b.unsent -= unsent
			c.fail(fmt.Errorf("it has left %d bytes unread for %v, and others need the memory", unsent, maxReplyHold))
		}
	}
	return !b.spent()
}
