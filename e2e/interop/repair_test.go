package interop

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"tercet/e2e/cluster"
)

var damageSeed = flag.Uint64("damage-seed", 1, "chooses the bytes that TestDamageEachNode harms")

func TestDamageEachNode(t *testing.T) {
	t.Parallel()
	endings := map[string]func(*cluster.Node) error{
		"stop": (*cluster.Node).Stop,
		"kill": func(node *cluster.Node) error { node.Kill(); return nil },
	}
	tests := map[string]func(*testing.T){}
	for _, damage := range cluster.Damages {
		for name, end := range endings {
			tests[damage.Name+"-after-"+name] = func(t *testing.T) { damageEachNode(t, damage, end) }
		}
	}
	together(t, tests)
}

func damageEachNode(t *testing.T, damage cluster.Damage, end func(*cluster.Node) error) {
	r := newStorageRig(t, 3, "--scrub-interval", "1s")
	r.startNodes()
	random := rand.New(rand.NewPCG(*damageSeed, 0))
	l := r.newLedger(topic, 3)
	l.write(200)
	for _, node := range r.cluster.Nodes {
		l.write(10)
		r.must(end(node))
		what, err := damage.Apply(node, random)
		r.must(err)
		r.Logf("node %d: %s", node.ID, what)
		r.startNodes()
		r.must(r.cluster.AwaitRepair(r.Context(), node))
	}
	l.checkEachAsLeader()
}

func TestLoneNodeServesAroundDamage(t *testing.T) {
	t.Parallel()
	r := newStorageRig(t, 1)
	r.startNodes()
	node, l := r.cluster.Nodes[0], r.newLedger(topic, 1)
	const bad = 100
	l.write(bad)
	l.write(1) // a batch to itself
	l.write(500)
	r.must(node.Stop())
	r.must(node.FlipWithin(l.values[0][bad]))
	r.startNodes()

	if at, err := l.compare(r.direct(node), 0, 0); at != bad || !errors.Is(err, kerr.KafkaStorageError) {
		r.Fatalf("reading stopped at offset %d with %v, want a storage error at %d", at, err, bad)
	}
	r.Log(r.awaitLogged(node, "no live replica has a good copy", topic, fmt.Sprint("=", bad)))
	l.write(1)
	l.check(bad+1, node)
}

func TestUncleanElection(t *testing.T) {
	t.Parallel()
	r := newStorageRig(t, 3)
	r.startNodes()
	l := r.newLedger(topic, 3, "unclean.leader.election.enable=true", "min.insync.replicas=1")
	l.write(20)
	// An unclean election may lose what the survivor lacks, so it is first shown to lack nothing.
	survivor, second, third := r.cluster.Nodes[0], r.cluster.Nodes[1], r.cluster.Nodes[2]
	third.Kill()
	l.write(1)
	second.Kill()
	killed := time.Now()

	l.write(20)
	took := time.Since(killed)
	r.Logf("the survivor took writes after %v", took.Round(time.Millisecond))
	if took < 5*time.Second || took > 30*time.Second {
		r.Errorf("want about 10 s")
	}
	l.check(0, survivor)
	r.awaitLogged(survivor, "unclean recovery")

	r.startNodes()
	r.must(r.cluster.AwaitWhole(r.Context()))
	r.must(r.cluster.AwaitTopic(r.Context(), topic, 3))
	l.write(1)
	l.check(0, r.cluster.Nodes...)
}

// The page cache outlives a process, so kill -9 may lose nothing even without fsync.
func TestAsyncFlushSurvivesKills(t *testing.T) {
	t.Parallel()
	r := newStorageRig(t, 3, "--flush", "async")
	r.startNodes()
	l := r.newLedger(topic, 3)
	for _, kill := range []func(){r.cluster.Nodes[0].Kill, r.cluster.Kill} {
		l.write(100)
		kill()
		r.startNodes()
		r.must(r.cluster.AwaitWhole(r.Context()))
		l.check(0, r.cluster.Nodes...)
	}
	l.checkEachAsLeader()
}
