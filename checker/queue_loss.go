package checker

import (
	"fmt"
	"slices"
)

// Outstanding counts the messages that queues still owe their consumers. The clients drain until it is 0.
func (h *History) Outstanding() (count int) {
	newLedger(h).findMissing(func(string) { count++ })
	return count
}

// findMissing describes each copy that must have been in a queue, and was neither settled nor dead-lettered.
func (l *ledger) findMissing(report func(what string)) {
	for _, p := range l.publishes {
		for _, name := range p.Queues {
			at, q := place{queue: name, id: p.ID}, l.byName[name]
			switch {
			case l.byPlace[at] != nil || l.buried(at):
			case p.Outcome == Acked && !l.lostWithoutAck(p, name):
				report(fmt.Sprintf("%s was confirmed, but queue %s neither delivered nor dead-lettered it", p, name))
			case q.Overflow == RefuseAndBury && l.refusedBy(p, q):
				report(fmt.Sprintf("%s was refused by queue %s, but not dead-lettered", p, name))
			}
		}
	}
	for _, it := range l.items {
		if last := it.receipts[len(it.receipts)-1]; !l.settled(it) && !l.buried(it.place) {
			report(fmt.Sprintf("%s last went to %s, and was then neither settled nor dead-lettered", it, last))
		}
		if source := l.byName[it.diedIn]; source != nil && !it.refusedUnanswered(source) {
			for _, name := range source.DeadLetters {
				if at := (place{queue: name, id: it.id, diedIn: it.diedIn}); l.byPlace[at] == nil {
					report(fmt.Sprintf("%s never came, though queue %s had it", at, it.queue))
				}
			}
		}
	}
	for _, q := range l.queues {
		for _, drain := range l.drains {
			for offset := drain.First; drain.Partition.Topic == q.Topic && offset < drain.End; offset++ {
				if at := (place{queue: q.Name, partition: drain.Partition.Index, offset: offset}); l.byPlace[at] == nil {
					report(fmt.Sprintf("%s was never delivered, though the final read of %s has it", at, q.Topic))
				}
			}
		}
	}
}

// refusedUnanswered reports whether the dead letter is of a refusal that its publisher was not told of. Its copies
// are part of that publish, so any of them may be missing.
func (it *item) refusedUnanswered(source *Queue) bool {
	return source.Overflow == RefuseAndBury && it.receipts[0].Death.Reason == DiedOverflow && it.publish != nil && !it.publish.nackedEarly()
}

// settled reports whether a consumer is done with the item. A stream must still have it after healing.
func (l *ledger) settled(it *item) bool {
	return slices.ContainsFunc(it.receipts, func(r *Receipt) bool {
		if it.in.Stream {
			return r.At >= l.healedAt
		}
		return r.Consumer.NoAck || r.Fate == Done || r.Fate == Discarded && len(it.in.DeadLetters) == 0
	})
}

// buried reports whether the copy's dead letter has been seen.
func (l *ledger) buried(at place) bool {
	return slices.ContainsFunc(l.byName[at.queue].DeadLetters, func(name string) bool {
		return l.byPlace[place{queue: name, id: at.id, diedIn: at.queue}] != nil
	})
}

// lostWithoutAck reports whether the message may have been settled for a no-ack consumer that then went. One
// that got a later message from the same channel outlived this one.
func (l *ledger) lostWithoutAck(p *Publish, queue string) bool {
	return slices.ContainsFunc(l.consumers, func(c *Consumer) bool {
		return c.NoAck && c.Queue == queue && c.mayLose(Span{p.Start, never}) &&
			!slices.ContainsFunc(l.receipts, func(r *Receipt) bool {
				if r.Consumer != c {
					return false
				}
				later := l.published[r.ID]
				return later != nil && later.Channel == p.Channel && later.order > p.order
			})
	})
}
