package controller

import (
	"strings"

	"tercet/node/exchange"
)

// ReplayQueue names the queue that has those of a dead-letter topic's messages which no operator has replayed. It is
// the share queue of a group without a name, which no client can be in.
func ReplayQueue(topic string) exchange.Name { return ShareQueue("", topic) }

// RemembersReplays reports whether it is such a queue.
func (q *Queue) RemembersReplays() bool {
	return q.Vhost == "" && strings.HasPrefix(q.Name.Name, ReplayQueue("").Name)
}
