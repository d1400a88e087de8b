package sim

import (
	"errors"

	"tercet/node"
	"tercet/node/api"
	"tercet/node/auth"
	"tercet/node/operator"
	"tercet/sim/workload"
)

var errNoOperator = errors.New("the node is down, or has no cluster yet")

func (m *member) configureReplay(config *node.Config) {
	config.AMQPAddress = amqpAddress(m.id)
	config.RocketMQAddress, config.RocketMQAdvertised = brokerAddress(m.id), brokerAddress(m.id)
}

// console implements [auth.Conn] for the operator.
type console struct{}

func (console) RemoteAddress() string { return "console:1" }
func (console) CertifiedName() string { return "" }

// replayEnv stands in for HTTP, which is not simulated.
func (r *run) replayEnv() workload.ReplayEnv {
	return workload.ReplayEnv{
		List:   callOperator(r, (*operator.Operator).DeadLetters),
		Replay: callOperator(r, (*operator.Operator).Replay),
		Browse: callOperator(r, func(o *operator.Operator, s *auth.Session, b workload.Browsing, done func(api.Messages, error)) {
			o.Browse(s, b.Ref, b.Browse, done)
		}),
	}
}

// callOperator takes a question to a node's loop, and the answer to the clients'. A node that dies gives none.
func callOperator[Q, A any](r *run, method func(*operator.Operator, *auth.Session, Q, func(A, error))) workload.OperatorCall[Q, A] {
	return func(id int32, question Q, done func(A, error)) {
		var none A
		answer := func(a A, err error) { r.clients.Do(func() { done(a, err) }) }
		for _, m := range r.members {
			if n := m.node; m.id == id && n != nil {
				m.host.Process().Do(func() {
					if n.Broker() == nil {
						answer(none, errNoOperator)
					} else {
						method(n.Operator(), n.Gate().OpenAsRoot(auth.Client{Protocol: "http", Conn: console{}}), question, answer)
					}
				})
				return
			}
		}
		answer(none, errNoOperator)
	}
}
