package checker

import (
	"slices"
	"time"
)

// A Pull is an answered request of a [Subscription] for the messages that its filter matches.
type Pull struct {
	Span
	Client, Group string
	Partition     Partition
	// From is the offset that was asked for, and Next the one to go on from.
	From, Next int64
	Deliveries []Delivery
	// Retry marks a pull of the group's own queue of retries, whose log no other client reads.
	Retry bool
}

// A Delivery is one message of a [Pull].
type Delivery struct {
	Offset       int64
	ID, Portable uint64
	// Retries is how often the broker says that the message has been sent back.
	Retries int
}

// RecordPull records a pull that moved the client on.
func (h *History) RecordPull(pull Pull) { h.pulls = append(h.pulls, pull) }

// A catalog finds what the log checkers have learnt.
type catalog struct {
	logs    []*log
	origins map[uint64]origin
}

func newCatalog(h *History, logs []*log) catalog { return catalog{logs, originsOf(h)} }

// log returns an empty log for a partition that nobody wrote to or read.
func (c catalog) log(partition Partition) *log {
	if i := slices.IndexFunc(c.logs, func(l *log) bool { return l.partition == partition }); i >= 0 {
		return c.logs[i]
	}
	return &log{partition: partition}
}

// checkPulls compares pulls with what was sent and, outside loss windows, with the log as polls saw it.
func checkPulls(h *History, all catalog, v *verdict) {
	for i := range h.pulls {
		pull := &h.pulls[i]
		group := h.subscription(pull.Group)
		for _, got := range pull.Deliveries {
			checkDelivery(pull, got, group, all.origins[got.ID], v)
		}
		if !pull.Retry && !h.inWindow(pull.Span) {
			all.log(pull.Partition).checkPull(pull, group, v)
		}
	}
}

func checkDelivery(pull *Pull, got Delivery, group *Subscription, from origin, v *verdict) {
	var promise, reason string
	switch {
	case from.send == nil:
		promise, reason = NoInvention, "nobody sent it"
	case from.message().Portable != got.Portable:
		promise, reason = NoInvention, "it differs from what "+from.send.Client+" sent"
	case from.send.earliest() == never:
		promise, reason = RefusedAbsent, "every attempt to send it was refused"
	case !group.wants(from.message()):
		promise, reason = FiltersHold, "the filter of group "+pull.Group+" does not match it"
	default:
		return
	}
	v.broken(promise, "%s pulled message %d at %s offset %d at %s, but %s",
		pull.Client, got.ID, pull.Partition, got.Offset, seconds(pull.End), reason)
}

func (l *log) checkPull(pull *Pull, group *Subscription, v *verdict) {
	const pulled = "%s pulled %s from offset %d to %d at %s, and "
	rest := pull.Deliveries
	if l.drain != nil && pull.End < l.drain.Start && pull.Next > l.drain.End {
		v.broken(NoLoss, pulled+"the final read ended at %d",
			pull.Client, l.partition, pull.From, pull.Next, seconds(pull.End), l.drain.End)
		return
	}
	for offset := pull.From; offset < pull.Next; offset++ {
		s := l.byOffset[offset]
		switch {
		case len(rest) > 0 && rest[0].Offset == offset:
			if s != nil && s.ID != rest[0].ID {
				v.broken(OneMessage, pulled+"offset %d was message %d; for %s it was message %d",
					pull.Client, l.partition, pull.From, pull.Next, seconds(pull.End), offset, rest[0].ID, s.poll.Client, s.ID)
			}
			rest = rest[1:]
		case s != nil && s.send != nil && group.wants(s.message()):
			v.broken(PollsContiguous, pulled+"did not get message %d at offset %d, which its filter matches",
				pull.Client, l.partition, pull.From, pull.Next, seconds(pull.End), s.ID, offset)
		}
	}
	if len(rest) > 0 {
		v.broken(PollsContiguous, pulled+"got offset %d out of turn",
			pull.Client, l.partition, pull.From, pull.Next, seconds(pull.End), rest[0].Offset)
	}
}

// firstPulled returns when each message was first pulled, outside loss windows.
func (h *History) firstPulled() map[uint64]time.Duration {
	first := map[uint64]time.Duration{}
	for _, pull := range h.pulls {
		for _, got := range pull.Deliveries {
			if at, seen := first[got.ID]; (!seen || pull.End < at) && !h.inWindow(pull.Span) {
				first[got.ID] = pull.End
			}
		}
	}
	return first
}
