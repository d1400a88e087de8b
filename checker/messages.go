package checker

import "slices"

// checkContents finds messages that should not be in the log, or not so often.
func (l *log) checkContents(v *verdict) {
	for _, s := range l.slots {
		l.checkOrigin(s, v)
	}
	for _, send := range l.sends {
		allowed, kind := len(send.attempts)-send.count(Refused), "plain"
		if send.Idempotent {
			allowed, kind = 1, "idempotent"
		}
		if copies := l.copies[send]; len(copies) > max(allowed, 1) {
			v.broken(NoDuplicates,
				"message %d is in %s %d times, first at offsets %d and %d; %s (%s) sent it from %s on, "+
					"and %d of its %d attempts were refused",
				send.Messages[0].ID, l.partition, len(copies), copies[0].Offset, copies[1].Offset,
				send.Client, kind, seconds(send.earliest()), send.count(Refused), len(send.attempts))
		}
	}
}

func (l *log) checkOrigin(s *slot, v *verdict) {
	var promise, reason string
	switch {
	case s.send == nil:
		promise, reason = NoInvention, "nobody sent it"
	case s.send.Partition != l.partition:
		promise, reason = NoInvention, "it was sent to "+s.send.Partition.String()
	case s.Digest != s.message().Digest:
		promise, reason = NoInvention, "it differs from what "+s.send.Client+" sent"
	case s.poll.End < s.send.earliest():
		promise, reason = NoInvention, "it had not been sent yet"
		if attempts := s.send.attempts; len(attempts) > 0 && attempts[0].Start <= s.poll.End {
			promise = RefusedAbsent
			reason = "every attempt until then was refused, the first " + attempts[0].String()
		}
	default:
		return
	}
	v.broken(promise, "%s read message %d at %s offset %d at %s, but %s",
		s.poll.Client, s.ID, l.partition, s.Offset, seconds(s.poll.End), reason)
}

// checkLoss finds acknowledged or delivered messages that are not where they were said to be.
func (l *log) checkLoss(v *verdict) {
	for _, attempt := range l.attempts {
		if attempt.Outcome == Acked {
			l.checkAcknowledged(attempt, v)
		}
		if send := attempt.send; attempt.stored() && len(l.copies[send]) == 0 &&
			l.drain != nil && l.drain.First == 0 && attempt.End < l.drain.Start {
			v.broken(NoLoss, "%s was told at %s that message %d is in topic %s, but the final read lacks it",
				send.Client, seconds(attempt.End), send.Messages[0].ID, l.partition.Topic)
		}
	}
	if l.drain == nil {
		return
	}
	for _, s := range l.slots {
		if !s.final && s.Offset >= l.drain.First && s.poll.End < l.drain.Start {
			v.broken(NoLoss, "%s read message %d at %s offset %d at %s, but the final read, up to %d, did not",
				s.poll.Client, s.ID, l.partition, s.Offset, seconds(s.poll.End), l.drain.End)
		}
	}
}

// stored reports whether the send was said to be in its log, with no offset.
func (a *Attempt) stored() bool { return a.Outcome == Accepted && a.send.Hold == nil }

func (l *log) checkAcknowledged(attempt *Attempt, v *verdict) {
	send := attempt.send
	for i, message := range send.Messages {
		offset := attempt.Offset + int64(i)
		s := l.byOffset[offset]
		if s != nil && s.ID == message.ID {
			continue
		}
		copies := l.copies[send]
		moved := send.Idempotent && len(copies) > 0 && copies[0].Offset != attempt.Offset
		if s == nil && offset < l.first() && !moved {
			continue
		}
		switch {
		case i == 0 && len(copies) > 0 && (s != nil || l.drain != nil):
			v.broken(TrueOffsets, "%s was told at %s that message %d is at %s offset %d, but it is at %d",
				send.Client, seconds(attempt.End), message.ID, l.partition, offset, copies[0].Offset)
		case s != nil:
			v.broken(NoLoss, "%s was told at %s that message %d is at %s offset %d, but message %d is there",
				send.Client, seconds(attempt.End), message.ID, l.partition, offset, s.ID)
		case l.drain != nil && attempt.End < l.drain.Start:
			v.broken(NoLoss,
				"%s was told at %s that message %d is at %s offset %d, but the final read, up to %d, lacks it",
				send.Client, seconds(attempt.End), message.ID, l.partition, offset, l.drain.End)
		}
		return
	}
}

// checkOrder finds batches that are not whole, and sends that overtook one another. The order of sends
// that did not overlap in time is a matter of linearizability.
func (l *log) checkOrder(v *verdict) {
	l.checkBatchesWhole(v)

	type lane struct {
		client  string
		session int
		stream  uint64
	}
	type placed struct {
		id     uint64
		offset int64
	}
	last := map[lane]placed{}
	follow := func(in lane, send *Send, offset int64) {
		next := placed{send.Messages[0].ID, offset}
		if previous, ok := last[in]; ok && next.offset < previous.offset {
			v.broken(InOrder, "%s sent message %d and then, at %s, message %d, but %s has them at %d and %d",
				send.Client, previous.id, seconds(send.earliest()), next.id,
				l.partition, previous.offset, next.offset)
		}
		last[in] = next
	}
	for _, send := range l.sends {
		if !send.Idempotent {
			continue
		}
		in := lane{client: send.Client, session: send.Session}
		if copies := l.copies[send]; len(copies) > 0 {
			follow(in, send, copies[0].Offset)
		} else if i := slices.IndexFunc(send.attempts, func(a *Attempt) bool { return a.Outcome == Acked }); i >= 0 {
			follow(in, send, send.attempts[i].Offset) // it was trimmed before anyone read it
		}
	}
	for _, attempt := range l.attempts {
		send := attempt.send
		if send.Idempotent || attempt.stream == 0 {
			continue
		}
		// A copy can be traced to an unanswered attempt only if no other could have made it.
		alone := len(send.attempts)-send.count(Refused) == 1
		if attempt.Outcome == Acked {
			follow(lane{stream: attempt.stream}, send, attempt.Offset)
		} else if copies := l.copies[send]; (attempt.Outcome == Unknown || attempt.stored()) && alone && len(copies) > 0 {
			follow(lane{stream: attempt.stream}, send, copies[0].Offset)
		}
	}
}

func (l *log) checkBatchesWhole(v *verdict) {
	for i, s := range l.slots {
		if s.send == nil {
			continue
		}
		whole := s.Offset >= int64(s.position)
		if s.position > 0 && i > 0 && l.slots[i-1].Offset == s.Offset-1 {
			whole = whole && l.slots[i-1].origin == origin{s.send, s.position - 1}
		}
		if s.position+1 < len(s.send.Messages) {
			if i+1 < len(l.slots) && l.slots[i+1].Offset == s.Offset+1 {
				whole = whole && l.slots[i+1].origin == origin{s.send, s.position + 1}
			} else if l.drain != nil && l.drain.End == s.Offset+1 {
				whole = false
			}
		}
		if !whole {
			v.broken(InOrder, "message %d at %s offset %d is number %d of a batch of %d from %s, "+
				"but is not between its neighbours",
				s.ID, l.partition, s.Offset, s.position+1, len(s.send.Messages), s.send.Client)
		}
	}
}
