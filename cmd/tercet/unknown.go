package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tercet/spelling"
)

func optionNames() (names []string) {
	for _, o := range options {
		names = append(names, o.name)
	}
	return names
}

// adviseOn says what to write in place of an unknown name. Spell writes a known one as its source would.
func adviseOn(name string, known []string, spell func(string) string) string {
	nearest := spelling.Nearest(name, known)
	product, f := findFamiliar(name)
	// Another broker's names mean something only to a command that runs a server.
	applies := slices.Contains(known, "port-offset") && (f.ours == "" || slices.Contains(known, f.ours))
	switch {
	case product == "" || !applies || spelling.Fold(nearest) == spelling.Fold(name):
		return "the nearest is " + spell(nearest)
	case f.ours == "":
		return fmt.Sprintf("Tercet has nothing for this setting of %s's, since %s", product, f.note)
	case f.note == "":
		return fmt.Sprintf("for this setting of %s's, use %s", product, spell(f.ours))
	}
	return fmt.Sprintf("for this setting of %s's, use %s (%s)", product, spell(f.ours), f.note)
}

func adviseOnKey(name string) string {
	return adviseOn(name, optionNames(), func(key string) string { return key })
}

// explainFlagError says what to write in place of an unknown flag.
func explainFlagError(command *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var known []string
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden {
				known = append(known, flag.Name)
			}
		})
		// With one dash, a long name is taken for a row of short ones.
		if name := cmp.Or(unknown.GetSpecifiedShortnames(), unknown.GetSpecifiedName()); len(name) > 1 {
			name, _, _ = strings.Cut(name, "=")
			err = fmt.Errorf("%w; %s", err, adviseOn(name, known, func(flag string) string { return "--" + flag }))
		}
	}
	return withUsageHint(command, err)
}

// serviceLink matches the variables that Kubernetes gives a pod for a service whose name begins with tercet.
var serviceLink = regexp.MustCompile(`^\w*(_SERVICE_(HOST|PORT)|_PORT=(tcp|udp)://|_PORT_\d+_(TCP|UDP))`)

// warnOfUnknownVariables does not refuse them, since other programs share the environment. It never shows a value.
func warnOfUnknownVariables(out io.Writer, environment []string) {
	known := append(optionNames(), "config", "server", "user", "password", "rocketmq-key")
	for _, entry := range environment {
		variable, value, _ := strings.Cut(entry, "=")
		name, ours := strings.CutPrefix(variable, variableFor(""))
		isThis := func(known string) bool { return variableFor(known) == variable }
		if ours && value != "" && !slices.ContainsFunc(known, isThis) && !serviceLink.MatchString(entry) {
			fmt.Fprintf(out, "tercet: warning: the unknown variable %s is ignored; %s\n", printable(variable), adviseOn(name, known, variableFor))
		}
	}
}
