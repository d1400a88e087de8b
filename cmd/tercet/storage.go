package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"tercet/node/doctor"
	"tercet/node/offline"
)

// storageFlags are those that verify and salvage share.
type storageFlags struct{ json, aside bool }

func (f *storageFlags) addTo(command *cobra.Command) *cobra.Command {
	command.Flags().BoolVar(&f.json, "json", false, "print the report as JSON")
	command.Flags().BoolVar(&f.aside, "set-aside", false, "read the files that a rebuild set aside, named *.damaged")
	command.Args = func(command *cobra.Command, arguments []string) error {
		if len(arguments) != 1 || arguments[0] == "" {
			return withUsageHint(command, errors.New("give one data directory"))
		}
		return nil
	}
	return command
}

func newStorageCommand() *cobra.Command {
	return newParentCommand("storage", "Check or salvage a stopped node's files", newVerifyCommand(), newSalvageCommand())
}

func newVerifyCommand() *cobra.Command {
	var flags storageFlags
	return flags.addTo(&cobra.Command{
		Use:     "verify DIR",
		Short:   "Check a stopped node's files, changing nothing",
		Example: "  tercet storage verify data",
		Long: "Check a stopped node's superblock, index, newest log and every stored message. It changes nothing,\n" +
			"and exits with code 1 if it finds damage.",
		RunE: func(_ *cobra.Command, arguments []string) error {
			report, err := offline.Verify(arguments[0], flags.aside)
			if err != nil {
				return err
			}
			if err := flags.print(report, "Intact: "+describeCounts(report)+".\n"); err != nil {
				return err
			}
			if problems := len(report.Problems) + report.Unlisted; problems > 0 {
				return fmt.Errorf("found %s; a node with peers repairs itself when started, "+
					"and a lone one needs a backup or 'tercet storage salvage'", doctor.Counted(problems, "problem"))
			}
			if !flags.json {
				fmt.Println("No damage found.")
			}
			return nil
		},
	})
}

func newSalvageCommand() *cobra.Command {
	var flags storageFlags
	var to string
	command := &cobra.Command{
		Use:     "salvage DIR",
		Short:   "Copy every intact message of a damaged node into a new directory",
		Example: "  tercet storage salvage data --to data.new",
		Long: "Copy the topics, durable queues and exchanges, intact messages and committed offsets of a stopped node\n" +
			"into a new data directory for a lone node, and list what could not be copied. DIR is not changed.",
		RunE: func(_ *cobra.Command, arguments []string) error {
			if to == "" {
				to = defaultSalvageDir(arguments[0])
			}
			report, err := offline.Salvage(arguments[0], to, flags.aside)
			if err != nil {
				return err
			}
			serve := "tercet serve --data-dir " + shellWord(to)
			if report.NodeID != 1 {
				serve += fmt.Sprint(" --node-id ", report.NodeID)
			}
			return flags.print(report, fmt.Sprintf("Salvaged: %s, and %s.\nRun it with: %s\n",
				describeCounts(report), doctor.Counted(report.GroupOffsets, "committed offset"), serve))
		},
	}
	command.Flags().StringVar(&to, "to", "", "the `NEWDIR` to make, which must be empty (default: DIR.salvaged)")
	return flags.addTo(command)
}

func defaultSalvageDir(dir string) string {
	dir = filepath.Clean(dir)
	if absolute, err := filepath.Abs(dir); err == nil && (dir == "." || filepath.Base(dir) == "..") {
		dir = absolute
	}
	return dir + ".salvaged"
}

func (f *storageFlags) print(report *offline.Report, summary string) error {
	if f.json {
		return printJSON(os.Stdout, report)
	}
	var text strings.Builder
	for _, problem := range report.Problems {
		fmt.Fprintln(&text, "damage:", problem)
	}
	if report.Unlisted > 0 {
		fmt.Fprintf(&text, "damage: %d more, not listed\n", report.Unlisted)
	}
	for _, messages := range report.Renumbered {
		fmt.Fprintf(&text, "renumbered: %v: the order is kept, but the offsets may differ from the originals\n", messages)
	}
	for _, note := range report.Notes {
		fmt.Fprintln(&text, "note:", note)
	}
	_, err := fmt.Print(text.String(), summary)
	return err
}

func describeCounts(r *offline.Report) string {
	text := fmt.Sprintf("%s (%d bytes) in %s of %s",
		doctor.Counted(r.Messages, "message"), r.Bytes, doctor.Counted(r.Partitions, "partition"), doctor.Counted(r.Topics, "topic"))
	if r.Queues+r.Exchanges > 0 {
		text += fmt.Sprintf(", %s in %s, %s, %s", doctor.Counted(r.QueuedMessages, "message"), doctor.Counted(r.Queues, "queue"),
			doctor.Counted(r.Exchanges, "exchange"), doctor.Counted(r.Bindings, "binding"))
	}
	return text
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// shellWord quotes text that is meant to be pasted into a shell.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
