package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

const rootExample = `  tercet dev
  tercet cluster status
  tercet why billing
  tercet topic list --server https://node1:15672 --user alice`

// sections sorts the root's help. The last takes the commands that no other names.
var sections = []struct{ title, commands string }{
	{"Run", "serve dev nameserver config secret"},
	{"Find what is wrong", "why doctor trace cluster bench"},
	{"Topics, queues and messages", "topic group queue exchange produce consume dlq definitions"},
	{"Administer", "user acl node storage"},
	{"Other", ""},
}

// habits has, for a command, the names that other tools give it.
var habits = map[string][]string{
	"list": {"ls"}, "delete": {"rm", "remove", "drop"}, "remove": {"rm", "delete", "decommission"}, "describe": {"show", "info", "get"},
	"create": {"add", "new"}, "add": {"create", "new"}, "alter": {"edit", "update", "set"}, "seek": {"reset", "reset-offsets"},
	"produce": {"publish", "send"}, "consume": {"read", "tail"}, "serve": {"start", "run"}, "passwd": {"password"},
}

// arrangeHelp comes after the last command has been added.
func arrangeHelp(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, section := range sections {
		root.AddGroup(&cobra.Group{ID: section.title, Title: section.title + ":"})
	}
	for _, command := range root.Commands() {
		for _, section := range sections {
			if command.GroupID = section.title; slices.Contains(strings.Fields(section.commands), command.Name()) {
				break
			}
		}
		switch command.Name() {
		case "help":
			command.Example, command.Args = "  tercet help topic create", wantCommand
		case "completion":
			command.Short, command.Args, command.RunE = "Print a shell's script of completions", noArguments, showHelp
			for _, shell := range command.Commands() {
				shell.Example = fmt.Sprintf("  tercet completion %s > %s", shell.Name(), completionFiles[shell.Name()])
			}
		}
	}
	inheritExamples(root)
}

var completionFiles = map[string]string{
	"bash": "~/.local/share/bash-completion/completions/tercet", "zsh": `"${fpath[1]}/_tercet"`,
	"fish": "~/.config/fish/completions/tercet.fish", "powershell": "tercet.ps1",
}

// inheritExamples gives a command that only holds others the first example of each.
func inheritExamples(command *cobra.Command) {
	var lines []string
	for _, below := range command.Commands() {
		inheritExamples(below)
		first, _, _ := strings.Cut(below.Example, "\n")
		lines = append(lines, first)
	}
	if command.Example == "" {
		command.Example = strings.Join(lines, "\n")
	}
}

// wantCommand checks the arguments of help.
func wantCommand(help *cobra.Command, arguments []string) error {
	found, rest, err := help.Root().Find(arguments)
	if err == nil && found.HasSubCommands() {
		return noArguments(found, rest)
	}
	return err
}

func showHelp(command *cobra.Command, _ []string) error { return command.Help() }

// unknownCommand suggests those that are spelled alike, known by that name elsewhere, or one level further down.
func unknownCommand(command *cobra.Command, typed string) error {
	command.SuggestionsMinimumDistance = min(2, len(typed)/2)
	alike := command.SuggestionsFor(typed)
	var exact, near []string
	for _, below := range command.Commands() {
		if slices.Contains(habits[below.Name()], typed) {
			exact = append(exact, "'"+below.CommandPath()+"'")
		} else if typed != "" && slices.Contains(alike, below.Name()) {
			near = append(near, "'"+below.CommandPath()+"'")
		}
		for _, further := range below.Commands() {
			if further.Name() == typed {
				exact = append(exact, "'"+further.CommandPath()+"'")
			}
		}
	}
	if len(exact) > 0 {
		near = exact
	}
	if len(near) == 0 {
		return withUsageHint(command, fmt.Errorf("unknown command %q", typed))
	}
	return fmt.Errorf("unknown command %q; did you mean %s?", typed, strings.Join(near, " or "))
}

// explainUsageError blames a mistyped command, and not the flags that were meant for it.
func explainUsageError(command *cobra.Command, err error) error {
	if given := command.Flags().Args(); command.HasSubCommands() && len(given) > 0 {
		return unknownCommand(command, given[0])
	}
	return explainFlagError(command, err)
}
