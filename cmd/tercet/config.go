package main

import (
	"cmp"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"tercet/spelling"
)

// A shownSetting is one row of `tercet config check`.
type shownSetting struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	From  string `json:"from"`
}

func newConfigCommand() *cobra.Command {
	var asJSON bool
	check := &cobra.Command{
		Use:   "check",
		Short: "Check a node's settings without starting it, and show them",
		Long: "Read the flags, the variables and the file as 'tercet serve' would, with the secrets and certificates\n" +
			"that they name. Show each setting's value and source. It opens no port and no data directory.",
		Example: "  tercet config check --config /etc/tercet/tercet.toml\n  tercet config check --memory 4G --json",
		Args:    noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			s, err := loadSettings(command.Flags(), os.Getenv)
			if err != nil {
				return err
			}
			if _, err := s.loadWireSecurity(); err != nil {
				return err
			}
			if asJSON {
				return printJSON(command.OutOrStdout(), s.shown())
			}
			var rows [][]string
			for _, row := range s.shown() {
				rows = append(rows, []string{row.Key, row.Value, row.From})
			}
			_, err = io.WriteString(command.OutOrStdout(), formatTable("KEY,VALUE,FROM", rows))
			return err
		},
	}
	addSettingFlags(check.Flags())
	check.Flags().BoolVar(&asJSON, "json", false, "print the settings as JSON")
	return newParentCommand("config", "Check a node's settings", check)
}

// shown lists the options that have a value. Sizes and durations are spelled as they were understood.
func (s *settings) shown() (rows []shownSetting) {
	for _, o := range options {
		text, given := s.texts[o.name]
		if !given {
			continue
		}
		if size, ok := spelling.Size(strings.TrimSuffix(text, perSecond)); ok && strings.Contains(o.usage, "`SIZE`") {
			text = exactSize(size)
		} else if duration, ok := spelling.Duration(text); ok && strings.Contains(o.usage, "`DURATION`") {
			text = duration.String()
		}
		rows = append(rows, shownSetting{o.name, text, cmp.Or(strings.TrimSuffix(s.origins[o.name], ": "+o.name), "default")})
	}
	return rows
}

func exactSize(bytes int) string {
	for i, unit := range slices.Backward([]string{"KiB", "MiB", "GiB", "TiB"}) {
		if scale := 1 << (10 * (i + 1)); bytes%scale == 0 {
			return strconv.Itoa(bytes/scale) + unit
		}
	}
	return strconv.Itoa(bytes) + "B"
}
