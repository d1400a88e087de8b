package interop

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"tercet/e2e/history"
)

func TestOneNode(t *testing.T) {
	forEach(t, allClients, 1, func(r *rig) {
		r.createTopic()
		p, a, b := r.startProducer(), r.startMember(eager), r.startMember(eager)
		r.awaitShared(a, b)
		r.awaitProgress("with two members")
		a.stop()
		r.awaitProgress("after a member left")
		r.verify(p, b)
	})
}

func TestKillEachNode(t *testing.T) {
	forEach(t, allClients, 3, func(r *rig) {
		r.createTopic()
		p, a, b := r.startProducer(), r.startMember(eager), r.startMember(eager)
		r.awaitShared(a, b)
		r.awaitProgress("with all nodes up")
		for _, node := range r.cluster.Nodes {
			node.Kill()
			killed := time.Now()
			r.awaitProgress(fmt.Sprintf("while node %d is down", node.ID))
			r.Logf("all partitions flowed %v after node %d was killed",
				time.Since(killed).Round(time.Millisecond), node.ID)
			r.startNodes()
			r.must(r.cluster.AwaitTopic(r.Context(), topic, partitions))
			r.awaitProgress(fmt.Sprintf("after node %d returned", node.ID))
		}
		r.verify(p, a, b)
	})
}

func TestAdmin(t *testing.T) {
	forEach(t, allClients, 3, func(r *rig) {
		r.administer("create", "2", "3")
		r.must(r.cluster.AwaitTopic(r.Context(), topic, 2))
		r.administer("grow", fmt.Sprint(partitions))
		r.must(r.cluster.AwaitTopic(r.Context(), topic, partitions))

		p, m := r.startProducer(), r.startMember(eager)
		r.awaitProgress("on the grown topic")
		r.verify(p, m)

		r.administer("delete")
		r.must(r.cluster.AwaitTopic(r.Context(), topic, 0))
		r.createTopic()
		if log := r.readLog(); len(log) > 0 {
			r.Fatalf("a new topic of the deleted one's name holds %d records", len(log))
		}
	})
}

func TestOffsetsSurviveKillingAllNodes(t *testing.T) {
	forEach(t, allClients, 3, func(r *rig) {
		r.createTopic()
		p, m := r.startProducer(), r.startMember(eager)
		r.awaitProgress("before the kill")
		r.verify(p, m)
		consumed := map[string]bool{}
		for _, delivery := range r.deliveries {
			consumed[delivery.Key] = true
		}
		r.deliveries = nil

		r.cluster.Kill()
		r.startNodes()
		r.must(r.cluster.AwaitTopic(r.Context(), topic, partitions))

		p, m = r.startProducer(), r.startMember(eager)
		r.awaitProgress("after the restart")
		log := r.drain(p, m)
		unconsumed := slices.DeleteFunc(log, func(entry history.Entry) bool { return consumed[entry.Key] })
		r.must(history.CheckGroup(unconsumed, r.deliveries))
	})
}

func TestCooperativeMembers(t *testing.T) {
	forEach(t, []client{franzGo, java, librdkafka}, 3, func(r *rig) {
		r.createTopic()
		p, a := r.startProducer(), r.startMember(cooperative)
		r.awaitProgress("with one member")

		b := r.startMember(cooperative)
		r.awaitShared(a, b)
		r.awaitProgress("with two members")
		moved, _ := b.state()
		b.stop()
		r.awaitShared(a)
		r.awaitProgress("after the second member left")

		if _, revoked := a.state(); !slices.Equal(slices.Sorted(slices.Values(revoked)), moved) {
			r.Fatalf("the first member gave up %v, though only %v moved", revoked, moved)
		}
		r.verify(p, a)
	})
}

func TestStaticMembers(t *testing.T) {
	forEach(t, []client{franzGo, java, librdkafka}, 3, func(r *rig) {
		r.createTopic()
		p, a := r.startProducer(), r.startMember(static("a"))
		r.awaitShared(a)
		b := r.startMember(static("b"))
		r.awaitShared(a, b)
		r.awaitProgress("with two members")
		// The members are eager, so any rebalance would take the first one's partitions away.
		_, before := a.state()

		b.kill()
		b = r.startMember(static("b"))
		r.awaitShared(a, b)
		r.awaitProgress("after a member restarted")

		if _, revoked := a.state(); len(revoked) > len(before) {
			r.Fatalf("a static member's restart made the other give up %v", revoked[len(before):])
		}
		r.verify(p, a, b)
	})
}
