package checker

import "time"

// rejected has message 1 published, and rejected at time 3.
func (s *story) rejected() {
	s.publish(1, 1, Confirm)
	s.deliver(s.consume("work", 1), 1, span(2, 3), Discarded)
}

var deathTwins = []twin{
	{"rejected message vanishes", QueuesKeep, "nor dead-lettered", func(s *story, broken bool) {
		if s.rejected(); !broken {
			s.bury("dead", 4, DiedRejected)
		}
	}},
	{"dead letter misses a queue", QueuesKeep, "never came", func(s *story, broken bool) {
		s.queue(Queue{Name: "work", DeadLetters: []string{"dead", "stream"}})
		s.queue(Queue{Name: "stream", Stream: true})
		s.rejected()
		if s.bury("dead", 4, DiedRejected); !broken {
			s.bury("stream", 4, DiedRejected)
		}
	}},
	{"refused message is not buried", QueuesKeep, "but not dead-lettered", func(s *story, broken bool) {
		s.queue(Queue{Name: "work", MaxLength: 1, Overflow: either(broken, RefuseAndBury, RefuseNew)})
		s.publish(1, 1, Nack)
	}},
	{"dead letter of a queue that never had it", OnlyBound, "from dead", func(s *story, broken bool) {
		s.rejected()
		s.bury("dead", 4, DiedRejected).Death.Queue = either(broken, "dead", "work")
	}},
	{"dead before the rejection", DeadForCause, "nobody had rejected", func(s *story, broken bool) {
		s.rejected()
		s.bury("dead", either(broken, 2.5, 3.5), DiedRejected)
	}},
	{"wrong count", DeadForCause, "counts 2", func(s *story, broken bool) {
		s.rejected()
		s.bury("dead", 4, DiedRejected).Death.Count = either[int64](broken, 2, 1)
	}},
	{"wrong address", DeadForCause, "as other/key", func(s *story, broken bool) {
		s.rejected()
		s.bury("dead", 4, DiedRejected).Death.Route = either(broken, "other/key", "jobs/key")
	}},
	{"unknown reason", DeadForCause, "no such reason", func(s *story, broken bool) {
		s.rejected()
		s.bury("dead", 4, either(broken, "bored", DiedRejected))
	}},
	{"expired early", DeadForCause, "live is 3s", func(s *story, broken bool) {
		s.queue(Queue{Name: "work", TTL: 5 * time.Second})
		s.publish(1, 1, Confirm).TTL = 3 * time.Second
		s.bury("dead", either(broken, 3.99, 4), DiedExpired)
	}},
	{"delivery limit reached early", DeadForCause, "at most 1 times", func(s *story, broken bool) {
		s.queue(Queue{Name: "work", DeliveryLimit: 1})
		s.publish(1, 1, Confirm)
		s.deliver(s.consume("work", 1), 1, span(2, 3), Requeued)
		s.consume("work", 2).End = either(broken, never, instant(4))
		s.bury("dead", 5, DiedReturned)
	}},
	{"dropped from a queue with room", DeadForCause, "at most 0 others", func(s *story, broken bool) {
		s.queue(Queue{Name: "work", MaxLength: 1})
		s.publish(1, 1, Confirm)
		s.publish(2, either(broken, 4, 2.0))
		s.bury("dead", 3, DiedOverflow)
	}},
	{"dropped from a queue that refuses", DeadForCause, "it was confirmed", func(s *story, broken bool) {
		s.queue(Queue{Name: "work", MaxLength: 1, Overflow: RefuseAndBury})
		s.publish(2, 0)
		s.publish(1, 1, either(broken, Confirm, Nack))
		s.bury("dead", 3, DiedOverflow)
	}},
	{"dead twice in a stream", DeadOnce, "also at 1", func(s *story, broken bool) {
		s.queue(Queue{Name: "work", DeadLetters: []string{"stream"}})
		s.queue(Queue{Name: "stream", Stream: true})
		s.rejected()
		s.bury("stream", 4, DiedRejected)
		again := s.bury("stream", 5, DiedRejected)
		again.Offset = either[int64](broken, 1, 0)
		again.Consumer.From = again.Offset
	}},
	{"dead twice, long after a reform", RepeatsMarked, "dead letter", func(s *story, broken bool) {
		s.rejected()
		s.RecordReform(instant(either(broken, 0.5, 3.5)))
		s.bury("dead", 4, DiedRejected)
		s.bury("dead", 5, DiedRejected).Redelivered = false
	}},
	{"refused message is dead in only one of two queues", QueuesKeep, "in queue also", func(s *story, broken bool) {
		s.queue(Queue{Name: "work", MaxLength: 1, Overflow: RefuseAndBury, DeadLetters: []string{"dead", "also"}})
		s.queue(Queue{Name: "also"})
		s.publish(2, 1)
		s.publish(1, 2, either(broken, []Answer{Nack}, nil)...)
		s.bury("dead", 4, DiedOverflow)
	}},
	{"dead for two reasons", DeadOnce, DiedExpired, func(s *story, broken bool) {
		s.rejected()
		s.bury("dead", 4, DiedRejected)
		s.bury("dead", 5, either(broken, DiedExpired, DiedRejected))
	}},
	{"dead in spite of a vouched ack", AcksLast, "also died", func(s *story, broken bool) {
		s.queue(Queue{Name: "work", TTL: time.Second})
		s.publish(1, 1, Confirm)
		s.cut(either[int32](broken, 2, 1), span(1, 2), false)
		s.take("work", 1.5, 1).Vouched = instant(3)
		s.bury("dead", 4, DiedExpired)
	}},
}

// bridge has a lone consumer take offsets of the story's partition through a queue. Offset n is message n+1.
func (s *story) bridge(offsets ...int64) (last *Receipt) {
	s.queue(Queue{Name: "bridge", Topic: orders.Topic, Lone: true})
	for i, offset := range offsets {
		last = s.take("bridge", float64(3+i), uint64(offset+1))
		last.Digest = 0
	}
	return last
}

var topicTwins = []twin{
	{"queue skips an offset of its topic", QueuesKeep, "offset 1", func(s *story, broken bool) {
		s.three()
		s.bridge(either(broken, []int64{0, 2}, []int64{0, 1, 2})...)
	}},
	{"queue reorders its topic", QueueOrder, "offset 1", func(s *story, broken bool) {
		s.three()
		s.bridge(either(broken, []int64{0, 2, 1}, []int64{0, 1, 2, 1})...)
	}},
	{"queue changes a topic's message", NoInvention, "like that", func(s *story, broken bool) {
		s.three()
		s.bridge(0, 1, 2).Digest = either[uint64](broken, 7, 0)
	}},
	{"queue repeats its topic's message unmarked", RepeatsMarked, "offset 1", func(s *story, broken bool) {
		s.three()
		s.bridge(0, 1, 2, 1).Redelivered = !broken
	}},
	{"queue gives another topic's message", OnlyBound, "topic other", func(s *story, broken bool) {
		s.three()
		s.try(s.batch("stranger", false, 4), 0, span(1, 2), Unknown, 0).Partition.Topic = "other"
		s.RecordDrain(Drain{Partition: Partition{Topic: "other"}})
		s.bridge(either(broken, []int64{0, 1, 2, 3}, []int64{0, 1, 2})...)
	}},
	{"queue delivers what its topic loses", NoLoss, "lacks it", func(s *story, broken bool) {
		s.ack(span(1, 2), 0, 1)
		s.try(s.batch("producer", false, 2), 0, span(2, 3), Unknown, 0)
		s.drain(either(broken, []uint64{1}, []uint64{1, 2})...)
		s.bridge(0, 1)
	}},
	{"message confirmed with no offset is lost", NoLoss, "topic orders", func(s *story, broken bool) {
		s.try(s.batch("producer", false, 1), 0, span(1, 2), Accepted, 0).Partition.Index = AnyPartition
		s.drain(either(broken, nil, []uint64{1})...)
	}},
	{"messages confirmed with no offset change places", InOrder, "message 2", func(s *story, broken bool) {
		s.try(s.batch("producer", false, 1), 1, span(1, 3), Accepted, 0)
		s.try(s.batch("producer", false, 2), either[uint64](broken, 1, 2), span(2, 3), Accepted, 0)
		s.drain(2, 1)
	}},
}
