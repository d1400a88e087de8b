package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// addConfirmation gives a destructive command --yes. The function asks a question unless that is set.
func addConfirmation(command *cobra.Command) (confirm func(question string) error) {
	yes := command.Flags().BoolP("yes", "y", false, "do not ask first")
	return func(question string) error {
		if *yes {
			return nil
		}
		if _, isFile := command.InOrStdin().(*os.File); isFile && !isTerminal(command.InOrStdin()) {
			return fmt.Errorf("%s There is no terminal to ask on; give --yes", question)
		}
		fmt.Fprint(command.ErrOrStderr(), question, " [y/N] ")
		answer, _ := bufio.NewReader(command.InOrStdin()).ReadString('\n') // no answer is no
		if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
			return errors.New("nothing was changed")
		}
		return nil
	}
}

// addTerminalConfirmation is addConfirmation for a command that scripts run without --yes. It asks only a person: one
// who types the input, and sees the question.
func addTerminalConfirmation(command *cobra.Command) (confirm func(question string) error) {
	ask := addConfirmation(command)
	command.Flags().Lookup("yes").Usage = "do not ask first, even at a terminal"
	return func(question string) error {
		if !isTerminal(command.InOrStdin()) || !isTerminal(command.ErrOrStderr()) {
			return nil
		}
		return ask(question)
	}
}

func isTerminal(stream any) bool {
	file, is := stream.(*os.File)
	return is && term.IsTerminal(int(file.Fd()))
}
