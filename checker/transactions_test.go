package checker

// pipeline has one input, and an output of it from each transaction.
func (s *story) pipeline(transactions ...*Transaction) {
	s.sparseTopic(input)
	s.sparseTopic(output).Source = input.Topic
	s.write(nil, input, 1)
	s.finalScan(input, 1)
	for i, t := range transactions {
		s.write(t, output, uint64(2+i)).Entries[0].Input = 1
	}
}

var transactionTwins = []twin{
	{"aborted message read", NoDirtyReads, "never committed", func(s *story, broken bool) {
		s.sparseTopic(input)
		s.write(s.begin(), input, 1)
		s.scan(5, input, 3, 1).Committed = broken
		s.finalScan(input)
	}},
	{"message of a refused commit read", NoDirtyReads, "never committed", func(s *story, broken bool) {
		s.sparseTopic(input)
		s.write(s.commitAt(3, either(broken, Refused, Unknown)), input, 1)
		s.finalScan(input, 1)
	}},
	{"aborted message read in a loss window", NoDirtyReads, "never committed", func(s *story, broken bool) {
		s.sparseTopic(input)
		s.RecordLossWindow(LossWindow{0, span(0, 9).End})
		s.write(either(broken, s.begin(), s.commitAt(3, Acked)), input, 1)
		s.scan(5, input, 3, 1)
		s.finalScan(input)
	}},
	{"message read before its commit", NoDirtyReads, "not asked for until", func(s *story, broken bool) {
		s.sparseTopic(input)
		s.write(s.commitAt(either(broken, 6.5, 5.5), Acked), input, 1)
		s.scan(5, input, 2, 1)
		s.finalScan(input, 1)
	}},
	{"stable offset past an open transaction", NoDirtyReads, "stable offset 2", func(s *story, broken bool) {
		s.sparseTopic(input)
		s.write(s.commitAt(9, Acked), input, 1)
		s.scan(5, input, 0).Stable = either[int64](broken, 2, 1)
		s.finalScan(input, 1)
	}},
	{"committed transaction lost", AllOrNothing, "acknowledged", func(s *story, broken bool) {
		s.sparseTopic(input)
		s.write(s.commitAt(3, either(broken, Acked, Unknown)), input, 1)
		s.finalScan(input)
	}},
	{"committed transaction lost outside a loss window", AllOrNothing, "acknowledged", func(s *story, broken bool) {
		s.sparseTopic(input)
		s.RecordLossWindow(LossWindow{span(either(broken, 4.5, 3.5), 9).Start, span(0, 9).End})
		s.write(s.commitAt(3, Acked), input, 1)
		s.finalScan(input)
	}},
	{"committed message skipped by one reader", AllOrNothing, "from 0 to 2", func(s *story, broken bool) {
		s.sparseTopic(input)
		s.write(s.commitAt(3, Acked), input, 1)
		s.scan(5, input, either[int64](broken, 2, 1))
		s.finalScan(input, 1)
	}},
	{"indefinite transaction torn", AllOrNothing, "though reader read message 1", func(s *story, broken bool) {
		s.sparseTopic(input)
		s.sparseTopic(output)
		t := s.commitAt(3, Unknown)
		s.write(t, input, 1)
		s.write(t, output, 2)
		s.finalScan(input, 1)
		s.finalScan(output, onlyIf(!broken, 2)...)
	}},
	{"aborted message hidden from a reader of everything", NoLoss, "without message 1", func(s *story, broken bool) {
		s.sparseTopic(input)
		s.write(s.begin(), input, 1)
		s.scan(5, input, 2).Committed = !broken
		s.finalScan(input)
	}},
	{"aborted message purged", NoLoss, "without message 1", func(s *story, broken bool) {
		s.sparseTopic(input).Purged = !broken
		s.write(s.begin(), input, 1)
		s.scan(5, input, 2).Committed = false
		s.finalScan(input)
	}},
	{"sparse log cut short", NoLoss, "final read ended at 100", func(s *story, broken bool) {
		s.sparseTopic(input)
		s.write(nil, input, 100).Outcome = either(broken, Acked, Unknown)
		s.finalScan(input)
	}},
	{"refused write among gaps", RefusedAbsent, "every try", func(s *story, broken bool) {
		s.sparseTopic(input)
		s.write(nil, input, 1).Outcome = either(broken, Refused, Unknown)
		s.finalScan(input, 1)
	}},
	{"sparse log never read", Liveness, "never read", func(s *story, broken bool) {
		s.sparseTopic(input)
		s.finalScan(input).Final = !broken
	}},
	{"write after its marker", MarkerIsLast, "marker at offset 2", func(s *story, broken bool) {
		s.sparseTopic(input)
		t := s.begin()
		s.write(t, input, 1)
		s.write(t, input, 3)
		s.finalScan(input).Markers = []Marker{{Offset: 2, ProducerID: either[int64](broken, 0, 7)}, {Offset: 4}}
	}},
	{"write after its marker, with no stray request", MarkerIsLast, "marker at offset 2", func(s *story, broken bool) {
		s.sparseTopic(input)
		t := s.begin()
		t.Leaky = !broken
		s.write(t, input, 1)
		s.write(t, input, 3)
		s.finalScan(input).Markers = []Marker{{Offset: 2}}
	}},
	{"zombie commits", FencedOut, "had taken the id", func(s *story, broken bool) {
		s.sparseTopic(input)
		s.write(s.commitAt(5, Acked), input, 1)
		s.incarnate(span(3, either(broken, 4.5, 5.5)), "id")
		s.finalScan(input, 1)
	}},
	{"zombie's unanswered commit takes effect", FencedOut, "had taken the id", func(s *story, broken bool) {
		s.sparseTopic(input)
		s.write(s.commitAt(5, Unknown), input, 1)
		s.incarnate(span(3, 4), "id")
		s.finalScan(input, onlyIf(broken, 1)...)
	}},
	{"input processed twice", ExactlyOnce, "2 committed outputs", func(s *story, broken bool) {
		s.pipeline(s.commitAt(5, Unknown), s.commitAt(7, Acked))
		s.finalScan(output, append(onlyIf(broken, 2), 3)...)
	}},
	{"input skipped", ExactlyOnce, "0 committed outputs", func(s *story, broken bool) {
		s.pipeline(s.commitAt(5, Unknown))
		s.finalScan(output, onlyIf(!broken, 2)...)
	}},
	{"input skipped outside a loss window", ExactlyOnce, "0 committed outputs", func(s *story, broken bool) {
		s.pipeline()
		s.RecordLossWindow(LossWindow{span(5, 6).Start, span(5, 6).End})
		s.scan(either(broken, 7.0, 5.0), input, 2, 1).Feeds = true
		s.finalScan(output)
	}},
	{"stable offset stuck", NoneStaysOpen, "stable offset was 100", func(s *story, broken bool) {
		s.sparseTopic(input)
		s.finalScan(input).LogEnd = either[int64](broken, 101, 100)
	}},
	{"transaction never ends", NoneStaysOpen, "still Ongoing", func(s *story, broken bool) {
		if broken {
			s.RecordOpenTransaction(OpenTransaction{ID: "id", State: "Ongoing"})
		}
	}},
}
