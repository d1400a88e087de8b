package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// leaderHints lists the partitions of a reply that this node does not lead. Naming their leaders saves the client a
// back-off and a Metadata request, for which franz-go may wait 5 s.
type leaderHints []leaderHint

type leaderHint struct {
	ref   topicRef
	index int32
	set   func(node, epoch int32)
}

func (h *leaderHints) want(ref topicRef, index int32, set func(node, epoch int32)) {
	*h = append(*h, leaderHint{ref, index, set})
}

// hint sets the hints that it can, and lists the nodes that they name. A leader that hands over steps down a moment
// before it hears of its successor, so it first waits for that.
func (l *lookup) hint(hints leaderHints, done func(leaders []kmsg.MetadataResponseBroker)) {
	finish := func() {
		var leaders []kmsg.MetadataResponseBroker
		for _, h := range hints {
			if node, epoch, found := l.otherLeader(h.ref, h.index); found {
				h.set(node.NodeID, epoch)
				if !slices.ContainsFunc(leaders, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == node.NodeID }) {
					leaders = append(leaders, node)
				}
			}
		}
		done(leaders)
	}
	isLeaderless := func(h leaderHint) bool {
		topic := l.topic(h.ref)
		return hasPartition(topic, h.index) && l.broker.Placement(topic.Partitions[h.index]).Leader < 0
	}
	if slices.ContainsFunc(hints, isLeaderless) {
		l.broker.AwaitElections(finish)
		return
	}
	finish()
}
