package checker

import "time"

func instant(at float64) time.Duration { return span(at, at).Start }

// queue adds one whose dead letters go to the queue "dead". The story's messages are for the first.
func (s *story) queue(q Queue) {
	if len(s.queues) == 0 {
		s.trueClock()
		defer s.RecordQueue(Queue{Name: "dead"})
	}
	if q.DeadLetters == nil {
		q.DeadLetters = []string{"dead"}
	}
	s.RecordQueue(q)
}

var publisher = &Channel{Client: "publisher", Node: 1}

// publish sends a message, which is answered half a second later.
func (s *story) publish(id uint64, at float64, answers ...Answer) *Publish {
	if len(s.queues) == 0 {
		s.queue(Queue{Name: "work"})
	}
	p := &Publish{
		Span: span(at, at), Channel: publisher, ID: id, Digest: id, Route: "jobs/key", Queues: []string{s.queues[0].Name},
	}
	s.RecordPublish(p)
	for _, answer := range answers {
		s.RecordAnswer(p, answer, instant(at+0.5))
	}
	return p
}

// consume starts a consumer at time 0, on a new connection that stays open.
func (s *story) consume(queue string, node int32) *Consumer {
	c := &Consumer{
		Queue:   queue,
		Channel: &Channel{Client: "worker", Node: node, Connection: uint64(len(s.consumers) + 1), OpenUntil: instant(1000)},
	}
	s.RecordConsumer(c)
	return c
}

// deliver gives a consumer a message for a span. It is marked if the story has delivered it before.
func (s *story) deliver(c *Consumer, id uint64, held Span, fate Fate) *Receipt {
	r := &Receipt{At: held.Start, Consumer: c, ID: id, Digest: id, Fate: fate}
	for _, earlier := range s.receipts {
		r.Redelivered = r.Redelivered || earlier.ID == id && earlier.Consumer.Queue == c.Queue
	}
	s.RecordReceipt(r)
	r.Released = held.End
	return r
}

// take has a new consumer acknowledge messages, one a second.
func (s *story) take(queue string, at float64, ids ...uint64) (last *Receipt) {
	c := s.consume(queue, 1)
	for i, id := range ids {
		last = s.deliver(c, id, span(at+float64(i), at+float64(i)), Done)
	}
	return last
}

// bury delivers message 1 as a dead letter of the first queue.
func (s *story) bury(in string, at float64, reason string) *Receipt {
	r := s.take(in, at, 1)
	r.Death = Death{Queue: s.queues[0].Name, Reason: reason, Route: "jobs/key", Count: 1}
	return r
}

func (s *story) cut(node int32, during Span, divides bool) { s.RecordCut(Cut{during, node, divides}) }
