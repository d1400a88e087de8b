package sim_test

import (
	"slices"
	"testing"

	"tercet/checker"
	"tercet/sim"
	"tercet/sim/scenario"
)

func TestShrinkKeepsOnlyTheFaultThatMatters(t *testing.T) {
	t.Parallel()
	plan := parse(t, `
nodes = 3
duration = "16s"
world.disks_ignore_sync = true
workload.groups = 1
workload.consumers = 1
workload.offset_readers = 1
fault = [
	{kind = "pause", target = "follower", at = "2s", for = "100ms"},
	{kind = "power-loss", target = "all", at = "10s", for = "1s"},
	{kind = "reset", target = "any", at = "3s"},
]`)
	small, err := sim.Shrink(plan, 1)
	if err != nil {
		t.Fatal(err)
	}
	if got := small.Plan; len(got.Faults) != 1 || got.Faults[0].Kind != scenario.PowerLoss ||
		got.Duration.Duration >= plan.Duration.Duration || readers(got) > 1 {
		t.Errorf("it could be smaller:\n%s", small.File)
	}
	saved, err := scenario.Parse("small.toml", small.File)
	if err != nil {
		t.Fatal(err)
	}
	result := sim.Run(planOf(t, saved, small.Seed), small.Seed)
	if !slices.ContainsFunc(result.Violations, func(v checker.Violation) bool { return v.Promise == small.Promise }) {
		t.Errorf("the file does not break %q:\n%s", small.Promise, result.Verdict())
	}
}

// readers counts the kinds of reader, of which one may be needed to see the broken promise.
func readers(plan scenario.Plan) int {
	return min(plan.Workload.Groups, 1) + min(plan.Workload.Consumers, 1) + min(plan.Workload.OffsetReaders, 1)
}

func TestShrinkRefusesAPassingRun(t *testing.T) {
	t.Parallel()
	if _, err := sim.Shrink(parse(t, "nodes = 1"), 1); err == nil {
		t.Error("no error")
	}
}
