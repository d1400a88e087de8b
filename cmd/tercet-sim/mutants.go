package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tercet/sim"
	"tercet/sim/scenario"
	"tercet/transport/failpoint"
)

const defaultMutantSeeds = 1000

type mutantOptions struct {
	only     []string
	scenario string
	seeds    uint64
	list     bool
}

func newMutantsCommand() *cobra.Command {
	var options mutantOptions
	command := &cobra.Command{
		Use:   "mutants",
		Short: "Plant bugs in the node, and check that the simulator catches each",
		Long: "Turn on each planted bug in turn, and run seeds from 1 until one fails. The bugs exist only in\n" +
			"a binary that is built with -tags failpoints.",
		Example: "  tercet-sim mutants\n  tercet-sim mutants --only vote-not-synced --scenario leader-crash",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return options.run(command.OutOrStdout()) },
	}
	flags := command.Flags()
	flags.StringSliceVar(&options.only, "only", nil, "plant only the bugs with these `NAMES`")
	flags.StringVar(&options.scenario, "scenario", "", "search `SCENARIO` in place of each bug's own")
	flags.Uint64Var(&options.seeds, "seeds", defaultMutantSeeds, "give up on a bug after `COUNT` seeds")
	flags.BoolVar(&options.list, "list", false, "list the bugs, and run nothing")
	return command
}

func (o mutantOptions) run(out io.Writer) error {
	chosen, err := o.choose()
	switch {
	case err != nil:
		return err
	case o.list:
		var text strings.Builder
		for _, m := range chosen {
			fmt.Fprintf(&text, "%-28s%s (%s)\n", m.name, m.description, m.scenario)
		}
		_, err := io.WriteString(out, text.String())
		return err
	case o.seeds == 0 || o.seeds > maxSeeds:
		return fmt.Errorf("--seeds must be from 1 to %d", uint64(maxSeeds))
	case !failpoint.Enabled:
		return errors.New("this binary has no planted bugs; build one with: " +
			"go build -tags failpoints -o bin/tercet-sim-failpoints ./cmd/tercet-sim")
	}
	var survivors []string
	for _, m := range chosen {
		caught, err := o.hunt(m, out)
		if err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
		if !caught {
			survivors = append(survivors, m.name)
		}
	}
	if len(survivors) > 0 {
		return fmt.Errorf("%d of %d mutants survived: %s", len(survivors), len(chosen), strings.Join(survivors, ", "))
	}
	return nil
}

func (o mutantOptions) choose() ([]mutant, error) {
	for _, name := range o.only {
		if !slices.ContainsFunc(mutants, func(m mutant) bool { return m.name == name }) {
			return nil, fmt.Errorf("no mutant %q: --list names them", name)
		}
	}
	var chosen []mutant
	for _, m := range mutants {
		if o.scenario != "" {
			m.scenario = o.scenario
		}
		if len(o.only) == 0 || slices.Contains(o.only, m.name) {
			chosen = append(chosen, m)
		}
	}
	return chosen, nil
}

// hunt prints how a mutant fared. A seed that fails without the bug proves nothing, so it is an error.
func (o mutantOptions) hunt(m mutant, out io.Writer) (caught bool, err error) {
	s, err := findScenario(m.scenario)
	if err != nil {
		return false, err
	}
	j, err := o.firstFailure(m, s)
	if err != nil {
		return false, err
	}
	if j == nil {
		_, err = fmt.Fprintf(out, "SURVIVED %-27s %4d seeds of %s: %s\n", m.name, o.seeds, s.Name, m.description)
		return false, err
	}
	if sound := sim.Run(j.plan, j.seed); len(sound.Violations) > 0 {
		return false, fmt.Errorf("seed %d of %s fails without the bug too (%s); replay it with: %s",
			j.seed, s.Name, sound.Violations[0].Promise, replayCommand(s.Argument(), j.seed))
	}
	_, err = fmt.Fprintf(out, "caught   %-27s %4d seeds of %s: %s\n", m.name, j.seed, s.Name, j.brokenPromise())
	return true, err
}

func (o mutantOptions) firstFailure(m mutant, s *scenario.Scenario) (*job, error) {
	failpoint.SetBug(m.name, true)
	defer failpoint.SetBug(m.name, false)
	jobs, stop := batch{runOptions{firstSeed: 1, seeds: o.seeds}, []*scenario.Scenario{s}}.start()
	defer stop()
	for j := range jobs {
		if <-j.done; j.err != nil || j.brokenPromise() != "" {
			return j, j.err
		}
	}
	return nil, nil
}

// brokenPromise passes over a fault that never fired, which says nothing about the node.
func (j *job) brokenPromise() string {
	for _, violation := range j.result.Violations {
		if violation.Promise != sim.FaultsFire {
			return violation.Promise
		}
	}
	return ""
}
