package amqp

import (
	"cmp"
	"time"

	"tercet/node/amqp091"
	"tercet/node/controller"
	"tercet/node/lease"
)

// A Taker is one of a queue's consumers on this node, or a channel that holds messages of it without being one.
type Taker struct {
	// Tag is empty for such a channel.
	Tag, Address, User string
	// Prefetch is 0 for no limit. Full says that it is sent nothing until it settles something.
	Prefetch, Held int
	Full           bool
	// Partition and Offset are of the message that it has held for longest, if that is known.
	Partition      controller.PartitionID
	Offset         int64
	Oldest, Newest time.Duration
	// Next is the offset that a stream's consumer is to be sent.
	Next int64
}

// TakersOf lists them.
func (s *Server) TakersOf(q *controller.Queue) (all []Taker) {
	for _, c := range s.connections {
		c.eachChannel(func(ch *channel) { all = append(all, ch.takersOf(q)...) })
	}
	return all
}

func (ch *channel) takersOf(q *controller.Queue) (takers []Taker) {
	var places map[*consumer]int
	add := func(c *consumer, t Taker) {
		if places == nil {
			places = map[*consumer]int{}
		}
		t.Address, t.User = ch.conn.conn.RemoteAddress(), ch.conn.session.User()
		places[c], takers = len(takers), append(takers, t)
	}
	for _, c := range ch.consumers {
		if c.queue != nil && c.queue.ID == q.ID {
			add(c, c.survey())
		}
	}
	count := func(o outstanding) {
		if o.deadline == 0 || o.delivery != nil && o.delivery.Queue() != q.ID || o.delivery == nil && o.consumer.queue.ID != q.ID {
			return
		}
		timeout, holder := ch.server.ackTimeout(q, nil), o.consumer
		if holder != nil {
			timeout = holder.timeout
		}
		if _, found := places[holder]; !found { // it was got, or its consumer has been cancelled
			holder = nil
		}
		if _, found := places[holder]; !found {
			add(nil, Taker{})
		}
		takers[places[holder]].Hold(o.delivery, ch.now()-(o.deadline-timeout))
	}
	if ch.tx != nil {
		for _, j := range ch.tx.verdicts {
			count(j.outstanding)
		}
	}
	for _, o := range ch.unacked {
		count(o)
	}
	return takers
}

func (c *consumer) survey() Taker {
	ch, t := c.channel, Taker{Tag: c.tag}
	if !c.noAck {
		t.Prefetch, t.Full = cmp.Or(ch.prefetch, ch.sharedPrefetch), c.creditLeft() <= 0
	}
	if r := c.stream; r != nil {
		if t.Next = r.offset; len(r.unsent) > 0 {
			t.Next = r.unsent[0].Offset
		}
	}
	return t
}

// Hold counts a delivery, which is nil for a stream's.
func (t *Taker) Hold(d *lease.Delivery, age time.Duration) {
	if t.Held++; t.Held == 1 || age < t.Newest {
		t.Newest = age
	}
	if t.Held == 1 || age > t.Oldest {
		if t.Oldest = age; d != nil {
			t.Partition, t.Offset = d.Partition(), d.Offset()
		}
	}
}

// Declared returns a queue's type, and those of its arguments that mean something.
func Declared(q *controller.Queue) (queueType string, arguments map[string]any) {
	arguments = map[string]any{}
	for _, field := range argumentsOf(q) {
		if text, is := amqp091.Text(field.Value); is {
			field.Value = text
		}
		arguments[field.Name] = field.Value
	}
	queueType, _ = arguments[argQueueType].(string)
	return cmp.Or(queueType, classic), arguments
}
