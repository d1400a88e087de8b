package checker

import (
	"slices"
	"time"
)

// checkRepeats finds deliveries that hide that they are not the only one.
func (l *ledger) checkRepeats(it *item, v *verdict) {
	if len(it.receipts) == 1 {
		return
	}
	if !slices.ContainsFunc(it.receipts, func(r *Receipt) bool { return !r.Consumer.NoAck }) {
		v.broken(NoAckOnce, "%s went to %s, and to %s", it, it.receipts[0], it.receipts[1])
		return
	}
	var fresh *Receipt
	for i, r := range it.receipts {
		if r.Redelivered {
			continue
		}
		if fresh != nil {
			v.broken(RepeatsMarked, "%s went unmarked to %s, and unmarked to %s", it, fresh, r)
			return
		}
		fresh = r
		for _, earlier := range it.receipts[:i] {
			// One whose channel had ended may have been sent long before it arrived.
			if earlier.Consumer.Channel.Connection == r.Consumer.Channel.Connection ||
				r.heldUntil() >= r.At && !l.cutOff(Span{it.since, r.At}, earlier.node(), r.node()) {
				v.broken(RepeatsMarked, "%s went to %s, and then unmarked to %s", it, earlier, r)
				return
			}
		}
	}
}

// checkLeases finds deliveries of a message that another channel held, or had settled for good.
func (l *ledger) checkLeases(it *item, v *verdict) {
	for i, second := range it.receipts {
		if second.Consumer.NoAck || second.heldUntil() < second.At {
			continue
		}
		for _, first := range it.receipts[:i] {
			switch {
			case first.Consumer.NoAck:
			case second.At < first.heldUntil() && !l.cutOff(Span{it.since, second.At}, first.node(), second.node()):
				v.broken(OneLease, "%s went to %s, which held it until %s, and also to %s",
					it, first, seconds(first.heldUntil()), second)
			case first.Vouched > 0 && !l.mayOutlive(it, first, second.At, second.node()):
				v.broken(AcksLast, "%s went to %s, whose acknowledgement at %s was vouched for at %s, and then to %s",
					it, first, seconds(first.Released), seconds(first.Vouched), second)
			}
		}
	}
}

// mayOutlive reports whether a node may have acted on the item at a time, in spite of a vouched acknowledgement.
// Once that is safe, no crash is an excuse.
func (l *ledger) mayOutlive(it *item, acked *Receipt, at time.Duration, node int32) bool {
	return l.cutOff(Span{it.since, min(at, acked.Vouched)}, acked.node(), node) || l.divided(Span{it.since, at}, node)
}

// checkPrefetch counts what each client had yet to release. Its node cannot have counted fewer.
func (l *ledger) checkPrefetch(v *verdict) {
	type scope struct {
		channel  *Channel
		consumer *Consumer
	}
	out := map[scope][]*Receipt{}
	for _, r := range l.receipts {
		if r.Prefetch == 0 {
			continue
		}
		in := scope{channel: r.Consumer.Channel}
		if !in.channel.SharedPrefetch {
			in.consumer = r.Consumer
		}
		out[in] = append(slices.DeleteFunc(out[in], func(held *Receipt) bool { return held.Released <= r.At }), r)
		if len(out[in]) > r.Prefetch {
			v.broken(PrefetchHolds, "with message %d from queue %s, %s held %d deliveries, and its limit was %d",
				r.ID, r.Consumer.Queue, r, len(out[in]), r.Prefetch)
		}
	}
}

// mayHaveRival reports whether a queue may have lost touch with an exclusive consumer, and so had two. One of them
// is cancelled when they meet.
func (l *ledger) mayHaveRival(c *Consumer) bool {
	return l.byName[c.Queue].Lone && slices.ContainsFunc(l.consumers, func(rival *Consumer) bool {
		return rival != c && rival.Queue == c.Queue && rival.Channel.Node != c.Channel.Node && rival.mayLose(c.Span) &&
			l.cutOff(Span{max(c.Start, rival.Start), c.End}, c.Channel.Node, rival.Channel.Node)
	})
}

// checkConsumers finds cancels without a cause, and two consumers that were both the single active one.
func (l *ledger) checkConsumers(v *verdict) {
	for _, c := range l.consumers {
		// A mailbox goes when its node does, or seems to.
		gone := l.byName[c.Queue].Mailbox && (l.cutOff(c.Span, c.Channel.Node) || l.wasBeingRemoved(c.Channel.Node, c.End))
		if c.Cancelled && !gone && !l.mayHaveRival(c) {
			v.broken(NoCancel, "%s consumed from queue %s %s, and was then cancelled", c.Channel, c.Queue, c.Span)
		}
	}
	var firsts []*Receipt
	activeUntil := func(c *Consumer) time.Duration { return min(c.End, c.Channel.OpenUntil) }
	for _, r := range l.receipts {
		c := r.Consumer
		if !l.byName[c.Queue].SingleActive || r.At >= activeUntil(c) ||
			slices.ContainsFunc(firsts, func(first *Receipt) bool { return first.Consumer == c }) {
			continue
		}
		for _, first := range firsts {
			if rival := first.Consumer; rival.Queue == c.Queue && r.At < activeUntil(rival) &&
				!l.cutOff(Span{min(rival.Start, c.Start), r.At}, first.node(), r.node()) {
				v.broken(OneActive, "queue %s served %s, which stayed until %s, and also %s",
					c.Queue, first, seconds(activeUntil(rival)), r)
			}
		}
		firsts = append(firsts, r)
	}
}
