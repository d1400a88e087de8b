package operator

import (
	"encoding/json"
	"fmt"
	"time"

	"tercet/node/await"
	"tercet/node/broker"
)

// askTimeout is how long a node that seems alive may take to answer.
const askTimeout = 3 * time.Second

// A procedure is a question that nodes put to each other. Both ways are JSON, so that they can gain fields.
type procedure[Q, A any] broker.Procedure

// serve sets how this node answers.
func (p procedure[Q, A]) serve(o *Operator, answer func(question Q, reply func(A, error))) {
	o.Broker.Handle(broker.Procedure(p), func(_ int32, args []byte, reply func([]byte, error)) {
		var question Q
		if err := json.Unmarshal(args, &question); err != nil {
			reply(nil, err)
			return
		}
		if !o.Broker.Formed() {
			reply(nil, broker.ErrNoLeader)
			return
		}
		answer(question, func(a A, err error) {
			if err != nil {
				reply(nil, err)
				return
			}
			reply(json.Marshal(a))
		})
	})
}

// ask puts the question to one node, which may be this one.
func (p procedure[Q, A]) ask(o *Operator, node int32, question Q, done func(A, error)) {
	var answer A
	args, err := json.Marshal(question)
	if err == nil && !o.Broker.Alive(node) {
		err = fmt.Errorf("%w: node %d is down", broker.ErrNoLeader, node)
	}
	if err != nil {
		done(answer, err)
		return
	}
	o.Broker.Call(node, broker.Procedure(p), args, askTimeout, func(result []byte, err error) {
		if err == nil {
			err = json.Unmarshal(result, &answer)
		}
		done(answer, err)
	})
}

// A nodeAnswer is what one node said, or why it did not.
type nodeAnswer[A any] struct {
	node   int32
	answer A
	err    error
}

// askAll puts the question to every node of the cluster.
func (p procedure[Q, A]) askAll(o *Operator, question Q, done func([]nodeAnswer[A])) {
	members := o.Broker.Members()
	answers := make([]nodeAnswer[A], len(members))
	await.Each(len(members), func(i int, finished func()) {
		node := members[i].ID.Node()
		p.ask(o, node, question, func(answer A, err error) {
			answers[i] = nodeAnswer[A]{node, answer, err}
			finished()
		})
	}, func() { done(answers) })
}
