package checker

import "time"

// buried is a value at offset 1, and its tombstone at offset 2.
func (s *story) buried() *SparseTopic {
	topic := s.sparseTopic(tabled)
	s.write(nil, tabled, 1)
	s.write(nil, tabled, 2).Entries[0].Tombstone = true
	return topic
}

var compactionTwins = []twin{
	{"last value removed", LastValueKept, "message 1", func(s *story, broken bool) {
		s.sparseTopic(tabled)
		s.write(nil, tabled, 1)
		s.write(nil, tabled, 2).Entries[0].Key = either(broken, "other", "k")
		s.finalScan(tabled, 2)
	}},
	{"value removed before its successor was sent", LastValueKept, "message 1", func(s *story, broken bool) {
		s.sparseTopic(tabled)
		s.write(nil, tabled, 1)
		s.write(nil, tabled, 9)
		s.scan(either(broken, 7.0, 9.0), tabled, 2)
		s.finalScan(tabled, 9)
	}},
	{"value replaced by an aborted one", LastValueKept, "message 1", func(s *story, broken bool) {
		s.sparseTopic(tabled)
		s.write(nil, tabled, 1)
		s.write(either(broken, s.begin(), s.commitAt(4, Acked)), tabled, 2)
		s.finalScan(tabled, onlyIf(!broken, 2)...)
	}},
	{"value replaced by a transaction that another topic shows aborted", LastValueKept, "message 1", func(s *story, broken bool) {
		s.sparseTopic(tabled)
		s.sparseTopic(input)
		s.write(nil, tabled, 1)
		t := s.commitAt(5, Unknown)
		s.write(t, tabled, 2).Entries[0].Tombstone = true
		s.write(t, input, 3)
		s.finalScan(input, onlyIf(!broken, 3)...)
		s.finalScan(tabled)
	}},
	{"tombstone dropped young", NoRevival, "must stay for 10s", func(s *story, broken bool) {
		s.buried().TrueClocks = broken
		s.scan(5, tabled, 3)
		s.finalScan(tabled)
	}},
	{"tombstone dropped under a quick reader", NoRevival, "was gone", func(s *story, broken bool) {
		s.buried()
		s.scan(either(broken, 25.0, 20.0), tabled, 2, 1)
		s.scan(30, tabled, 3).From = 2
		s.finalScan(tabled)
	}},
	{"value outlives its tombstone", NoRevival, "was gone", func(s *story, broken bool) {
		s.buried().TrueClocks = false
		s.scan(30, tabled, 3)
		s.scan(either(broken, 40.0, 29.0), tabled, 2, 1)
		s.finalScan(tabled)
	}},
	{"compaction renumbers", OffsetsStay, "was at offset 1", func(s *story, broken bool) {
		s.sparseTopic(tabled)
		s.write(nil, tabled, 1)
		s.write(nil, tabled, 2)
		s.finalScan(tabled, 2).Records[0].Offset = either[int64](broken, 1, 2)
	}},
	{"compaction alters a value", NoInvention, "differs", func(s *story, broken bool) {
		s.sparseTopic(tabled)
		s.write(nil, tabled, 1)
		s.finalScan(tabled, 1).Records[0].Digest = either[uint64](broken, 7, 1)
	}},
	{"table trimmed young", DeletedForCause, "started at 2", func(s *story, broken bool) {
		s.sparseTopic(tabled).Age = either(broken, time.Hour, time.Minute)
		s.write(nil, tabled, 1)
		final := s.finalScan(tabled)
		final.From, final.LogStart = 2, 2
	}},
	{"old value stays", CompactionActs, "still there before", func(s *story, broken bool) {
		s.sparseTopic(tabled)
		s.write(nil, tabled, 1)
		s.write(nil, tabled, 2)
		s.finalScan(tabled, 2)
		s.finalScan(tabled, append(onlyIf(broken, 1), 2)...).Committed = false
	}},
	{"tombstone stays", CompactionActs, "no live value", func(s *story, broken bool) {
		s.buried()
		s.finalScan(tabled)
		s.finalScan(tabled, onlyIf(broken, 2)...).Committed = false
	}},
	{"aborted value stays", CompactionActs, "no live value", func(s *story, broken bool) {
		s.sparseTopic(tabled)
		s.write(s.begin(), tabled, 1)
		s.finalScan(tabled)
		s.finalScan(tabled, onlyIf(broken, 1)...).Committed = false
	}},
}
