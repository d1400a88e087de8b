package controller

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"tercet/node/shard"
)

func TestRefusalsChangeNothing(t *testing.T) {
	r := newRig(t, genesisOf(3, 4))
	r.do(create("old", 2, Default))
	sameName, sameID := create("old", 1, 1), create("new", 1, 1)
	sameName.Create.ID, sameID.Create.ID = idOf("new"), idOf("old")
	before := r.state()
	for name, test := range map[string]struct {
		command Command
		want    error
	}{
		"no verb":                    {Command{}, errMalformed},
		"a name in use":              {sameName, ErrTopicExists},
		"an id in use":               {sameID, ErrTopicExists},
		"no name":                    {create("", 1, 1), ErrInvalidName},
		"a dot":                      {create(".", 1, 1), ErrInvalidName},
		"two dots":                   {create("..", 1, 1), ErrInvalidName},
		"a slash":                    {create("a/b", 1, 1), ErrInvalidName},
		"an accent":                  {create("é", 1, 1), ErrInvalidName},
		"a long name":                {create(strings.Repeat("a", 250), 1, 1), ErrInvalidName},
		"no partitions":              {create("new", 0, 1), ErrInvalidPartitions},
		"an unsettled count":         {create("new", Default, 1), ErrInvalidPartitions},
		"too many partitions":        {create("new", MaxPartitionsPerTopic+1, 1), ErrInvalidPartitions},
		"no replicas":                {create("new", 1, 0), ErrInvalidReplication},
		"more replicas than nodes":   {create("new", 1, 4), ErrInvalidReplication},
		"an empty list":              {assign("new", []int32{}), ErrInvalidAssignment},
		"uneven lists":               {assign("new", []int32{1}, []int32{1, 2}), ErrInvalidAssignment},
		"an unknown node":            {assign("new", []int32{1}, []int32{4}), ErrInvalidAssignment},
		"a node twice":               {assign("new", []int32{2, 2}), ErrInvalidAssignment},
		"growing what is absent":     {grow("new", 3), ErrUnknownTopic},
		"growing by nothing":         {grow("old", 2), ErrInvalidPartitions},
		"shrinking":                  {grow("old", 1), ErrInvalidPartitions},
		"growing with too few lists": {grow("old", 4, []int32{1, 2, 3}), ErrInvalidAssignment},
		"growing with a short list":  {grow("old", 3, []int32{1, 2}), ErrInvalidAssignment},
		"deleting what is absent":    {remove("new"), ErrUnknownTopic},
	} {
		_, checked := r.Check(test.command)
		applied := r.submit(test.command.Encode()).Err
		if !errors.Is(checked, test.want) || !errors.Is(applied, test.want) {
			t.Errorf("%s: Check gave %v and Apply %v, want %v", name, checked, applied, test.want)
		}
		wantEqual(t, "the state after "+name, r.state(), before)
	}

	largest := create(strings.Repeat("a", 242)+"zAZ09._", MaxPartitionsPerTopic, 1)
	_, err := r.Check(largest)
	must(t, err)
	wantEqual(t, "the state after a check", r.state(), before)
}

func wantLimit(t *testing.T, m *Machine, last, beyond Command) {
	t.Helper()
	_, err := m.Check(last)
	must(t, err)
	if _, err := m.Check(beyond); !errors.Is(err, ErrLimit) {
		t.Fatalf("got %v, want %v", err, ErrLimit)
	}
}

func TestTheLimitOnPartitions(t *testing.T) {
	m := NewMachine(genesisOf(1, 1))
	filler := &Topic{Name: "filler"}
	for id := range PartitionID(MaxPartitions - 5) {
		filler.Partitions = append(filler.Partitions, Partition{ID: id})
	}
	m.put(filler)
	wantLimit(t, m, create("new", 5, 1), create("new", 6, 1))
}

func TestTheLimitOnTopics(t *testing.T) {
	r := newRig(t, genesisOf(1, 1))
	for i := range MaxTopics - 1 {
		r.put(&Topic{Name: fmt.Sprint(i)})
	}
	r.do(create("last", 1, 1))
	wantLimit(t, r.Machine, grow("last", 2), create("new", 1, 1))
}

func TestTheLimitOnShards(t *testing.T) {
	var pairs [][]int32
	for i := range int32(40 * 40) {
		if i/40 != i%40 {
			pairs = append(pairs, []int32{1 + i/40, 1 + i%40})
		}
	}
	r := newRig(t, genesisOf(40, 4))
	wantLimit(t, r.Machine, assign("a", pairs[:MaxShards-4]...), assign("a", pairs[:MaxShards-3]...))
	r.do(assign("a", pairs[:MaxShards-7]...))
	wantLimit(t, r.Machine, create("b", 1, Default), create("b", 1, 1)) // a new class needs four
}

func wantEven[K comparable](t *testing.T, what string, counts map[K]int, keys, slack int) {
	t.Helper()
	sorted := slices.Sorted(maps.Values(counts))
	if len(sorted) != keys || sorted[keys-1]-sorted[0] > slack {
		t.Errorf("%s: %v, want %d that differ by at most %d", what, counts, keys, slack)
	}
}

func TestPlacementIsEven(t *testing.T) {
	for _, test := range []struct{ nodes, defaultReplicas, voters int }{
		{1, 1, 1}, {2, 2, 2}, {3, 3, 3}, {4, 3, 3}, {5, 3, 5}, {6, 3, 5},
	} {
		genesis := genesisOf(int32(test.nodes), 12)
		voters, learners := Membership(genesis)
		wantEqual(t, "voters", len(voters), test.voters)
		wantEqual(t, "voters and learners", slices.Concat(voters, learners), genesis.Members)

		factors := map[int]int{Default: test.defaultReplicas, 1: 1, test.nodes: test.nodes}
		for asked, replicas := range factors {
			r := newRig(t, genesis)
			r.do(create("a", 1, asked), create("b", 3, asked), create("c", 1, asked), grow("b", 10))
			shards, leaders, copies := map[shard.ID]int{}, map[int32]int{}, map[int32]int{}
			for _, topic := range r.Topics() {
				for _, p := range topic.Partitions {
					nodes := r.Shard(p.Shard).Nodes()
					shards[p.Shard]++
					leaders[nodes[0]]++
					distinct := slices.Compact(slices.Sorted(slices.Values(nodes)))
					wantEqual(t, "distinct replicas", len(distinct), replicas)
					for _, node := range nodes {
						copies[node]++
					}
				}
			}
			where := fmt.Sprintf(" with %d replicas on %d nodes", replicas, test.nodes)
			wantEven(t, "partitions by shard"+where, shards, 12, 0)
			wantEven(t, "leaders by node"+where, leaders, test.nodes, min(12%test.nodes, 1))
			wantEven(t, "replicas by node"+where, copies, test.nodes, 12%test.nodes)
		}
	}
}

func TestExplicitAssignmentsShareAShardForEachList(t *testing.T) {
	r := newRig(t, genesisOf(3, 2))
	r.do(create("a", 9, 9, []int32{3, 1}, []int32{1, 3}, []int32{3, 1}), assign("b", []int32{1, 3}),
		grow("b", 2, []int32{1, 2}), grow("b", 3))
	var got []string
	for _, topic := range r.Topics() {
		wantEqual(t, "the replication factor", topic.ReplicationFactor, 2)
		for _, p := range topic.Partitions {
			got = append(got, fmt.Sprint(topic.Name, " in ", p.Shard, " on ", r.Shard(p.Shard).Nodes()))
		}
	}
	wantEqual(t, "placement", got, []string{
		"a in 3 on [3 1]", "a in 4 on [1 3]", "a in 3 on [3 1]",
		"b in 4 on [1 3]", "b in 5 on [1 2]", "b in 7 on [2 3]",
	})
}

// Stored offsets are found by this hash, so it must never change.
func TestGroupsKeepTheirHomes(t *testing.T) {
	r := newRig(t, genesisOf(3, 12))
	r.do(create("another-class", 1, 1))
	wantEqual(t, "homes", []shard.ID{r.HomeOf(""), r.HomeOf("a"), r.HomeOf("abc")},
		[]shard.ID{1 + 0xef46db3751d8e999%12, 1 + 0xd24ec4f1a98c6e5b%12, 1 + 0x44bc2cf5ad770999%12})
	for id, want := range map[shard.ID]bool{0: false, 1: true, 12: true, 13: false} {
		wantEqual(t, fmt.Sprint("IsHome of ", id), IsHome(id, r.genesis), want)
	}
}
