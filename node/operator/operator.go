// Package operator answers an operator's questions about the whole cluster, from any node, and makes an operator's
// changes. It runs on the loop, so the simulator runs it too; package admin puts it on HTTP.
//
// Each method takes the caller's session and checks its rights. It calls back exactly once, with a value that the loop
// never changes afterwards. A node or a shard that cannot be asked makes an answer partial, and the answer says so.
package operator

import (
	"log/slog"

	"tercet/node/amqp"
	"tercet/node/broker"
	"tercet/transport"
)

// Options is what an [Operator] is made from.
type Options struct {
	Loop   transport.Loop
	Logger *slog.Logger
	Broker *broker.Broker
	AMQP   *amqp.Server

	Process Process
}

// An Operator is one node's.
type Operator struct {
	Options
	consumers consumerState
	messages  messageState
	cluster   clusterState
}

// New makes one, which serves its peers from now on.
func New(options Options) *Operator {
	o := &Operator{Options: options}
	o.serveCluster()
	o.serveConsumers()
	o.serveMessages()
	o.serveManagement()
	return o
}

// Each subject numbers its procedures from one of these.
const (
	firstClusterProcedure = broker.ProcOperator + 16*iota
	firstConsumerProcedure
	firstMessageProcedure
	firstManagementProcedure
)

// countGiven is for the parameters of a request that exclude each other.
func countGiven(parameters ...bool) (count int) {
	for _, given := range parameters {
		if given {
			count++
		}
	}
	return count
}
