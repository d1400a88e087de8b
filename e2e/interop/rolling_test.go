package interop

import (
	"fmt"
	"slices"
	"testing"
)

// TestRollingRestart stops each node with SIGTERM. A driver exits at the first send that fails.
func TestRollingRestart(t *testing.T) {
	stockFranzGo := franzGo
	stockFranzGo.command = slices.Concat([]string{"env", "STOCK_METADATA_AGE=1"}, franzGo.command)
	tests := map[string]func(*testing.T){}
	for _, client := range []client{stockFranzGo, java} {
		client.codecs = allCodecs[:1]
		tests[client.name] = func(t *testing.T) {
			r := newTercetRig(t, 3)
			r.client = client
			r.createTopic()
			p, m := r.startProducer(), r.startMember(eager)
			r.awaitProgress("with all nodes up")
			for _, node := range r.cluster.Nodes {
				r.must(node.Stop())
				r.awaitProgress(fmt.Sprintf("while node %d is down", node.ID))
				r.startNodes()
				r.must(r.cluster.AwaitTopic(r.Context(), topic, partitions))
			}
			r.verify(p, m)
		}
	}
	together(t, tests)
}
