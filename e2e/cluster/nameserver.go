package cluster

import (
	"context"
	"fmt"
	"net"
	"strings"
)

// NameServer runs `tercet nameserver`. The nodes of such a cluster know nothing of each other.
type NameServer struct{ Binary string }

func (s NameServer) prepare(_ context.Context, node *Node, _ []*Node) ([]string, error) {
	return []string{s.Binary, "nameserver", "--host", host, "--port-offset", fmt.Sprint(node.offset)}, nil
}

func (NameServer) ready(ctx context.Context, node *Node) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", node.NameServerAddress())
	if err != nil {
		return err
	}
	return conn.Close()
}

// RocketMQAddress is where a [Tercet] node serves RocketMQ's remoting protocol.
func (n *Node) RocketMQAddress() string { return address(remotingPort + n.offset) }

// NameServerAddress is where a [NameServer] listens, or the one inside a [Tercet] node.
func (n *Node) NameServerAddress() string { return address(namingPort + n.offset) }

// NameServers lists every node's name server as RocketMQ's clients take them: joined by semicolons.
func (c *Cluster) NameServers() string {
	var addresses []string
	for _, node := range c.Nodes {
		addresses = append(addresses, node.NameServerAddress())
	}
	return strings.Join(addresses, ";")
}
