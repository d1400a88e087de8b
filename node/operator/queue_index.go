package operator

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"tercet/node/broker"
	"tercet/node/controller"
)

// A queueIndex finds the queues of one version of the metadata. It never changes.
type queueIndex struct {
	version broker.Version
	// all has those that clients can name, by name and then vhost.
	all     []*controller.Queue
	byTopic map[controller.TopicID][]*controller.Queue
	// shares has the queues through which each share group reads.
	shares map[string][]*controller.Queue
}

// withQueueIndex makes one, off the loop, only if the metadata has changed.
func (o *Operator) withQueueIndex(done func(*queueIndex)) {
	version := o.Broker.Version()
	if known := o.consumers.queues; known != nil && known.version == version {
		done(known)
		return
	}
	queues, index := o.Broker.EveryQueue(), &queueIndex{version: version}
	o.Loop.Offload(func() { index.fill(queues) }, func() {
		o.consumers.queues = index
		done(index)
	})
}

func (x *queueIndex) fill(queues []*controller.Queue) {
	x.byTopic, x.shares = map[controller.TopicID][]*controller.Queue{}, map[string][]*controller.Queue{}
	slices.SortFunc(queues, func(a, b *controller.Queue) int {
		return cmp.Or(strings.Compare(a.Name.Name, b.Name.Name), strings.Compare(a.Vhost, b.Vhost))
	})
	for _, q := range slices.DeleteFunc(queues, (*controller.Queue).RemembersReplays) {
		if q.Topic != nil {
			x.byTopic[*q.Topic] = append(x.byTopic[*q.Topic], q)
		}
		if name, shared := shareGroupOf(q); shared {
			x.shares[name] = append(x.shares[name], q)
		} else if !q.Delays() {
			x.all = append(x.all, q)
		}
	}
}

// shareGroupOf undoes [controller.ShareQueue].
func shareGroupOf(q *controller.Queue) (name string, shared bool) {
	if q.Vhost != "" {
		return "", false
	}
	escaped, _, _ := strings.Cut(q.Name.Name, "/")
	name, _ = url.PathUnescape(escaped) // it was made by escaping
	return name, true
}
