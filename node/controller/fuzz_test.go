package controller

import (
	"testing"

	"tercet/node/exchange"
	"tercet/node/shard"
	"tercet/storage/index"
	"tercet/transport/fuzzseed"
)

func FuzzApply(f *testing.F) {
	configured := create("b", 2, 1)
	configured.Create.Config = TopicConfig{"retention.ms": "5", "unclean.leader.election.enable": "true"}
	var seeds [][]byte
	for _, command := range []Command{
		configured, assign("c", []int32{1, 2}), grow("a", 3), grow("a", 3, []int32{3, 1, 2}), remove("a"), {ReserveProducers: true},
		note("", "key", "text"), note("a", "key", "text"), reconfigure("a", nil, configured.Create.Config),
	} {
		seeds = append(seeds, command.Encode())
	}
	fuzzApply(f, seeds, create("a", 2, Default))
}

func FuzzApplyTopology(f *testing.F) {
	owner := Owner{Life{1, 5}, 9}
	var seeds [][]byte
	for _, command := range []Command{
		queue("n", lanes(3), replicas(2)), queue("n", reading("a"), ownedBy(owner)), deleteQueue(3), grow("a", 3), remove("a"),
		declare("y", exchange.Exchange{Delays: true}), deleteExchange("x", false), bind("x", "r"), link("x", "x"),
		unbind(bind("x", "q")), release(owner), depart(owner.Life), arrive(Life{1, 6}, Life{2, 1}),
	} {
		seeds = append(seeds, command.Encode())
	}
	fuzzApply(f, seeds, create("a", 2, Default), queue("q", ownedBy(owner)), queue("r", reading("a"), transient),
		declare("x", exchange.Exchange{Delays: true, AutoDelete: true}), bind("x", "q"))
}

func fuzzApply(f *testing.F, seeds [][]byte, first ...Command) {
	fuzzseed.Add(f, seeds...)
	f.Fuzz(func(t *testing.T, command []byte) {
		r := newRig(t, genesisOf(3, 2))
		r.do(first...)
		before := r.state()
		if r.submit(command).Err != nil {
			wantEqual(t, "the state after a refusal", r.state(), before)
		}
		before = r.state()
		r.restart()
		wantEqual(t, "the state after a restart", r.state(), before)
	})
}

// The first byte of an input is the key.
func FuzzRestore(f *testing.F) {
	topic := Topic{Name: "a", ID: idOf("a"), ReplicationFactor: 3, Partitions: []Partition{{ID: 1, Shard: 1}}}
	fuzzseed.Add(f,
		append([]byte{keyCounters}, encode(counters{Partition: 5, Producer: 1000})...),
		append([]byte{keyShard}, encode(NewMachine(genesisOf(3, 2)).shards[0])...),
		append([]byte{keyNote}, encode("text")...),
		append([]byte{keyTopic}, encode(topic)...),
		append([]byte{keyQueue}, encode(Queue{QueueSpec: *queue("q").Topology.CreateQueue, ID: 1, Partitions: topic.Partitions})...),
		append([]byte{keyExchange}, encode(declare("x", exchange.Exchange{Alternate: new("y")}).Topology.CreateExchange)...),
		append([]byte{keyBinding}, encode(bind("amq.topic", "q").Topology.Bind)...))
	f.Fuzz(func(t *testing.T, input []byte) {
		m, again := NewMachine(genesisOf(3, 2)), NewMachine(genesisOf(3, 2))
		if len(input) == 0 || m.Restore(input[:1], input[1:]) != nil {
			return
		}
		m.savedShards = 0
		for name := range m.topics {
			m.unsavedTopics[name] = struct{}{}
		}
		for key := range m.notes {
			m.unsavedNotes[key] = struct{}{}
		}
		for id := range m.queues.byID {
			m.queues.unsaved[id] = struct{}{}
		}
		restored := m.exchanges
		m.exchanges = exchange.NewTable() // which has all that it is given unsaved
		for _, x := range restored.Exchanges() {
			must(t, m.exchanges.Declare(x))
		}
		for _, b := range restored.Bindings() {
			must(t, m.exchanges.Bind(b))
		}
		store, changes := index.NewMemory(), new(index.Batch)
		m.Save(shard.StateWriter{Batch: changes})
		must(t, store.Commit(changes))
		must(t, store.Scan(nil, nil, func(key, value []byte) bool {
			must(t, again.Restore(key, value))
			return true
		}))
		wantEqual(t, "the state, saved and restored", again.state(), m.state())
	})
}
