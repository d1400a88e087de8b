package checker

import (
	"slices"
	"time"
)

// A Subscription is a group whose members pull through a filter, share the queues out among themselves,
// and store offsets without tags. Its members may also poll.
type Subscription struct {
	Group  string
	Topics []string
	// Classes has a bit for each [Message.Class] that the filter matches.
	Classes uint64
	// Orderly members lock a queue before they handle its messages.
	Orderly  bool
	LockLife time.Duration
	// MaxRetries is how often a message is tried again before it is a dead letter.
	MaxRetries int
}

// A Handling is one try of a member's application at a message.
type Handling struct {
	At            time.Duration
	Client, Group string
	Partition     Partition
	Offset        int64
	ID            uint64
	Failed        bool
}

// A FreshStart is a member's choice of where to begin, after the broker has said that the group has no
// stored offset. The group is owed no message before it.
type FreshStart struct {
	Group     string
	Partition Partition
	Offset    int64
}

// RecordSubscription records a group before its first operation.
func (h *History) RecordSubscription(s Subscription) { h.subscriptions = append(h.subscriptions, s) }

// RecordHandling records a handling as it happens.
func (h *History) RecordHandling(handling Handling) { h.handlings = append(h.handlings, handling) }

// RecordFreshStart records where a group with no stored offset began.
func (h *History) RecordFreshStart(start FreshStart) { h.freshStarts = append(h.freshStarts, start) }

func (h *History) subscription(group string) *Subscription {
	if i := slices.IndexFunc(h.subscriptions, func(s Subscription) bool { return s.Group == group }); i >= 0 {
		return &h.subscriptions[i]
	}
	return nil
}

func (s *Subscription) wants(message Message) bool { return s.Classes>>message.Class&1 != 0 }

// checkSubscriptions finds messages that a group missed, or first handled out of order.
func checkSubscriptions(h *History, all catalog, v *verdict) {
	for i := range h.subscriptions {
		group := &h.subscriptions[i]
		settled := h.settledBy(group.Group)
		for _, l := range all.logs {
			if l.drain == nil || !slices.Contains(group.Topics, l.partition.Topic) {
				continue
			}
			owed := h.owed(group, l)
			if group.Orderly {
				checkHandlingOrder(h, cursor{group.Group, l.partition}, owed, v)
			}
			// A group that is still stuck has failed the run already.
			if at := slices.IndexFunc(owed, func(s *slot) bool { return !settled[s.ID] }); at >= 0 && len(h.stalls) == 0 {
				v.broken(AtLeastOnce, "group %s neither handled message %d, at %s offset %d, nor has it as a dead letter",
					group.Group, owed[at].ID, l.partition, owed[at].Offset)
			}
		}
	}
}

// settledBy returns the messages that a group is done with. One whose retry may have been lost counts.
func (h *History) settledBy(group string) map[uint64]bool {
	settled := map[uint64]bool{}
	for _, handling := range h.handlings {
		if handling.Group == group && !handling.Failed {
			settled[handling.ID] = true
		}
	}
	for _, poll := range h.polls {
		for i := 0; poll.Group == group && i < len(poll.Records); i++ {
			settled[poll.Records[i].ID] = true
		}
	}
	for _, letter := range h.deadLetters {
		if letter.Group == group {
			settled[letter.ID] = true
		}
	}
	for _, back := range h.handBacks {
		if back.Group == group && back.Outcome == Acked && h.inWindow(back.Span) {
			settled[back.ID] = true
		}
	}
	return settled
}

// owed returns the slots of the final read that a group had to get. Retention may have come first, even after
// that read. And the group may have passed an offset in a loss window, while another message lay there.
func (h *History) owed(group *Subscription, l *log) (owed []*slot) {
	floor := max(l.drain.First, l.startAtLeast(never))
	for _, start := range h.freshStarts {
		if start.Group == group.Group && start.Partition == l.partition {
			floor = max(floor, start.Offset)
		}
	}
	passed := map[int64]bool{}
	pass := func(by cursor, during Span, from, to int64) {
		for ; by == (cursor{group.Group, l.partition}) && from < to && h.inWindow(during); from++ {
			passed[from] = true
		}
	}
	for _, pull := range h.pulls {
		pass(cursor{pull.Group, pull.Partition}, pull.Span, pull.From, pull.Next)
	}
	for _, poll := range h.polls {
		pass(cursor{poll.Group, poll.Partition}, poll.Span, poll.From, poll.From+int64(len(poll.Records)))
	}
	for _, s := range l.slots {
		if s.final && s.send != nil && group.wants(s.message()) && !passed[s.Offset] &&
			s.Offset >= floor && s.Offset < l.drain.End {
			owed = append(owed, s)
		}
	}
	return owed
}

// checkHandlingOrder allows repeats, but no message before all earlier ones have been tried.
func checkHandlingOrder(h *History, at cursor, owed []*slot, v *verdict) {
	for _, handling := range h.handlings {
		switch {
		case len(owed) == 0:
			return
		case handling.Group != at.group || handling.Partition != at.partition:
		case handling.Offset == owed[0].Offset:
			owed = owed[1:]
		case handling.Offset > owed[0].Offset:
			v.broken(HandledInOrder, "%s handled %s offset %d at %s, before group %s had tried offset %d",
				handling.Client, at.partition, handling.Offset, seconds(handling.At), at.group, owed[0].Offset)
			return
		}
	}
}

// checkStoredOffsets checks the reads of offsets that have no tags. Each must return what some commit stored,
// and that commit must not have been replaced for certain before the read began.
func checkStoredOffsets(h, firm *History, all catalog, v *verdict) {
	for _, l := range commitLogs(firm) {
		if h.subscription(l.group) == nil {
			continue
		}
		for _, r := range l.reads {
			const saw = "%s read offset %d for group %s, %s %s, but "
			if reason := l.objection(r); reason != "" {
				v.broken(OffsetsKept, saw+"%s", r.Client, r.Offset, l.group, l.partition, r.Span, reason)
			} else if r.Offset < 0 && r.ZeroIfYoung && h.clocksAgree() && all.log(l.partition).startAtMost(r.End) == 0 {
				v.broken(OffsetsKept, saw+"the queue was young and whole, so a new group starts at 0",
					r.Client, r.Offset, l.group, l.partition, r.Span)
			}
		}
	}
}

// objection says why a read cannot have returned its offset, or returns "".
func (l *commitLog) objection(r CommitRead) string {
	// Whatever the read saw took effect at or after since.
	since, proof := time.Duration(-1), "nobody committed that"
	for _, c := range l.commits {
		if c.Outcome == Acked && c.End < r.Start && c.Start > since {
			since, proof = c.Start, c.Client+" had committed another, "+c.String()
		}
	}
	for _, earlier := range l.reads {
		if since < 0 && earlier.Offset > 0 && earlier.End < r.Start {
			since, proof = 0, earlier.Client+" had read another, "+earlier.String()
		}
	}
	explains := func(c *Commit) bool {
		return c.Offset == r.Offset && c.Outcome != Refused && c.Start <= r.End && (c.Outcome != Acked || c.End >= since)
	}
	if unset := r.Offset < 0 || r.Offset == 0 && r.ZeroIfYoung; unset && since < 0 || slices.ContainsFunc(l.commits, explains) {
		return ""
	}
	return proof
}
