package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os/exec"
	"syscall"
	"time"

	"tercet/e2e/cluster"
)

// crashPatience is how long a node has to reach an armed failpoint.
const crashPatience = 25 * time.Second

// A fault strikes a victim, and ends with every node running. It reports whether it took effect.
type fault struct {
	name   string
	inject func(ctx context.Context, victim *cluster.Node, random *rand.Rand) (fired bool, err error)
}

// A nemesis deals faults from a shuffled deck, so that a long run has every kind.
type nemesis struct {
	cluster      *cluster.Cluster
	links        *cluster.Links
	random       *rand.Rand
	faults, deck []fault
	tried, fired map[string]int
}

func newNemesis(c *cluster.Cluster, links *cluster.Links, seed uint64) *nemesis {
	n := &nemesis{
		cluster: c, links: links, random: rand.New(rand.NewPCG(seed, 0)),
		tried: map[string]int{}, fired: map[string]int{},
	}
	n.faults = []fault{
		n.outage("kill -9 one", func(victim *cluster.Node) error { victim.Kill(); return nil }),
		n.outage("kill -9 two", func(victim *cluster.Node) error { victim.Kill(); n.next(victim).Kill(); return nil }),
		n.outage("kill -9 all", func(*cluster.Node) error { c.Kill(); return nil }),
		n.outage("SIGTERM", (*cluster.Node).Stop),
		n.outage("SIGSTOP", func(victim *cluster.Node) error { return victim.Process.Signal(syscall.SIGSTOP) }),
		// Each pair is a sender and a receiver, counted from the victim.
		n.cut("cut: isolate a node", [][2]int{{0, 1}, {1, 0}, {0, 2}, {2, 0}}),
		n.cut("cut: one link", [][2]int{{0, 1}, {1, 0}}),
		n.cut("cut: a node cannot send", [][2]int{{0, 1}, {0, 2}}),
		n.cut("cut: a node cannot hear", [][2]int{{1, 0}, {2, 0}}),
		n.crash("log-written", 300, nil),
		n.crash("segment-renamed", 3, nil),
		n.crash("checkpoint-synced", 2, nil),
		n.crash("checkpoint-committed", 2, nil),
		n.crash("segment-deleted", 2, nil),
		n.crash("batches-moved", 1, nil),
		n.crash("repair-copied", 2, &cluster.Wipe),
	}
	for _, damage := range cluster.Damages {
		n.faults = append(n.faults, n.damage(damage))
	}
	return n
}

// strike lets the cluster work for a while, and then injects one fault.
func (n *nemesis) strike(ctx context.Context) error {
	if len(n.deck) == 0 {
		for _, i := range n.random.Perm(len(n.faults)) {
			n.deck = append(n.deck, n.faults[i])
		}
	}
	next, victim := n.deck[0], n.cluster.Nodes[n.random.IntN(len(n.cluster.Nodes))]
	n.deck = n.deck[1:]
	// A generator for each fault keeps the schedule the same, whatever one of them draws.
	random := rand.New(rand.NewPCG(n.random.Uint64(), 0))
	pause(ctx, between(random, 500*time.Millisecond, 3*time.Second))
	if err := errors.Join(ctx.Err(), n.cluster.Crashed()); err != nil {
		return err
	}
	log.Printf("%s, node %d (history time %.1fs)", next.name, victim.ID, now().Seconds())
	n.tried[next.name]++
	fired, err := next.inject(ctx, victim, random)
	if fired {
		n.fired[next.name]++
	}
	if err != nil {
		return fmt.Errorf("%s, node %d: %w", next.name, victim.ID, err)
	}
	return nil
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}

func (n *nemesis) next(node *cluster.Node) *cluster.Node {
	return n.cluster.Nodes[int(node.ID)%len(n.cluster.Nodes)]
}

// outage is a fault that begins, lasts a few seconds, and is healed.
func (n *nemesis) outage(name string, begin func(*cluster.Node) error) fault {
	return fault{name, func(ctx context.Context, victim *cluster.Node, random *rand.Rand) (bool, error) {
		if err := begin(victim); err != nil {
			return false, err
		}
		pause(ctx, between(random, 200*time.Millisecond, 6*time.Second))
		n.links.Heal()
		if victim.Process != nil {
			_ = victim.Process.Signal(syscall.SIGCONT) // if it has ended, Start says so
		}
		return true, n.cluster.Start(ctx)
	}}
}

func (n *nemesis) cut(name string, ways [][2]int) fault {
	return n.outage(name, func(victim *cluster.Node) error {
		ids := []int32{victim.ID, n.next(victim).ID, n.next(n.next(victim)).ID}
		for _, way := range ways {
			n.links.Cut(ids[way[0]], ids[way[1]])
		}
		return nil
	})
}

func (n *nemesis) damage(damage cluster.Damage) fault {
	return fault{"damage: " + damage.Name, func(ctx context.Context, victim *cluster.Node, random *rand.Rand) (bool, error) {
		if err := n.harm(ctx, victim, damage, random); err != nil {
			return false, err
		}
		return true, n.mend(ctx, victim)
	}}
}

// harm leaves the victim down. It waits for the others to be whole, since only a minority may lose data.
func (n *nemesis) harm(ctx context.Context, victim *cluster.Node, damage cluster.Damage, random *rand.Rand) error {
	if err := n.cluster.AwaitWhole(ctx); err != nil {
		return err
	}
	ending := "kill -9"
	if random.IntN(3) == 0 {
		ending = "a clean stop"
		if err := victim.Stop(); err != nil {
			return err
		}
	}
	victim.Kill()
	what, err := damage.Apply(victim, random)
	log.Printf("  after %s: %s", ending, what)
	return err
}

func (n *nemesis) mend(ctx context.Context, victim *cluster.Node) error {
	if err := n.cluster.Start(ctx); err != nil {
		return err
	}
	return n.cluster.AwaitRepair(ctx, victim)
}

// crash restarts the victim so that it dies at one of its first passes of a failpoint. Some failpoints are
// reached only after damage.
func (n *nemesis) crash(point string, passes int, damage *cluster.Damage) fault {
	return fault{"failpoint: " + point, func(ctx context.Context, victim *cluster.Node, random *rand.Rand) (bool, error) {
		terms := "return(true)"
		if skip := random.IntN(passes); skip > 0 {
			terms = fmt.Sprintf("%d*off->%s", skip, terms)
		}
		if damage != nil {
			if err := n.harm(ctx, victim, *damage, random); err != nil {
				return false, err
			}
		}
		victim.Kill()
		if err := victim.Launch("GO_FAILPOINTS=" + point + "=" + terms); err != nil {
			return false, err
		}
		armed := victim.Process
		for end := time.Now().Add(crashPatience); !armed.Exited() && time.Now().Before(end); {
			if !pause(ctx, 20*time.Millisecond) {
				return false, ctx.Err()
			}
		}
		fired := armed.Exited()
		victim.Kill()
		if status := armed.Wait(); !wasKilled(status) {
			return false, errors.Join(errors.New("the node ended by itself, and not at the failpoint"), status)
		}
		if !fired {
			log.Print("  the node did not reach it")
		}
		if damage != nil {
			return fired, n.mend(ctx, victim)
		}
		return fired, n.cluster.Start(ctx)
	}}
}

func wasKilled(status error) bool {
	exit, ok := errors.AsType[*exec.ExitError](status)
	return ok && exit.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
}
