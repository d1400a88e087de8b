package main

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime/pprof"
	"strings"

	"github.com/spf13/cobra"

	"tercet/sim/scenario"
)

const (
	scenarioDir  = "scenarios"
	defaultSeeds = 100
	maxSeeds     = 1 << 40
)

type runOptions struct {
	firstSeed, seeds   uint64
	all, trace, shrink bool
	outDir             string
	cpuProfile         string
}

func newRunCommand() *cobra.Command {
	var options runOptions
	var seed uint64
	command := &cobra.Command{
		Use:   "run [SCENARIO...]",
		Short: "Run scenarios, or the mix of everything, on many seeds",
		Long: "Run each scenario on each seed, on all cores. A scenario is the path of a file, or the name\n" +
			"of one under " + scenarioDir + "/. With none, the seed draws everything: that is the scenario \"mix\".\n" +
			"Half of its seeds have RocketMQ clients too, as all of \"rocketmq-mix\" do. A quarter have AMQP\n" +
			"clients, as all of \"amqp-mix\" do, and a quarter transactions and compaction, as all of \"txn-mix\" do.\n" +
			"In \"membership-mix\", nodes also join, leave and move.",
		Example: "  tercet-sim run --seeds 1000\n  tercet-sim run leader-crash --seed 7 --trace",
		RunE: func(command *cobra.Command, names []string) error {
			if command.Flags().Changed("seed") {
				options.firstSeed, options.seeds = seed, 1
			}
			return options.run(command, names)
		},
	}
	flags := command.Flags()
	flags.Uint64Var(&seed, "seed", 0, "run only seed `N`")
	flags.Uint64Var(&options.seeds, "seeds", defaultSeeds, "run `COUNT` seeds of each scenario")
	flags.Uint64Var(&options.firstSeed, "first-seed", 1, "count the seeds from `N`")
	flags.BoolVar(&options.all, "all", false, "run every scenario under "+scenarioDir+"/, and the mix")
	flags.BoolVar(&options.trace, "trace", false, "write the trace and timeline of passing runs too")
	flags.BoolVar(&options.shrink, "shrink", true, "shrink the first failure, and write it as a scenario file")
	flags.StringVar(&options.outDir, "out", "sim-failures", "write traces and timelines under `DIR`")
	flags.StringVar(&options.cpuProfile, "cpuprofile", "", "write a CPU profile to `FILE`")
	command.MarkFlagsMutuallyExclusive("seed", "seeds")
	command.MarkFlagsMutuallyExclusive("seed", "first-seed")
	return command
}

func (o runOptions) run(command *cobra.Command, names []string) error {
	if o.seeds == 0 || o.seeds > maxSeeds {
		return fmt.Errorf("--seeds must be from 1 to %d", uint64(maxSeeds))
	}
	if o.firstSeed > math.MaxUint64-(o.seeds-1) {
		return errors.New("the last seed would not fit in 64 bits: lower --first-seed")
	}
	scenarios, err := o.findScenarios(names)
	if err != nil {
		return err
	}
	if o.cpuProfile != "" {
		profile, err := os.Create(o.cpuProfile)
		if err != nil {
			return err
		}
		defer profile.Close()
		if err := pprof.StartCPUProfile(profile); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	return batch{options: o, scenarios: scenarios}.run(command.OutOrStdout(), command.ErrOrStderr())
}

func (o runOptions) findScenarios(names []string) ([]*scenario.Scenario, error) {
	if o.all {
		if len(names) > 0 {
			return nil, errors.New("give scenarios or --all, not both")
		}
		if names = scenarioNames(); len(names) == 0 {
			return nil, fmt.Errorf("--all found nothing under %s/: run it from the repository's root", scenarioDir)
		}
	}
	if o.all || len(names) == 0 {
		names = append(names, scenario.Mix().Name)
	}
	scenarios := make([]*scenario.Scenario, len(names))
	for i, name := range names {
		var err error
		if scenarios[i], err = findScenario(name); err != nil {
			return nil, err
		}
	}
	return scenarios, nil
}

func findScenario(name string) (*scenario.Scenario, error) {
	known := scenarioNames()
	for _, mix := range scenario.Mixes() {
		if known = append(known, mix.Name); name == mix.Name {
			return mix, nil
		}
	}
	if filepath.Ext(name) != "" || filepath.Base(name) != name {
		return scenario.Load(name)
	}
	found, err := scenario.Load(filepath.Join(scenarioDir, name+".toml"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no scenario %q under %s/: give a file's path, or one of: %s",
			name, scenarioDir, strings.Join(known, ", "))
	}
	return found, err
}

func scenarioNames() []string {
	paths, _ := filepath.Glob(filepath.Join(scenarioDir, "*.toml")) // the pattern is well formed
	for i, path := range paths {
		paths[i] = strings.TrimSuffix(filepath.Base(path), ".toml")
	}
	return paths
}
