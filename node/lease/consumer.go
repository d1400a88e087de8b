package lease

import (
	"cmp"
	"slices"
	"time"

	"tercet/node/controller"
	"tercet/node/queue"
	"tercet/transport"
	"tercet/transport/failpoint"
	"tercet/transport/probe"
)

const (
	// A consumer has credit for at most so much with each shard.
	maxCredit      = 2048
	maxCreditBytes = 1 << 20
	// Credit is raised by at least one part in creditSteps.
	creditSteps = 8
	// recallDelay is how long a consumer keeps messages that came after its room had gone.
	recallDelay = 200 * time.Millisecond
)

// A Sink is a front end's consumer.
type Sink interface {
	// Room is how many more messages it takes now. After it has risen, the sink calls [Consumer.Wake].
	Room() int
	Deliver(*Delivery)
	// Ended says that the queue has gone, or has an exclusive consumer. Its deliveries can still be ended.
	Ended(cause error)
}

// Terms is what a consumer asks for.
type Terms struct {
	// One of a higher Priority gets all that it has room for.
	Priority  int64
	Exclusive bool
	// Settled has each message settled before it is delivered.
	Settled bool
}

// A Consumer takes messages from all of a queue's shards.
type Consumer struct {
	seat
	client  *Client
	id      uint64
	queue   *controller.Queue
	terms   Terms
	sink    Sink
	sources []*source

	// buffer holds the grants that the sink has had no room for, at the budget's cost. unsent sums those, and those
	// that are being claimed.
	buffer   []*Delivery
	unsent   queue.Amount
	holdings int
	recall   transport.Timer

	started, recalling, rationed, cancelled bool
	// drained is called when a cancelled consumer's last claim has ended.
	drained func()
}

// A source is a consumer's part in one link.
type source struct {
	consumer *Consumer
	link     *link
	// attaching is the ask that is out, if any. rank is zero until one has succeeded.
	attaching *request
	rank      int64
	// Both count from the start of the session.
	received, credit queue.Amount
	dirty            bool
}

// Consume calls done before the first delivery. After an error the consumer is over.
func (c *Client) Consume(q *controller.Queue, terms Terms, sink Sink, done func(error)) *Consumer {
	consumer := &Consumer{client: c, id: c.number(), queue: q, terms: terms, sink: sink}
	c.consumers.add(consumer)
	var failure error
	unanswered := len(q.Shards())
	for _, id := range q.Shards() {
		s := consumer.addSource(c.linkTo(id))
		s.attaching = s.link.ask(s.attachOp(), func(e *event, err error) {
			s.attaching, s.rank, failure = nil, e.rank, cmp.Or(failure, err)
			if unanswered--; unanswered > 0 {
				return
			}
			if consumer.started = failure == nil; !consumer.started {
				consumer.Cancel(func() {})
			}
			done(failure)
			c.NoteChange() // the queue may have changed meanwhile
			consumer.Wake()
		})
	}
	return consumer
}

func (c *Consumer) addSource(l *link) *source {
	s := &source{consumer: c, link: l}
	c.sources, l.sources[c.id] = append(c.sources, s), s
	return s
}

func (s *source) attachOp() op {
	c := s.consumer
	return op{
		verb: opAttach, ticket: ticket{queue: c.queue.ID}, consumer: c.id, priority: c.terms.Priority, rank: s.rank, exclusive: c.terms.Exclusive,
	}
}

// restart is for a new session, whose report has the ask that this makes.
func (s *source) restart() {
	if s.received, s.credit = (queue.Amount{}), (queue.Amount{}); s.attaching != nil {
		return
	}
	s.attaching = s.link.prepare(s.attachOp(), func(e *event, err error) {
		if s.attaching, s.rank = nil, e.rank; err != nil {
			s.consumer.end(err)
		}
		s.consumer.Wake()
	})
}

// review follows a queue that has been deleted, or whose topic has grown.
func (c *Consumer) review() {
	q := c.client.QueueByID(c.queue.ID)
	switch {
	case q == c.queue || !c.started || c.cancelled:
	case q == nil:
		c.end(controller.ErrUnknownQueue)
	default:
		c.queue = q
		for _, id := range q.Shards() {
			if l := c.client.linkTo(id); l.sources[c.id] == nil {
				s := c.addSource(l)
				s.restart()
				l.tell(&s.attaching.op)
			}
		}
	}
}

func (c *Consumer) end(cause error) {
	if c.started && !c.cancelled {
		c.Cancel(func() {})
		c.drain(func() { c.sink.Ended(cause) })
	}
}

// Cancel calls done after the last delivery, when the queue has back what was on its way. If the consumer had not
// started, it never reports on that.
func (c *Consumer) Cancel(done func()) {
	if c.cancelled {
		c.client.Loop.Later(func() { c.drain(done) })
		return
	}
	c.cancelled = true
	c.client.consumers.remove(c)
	unanswered := len(c.sources)
	finish := func() {
		if unanswered--; unanswered == 0 {
			c.drain(done)
		}
	}
	for _, s := range c.sources {
		s.leave(finish)
	}
	c.giveBackBuffer()
}

// leave has a queue's only consumer give back what is on its way first, or the next would start beyond that.
func (s *source) leave(done func()) {
	c, l := s.consumer, s.link
	detach := func() {
		l.ask(op{verb: opDetach, ticket: ticket{queue: c.queue.ID}, consumer: c.id}, func(_ *event, err error) {
			if err != nil {
				done()
			} else {
				l.afterwards(done)
			}
		})
	}
	switch delete(l.sources, c.id); {
	case s.attaching != nil:
		delete(l.requests, s.attaching.ask)
		detach()
	case c.terms.Exclusive || c.queue.Policy.SingleActive:
		l.tell(&op{verb: opCredit, consumer: c.id})
		l.ask(op{verb: opBarrier}, func(*event, error) { detach() })
	default:
		detach()
	}
}

func (c *Consumer) drain(done func()) {
	switch earlier := c.drained; {
	case c.unsent.Count == 0:
		done()
	case earlier == nil:
		c.drained = done
	default:
		c.drained = func() { earlier(); done() }
	}
}

func (c *Consumer) giveBackBuffer() {
	buffer := c.buffer
	c.buffer = nil // giving one back can wake the consumer
	for _, d := range buffer {
		c.countUnsent(d, -1)
		c.client.budget.Reserve(-len(d.Content))
		d.giveBack(false)
	}
}

func (c *Consumer) countUnsent(d *Delivery, sign int64) {
	c.unsent = queue.Amount{Count: c.unsent.Count + sign, Bytes: c.unsent.Bytes + sign*int64(len(d.Content))}
}

func (s *source) receive(d *Delivery) {
	c := s.consumer
	s.received = queue.Amount{Count: s.received.Count + 1, Bytes: s.received.Bytes + int64(len(d.Content))}
	d.consumer, c.buffer = c, append(c.buffer, d)
	c.holdings++
	c.countUnsent(d, 1)
	c.client.budget.Reserve(len(d.Content))
	c.Wake()
}

// Wake has the consumer look at its sink's room again. It may deliver at once.
func (c *Consumer) Wake() {
	if !c.started || c.cancelled {
		return
	}
	taken := 0
	for ; taken < len(c.buffer) && c.room() > 0; taken++ {
		d := c.buffer[taken]
		if c.client.budget.Reserve(-len(d.Content)); c.terms.Settled {
			d.claim(c.deliver)
		} else {
			c.deliver(d, true)
		}
	}
	switch c.buffer = slices.Delete(c.buffer, 0, taken); {
	case len(c.buffer) == 0 && c.recall != nil:
		c.recall.Stop()
		c.recall = nil
	case len(c.buffer) > 0 && c.recall == nil && !c.recalling:
		c.recall = c.client.Loop.After(recallDelay, c.startRecall)
	}
	c.reviewCredit()
}

func (c *Consumer) room() int {
	if failpoint.Bug("exceed-prefetch") {
		return c.sink.Room() + 1
	}
	return c.sink.Room()
}

func (c *Consumer) deliver(d *Delivery, won bool) {
	if c.countUnsent(d, -1); won {
		c.sink.Deliver(d)
	}
	d.Content = nil
	if c.terms.Settled {
		c.reviewCredit()
	}
	if done := c.drained; done != nil && c.unsent.Count == 0 {
		c.drained = nil
		done()
	}
}

func (c *Consumer) reviewCredit() {
	for _, s := range c.sources {
		if !s.dirty {
			s.dirty, s.link.dirty = true, append(s.link.dirty, s)
			s.link.flushLater()
		}
	}
}

func (s *source) tellCredit() {
	c := s.consumer
	if s.dirty = false; s.attaching != nil || c.cancelled {
		return
	}
	want := int64(min(c.room(), maxCredit)) - c.unsent.Count
	if c.rationed = c.client.holdings >= maxHoldings; c.rationed {
		want, c.client.rationing = min(want, int64(leastHoldings-c.holdings)), true
	}
	if c.recalling {
		want = 0
	}
	credit := queue.Amount{Count: s.received.Count + max(want, 0), Bytes: s.received.Bytes + maxCreditBytes - c.unsent.Bytes}
	// A small rise can wait for the next, since the dispatcher then has most of the credit still.
	rise := queue.Amount{Count: credit.Count - s.credit.Count, Bytes: credit.Bytes - s.credit.Bytes}
	slight := min(rise.Count, rise.Bytes) >= 0 && rise.Count < want/creditSteps && rise.Bytes < maxCreditBytes/creditSteps && c.unsent.Count == 0
	if credit != s.credit && !slight && (want > 0 || s.credit.Count > s.received.Count) {
		s.credit = credit
		(&op{verb: opCredit, consumer: c.id, amount: credit}).encode(&s.link.ops)
	}
}

// startRecall gives the buffer back, so that other consumers can have it. It first waits for the grants that are
// on their way, which would otherwise overtake it.
func (c *Consumer) startRecall() {
	if c.recall = nil; len(c.buffer) == 0 {
		return
	}
	c.recalling = true
	unanswered := len(c.sources)
	for _, s := range c.sources {
		s.tellCredit()
		s.link.ask(op{verb: opBarrier}, func(*event, error) {
			if unanswered--; unanswered == 0 {
				c.client.Probe.Mark(probe.GrantsRecalled)
				c.recalling = false
				c.giveBackBuffer()
				c.Wake()
			}
		})
	}
}
