// Command tercet-sim runs whole clusters under seeded faults, and checks that they keep their
// promises. docs/simulation.md is its manual.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"tercet/sim"
)

func main() {
	sim.TuneHeap()
	if err := newRootCommand().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "tercet-sim:", err)
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:               "tercet-sim",
		Short:             "Run Tercet clusters in a deterministic simulator",
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(newRunCommand(), newMutantsCommand())
	return root
}
