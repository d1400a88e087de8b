package sim

import (
	"time"

	"tercet/checker"
	"tercet/sim/scenario"
)

// reunion is how long after a fault's end a node may still go unheard: a dial that was under way takes 3 s to fail.
const reunion = 5 * time.Second

func amqpAddress(id int32) string { return hostName(id) + ":5672" }

func (r *run) hasAMQP() bool { return r.plan.Workload.AMQP.Enabled }

// queueLeader draws a queue, and returns a member that believes itself its leader.
func (r *run) queueLeader() []*member {
	queues := r.workload.AMQPQueues()
	queue := queues[r.rand.IntN(len(queues))]
	for _, m := range shuffled(r, r.members) {
		if m.awake() {
			if leader, known := m.node.QueueLeader("/", queue); known && leader == m.id {
				return []*member{m}
			}
		}
	}
	return nil
}

// excuseLeases tells the checkers when a fault may keep a queue's leader from hearing a live node. A crash does
// not, until the node is back and has yet to hear the others.
func (r *run) excuseLeases(kind scenario.Kind, victims []*member, span time.Duration) {
	span = min(span, r.plan.Duration.Duration-r.world.Now())
	switch {
	case kind.DividesNodes() || kind == scenario.Clog || kind == scenario.Reset:
		r.recordCut(0, 0, span, true)
	case kind == scenario.Pause:
		for _, m := range victims {
			r.recordCut(m.id, 0, span, true)
		}
		r.recordCut(0, span, span, true)
	}
}

// recordCut takes times from now. Node 0 is every node.
func (r *run) recordCut(node int32, from, to time.Duration, divides bool) {
	now := r.world.Now()
	r.history.RecordCut(checker.Cut{Span: checker.Span{Start: now + from, End: now + to + reunion}, Node: node, Divides: divides})
}
