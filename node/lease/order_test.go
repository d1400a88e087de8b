package lease

import (
	"testing"

	"tercet/node/controller"
	"tercet/node/queue"
)

func TestAReportNamesItsConsumersBeforeItsAsks(t *testing.T) {
	s := newScene(t, controller.Policy{})
	m := s.nodes[1]
	first := m.consume(9, Terms{Exclusive: true})
	m.cutOff = true
	var census Census
	var refusal error
	answers := 0
	m.Inspect(s.queue, func(c Census, _ error) { census, answers = c, answers+1 })
	m.Consume(s.queue, Terms{Exclusive: true}, &sink{}, func(err error) { refusal, answers = err, answers+1 })
	s.pass(lossGrace / 2)
	m.cutOff = false
	s.await("both are answered", func() bool { return answers == 2 })
	wantEqual(t, "the second consumer's answer", refusal, ErrExclusive)
	wantEqual(t, "the consumers", census.Consumers, 1)
	s.publish(1)
	s.wantGot(first, "0")
}

func TestTheNextActiveConsumerStartsWithWhatWasOnItsWayToTheLast(t *testing.T) {
	s := newScene(t, controller.Policy{SingleActive: true})
	first, next := s.nodes[1].consume(2, Terms{}), s.nodes[0].consume(9, Terms{})
	s.wantGot(first)
	s.publish(4)
	s.await("the grants are on their way", func() bool { return s.lane().leased.Count == 2 })
	first.Cancel(func() {})
	s.wantGot(next, "0", "1", "2", "3")
	s.wantBalanced()
}

func TestASettlementThatTheLeaderHasYetToApplyHolds(t *testing.T) {
	for name, upset := range map[string]func(*scene){
		"a new session": func(s *scene) { s.nodes[1].links[0].fail() },
		"a lost node":   func(s *scene) { s.nodes[1].cutOff = true },
		"a new leader":  (*scene).elect,
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, controller.Policy{})
			s.publish(1)
			holder := s.nodes[1].consume(1, Terms{})
			s.wantGot(holder, "0")
			other := s.nodes[0].consume(9, Terms{})
			s.lags = true
			holder.Settle(holder.held[0], queue.Done)
			s.await("its node has let go", func() bool { return s.nodes[1].holdings == 0 })
			upset(s)
			s.pass(2 * lossGrace)
			s.wantGot(other)
		})
	}
}

// What is given back reaches other consumers after later messages, so only a consumer that has stalled gives any.
func TestAConsumerThatOftenPausesBrieflyKeepsItsMessages(t *testing.T) {
	s := newScene(t, controller.Policy{})
	k := s.nodes[1].consume(9, Terms{})
	s.wantGot(k)
	for range 2 {
		k.left = 0
		s.publish(1)
		s.await("it has come", func() bool { return len(k.buffer) == 1 })
		s.pass(recallDelay * 3 / 4)
		wantEqual(t, "whether it keeps the message", len(k.buffer) == 1 && !k.recalling, true)
		k.left = 9
		k.Wake()
		s.pass(recallDelay / 8)
	}
	s.wantGot(k, "0", "1")
}
