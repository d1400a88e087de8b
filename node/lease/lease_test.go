package lease

import (
	"testing"
	"time"

	"tercet/node/controller"
	"tercet/node/queue"
)

func (k *sink) grow(room int) {
	k.left += room
	k.Wake()
}

func TestANewLeaderLeavesHoldingsWhereTheyAre(t *testing.T) {
	s := newScene(t, controller.Policy{})
	s.publish(3)
	holder := s.nodes[1].consume(2, Terms{})
	s.wantGot(holder, "0", "1")
	s.elect()
	other := s.nodes[0].consume(9, Terms{})
	s.wantGot(other, "2*")
	holder.Settle(holder.held[0], queue.Done)
	holder.Return(holder.held[1])
	s.wantGot(other, "1*")
	s.wantBalanced()
	wantEqual(t, "the floor", s.lane().Floor, 1)
	wantEqual(t, "what the first node holds", s.nodes[1].holdings, 0)
}

func TestALostNodesMessagesGoToOthersAndItsLateReturnIsIgnored(t *testing.T) {
	s := newScene(t, controller.Policy{})
	s.publish(2)
	lost := s.nodes[1].consume(2, Terms{})
	s.wantGot(lost, "0", "1")
	other := s.nodes[0].consume(9, Terms{})
	s.nodes[1].cutOff = true
	s.pass(lossGrace - time.Millisecond)
	wantEqual(t, "the deliveries within the grace", other.got, nil)
	s.wantGot(other, "0*", "1*")

	s.nodes[1].cutOff = false
	lost.Return(lost.held[0])
	lost.Settle(lost.held[1], queue.Done)
	ended := false
	lost.Afterwards(func() { ended = true })
	s.await("both have taken effect", func() bool { return ended })
	s.wantGot(other)
	s.wantBalanced()
	wantEqual(t, "how many are leased", s.lane().leased.Count, 1)
}

func TestASettlementAcrossAReformIsInDoubt(t *testing.T) {
	s := newScene(t, controller.Policy{})
	s.publish(1)
	k := s.nodes[1].consume(9, Terms{})
	settle := func(d *Delivery) error {
		k.Settle(d, queue.Done)
		s.await("it has ended", func() bool { return k.pending == 0 })
		return k.TakeDoubt()
	}
	s.wantGot(k, "0")
	s.reform = s.term + 1
	s.elect()
	s.wantGot(k, "0*")

	wantEqual(t, "the doubt about the delivery from before", settle(k.held[0]), queue.ErrReformed)
	wantEqual(t, "the floor", s.lane().Floor, 0)
	wantEqual(t, "the doubt about the delivery from after", settle(k.held[1]), nil)
	wantEqual(t, "the floor", s.lane().Floor, 1)
}

func TestAShortOutageRepeatsNothing(t *testing.T) {
	s := newScene(t, controller.Policy{})
	s.publish(1)
	k := s.nodes[1].consume(9, Terms{})
	s.wantGot(k, "0")
	s.nodes[1].cutOff = true
	s.pass(lossGrace / 2)
	s.publish(1)
	s.nodes[1].cutOff = false
	s.pass(2 * lossGrace)
	s.wantGot(k, "1")
	s.wantBalanced()
}

func TestOnlyOneClaimWins(t *testing.T) {
	s := newScene(t, controller.Policy{})
	slow := s.nodes[1].consume(9, Terms{Settled: true})
	s.publish(1)
	s.await("the grant has come", func() bool { return s.nodes[1].holdings == 1 })
	s.nodes[1].cutOff = true
	s.wantGot(s.nodes[0].consume(9, Terms{Settled: true}), "0*")
	s.nodes[1].cutOff = false
	s.await("the late claim has ended", func() bool { return s.nodes[1].holdings == 0 })
	s.wantGot(slow)
}

// stall has three messages granted to a consumer whose room has gone.
func (s *scene) stall() *sink {
	k := s.nodes[1].consume(3, Terms{})
	s.await("it has credit", func() bool { return len(s.lane().backlog.hungry) == 1 })
	k.left = 0
	s.publish(3)
	s.await("the grants have come", func() bool { return len(k.buffer) == 3 })
	return k
}

func TestWhatAConsumerHasNoRoomForGoesToOthers(t *testing.T) {
	s := newScene(t, controller.Policy{})
	stalled := s.stall()
	s.wantGot(s.nodes[0].consume(9, Terms{}), "0", "1", "2")
	stalled.grow(1)
	s.wantGot(stalled)
	s.wantBalanced()
}

func TestARecallDeliversNothingThatItHasGivenBack(t *testing.T) {
	s := newScene(t, controller.Policy{})
	s.nodes[1].holdings += maxHoldings
	k := s.stall()
	s.await("the recall has begun", func() bool { return k.recalling })
	k.left = 3 // a sink may put its Wake off to the end of the turn
	s.wantGot(k, "0", "1", "2")
	wantEqual(t, "what it holds", k.holdings, 3)
	s.wantBalanced()
}

func TestRationingEndsWhenOthersHaveMadeRoom(t *testing.T) {
	s := newScene(t, controller.Policy{})
	s.publish(6)
	s.nodes[1].holdings += maxHoldings
	k := s.nodes[1].consume(9, Terms{})
	s.wantGot(k, "0", "1", "2", "3")
	s.nodes[1].holdings -= maxHoldings
	s.wantGot(k, "4", "5")
}

func TestReturnsAreCountedAcrossLeaders(t *testing.T) {
	s := newScene(t, controller.Policy{MaxReturns: new(int64(2))})
	s.publish(1)
	k := s.nodes[1].consume(9, Terms{})
	for i, want := range []string{"0", "0*", "0*"} {
		s.wantGot(k, want)
		wantEqual(t, "its returns", k.held[i].Returns, int64(i))
		s.elect()
		s.await("the leader has all reports", func() bool { return s.dispatcher.open })
		k.Return(k.held[i])
	}
	s.await("it has left the queue", func() bool { return s.lane().Floor == 1 })
	s.wantGot(k)
}

func TestAReturnIsCountedOnceThoughItsSessionFails(t *testing.T) {
	// The session fails before the return is told, and then after it has arrived.
	for _, delay := range []time.Duration{0, latency / 2} {
		s := newScene(t, controller.Policy{MaxReturns: new(int64(5))})
		s.publish(1)
		k := s.nodes[1].consume(9, Terms{})
		s.wantGot(k, "0")
		s.loop.After(delay, k.held[0].link.fail)
		k.Return(k.held[0])
		s.wantGot(k, "0*")
		wantEqual(t, "its returns", k.held[1].Returns, 1)
	}
}

func TestTheActiveConsumerOutlastsItsLeader(t *testing.T) {
	s := newScene(t, controller.Policy{SingleActive: true})
	active, standby := s.nodes[1].consume(9, Terms{}), s.nodes[0].consume(9, Terms{})
	s.elect()
	s.publish(1)
	s.await("one of them has it", func() bool { return len(active.got)+len(standby.got) == 1 })
	wantEqual(t, "what the standby has", standby.got, nil)
	active.Cancel(func() {})
	s.await("the leader has heard", func() bool { return len(s.lane().backlog.takers) == 1 })
	s.publish(1)
	s.await("the standby has taken over", func() bool { return len(standby.got) == 1 })
}

// An answer that is too large to pass between nodes would be made again in each session, and never arrive.
func TestGetsShareTheLimitOnOneAnswer(t *testing.T) {
	const count = 20
	s := newScene(t, controller.Policy{})
	s.padding = maxUnpolled / 3
	s.publish(count)
	got := map[string]bool{}
	for range count {
		s.nodes[1].Get(s.queue, false, func(d *Delivery, _ int64, _ error) { got[string(d.Content.Value())] = true })
	}
	s.await("each get has its own message", func() bool { return len(got) == count })
	if s.largestAnswer > 2*maxUnpolled {
		t.Fatalf("one answer had %d bytes", s.largestAnswer)
	}
	s.wantBalanced()
}
