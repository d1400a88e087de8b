package amqp

import (
	"slices"

	"tercet/node/controller"
)

// HolderOf finds who on this node has yet to settle one message. The result counts only that one.
func (s *Server) HolderOf(q *controller.Queue, p controller.PartitionID, offset int64) (t Taker, found bool) {
	isIt := func(o outstanding) bool {
		return o.delivery != nil && o.delivery.Queue() == q.ID && o.delivery.Partition() == p && o.delivery.Offset() == offset
	}
	for _, c := range s.connections {
		c.eachChannel(func(ch *channel) {
			at := slices.IndexFunc(ch.unacked, isIt)
			if at < 0 {
				return
			}
			o, timeout := ch.unacked[at], s.ackTimeout(q, nil)
			if t, found = (Taker{Address: c.conn.RemoteAddress(), User: c.session.User()}), true; o.consumer != nil {
				t.Tag, timeout = o.consumer.tag, o.consumer.timeout
			}
			t.Hold(o.delivery, ch.now()-(o.deadline-timeout))
		})
	}
	return t, found
}
