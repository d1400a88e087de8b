package lease

import (
	"tercet/node/controller"
	"tercet/node/queue"
	"tercet/node/shard"
	"tercet/storage/codec"
)

// The messages between a client and a dispatcher. Their numbers pass between releases.
//
//	tell           header | op...
//	poll           header
//	poll's answer  event...

// A header names a session.
type header struct {
	shard shard.ID
	term  uint64
	// life is drawn when the client starts, and number rises with each session that it opens.
	life, number uint64
	// opening marks a session's first tell. On a poll it asks for answers only, at once: the node has no memory for
	// more messages. A dispatcher may ignore that.
	opening bool
}

func (h header) encode() []byte {
	var w codec.Writer
	w.Uint(uint64(h.shard))
	w.Uint(h.term)
	w.Uint(h.life)
	w.Uint(h.number)
	w.Bool(h.opening)
	return w.Buf
}

func decodeHeader(r *codec.Reader) header {
	return header{shard: shard.ID(r.Uint()), term: r.Uint(), life: r.Uint(), number: r.Uint(), opening: r.Bool()}
}

// ShardOf says which dispatcher a tell or a poll is for.
func ShardOf(call []byte) shard.ID { return decodeHeader(codec.NewReader(call)).shard }

type verb byte

const (
	// opHold reports a lease, and opReturn gives one up.
	opHold verb = iota + 1
	opReturn
	// opCredit limits all that a consumer is to be granted in this session.
	opCredit
	// The rest are asks. Each is answered once, after the grants that came before it.
	opAttach
	opDetach
	opBarrier
	opGet
	opPurge
	opInspect
	// opTake is granted many messages before it is answered.
	opTake
	opLocate
)

// A ticket names one lease.
type ticket struct {
	queue     controller.QueueID
	partition controller.PartitionID
	offset    int64
	// token tells it from other leases on the same message.
	token uint32
}

func (t ticket) encode(w *codec.Writer) {
	w.Uint(uint64(t.queue))
	w.Uint(uint64(t.partition))
	w.Int(t.offset)
	w.Uint(uint64(t.token))
}

func decodeTicket(r *codec.Reader) ticket {
	return ticket{
		queue: controller.QueueID(r.Uint()), partition: controller.PartitionID(r.Uint()), offset: r.Int(), token: uint32(r.Uint()),
	}
}

// An op is one thing that a client tells. Each verb uses a few of the fields.
type op struct {
	verb verb
	ticket
	// term is that in which a lease was granted.
	term uint64
	// delivered says that a returned message has reached an application.
	delivered bool
	// amount is a credit or what is left of a take. For a lease it has the size, and on its return the new tally.
	amount        queue.Amount
	ask, consumer uint64
	priority      int64
	// rank is a consumer's seniority, or zero if it is new.
	rank      int64
	exclusive bool
	// partitions are those of a take, rising. No other verb encodes them.
	partitions []controller.PartitionID
}

// takesMessages reports whether it is an ask whose answer waits while its node has no memory.
func (o *op) takesMessages() bool { return o.verb == opGet || o.verb == opTake }

// rejoins reports whether it attaches a consumer that an earlier session had.
func (o *op) rejoins() bool { return o.verb == opAttach && o.rank != 0 }

func (o *op) encode(w *codec.Writer) {
	w.Byte(byte(o.verb))
	o.ticket.encode(w)
	w.Uint(o.term)
	w.Bool(o.delivered)
	w.Int(o.amount.Count)
	w.Int(o.amount.Bytes)
	w.Uint(o.ask)
	w.Uint(o.consumer)
	w.Int(o.priority)
	w.Int(o.rank)
	if w.Bool(o.exclusive); o.verb == opTake {
		w.Count(len(o.partitions))
		for _, id := range o.partitions {
			w.Uint(uint64(id))
		}
	}
}

func decodeOp(r *codec.Reader) op {
	o := op{
		verb: verb(r.Byte()), ticket: decodeTicket(r), term: r.Uint(), delivered: r.Bool(),
		amount: queue.Amount{Count: r.Int(), Bytes: r.Int()}, ask: r.Uint(), consumer: r.Uint(),
		priority: r.Int(), rank: r.Int(), exclusive: r.Bool(),
	}
	if o.verb == opTake {
		for range r.Count() {
			o.partitions = append(o.partitions, controller.PartitionID(r.Uint()))
		}
	}
	return o
}

type outcome byte

const (
	succeeded outcome = iota
	// granted comes with a message. It answers a get, is part of a take, or else is for no ask.
	granted
	// absent says that the shard has no such queue, or not yet.
	absent
	excluded
)

var errorOf = map[outcome]error{succeeded: nil, granted: nil, absent: controller.ErrUnknownQueue, excluded: ErrExclusive}

// An event is a grant, an answer, or both.
type event struct {
	outcome       outcome
	ask, consumer uint64
	Census
	// rank is a consumer's, or the offset at which a located lane starts.
	rank int64

	ticket
	redelivered bool
	returns     int64
	message     Message
}

// A Census counts a queue's consumers, and the messages that none of them holds.
type Census struct{ Messages, Consumers int64 }

func (e *event) encode(w *codec.Writer) {
	w.Byte(byte(e.outcome))
	w.Uint(e.ask)
	w.Uint(e.consumer)
	w.Int(e.Messages)
	w.Int(e.Consumers)
	if w.Int(e.rank); e.outcome == granted {
		e.ticket.encode(w)
		w.Bool(e.redelivered)
		w.Int(e.returns)
		w.Int(e.message.TimeMillis)
		w.Bytes(e.message.Content)
	}
}

// encodeEvents sizes its buffer first, since growing it would copy the messages several times.
func encodeEvents(events []event) []byte {
	size := 0
	for i := range events {
		size += len(events[i].message.Content) + 48
	}
	w := codec.Writer{Buf: make([]byte, 0, size)}
	for i := range events {
		events[i].encode(&w)
	}
	return w.Buf
}

func decodeEvent(r *codec.Reader) event {
	e := event{
		outcome: outcome(r.Byte()), ask: r.Uint(), consumer: r.Uint(), Census: Census{Messages: r.Int(), Consumers: r.Int()}, rank: r.Int(),
	}
	if e.outcome == granted {
		e.ticket, e.redelivered, e.returns = decodeTicket(r), r.Bool(), r.Int()
		e.message = newMessage(e.offset, r.Int(), 0, r.Bytes())
	}
	return e
}
