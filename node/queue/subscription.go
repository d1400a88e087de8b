package queue

import (
	"slices"

	"tercet/node/controller"
)

// A Fate is why a message leaves a queue. The numbers are stored.
type Fate uint8

// The fates. Any but the first two makes a dead letter, if the queue has somewhere to send those.
const (
	// Done is for a message that was acknowledged or purged.
	Done Fate = iota
	// Taken is for one that is settled before it is delivered. Only one taker wins it.
	Taken
	Rejected
	Expired
	Overflowed
	// Exhausted is for one that came back too often.
	Exhausted
	fateCount
)

// Deaths lists the fates that make dead letters.
var Deaths = [...]Fate{Rejected, Expired, Overflowed, Exhausted}

// A Subscription is one queue's part in a shard.
type Subscription struct {
	Queue controller.QueueID
	controller.Terms
	// Used is set once it has had a consumer, if it deletes itself.
	Used  bool
	Lanes []*Lane
}

// LaneOf finds the lane that reads a partition, or gives -1.
func (s *Subscription) LaneOf(id controller.PartitionID) int {
	return slices.IndexFunc(s.Lanes, func(l *Lane) bool { return l.Partition == id })
}

// A Lane is what a queue knows of one partition. Each message from Floor on is live, dying or settled:
//
//	live      not in Gone
//	dying     in Gone and in one of Dying: it has left the queue, and is yet to be sent on
//	settled   in Gone alone
//
// The one at Floor is not settled. The partition may have deleted messages beyond Floor.
type Lane struct {
	Partition controller.PartitionID
	Floor     int64
	Gone      Spans
	// Dying is nil until the lane has had such a message.
	Dying *[fateCount]Spans
	// Mark is beyond every message that may have been delivered. A leader raises it first.
	Mark int64
	// Returns is kept only for live messages, and only under a delivery limit.
	Returns Tallies
	// These are kept only under a length limit. Bytes sums the bodies of the live messages, and Leased is the part
	// that was with consumers when the leader last said.
	Bytes  int64
	Leased Amount
}

// An Amount is some messages, and the size of their bodies.
type Amount struct{ Count, Bytes int64 }

// Live returns the live messages among those that the partition holds.
func (l *Lane) Live(held Span) (live Spans) {
	held.From = max(held.From, l.Floor)
	for _, gone := range l.Gone.Within(held) {
		live.Add(Span{From: held.From, To: gone.From})
		held.From = gone.To
	}
	live.Add(held)
	return live
}

// DyingOf returns the messages that wait to be sent on, for one reason.
func (l *Lane) DyingOf(fate Fate) Spans {
	if l.Dying == nil {
		return nil
	}
	return l.Dying[fate]
}

func (l *Lane) forgetDying(span Span) {
	for _, fate := range Deaths {
		if l.Dying != nil {
			l.Dying[fate].Remove(span)
		}
	}
}

// raiseFloor goes to the offset, and on past the settled messages that follow.
func (l *Lane) raiseFloor(offset int64) {
	if offset > l.Floor {
		l.Floor = offset
		l.Gone.Remove(Span{To: offset})
		l.Returns.Remove(Span{To: offset})
		l.forgetDying(Span{To: offset})
	}
	if len(l.Gone) == 0 || l.Gone[0].From > l.Floor {
		return
	}
	l.Floor = l.Gone[0].To
	for _, fate := range Deaths {
		if dying := l.DyingOf(fate); len(dying) > 0 {
			l.Floor = min(l.Floor, dying[0].From)
		}
	}
	l.Gone.Remove(Span{To: l.Floor})
}
