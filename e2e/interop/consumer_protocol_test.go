package interop

import (
	"slices"
	"testing"
	"time"
)

// consumerProtocol's session is the nodes' to choose, so the one here has no effect.
func consumerProtocol(strategy, instance string) membership {
	return membership{strategy, instance, time.Minute}
}

// wantOnlyMoved fails if the first member has given up anything but what the second owns.
func (r *rig) wantOnlyMoved(first, second *member) {
	r.Helper()
	moved, _ := second.state()
	if _, revoked := first.state(); !slices.Equal(slices.Sorted(slices.Values(revoked)), moved) {
		r.Fatalf("the first member gave up %v, though only %v moved", revoked, moved)
	}
}

func TestConsumerProtocolThroughTheLossOfEachNode(t *testing.T) {
	forEach(t, []client{franzGo, java, librdkafka}, 3, func(r *rig) {
		r.createTopic()
		a := r.startMember(consumerProtocol("consumer", "-"))
		r.awaitShared(a)
		p, b := r.startProducer(), r.startMember(consumerProtocol("pattern", "-"))
		r.awaitShared(a, b)
		for _, node := range r.cluster.Nodes {
			node.Kill()
			r.startNodes()
		}
		r.awaitProgress("after each node was killed")
		r.wantOnlyMoved(a, b)
		r.verify(p, a, b)
	})
}

func TestConsumerProtocolTakesOverAndKeepsStaticMembers(t *testing.T) {
	forEach(t, []client{librdkafka}, 1, func(r *rig) {
		r.createTopic()
		p, classic := r.startProducer(), r.startMember(eager)
		r.awaitProgress("with a classic member")
		classic.stop()

		a := r.startMember(consumerProtocol("consumer", "a"))
		r.awaitShared(a)
		b := r.startMember(consumerProtocol("consumer", "b"))
		r.awaitShared(a, b)
		b.stop()
		b = r.startMember(consumerProtocol("consumer", "b"))
		r.awaitShared(a, b)
		r.awaitProgress("after a static member restarted")
		r.wantOnlyMoved(a, b)
		r.verify(p, a, b)
	})
}
