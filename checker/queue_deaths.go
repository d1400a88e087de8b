package checker

import (
	"fmt"
	"slices"
	"time"
)

// checkDeath holds a dead letter to its own account. Another copy of it shows in a stream, or as a repeat.
func (l *ledger) checkDeath(it *item, v *verdict) {
	p, first := it.publish, it.receipts[0]
	death, source := first.Death, l.byName[it.diedIn]
	if source == nil || !p.mayReach(source.Name) || !slices.Contains(source.DeadLetters, it.queue) {
		v.broken(OnlyBound, "%s is for %v, but %s got %s", p, p.Queues, first, it)
		return
	}
	// Each of two copies in the source has a fate of its own.
	twins := p.Delay > 0 && l.mayBeDoubled(it)
	if i := slices.IndexFunc(it.receipts, func(r *Receipt) bool { return r.Death != death }); i >= 0 && !twins {
		v.broken(DeadOnce, "%s says %+v to %s, and %+v to %s", it, death, first, it.receipts[i].Death, it.receipts[i])
	}
	alive := l.byPlace[place{queue: source.Name, id: p.ID}]
	if alive == nil {
		alive = &item{}
	}
	if objection := l.objectToDeath(p, source, alive.receipts, first); objection != "" {
		v.broken(DeadForCause, "%s died in queue %s as %q by the time that it reached %s, but %s",
			p, source.Name, death.Reason, first, objection)
	}
	for _, r := range alive.receipts {
		if r.Vouched > 0 && !twins && !l.mayOutlive(alive, r, first.At, 0) && !l.cutOff(Span{p.Start, first.At}, discarders(alive)...) {
			v.broken(AcksLast, "%s went to %s, whose acknowledgement was vouched for at %s, and also died as %q",
				alive, r, seconds(r.Vouched), death.Reason)
		}
	}
}

// discarders returns the nodes on which a consumer asked for the item's death.
func discarders(it *item) (nodes []int32) {
	for _, r := range it.receipts {
		if r.Fate == Discarded {
			nodes = append(nodes, r.node())
		}
	}
	return nodes
}

// objectToDeath says why the letter's account cannot be true, or returns "".
func (l *ledger) objectToDeath(p *Publish, source *Queue, deliveries []*Receipt, letter *Receipt) string {
	death, by := letter.Death, letter.At
	if death.Count != 1 || death.Route != p.Route {
		return fmt.Sprintf("it counts %d deaths, and gives its address as %s", death.Count, death.Route)
	}
	switch death.Reason {
	case DiedRejected:
		if !slices.ContainsFunc(deliveries, func(r *Receipt) bool { return r.Fate == Discarded && r.Released <= by }) {
			return "nobody had rejected it"
		}
	case DiedExpired:
		ttl := source.TTL
		if p.TTL > 0 && (ttl == 0 || p.TTL < ttl) {
			ttl = p.TTL
		}
		if ttl == 0 || !l.mayHaveWaited(ttl, takenDuring(p.Span, p.Outcome), by) {
			return fmt.Sprintf("its time to live is %v", ttl)
		}
	case DiedReturned:
		if returns := l.mostReturns(source, deliveries, Span{p.Start, by}); source.DeliveryLimit == 0 || returns <= source.DeliveryLimit {
			return fmt.Sprintf("it had come back at most %d times, and the limit is %d", returns, source.DeliveryLimit)
		}
	case DiedOverflow:
		return l.objectToOverflow(p, source, by)
	default:
		return "there is no such reason"
	}
	return ""
}

// mostReturns counts the deliveries that came back, and one for each consumer that may have ended with an
// unseen one.
func (l *ledger) mostReturns(q *Queue, deliveries []*Receipt, during Span) (returns int) {
	for _, r := range deliveries {
		if r.Fate == Requeued && r.Released <= during.End {
			returns++
		}
	}
	for _, c := range l.consumers {
		if c.Queue == q.Name && c.mayLose(during) {
			returns++
		}
	}
	return returns
}

func (l *ledger) objectToOverflow(p *Publish, q *Queue, by time.Duration) string {
	if q.MaxLength == 0 || q.Overflow == RefuseNew {
		return "the queue makes no dead letters for its length"
	}
	if q.Overflow == RefuseAndBury && slices.Contains(p.answers, Confirm) {
		return "it was confirmed"
	}
	others := 0
	for _, other := range l.publishes {
		if other == p || other.Start > by || other.Outcome == Refused || !other.mayReach(q.Name) {
			continue
		}
		gone := func(r *Receipt) bool { return r.Vouched > 0 && r.Vouched < p.Start }
		if it := l.byPlace[place{queue: q.Name, id: other.ID}]; it == nil || !slices.ContainsFunc(it.receipts, gone) {
			if others++; others == q.MaxLength {
				return ""
			}
		}
	}
	return fmt.Sprintf("at most %d others were there, and the limit is %d", others, q.MaxLength)
}
