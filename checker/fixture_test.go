package checker

import (
	"slices"
	"time"
)

var orders = Partition{"orders", 0}

// A story builds a history on one partition. Message n has id n, digest n and timestamp 10n, and takes
// 100 bytes. Times are in seconds.
type story struct {
	History
}

func span(start, end float64) Span {
	return Span{time.Duration(start * float64(time.Second)), time.Duration(end * float64(time.Second))}
}

func (s *story) batch(client string, idempotent bool, ids ...uint64) *Send {
	send := &Send{Client: client, Partition: orders, Idempotent: idempotent, Bytes: 100 * len(ids)}
	for _, id := range ids {
		send.Messages = append(send.Messages, Message{ID: id, Digest: id, Timestamp: int64(10 * id)})
	}
	s.RecordSend(send)
	return send
}

func (s *story) try(send *Send, stream uint64, during Span, outcome Outcome, offset int64) *Send {
	attempt := s.RecordAttempt(send, stream, during.Start)
	attempt.End, attempt.Outcome, attempt.Offset = during.End, outcome, offset
	return send
}

// ack sends a plain batch that is acknowledged at once.
func (s *story) ack(during Span, offset int64, ids ...uint64) {
	s.try(s.batch("producer", false, ids...), 0, during, Acked, offset)
}

func poll(during Span, from int64, ids ...uint64) Poll {
	p := Poll{Span: during, Client: "consumer", Partition: orders, From: from}
	for i, id := range ids {
		p.Records = append(p.Records, Record{Offset: from + int64(i), ID: id, Digest: id})
	}
	return p
}

// drain ends the story with a final read that finds the given log, and returns its records.
func (s *story) drain(ids ...uint64) []Record {
	final := poll(span(1000, 1001), 0, ids...)
	final.Final = true
	s.RecordPoll(final)
	s.RecordDrain(Drain{Partition: orders, Start: final.Start, End: int64(len(ids))})
	return final.Records
}

// three is a sound log of three messages, all acknowledged by time 2.
func (s *story) three() []Record {
	s.ack(span(1, 2), 0, 1, 2, 3)
	return s.drain(1, 2, 3)
}

func (s *story) end(during Span, offset int64) {
	s.RecordEndRead(EndRead{Span: during, Client: "reader", Partition: orders, Offset: offset})
}

func (s *story) lookUp(during Span, target, offset, timestamp int64) {
	s.RecordTimeLookup(TimeLookup{during, "reader", orders, target, offset, timestamp})
}

// commit stores offset 10 x tag.
func (s *story) commit(during Span, tag uint64, outcome Outcome) {
	s.RecordCommit(&Commit{during, "member", "group", orders, int64(10 * tag), tag, outcome})
}

func (s *story) readCommit(during Span, tag uint64) {
	offset := int64(10 * tag)
	if tag == 0 {
		offset = -1
	}
	s.RecordCommitRead(CommitRead{Span: during, Client: "reader", Group: "group", Partition: orders, Offset: offset, Tag: tag})
}

func (r Report) breaks(promise string) bool {
	return slices.ContainsFunc(r.Violations, func(v Violation) bool { return v.Promise == promise })
}

// either returns the value for the broken history or the one for its legal twin.
func either[T any](broken bool, bad, good T) T {
	if broken {
		return bad
	}
	return good
}
