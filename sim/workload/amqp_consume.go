package workload

import (
	"slices"
	"time"

	"tercet/checker"
	"tercet/node/amqp091"
)

// maxResponderHoldMillis lets replies come while their requesters are still there.
const maxResponderHoldMillis = 600

const (
	// qosInterval is the mean time between a busy consumer's calls of basic.qos.
	qosInterval = 1500 * time.Millisecond
	meanStall   = 5 * time.Second
	// drainPrefetch is every consumer's limit after healing.
	drainPrefetch = 50
)

// An amqpRole is what a consuming client does on each of its channels.
type amqpRole struct {
	queues                            []string
	exclusive, noAck, replies, stalls bool
}

func (r amqpRole) run(c *client) {
	a := &c.w.amqp
	c.goal = "consume from " + r.queues[0] + ", and then close"
	c.await(func() bool { return a.declared && (a.bridged || r.queues[0] != topicQueue) })
	c.serveAMQP(func() bool { return a.closing }, r.serve)
}

func (r amqpRole) drawPrefetch(ch *amqpChannel) int {
	switch {
	case ch.w.phase > running:
		return drainPrefetch
	case r.stalls:
		return pick(ch.rng, 0, 100)
	}
	return pick(ch.rng, 0, 1, 2, 3, 5, 10, 30)
}

func (r amqpRole) subscribe(ch *amqpChannel) {
	var legal []amqp091.Code
	if r.exclusive {
		// The node of its last channel may not know yet that that has gone.
		legal = []amqp091.Code{amqp091.AccessRefused}
	}
	for _, queue := range r.queues {
		ch.consume(queue, &amqp091.BasicConsume{Queue: queue, NoAck: r.noAck, Exclusive: r.exclusive}, legal...)
	}
}

func (r amqpRole) serve(ch *amqpChannel) {
	w, a, rng := ch.w, &ch.w.amqp, ch.rng
	ch.record.SharedPrefetch = chance(rng, 40)
	ch.qos(r.drawPrefetch(ch))
	if !r.noAck && !r.replies && chance(rng, 15) {
		ch.transactional = ch.call(&amqp091.TxSelect{}) != nil
	}
	r.subscribe(ch)
	end, nextQos := ch.drawEnd(), ch.now()
	for ch.open() && (ch.now() < end || w.phase > running) && !a.closing {
		ch.awaitWork(qosInterval)
		if r.stalls && w.phase == running && chance(rng, 30) {
			ch.stall(around(rng, meanStall))
		}
		if w.phase == running && len(ch.held) > 0 {
			ch.sleep(around(rng, millis(pickIf(r.replies, min(a.HoldMillis, maxResponderHoldMillis), a.HoldMillis))))
		}
		if ch.now() >= nextQos && len(ch.held) > 0 {
			nextQos = ch.now() + around(rng, qosInterval)
			ch.qos(pickIf(w.phase > running || chance(rng, 30), r.drawPrefetch(ch), ch.prefetch))
		}
		if ch.now() >= end && w.phase == running && chance(rng, 50) {
			break
		}
		r.work(ch)
		if w.phase == running && chance(rng, 2) {
			r.resubscribe(ch)
		}
	}
	ch.leave()
}

func pickIf[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func (ch *amqpChannel) awaitWork(limit time.Duration) {
	ch.awaitFor(limit, func() bool { return len(ch.held) > 0 || !ch.open() || ch.w.amqp.closing })
}

// resubscribe cancels the consumers and starts new ones. What a lone consumer holds meanwhile stays in order.
func (r amqpRole) resubscribe(ch *amqpChannel) {
	ch.note("cancels its consumers")
	// Once they are cancelled, no delivery can cross the recover.
	if ch.cancelAll(); ch.open() && !ch.transactional && chance(ch.rng, 50) {
		ch.decide(len(ch.held), checker.Requeued)
		ch.call(&amqp091.BasicRecover{Requeue: true})
	}
	r.subscribe(ch)
}

// work settles the channel's deliveries. While faults go on it may keep the newest for later.
func (r amqpRole) work(ch *amqpChannel) {
	count := len(ch.held)
	if count == 0 {
		return
	}
	if ch.w.phase == running && chance(ch.rng, 20) {
		count = between(ch.rng, 1, count)
	}
	if ch.transactional && chance(ch.rng, 10) {
		ch.tell(&amqp091.BasicAck{Tag: ch.held[0].tag})
		ch.endTransaction(false)
		return
	}
	fates := make([]checker.Fate, count)
	for i, d := range ch.held[:count] {
		if fates[i] = ch.drawFate(d); r.replies && fates[i] == checker.Done {
			ch.reply(d)
		}
	}
	for len(fates) > 0 {
		run := slices.IndexFunc(fates, func(fate checker.Fate) bool { return fate != fates[0] })
		run = pickIf(run < 0, len(fates), run)
		ch.settle(run, fates[0])
		fates = fates[run:]
	}
	if ch.transactional {
		ch.endTransaction(true)
	}
}

func (ch *amqpChannel) drawFate(d *amqpDelivery) checker.Fate {
	a, queue := &ch.w.amqp, d.Consumer.Queue
	switch {
	// These are never taken, so only the delivery limit can end them.
	case queue == limitedQueue && d.ID%3 == 0:
		return checker.Requeued
	case ch.w.phase > running:
	case chance(ch.rng, a.RequeuePercent):
		return checker.Requeued
	case chance(ch.rng, a.RejectPercent) && a.queue(queue).DeadLetters != nil:
		return checker.Discarded
	}
	return checker.Done
}

// runGetter polls, seldom enough that messages expire and the bounded queue fills. It takes from the queues of
// other consumers too.
func runGetter(c *client) {
	// A run that goes on for long may be waiting for an overflow.
	const interval, letFillAfter = 700 * time.Millisecond, 100 * time.Second
	a := &c.w.amqp
	queues := a.existing([]string{ttlQueue, boundedQueue, workQueue, noAckQueue})
	c.goal = "empty its queues by basic.get, and then close"
	c.await(func() bool { return a.declared })
	c.serveAMQP(func() bool { return a.closing }, func(ch *amqpChannel) {
		for end := ch.drawEnd(); ch.open() && c.now() < end && c.w.phase == running; c.sleep(around(c.rng, interval)) {
			amqpRole{}.work(ch)
			if queue := pick(c.rng, queues...); queue != boundedQueue || c.now() < letFillAfter {
				ch.get(queue, queue == noAckQueue)
			}
		}
		for ch.open() && c.w.phase > running && !a.closing {
			for ch.get(queues[0], false) || a.Overflow != overflows[0] && ch.get(boundedQueue, false) {
				amqpRole{}.work(ch)
			}
			amqpRole{}.work(ch)
			c.awaitFor(interval, func() bool { return a.closing })
		}
		ch.leave()
	})
}

// runStreamReader goes on from about where it was, and after healing reads the whole stream again.
func runStreamReader(c *client) {
	w, a := c.w, &c.w.amqp
	var next int64
	phase := running
	c.await(func() bool { return a.declared })
	c.serveAMQP(func() bool { return a.swept }, func(ch *amqpChannel) {
		if next = max(0, next-int64(c.rng.IntN(5))); phase == running && w.phase > running {
			next, phase = 0, flushing
		}
		ch.qos(pickIf(phase > running, drainPrefetch, pick(c.rng, 2, 20)))
		from := pickIf[any](next == 0, "first", next)
		reader := ch.consume(streamQueue, &amqp091.BasicConsume{Queue: streamQueue, Arguments: table("x-stream-offset", from)})
		for end := ch.drawEnd(); ch.open() && c.now() < end && !a.swept && (phase > running || w.phase == running); {
			c.awaitFor(qosInterval, func() bool { return len(ch.held) > 0 || !ch.open() })
			c.sleep(around(c.rng, 50*time.Millisecond))
			ch.settle(len(ch.held), checker.Done)
		}
		if a.swept {
			ch.drop(errDisconnected)
		}
		ch.leave()
		next = reader.next
	})
}
