package controller

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"tercet/node/exchange"
	"tercet/node/shard"
	"tercet/storage/index"
)

func drawCommand(t *rapid.T) Command {
	name := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "name")
	count := rapid.Int32Range(0, 5).Draw(t, "partitions")
	nodes := rapid.SliceOfN(rapid.Int32Range(1, 3), 1, 2).Draw(t, "nodes")
	configured := create(name, count, len(nodes))
	configured.Create.Config = TopicConfig{"retention.ms": "5"}
	return rapid.SampledFrom([]Command{
		create(name, count, Default), configured, assign(name, nodes),
		grow(name, count), grow(name, count, nodes), remove(name), {ReserveProducers: true},
	}).Draw(t, "command")
}

// saved lists the controller's own keys and values in the last checkpoint.
func (r *rig) saved() (pairs []string) {
	prefix := []byte{3, 0, 0, 0, 0, byte(shard.KindController)}
	must(r.t, r.index.Scan(prefix, index.PrefixEnd(prefix), func(key, value []byte) bool {
		pairs = append(pairs, fmt.Sprintf("%q=%q", key, value))
		return true
	}))
	return pairs
}

func TestReplicasAgreeWheneverTheyRestart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		steady, restless := newRig(t, genesisOf(3, 2)), newRig(t, genesisOf(3, 2))
		for range rapid.IntRange(1, 25).Draw(t, "steps") {
			command := drawCommand(t).Encode()
			a, b := steady.submit(command), restless.submit(command)
			a.Index, b.Index = 0, 0 // each restart adds an entry
			wantEqual(t, "the result", b, a)
			if rapid.IntRange(0, 3).Draw(t, "restart") == 0 {
				restless.restart()
			}
			wantEqual(t, "the state", restless.state(), steady.state())
		}
		steady.restart()
		restless.restart()
		wantEqual(t, "the saved keys", restless.saved(), steady.saved())
		wantEqual(t, "how many are saved", len(steady.saved()), 1+len(steady.Shards())+len(steady.Topics()))
	})
}

func TestIDsAreNeverGivenOutAgain(t *testing.T) {
	r := newRig(t, genesisOf(1, 1))
	reserve := Command{ReserveProducers: true}
	wantEqual(t, "the first block", r.do(create("a", 2, 1), remove("a"), reserve).FirstProducer, 0)
	r.restart()
	r.do(create("a", 1, 1), grow("a", 2))
	wantEqual(t, "the second block", r.do(reserve).FirstProducer, ProducerBlock)
	wantEqual(t, "partitions", r.Topic("a").Partitions, []Partition{{ID: 3, Shard: 1}, {ID: 4, Shard: 1}})
	for id, want := range map[PartitionID]partitionOwner{2: {}, 3: {r.Topic("a"), 0}, 4: {r.Topic("a"), 1}} {
		topic, position := r.TopicOfPartition(id)
		wantEqual(t, fmt.Sprint("the owner of ", id), partitionOwner{topic, position}, want)
	}
}

func TestOrdersReachTheirShardsOnceAndInOrder(t *testing.T) {
	r := newRig(t, genesisOf(2, 2))
	r.do(create("a", 3, Default), grow("a", 4), assign("b", []int32{2}))
	r.restart()
	r.obey(r.do(remove("a")))
	wantEqual(t, "orders", r.heard, map[string][]string{
		"1/partitions": {"ensure [1 3]", "drop [1 3]"},
		"2/partitions": {"ensure [2]", "ensure [4]", "drop [2 4]"},
		"3/partitions": {"ensure [5]"},
		"1/groups":     {"drop [1 2 3 4]"},
		"2/groups":     {"drop [1 2 3 4]"},
	})
}

func TestAFullOutboxRefusesChangesUntilItDrains(t *testing.T) {
	r := newRig(t, genesisOf(1, 1))
	for i := range shard.MaxUndelivered - 2 {
		r.propose(create(fmt.Sprint(i), 1, 1).Encode(), func([]byte, error) {})
	}
	last := r.do(remove("0")) // two orders, which fill it
	for _, command := range []Command{create("new", 1, 1), grow("1", 2), remove("1")} {
		if err := r.submit(command.Encode()).Err; !errors.Is(err, shard.ErrOverloaded) {
			t.Fatalf("%s: got %v", command.Encode(), err)
		}
	}
	topics, partitions := r.Count()
	wantEqual(t, "topics", topics, shard.MaxUndelivered-3)
	wantEqual(t, "partitions", partitions, topics)
	r.do(assign("elsewhere", []int32{1}), Command{ReserveProducers: true})

	r.obey(last)
	wantEqual(t, "orders", len(r.heard["1/partitions"])+len(r.heard["1/groups"]), shard.MaxUndelivered)
	r.do(remove("1"))
}

func TestApplyTakesAnyBytes(t *testing.T) {
	fragments := bytes.Split([]byte(`|null|-1|0|99999999999|[]|[[]]|{}|"|,`), []byte("|"))
	noise := rapid.OneOf(rapid.SliceOf(rapid.Byte()), rapid.SampledFrom(fragments))
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, genesisOf(3, 2))
		for range 30 {
			command := drawAnyCommand(t).Encode()
			from := rapid.IntRange(0, len(command)).Draw(t, "from")
			to := rapid.IntRange(from, len(command)).Draw(t, "to")
			before := r.state()
			if r.submit(slices.Replace(command, from, to, noise.Draw(t, "noise")...)).Err != nil {
				wantEqual(t, "the state after a refusal", r.state(), before)
			}
		}
		before := r.state()
		r.restart()
		wantEqual(t, "the restored state", r.state(), before)
	})
}

func TestRestoreRefusesWhatItCannotRead(t *testing.T) {
	for name, pair := range map[string][2][]byte{
		"no key":          {nil, encode(counters{})},
		"an unknown key":  {{9}, encode(counters{})},
		"a later version": {{keyCounters}, []byte("\x02{}")},
		"cut JSON":        {{keyTopic, 'a'}, []byte("\x01{")},
		"a missing shard": {{keyShard, 0, 0, 0, 2}, encode(Shard{ID: 2})},

		"a queue with no partition": {{keyQueue}, encode(Queue{ID: 1})},
		"a missing lane":            {{keyQueue}, encode(Queue{QueueSpec: QueueSpec{Lanes: 2}, Partitions: make([]Partition, 1)})},
		"a built-in exchange":       {{keyExchange}, encode(declare("amq.direct", exchange.Exchange{}).Topology.CreateExchange)},
		"a missing exchange":        {{keyBinding}, encode(bind("x", "q").Topology.Bind)},
	} {
		if NewMachine(genesisOf(1, 2)).Restore(pair[0], pair[1]) == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}
