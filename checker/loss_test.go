package checker

import "time"

// lossy opens a window from time 10 to 20, after message 1 is safe at offset 0.
func (s *story) lossy() {
	s.ack(span(1, 2), 0, 1)
	s.RecordLossWindow(LossWindow{10 * time.Second, 20 * time.Second})
}

var lossTwins = []twin{
	{"lost from before a window", NoLoss, "message 2", func(s *story, broken bool) {
		s.lossy()
		s.ack(span(8, either(broken, 9, 11.0)), 1, 2)
		s.ack(span(30, 31), 1, 3)
		s.drain(1, 3)
	}},
	{"lost from after a window", NoLoss, "message 2", func(s *story, broken bool) {
		s.lossy()
		s.ack(span(either(broken, 21, 19.0), 22), 1, 2)
		s.drain(1)
	}},
	{"read before a window and replaced", OneMessage, "offset 1", func(s *story, broken bool) {
		s.lossy()
		s.try(s.batch("producer", false, 2), 0, span(3, 4), Unknown, 0)
		s.RecordPoll(poll(span(8, either(broken, 9, 11.0)), 1, 2))
		s.ack(span(30, 31), 1, 3)
		s.drain(1, 3)
	}},
	{"invented in a window", NoInvention, "nobody sent", func(s *story, broken bool) {
		s.lossy()
		s.ack(span(11, 12), 1, 2)
		s.RecordPoll(poll(span(13, 14), 1, either[uint64](broken, 9, 2)))
		s.drain(1)
	}},
	{"safe message replaced in a window", OneMessage, "outside any loss window", func(s *story, broken bool) {
		s.lossy()
		s.ack(span(11, 12), 1, 2)
		s.RecordPoll(poll(span(13, 14), either[int64](broken, 0, 1), 2))
		s.drain(1)
	}},
	{"stored twice in a window", NoDuplicates, "2 times", func(s *story, broken bool) {
		s.lossy()
		s.try(s.try(s.batch("producer", broken, 2), 1, span(11, 12), Unknown, 0), 2, span(13, 14), Acked, 2)
		s.drain(1, 2, 2)
	}},
	{"swapped within a session", InOrder, "at 2 and 1", func(s *story, broken bool) {
		s.lossy()
		s.try(s.batch("producer", true, 2), 1, span(11, 12), Unknown, 0)
		s.try(s.batch("producer", true, 3), 2, span(30, 31), Acked, 1).Session = either(broken, 0, 1)
		s.drain(1, 3, 2)
	}},
	{"commit lost from before a window", LinearCommits, "commit 2", func(s *story, broken bool) {
		s.lossy()
		s.commit(span(3, 4), 1, Acked)
		s.commit(span(8, either(broken, 9, 11.0)), 2, Acked)
		s.readCommit(span(30, 31), 1)
		s.drain(1)
	}},
	{"commit invented in a window", LinearCommits, "nobody committed", func(s *story, broken bool) {
		s.lossy()
		s.commit(span(11, 12), 1, Acked)
		s.readCommit(span(13, 14), either[uint64](broken, 2, 1))
		s.drain(1)
	}},
	{"sign of loss before any window", ProtocolKept, "OUT_OF_ORDER", func(s *story, broken bool) {
		s.lossy()
		s.RecordFault(Fault{either(broken, time.Second, time.Minute), "producer", "OUT_OF_ORDER_SEQUENCE_NUMBER", true})
		s.drain(1)
	}},
}
