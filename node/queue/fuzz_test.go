package queue

import (
	"testing"

	"tercet/node/controller"
	"tercet/transport/fuzzseed"
)

// busyReplica has a lane with something in every field.
func busyReplica(t tester) *replica {
	terms := refusing(controller.Policy{MaxLength: new(int64(9))})
	terms.DeadLetters = true
	r := withQueue(t, terms, 8)
	must(t, r.offer(1, 30))
	r.settleAll(settlement(Done, 0, 1, 4, 5), settlement(Rejected, 2, 3), settlement(Exhausted, 6, 7))
	r.submit(ProgressCommand(firstTerm, []Progress{{Queue: theQueue, Partition: 1, Used: true, Mark: 8, Leased: Amount{1, 2}, Returns: Tallies{{3, 2}}}}))
	return r
}

func wantValid(t tester, s Spans) {
	for i, span := range s {
		if span.From < 0 || span.From >= span.To || i > 0 && span.From <= s[i-1].To {
			t.Fatalf("%v is not a set", s)
		}
	}
}

// probe runs one command of each kind, and returns the results.
func (r *replica) probe() (results [][]byte) {
	for _, command := range [][]byte{
		offerCommand(theQueue, 1, 5, false), SettleCommand([]Settlement{settlement(Taken, 0, 4), settlement(Expired, 5, 20)}),
		moveCommand(2, true), ProgressCommand(firstTerm, []Progress{{Queue: theQueue, Partition: 1, Returns: Tallies{{4, 1}}}}),
	} {
		results = append(results, r.submit(command))
	}
	return results
}

func FuzzApply(f *testing.F) {
	fuzzseed.Add(f,
		SettleCommand([]Settlement{settlement(Taken, 1, 4, 7, 9), settlement(Overflowed, 5, 6)}), offerCommand(theQueue, 1, 5, false),
		ProgressCommand(firstTerm, []Progress{{Queue: theQueue, Partition: 1, Mark: 9, Leased: Amount{2, 3}, Returns: Tallies{{1, 1}, {5, 2}}}}),
		moveCommand(2, true, Append(controller.Partition{ID: 7, Shard: absent})),
		controller.EncodeSubscriptions([]controller.Subscription{{Queue: theQueue, Partitions: []controller.PartitionID{2}}, {Queue: 2, Terms: plain}}),
		controller.EncodeUnsubscriptions([]controller.QueueID{theQueue, 2}))
	f.Fuzz(func(t *testing.T, command []byte) {
		steady, restless := onShard(busyReplica(t)), onShard(busyReplica(t))
		for range 2 {
			restless.restart()
			wantEqual(t, "the result", restless.submit(command), steady.submit(command))
		}
		restless.restart()
		wantEqual(t, "later results", restless.probe(), steady.probe())
		wantEqual(t, "the state", restless.state(), steady.state())
		wantEqual(t, "what is saved", restless.saved(), steady.saved())
	})
}

func FuzzRestore(f *testing.F) {
	var key []byte
	seeding := busyReplica(f)
	for _, pair := range seeding.saved() {
		key = pair[0]
		fuzzseed.Add(f, pair[1], (&Subscription{Lanes: seeding.Subscription(theQueue).Lanes}).encode())
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		r := withQueue(t, plain, 9)
		if r.Restore(key, value) != nil {
			return
		}
		r.probe()
		for _, l := range r.Subscription(theQueue).Lanes {
			wantValid(t, l.Gone)
		}
		before := r.state()
		r.restart()
		wantEqual(t, "the state after a restart", r.state(), before)
	})
}

func FuzzMissed(f *testing.F) {
	asked := []Settlement{settlement(Taken, 0, 9), settlement(Done, 0, 1), settlement(Taken, 300, 400)}
	fuzzseed.Add(f, busyReplica(f).submit(SettleCommand(asked)), []byte{3})
	f.Fuzz(func(t *testing.T, result []byte) {
		missed, err := Missed(asked, result)
		if err != nil {
			return
		}
		wantEqual(t, "how many lists there are", len(missed), len(asked))
		wantEqual(t, "the list of one that took nothing", missed[1], nil)
		wantValid(t, missed[0])
		wantValid(t, missed[2])
	})
}
