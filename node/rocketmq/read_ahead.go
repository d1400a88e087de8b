package rocketmq

import (
	"time"

	"tercet/node/broker"
	"tercet/node/controller"
)

// aheadLife is how long messages wait for the pull that should follow.
const aheadLife = 2 * time.Second

// A readAhead is messages that are ready for one consumer. A pull takes a few, and a batch may hold thousands, so
// without it a batch would be read and decompressed hundreds of times.
//
// It has all that the subscription wants of the offsets in [from, next).
type readAhead struct {
	broker.Bounds
	subscription *subscription
	from, next   int64
	offsets      []int64
	messages     [][]byte
	bytes        int

	// These are set while it is kept.
	conn   *connection
	key    aheadKey
	keptAt time.Duration
}

type aheadKey struct {
	group     string
	partition controller.PartitionID
}

func (a *readAhead) add(offset int64, message []byte) {
	if a.offsets == nil {
		const usual = 8
		a.offsets, a.messages = make([]int64, 0, usual), make([][]byte, 0, usual)
	}
	a.offsets, a.messages, a.bytes = append(a.offsets, offset), append(a.messages, message), a.bytes+len(message)
}

// take removes at least one message.
func (a *readAhead) take(maxMessages, maxBytes int) [][]byte {
	count, size := 1, len(a.messages[0])
	for ; count < min(len(a.messages), maxMessages) && size+len(a.messages[count]) <= maxBytes; count++ {
		size += len(a.messages[count])
	}
	taken := a.messages[:count]
	if a.offsets, a.messages, a.from = a.offsets[count:], a.messages[count:], a.next; len(a.offsets) > 0 {
		a.from = a.offsets[0]
	}
	return taken
}

// An aheadList holds the read-aheads of all connections, oldest first. Some have been forgotten.
type aheadList struct {
	kept  []*readAhead
	bytes int
}

func (s *Server) keepAhead(c *connection, key aheadKey, a *readAhead) {
	if old := c.ahead[key]; old != nil {
		s.ahead.forget(old)
	}
	if len(a.messages) == 0 {
		return
	}
	a.conn, a.key, a.keptAt, c.ahead[key] = c, key, s.Loop.Uptime(), a
	s.ahead.kept, s.ahead.bytes = append(s.ahead.kept, a), s.ahead.bytes+a.bytes
	s.ahead.trim(a.keptAt, s.Replies.Limit())
}

func (l *aheadList) forget(a *readAhead) {
	if a.conn != nil {
		delete(a.conn.ahead, a.key)
		l.bytes -= a.bytes
		*a = readAhead{}
	}
}

// trim keeps the list within half of the budget for replies.
func (l *aheadList) trim(now time.Duration, budget int) {
	for len(l.kept) > 0 && (l.bytes > budget/2 || l.kept[0].conn == nil || now-l.kept[0].keptAt > aheadLife) {
		l.forget(l.kept[0])
		l.kept[0], l.kept = nil, l.kept[1:]
	}
}
