// Command tercet runs a node of the broker, or a local cluster of them, and operates and repairs either.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

func main() {
	warnOfUnknownVariables(os.Stderr, os.Environ())
	if err := newRootCommand().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "tercet:", strings.ReplaceAll(err.Error(), "\n", " "))
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "tercet",
		Short:         "A replicated message broker for Kafka, RabbitMQ and RocketMQ clients",
		Example:       rootExample,
		Args:          noArguments,
		RunE:          showHelp,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(explainUsageError)
	addVersionFlag(root)
	root.AddCommand(
		newServeCommand(), newDevCommand(), newNameServerCommand(), newConfigCommand(), newSecretCommand(),
		newWhyCommand(), newDoctorCommand(), newTraceCommand(), newClusterCommand(), newBenchCommand(),
		newTopicCommand(), newGroupCommand(), newQueueCommand(), newExchangeCommand(),
		newProduceCommand(), newConsumeCommand(), newDeadLetterCommand(), newDefinitionsCommand(),
		newUserCommand(), newACLCommand(), newNodeCommand(), newStorageCommand(), newVersionCommand(),
	)
	addCompletions(root)
	arrangeHelp(root)
	return root
}

// newParentCommand returns a command that only holds others.
func newParentCommand(name, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{Use: name, Short: short, Args: noArguments, RunE: showHelp}
	group.AddCommand(commands...)
	return group
}

func withUsageHint(command *cobra.Command, err error) error {
	return fmt.Errorf("%w; see '%s --help'", err, command.CommandPath())
}

func noArguments(command *cobra.Command, arguments []string) error {
	switch {
	case len(arguments) == 0:
		return nil
	case command.HasSubCommands():
		return unknownCommand(command, arguments[0])
	case arguments[0] == "true" || arguments[0] == "false":
		return errors.New("a switch takes its value after '=', as in --auto-create-topics=false")
	}
	return withUsageHint(command, fmt.Errorf("unexpected argument %q", arguments[0]))
}
