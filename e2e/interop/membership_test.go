package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"tercet/e2e/cluster"
)

// TestMembershipMistakes makes an operator's likely mistakes on three founders, which must serve on.
func TestMembershipMistakes(t *testing.T) {
	t.Parallel()
	r := newTercetRig(t, 3)
	l, nodes := r.newLedger(topic, partitions), r.cluster.Nodes
	l.write(5)

	_, err := nodes[0].Administer(r.Context(), "node", "remove", "3")
	r.must(says(err, "too few nodes", "add a node first", "--shrink"))
	_, err = nodes[0].Administer(r.Context(), "node", "remove", "9")
	r.must(says(err, "no such node"))

	// The seed is the namesake itself, and then one of its peers.
	for _, seed := range []*cluster.Node{nodes[1], nodes[0]} {
		r.checkRefused(r.joiner(2, seed), "node 2 is already running", "another --node-id")
	}

	stranger := r.joiner(4, nodes[0])
	r.must(stranger.Relocate(r.Context())) // with no seed, it founds a cluster of its own
	r.must(stranger.Launch())
	r.retry(func() error { return stranger.Ready(r.Context()) })
	r.must(stranger.Stop())
	r.must(stranger.Relocate(r.Context(), nodes[0]))
	r.checkRefused(stranger, "belongs to cluster", "--data-dir")

	r.awaitMembers()
	l.write(5)
	l.check(0, nodes...)
}

func TestNodeReturnsOnNewAddress(t *testing.T) {
	t.Parallel()
	r := newTercetRig(t, 3)
	l, nodes := r.newLedger(topic, partitions), r.cluster.Nodes
	l.write(5)
	r.must(nodes[2].Stop())
	l.write(5)
	r.must(nodes[2].Relocate(r.Context(), nodes[0]))
	r.startNodes()
	r.awaitMembers()

	// The first node's --cluster still has the old address. Each write from here on needs the node that moved.
	r.must(r.cluster.AwaitTopic(r.Context(), topic, partitions))
	r.must(nodes[0].Stop())
	l.write(5)
	r.must(nodes[1].Stop())
	r.must(nodes[0].Launch())
	l.write(5)
	l.check(0, nodes[0], nodes[2])
}

// says returns nil if there is an error, and it has each of the phrases.
func says(err error, phrases ...string) error {
	if err == nil || slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(err.Error(), phrase) }) {
		return fmt.Errorf("got %q, want a refusal with %q", fmt.Sprint(err), phrases)
	}
	return nil
}

// checkRefused starts a node that must not get in, and waits until its /readyz says why.
func (r *rig) checkRefused(node *cluster.Node, phrases ...string) {
	r.Helper()
	r.must(node.Launch())
	r.retry(func() error { return says(node.Ready(r.Context()), phrases...) })
	r.Log(node.Ready(r.Context()))
	r.must(node.Stop())
}

// checkRemoved starts a node that has been removed, which must say so and stop.
func (r *rig) checkRemoved(node *cluster.Node) {
	r.Helper()
	before := len(node.Log())
	r.must(node.Launch())
	r.must(node.AwaitExit())
	if log := node.Log()[before:]; !strings.Contains(log, "has been removed from the cluster") {
		r.Fatalf("a removed node that was started again logged:\n%s", log)
	}
	r.awaitMembers()
}

// awaitMembers waits until each node lists exactly the cluster's nodes, up and serving at their addresses.
func (r *rig) awaitMembers() {
	r.Helper()
	matches := func(member cluster.Member, node *cluster.Node) bool {
		return member.ID == node.ID && member.Address == node.PeerAddress() && member.Alive && member.State == "serving"
	}
	for _, node := range r.cluster.Nodes {
		r.retry(func() error {
			list, err := node.Members(r.Context())
			if err == nil && !slices.EqualFunc(list.Nodes, r.cluster.Nodes, matches) {
				return fmt.Errorf("node %d lists %+v", node.ID, list.Nodes)
			}
			return err
		})
	}
}
