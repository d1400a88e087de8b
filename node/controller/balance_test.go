package controller

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"tercet/node/peer"
	"tercet/node/shard"
)

func staffing(s Staffing) Command { return Command{Staffing: &s} }

func enlist(node int32, rack string) Command {
	return staffing(Staffing{Enlist: &Enlistment{ID: peer.NewID(node, 7), Address: fmt.Sprint("node", node), Rack: rack}})
}

func duty(node int32, duty Duty, shrink bool) Command {
	return staffing(Staffing{Assign: &Assignment{Node: node, Duty: duty, Shrink: shrink}})
}

func (m *Machine) run(command Command) error {
	return DecodeResult(m.Apply(&shard.Applying{Index: 1}, command.Encode())).Err
}

// balance has every move finish at once, and returns how many replicas were copied.
func balance(t tester, m *Machine, do func(Command) error) (copied int) {
	weather := Weather{
		Alive: func(node int32) bool { n, _ := m.Node(node); return !n.Lost },
		Full:  func(int32) bool { return false }, Led: func(shard.ID) bool { return true },
	}
	for round := 0; ; round++ {
		for _, s := range append([]Shard{m.Council()}, m.Shards()...) {
			if s.Moving() {
				must(t, do(staffing(Staffing{Settle: &Settle{Shard: s.ID, Move: s.Move, Seats: s.Nodes()}})))
			}
		}
		moves := m.PlanMoves(weather)
		if len(moves) == 0 {
			return copied
		}
		if round == 200 {
			t.Fatalf("the balancer never rests: %v", moves)
		}
		arrivals := map[int32]int{}
		for _, move := range moves {
			s, _ := m.AnyShard(move.Shard)
			for _, node := range slices.DeleteFunc(slices.Clone(move.To), s.Involves) {
				if s.ID != shard.ControllerID {
					copied++
					arrivals[node]++
				}
				if arrivals[node] > maxArrivals {
					t.Fatalf("node %d is given too much at once: %v", node, moves)
				}
			}
		}
		must(t, do(staffing(Staffing{Moves: moves})))
	}
}

func spread(counts map[int32]int, nodes []Node) int {
	for _, n := range nodes {
		counts[n.ID.Node()] += 0
	}
	values := slices.Collect(maps.Values(counts))
	return slices.Max(values) - slices.Min(values)
}

func TestTheBalancerRestsOnlyWhenShardsAreSafeAndEven(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		founders := rapid.Int32Range(1, 6).Draw(t, "founders")
		m, next := NewMachine(genesisOf(founders, rapid.IntRange(1, 16).Draw(t, "shards"))), founders+1
		racks := rapid.SampledFrom([][]string{{""}, {"a", "b"}, {"a", "b", "c"}, {"a", "b", "c", "d"}}).Draw(t, "racks")
		for node := range founders {
			must(t, m.run(enlist(node+1, rapid.SampledFrom(racks).Draw(t, "rack"))))
		}
		for range rapid.IntRange(0, 12).Draw(t, "changes") {
			usable := m.nodesThat(Node.usable)
			switch victim := rapid.SampledFrom(usable).Draw(t, "victim").ID.Node(); rapid.IntRange(0, 3).Draw(t, "change") {
			case 0:
				if len(usable) > 3 || len(usable) > 1 && len(usable) == len(m.serving()) {
					must(t, m.run(duty(victim, Draining, true)))
				}
			case 1:
				if len(usable) > maxControllerVoters {
					must(t, m.run(staffing(Staffing{Lose: victim})))
				}
			default:
				must(t, m.run(enlist(next, rapid.SampledFrom(racks).Draw(t, "rack"))))
				next++
			}
			if rapid.Bool().Draw(t, "pause") {
				balance(t, m, m.run)
			}
		}
		balance(t, m, m.run)

		usable, sizes := m.nodesThat(Node.usable), map[string]int{}
		for _, n := range usable {
			sizes[n.rackOrOwn()]++
		}
		leaders := map[int32]int{}
		for _, s := range append([]Shard{m.Council()}, m.Shards()...) {
			perRack := map[string]int{}
			for _, node := range s.Nodes() {
				n, _ := m.Node(node)
				if perRack[n.rackOrOwn()]++; !n.usable() && len(usable) >= len(s.Nodes()) {
					t.Fatalf("shard %d is still on %+v", s.ID, n)
				}
			}
			if most := slices.Max(slices.Collect(maps.Values(perRack))); len(sizes) >= 3 && len(usable) == len(m.serving()) && 2*most >= len(s.Nodes()) {
				t.Fatalf("shard %d, on %v, depends on one rack of %+v", s.ID, s.Nodes(), usable)
			}
			if s.ID != shard.ControllerID {
				wantEqual(t, "the replicas", len(s.Nodes()), min(3, len(m.serving())))
				leaders[s.Nodes()[0]]++
			}
		}
		wantEqual(t, "the default", m.DefaultReplication(), min(3, len(m.serving())))
		if replicas := replicasIn(m.Shards()); len(racks) == 1 && (spread(replicas, usable) > 1 || spread(leaders, usable) > 1) {
			t.Fatalf("the replicas are %v and the leaders %v", replicas, leaders)
		}
	})
}

func TestGrowingCopiesNoMoreThanItMust(t *testing.T) {
	r := newRig(t, genesisOf(1, 15))
	do := func(c Command) error { return r.submit(c.Encode()).Err }
	r.do(create("default", 30, Default), assign("pinned", []int32{1}), enlist(1, ""), enlist(2, ""), enlist(3, ""))
	wantEqual(t, "a topic's factor before its replicas exist", r.Topic("default").ReplicationFactor, 1)
	wantEqual(t, "copies for three nodes", balance(t, r.Machine, do), 30)
	wantEqual(t, "the factor afterwards", r.Topic("default").ReplicationFactor, 3)
	wantEqual(t, "an assigned topic's nodes", r.Shard(r.Topic("pinned").Partitions[0].Shard).Nodes(), []int32{1})
	r.do(enlist(4, ""), enlist(5, ""), grow("default", 31))
	wantEqual(t, "copies for five nodes", balance(t, r.Machine, do), 18)
	wantEqual(t, "the shards", len(r.Shards()), 16)
	wantEqual(t, "the controller's voters", len(r.Council().Nodes()), 5)

	r.do(enlist(6, ""), enlist(7, ""), enlist(8, ""), enlist(9, ""), create("later", 30, Default))
	wantEqual(t, "the shards of nine nodes", len(r.Shards()), 31)
	before := r.state()
	r.restart()
	wantEqual(t, "the state after a restart", r.state(), before)
	wantEqual(t, "the factor of the groups' topic", r.OffsetsTopic().ReplicationFactor, 3)
}

func TestRefusedChangesOfNodesChangeNothing(t *testing.T) {
	r := newRig(t, genesisOf(5, 3))
	do := func(c Command) error { return r.submit(c.Encode()).Err }
	r.do(create("wide", 1, 4), enlist(1, ""), enlist(2, ""), enlist(3, ""), enlist(4, ""), enlist(5, ""), duty(5, Leaving, false))
	refused := func(command Command, want error) {
		t.Helper()
		before := r.state()
		if err := do(command); !errors.Is(err, want) || r.state() != before {
			t.Errorf("%s gave %v, want %v and no change", command.Encode()[1:], err, want)
		}
	}
	refused(duty(5, Removed, false), ErrOvertaken)
	refused(duty(4, Draining, true), ErrTooFewNodes)
	refused(duty(9, Draining, false), ErrUnknownNode)
	refused(duty(1, "resting", false), errMalformed)
	refused(assign("pinned", []int32{5}), ErrInvalidAssignment)
	refused(staffing(Staffing{Moves: []Move{{Shard: 1, To: []int32{1, 2, 4}}, {Shard: 2, After: 7, To: []int32{1}}}}), ErrOvertaken)
	refused(staffing(Staffing{Moves: []Move{{Shard: 1, To: []int32{1, 2, 5}}}}), ErrOvertaken)
	refused(staffing(Staffing{Moves: []Move{{Shard: 1, To: []int32{1, 1}}}}), errMalformed)
	refused(staffing(Staffing{Settle: &Settle{Shard: 1, Seats: []int32{4}}}), ErrOvertaken)

	balance(t, r.Machine, do)
	r.do(duty(5, Removed, false), remove("wide"), duty(4, Leaving, false))
	refused(enlist(5, ""), ErrRemoved)
	refused(duty(3, Leaving, false), ErrTooFewNodes)
	r.do(staffing(Staffing{Enlist: &Enlistment{ID: peer.NewID(5, 8), Address: "again", Empty: true}}))
	wantEqual(t, "the nodes", NodeIDs(r.serving()), []int32{1, 2, 3, 5})
}
