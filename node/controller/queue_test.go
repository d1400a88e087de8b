package controller

import (
	"errors"
	"fmt"
	"testing"

	"tercet/node/exchange"
	"tercet/node/shard"
)

func (r *rig) wantRefusal(command Command, want error) {
	r.t.Helper()
	before := r.state()
	if err := r.submit(command.Encode()).Err; !errors.Is(err, want) {
		r.t.Fatalf("%s: got %v, want %v", command.Encode(), err, want)
	}
	wantEqual(r.t, "the state after a refusal", r.state(), before)
}

func TestAQueueIsFoundUntilItIsDeletedAndItsIDsAreNotReused(t *testing.T) {
	r := newRig(t, genesisOf(1, 1))
	made := r.do(create("a", 1, 1), queue("q", lanes(2)))
	r.do(queue("reader", reading("a")), queue("q", func(s *QueueSpec) { s.Vhost = "other" }))
	r.restart()
	want := &Queue{QueueSpec: *queue("q", lanes(2)).Topology.CreateQueue, ID: 2, Index: made.Index,
		Partitions: []Partition{{ID: 2, Shard: 1}, {ID: 3, Shard: 1}}}
	lookUp := func() []*Queue { return []*Queue{r.Queue(named("q")), r.QueueByID(2), r.QueueOfPartition(3)} }
	wantEqual(t, "the queue", lookUp(), []*Queue{want, want, want})
	wantEqual(t, "the queue of a topic's partition", r.QueueOfPartition(1), nil)
	wantEqual(t, "a lane in use was dropped", r.WasDropped(3), false)

	r.do(deleteQueue(2))
	wantEqual(t, "the deleted queue", lookUp(), make([]*Queue, 3))
	wantEqual(t, "its lane was dropped", r.WasDropped(3), true)
	r.restart()
	r.do(queue("q"), deleteQueue(2), grow("a", 2)) // a late deletion spares the namesake
	wantEqual(t, "the namesake's id", r.Queue(named("q")).ID, 6)
	wantEqual(t, "the next partition", r.Topic("a").Partitions[1].ID, 7)
	wantEqual(t, "queues", r.QueueCount(), 3)
}

func TestQueuesAreDealtToTheShardsOfTheirClass(t *testing.T) {
	for asked, want := range map[int]int{0: 3, 1: 1, 2: 2, 5: 5, 9: 5} {
		r, homes := newRig(t, genesisOf(5, 4)), map[shard.ID]int{}
		for i := range 12 {
			name := fmt.Sprint(i)
			r.do(queue(name, replicas(asked), lanes(4))) // as many as shards, so ids alone would choose one shard
			q := r.Queue(named(name))
			wantEqual(t, "its shards", q.Shards(), []shard.ID{q.Home()})
			wantEqual(t, fmt.Sprint("replicas for ", asked), len(r.Shard(q.Home()).Replicas), want)
			homes[q.Home()]++
		}
		wantEven(t, "queues", homes, 4, 0)
	}
}

func TestAQueuesOrdersReachItsShardInOrder(t *testing.T) {
	r := newRig(t, genesisOf(2, 2))
	r.do(
		queue("q", lanes(2), func(s *QueueSpec) { s.Policy.MaxLength, s.DeadLetter = new(int64), &DeadLetter{} }),
		queue("stream", func(s *QueueSpec) { s.Stream = &Retention{Millis: -1, Bytes: -1} }),
	)
	r.restart()
	r.obey(r.do(deleteQueue(1), deleteQueue(1)))
	wantEqual(t, "orders", r.heard, map[string][]string{
		"1/partitions": {"ensure [1 2]", "drop [1 2]"},
		"1/queues": {
			`subscribe [{"queue":1,"max_length":0,"home":true,"trims":true,"dead_letters":true,"partitions":[1,2]}]`,
			"unsubscribe [1]",
		},
		"2/partitions": {"ensure [3]"},
		"2/queues":     {`subscribe [{"queue":3,"home":true,"passive":true,"partitions":[3]}]`},
	})
}

func TestQueuesFollowTheirTopic(t *testing.T) {
	r := newRig(t, genesisOf(2, 2))
	r.do(create("a", 1, Default), queue("next", reading("a")), bind("amq.direct", "next"),
		queue("first", reading("a"), func(s *QueueSpec) { s.FromStart = true }))
	grown := r.do(grow("a", 3))
	r.do(note("a", "key", "text"))
	r.restart()
	q := r.Queue(named("next"))
	wantEqual(t, "partitions", q.Partitions, r.Topic("a").Partitions)
	wantEqual(t, "shards", q.Shards(), []shard.ID{1, 2})
	wantEqual(t, "the entry that last sent orders", q.Index, grown.Index)

	r.obey(r.do(deleteQueue(3), remove("a")))
	wantEqual(t, "what is left", r.names(), nil)
	wantEqual(t, "orders", r.heard, map[string][]string{
		"1/partitions": {"ensure [1]", "ensure [5]", "drop [1 5]"},
		"2/partitions": {"ensure [4]", "drop [4]"},
		"1/groups":     {"drop [1 4 5]"},
		"2/groups":     {"drop [1 4 5]"},
		"1/queues": {
			`subscribe [{"queue":2,"home":true,"partitions":[1],"from_end":true}]`,
			`subscribe [{"queue":3,"home":true,"partitions":[1]}]`,
			`subscribe [{"queue":2,"home":true,"partitions":[5]},{"queue":3,"home":true,"partitions":[5]}]`,
			"unsubscribe [3]", "unsubscribe [2]",
		},
		"2/queues": {`subscribe [{"queue":2,"partitions":[4]},{"queue":3,"partitions":[4]}]`, "unsubscribe [3]", "unsubscribe [2]"},
	})
}

func TestTheLimitOnQueues(t *testing.T) {
	r := newRig(t, genesisOf(1, 1))
	filler := &Queue{}
	for id := range QueueID(MaxQueues - 1) {
		r.queues.byID[1000+id] = filler
	}
	r.do(queue("last"))
	for _, command := range []Command{queue("new"), declare("x", exchange.Exchange{Delays: true})} {
		wantEqual(t, "the refusal", r.submit(command.Encode()).Err, ErrLimit)
	}
	wantEqual(t, "an exchange whose queue was refused", r.Exchanges().Exchange(named("x")), nil)
	r.do(deleteQueue(1), queue("new"))
}

func TestTheLimitOnThePartitionsThatQueuesRead(t *testing.T) {
	r := newRig(t, genesisOf(1, 1))
	r.do(create("a", 3, 1), queue("one", reading("a")), queue("two", reading("a")))
	r.queues.lanes = MaxQueuePartitions - 2
	for _, command := range []Command{queue("q", lanes(3)), queue("q", reading("a")), grow("a", 5)} {
		r.wantRefusal(command, ErrLimit)
	}
	r.do(grow("a", 4))
	r.wantRefusal(queue("q"), ErrLimit)
	r.do(deleteQueue(r.Queue(named("one")).ID), queue("q", lanes(4)))
}

func TestAQueueCannotExceedTheLimitOnShards(t *testing.T) {
	r := newRig(t, genesisOf(3, MaxShards/2+1))
	r.wantRefusal(queue("q", replicas(1)), ErrLimit)
	r.do(queue("q"))
}

func TestTheLargestChangeFitsTheOutboxThatAdmitsIt(t *testing.T) {
	r := newRig(t, genesisOf(1, 1))
	// Deleting the topic drops partitions and offsets, ends both queues, and drops the lane of the exchange's.
	r.do(create("a", 1, 1), queue("q", reading("a")), declare("x", exchange.Exchange{Delays: true, AutoDelete: true}), bind("x", "q"),
		create("b", 1, 1), queue("r", reading("b")))
	undelivered := func() int {
		count, _ := r.host.Replica(shard.ControllerID).Undelivered(1)
		return count
	}
	for i := range shard.MaxUndelivered - ordersPerChange - undelivered() {
		r.propose(create(fmt.Sprint(i), 1, 1).Encode(), func([]byte, error) {})
	}
	last := r.do(remove("a"))
	wantEqual(t, "orders waiting", undelivered(), shard.MaxUndelivered)
	for _, command := range []Command{queue("new"), deleteQueue(r.Queue(named("r")).ID), grow("b", 2), remove("b")} {
		wantEqual(t, string(command.Encode()), r.submit(command.Encode()).Err, shard.ErrOverloaded)
	}
	wantEqual(t, "what is left", r.names(), []string{"r"})
	r.obey(last)
	r.do(queue("new"))
}

func TestAnOrderThatIsNoListIsRefused(t *testing.T) {
	for _, order := range []string{"", "\x04", "\x04\x02[]", "\x04\x01[", "\x04\x01[-1]"} {
		if list, err := DecodeList[QueueID]([]byte(order)); err == nil {
			t.Errorf("%q gave %v", order, list)
		}
	}
}
