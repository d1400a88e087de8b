package lease

import (
	"testing"

	"tercet/node/controller"
	"tercet/node/shard"
)

func TestAsksSeeWhatAFollowerAppliedFirst(t *testing.T) {
	s := newScene(t, controller.Policy{})
	var counts []int64
	count := func(census Census, _ error) { counts = append(counts, census.Messages) }
	for i, ask := range []func(){
		func() { s.nodes[1].Inspect(s.queue, count) },
		func() { s.nodes[1].Purge(s.queue, count) },
		func() {
			s.nodes[1].Get(s.queue, false, func(_ *Delivery, left int64, _ error) { counts = append(counts, left) })
		},
	} {
		s.unapplied = 2
		ask()
		s.await("the answer has come", func() bool { return len(counts) > i })
	}
	wantEqual(t, "the counts", counts, []int64{2, 4, 1})
}

func TestAGetIsRefusedOnANodeThatHoldsTooMany(t *testing.T) {
	s := newScene(t, controller.Policy{})
	s.publish(1)
	s.nodes[1].holdings += 2 * maxHoldings
	var refusal error
	s.nodes[1].Get(s.queue, false, func(_ *Delivery, _ int64, err error) { refusal = err })
	s.await("the answer has come", func() bool { return refusal != nil })
	wantEqual(t, "the refusal", refusal, ErrTooManyHeld)
}

func TestANodeWithoutMemoryIsAnsweredAndGrantedNothing(t *testing.T) {
	s := newScene(t, controller.Policy{})
	m := s.nodes[1]
	m.budget.Reserve(m.budget.Limit())
	s.publish(3)
	k := m.consume(2, Terms{})
	var got []string
	m.Get(s.queue, false, func(d *Delivery, _ int64, err error) {
		wantEqual(t, "the get's failure", err, nil)
		got = append(got, string(d.Content.Value()))
	})
	var census *Census
	m.Inspect(s.queue, func(c Census, _ error) { census = &c })
	s.pass(2 * askPatience)
	wantEqual(t, "the census", census, &Census{Messages: 3, Consumers: 1})
	wantEqual(t, "the messages that have come", len(got)+len(k.got), 0)

	m.budget.Reserve(-m.budget.Limit())
	s.await("all have come", func() bool { return len(got) == 1 && len(k.got) == 2 })
}

func TestGrantsThatWaitForTheirSinkAreCharged(t *testing.T) {
	s := newScene(t, controller.Policy{})
	m := s.nodes[1]
	k, free := m.consume(10, Terms{}), m.budget.Allowance()
	s.pass(shard.TickInterval)
	k.left, s.padding = 0, 1000
	s.publish(10)
	s.await("they have come", func() bool { return len(k.buffer) == 10 })
	wantEqual(t, "whether they are charged", m.budget.Allowance() < free, true)
	s.await("they have been recalled", func() bool { return len(k.buffer) == 0 })
	wantEqual(t, "the allowance", m.budget.Allowance(), free)
}
