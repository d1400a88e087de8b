package broker

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"tercet/node/controller"
	"tercet/node/group"
	"tercet/node/partition"
	"tercet/node/shard"
	"tercet/sim/world"
	"tercet/storage/batch"
	"tercet/storage/codec"
	"tercet/transport/fuzzseed"
)

// A solo is a topic of one partition, as one node uses it.
type solo struct {
	*testBroker
	topic *controller.Topic
	controller.Partition
}

// newSolo puts its replicas on the nodes.
func (b *testBroker) newSolo(nodes ...int32) solo {
	b.t.Helper()
	topic, err := call(b, func(done func(*controller.Topic, error)) {
		b.CreateTopic(controller.TopicSpec{Name: "solo", Assignment: [][]int32{nodes}}, false, time.Minute, done)
	})
	must(b.t, err)
	return solo{b, topic, topic.Partitions[0]}
}

func (q solo) through(b *testBroker) solo { return solo{b, q.topic, q.Partition} }

func text(millis int64, value string) batch.Batch {
	return batch.Pack(millis, batch.Record{Value: []byte(value)}.Content())
}

func textOf(b batch.Batch) (value string) {
	_ = b.Each(func(_ int32, _ int64, content batch.Content) bool {
		value = string(content.Record().Value)
		return false
	})
	return value
}

func (q solo) send(millis int64, value string) (int64, error) {
	return call(q.testBroker, func(done func(int64, error)) { q.Append(q.topic, 0, text(millis, value), 5*time.Second, done) })
}

func (q solo) fetch(offset int64) (Fetched, error) {
	return call(q.testBroker, func(done func(Fetched, error)) { q.Fetch(q.Partition, offset, 1<<20, done) })
}

func (q solo) wantTexts(want ...string) {
	q.t.Helper()
	fetched, err := q.fetch(0)
	var got []string
	for _, stored := range fetched.Batches {
		got = append(got, textOf(stored.Batch))
	}
	if err != nil || !slices.Equal(got, want) {
		q.t.Fatalf("node %d fetched %q, %v, want %q", q.id, got, err, want)
	}
}

func (b *testBroker) pass(span time.Duration) {
	b.t.Helper()
	must(b.t, b.world.RunFor(span))
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func TestANodeWithNoReplicaServesAPartition(t *testing.T) {
	brokers := startCluster(t, 3)
	q := brokers[2].newSolo(1)
	for i, value := range []string{"a", "b", "c"} {
		if offset, err := q.send(int64(100*(i+1)), value); err != nil || offset != int64(i) {
			t.Fatalf("got offset %d, %v", offset, err)
		}
	}
	if q.wantTexts("a", "b", "c"); q.host.Replica(q.Shard) != nil {
		t.Fatal("the node has a replica")
	}
	bounds, err := call(q.testBroker, func(done func(Bounds, error)) { q.Bounds(q.Partition, done) })
	if err != nil || bounds.Start != 0 || bounds.End != 3 || bounds.LatestMillis != 300 {
		t.Errorf("the bounds are %+v, %v", bounds, err)
	}
	for millis, want := range map[int64]int64{-5: 0, 101: 1, 300: 2, 301: 3} {
		got, err := call(q.testBroker, func(done func(int64, error)) { q.FindOffset(q.Partition, millis, done) })
		if err != nil || got != want {
			t.Errorf("time %d is at offset %d, %v", millis, got, err)
		}
	}
	for offset, want := range map[int64]error{-1: partition.ErrOffsetOutOfRange, 3: nil, 4: partition.ErrOffsetOutOfRange} {
		if fetched, err := q.fetch(offset); !errors.Is(err, want) || fetched.End != 3 || fetched.Batches != nil {
			t.Errorf("offset %d gave %+v, %v", offset, fetched, err)
		}
	}
	_, err = call(q.testBroker, func(done func(int64, error)) { q.Append(q.topic, 1, oneRecord, time.Second, done) })
	wantError(t, err, ErrUnknownPartition)

	brokers[0].machine.Process().Crash()
	q.pass(2 * leaderPatience)
	_, err = q.send(0, "refused")
	wantError(t, err, ErrNoLeader)
	if _, err = q.fetch(0); !IsTransient(err) {
		t.Errorf("with no leader, a fetch gave %v", err)
	}
}

func TestAwaitEndsWithARecordOrInTime(t *testing.T) {
	brokers := startCluster(t, 3)
	q := brokers[0].newSolo(1, 2)
	q.pass(time.Second)
	for i, b := range brokers { // the leader, a follower, and a node with no replica
		end, woken := int64(i), 0
		b.Await(q.Partition, end, time.Hour, func() { woken++ })
		b.pass(MaxAwait - time.Millisecond)
		early := woken
		b.pass(100 * time.Millisecond)
		timedOut := woken
		b.Await(q.Partition, end, time.Hour, func() { woken++ })
		_, err := q.send(0, "news")
		must(t, err)
		b.pass(100 * time.Millisecond)
		fetched, err := q.through(b).fetch(end)
		if early != 0 || timedOut != 1 || woken != 2 || err != nil || len(fetched.Batches) != 1 {
			t.Errorf("node %d woke %d, %d and %d times, and fetched %+v, %v", b.id, early, timedOut, woken, fetched, err)
		}
	}
}

func TestAFollowerThatLagsNeverCallsAnOffsetOutOfRange(t *testing.T) {
	brokers := startCluster(t, 3)
	q := brokers[0].newSolo(1, 2, 3)
	q.pass(time.Second)
	q.world.Partition([]*world.Host{brokers[2].machine}, []*world.Host{brokers[0].machine, brokers[1].machine})
	_, err := q.send(0, "a")
	must(t, err)
	if fetched, err := q.through(brokers[2]).fetch(1); !IsTransient(err) {
		t.Errorf("got %+v, %v", fetched, err)
	}
}

// crashLeader also returns a node that is left.
func crashLeader(brokers []*testBroker, id shard.ID) (crashed, other *testBroker) {
	leader := brokers[0].host.Leader(id).Node
	brokers[leader-1].machine.Process().Crash()
	return brokers[leader-1], brokers[int(leader)%len(brokers)]
}

func TestGroupsAndLocksOutliveTheirCoordinator(t *testing.T) {
	brokers := startCluster(t, 4)
	home := brokers[0].metadata.HomeOf("g")
	b := brokers[slices.IndexFunc(brokers, func(b *testBroker) bool { return b.host.Replica(home) == nil })]
	q, g := b.newSolo(1, 2, 3), b.Group("g")
	ids := []controller.PartitionID{q.ID}
	change := func(how func([]group.Offset, func([]group.Offset, error)), offset int64) string {
		stored, err := call(b, func(done func([]group.Offset, error)) { how([]group.Offset{{Partition: q.ID, Offset: offset}}, done) })
		must(t, err)
		return fmt.Sprint(stored[0].Offset, stored[0].WasReset())
	}
	locks := func(client string) bool {
		held, err := call(b, func(done func([]controller.PartitionID, error)) { g.Lock(group.Holder{Client: client}, ids, done) })
		must(t, err)
		return slices.Equal(held, ids)
	}
	if committed, reset := change(g.Commit, 9), change(g.Reset, 2); committed != "9 false" || reset != "2 true" || !locks("a") {
		t.Fatalf("got %s, then %s, or no lock", committed, reset)
	}
	b.pass(lockLife / 2)
	crashLeader(brokers, home)
	if ignored, resumed := change(g.Commit, 10), change(g.Resume, 2); ignored != "2 true" || resumed != "2 false" {
		t.Errorf("got %s, then %s", ignored, resumed)
	}
	if b.pass(lockLife - time.Second); locks("b") {
		t.Error("the lock ended early")
	}
	b.pass(lockLife / 4)
	if locked, err := call(b, g.HasLocks); err != nil || locked || !locks("b") {
		t.Errorf("the lock did not end: %v", err)
	}
	if names, err := call(b, func(done func([]string, error)) { b.Readers(q.topic, done) }); err != nil || !slices.Equal(names, []string{"g"}) {
		t.Errorf("the readers are %v, %v", names, err)
	}

	remove := func() (err error) {
		b.await(func(done func()) { g.Delete(func(failure error) { err = failure; done() }) })
		return err
	}
	must(t, b.Presence().Set(GuestPrefix+"g", 1, []byte{}))
	b.pass(time.Second)
	wantError(t, remove(), group.ErrNotEmpty)
	b.Presence().Remove(GuestPrefix+"g", 1)
	b.pass(time.Second)
	must(t, remove())
	wantError(t, remove(), group.ErrNotFound)
}

// An input is a question from a peer: any must be answered once.
func FuzzServe(f *testing.F) {
	place := controller.Partition{Shard: 1, ID: 1}
	args := groupArgs{name: "g", holder: group.Holder{Client: "c", Sequence: 3}, offsets: []group.Offset{{Partition: 1, Offset: 5}}}.encode()
	question := func(p Procedure, args []byte) []byte { return append([]byte{byte(p)}, args...) }
	fuzzseed.Add(f, question(procFetch, partitionArgs(place, 0, 100)), question(procAwait, partitionArgs(place, 1, 1000)),
		question(procFindOffset, partitionArgs(place, 5)), question(procReadHeld, numbers(1, 0).Buf), question(procCommit, args),
		question(procLock, args), question(procReaders, append(numbers(1).Buf, args...)), question(procPresence, []byte{1, 1}))
	f.Fuzz(func(t *testing.T, question []byte) {
		b := startCluster(t, 1)[0]
		_, err := b.append(b.create("a", nil)[0])
		must(t, err)
		answers := 0
		observer{b.Broker}.Serve(2, question, func([]byte) { answers++ })
		b.until("it answers", func() bool { return answers > 0 })
		if b.pass(shard.TickInterval); answers != 1 {
			t.Fatalf("it answered %d times", answers)
		}
	})
}

func FuzzDecodeFetched(f *testing.F) {
	fuzzseed.Add(f, Fetched{Bounds{1, 3, 5, 9}, []partition.Stored{{BaseOffset: 1, Batch: oneRecord}, {BaseOffset: 2, Epoch: 4, Batch: oneRecord}}}.encode())
	f.Fuzz(func(t *testing.T, answer []byte) {
		fetched, err := decodeFetched(codec.NewReader(answer))
		if err != nil {
			return
		}
		if again, err := decodeFetched(codec.NewReader(fetched.encode())); err != nil || !reflect.DeepEqual(again, fetched) {
			t.Fatalf("%+v became %+v, %v", fetched, again, err)
		}
	})
}
