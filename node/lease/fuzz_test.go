package lease

import (
	"testing"

	"tercet/node/controller"
	"tercet/node/queue"
	"tercet/node/shard"
	"tercet/storage/batch"
	"tercet/storage/codec"
	"tercet/transport/fuzzseed"
)

// An input is a tell from a third node, which then falls silent. Whatever it said, the others go on.
func FuzzTell(f *testing.F) {
	first := ticket{queue: theQueue, partition: thePartition, token: 9}
	tell := func(ops ...op) []byte {
		w := codec.Writer{Buf: header{shard: theShard, term: 1, life: 1, number: 1, opening: true}.encode()}
		for _, o := range ops {
			o.encode(&w)
		}
		return w.Buf
	}
	attach := op{verb: opAttach, ticket: first, ask: 1, consumer: 2, rank: 3, exclusive: true}
	fuzzseed.Add(f,
		tell(op{verb: opHold, ticket: first, term: 1, amount: queue.Amount{Bytes: 1}}, op{verb: opReturn, ticket: first, delivered: true}),
		tell(attach, op{verb: opCredit, consumer: 2, amount: queue.Amount{Count: 2, Bytes: 100}}, op{verb: opBarrier, ask: 2}),
		tell(attach, op{verb: opDetach, ticket: first, ask: 2, consumer: 2}, op{verb: opGet, ticket: first, ask: 3}),
		tell(op{verb: opInspect, ticket: first, ask: 1}, op{verb: opPurge, ticket: first, ask: 2}))
	f.Fuzz(func(t *testing.T, call []byte) {
		s := newScene(t, controller.Policy{MaxReturns: new(int64(5))})
		s.publish(3)
		_ = s.dispatcher.Tell(3, call)
		s.pass(maxSilence + lossGrace + 3*shard.TickInterval)
		s.wantBalanced()
		live := s.lane().Live(queue.Span{To: 3}).Count()
		k := s.nodes[1].consume(3, Terms{Exclusive: true})
		s.await("the live messages have come", func() bool { return len(k.got) == int(live) })
	})
}

// An input is the answer to a poll.
func FuzzEvents(f *testing.F) {
	var w codec.Writer
	(&event{ask: 1, Census: Census{Messages: 2, Consumers: 3}, rank: 4}).encode(&w)
	(&event{
		outcome: granted, consumer: 2, ticket: ticket{queue: theQueue, partition: thePartition, offset: 7, token: 9}, redelivered: true, returns: 1,
		message: Message{TimeMillis: 8, Content: batch.Record{Value: []byte("body")}.Content()},
	}).encode(&w)
	fuzzseed.Add(f, w.Buf)
	f.Fuzz(func(t *testing.T, events []byte) {
		s := newScene(t, controller.Policy{})
		client := s.nodes[0].Client
		for r := codec.NewReader(events); r.Len() > 0; {
			e := decodeEvent(r)
			if r.Err() != nil {
				break
			}
			var w codec.Writer
			e.encode(&w)
			wantEqual(t, "the event, encoded and decoded", decodeEvent(codec.NewReader(w.Buf)), e)
			client.linkTo(theShard).receive(&e)
		}
		wantEqual(t, "what a node with no consumer holds", client.holdings, 0)
	})
}
