// Package cluster runs Tercet or Apache Kafka as real processes on loopback. It needs Linux.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Broker is a product that a cluster can be made of: [Tercet] or [Kafka].
type Broker interface {
	// prepare readies a node's directory for its first start, and returns its command line.
	prepare(ctx context.Context, node *Node, all []*Node) ([]string, error)
	// ready returns nil once the node can serve.
	ready(ctx context.Context, node *Node) error
}

// Cluster is a set of nodes and their data. It is for use by one goroutine.
type Cluster struct {
	Nodes []*Node // Nodes[i] has id i+1, until one is removed
	dir   string
}

// Node is one member of a cluster. It keeps its ports and data across restarts.
type Node struct {
	ID int32
	// Process is nil while the node is meant to be down.
	Process *Process

	broker  Broker
	offset  int
	dir     string
	command []string
}

// New lays out a cluster in a new directory inside parent, without starting it.
func New(ctx context.Context, broker Broker, size int, parent string) (*Cluster, error) {
	dir, err := os.MkdirTemp(parent, "cluster-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir}
	if err := c.layOut(ctx, broker, size); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) layOut(ctx context.Context, broker Broker, size int) error {
	for id := int32(1); int(id) <= size; id++ {
		offset, err := reserveOffset()
		if err != nil {
			return err
		}
		dir := filepath.Join(c.dir, fmt.Sprint("node-", id))
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
		c.Nodes = append(c.Nodes, &Node{ID: id, broker: broker, offset: offset, dir: dir})
	}
	for _, node := range c.Nodes {
		command, err := broker.prepare(ctx, node, c.Nodes)
		if err != nil {
			return err
		}
		node.command = command
	}
	return nil
}

// Start starts every node that is down, and waits until all are ready.
func (c *Cluster) Start(ctx context.Context) error {
	for _, node := range c.Nodes {
		if node.Process != nil {
			continue
		}
		if err := node.Launch(); err != nil {
			return err
		}
	}
	for _, node := range c.Nodes {
		err := Retry(ctx, 5*time.Millisecond, func(ctx context.Context) error {
			if c.Crashed() != nil {
				return nil // reported below; waiting on is pointless
			}
			return node.broker.ready(ctx, node)
		})
		if err != nil {
			return fmt.Errorf("node %d is not ready: %w", node.ID, err)
		}
	}
	return c.Crashed()
}

// Crashed returns an error if a node has ended without being killed.
func (c *Cluster) Crashed() error {
	for _, node := range c.Nodes {
		if node.Process != nil && node.Process.Exited() {
			return errors.Join(fmt.Errorf("node %d ended by itself", node.ID), node.Process.Wait())
		}
	}
	return nil
}

// Kill is kill -9 of every node.
func (c *Cluster) Kill() {
	for _, node := range c.Nodes {
		node.Kill()
	}
}

// Close kills the nodes, gives up their ports, and deletes their data and logs. It is called once.
func (c *Cluster) Close() error {
	c.Kill()
	for _, node := range c.Nodes {
		releaseOffset(node.offset)
	}
	return os.RemoveAll(c.dir)
}

// Dir holds the nodes' data and logs.
func (c *Cluster) Dir() string { return c.dir }

// Brokers lists the nodes' Kafka addresses.
func (c *Cluster) Brokers() []string {
	var addresses []string
	for _, node := range c.Nodes {
		addresses = append(addresses, address(kafkaPort+node.offset))
	}
	return addresses
}

// Logs returns the end of each node's log.
func (c *Cluster) Logs() string {
	var text strings.Builder
	for _, node := range c.Nodes {
		fmt.Fprintf(&text, "--- node %d\n%s\n", node.ID, Tail(node.logPath(), 60))
	}
	return text.String()
}

// Launch starts a node that is down, with more environment variables, and does not wait for it.
func (n *Node) Launch(env ...string) (err error) {
	cmd := exec.Command(n.command[0], n.command[1:]...)
	cmd.Env = append(os.Environ(), env...)
	n.Process, err = StartProcess(cmd, n.logPath())
	return err
}

// Stop is SIGTERM. It returns an error unless the node exits cleanly.
func (n *Node) Stop() error {
	process := n.Process
	n.Process = nil
	watchdog := time.AfterFunc(Patience, process.Kill)
	defer watchdog.Stop()
	if err := errors.Join(process.Signal(syscall.SIGTERM), process.Wait()); err != nil {
		return fmt.Errorf("stopping node %d: %w", n.ID, err)
	}
	return nil
}

// Log returns all that the node has logged, in every life.
func (n *Node) Log() string { return Tail(n.logPath(), math.MaxInt) }

// Kill is kill -9. [Cluster.Start] brings the node back.
func (n *Node) Kill() {
	if n.Process != nil {
		n.Process.Kill()
		n.Process = nil
	}
}

// DataDir is where the node keeps its data.
func (n *Node) DataDir() string { return filepath.Join(n.dir, "data") }

func (n *Node) logPath() string { return filepath.Join(n.dir, "log") }

// peerList joins each node's id and peer address with separator, and the nodes with commas.
func peerList(nodes []*Node, separator string) string {
	var peers []string
	for _, node := range nodes {
		peers = append(peers, fmt.Sprint(node.ID, separator, address(peerPort+node.offset)))
	}
	return strings.Join(peers, ",")
}
