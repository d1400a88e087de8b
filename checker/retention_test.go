package checker

import "time"

func (s *story) start(during Span, offset int64) {
	s.RecordStartRead(StartRead{Span: during, Client: "reader", Partition: orders, Offset: offset})
}

func (s *story) delete(during Span, before int64, outcome Outcome, newStart int64) {
	s.RecordDeletion(&Deletion{during, "trimmer", orders, before, outcome, newStart})
}

// drainFrom is drain for a log that starts at first.
func (s *story) drainFrom(first int64, ids ...uint64) {
	s.RecordStartRead(StartRead{span(999, 1000), "finisher", orders, first, true})
	final := poll(span(1000, 1001), first, ids...)
	final.Final = true
	s.RecordPoll(final)
	s.RecordDrain(Drain{Partition: orders, Start: span(999, 0).Start, First: first, End: first + int64(len(ids))})
}

// singles acknowledges messages 1 to 4 one at a time, each by the second of its number.
func (s *story) singles() {
	for i := range 4 {
		s.ack(span(float64(i)+0.5, float64(i)+1), int64(i), uint64(i)+1)
	}
}

// trimmed is singles, with the first two deleted from time 10 to 11.
func (s *story) trimmed() {
	s.singles()
	s.start(span(8, 9), 0)
	s.delete(span(10, 11), 2, Acked, 2)
	s.drainFrom(2, 3, 4)
}

var retentionTwins = []twin{
	{"missing above the start", NoLoss, "message 3", func(s *story, broken bool) {
		s.ack(span(1, 2), 0, 1, 2)
		s.try(s.batch("producer", false, 3), 0, span(3, 4), either(broken, Acked, Unknown), 2)
		s.delete(span(10, 11), 1, Acked, 1)
		s.drainFrom(1, 2)
	}},
	{"trimmed batch stored twice", NoDuplicates, "offsets 0 and 2", func(s *story, broken bool) {
		send := s.try(s.batch("producer", broken, 1, 2), 1, span(1, 2), Unknown, 0)
		s.try(send, 2, span(3, 4), Acked, 2)
		s.delete(span(10, 11), 1, Acked, 1)
		s.drainFrom(1, 2, 1, 2)
	}},
	{"unread batches swapped", InOrder, "at 1 and 0", func(s *story, broken bool) {
		s.try(s.batch("producer", broken, 1), 1, span(1, 3), Acked, 1)
		s.try(s.batch("producer", broken, 2), 2, span(1, 3), Acked, 0)
		s.delete(span(10, 11), -1, Acked, 2)
		s.drainFrom(2)
	}},
	{"start falls", StartHolds, "already started at 2", func(s *story, broken bool) {
		s.trimmed()
		s.start(either(broken, span(12, 13), span(10, 13)), 0)
	}},
	{"deletion falls short", StartHolds, "starts at 1", func(s *story, broken bool) {
		s.singles()
		s.delete(span(10, 11), either[int64](broken, 2, 1), Acked, 1)
		s.drainFrom(1, 2, 3, 4)
	}},
	{"deleting all leaves some", LinearLog, "end as 3", func(s *story, broken bool) {
		s.singles()
		s.delete(span(either(broken, 10, 3.0), 11), -1, Acked, 3)
		s.drainFrom(3, 4)
	}},
	{"deleted beyond the request", DeletedForCause, "offset 1 go", func(s *story, broken bool) {
		s.singles()
		s.delete(span(10, 11), either[int64](broken, 1, 2), Unknown, 0)
		s.drainFrom(2, 3, 4)
	}},
	{"refused deletion happens", DeletedForCause, "offset 1 go", func(s *story, broken bool) {
		s.singles()
		s.delete(span(10, 11), 2, either(broken, Refused, Unknown), 0)
		s.drainFrom(2, 3, 4)
	}},
	{"another topic's limit", DeletedForCause, "offset 1 go", func(s *story, broken bool) {
		s.RecordRetention(Retention{Topic: either(broken, "other", orders.Topic), Age: time.Second})
		s.singles()
		s.drainFrom(2, 3, 4)
	}},
	{"final read skips the start", DeletedForCause, "began at offset 4", func(s *story, broken bool) {
		s.singles()
		s.delete(span(10, 11), 4, either(broken, Unknown, Acked), 4)
		s.RecordDrain(Drain{Partition: orders, Start: time.Hour, First: 4, End: 4})
	}},
	{"too few bytes stay", DeletedForCause, "offset 1 go", func(s *story, broken bool) {
		s.RecordRetention(Retention{Topic: orders.Topic, Bytes: either(broken, 201, 200)})
		s.singles()
		s.drainFrom(2, 3, 4)
	}},
	{"deleted too young", DeletedForCause, "offset 1 go", func(s *story, broken bool) {
		s.RecordRetention(Retention{Topic: orders.Topic, Age: 10 * time.Second, TrueClocks: true})
		s.singles()
		s.start(span(11, either(broken, 11.4, 11.6)), 2)
		s.drainFrom(2, 3, 4)
	}},
	{"too many bytes stay", RetentionActs, "200 bytes", func(s *story, broken bool) {
		s.RecordRetention(Retention{Topic: orders.Topic, Bytes: either(broken, 180, 190)})
		s.RecordHealed(0)
		s.singles()
		s.drainFrom(1, 2, 3, 4)
	}},
	{"kept too long", RetentionActs, "limit is 1m", func(s *story, broken bool) {
		s.RecordRetention(Retention{Topic: orders.Topic, Age: time.Minute, TrueClocks: broken})
		s.RecordHealed(0)
		s.singles()
		s.drainFrom(3, 4)
	}},
	{"start called out of range", InRange, "no offset 2", func(s *story, broken bool) {
		s.trimmed()
		s.RecordPoll(Poll{Span: span(12, 13), Partition: orders, From: either[int64](broken, 2, 1), OutOfRange: true})
	}},
	{"look-up finds a deleted message", TimeLookups, "had been deleted", func(s *story, broken bool) {
		s.trimmed()
		s.lookUp(span(either(broken, 12, 10.0), 13), 10, 0, 10)
	}},
	{"look-up skips the start", TimeLookups, "offset 2 has", func(s *story, broken bool) {
		s.trimmed()
		s.lookUp(span(12, 13), 10, either[int64](broken, 3, 2), either[int64](broken, 40, 30))
	}},
	{"group jumps past the start", GroupSeesAll, "offset 3", func(s *story, broken bool) {
		s.trimmed()
		s.start(span(12, 13), 2)
		read := either(broken, poll(span(14, 15), 3, 4), poll(span(14, 15), 2, 3))
		read.Group = "group"
		s.RecordPoll(read)
	}},
}
