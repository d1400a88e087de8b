package lease

import (
	"testing"

	"tercet/node/controller"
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
