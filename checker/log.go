package checker

import (
	"cmp"
	"slices"
	"time"
)

// A log is one partition as the clients saw it, with the operations on it.
type log struct {
	partition Partition
	sends     []*Send
	attempts  []*Attempt
	polls     []*Poll
	endReads  []EndRead
	lookups   []TimeLookup
	epochEnds []EpochEnd
	drain     *Drain

	limits    Retention
	deletions []*Deletion
	// startReads includes the answers to deletions, and is in the order in which they ended.
	startReads []StartRead

	// slots has every offset that some poll returned, in order.
	slots    []*slot
	byOffset map[int64]*slot
	// copies has, for each send, the slots at which its first message was read, in order. If the log was
	// trimmed inside a batch, that slot is inferred from the rest.
	copies map[*Send][]*slot
}

// A slot is an offset, and the message that was first read there.
type slot struct {
	Record
	origin
	// poll is the earliest to return it.
	poll *Poll
	// final is set if the drain found this message here.
	final bool
}

// An origin is a message's place in its send. The send is nil if nobody sent the message.
type origin struct {
	send     *Send
	position int
}

func (o origin) message() Message { return o.send.Messages[o.position] }

// timestamp is that of a message whose send is known.
func (s *slot) timestamp() int64 { return cmp.Or(s.message().Timestamp, s.Stamp) }

// count returns the number of attempts with an outcome.
func (s *Send) count(outcome Outcome) int {
	n := 0
	for _, attempt := range s.attempts {
		if attempt.Outcome == outcome {
			n++
		}
	}
	return n
}

// earliest returns the start of the first attempt that may have taken effect.
func (s *Send) earliest() time.Duration {
	for _, attempt := range s.attempts {
		if attempt.Outcome != Refused {
			return attempt.Start
		}
	}
	return never
}

// assembleLogs sorts a history by partition, and reports offsets at which polls disagree.
func assembleLogs(h *History, v *verdict) []*log {
	var logs []*log
	byPartition := map[Partition]*log{}
	of := func(partition Partition) *log {
		l := byPartition[partition]
		if l == nil {
			l = &log{partition: partition, byOffset: map[int64]*slot{}, copies: map[*Send][]*slot{}}
			byPartition[partition] = l
			logs = append(logs, l)
		}
		return l
	}
	for _, send := range h.sends {
		l := of(send.Partition)
		l.sends = append(l.sends, send)
	}
	for _, attempt := range h.attempts {
		l := of(attempt.send.Partition)
		l.attempts = append(l.attempts, attempt)
	}
	for i := range h.polls {
		l := of(h.polls[i].Partition)
		l.polls = append(l.polls, &h.polls[i])
	}
	for _, read := range h.endReads {
		l := of(read.Partition)
		l.endReads = append(l.endReads, read)
	}
	for _, lookup := range h.lookups {
		l := of(lookup.Partition)
		l.lookups = append(l.lookups, lookup)
	}
	for _, end := range h.epochEnds {
		l := of(end.Partition)
		l.epochEnds = append(l.epochEnds, end)
	}
	for i := range h.drains {
		of(h.drains[i].Partition).drain = &h.drains[i]
	}
	for _, read := range h.startReads {
		l := of(read.Partition)
		l.startReads = append(l.startReads, read)
	}
	for _, deletion := range h.deletions {
		of(deletion.Partition).addDeletion(deletion)
	}
	origins := originsOf(h)
	for _, l := range logs {
		for _, limits := range h.retentions {
			if limits.Topic == l.partition.Topic {
				l.limits = limits
			}
		}
		slices.SortStableFunc(l.startReads, func(a, b StartRead) int { return cmp.Compare(a.End, b.End) })
		l.fillSlots(origins, v)
	}
	return logs
}

func originsOf(h *History) map[uint64]origin {
	origins := make(map[uint64]origin, len(h.sends))
	for _, send := range h.sends {
		for position, message := range send.Messages {
			origins[message.ID] = origin{send, position}
		}
	}
	return origins
}

func (l *log) addDeletion(d *Deletion) {
	l.deletions = append(l.deletions, d)
	if d.Outcome != Acked {
		return
	}
	l.startReads = append(l.startReads, StartRead{Span: d.Span, Client: d.Client, Partition: d.Partition, Offset: d.NewStart})
	if d.Before < 0 {
		l.endReads = append(l.endReads, EndRead{d.Span, d.Client, d.Partition, d.NewStart})
	}
}

func (l *log) fillSlots(origins map[uint64]origin, v *verdict) {
	slices.SortStableFunc(l.polls, func(a, b *Poll) int { return cmp.Compare(a.End, b.End) })
	for _, poll := range l.polls {
		for _, record := range poll.Records {
			s := l.byOffset[record.Offset]
			if s == nil {
				s = &slot{Record: record, origin: origins[record.ID], poll: poll}
				l.byOffset[record.Offset] = s
				l.slots = append(l.slots, s)
			}
			s.final = s.final || poll.Final && record.ID == s.ID
			if record != s.Record {
				l.reportDisagreement(s, record, poll, v)
			}
		}
	}
	slices.SortFunc(l.slots, func(a, b *slot) int { return cmp.Compare(a.Offset, b.Offset) })
	first := l.first()
	for _, s := range l.slots {
		if s.send == nil {
			continue
		}
		copies, base := l.copies[s.send], s.Offset-int64(s.position)
		if s.position == 0 {
			l.copies[s.send] = append(copies, s)
		} else if base >= 0 && base < first && (len(copies) == 0 || copies[len(copies)-1].Offset != base) {
			l.copies[s.send] = append(copies, &slot{Record: Record{Offset: base}, poll: s.poll})
		}
	}
}

func (l *log) reportDisagreement(s *slot, record Record, poll *Poll, v *verdict) {
	if record.ID == s.ID && record.Digest != s.Digest {
		v.broken(NoInvention, "%s offset %d: message %d had other contents for %s at %s than for %s at %s",
			l.partition, s.Offset, s.ID, poll.Client, seconds(poll.End), s.poll.Client, seconds(s.poll.End))
		return
	}
	v.broken(OneMessage,
		"%s offset %d was message %d of epoch %d for %s at %s, and message %d of epoch %d for %s at %s",
		l.partition, s.Offset, s.ID, s.Epoch, s.poll.Client, seconds(s.poll.End),
		record.ID, record.Epoch, poll.Client, seconds(poll.End))
}

// knownEnd returns how far the log was known to reach, to any client, before a time.
func (l *log) knownEnd(before time.Duration) int64 {
	var end int64
	for _, attempt := range l.attempts {
		if attempt.Outcome == Acked && attempt.End < before {
			end = max(end, attempt.Offset+int64(len(attempt.send.Messages)))
		}
	}
	for _, poll := range l.polls {
		if len(poll.Records) > 0 && poll.End < before {
			end = max(end, poll.Records[len(poll.Records)-1].Offset+1)
		}
	}
	for _, read := range l.endReads {
		if read.End < before {
			end = max(end, read.Offset)
		}
	}
	return end
}
