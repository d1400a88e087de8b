package offline

import (
	"context"
	"slices"

	"tercet/node/broker"
	"tercet/node/controller"
	"tercet/node/exchange"
	"tercet/node/partition"
	"tercet/node/queue"
	"tercet/node/shard"
	"tercet/storage/batch"
)

// itemsPerCommand bounds the spans or the tallies in one.
const itemsPerCommand = 4096

// A queueWriter fills queues that stand still.
type queueWriter struct {
	*writer
	refill broker.Refill
}

// A laneTarget is a partition of the new node. It has no queue if it is a topic's.
type laneTarget struct {
	controller.Partition
	queue *controller.Queue
}

type topologyPlan struct {
	exchanges []*exchange.Exchange
	queues    []controller.QueueSpec
	bindings  []*exchange.Binding
}

func (w *writer) openQueues() (*queueWriter, error) {
	out := &queueWriter{writer: w}
	return out, w.until(func() (err error) {
		out.refill, err = w.node.Broker().BeginRefill()
		return err
	})
}

func (w *writer) changeTopology(change controller.Topology) {
	// Each sends a shard two orders, so the window must hold fewer of these than an outbox does.
	w.submit(4*leastWeight, func(done func(error)) { w.node.Broker().ChangeTopology(change, done) })
}

// declare returns the queues, in the plan's order.
func (w *queueWriter) declare(plan topologyPlan) (made []*controller.Queue, _ error) {
	for _, x := range plan.exchanges {
		w.changeTopology(controller.Topology{CreateExchange: x})
	}
	for _, spec := range plan.queues {
		if !spec.Delays() { // its exchange has made it
			w.changeTopology(controller.Topology{CreateQueue: &spec})
		}
	}
	for _, b := range plan.bindings {
		w.changeTopology(controller.Topology{Bind: b})
	}
	if err := w.wait(); err != nil {
		return nil, err
	}
	if err := w.until(w.refill.Ready); err != nil {
		return nil, err
	}
	err := w.until(func() error {
		for _, spec := range plan.queues {
			made = append(made, w.node.Broker().Queue(spec.Name))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return made, nil
}

func (w *queueWriter) send(route queue.Route, body []byte) {
	w.submit(len(route.Head)+len(body), func(done func(error)) { w.refill.Submit(route, body, writeTimeout, done) })
}

func (w *queueWriter) toPartitions(to laneTarget, head, body []byte) {
	w.send(queue.Route{Shard: to.Shard, Kind: shard.KindPartitions, Head: head}, body)
}

func (w *queueWriter) toQueues(to laneTarget, command func(term uint64) []byte) {
	w.submit(itemsPerCommand*16, func(done func(error)) {
		w.refill.Submit(queue.Route{Shard: to.Shard, Kind: shard.KindQueues}, command(w.refill.Term(to.Partition)), writeTimeout, done)
	})
}

func (w *queueWriter) skip(to laneTarget, end, offset int64) {
	if offset > end {
		w.toPartitions(to, nil, partition.SkipCommand(to.ID, offset))
	}
}

func (w *queueWriter) trim(to laneTarget, start int64) {
	if start > 0 {
		w.toPartitions(to, nil, partition.Trim{Offset: start}.Command(to.ID))
	}
}

func (w *queueWriter) hold(to laneTarget, body batch.Batch, hold partition.Hold) {
	w.toPartitions(to, hold.Head(to.Partition), body)
}

// append counts the live messages of the batch towards the queue's limit, which refuses none of them.
func (w *queueWriter) append(to laneTarget, b batch.Batch, live func(delta int32) bool) error {
	route := queue.Append(to.Partition)
	if to.queue != nil && to.queue.Policy.MaxBytes != nil {
		bytes := 0
		err := b.Each(func(delta int32, _ int64, content batch.Content) bool {
			if live(delta) {
				bytes += len(content.Value())
			}
			return true
		})
		if err != nil {
			w.fail(err)
		}
		route = queue.Offer(to.queue.ID, to.Partition, bytes, true)
	}
	w.send(route, b)
	return context.Cause(w.ctx)
}

// settle leaves a lane with just its remainder.
func (w *queueWriter) settle(to laneTarget, left remainder) {
	give := func(fate queue.Fate, spans queue.Spans) {
		for some := range slices.Chunk(spans, itemsPerCommand) {
			w.toQueues(to, func(term uint64) []byte {
				return queue.SettleCommand([]queue.Settlement{{Queue: to.queue.ID, Partition: to.ID, Term: term, Fate: fate, Spans: some}})
			})
		}
	}
	give(queue.Done, (&queue.Lane{Gone: left.kept}).Live(queue.Span{To: left.end}))
	for i, fate := range queue.Deaths {
		give(fate, left.dying[i])
	}
	for rest, first := left.returns, left.mark > 0; first || len(rest) > 0; first = false {
		some := rest[:min(len(rest), itemsPerCommand)]
		rest = rest[len(some):]
		w.toQueues(to, func(term uint64) []byte {
			return queue.ProgressCommand(term, []queue.Progress{{Queue: to.queue.ID, Partition: to.ID, Mark: left.mark, Returns: some}})
		})
	}
}
