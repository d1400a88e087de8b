package checker

import (
	"slices"
	"time"
)

// checkOrder goes through the first deliveries of lone consumers and streams. A returned message goes back to
// its place, so no failure lets a later one pass it.
func (l *ledger) checkOrder(v *verdict) {
	type lane struct {
		queue     string
		channel   *Channel
		consumer  *Consumer
		priority  uint8
		partition int32
	}
	rank := func(it *item) int64 {
		if it.publish == nil {
			return it.offset
		}
		return int64(it.publish.order)
	}
	last := map[lane]*item{}
	for _, it := range l.items {
		in := lane{queue: it.queue, partition: it.partition}
		switch p, r := it.publish, it.receipts[0]; {
		// One that quits keeps what it holds, so only those that nobody has had are in order for the next.
		case it.in.SingleActive && p != nil && !r.Redelivered && !l.cutOff(Span{it.since, r.At}, r.node()):
			in.channel, in.consumer = p.Channel, r.Consumer
		case !it.in.Lone && !it.in.Stream || it.diedIn != "":
			continue
		case p != nil && p.Delay == 0:
			if in.channel = p.Channel; !it.in.Stream {
				in.priority = p.Priority
			}
		case it.in.Topic == "" || it.id != 0:
			continue
		}
		if passer := last[in]; passer == nil || rank(passer) < rank(it) {
			last[in] = it
		} else if !l.mayHaveBeenHeld(it, passer.receipts[0]) {
			v.broken(QueueOrder, "%s first went to %s, after the later %s had gone to %s",
				it, it.receipts[0], passer, passer.receipts[0])
		}
	}
}

// mayHaveBeenHeld reports whether the item may have been out, unseen, while a delivery passed it: with a rival, or
// on a channel whose consumer had quit.
func (l *ledger) mayHaveBeenHeld(it *item, passing *Receipt) bool {
	quit := func(c *Consumer) bool {
		return c.Queue == it.queue && c.Quit && c.Gone == 0 && c.mayLose(Span{passing.At, passing.At})
	}
	return it.receipts[0].Redelivered && (l.mayHaveRival(passing.Consumer) || slices.ContainsFunc(l.consumers, quit))
}

// checkPriorities finds a lone consumer's delivery that passed a more urgent message, which had been confirmed
// before that consumer began.
func (l *ledger) checkPriorities(v *verdict) {
	// lowest has each consumer's least urgent first delivery so far.
	lowest := map[*Consumer]*item{}
	for _, it := range l.items {
		if !it.in.Lone || it.publish == nil {
			continue
		}
		p, r := it.publish, it.receipts[0]
		switch low := lowest[r.Consumer]; {
		case low == nil || p.Priority < low.publish.Priority:
			lowest[r.Consumer] = it
		case p.Priority > low.publish.Priority && p.Outcome == Acked && p.End < r.Consumer.Start &&
			!l.cutOff(Span{p.Start, r.At}, r.node()) && !l.mayHaveBeenHeld(it, low.receipts[0]):
			v.broken(PriorityFirst, "%s has priority %d, but %s, with %d, went first to %s",
				p, p.Priority, low, low.publish.Priority, low.receipts[0])
		}
	}
}

// checkStreams holds each stream to the rules of a log.
func (l *ledger) checkStreams(v *verdict) {
	next, byOffset := map[*Consumer]int64{}, map[place]*Receipt{}
	for _, r := range l.receipts {
		c := r.Consumer
		if !l.byName[c.Queue].Stream {
			continue
		}
		if due := max(next[c], c.From); r.Offset != due {
			v.broken(PollsContiguous, "%s got offset %d of stream %s, where %d was due", r, r.Offset, c.Queue, due)
		}
		next[c] = r.Offset + 1
		at := place{queue: c.Queue, offset: r.Offset}
		if first := byOffset[at]; first == nil {
			byOffset[at] = r
		} else if first.ID != r.ID || first.Death != r.Death {
			v.broken(OneMessage, "offset %d of stream %s was message %d for %s, and message %d for %s",
				r.Offset, c.Queue, first.ID, first, r.ID, r)
		}
	}
	for _, it := range l.items {
		first, promise := it.receipts[0], StreamsHoldOnce
		if it.diedIn != "" {
			promise = DeadOnce
		}
		if i := slices.IndexFunc(it.receipts, func(r *Receipt) bool { return r.Offset != first.Offset }); i >= 0 &&
			it.in.Stream && !l.mayBeDoubled(it) {
			v.broken(promise, "%s is at offset %d, and also at %d", it, first.Offset, it.receipts[i].Offset)
		}
	}
}

// checkTopicMessage compares a topic's message, as a queue delivered it, with the log and with what was sent.
func (l *ledger) checkTopicMessage(it *item, all catalog, v *verdict) {
	for _, r := range it.receipts {
		switch from := all.origins[r.ID]; {
		case from.send == nil || from.message().Portable != r.Digest:
			v.broken(NoInvention, "%s got message %d as %s, but nobody sent it like that", r, r.ID, it)
		case from.send.Partition.Topic != it.in.Topic:
			v.broken(OnlyBound, "%s got %s, though it was sent to topic %s", r, it, from.send.Partition.Topic)
		case it.id != 0 && l.drainedAfter(it.in.Topic, r.At):
			v.broken(NoLoss, "%s got %s, but the final read of topic %s lacks it", r, it, it.in.Topic)
		default:
			it.since = from.send.earliest()
		}
	}
}

// drainedAfter reports whether the final reads of a topic all began after a time.
func (l *ledger) drainedAfter(topic string, at time.Duration) bool {
	return len(l.stalls) == 0 && !slices.ContainsFunc(l.drains, func(d Drain) bool { return d.Partition.Topic == topic && d.Start <= at })
}

// placeSends gives each send that left its partition to the broker the one in which it was first read.
func placeSends(h *History) {
	unplaced := map[uint64]*Send{}
	for _, send := range h.sends {
		if send.Partition.Index == AnyPartition {
			send.Partition.Index, unplaced[send.Messages[0].ID] = 0, send
		}
	}
	for i := 0; i < len(h.polls) && len(unplaced) > 0; i++ {
		for _, record := range h.polls[i].Records {
			if send := unplaced[record.ID]; send != nil {
				send.Partition.Index = h.polls[i].Partition.Index
				delete(unplaced, record.ID)
			}
		}
	}
}
