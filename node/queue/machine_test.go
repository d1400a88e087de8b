package queue

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/storage/codec"
	"tercet/storage/commitlog"
)

var (
	plain       = controller.Terms{Trims: true}
	deadLetters = controller.Terms{Trims: true, DeadLetters: true}
)

func refusing(policy controller.Policy) controller.Terms {
	policy.RefusesOverflow = true
	return controller.Terms{Policy: policy, Trims: true}
}

func TestOrdersAddLanesAndEndSubscriptions(t *testing.T) {
	r := newReplica(t, 1, 2)
	r.publish(1, 3)
	r.publish(2, 2)
	first := []controller.PartitionID{1}
	r.subscribe(controller.Subscription{Queue: 8, Partitions: first, FromEnd: true}, controller.Subscription{Queue: 7, Partitions: first})
	r.publish(1, 1)
	r.restart()
	r.subscribe(controller.Subscription{Queue: 8, Partitions: first, FromEnd: true})
	r.subscribe(controller.Subscription{Queue: 8, Partitions: []controller.PartitionID{1, 2}})
	wantEqual(t, "subscriptions", r.Subscriptions(), []*Subscription{
		{Queue: 7, Lanes: []*Lane{{Partition: 1}}}, {Queue: 8, Lanes: []*Lane{{Partition: 1, Floor: 3}, {Partition: 2}}},
	})

	r.submit(controller.EncodeUnsubscriptions([]controller.QueueID{7, 9, 8, 7}))
	wantEqual(t, "what the listener heard", r.heard,
		[]string{"8 has 1 lanes", "7 has 1 lanes", "8 has 1 lanes", "8 has 2 lanes", "7 ended", "8 ended"})
	wantEqual(t, "what is saved", r.saved(), nil)
}

func TestAQueueTrimsItsOwnPartitionUpToItsOldestMessage(t *testing.T) {
	for terms, start := range map[controller.Terms]int64{plain: 3, {}: 0} {
		r := withQueue(t, terms, 6)
		r.settleAll(settlement(Done, 1, 3, 4, 5))
		wantEqual(t, "what is held while the first is live", r.held(1), Span{To: 6})
		r.settleAll(settlement(Rejected, 0, 2))
		wantEqual(t, "the lane", r.lane(), &Lane{Partition: 1, Floor: 3, Gone: spans(4, 5)})
		wantEqual(t, "what is held", r.held(1), Span{From: start, To: 6})
		wantEqual(t, "what the listener heard", r.heard, []string{"1/0 lost {1 3}", "1/0 lost {4 5}", "1/0 lost {0 1}"})
	}
}

func TestOnlyOneTakerWinsAMessage(t *testing.T) {
	r := withQueue(t, deadLetters, 5)
	stranger := settlement(Taken, 0, 1)
	stranger.Queue = 9
	missed := r.settleAll(settlement(Taken, 1, 3), settlement(Done, 0, 1), settlement(Taken, 0, 4), stranger, settlement(Taken, 4, 7))
	wantEqual(t, "what each missed", missed, []Spans{nil, nil, spans(0, 3), spans(0, 1), spans(5, 7)})
	r.publish(1, 1)
	wantEqual(t, "a message that was settled before it existed", r.live(), spans(5, 6))
}

func TestSettlementsThatDoNothing(t *testing.T) {
	stream := withQueue(t, controller.Terms{Passive: true}, 2)
	stream.settleAll(settlement(Done, 0, 2))
	wantEqual(t, "a stream", stream.live(), spans(0, 2))

	r := withQueue(t, plain, 2)
	r.term, r.reform = firstTerm+2, firstTerm
	r.settleAll(settlement(Done, 0, 1))
	wantEqual(t, "after one from an earlier term", r.live(), spans(1, 2))
	r.reform++
	wantEqual(t, "one from before a reform misses", r.settleAll(settlement(Taken, 1, 2)), []Spans{spans(1, 2)})
	wantEqual(t, "after that", r.live(), spans(1, 2))
}

func TestALaneForgetsWhatItsTopicHasDeleted(t *testing.T) {
	r := withQueue(t, controller.Terms{DeadLetters: true}, 8)
	r.submit(ProgressCommand(firstTerm, []Progress{{Queue: theQueue, Partition: 1, Returns: Tallies{{0, 1}, {6, 2}}}}))
	r.settleAll(settlement(Expired, 1, 2), settlement(Done, 3, 5))
	r.toLogs(partition.Trim{Offset: 4}.Command(1))
	wantEqual(t, "what is missed", r.settleAll(settlement(Taken, 0, 1)), []Spans{spans(0, 1)})
	r.restart()
	wantEqual(t, "the lane", r.lane(), &Lane{Partition: 1, Floor: 5, Returns: Tallies{{6, 2}}})
}

func TestAnOfferIsRefusedAtEitherLimit(t *testing.T) {
	for name, policy := range map[string]controller.Policy{"length": {MaxLength: new(int64(2))}, "bytes": {MaxBytes: new(int64(20))}} {
		r := newReplica(t, 1, 2)
		r.subscribe(controller.Subscription{Queue: theQueue, Terms: refusing(policy), Partitions: []controller.PartitionID{1, 2}})
		wantEqual(t, name+" counts over all lanes", []error{r.offer(1, 10), r.offer(2, 10), r.offer(1, 1)}, []error{nil, nil, ErrFull})
		r.submit(ProgressCommand(firstTerm, []Progress{{Queue: theQueue, Partition: 1, Leased: Amount{Count: 1, Bytes: 10}}}))
		r.restart()
		wantEqual(t, name+" leaves out what is leased", []error{r.offer(1, 10), r.offer(1, 1)}, []error{nil, ErrFull})

		acknowledged := settlement(Done, 0, 1)
		acknowledged.Bytes = 10
		r.settleAll(acknowledged)
		wantEqual(t, name+" gains no room twice from one message", r.offer(1, 1), ErrFull)
		must(t, Refusal(r.submit(offerCommand(theQueue, 1, 10, true))))
		wantEqual(t, "what is held", []Span{r.held(1), r.held(2)}, []Span{{From: 1, To: 3}, {To: 1}})
	}
}

func TestAQueueThatDropsItsHeadTakesEveryOffer(t *testing.T) {
	r := withQueue(t, controller.Terms{Policy: controller.Policy{MaxLength: new(int64)}}, 0)
	wantEqual(t, "refusals", []error{r.offer(1, 3), r.offer(1, 4), r.offer(2, 1)}, []error{nil, nil, partition.ErrAbsent})
	head := Offer(theQueue, controller.Partition{ID: 1}, 9, false).Head
	wantEqual(t, "one with no batch", Refusal(r.submit(head)), codec.ErrMalformed)
	wantEqual(t, "bytes", r.lane().Bytes, 7)
}

func TestBytesThatWereGuessedAreCorrectedByAnEmptyLane(t *testing.T) {
	r := withQueue(t, refusing(controller.Policy{MaxBytes: new(int64(1000))}), 0)
	must(t, errors.Join(r.offer(1, 10), r.offer(1, 90), r.offer(1, 5)))
	for _, step := range []struct{ from, to, bytes, left int64 }{{0, 1, 10, 95}, {0, 2, 100, 45}, {2, 3, 5, 0}} {
		s := settlement(Done, step.from, step.to)
		s.Bytes = step.bytes
		r.settleAll(s)
		wantEqual(t, fmt.Sprint("bytes after ", s.Spans), r.lane().Bytes, step.left)
	}
}

func TestAnOffersBatchKeepsItsPlace(t *testing.T) {
	command, appending := offerCommand(theQueue, 1, 300, true), slices.Concat(partition.AppendHead(1), message())
	place := commitlog.Place{Segment: 2, Offset: 100, Length: uint32(len(command))}
	at, inner := Offered(shard.Applying{Place: place}, command)
	wantEqual(t, "the command within", inner, appending)
	wantEqual(t, "its place", at.Place, place.Slice(len(command)-len(appending), len(appending)))
	for _, other := range [][]byte{nil, command[:3], moveCommand(0, true), appending} {
		_, inner = Offered(shard.Applying{Place: place}, other)
		wantEqual(t, "what lies within another command", inner, nil)
	}
}

func TestEachRouteReadsItsOwnRefusals(t *testing.T) {
	r, lost := withQueue(t, plain, 0), controller.Partition{ID: 9}
	offer, direct := Offer(theQueue, lost, 1, false), Append(lost)
	wantEqual(t, "an offer", offer.Refusal(r.submit(offer.Head)), partition.ErrAbsent)
	wantEqual(t, "an append", direct.Refusal(r.logs.Apply(nil, direct.Head)), partition.ErrAbsent)
	for _, result := range [][]byte{nil, {byte(len(refusals) + 1)}} {
		wantEqual(t, "an answer that is none", errors.Is(offer.Refusal(result), codec.ErrMalformed), true)
	}
}

func TestProgressIsKeptOnlyFromTheLeaderAndForLiveMessages(t *testing.T) {
	r := withQueue(t, plain, 5)
	r.settleAll(settlement(Done, 0, 1, 2, 3))
	progress := []Progress{
		{Queue: 9, Partition: 1, Mark: 99},
		{Queue: theQueue, Partition: 1, Used: true, Mark: 64, Returns: Tallies{{0, 1}, {1, 2}, {2, 3}, {3, 4}, {5, 5}}},
	}
	wantEqual(t, "another term's", Refusal(r.submit(ProgressCommand(firstTerm-1, progress))), ErrStale)
	wantEqual(t, "the mark after that", r.lane().Mark, 0)
	must(t, Refusal(r.submit(ProgressCommand(firstTerm, progress))))
	must(t, Refusal(r.submit(ProgressCommand(firstTerm, []Progress{{Queue: theQueue, Partition: 1, Mark: 65, Returns: Tallies{{4, 1}}}}))))
	r.settleAll(settlement(Done, 3, 4))
	r.restart()
	wantEqual(t, "the lane", r.lane(), &Lane{Partition: 1, Floor: 1, Gone: spans(2, 4), Mark: 65, Returns: Tallies{{1, 2}, {4, 1}}})
	wantEqual(t, "it has been used", r.Subscription(theQueue).Used, true)
}

func TestADyingMessageIsHeldUntilItsLastMoveAndSentOnce(t *testing.T) {
	s := onShard(withQueue(t, deadLetters, 4))
	s.settleAll(settlement(Rejected, 0, 1), settlement(Done, 0, 2), settlement(Expired, 0, 3))
	s.restart()
	wantEqual(t, "the dying", []Spans{s.lane().DyingOf(Rejected), s.lane().DyingOf(Expired)}, []Spans{spans(0, 1), spans(2, 3)})
	direct, offer := Append(controller.Partition{ID: 7, Shard: neighbour}), Offer(8, controller.Partition{ID: 8, Shard: neighbour}, 4, true)

	must(t, Refusal(s.submit(moveCommand(0, false, direct))))
	wantEqual(t, "what is held before the last move", s.held(1), Span{To: 4})
	for _, offset := range []int64{0, 0, 1, 3, 4} { // a repeat, and messages that are settled, live and unwritten
		must(t, Refusal(s.submit(moveCommand(offset, true, offer, direct))))
	}
	wantEqual(t, "what is held after it", s.held(1), Span{From: 2, To: 4})
	s.term++
	wantEqual(t, "an old leader's move", Refusal(s.submit(moveCommand(2, true, direct))), ErrStale)
	wantEqual(t, "what that leaves", s.lane().DyingOf(Expired), spans(2, 3))

	must(t, s.world.RunUntil(func() bool { return s.undelivered(neighbour) == 0 }, time.Minute))
	appended := letter(shard.KindPartitions, slices.Concat(direct.Head, message()))
	wantEqual(t, "letters", s.delivered, []string{appended, letter(shard.KindQueues, slices.Concat(offer.Head, message())), appended})
}

func TestAMoveWaitsForRoomInTheOutbox(t *testing.T) {
	s := onShard(withQueue(t, deadLetters, 1))
	s.settleAll(settlement(Exhausted, 0, 1))
	routes := slices.Repeat([]Route{Append(controller.Partition{ID: 7, Shard: absent})}, MaxRoutes+1)
	wantEqual(t, "too many routes", Refusal(s.submit(moveCommand(0, true, routes...))), codec.ErrMalformed)
	for range shard.MaxUndelivered / MaxRoutes {
		must(t, Refusal(s.submit(moveCommand(0, false, routes[:MaxRoutes]...))))
	}
	wantEqual(t, "one more", Refusal(s.submit(moveCommand(0, true, routes[0]))), shard.ErrOverloaded)
	wantEqual(t, "letters", s.undelivered(absent), shard.MaxUndelivered)
	wantEqual(t, "the dying", s.lane().DyingOf(Exhausted), spans(0, 1))
}

func TestACommandThatIsCutShortOrOfALaterVersionIsMalformed(t *testing.T) {
	for _, command := range [][]byte{
		SettleCommand([]Settlement{settlement(Done, 0, 1)}), Offer(theQueue, controller.Partition{ID: 1}, 4, false).Head,
		ProgressCommand(firstTerm, []Progress{{Queue: theQueue, Partition: 1, Mark: 3}}), Move{Term: firstTerm}.Head(),
	} {
		r := withQueue(t, plain, 1)
		before := r.state()
		bad := [][]byte{slices.Concat(command[:1], []byte{formatVersion + 1}, command[2:]), SettleCommand([]Settlement{settlement(fateCount, 0, 1)})}
		for size := range command {
			bad = append(bad, command[:size])
		}
		for _, command := range bad {
			wantEqual(t, fmt.Sprintf("the refusal of %x", command), Refusal(r.submit(command)), codec.ErrMalformed)
		}
		wantEqual(t, "the state", r.state(), before)
	}
}
