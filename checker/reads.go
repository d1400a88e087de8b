package checker

import "slices"

// checkPolls finds polls that skip, go backwards or deny an offset that exists.
func (l *log) checkPolls(v *verdict) {
	for _, poll := range l.polls {
		if poll.OutOfRange && poll.From >= l.startAtMost(poll.End) {
			if end := l.knownEnd(poll.Start); poll.From <= end {
				v.broken(InRange, "%s was told %s that %s has no offset %d, though it already reached %d",
					poll.Client, poll.Span, l.partition, poll.From, end)
			}
		}
		l.checkContiguous(poll, v)
	}
}

func (l *log) checkContiguous(poll *Poll, v *verdict) {
	for i, record := range poll.Records {
		if due := poll.From + int64(i); record.Offset != due {
			v.broken(PollsContiguous, "%s polled %s from offset %d at %s, and got %d where %d was due",
				poll.Client, l.partition, poll.From, seconds(poll.End), record.Offset, due)
			break
		}
	}
}

// checkEpochs finds epochs that fall, and answers that would make a consumer rewind or miss a truncation.
func (l *log) checkEpochs(h *History, v *verdict) {
	for i := 1; i < len(l.slots); i++ {
		if before, s := l.slots[i-1], l.slots[i]; s.Epoch < before.Epoch {
			v.broken(EpochsRise, "%s has epoch %d at offset %d, and epoch %d at offset %d",
				l.partition, before.Epoch, before.Offset, s.Epoch, s.Offset)
		}
	}
	for _, end := range l.epochEnds {
		witness := l.byOffset[end.Offset-1]
		if end.Offset < end.Position {
			witness = l.byOffset[end.Position-1]
			if witness != nil && witness.Epoch != end.Epoch && h.lossBy(end.End) {
				continue // the consumer's last message was indeed replaced
			}
		} else if witness == nil || witness.Epoch <= end.Epoch || end.Offset <= l.startAtMost(end.End) {
			continue // epochs before the start may be forgotten
		}
		if witness != nil {
			v.broken(EpochsRise,
				"%s was told at %s that epoch %d of %s ends at offset %d, but offset %d has epoch %d",
				end.Client, seconds(end.End), end.Epoch, l.partition, end.Offset, witness.Offset, witness.Epoch)
		}
	}
}

// checkLookups compares each look-up by time with the log.
func (l *log) checkLookups(v *verdict) {
	for _, lookup := range l.lookups {
		var first *slot
		start := l.startAtMost(lookup.End)
		matches := func(s *slot) bool {
			return s.Offset >= start && s.send != nil && s.timestamp() >= lookup.Target
		}
		if i := slices.IndexFunc(l.slots, matches); i >= 0 {
			first = l.slots[i]
		}
		const told = "%s looked up time %d in %s at %s and got offset %d with time %d, but "
		wrong := func(witness *slot) {
			v.broken(TimeLookups, told+"offset %d has time %d",
				lookup.Client, lookup.Target, l.partition, seconds(lookup.End), lookup.Offset, lookup.Timestamp,
				witness.Offset, witness.timestamp())
		}
		found := l.byOffset[lookup.Offset]
		switch {
		case lookup.Offset < 0:
			if first != nil && first.Offset < l.knownEnd(lookup.Start) {
				wrong(first)
			}
		case first != nil && first.Offset < lookup.Offset:
			wrong(first)
		case lookup.Offset < l.startAtLeast(lookup.Start):
			v.broken(TimeLookups, told+"that had been deleted",
				lookup.Client, lookup.Target, l.partition, seconds(lookup.End), lookup.Offset, lookup.Timestamp)
		case found != nil && found.send != nil:
			if lookup.Timestamp < lookup.Target || found.timestamp() != lookup.Timestamp {
				wrong(found)
			}
		case found == nil && l.drain != nil && lookup.Offset >= l.drain.First && lookup.End < l.drain.Start:
			v.broken(TimeLookups, told+"the final read found nothing there",
				lookup.Client, lookup.Target, l.partition, seconds(lookup.End), lookup.Offset, lookup.Timestamp)
		}
	}
}
