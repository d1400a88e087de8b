package cluster

import (
	"context"
	"slices"
)

// StandIn runs a program in a broker's place. Its command gets five more arguments: the node's directory, and then
// where to listen for AMQP, RocketMQ, a bare loop and, last, Kafka.
type StandIn struct{ Command []string }

func (s StandIn) prepare(_ context.Context, node *Node, _ []*Node) ([]string, error) {
	return slices.Concat(s.Command, []string{
		node.dir, node.AMQPAddress(), node.RocketMQAddress(), node.BareLoopAddress(), address(kafkaPort + node.offset),
	}), nil
}

func (StandIn) ready(ctx context.Context, node *Node) error { return Kafka{}.ready(ctx, node) }

// BareLoopAddress is where a [StandIn] serves its bare loop.
func (n *Node) BareLoopAddress() string { return address(peerPort + n.offset) }
