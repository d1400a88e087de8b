package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func commandPaths(command *cobra.Command) (paths [][]string) {
	for _, below := range command.Commands() {
		paths = append(paths, commandPaths(below)...)
	}
	return append(paths, strings.Fields(command.CommandPath())[1:])
}

var shellWords = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|[^\s'"])+`)

// callsIn returns the arguments of each run of tercet in a line of shell.
func callsIn(line string) (calls [][]string) {
	inCall := false
	for _, word := range shellWords.FindAllString(line, -1) {
		switch {
		case word == "#":
			return calls
		case slices.Contains([]string{"|", "<", ">", "&&", "&"}, word):
			inCall = false
		case inCall:
			calls[len(calls)-1] = append(calls[len(calls)-1], strings.NewReplacer(`'`, "", `"`, "").Replace(word))
		case word == "tercet":
			calls, inCall = append(calls, []string{}), true
		}
	}
	return calls
}

func TestEveryHelpTextHasExamplesThatParse(t *testing.T) {
	for _, path := range commandPaths(newRootCommand()) {
		command, _, err := newRootCommand().Find(path)
		must(t, err)
		showsItself := false
		for line := range strings.Lines(command.Example) {
			for _, call := range callsIn(line) {
				called, rest, err := newRootCommand().Find(call)
				if err == nil {
					err = called.ParseFlags(rest)
				}
				if err == nil {
					err = called.ValidateArgs(called.Flags().Args())
				}
				if err != nil || !strings.HasPrefix(line, "  ") {
					t.Errorf("the example %q must be indented, and parse: %v", line, err)
				}
				showsItself = showsItself || strings.HasPrefix(called.CommandPath(), command.CommandPath())
			}
		}
		if !showsItself {
			t.Errorf("give '%s' an Example of itself", command.CommandPath())
		}
	}
}

func TestTheRootHelpSortsEveryCommand(t *testing.T) {
	for _, command := range newRootCommand().Commands() {
		if command.GroupID == "Other" && !slices.Contains([]string{"help", "completion", "version"}, command.Name()) {
			t.Errorf("give %q one of the sections", command.Name())
		}
	}
}

func TestAMistypedCommandGetsASuggestion(t *testing.T) {
	for line, want := range map[string]string{
		"topics list":    `unknown command "topics"; did you mean 'tercet topic'?`,
		"topic lsit":     `did you mean 'tercet topic list'?`,
		"topic rm a":     `did you mean 'tercet topic delete'?`,
		"status":         `did you mean 'tercet cluster status'?`,
		"completion bsh": `'tercet completion bash'`,
		"frobnicate":     `unknown command "frobnicate"; see 'tercet --help'`,
	} {
		shell{t, "--json"}.fails(line, want)
		shell{t, "--"}.fails(line, want)
	}
	shell{t, "--"}.fails("help topic lsit", `did you mean 'tercet topic list'?`)
}
