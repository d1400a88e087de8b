package checker

import "time"

var retries = Partition{"%RETRY%group", 0}

// subscribed is a log of three messages, and a group that wants them all and allows one retry.
func (s *story) subscribed(orderly bool) {
	s.trueClock()
	s.three()
	s.RecordSubscription(Subscription{
		Group: "group", Topics: []string{orders.Topic}, Classes: 1,
		Orderly: orderly, LockLife: 10 * time.Second, MaxRetries: 1,
	})
}

// handle handles the messages of [story.subscribed].
func (s *story) handle(ids ...uint64) {
	for _, id := range ids {
		s.RecordHandling(Handling{Client: "member", Group: "group", Partition: orders, Offset: int64(id - 1), ID: id})
	}
}

// caughtUp is [story.subscribed] with every message handled.
func (s *story) caughtUp() {
	s.subscribed(true)
	s.handle(1, 2, 3)
}

func (s *story) pull(during Span, from, next int64, deliveries ...Delivery) {
	s.RecordPull(Pull{Span: during, Client: "member", Group: "group", Partition: orders, From: from, Next: next, Deliveries: deliveries})
}

func (s *story) handBack(during Span, id uint64, spent int, outcome Outcome) {
	s.RecordHandBack(&HandBack{during, "member", "group", id, spent, spent + 1, 5 * time.Second, outcome})
}

func (s *story) pullRetry(during Span, offset int64, id uint64, count int) {
	s.RecordPull(Pull{during, "member", "group", retries, offset, offset + 1, []Delivery{{offset, id, 0, count}}, true})
}

func (s *story) readOffset(during Span, offset int64) {
	s.RecordCommitRead(CommitRead{Span: during, Client: "member", Group: "group", Partition: orders, Offset: offset, ZeroIfYoung: true})
}

func (s *story) grant(during Span, client string) {
	s.RecordGrant(Grant{during, client, "group", orders})
}

var subscriptionTwins = []twin{
	{"message never handled", AtLeastOnce, "message 2", func(s *story, broken bool) {
		s.subscribed(false)
		s.handle(3, 1, 1)
		s.RecordHandling(Handling{Group: "group", Partition: orders, Offset: 1, ID: 2, Failed: broken})
	}},
	{"retry lost", AtLeastOnce, "message 3", func(s *story, broken bool) {
		s.subscribed(false)
		s.handle(1, 2)
		s.handBack(span(5, 6), 3, 1, Acked)
		if !broken {
			s.RecordDeadLetter(DeadLetter{Group: "group", ID: 3})
		}
	}},
	{"retry lost outside a loss window", AtLeastOnce, "message 3", func(s *story, broken bool) {
		s.subscribed(false)
		s.handle(1, 2)
		s.RecordLossWindow(LossWindow{10 * time.Second, 20 * time.Second})
		s.handBack(span(8, either(broken, 9, 11.0)), 3, 0, Acked)
	}},
	{"gap between two protocols", AtLeastOnce, "message 2", func(s *story, broken bool) {
		s.subscribed(false)
		s.handle(1)
		rest := either(broken, poll(span(5, 6), 2, 3), poll(span(5, 6), 1, 2, 3))
		rest.Group = "group"
		s.RecordPoll(rest)
	}},
	{"skipped beyond a fresh start", AtLeastOnce, "message 2", func(s *story, broken bool) {
		s.subscribed(false)
		s.RecordFreshStart(FreshStart{"group", orders, either[int64](broken, 1, 2)})
		s.handle(3)
	}},
	{"skipped beyond what was trimmed", AtLeastOnce, "message 2", func(s *story, broken bool) {
		s.subscribed(false)
		s.RecordRetention(Retention{Topic: orders.Topic, Age: time.Second})
		s.RecordStartRead(StartRead{Span: span(2000, 2001), Partition: orders, Offset: either[int64](broken, 1, 2)})
		s.handle(3)
	}},
	{"handled out of order", HandledInOrder, "tried offset 1", func(s *story, broken bool) {
		s.subscribed(true)
		s.handle(either(broken, []uint64{1, 3, 2}, []uint64{1, 2, 1, 2, 3})...)
	}},
	{"filter drops a match", PollsContiguous, "did not get message 2", func(s *story, broken bool) {
		s.caughtUp()
		s.sends[0].Messages[1].Class = either[uint8](broken, 0, 1)
		s.pull(span(3, 4), 0, 3, Delivery{Offset: 0, ID: 1}, Delivery{Offset: 2, ID: 3})
	}},
	{"filter lets another through", FiltersHold, "message 1", func(s *story, broken bool) {
		s.caughtUp()
		s.sends[0].Messages[0].Class = either[uint8](broken, 1, 0)
		s.pull(span(3, 4), 0, 1, Delivery{ID: 1})
	}},
	{"pull and poll disagree", OneMessage, "was message 2", func(s *story, broken bool) {
		s.caughtUp()
		s.pull(span(3, 4), 0, 1, Delivery{ID: either[uint64](broken, 2, 1)})
	}},
	{"pulled message changed", NoInvention, "differs", func(s *story, broken bool) {
		s.caughtUp()
		s.pull(span(3, 4), 0, 1, Delivery{ID: 1, Portable: either[uint64](broken, 7, 0)})
	}},
	{"pull passes the end", NoLoss, "ended at 3", func(s *story, broken bool) {
		s.caughtUp()
		s.pull(span(3, 4), 2, either[int64](broken, 4, 3), Delivery{Offset: 2, ID: 3})
	}},
	{"refused message pulled", RefusedAbsent, "every attempt", func(s *story, broken bool) {
		s.caughtUp()
		s.try(s.batch("producer", false, 4), 0, span(3, 4), either(broken, Refused, Unknown), 0)
		s.pull(span(2000, 2001), 3, 4, Delivery{Offset: 3, ID: 4})
	}},
	{"offset that nobody stored", OffsetsKept, "nobody committed", func(s *story, broken bool) {
		s.caughtUp()
		s.commit(span(3, 4), 1, either(broken, Refused, Unknown))
		s.readOffset(span(5, 6), 10)
	}},
	{"replaced offset", OffsetsKept, "had committed another", func(s *story, broken bool) {
		s.caughtUp()
		s.commit(span(3, 4), 1, either(broken, Acked, Unknown))
		s.commit(span(5, 6), 2, Acked)
		s.readOffset(span(7, 8), 10)
	}},
	{"offset forgotten", OffsetsKept, "had read another", func(s *story, broken bool) {
		s.caughtUp()
		s.commit(span(3, 4), 1, Unknown)
		s.readOffset(span(5, 7), 10)
		s.readOffset(span(either(broken, 8, 6.0), 9), 0)
	}},
	{"young queue has no offset", OffsetsKept, "young", func(s *story, broken bool) {
		s.caughtUp()
		if !broken {
			s.setClock(2, 4, 2*time.Hour)
		}
		s.readOffset(span(5, 6), -1)
	}},
	{"lock given twice", OneLock, "no unlock between", func(s *story, broken bool) {
		s.caughtUp()
		s.grant(span(1, 2), "first")
		s.grant(span(9, either(broken, 10.5, 11)), "second")
	}},
	{"stale unlock frees a lock", OneLock, "no unlock between", func(s *story, broken bool) {
		s.caughtUp()
		s.RecordUnlock(Unlock{either(broken, 2*time.Second, 5*time.Second), "first", "group", orders})
		s.grant(span(3, 4), "first")
		s.grant(span(6, 7), "second")
	}},
	{"retry from nowhere", RetriesCounted, "nobody had asked", func(s *story, broken bool) {
		s.caughtUp()
		s.handBack(span(3, 4), 1, 0, either(broken, Refused, Unknown))
		s.pullRetry(span(8, 9), 0, 1, 1)
	}},
	{"retry doubled", RetriesCounted, "more copies", func(s *story, broken bool) {
		s.caughtUp()
		s.handBack(span(3, 4), 1, 0, Acked)
		s.pullRetry(span(8, 9), 0, 1, 1)
		s.pullRetry(span(10, 11), either[int64](broken, 1, 0), 1, 1)
	}},
	{"retry early", RetriesCounted, "to wait for 5s", func(s *story, broken bool) {
		s.caughtUp()
		s.handBack(span(3, 4), 1, 0, Acked)
		s.pullRetry(span(5, either(broken, 7.9, 8)), 0, 1, 1)
	}},
	{"one retry too many", RetriesCounted, "spent", func(s *story, broken bool) {
		s.caughtUp()
		spent := either(broken, 1, 0)
		s.handBack(span(3, 4), 1, spent, Acked)
		s.pullRetry(span(8, 9), 0, 1, spent+1)
	}},
	{"dead letter too soon", DeadWhenSpent, "message 1", func(s *story, broken bool) {
		s.caughtUp()
		s.handBack(span(3, 4), 1, either(broken, 0, 1), Acked)
		s.RecordDeadLetter(DeadLetter{Group: "group", ID: 1})
	}},
	{"dead broker listed", RoutesConverge, `listed ["node2"]`, func(s *story, broken bool) {
		s.RecordSurvey(Survey{Listed: []string{"node2", "node1"}, Actual: either(broken, []string{"node1"}, []string{"node1", "node2"})})
	}},
	{"new topic not listed", RoutesConverge, `lacked ["orders"]`, func(s *story, broken bool) {
		s.RecordSurvey(Survey{Listed: either(broken, nil, []string{"orders"}), Actual: []string{"orders"}})
	}},
	{"send fails long after a crash", SendsResume, "refused", func(s *story, broken bool) {
		s.Expect(Expectations{SendsResume: time.Second})
		s.RecordOutage(10 * time.Second)
		s.RecordSendFailure(SendFailure{span(either(broken, 11, 10.9), 13), "producer", "refused"})
	}},
}
