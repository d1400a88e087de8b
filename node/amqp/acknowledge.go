package amqp

import (
	"cmp"
	"math"
	"slices"
	"time"

	"tercet/node/amqp091"
	"tercet/node/lease"
	"tercet/node/queue"
)

// A verdict is what a client says of a delivery.
type verdict uint8

const (
	acknowledge verdict = iota
	reject
	requeue
)

func refusalOf(requeues bool) verdict {
	if requeues {
		return requeue
	}
	return reject
}

// An outstanding is a delivery that awaits its verdict.
type outstanding struct {
	tag uint64
	// delivery is nil for a stream's, and consumer for a get's.
	delivery *lease.Delivery
	consumer *consumer
	// deadline is zero once it has its verdict.
	deadline time.Duration
}

func (ch *channel) expectVerdict(o outstanding, timeout time.Duration) {
	o.deadline = ch.now() + timeout
	if ch.unacked, ch.nextDeadline = append(ch.unacked, o), min(ch.nextDeadline, o.deadline); o.consumer != nil {
		o.consumer.held++
		ch.held++
	}
}

func (ch *channel) conclude(tag uint64, multiple bool, v verdict) *amqp091.Error {
	at, found := slices.BinarySearchFunc(ch.unacked, tag, func(o outstanding, tag uint64) int { return cmp.Compare(o.tag, tag) })
	first := at
	switch {
	case tag == 0 && multiple:
		first, at = 0, len(ch.unacked)-1
	case !found || ch.unacked[at].deadline == 0:
		return amqp091.PreconditionFailed.Errorf("unknown delivery tag %d", tag)
	case multiple:
		first = 0
	}
	// Each verdict can make room for a delivery, which is appended.
	for i := first; i <= at; i++ {
		o := ch.unacked[i]
		if o.deadline == 0 {
			continue
		}
		ch.unacked[i] = outstanding{tag: o.tag}
		if ch.concluded++; ch.tx != nil {
			ch.tx.verdicts = append(ch.tx.verdicts, judged{outstanding: o, verdict: v})
		} else {
			ch.enforce(o, v)
		}
	}
	for len(ch.unacked) > 0 && ch.unacked[0].deadline == 0 {
		ch.unacked, ch.concluded = ch.unacked[1:], ch.concluded-1
	}
	if ch.concluded > len(ch.unacked)/2 {
		ch.compact()
	}
	return nil
}

func (ch *channel) compact() {
	ch.unacked, ch.concluded = slices.DeleteFunc(ch.unacked, func(o outstanding) bool { return o.deadline == 0 }), 0
}

func (ch *channel) enforce(o outstanding, v verdict) {
	switch {
	case o.delivery == nil:
	case v == acknowledge && ch.tx == nil:
		ch.holder.SettleSoon(o.delivery)
	case v == acknowledge:
		ch.holder.Settle(o.delivery, queue.Done)
	case v == reject:
		if q := ch.server.Broker.QueueByID(o.delivery.Queue()); q != nil && q.DeadLetter != nil {
			ch.watchesUntil = ch.now() + deadLetterWatch
		}
		ch.holder.Settle(o.delivery, queue.Rejected)
	default:
		ch.holder.Return(o.delivery)
	}
	if o.consumer == nil {
		return
	}
	o.consumer.held--
	if ch.held--; ch.sharedPrefetch > 0 {
		ch.wakeConsumersLater()
	} else {
		o.consumer.wake()
	}
}

func (ch *channel) requeueAll() {
	ch.compact()
	all := ch.unacked
	ch.unacked = nil
	for _, o := range all {
		ch.enforce(o, requeue)
	}
}

func (ch *channel) recover(requeues, noWait bool) *amqp091.Error {
	if !requeues {
		return amqp091.NotImplemented.Errorf("requeue=false")
	}
	ch.answer(noWait, &amqp091.BasicRecoverOK{})
	ch.requeueAll()
	return nil
}

func (ch *channel) checkDeadlines(now time.Duration) {
	if now < ch.nextDeadline || ch.closed {
		return
	}
	ch.nextDeadline = math.MaxInt64
	check := func(o outstanding) {
		if o.deadline > now {
			ch.nextDeadline = min(ch.nextDeadline, o.deadline)
		} else if o.deadline != 0 && !ch.closed {
			ch.failUnprompted(amqp091.PreconditionFailed.Errorf(
				"delivery acknowledgement on channel %d timed out, for delivery tag %d. See --amqp-ack-timeout and %s", ch.number, o.tag, argConsumerTimeout))
		}
	}
	for _, o := range ch.unacked {
		check(o)
	}
	if ch.tx != nil {
		for _, j := range ch.tx.verdicts {
			check(j.outstanding)
		}
	}
}
