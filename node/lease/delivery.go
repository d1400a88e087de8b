package lease

import (
	"tercet/node/controller"
	"tercet/node/queue"
	"tercet/storage/batch"
	"tercet/transport/failpoint"
)

// A Delivery is a message that this node holds. It ends with one call of a [Holder].
type Delivery struct {
	// Content is good only during the call that hands the delivery over.
	Content    batch.Content
	TimeMillis int64
	// Returns is counted only under a delivery limit.
	Returns     int64
	Redelivered bool
	// Claim is for a front end to set, if it keeps no other record for operators.
	Claim *Claim

	ticket
	seat
	link *link
	term uint64
	// size is that of its body.
	size     int64
	consumer *Consumer
	// These are set while it is being settled.
	settlement int
	holder     *Holder
	claimed    func(d *Delivery, won bool)
}

// Queue is the one that it came from.
func (d *Delivery) Queue() controller.QueueID { return d.queue }

// Partition and Offset say where it is stored.
func (d *Delivery) Partition() controller.PartitionID { return d.partition }

// Offset goes with [Delivery.Partition].
func (d *Delivery) Offset() int64 { return d.offset }

func (l *link) hold(e *event) *Delivery {
	d := &Delivery{
		Content: e.message.Content, TimeMillis: e.message.TimeMillis, Returns: e.returns, Redelivered: e.redelivered,
		ticket: e.ticket, link: l, term: l.session.term, size: e.message.size,
	}
	l.holdings.add(d)
	l.client.holdings++
	return d
}

func (d *Delivery) release() {
	d.link.holdings.remove(d)
	d.link.client.holdings--
	if c := d.consumer; c != nil {
		if c.holdings--; c.rationed {
			c.Wake()
		}
	}
}

func (d *Delivery) giveBack(delivered bool) {
	d.release()
	o := op{verb: opReturn, ticket: d.ticket, term: d.term, delivered: delivered, amount: queue.Amount{Count: d.Returns + 1, Bytes: d.size}}
	if d.link.tell(&o); delivered {
		d.link.returning = append(d.link.returning, o)
	}
}

// claim settles a message before it is delivered. Only a claim that wins may deliver it, so it never repeats.
func (d *Delivery) claim(done func(d *Delivery, won bool)) {
	if d.claimed = done; failpoint.Bug("deliver-before-settling") {
		d.claimed = func(*Delivery, bool) {}
		d.link.client.Loop.Later(func() { done(d, true) })
	}
	d.link.settler.settle(d, queue.Taken, true)
}

func (d *Delivery) settled(won bool) {
	if d.release(); d.claimed != nil {
		d.claimed(d, won)
		return
	}
	if d.link.client.ReformedSince(d.link.shard, d.term) && !failpoint.Bug("confirm-void-ack") {
		d.holder.doubt = queue.ErrReformed
	}
	d.holder.finish()
}

// A Holder ends deliveries, and knows when that has taken effect. The zero value is ready.
type Holder struct {
	pending int
	waiting []func()
	doubt   error
	// client is set once it may have a settlement that waits for others.
	client *Client
}

// Settle removes the message from its queue, as [queue.Done], [queue.Rejected] or [queue.Exhausted].
func (h *Holder) Settle(d *Delivery, fate queue.Fate) { h.settle(d, fate, true) }

// SettleSoon is Settle as [queue.Done], for a client that awaits no answer. It may wait a moment for others,
// unless the queue could meanwhile refuse a message for want of the room that this makes.
func (h *Holder) SettleSoon(d *Delivery) {
	h.client = d.link.client
	q := h.client.QueueByID(d.queue)
	h.settle(d, queue.Done, q != nil && q.Policy.RefusesOverflow)
}

func (h *Holder) settle(d *Delivery, fate queue.Fate, urgent bool) {
	h.pending++
	d.holder = h
	d.link.settler.settle(d, fate, urgent)
}

// Return puts the message back in its place, marked as one that has been delivered.
func (h *Holder) Return(d *Delivery) { h.giveBack(d, true) }

// Restore is Return for a message that is not to count as delivered.
func (h *Holder) Restore(d *Delivery) { h.giveBack(d, false) }

func (h *Holder) giveBack(d *Delivery, delivered bool) {
	h.pending++
	d.giveBack(delivered)
	d.link.afterwards(h.finish)
}

// Afterwards calls done, perhaps at once, when no settlement or return is under way. That lasts for as long as a
// shard has no leader.
func (h *Holder) Afterwards(done func()) {
	if h.pending == 0 {
		done()
		return
	}
	if h.waiting = append(h.waiting, done); h.client != nil {
		for _, l := range h.client.links {
			l.settler.hurry()
		}
	}
}

// TakeDoubt returns [queue.ErrReformed] if a settlement that has ended since the last call may not have counted.
// Whoever tells a client that its settlements are safe must ask first.
func (h *Holder) TakeDoubt() error {
	doubt := h.doubt
	h.doubt = nil
	return doubt
}

func (h *Holder) finish() {
	if h.pending--; h.pending == 0 {
		waiting := h.waiting
		h.waiting = nil
		for _, done := range waiting {
			done()
		}
	}
}

// Get takes one message, or gives nil. With settled, the delivery has already ended. left counts those that remain.
func (c *Client) Get(q *controller.Queue, settled bool, done func(d *Delivery, left int64, err error)) {
	if !settled && c.holdings >= 2*maxHoldings {
		c.Loop.Later(func() { done(nil, 0, ErrTooManyHeld) })
		return
	}
	shards := q.Shards()
	first := c.Loop.Rand().IntN(len(shards))
	var try func(tried int)
	try = func(tried int) {
		l := c.linkTo(shards[(first+tried)%len(shards)])
		l.ask(op{verb: opGet, ticket: ticket{queue: q.ID}}, func(e *event, err error) {
			left := e.Messages
			switch {
			case e.outcome == granted && settled:
				l.hold(e).claim(func(d *Delivery, won bool) {
					if won {
						done(d, left, nil)
					} else {
						try(tried)
					}
				})
			case e.outcome == granted:
				d := l.hold(e)
				done(d, left, nil)
				d.Content = nil
			case err == nil && tried+1 < len(shards):
				try(tried + 1)
			default:
				done(nil, 0, err)
			}
		})
	}
	try(0)
}
