// Command tercet-sim runs whole clusters under seeded faults, and checks that they keep their
// promises. docs/simulation.md is its manual.
package main

import (
	"fmt"
	"os"
	"runtime"

	"github.com/spf13/cobra"
)

// heapPerWorker is how far the heap may grow between collections. A run keeps little and allocates
// much, so at the default pace the collector would take a large share of the time.
const heapPerWorker = 96 << 20

func main() {
	// The ballast paces the collector and, untouched, takes no memory. Unlike a memory limit, it
	// cannot make a run that needs a large heap thrash.
	ballast := make([]byte, heapPerWorker*runtime.GOMAXPROCS(0))
	err := newRootCommand().Execute()
	runtime.KeepAlive(ballast)
	if err != nil {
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
