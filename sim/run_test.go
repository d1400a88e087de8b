package sim_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tercet/checker"
	"tercet/sim"
	"tercet/sim/scenario"
)

func TestMain(m *testing.M) {
	sim.TuneHeap()
	m.Run()
}

func planOf(t *testing.T, s *scenario.Scenario, seed uint64) scenario.Plan {
	t.Helper()
	plan, err := s.Plan(seed)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func parse(t *testing.T, keys string) scenario.Plan {
	t.Helper()
	s, err := scenario.Parse("test.toml", []byte("description = 'A test.'\n"+keys))
	if err != nil {
		t.Fatal(err)
	}
	return planOf(t, s, 1)
}

func mustPass(t *testing.T, s *scenario.Scenario, seeds uint64) {
	for seed := uint64(1); seed <= seeds; seed++ {
		t.Run(fmt.Sprintf("%s/%d", s.Name, seed), func(t *testing.T) {
			t.Parallel()
			if result := sim.Run(planOf(t, s, seed), seed); len(result.Violations) > 0 {
				t.Fatalf("%sReplay: bin/tercet-sim run %s --seed %d", result.Verdict(), s.Name, seed)
			}
		})
	}
}

func TestScenarios(t *testing.T) {
	paths, _ := filepath.Glob("../scenarios/*.toml")
	if len(paths) == 0 {
		t.Fatal("no scenarios")
	}
	for _, path := range paths {
		s, err := scenario.Load(path)
		if err != nil {
			t.Fatal(err)
		}
		mustPass(t, s, 2)
	}
}

// In these runs, writes and a census are under way while two histories of a shard meet.
func TestRivalHistoriesMeet(t *testing.T) {
	t.Parallel()
	s, err := scenario.Load("../scenarios/unclean-election.toml")
	if err != nil {
		t.Fatal(err)
	}
	for _, seed := range []uint64{40, 62, 91} {
		if result := sim.Run(planOf(t, s, seed), seed); len(result.Violations) > 0 {
			t.Errorf("seed %d: %s", seed, result.Verdict())
		}
	}
}

func TestMix(t *testing.T) { mustPass(t, scenario.Mix(), 12) }

func TestRocketMix(t *testing.T) { mustPass(t, scenario.RocketMix(), 6) }

func TestAMQPMix(t *testing.T) { mustPass(t, scenario.AMQPMix(), 12) }

func TestTxnMix(t *testing.T) { mustPass(t, scenario.TxnMix(), 8) }

func TestMembershipMix(t *testing.T) { mustPass(t, scenario.MembershipMix(), 10) }

func TestASeedNamesOneRun(t *testing.T) {
	t.Parallel()
	kafka := planOf(t, scenario.Mix(), 1)
	rocket := parse(t, everyFeature+"fault = [{kind = 'crash', target = 'next', at = '5s', every = '9s', for = '3s'},\n"+
		"{kind = 'pause', target = 'name-server', at = '8s', for = '4s'}]")
	amqp := parse(t, everyQueue+"fault = [{kind = 'crash', target = 'queue-leader', at = '5s', every = '9s', for = '3s'},\n"+
		"{kind = 'partition', target = 'next', at = '9s', every = '15s', for = '5s'}]")
	for _, plan := range []scenario.Plan{kafka, rocket, amqp, planOf(t, scenario.TxnMix(), 2)} {
		first := sim.Run(plan, 1).Hash
		if recorded := sim.Record(plan, 1).Hash; recorded != first {
			t.Errorf("hash %x, but %x with recording on", first, recorded)
		}
		if sim.Run(plan, 2).Hash == first {
			t.Error("another seed gave the same hash")
		}
	}
}

const everyFeature = "nodes = 3\nworkload.rocketmq = {enabled = true, name_servers = 2, batch_percent = 10, timer_percent = 20, " +
	"transaction_percent = 20, request_percent = 20, late_percent = 30, groups = 1, orderly_groups = 1, group_members = 2, " +
	"fail_percent = 15, moving_group = true, client_lifetime_ms = 10000}\n"

const everyQueue = "nodes = 3\nworkload.amqp = {enabled = true, tx_publishers = 1, workers = 3, lone = true, priorities = true, " +
	"single_active = true, no_ack = true, late_binding = true, ttl_ms = 300, overflow = 'reject-publish-dlx', delivery_limit = 1, " +
	"max_delay_ms = 1000, requests = true, stream = true, topic = true, client_lifetime_ms = 6000}\n"

func TestNameServersSufferEveryKindOfFaultThatFitsThem(t *testing.T) {
	t.Parallel()
	keys := everyFeature
	kinds := []scenario.Kind{
		scenario.Crash, scenario.PowerLoss, scenario.Pause, scenario.Partition, scenario.PartialPartition,
		scenario.CutOutbound, scenario.CutInbound,
	}
	for i, kind := range kinds {
		keys += fmt.Sprintf("[[fault]]\nkind = '%s'\ntarget = 'name-servers'\nat = '%ds'\nfor = '4s'\n", kind, 3+6*i)
	}
	result := sim.Run(parse(t, keys), 1)
	if len(result.Violations) > 0 {
		t.Fatal(result.Verdict())
	}
	for _, kind := range kinds {
		if result.Faults[kind] != 1 {
			t.Errorf("%s fired %d times", kind, result.Faults[kind])
		}
	}
}

func TestUnmetExpectationsFail(t *testing.T) {
	t.Parallel()
	result := sim.Run(parse(t, "nodes = 1\nduration = '15s'\nmin_duration = '0s'\nmin_acked = 1\n"+
		"workload.rocketmq = {enabled = true, timer_percent = 40, max_delay_ms = 3000, client_lifetime_ms = 0}\n"+
		"expect = {sends_resume = '1s', timers_within = '1s', at_least = {sends-saved-by-another-broker = 1}}\n"+
		"fault = [{kind = 'crash', target = 'all', at = '5s', for = '9s'}]"), 1)
	for _, want := range []string{"0 of 1 sends-saved-by-another-broker", "with no broker's fault in the 1s before", "late, and the limit is 1s"} {
		if !strings.Contains(result.Verdict(), want) {
			t.Errorf("want %q in: %s", want, result.Verdict())
		}
	}
}

func TestPebbleGivesTheSameRunAsMemory(t *testing.T) {
	t.Parallel()
	plan := parse(t, "nodes = 3\nsettings.checkpoint_interval = '500ms'\n"+
		"fault = [{kind = 'power-loss', target = 'next', at = '5s', every = '5s', for = '1s'}]")
	plan.Index = scenario.MemoryIndex
	memory := sim.Run(plan, 1)
	plan.Index = scenario.PebbleIndex
	if pebble := sim.Run(plan, 1); len(pebble.Violations) > 0 || pebble.Hash != memory.Hash {
		t.Fatalf("hash %x, and %x in memory\n%s", pebble.Hash, memory.Hash, pebble.Verdict())
	}
}

func TestEveryKindOfFaultFiresAndHeals(t *testing.T) {
	t.Parallel()
	keys := "nodes = 3\nspare_nodes = 1\nold_release = true\nduration = '100s'\nmin_duration = '0s'\nmin_acked = 100\n"
	// An unclean recovery would excuse losses.
	kinds := slices.DeleteFunc(slices.Clone(scenario.Kinds), func(k scenario.Kind) bool { return k == scenario.Recover })
	for i, kind := range kinds {
		keys += fmt.Sprintf("[[fault]]\nkind = '%s'\ntarget = 'any'\nat = '%ds'\n", kind, 3+3*i)
		if kind != scenario.Reset && kind != scenario.Join && kind != scenario.Remove {
			keys += "for = '1500ms'\n"
		}
		if kind == scenario.SlowDisk {
			keys += "latency = '1s'\n"
		}
	}
	result := sim.Run(parse(t, keys), 1)
	if len(result.Violations) > 0 {
		t.Fatal(result.Verdict())
	}
	for _, kind := range kinds {
		if result.Faults[kind] != 1 {
			t.Errorf("%s fired %d times", kind, result.Faults[kind])
		}
	}
}

func TestEmptyRunsFail(t *testing.T) {
	const short = "nodes = 1\nduration = '5s'\nmin_duration = '0s'\n"
	for keys, promise := range map[string]string{
		short + "workload.messages_per_second = 1": sim.EnoughWork,
		short + "min_acked = 1\nworkload.rocketmq = {enabled = true, producers = 1, messages_per_second = 1, " +
			"batch_percent = 100, timer_percent = 1}": sim.EnoughWork,
		short + "min_acked = 1\nfault = [{kind = 'crash', target = 'all', at = '500ms', for = '1m'},\n" +
			"{kind = 'pause', target = 'leader', at = '1s', for = '1s'}]\n": sim.FaultsFire,
	} {
		result := sim.Run(parse(t, keys), 1)
		broken := func(v checker.Violation) bool { return v.Promise == promise }
		if !slices.ContainsFunc(result.Violations, broken) {
			t.Errorf("want %q broken, got: %s", promise, result.Verdict())
		}
	}
}
