package checker

import "time"

var queueTwins = []twin{
	{"confirmed message never comes", QueuesKeep, "neither delivered", func(s *story, broken bool) {
		s.publish(1, 1, either(broken, []Answer{Confirm}, nil)...)
	}},
	{"confirmed message misses its second queue", QueuesKeep, "queue other", func(s *story, broken bool) {
		p := s.publish(1, 1, Confirm)
		s.queue(Queue{Name: "other"})
		list := either(broken, &p.Queues, &p.Maybe)
		*list = append(*list, "other")
		s.take("work", 2, 1)
	}},
	{"returned message never comes back", QueuesKeep, "neither settled", func(s *story, broken bool) {
		s.publish(1, 1)
		s.deliver(s.consume("work", 1), 1, span(2, 3), either(broken, Requeued, Done))
	}},
	{"no-ack message is lost by a consumer that outlived it", QueuesKeep, "message 1", func(s *story, broken bool) {
		s.publish(1, 1, Confirm)
		s.publish(2, 2, Confirm)
		c := s.consume("work", 1)
		c.NoAck, c.End = true, instant(5)
		s.deliver(c, either[uint64](broken, 2, 1), span(3, 3), Unsettled)
	}},
	{"no-ack message is lost after its consumer had gone", QueuesKeep, "message 1", func(s *story, broken bool) {
		s.publish(1, 6, Confirm)
		c := s.consume("work", 1)
		c.NoAck, c.End, c.Gone = true, instant(5), instant(either(broken, 5.5, 6.5))
	}},
	{"unbound queue", OnlyBound, "queue dead", func(s *story, broken bool) {
		s.publish(1, 1)
		s.take(either(broken, "dead", "work"), 2, 1)
	}},
	{"invented delivery", NoInvention, "nobody had published", func(s *story, broken bool) {
		s.publish(1, 1)
		s.take("work", 2, either[uint64](broken, 2, 1))
	}},
	{"changed redelivery", NoInvention, "differs", func(s *story, broken bool) {
		s.publish(1, 1)
		s.take("work", 2, 1, 1).Digest = either[uint64](broken, 9, 1)
	}},
	{"rolled-back publish appears", RefusedAbsent, "never committed", func(s *story, broken bool) {
		s.publish(1, 1).Outcome = either(broken, Refused, Unknown)
		s.take("work", 2, 1)
	}},
	{"refused publish appears", RefusedAbsent, "refused by queue", func(s *story, broken bool) {
		s.queue(Queue{Name: "work", MaxLength: 1, Overflow: RefuseNew})
		s.publish(1, 1, Nack).End = instant(either(broken, 2, 31.0))
		s.take("work", 40, 1)
	}},
	{"two outcomes", OneOutcome, "[confirm confirm]", func(s *story, broken bool) {
		s.publish(1, 1, either(broken, []Answer{Confirm, Confirm}, []Answer{Confirm})...)
		s.take("work", 2, 1)
	}},
	{"return after the confirm", OneOutcome, "[confirm return]", func(s *story, broken bool) {
		p := s.publish(1, 1, either(broken, []Answer{Confirm, Return}, []Answer{Return, Confirm})...)
		p.Queues, p.Mandatory = nil, true
	}},
	{"routable message is returned", OneOutcome, "was returned", func(s *story, broken bool) {
		p := s.publish(1, 1, Return)
		p.Queues, p.Mandatory = either(broken, p.Queues, nil), true
	}},
	{"unroutable message is not returned", OneOutcome, "no return", func(s *story, broken bool) {
		p := s.publish(1, 1, Confirm)
		p.Queues, p.Mandatory = nil, broken
	}},
	{"nack without a cause", OneOutcome, "nacked", func(s *story, broken bool) {
		s.publish(1, 1, Nack).End = instant(either(broken, 29, 31.0))
	}},
	{"lone consumer out of order", QueueOrder, "later message 2", func(s *story, broken bool) {
		s.queue(Queue{Name: "work", Lone: true})
		s.publish(1, 1, Confirm)
		s.publish(2, 2, Confirm).Channel = either(broken, publisher, &Channel{})
		s.take("work", 3, 2, 1)
	}},
	{"a repeat may come late", QueueOrder, "later message 2", func(s *story, broken bool) {
		s.queue(Queue{Name: "work", Lone: true})
		s.publish(1, 1, Confirm)
		s.publish(2, 2, Confirm)
		s.take("work", 3, either(broken, []uint64{2, 1}, []uint64{1, 2, 1})...)
	}},
	{"urgent message waits", PriorityFirst, "priority 3", func(s *story, broken bool) {
		s.queue(Queue{Name: "work", Lone: true})
		s.publish(1, 1, Confirm)
		s.publish(2, 2, Confirm).Priority = 3
		s.take("work", 4, 1, 2).Consumer.Start = instant(either(broken, 3, 2.2))
	}},
	{"two unmarked deliveries", RepeatsMarked, "and unmarked", func(s *story, broken bool) {
		s.publish(1, 1)
		s.cut(0, span(0, 9), true)
		s.take("work", 2, 1)
		s.take("work", 3, 1).Redelivered = !broken
	}},
	{"unmarked delivery comes second", RepeatsMarked, "then unmarked", func(s *story, broken bool) {
		s.publish(1, 1)
		s.cut(either[int32](broken, 2, 1), span(0, 9), true)
		s.take("work", 2, 1).Redelivered = true
		s.take("work", 3, 1).Redelivered = false
	}},
	{"unmarked delivery comes second on one connection", RepeatsMarked, "then unmarked", func(s *story, broken bool) {
		s.publish(1, 1)
		s.cut(0, span(0, 9), true)
		s.take("work", 2, 1, 1).Redelivered = !broken
		s.receipts[0].Redelivered = broken
	}},
	{"no-ack repeat", NoAckOnce, "message 1", func(s *story, broken bool) {
		s.publish(1, 1)
		s.take("work", 2, 1, 1).Consumer.NoAck = broken
	}},
	{"prefetch exceeded", PrefetchHolds, "held 2", func(s *story, broken bool) {
		s.publish(1, 1)
		s.publish(2, 1)
		c := s.consume("work", 1)
		s.deliver(c, 1, span(2, either(broken, 3.1, 3)), Done).Prefetch = 1
		s.deliver(c, 2, span(3, 4), Done).Prefetch = 1
	}},
	{"shared prefetch exceeded", PrefetchHolds, "held 2", func(s *story, broken bool) {
		s.publish(1, 1)
		s.publish(2, 1)
		one, other := s.consume("work", 1), s.consume("work", 1)
		other.Channel, one.Channel.SharedPrefetch = one.Channel, broken
		s.deliver(one, 1, span(2, 4), Done).Prefetch = 1
		s.deliver(other, 2, span(3, 4), Done).Prefetch = 1
	}},
	{"two holders, and another node was cut off", OneLease, "held it until 5", func(s *story, broken bool) {
		s.publish(1, 1)
		s.cut(either[int32](broken, 3, 1), span(2, 3), true)
		s.deliver(s.consume("work", 1), 1, span(2, 5), Done)
		s.deliver(s.consume("work", 2), 1, span(4, 6), Done)
	}},
	{"two holders, and the cut came later", OneLease, "held it until 5", func(s *story, broken bool) {
		s.publish(1, 1)
		s.cut(0, span(either(broken, 4.1, 3.9), 9), true)
		s.deliver(s.consume("work", 1), 1, span(2, 5), Done)
		s.deliver(s.consume("work", 2), 1, span(4, 6), Done)
	}},
	{"the first holder's channel may have ended", OneLease, "held it until 4.5", func(s *story, broken bool) {
		s.publish(1, 1)
		s.deliver(s.consume("work", 1), 1, span(2, 5), Done).Consumer.Channel.OpenUntil = instant(either(broken, 4.5, 3))
		s.deliver(s.consume("work", 2), 1, span(4, 6), Done)
	}},
	{"vouched ack is forgotten", AcksLast, "vouched for at 3", func(s *story, broken bool) {
		s.publish(1, 1)
		s.take("work", 2, 1).Vouched = either(broken, instant(3), 0)
		s.take("work", 9, 1)
	}},
	{"a later restart excuses no forgotten ack", AcksLast, "vouched for at 3", func(s *story, broken bool) {
		s.publish(1, 1)
		s.cut(0, span(5, 8), !broken)
		s.take("work", 2, 1).Vouched = instant(3)
		s.take("work", 9, 1)
	}},
	{"two active consumers", OneActive, "stayed until", func(s *story, broken bool) {
		s.queue(Queue{Name: "work", SingleActive: true})
		s.publish(1, 1)
		s.publish(2, 1)
		s.take("work", 2, 1).Consumer.End = instant(either(broken, 5, 3.0))
		s.take("work", 4, 2)
	}},
	{"cancel without a cause", NoCancel, "queue work", func(s *story, broken bool) {
		s.queue(Queue{Name: "work", Mailbox: !broken})
		s.cut(1, span(1, 9), true)
		s.consume("work", 1).Cancelled = true
	}},
	{"mailbox goes long before its node is removed", NoCancel, "queue work", func(s *story, broken bool) {
		s.queue(Queue{Name: "work", Mailbox: true})
		c := s.consume("work", 1)
		c.Cancelled, c.End = true, instant(2)
		s.RecordRemoval(1, instant(2)+either(broken, 2*hearingOfRemoval, hearingOfRemoval))
	}},
	{"exclusive consumer gives way to one on its own node", NoCancel, "queue work", func(s *story, broken bool) {
		s.queue(Queue{Name: "work", Lone: true})
		s.cut(0, span(1, 9), true)
		s.consume("work", either[int32](broken, 1, 2)).End = instant(2)
		s.consume("work", 1).Cancelled = true
	}},
	{"message is passed with no rival to hold it", QueueOrder, "message 1", func(s *story, broken bool) {
		s.queue(Queue{Name: "work", Lone: true})
		s.publish(1, 1)
		s.publish(2, 1)
		s.cut(either[int32](broken, 3, 2), span(1, 9), true)
		s.consume("work", 2).End = instant(2)
		s.take("work", 3, 2, 1).Redelivered = true
	}},
	{"message is passed after its holder has gone", QueueOrder, "message 1", func(s *story, broken bool) {
		s.queue(Queue{Name: "work", Lone: true})
		s.publish(1, 1)
		s.publish(2, 1)
		earlier := s.consume("work", 2)
		earlier.End, earlier.Quit = instant(2), !broken
		s.take("work", 3, 2, 1).Redelivered = true
	}},
	{"single active consumer gets fresh messages out of order", QueueOrder, "message 1", func(s *story, broken bool) {
		s.queue(Queue{Name: "work", SingleActive: true})
		s.publish(1, 1)
		s.publish(2, 1)
		s.take("work", 3, 2, 1).Redelivered = !broken
	}},
	{"reply goes astray", RepliesReturn, "message 1", func(s *story, broken bool) {
		request, reply := s.publish(1, 1), s.publish(2, 2)
		s.queue(Queue{Name: "mailbox", Mailbox: true})
		reply.Queues, reply.Request = nil, 1
		request.Channel = either(broken, publisher, s.take("mailbox", 3, 2).Consumer.Channel)
	}},
	{"delayed message is early", NeverEarly, "to wait for 5s", func(s *story, broken bool) {
		s.publish(1, 1, Confirm).Delay = 5 * time.Second
		s.take("work", either(broken, 5.99, 6), 1)
	}},
	{"stream skips", PollsContiguous, "where 1 was due", func(s *story, broken bool) {
		s.queue(Queue{Name: "stream", Stream: true})
		s.publish(1, 1)
		s.publish(2, 1)
		s.take("stream", 2, 1, 2).Offset = either[int64](broken, 2, 1)
	}},
	{"stream has a message twice", StreamsHoldOnce, "also at 1", func(s *story, broken bool) {
		s.queue(Queue{Name: "stream", Stream: true})
		s.publish(1, 1)
		s.publish(2, 1)
		s.take("stream", 2, 1, either[uint64](broken, 1, 2)).Offset = 1
	}},
	{"stream changes an offset", OneMessage, "offset 0", func(s *story, broken bool) {
		s.queue(Queue{Name: "stream", Stream: true})
		s.publish(1, 1)
		s.publish(2, 1)
		s.take("stream", 2, 1)
		s.take("stream", 3, either[uint64](broken, 2, 1))
	}},
	{"stream forgets", QueuesKeep, "queue stream", func(s *story, broken bool) {
		s.queue(Queue{Name: "stream", Stream: true})
		s.publish(1, 1)
		s.take("stream", either(broken, 2, 6.0), 1)
		s.RecordHealed(instant(5))
	}},
}
