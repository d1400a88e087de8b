package scenario

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// keyLines says on which line each key and table of a file stands. Its keys are dotted paths, in
// which the elements of an array are numbered: "fault.0.kind".
type keyLines map[string]int

// findKeyLines reads a file that is known to be valid TOML.
func findKeyLines(source []byte) keyLines {
	finder := lineFinder{lines: keyLines{}}
	finder.parser.Reset(source)
	table, elements := "", map[string]int{}
	for finder.parser.NextExpression() {
		switch node := finder.parser.Expression(); node.Kind {
		case unstable.Table:
			table = finder.addKey("", node)
		case unstable.ArrayTable:
			array := finder.addKey("", node)
			table = array + "." + strconv.Itoa(elements[array])
			finder.lines[table] = finder.lines[array]
			elements[array]++
		default:
			finder.addValue(table, node)
		}
	}
	return finder.lines
}

type lineFinder struct {
	parser unstable.Parser
	lines  keyLines
}

func (f *lineFinder) addKey(path string, node *unstable.Node) string {
	for parts := node.Key(); parts.Next(); {
		path = strings.TrimPrefix(path+"."+strings.ToLower(string(parts.Node().Data)), ".")
		f.lines[path] = f.parser.Shape(parts.Node().Raw).Start.Line
	}
	return path
}

func (f *lineFinder) addValue(path string, node *unstable.Node) {
	switch node.Kind {
	case unstable.KeyValue:
		f.addValue(f.addKey(path, node), node.Value())
	case unstable.InlineTable:
		for children := node.Children(); children.Next(); {
			f.addValue(path, children.Node())
		}
	case unstable.Array:
		for i, children := 0, node.Children(); children.Next(); i++ {
			f.addValue(path+"."+strconv.Itoa(i), children.Node())
		}
	}
}

// locate returns the line of the path or, if the file lacks it, of the table where it belongs;
// and the path as a reader would write it.
func (l keyLines) locate(path string) (line int, key string) {
	parts := strings.Split(path, ".")
	for size := len(parts); size > 0 && line == 0; size-- {
		line = l[strings.Join(parts[:size], ".")]
	}
	parts = slices.DeleteFunc(parts, func(part string) bool { return strings.Trim(part, "0123456789") == "" })
	return max(line, 1), strings.Join(parts, ".")
}
