package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// Joiner lays out a [Tercet] node that will join through the seed. It is one of [Cluster.Nodes] only once it is put there.
func (c *Cluster) Joiner(ctx context.Context, id int32, seed *Node) (*Node, error) {
	dir, err := os.MkdirTemp(c.dir, fmt.Sprint("node-", id, "-"))
	if err != nil {
		return nil, err
	}
	node := &Node{ID: id, broker: seed.broker, dir: dir}
	return node, node.Relocate(ctx, seed)
}

// Relocate gives a [Tercet] node that is down new ports, and a command line that names no other node but the seeds.
func (n *Node) Relocate(ctx context.Context, seeds ...*Node) (err error) {
	if n.offset, err = reserveOffset(); err != nil {
		return err
	}
	n.command, err = n.broker.prepare(ctx, n, []*Node{n})
	n.command = append(n.command, "--node-id", fmt.Sprint(n.ID))
	var addresses []string
	for _, seed := range seeds {
		addresses = append(addresses, seed.PeerAddress())
	}
	if len(seeds) > 0 {
		n.command = append(n.command, "--join", strings.Join(addresses, ","))
	}
	return err
}

// PeerAddress is where the node listens for the others.
func (n *Node) PeerAddress() string { return address(peerPort + n.offset) }

// Ready returns nil if the node can serve, and otherwise what it says.
func (n *Node) Ready(ctx context.Context) error { return n.broker.ready(ctx, n) }

// Administer runs a `tercet` command against the node, and returns its output. An error has its standard error.
func (n *Node) Administer(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	var complaint strings.Builder
	cmd := exec.CommandContext(ctx, n.command[0], append(args, "--server", n.URL())...)
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("tercet %s: %w: %s", strings.Join(args, " "), err, complaint.String())
	}
	return string(output), nil
}

// A Roster is a part of what `tercet node list --json` prints.
type Roster struct {
	Nodes    []Member
	Balanced bool
}

// A Member is one node of a [Roster].
type Member struct {
	ID             int32
	Address, State string
	Alive          bool
	Replicas       int
}

// Members is `tercet node list`.
func (n *Node) Members(ctx context.Context) (list Roster, err error) {
	output, err := n.Administer(ctx, "node", "list", "--json")
	if err == nil {
		err = json.Unmarshal([]byte(output), &list)
	}
	return list, err
}

// Remove runs `tercet node remove` against a node, which may be the one that leaves, and waits until that has exited.
func (c *Cluster) Remove(ctx context.Context, leaver, through *Node) error {
	if _, err := through.Administer(ctx, "node", "remove", fmt.Sprint(leaver.ID)); err != nil {
		return err
	}
	c.Nodes = slices.DeleteFunc(slices.Clone(c.Nodes), func(node *Node) bool { return node == leaver })
	return leaver.AwaitExit()
}

// AwaitExit returns nil once the node has ended by itself, with status 0.
func (n *Node) AwaitExit() error {
	process := n.Process
	n.Process = nil
	watchdog := time.AfterFunc(Patience, process.Kill)
	if err := process.Wait(); !watchdog.Stop() || err != nil {
		return errors.Join(fmt.Errorf("node %d did not stop cleanly by itself:\n%s", n.ID, Tail(n.logPath(), 20)), err)
	}
	return nil
}
