package lease

import (
	"tercet/node/controller"
	"tercet/node/queue"
)

// A Grant says which node holds a message.
type Grant struct {
	Offset int64
	Node   int32
}

// Grants lists those of the messages that are held. It looks at each offset, so the caller bounds them. It is not
// known until the nodes have reported to a new leader.
func (d *Dispatcher) Grants(q controller.QueueID, p controller.PartitionID, among queue.Spans) (grants []Grant, known bool) {
	l := d.laneOf(ticket{queue: q, partition: p})
	if l == nil || len(l.leases) == 0 {
		return nil, d.open
	}
	for _, span := range among {
		for offset := span.From; offset < span.To; offset++ {
			if held, found := l.leases[offset]; found {
				grants = append(grants, Grant{Offset: offset, Node: held.node})
			}
		}
	}
	return grants, d.open
}
