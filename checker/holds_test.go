package checker

import (
	"testing"
	"time"
)

// noon is what a true clock shows at time 0.
const noon = 12 * time.Hour

func (s *story) trueClock() { s.setClock(1, 0, 0) }

// setClock makes a node's clock wrong by an error, from a time on.
func (s *story) setClock(node int32, from float64, wrongBy time.Duration) {
	at := span(from, from).Start
	s.RecordClock(Clock{Node: node, From: at, Reading: noon + at + wrongBy})
}

// hold sends message 1 from time 1 to 2.
func (s *story) hold(hold Hold, outcome Outcome) {
	s.trueClock()
	send := s.batch("producer", false, 1)
	send.Hold = &hold
	s.try(send, 0, span(1, 2), outcome, 0)
}

func stampAt(at float64) int64 { return (noon + span(at, at).Start).Milliseconds() }

// release ends the story with message 1, which bears one time and is first read at another.
func (s *story) release(stamped, seen float64) {
	first := poll(span(seen, seen), 0, 1)
	s.RecordPoll(first)
	first.Records[0].Stamp, s.drain(1)[0].Stamp = stampAt(stamped), stampAt(stamped)
}

func (s *story) decide(during Span, commit bool, outcome Outcome) {
	decision := &Decision{Span: during, Client: "producer", ID: 1, Commit: commit}
	s.RecordDecision(decision)
	decision.End, decision.Outcome = during.End, outcome
}

var (
	tenSeconds = Hold{Delay: 10 * time.Second}
	half       = Hold{Delay: 10 * time.Second, Half: true}
)

var holdTwins = []twin{
	{"delay cut short", NeverEarly, "to wait for 10s", func(s *story, broken bool) {
		s.hold(tenSeconds, Accepted)
		s.release(11, either(broken, 10.99, 11))
	}},
	{"released before its time", NeverEarly, "fastest clock", func(s *story, broken bool) {
		s.hold(Hold{Until: noon + 20*time.Second}, Accepted)
		s.setClock(2, 0, 5*time.Second)
		s.release(20, either(broken, 14.99, 15))
	}},
	{"a later jump excuses nothing", NeverEarly, "to wait for 10s", func(s *story, broken bool) {
		s.hold(tenSeconds, Accepted)
		s.setClock(1, either(broken, 6, 4.0), time.Hour)
		s.release(3600, 5)
	}},
	{"a jump backwards excuses only what was taken after it", NeverEarly, "to wait for 10s", func(s *story, broken bool) {
		s.hold(tenSeconds, Accepted)
		s.setClock(2, 0, 0)
		s.setClock(2, either(broken, 3, 1.5), -time.Hour)
		s.release(11, 5)
	}},
	{"a jump backwards does not shorten a wait", NeverEarly, "to wait for 10s", func(s *story, broken bool) {
		s.hold(tenSeconds, Unknown)
		s.setClock(1, 3, -time.Hour)
		s.release(11, either(broken, 5, 13.0))
	}},
	{"drift excuses only its share", NeverEarly, "to wait for 10s", func(s *story, broken bool) {
		s.hold(tenSeconds, Accepted)
		s.RecordClock(Clock{Node: 1, Reading: noon, GainPPM: 10_000})
		s.release(12, either(broken, 10.8, 10.95))
	}},
	{"early after the clocks' dispute", NeverEarly, "to wait for 10s", func(s *story, broken bool) {
		s.hold(tenSeconds, Accepted)
		s.RecordClockDispute(span(0, either(broken, 0.9, 1.5)))
		s.release(5, 5)
	}},
	{"stamped before its time", NeverEarly, "timestamp", func(s *story, broken bool) {
		s.hold(tenSeconds, Accepted)
		s.release(either(broken, 10.9, 11), 50)
	}},
	{"timer late", TimersPrompt, "late", func(s *story, broken bool) {
		s.Expect(Expectations{TimersWithin: time.Second})
		s.hold(tenSeconds, Accepted)
		s.release(either(broken, 13.1, 13), 50)
	}},
	{"timer lost", TimersKept, "message 1", func(s *story, broken bool) {
		s.hold(tenSeconds, either(broken, Accepted, Unknown))
		s.drain()
	}},
	{"timer lost outside a loss window", TimersKept, "message 1", func(s *story, broken bool) {
		s.hold(tenSeconds, Accepted)
		s.RecordLossWindow(LossWindow{either(broken, 3*time.Second, time.Second), 20 * time.Second})
		s.drain()
	}},
	{"timer doubled", NoDuplicates, "2 times", func(s *story, broken bool) {
		s.hold(Hold{Until: noon}, Accepted)
		records := s.drain(either(broken, []uint64{1, 1}, []uint64{1})...)
		records[0].Stamp = stampAt(2)
	}},
	{"refused timer released", RefusedAbsent, "refused", func(s *story, broken bool) {
		s.hold(tenSeconds, either(broken, Refused, Unknown))
		s.release(11, 11)
	}},
	{"seen before its commit", OnlyCommitted, "read at 5", func(s *story, broken bool) {
		s.hold(half, Accepted)
		s.decide(span(either(broken, 6, 4.0), 7), true, Unknown)
		s.release(5, 5)
	}},
	{"late commit delivers", OnlyCommitted, "the rollback", func(s *story, broken bool) {
		s.hold(half, Accepted)
		s.decide(span(3, 4), false, either(broken, Acked, Unknown))
		s.decide(span(5, 6), true, Unknown)
		s.release(7, 7)
	}},
	{"commit after the message was known to be decided", OnlyCommitted, "the rollback", func(s *story, broken bool) {
		s.hold(half, Accepted)
		s.decide(span(3, 3), false, Unknown)
		s.decide(span(4, 5), false, Refused)
		s.decide(span(either(broken, 6, 4.5), 7), true, Unknown)
		s.release(8, 8)
	}},
	{"two decisions taken", OnlyCommitted, "twice", func(s *story, broken bool) {
		s.hold(half, Accepted)
		s.decide(span(3, 4), true, Acked)
		s.decide(span(5, 6), false, either(broken, Acked, Refused))
		s.release(4, 4)
	}},
	{"committed message lost", CommitsKept, "the commit", func(s *story, broken bool) {
		s.hold(half, Accepted)
		s.decide(span(3, 4), true, either(broken, Acked, Unknown))
		s.decide(span(5, 6), false, Unknown)
		s.drain()
	}},
	{"half message forgotten", CommitsKept, "nor abandoned", func(s *story, broken bool) {
		s.hold(half, Accepted)
		if s.drain(); !broken {
			s.RecordAbandoned(Abandoned{time.Minute, 1, stampAt(11)})
		}
	}},
	{"abandoned too soon", CommitsKept, "check-backs", func(s *story, broken bool) {
		s.hold(half, Accepted)
		s.RecordAbandoned(Abandoned{time.Minute, 1, stampAt(either(broken, 10, 11.0))})
		s.drain()
	}},
	{"abandoned too soon by a clock that was set back", CommitsKept, "check-backs", func(s *story, broken bool) {
		s.hold(half, Accepted)
		s.setClock(1, 5, -8*time.Second)
		s.RecordAbandoned(Abandoned{time.Minute, 1, stampAt(either(broken, 2, 3.0))})
		s.drain()
	}},
	{"abandoned after its commit", CommitsKept, "was taken", func(s *story, broken bool) {
		s.hold(half, Accepted)
		s.decide(span(3, 4), true, either(broken, Acked, Unknown))
		s.RecordAbandoned(Abandoned{time.Minute, 1, stampAt(11)})
		s.drain()
	}},
}

func TestClocksAreApartFromTheJumpThatPartsThem(t *testing.T) {
	var s story
	s.trueClock()
	s.setClock(2, 0, 30*time.Second)
	if _, apart := s.ClocksApart(time.Minute, time.Hour); apart {
		t.Error("clocks that differ by 30 s were a minute apart")
	}
	s.setClock(2, 7, 2*time.Minute)
	if since, apart := s.ClocksApart(time.Minute, time.Hour); !apart || since != 7*time.Second {
		t.Errorf("got %v and %t, want 7s", since, apart)
	}
}
