package checker

import (
	"fmt"
	"slices"
	"time"
)

// The promises of queues.
const (
	QueuesKeep      = "a confirmed message reaches every bound queue, and stays until it is settled or dead-lettered"
	OnlyBound       = "a message reaches no queue that is not bound"
	OneOutcome      = "a publish has one outcome"
	QueueOrder      = "a lone consumer gets each publisher's messages in order"
	PriorityFirst   = "a waiting message goes before those of lower priority"
	RepeatsMarked   = "a repeated delivery is marked redelivered"
	NoAckOnce       = "a no-ack delivery never repeats"
	PrefetchHolds   = "prefetch is never exceeded"
	OneLease        = "a message has one holder at a time, unless a node was cut off"
	AcksLast        = "nothing comes back after an acknowledgement that was vouched for"
	OneActive       = "a queue with a single active consumer serves one at a time"
	DeadForCause    = "a dead letter has a cause and a true account of it, and is never early"
	DeadOnce        = "a message is dead-lettered once"
	NoCancel        = "a consumer whose node stays up is not cancelled"
	RepliesReturn   = "a reply reaches only its requester"
	StreamsHoldOnce = "a stream holds each message once"
)

// A place names one copy of a message in a queue. One that some poll found in the queue's topic goes by its offset.
type place struct {
	queue string
	id    uint64
	// diedIn is the queue that a dead letter came from.
	diedIn    string
	partition int32
	offset    int64
}

func (p place) String() string {
	switch {
	case p.diedIn != "":
		return fmt.Sprintf("the dead letter of message %d from %s in queue %s", p.id, p.diedIn, p.queue)
	case p.id == 0:
		return fmt.Sprintf("offset %d of partition %d in queue %s", p.offset, p.partition, p.queue)
	}
	return fmt.Sprintf("message %d in queue %s", p.id, p.queue)
}

// An item is a copy that was delivered, with its deliveries in the order of their arrival.
type item struct {
	place
	in       *Queue
	receipts []*Receipt
	// publish is nil for a topic's message, and for one that nobody published.
	publish *Publish
	// since is the earliest that it can have been in the queue.
	since time.Duration
}

// A ledger is a history's queues, as their consumers saw them.
type ledger struct {
	*History
	byName    map[string]*Queue
	published map[uint64]*Publish
	items     []*item
	byPlace   map[place]*item
}

func newLedger(h *History) *ledger {
	l := &ledger{
		History: h, byName: map[string]*Queue{},
		published: make(map[uint64]*Publish, len(h.publishes)), byPlace: make(map[place]*item, len(h.receipts)),
	}
	for _, q := range h.queues {
		l.byName[q.Name] = q
	}
	for _, p := range h.publishes {
		l.published[p.ID] = p
	}
	polled := h.placesInTopics()
	for _, r := range h.receipts {
		q := l.byName[r.Consumer.Queue]
		at := place{queue: q.Name, id: r.ID, diedIn: r.Death.Queue}
		if inTopic, found := polled[at]; found {
			at = inTopic
		}
		it := l.byPlace[at]
		if it == nil {
			it = &item{place: at, in: q}
			if p := l.published[at.id]; p != nil && q.Topic == "" {
				it.publish, it.since = p, p.Start
			}
			l.byPlace[at], l.items = it, append(l.items, it)
		}
		it.receipts = append(it.receipts, r)
	}
	return l
}

// placesInTopics finds the offset of each message that a queue has from a topic.
func (h *History) placesInTopics() map[place]place {
	places := map[place]place{}
	for _, q := range h.queues {
		for i := range h.polls {
			if poll := &h.polls[i]; poll.Partition.Topic == q.Topic {
				for _, r := range poll.Records {
					places[place{queue: q.Name, id: r.ID}] = place{queue: q.Name, partition: poll.Partition.Index, offset: r.Offset}
				}
			}
		}
	}
	return places
}

func checkQueues(h *History, all catalog, v *verdict) {
	l := newLedger(h)
	for _, p := range h.publishes {
		l.checkAnswers(p, v)
	}
	for _, it := range l.items {
		switch {
		case it.in.Topic != "":
			l.checkTopicMessage(it, all, v)
		case l.checkSource(it, v) && it.diedIn != "":
			l.checkDeath(it, v)
		}
		if !it.in.Stream && !l.mayBeDoubled(it) {
			l.checkRepeats(it, v)
			l.checkLeases(it, v)
		}
	}
	l.checkOrder(v)
	l.checkPriorities(v)
	l.checkStreams(v)
	l.checkPrefetch(v)
	l.checkConsumers(v)
	if len(h.stalls) == 0 {
		l.findMissing(func(what string) { v.broken(QueuesKeep, "%s", what) })
	}
}

// mayBeDoubled reports whether the item came from another queue, and a reform may have had it sent twice.
func (l *ledger) mayBeDoubled(it *item) bool {
	if it.publish == nil || it.diedIn == "" && it.publish.Delay == 0 {
		return false
	}
	last := it.receipts[len(it.receipts)-1].At
	return slices.ContainsFunc(l.reforms, func(at time.Duration) bool { return it.since <= at && at <= last })
}

// checkSource reports whether the item was published as it arrived, and to its queue.
func (l *ledger) checkSource(it *item, v *verdict) bool {
	p, first := it.publish, it.receipts[0]
	changed := slices.IndexFunc(it.receipts, func(r *Receipt) bool { return p != nil && r.Digest != p.Digest })
	switch {
	case p == nil || first.At < p.Start:
		v.broken(NoInvention, "%s got %s, but nobody had published it", first, it)
	case changed >= 0:
		v.broken(NoInvention, "%s differs from what %s got from queue %s", p, it.receipts[changed], it.queue)
	case p.Outcome == Refused:
		v.broken(RefusedAbsent, "%s was never committed, but %s got it from queue %s", p, first, it.queue)
	case it.diedIn != "":
		return true
	case it.in.Mailbox:
		if request := l.published[p.Request]; request == nil || request.Channel != first.Consumer.Channel {
			v.broken(RepliesReturn, "%s reached %s, which had not sent its request, message %d", p, first, p.Request)
		}
	case !p.mayReach(it.queue):
		v.broken(OnlyBound, "%s is for %v, but %s got it from queue %s", p, p.Queues, first, it.queue)
	case l.refusedBy(p, it.in):
		v.broken(RefusedAbsent, "%s was refused by queue %s, but %s got it from there", p, it.queue, first)
	case p.Delay > 0 && !l.mayHaveWaited(p.Delay, takenDuring(p.Span, p.Outcome), first.At):
		v.broken(NeverEarly, "%s reached %s, though it was to wait for %v", p, first, p.Delay)
	}
	return false
}

func (p *Publish) mayReach(queue string) bool {
	return slices.Contains(p.Queues, queue) || slices.Contains(p.Maybe, queue)
}

// confirmPatience is just under how long a node tries to store a publish. A nack before that is a refusal.
const confirmPatience = 29900 * time.Millisecond

func (p *Publish) nackedEarly() bool {
	return slices.Contains(p.answers, Nack) && p.End-p.Start < confirmPatience
}

func (q *Queue) refuses() bool { return q.MaxLength > 0 && q.Overflow != DropOldest }

// refusers returns the publish's queues that turn messages away when they are full.
func (l *ledger) refusers(p *Publish) []string {
	return without(slices.Concat(p.Queues, p.Maybe), func(name string) bool { return !l.byName[name].refuses() })
}

// refusedBy reports whether the queue has for certain turned the message away.
func (l *ledger) refusedBy(p *Publish, q *Queue) bool {
	return q.refuses() && p.nackedEarly() && slices.Equal(l.refusers(p), []string{q.Name})
}

func (l *ledger) checkAnswers(p *Publish, v *verdict) {
	verdicts := p.answers
	returned := len(verdicts) > 0 && verdicts[0] == Return
	if returned {
		verdicts = verdicts[1:]
	}
	switch {
	case len(verdicts) > 1 || slices.Contains(verdicts, Return):
		v.broken(OneOutcome, "%s was answered with %v", p, p.answers)
	case returned && (!p.Mandatory || len(p.Queues) > 0):
		v.broken(OneOutcome, "%s was returned, though it is for %v and mandatory is %t", p, p.Queues, p.Mandatory)
	case !returned && p.Mandatory && len(p.Queues)+len(p.Maybe) == 0 && slices.Contains(verdicts, Confirm):
		v.broken(OneOutcome, "%s is mandatory and for no queue, but was confirmed with no return", p)
	case p.nackedEarly() && len(l.refusers(p)) == 0:
		v.broken(OneOutcome, "%s was nacked, though no queue could refuse it and its time was not up", p)
	}
}
