package checker

// shared has message 1 in a topic that the share group reads.
func (s *story) shared(t *Transaction) {
	s.sparseTopic(input).Shared = true
	s.write(t, input, 1)
}

// lend delivers message 1 in the second from a time on.
func (s *story) lend(at float64, deliveries int) *Loan {
	l := &Loan{Span: span(at, at+1), Record: Record{Offset: 1, ID: 1, Digest: 1}, Client: "sharer", Partition: input, Deliveries: deliveries}
	s.RecordLoan(l)
	return l
}

var shareTwins = []twin{
	{"aborted message lent", NoDirtyReads, "never committed", func(s *story, broken bool) {
		s.shared(either(broken, s.begin(), s.commitAt(3, Acked)))
		s.lend(5, 1).Finish = &Effort{span(6, 7), Acked}
		s.finalScan(input, onlyIf(!broken, 1)...)
	}},
	{"message lent at another offset", OffsetsStay, "offset 2", func(s *story, broken bool) {
		s.shared(nil)
		l := s.lend(5, 1)
		l.Offset, l.Finish = either[int64](broken, 2, 1), &Effort{span(6, 7), Acked}
		s.finalScan(input, 1)
	}},
	{"share group skips a message", SharedAll, "lent 1 times", func(s *story, broken bool) {
		s.shared(nil)
		s.lend(5, 1).Finish = &Effort{span(6, 7), either(broken, Refused, Unknown)}
		s.finalScan(input, 1)
	}},
	{"accepted message lent again", FinishedStays, "had finished", func(s *story, broken bool) {
		s.shared(nil)
		s.lend(5, 1).Finish = &Effort{span(6, 7), Acked}
		s.lend(either(broken, 7.5, 6.5), 1)
		s.finalScan(input, 1)
	}},
	{"release not counted", ReleasesCounted, "as delivery 1", func(s *story, broken bool) {
		s.shared(nil)
		s.lend(5, 1).Release = &Effort{span(6, 7), Acked}
		s.lend(8, either(broken, 1, 2)).Finish = &Effort{span(9, 10), Acked}
		s.finalScan(input, 1)
	}},
	{"release forgotten by its own leader", ReleasesCounted, "as delivery 1", func(s *story, broken bool) {
		s.shared(nil)
		s.lend(5, 1).Release = &Effort{span(6, 7), Acked}
		l := s.lend(8, 1)
		l.Epoch, l.Finish = either[int32](broken, 0, 1), &Effort{span(9, 10), Acked}
		s.finalScan(input, 1)
	}},
}
