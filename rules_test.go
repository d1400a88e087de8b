// Package tercet_test holds the source tree to the rules that keep a node deterministic and its
// packages layered.
package tercet_test

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/build"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

const maxFileLines = 600

var sourceExtensions = []string{".go", ".java", ".js", ".mjs", ".py", ".sh", ".ts"}

// generatedDirs hold what a build or a package manager made.
var generatedDirs = []string{"bin", "data", "node_modules", "target", "testdata", "venv"}

// A source is a file of the project. Its path is relative to the root, with slashes.
type source struct {
	path string
	text []byte
	// syntax is nil for other languages.
	syntax *ast.File
}

func (s source) isTest() bool { return strings.HasSuffix(s.path, "_test.go") }

// A tree is a set of sources: the project's, or an example that breaks a rule.
type tree struct {
	positions *token.FileSet
	sources   []source
}

func newTree(t *testing.T, files map[string]string) tree {
	tr := tree{positions: token.NewFileSet()}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		s := source{path: name, text: []byte(files[name])}
		if path.Ext(name) == ".go" {
			var err error
			s.syntax, err = parser.ParseFile(tr.positions, name, s.text, parser.ParseComments)
			if err != nil {
				t.Fatal(err)
			}
		}
		tr.sources = append(tr.sources, s)
	}
	return tr
}

func projectTree(t *testing.T) tree {
	files := map[string]string{}
	err := filepath.WalkDir(".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if entry.IsDir() && (entry.Name()[0] == '.' || slices.Contains(generatedDirs, entry.Name())) {
			return fs.SkipDir
		}
		if entry.IsDir() || !slices.Contains(sourceExtensions, path.Ext(name)) {
			return nil
		}
		text, err := os.ReadFile(name)
		files[filepath.ToSlash(name)] = string(text)
		return err
	})
	if err != nil || files["transport/loop.go"] == "" {
		t.Fatalf("cannot read the source tree: %v", err)
	}
	return newTree(t, files)
}

// packages groups the Go sources by directory.
func (tr tree) packages() map[string][]source {
	packages := map[string][]source{}
	for _, s := range tr.sources {
		if s.syntax != nil {
			packages[path.Dir(s.path)] = append(packages[path.Dir(s.path)], s)
		}
	}
	return packages
}

// exportFiles maps import paths to the compiler's type data.
var exportFiles = sync.OnceValues(func() (map[string]string, error) {
	list := exec.Command("go", "list", "-e", "-export", "-deps", "-f", "{{.ImportPath}}={{.Export}}",
		"./...", "math/rand", "hash/maphash")
	output, err := list.Output()
	files := map[string]string{}
	for line := range strings.Lines(string(output)) {
		name, file, _ := strings.Cut(strings.TrimSpace(line), "=")
		files[name] = file
	}
	return files, err
})

// typeCheck returns those of a package's files that a build for this system uses, and their types.
func (tr tree) typeCheck(t *testing.T, sources []source) ([]source, *types.Info) {
	exports, err := exportFiles()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	var built []source
	var files []*ast.File
	for _, s := range sources {
		system := build.Default
		system.OpenFile = func(string) (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(s.text)), nil
		}
		if matches, _ := system.MatchFile(path.Split(s.path)); matches && !s.isTest() {
			built, files = append(built, s), append(files, s.syntax)
		}
	}
	open := func(name string) (io.ReadCloser, error) { return os.Open(exports[name]) }
	config := types.Config{Importer: importer.ForCompiler(tr.positions, "gc", open)}
	info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}, Uses: map[*ast.Ident]types.Object{}}
	if _, err := config.Check("tercet/"+path.Dir(sources[0].path), tr.positions, files, info); err != nil {
		t.Errorf("cannot type-check: %v", err)
	}
	return built, info
}

// within reports whether the path is the directory or lies under it.
func within(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }

func report(t *testing.T, violations []string) {
	t.Helper()
	slices.Sort(violations)
	for _, violation := range violations {
		t.Error(violation)
	}
}

// expect checks that an example broke the rule whose message contains want, or none if it is empty.
func expect(t *testing.T, example string, violations []string, want string) {
	t.Helper()
	got := strings.Join(violations, "\n")
	if (got == "") != (want == "") || !strings.Contains(got, want) {
		t.Errorf("%s\n\tgave %q, want %q", example, got, want)
	}
}

func shapeViolations(tr tree) (violations []string) {
	for _, s := range tr.sources {
		if lines := bytes.Count(s.text, []byte("\n")); lines > maxFileLines {
			violations = append(violations, fmt.Sprintf("%s has %d lines: split it by job", s.path, lines))
		}
	}
	for dir, sources := range tr.packages() {
		onlyTests := !slices.ContainsFunc(sources, func(s source) bool { return !s.isTest() })
		documents := func(s source) bool { return s.syntax.Doc.Text() != "" && (onlyTests || !s.isTest()) }
		if !slices.ContainsFunc(sources, documents) {
			violations = append(violations, dir+" has no package comment: say what it is for")
		}
	}
	return violations
}

func TestFilesAreShortAndPackagesDocumented(t *testing.T) {
	report(t, shapeViolations(projectTree(t)))
}

func TestTheShapeRulesRejectExamples(t *testing.T) {
	const documented = "// Package a is an example.\npackage a\n"
	for _, example := range []struct {
		files map[string]string
		want  string
	}{
		{map[string]string{"a/a.go": documented + strings.Repeat("\n", 598), "a/b.go": "package a"}, ""},
		{map[string]string{"a/a.go": documented + strings.Repeat("\n", 599)}, "601 lines"},
		{map[string]string{"e2e/a.py": strings.Repeat("\n", 601)}, "601 lines"},
		{map[string]string{"a/a.go": "package a"}, "no package comment"},
		{map[string]string{"a/a.go": "package a", "a/a_test.go": documented}, "no package comment"},
	} {
		name := fmt.Sprint(slices.Sorted(maps.Keys(example.files)))
		expect(t, name, shapeViolations(newTree(t, example.files)), example.want)
	}
}
