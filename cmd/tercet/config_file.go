package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tercet/spelling"
)

const maxConfigBytes = 1 << 20

func readConfigFile(path string) ([]assignment, error) {
	text, err := readAtMost(path, maxConfigBytes)
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration file: %w; check --config", err)
	}
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var values map[string]any
	if err := toml.Unmarshal(text, &values); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			return nil, fmt.Errorf("%s:%d: %w", path, line, explainSyntax(err, strings.Split(string(text), "\n")[line-1]))
		}
		return nil, fmt.Errorf("%s: %w", path, err)
	}

	// Unmarshal gave the values. The parser gives the keys in order, with their lines.
	var assignments []assignment
	var parser unstable.Parser
	for parser.Reset(text); parser.NextExpression(); {
		name, line := keyOf(&parser)
		place := fmt.Sprintf("%s:%d", path, line)
		if parser.Expression().Kind != unstable.KeyValue {
			return nil, fmt.Errorf("%s: %w", place, explainTable(name, &parser))
		}
		o, known := optionNamed(name)
		if !known {
			return nil, fmt.Errorf("%s: %w", place, unknownKey(name))
		}
		value, err := textOf(values[name], o.separator)
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", place, name, err)
		}
		assignments = append(assignments, assignment{o, value, place + ": " + name})
	}
	return assignments, parser.Error()
}

func optionNamed(name string) (option, bool) {
	if found := slices.IndexFunc(options, func(o option) bool { return o.name == name }); found >= 0 {
		return options[found], true
	}
	return option{}, false
}

// keyOf returns the whole of the current expression's key, with its dots.
func keyOf(parser *unstable.Parser) (name string, line int) {
	var parts []string
	for keys := parser.Expression().Key(); keys.Next(); {
		if parts = append(parts, string(keys.Node().Data)); line == 0 {
			line = parser.Shape(keys.Node().Raw).Start.Line
		}
	}
	return strings.Join(parts, "."), line
}

// textOf writes a value as its flag would take it. Only an option with a separator takes an array.
func textOf(value any, separator string) (string, error) {
	switch value := value.(type) {
	case string, int64, bool:
		return fmt.Sprint(value), nil
	case []any:
		if separator == "" {
			break
		}
		var items []string
		for _, item := range value {
			text, ok := item.(string)
			if !ok || strings.Contains(text, separator) {
				return "", fmt.Errorf("give each item as a string of its own, with no %q in it", separator)
			}
			items = append(items, text)
		}
		return strings.Join(items, separator), nil
	}
	return "", errors.New("give a string, a whole number or a boolean")
}

func unknownKey(name string) error {
	if name == "config" {
		return errors.New(`unknown key "config"; one file cannot include another`)
	}
	return fmt.Errorf("unknown key %.80q; %s", name, adviseOnKey(name))
}

// explainTable also advises on the table's first key, since [log] and level may stand for log-level.
func explainTable(name string, parser *unstable.Parser) error {
	err := fmt.Errorf("the file has no tables, so remove %.80q", "["+name+"]")
	if !parser.NextExpression() || parser.Expression().Kind != unstable.KeyValue {
		return err
	}
	key, _ := keyOf(parser)
	if _, known := optionNamed(key); known {
		return err
	}
	return fmt.Errorf("%w; %w", err, unknownKey(name+"."+key))
}

var propertyPattern = regexp.MustCompile(`^\s*([\w.-]+)\s*([=:])\s*(.?)`)

// explainSyntax reads the line as one of server.properties, rabbitmq.conf or broker.conf, which are nearly TOML.
func explainSyntax(err error, line string) error {
	if problem := spelling.Lookalike(line); problem != "" {
		return errors.New(problem)
	}
	property := propertyPattern.FindStringSubmatch(line)
	if property == nil {
		return err
	}
	name, sign, first := property[1], property[2], property[3]
	switch _, known := optionNamed(name); {
	case !known:
		return unknownKey(name)
	case strings.Contains(err.Error(), "already"):
		return err
	case sign != "=" || !strings.ContainsAny(first, `"'[{`):
		return fmt.Errorf(`%w; write %s = "VALUE", with quotes around all but whole numbers, true and false`, err, name)
	case first == `"` && strings.Contains(line, `\`):
		return fmt.Errorf(`%w; put a value that has \ in single quotes`, err)
	}
	return err
}
