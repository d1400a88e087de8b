package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release and commit are set by the Makefile, through the linker.
var release, commit string

// version names this build: by the Makefile's stamp, or else by what Go made of the checkout.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		return cmp.Or(release, info.Main.Version, "dev")
	}
	return cmp.Or(release, "dev")
}

type buildFacts struct {
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func thisBuild() buildFacts {
	return buildFacts{version(), commit, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
}

func (f buildFacts) String() string {
	return fmt.Sprintf("tercet %s (%s, %s)", f.Version, f.Go, f.Platform)
}

func addVersionFlag(root *cobra.Command) {
	root.Version = version()
	root.SetVersionTemplate(fmt.Sprintln(thisBuild()))
}

func newVersionCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:     "version",
		Short:   "Print this binary's version",
		Example: "  tercet version\n  tercet version --json",
		Args:    noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			if asJSON {
				return printJSON(command.OutOrStdout(), thisBuild())
			}
			_, err := fmt.Fprintln(command.OutOrStdout(), thisBuild())
			return err
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print it as JSON")
	return command
}
