package checker

import (
	"slices"
	"strings"
	"testing"
)

// Each case tells one story twice: broken, and as a legal near miss.
type twin struct {
	name, promise, mentions string
	tell                    func(s *story, broken bool)
}

var twins = []twin{
	{"acknowledged message missing from the end", NoLoss, "message 2", func(s *story, broken bool) {
		s.ack(span(1, 2), 0, 1)
		s.try(s.batch("producer", false, 2), 0, span(3, 4), either(broken, Acked, Unknown), 1)
		s.drain(1)
	}},
	{"acknowledged message replaced", NoLoss, "message 2 is there", func(s *story, broken bool) {
		s.try(s.batch("producer", false, 1), 0, span(1, 2), either(broken, Acked, Unknown), 0)
		s.ack(span(3, 4), 0, 2)
		s.drain(2)
	}},
	{"delivered message vanishes", NoLoss, "final read", func(s *story, broken bool) {
		s.try(s.batch("producer", false, 1), 0, span(1, 2), Unknown, 0)
		s.RecordPoll(poll(either(broken, span(3, 4), span(2000, 2001)), 0, 1))
		s.drain()
	}},
	{"idempotent retry stored twice", NoDuplicates, "offsets 0 and 1", func(s *story, broken bool) {
		send := s.try(s.batch("producer", broken, 1), 1, span(1, 2), Unknown, 0)
		s.try(send, 2, span(3, 4), Acked, 1)
		s.drain(1, 1)
	}},
	{"more copies than attempts", NoDuplicates, "3 times", func(s *story, broken bool) {
		send := s.try(s.batch("producer", false, 1), 1, span(1, 2), Unknown, 0)
		s.try(send, 2, span(3, 4), either(broken, Refused, Unknown), 0)
		s.try(send, 2, span(5, 6), Acked, 2)
		s.drain(1, 1, 1)
	}},
	{"idempotent batches swapped", InOrder, "at 1 and 0", func(s *story, broken bool) {
		s.try(s.batch("producer", broken, 1), 1, span(1, 3), Acked, 1)
		s.try(s.batch("producer", broken, 2), 2, span(1, 3), Acked, 0)
		s.drain(2, 1)
	}},
	{"pipelined batches swapped", InOrder, "at 1 and 0", func(s *story, broken bool) {
		s.try(s.batch("producer", false, 1), 1, span(1, 1), Unknown, 0)
		s.try(s.batch("producer", false, 2), either[uint64](broken, 1, 2), span(2, 3), Acked, 0)
		s.drain(2, 1)
	}},
	{"batch shuffled", InOrder, "batch of 3", func(s *story, broken bool) {
		s.try(s.batch("producer", false, 1, 2, 3), 0, span(1, 2), Unknown, 0)
		s.drain(either(broken, []uint64{1, 3, 2}, []uint64{1, 2, 3})...)
	}},
	{"batch cut short", InOrder, "batch of 2", func(s *story, broken bool) {
		s.try(s.batch("producer", false, 1, 2), 0, span(1, 2), Unknown, 0)
		s.drain(either(broken, []uint64{1}, nil)...)
	}},
	{"message from nowhere", NoInvention, "nobody sent", func(s *story, broken bool) {
		s.try(s.batch("producer", false, 1), 0, span(1, 2), Unknown, 0)
		s.drain(either[uint64](broken, 9, 1))
	}},
	{"message altered", NoInvention, "differs", func(s *story, broken bool) {
		s.three()[1].Digest += either[uint64](broken, 1, 0)
	}},
	{"message altered for one reader", NoInvention, "other contents", func(s *story, broken bool) {
		s.RecordPoll(poll(span(3, 4), 0, 1, 2))
		s.three()[1].Digest += either[uint64](broken, 1, 0)
	}},
	{"message in another partition", NoInvention, "sent to orders/1", func(s *story, broken bool) {
		send := s.try(s.batch("producer", false, 1), 0, span(1, 2), Unknown, 0)
		send.Partition.Index = either[int32](broken, 1, 0)
		s.drain(1)
	}},
	{"two messages at one offset", OneMessage, "offset 0", func(s *story, broken bool) {
		s.try(s.batch("a", false, 1), 0, span(1, 2), Unknown, 0)
		s.try(s.batch("b", false, 2), 0, span(1, 2), Unknown, 0)
		s.RecordPoll(poll(span(3, 4), either[int64](broken, 0, 1), 2))
		s.drain(1, 2)
	}},
	{"retry acknowledged at the wrong offset", TrueOffsets, "it is at 0", func(s *story, broken bool) {
		send := s.try(s.batch("producer", true, 1), 1, span(1, 2), Unknown, 0)
		s.ack(span(3, 4), 1, 2)
		s.try(send, 2, span(5, 6), Acked, either[int64](broken, 2, 0))
		s.drain(1, 2)
	}},
	{"refused write appears", RefusedAbsent, "message 1", func(s *story, broken bool) {
		send := s.try(s.batch("producer", true, 1), 1, span(1, 2), either(broken, Refused, Unknown), 0)
		s.try(send, 2, span(3, 4), Refused, 0)
		s.drain(1)
	}},
	{"refused commit appears", RefusedAbsent, "commit 1", func(s *story, broken bool) {
		s.commit(span(1, 2), 1, either(broken, Refused, Unknown))
		s.readCommit(span(3, 4), 1)
	}},
	{"poll skips", PollsContiguous, "got 2 where 1", func(s *story, broken bool) {
		p := poll(span(3, 4), 2, 3)
		p.From = either[int64](broken, 1, 2)
		s.RecordPoll(p)
		s.three()
	}},
	{"poll goes backwards", PollsContiguous, "got 0 where 2", func(s *story, broken bool) {
		p := poll(span(3, 4), 0, 1, 2)
		if broken {
			p.Records = append(p.Records, p.Records[0])
		}
		s.RecordPoll(p)
		s.RecordPoll(poll(span(5, 6), 0, 1))
		s.three()
	}},
	{"epoch falls", EpochsRise, "epoch 4 at offset 2", func(s *story, broken bool) {
		records := s.three()
		records[1].Epoch, records[2].Epoch = 5, either[int32](broken, 4, 5)
	}},
	{"epoch said to end early", EpochsRise, "ends at offset 1", func(s *story, broken bool) {
		s.three()[2].Epoch = 1
		s.RecordEpochEnd(EpochEnd{span(3, 4), "consumer", orders, 0, 2, either[int64](broken, 1, 2)})
	}},
	{"epoch said to end late", EpochsRise, "ends at offset 3", func(s *story, broken bool) {
		s.three()[2].Epoch = 1
		s.RecordEpochEnd(EpochEnd{span(3, 4), "consumer", orders, 0, 1, either[int64](broken, 3, 2)})
	}},
	{"look-up passes a match", TimeLookups, "offset 1 has time 20", func(s *story, broken bool) {
		s.three()
		s.lookUp(span(3, 4), either[int64](broken, 20, 21), 2, 30)
	}},
	{"look-up stops early", TimeLookups, "offset 1 has time 20", func(s *story, broken bool) {
		s.three()
		s.lookUp(span(3, 4), either[int64](broken, 21, 20), 1, 20)
	}},
	{"look-up misses an acknowledged match", TimeLookups, "offset -1", func(s *story, broken bool) {
		s.three()
		s.lookUp(either(broken, span(3, 4), span(1.5, 4)), 20, -1, -1)
	}},
	{"look-up points past the log", TimeLookups, "nothing there", func(s *story, broken bool) {
		s.three()
		s.lookUp(span(3, 4), 31, either[int64](broken, 3, -1), -1)
	}},
	{"the end called out of range", InRange, "no offset 3", func(s *story, broken bool) {
		s.three()
		p := poll(span(3, 4), either[int64](broken, 3, 4))
		p.OutOfRange = true
		s.RecordPoll(p)
	}},
	{"stale end", LinearLog, "read the end as 0", func(s *story, broken bool) {
		s.three()
		s.end(either(broken, span(2.1, 3), span(1.9, 3)), 0)
	}},
	{"end behind a delivered message", LinearLog, "read the end as 0", func(s *story, broken bool) {
		s.try(s.batch("producer", false, 1), 0, span(1, 2), Unknown, 0)
		s.RecordPoll(poll(span(3, either(broken, 4.0, 7)), 0, 1))
		s.end(span(5, 6), 0)
		s.drain(1)
	}},
	{"end counts a write that was then dropped", LinearLog, "saw the log reach 1", func(s *story, broken bool) {
		s.try(s.batch("producer", false, 1), 0, span(1, 2), Unknown, 0)
		s.end(either(broken, span(3, 4), span(2000, 2001)), 1)
		s.end(span(1000, 1000), 0)
		s.drain()
	}},
	{"end inside a batch", LinearLog, "read the end as 2", func(s *story, broken bool) {
		s.three()
		s.end(span(1, 2), either[int64](broken, 2, 3))
	}},
	{"append placed before a finished one", LinearLog, "offsets 1 to 1", func(s *story, broken bool) {
		s.ack(span(1, either(broken, 2, 3.5)), 1, 1)
		s.ack(span(3, 4), 0, 2)
		s.drain(2, 1)
	}},
	{"stale commit read", LinearCommits, "read offset 10", func(s *story, broken bool) {
		s.commit(span(1, 2), 1, Acked)
		s.commit(span(3, 4), 2, either(broken, Acked, Unknown))
		s.readCommit(span(5, 6), 1)
		s.readCommit(span(7, 8), 2)
	}},
	{"commit forgotten", LinearCommits, "read offset -1", func(s *story, broken bool) {
		s.commit(span(1, 2), 1, Unknown)
		s.readCommit(span(3, either(broken, 4, 5.5)), 1)
		s.readCommit(span(5, 6), 0)
	}},
	{"commit from nowhere", LinearCommits, "nobody committed", func(s *story, broken bool) {
		s.commit(span(1, 2), 1, Unknown)
		s.readCommit(span(3, 4), either[uint64](broken, 2, 1))
	}},
	{"two holders", OneHolder, "generation 4", func(s *story, broken bool) {
		s.RecordAssignment(Assignment{1, "a", "group", 4, []Partition{orders}, 0})
		s.RecordAssignment(Assignment{2, "a", "group", 4, []Partition{orders}, 0})
		s.RecordAssignment(Assignment{3, "b", "group", either[int32](broken, 4, 5), []Partition{orders}, 0})
	}},
	{"group skips", GroupSeesAll, "only reached 1", func(s *story, broken bool) {
		s.three()
		for _, p := range []Poll{poll(span(3, 4), 0, 1), either(broken, poll(span(5, 6), 2, 3), poll(span(5, 6), 0, 1))} {
			p.Group = "group"
			s.RecordPoll(p)
		}
	}},
	{"deleted message returns", DeletedGone, "message 7", func(s *story, broken bool) {
		s.RecordSighting(Sighting{1, "scratch", "old", 7})
		s.RecordSighting(Sighting{2, "scratch", "new", 8})
		s.RecordSighting(Sighting{3, "scratch", either(broken, "new", "old"), 7})
	}},
	{"replicas apply differently", ReplicasAgree, "index 7 of shard 2", func(s *story, broken bool) {
		s.RecordApplied(1, 2, 0, 7, 100)
		s.RecordApplied(3, either[uint32](broken, 2, 3), 0, 7, 200)
		s.RecordApplied(2, 2, 0, 7, 100)
	}},
	{"replicas differ within an epoch", ReplicasAgree, "epoch 1", func(s *story, broken bool) {
		s.RecordApplied(1, 2, 1, 7, 100)
		s.RecordApplied(3, 2, either[uint64](broken, 1, 2), 7, 200)
	}},
	{"replicas store differently", ReplicasAgree, "nodes 1 and 3", func(s *story, broken bool) {
		s.RecordApplied(1, 2, 0, 7, 50)
		s.RecordAudit(1, 2, 0, 7, 100)
		s.RecordAudit(3, 2, 0, either[uint64](broken, 7, 8), 200)
	}},
	{"no write after healing", Liveness, "no write", func(s *story, broken bool) {
		s.three()
		s.RecordHealed(span(either(broken, 1.5, 0.5), 0).Start)
	}},
	{"no final read", Liveness, "never read", func(s *story, broken bool) {
		s.ack(span(1, 2), 0, 1)
		if !broken {
			s.drain(1)
		}
	}},
	{"client stuck", Liveness, "UNKNOWN_TOPIC", func(s *story, broken bool) {
		s.three()
		if s.RecordHealed(0); broken {
			s.RecordStall(Stall{"finisher", "write to orders/0", "UNKNOWN_TOPIC_OR_PARTITION"})
		}
	}},
	{"impossible answer", ProtocolKept, "OUT_OF_ORDER", func(s *story, broken bool) {
		s.try(s.batch("producer", true, 1), 1, span(1, 2), Refused, 0)
		if s.drain(); broken {
			s.RecordFault(Fault{2, "producer", "OUT_OF_ORDER_SEQUENCE_NUMBER for its oldest batch", false})
		}
	}},
}

func TestRejectsBrokenAndAcceptsNearMiss(t *testing.T) {
	for _, twin := range slices.Concat(twins, retentionTwins, lossTwins, subscriptionTwins, holdTwins, queueTwins, deathTwins, topicTwins,
		transactionTwins, compactionTwins, shareTwins) {
		t.Run(twin.name, func(t *testing.T) {
			var broken, legal story
			twin.tell(&broken, true)
			twin.tell(&legal, false)
			if got := Check(&legal.History).Violations; len(got) > 0 {
				t.Errorf("the near miss was rejected: %q", got)
			}
			got := Check(&broken.History).Violations
			for _, v := range got {
				if v.Promise == twin.promise && strings.Contains(v.Detail, twin.mentions) {
					t.Log(v.Detail)
					return
				}
			}
			t.Errorf("want %q mentioning %q, got %q", twin.promise, twin.mentions, got)
		})
	}
}

func TestCountsEachAcknowledgedMessageOnce(t *testing.T) {
	var s story
	send := s.try(s.batch("producer", true, 1, 2), 1, span(1, 2), Unknown, 0)
	s.try(send, 2, span(3, 4), Acked, 0)
	s.try(s.batch("producer", true, 3), 2, span(3, 4), Unknown, 0)
	s.drain(1, 2, 3)
	if got := Check(&s.History); got.Acked != 2 || got.Operations != 4 || len(got.Violations) > 0 {
		t.Errorf("got %+v, want 2 messages, 4 operations and no violation", got)
	}
}

func TestGivingUpIsAFailure(t *testing.T) {
	var s story
	s.three()
	for range 40 { // every subset of these is tried before the stale read is blamed
		s.end(span(0, 10), 0)
	}
	s.end(span(3, 4), 0)
	got := Check(&s.History).Violations
	if len(got) != 1 || got[0].Promise != LinearLog || !strings.Contains(got[0].Detail, "gave up") {
		t.Errorf("got %q, want a search that gave up", got)
	}
}
