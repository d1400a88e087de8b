package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// An assignment gives an option a value.
type assignment struct {
	option option
	text   string
	// origin is the flag, the variable, or the file, line and key.
	origin string
}

func variableFor(name string) string {
	return "TERCET_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// addSettingFlags declares flags that only collect text, so that every source is parsed alike.
func addSettingFlags(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.String("config", "", "read settings from this TOML `FILE`")
	addFlags(flags, options)
}

func addFlags(flags *pflag.FlagSet, options []option) {
	for _, o := range options {
		flag := flags.VarPF(&flagText{o.initial, o.isSwitch}, o.name, "", o.usage)
		flag.Hidden = o.usage == ""
		if o.isSwitch {
			flag.NoOptDefVal = "true"
		}
	}
}

// flagText implements pflag.Value.
type flagText struct {
	text     string
	isSwitch bool
}

func (f *flagText) String() string        { return f.text }
func (f *flagText) Set(text string) error { f.text = text; return nil }

func (f *flagText) Type() string {
	if f.isSwitch {
		return "bool"
	}
	return "text"
}

// loadSettings applies the defaults, the file, the variables and the flags, in that order. A bad
// value is refused even if a later source replaces it.
func loadSettings(flags *pflag.FlagSet, getenv func(string) string) (*settings, error) {
	assignments := defaultsOf(options)
	if path := cmp.Or(flags.Lookup("config").Value.String(), getenv(variableFor("config"))); path != "" {
		fromFile, err := readConfigFile(path)
		if err != nil {
			return nil, err
		}
		assignments = append(assignments, fromFile...)
	}
	s, err := assign(append(assignments, givenValues(options, flags, getenv)...))
	if err != nil {
		return nil, err
	}
	return s, s.check()
}

func defaultsOf(options []option) (assignments []assignment) {
	for _, o := range options {
		if o.initial != "" {
			assignments = append(assignments, assignment{o, o.initial, ""})
		}
	}
	return assignments
}

func givenValues(options []option, flags *pflag.FlagSet, getenv func(string) string) (assignments []assignment) {
	for _, o := range options {
		if variable := variableFor(o.name); getenv(variable) != "" {
			assignments = append(assignments, assignment{o, getenv(variable), variable})
		}
		if flag := flags.Lookup(o.name); flag.Changed {
			assignments = append(assignments, assignment{o, flag.Value.String(), "--" + o.name})
		}
	}
	return assignments
}

func assign(assignments []assignment) (*settings, error) {
	s := &settings{origins: map[string]string{}, texts: map[string]string{}}
	for _, a := range assignments {
		if err := a.option.set(s, a.text); errors.Is(err, errSecretAsPath) {
			return nil, fmt.Errorf("%s: %w", a.origin, err)
		} else if err != nil {
			return nil, fmt.Errorf("%s: cannot use %q: %w", a.origin, a.text, err)
		}
		s.origins[a.option.name], s.texts[a.option.name] = a.origin, a.text
	}
	return s, nil
}

func readAtMost(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(text) > limit {
		return nil, fmt.Errorf("%s is larger than %d bytes", path, limit)
	}
	return text, err
}
