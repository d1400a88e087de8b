package tercet_test

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"
	"testing"
)

// loopDirs hold the code that the simulator runs, whose behavior must follow from the seed alone.
var loopDirs = []string{"node", "storage", "checker", "sim/world", "sim/workload"}

// offLoop lists what is exempt within loopDirs, and why. An entry that is not needed is an error.
var offLoop = map[string]string{
	"node/admin":   "the HTTP server; it reaches the node by posting to the loop",
	"node/console": "the web console's files, which the HTTP server hands out",
	"node/offline": "tools for a stopped node's real files",

	"storage/batch/pool.go":          "decompressors that connections' readers share; they affect no result",
	"storage/commitlog/filecache.go": "open segments that offloaded reads share",
	"storage/disk/lock.go":           "the data directory's lock, taken before the loop starts",
	"storage/disk/osdir.go":          "the real disk, which the simulator replaces",
	"storage/disk/osfile_linux.go":   "the real disk, which the simulator replaces",
	"storage/index/pebble.go":        "the real index, called only from offloaded work",
}

// bannedImports maps a package, with those under it, to what loop code uses in its place.
var bannedImports = map[string]string{
	"sync":              "the loop runs one callback at a time",
	"golang.org/x/sync": "the loop runs one callback at a time",
	"crypto/rand":       "use Loop.Rand",
	"os":                "use disk.Dir",
	"io/ioutil":         "use disk.Dir",
	"golang.org/x/sys":  "use disk.Dir",
	"net/http":          "use transport.Network",
}

// bannedFunction says what loop code uses in place of a package-level name, or "" if it is allowed.
func bannedFunction(pkg, name string) string {
	among := func(names string) bool { return slices.Contains(strings.Fields(names), name) }
	switch {
	case pkg == "time" && among("Now Since Until"):
		return "use Loop.Now or Loop.Uptime"
	case pkg == "time" && among("Sleep After AfterFunc Tick NewTimer NewTicker Timer Ticker"),
		pkg == "context" && !among("Context Background TODO"):
		return "use Loop.After"
	case within(pkg, "math/rand") && !strings.HasPrefix(name, "New") &&
		!among("Rand Source PCG ChaCha8 Zipf"),
		pkg == "hash/maphash":
		return "use Loop.Rand"
	case pkg == "net" && !among("SplitHostPort JoinHostPort ParseIP IP"):
		return "use transport.Network"
	case pkg == "syscall" && name != "Errno" && name != strings.ToUpper(name): // Error numbers are harmless.
		return "use disk.Dir or transport.Network"
	case pkg == "maps" && among("Keys Values All"):
		return "pass it straight to slices.Sorted"
	}
	return ""
}

// usedName returns the package-level object that an expression names, such as slices.Sorted.
func usedName(info *types.Info, node ast.Node) (pkg, name string) {
	switch node := node.(type) {
	case *ast.SelectorExpr:
		return usedName(info, node.Sel)
	case *ast.Ident:
		object := info.Uses[node]
		if object != nil && object.Pkg() != nil && object.Parent() == object.Pkg().Scope() {
			return object.Pkg().Path(), object.Name()
		}
	}
	return "", ""
}

// sortedIterator returns maps.Keys, or the like, if the call is slices.Sorted(maps.Keys(m), ...).
func sortedIterator(info *types.Info, call *ast.CallExpr) *ast.Ident {
	if pkg, name := usedName(info, call.Fun); pkg != "slices" || !strings.HasPrefix(name, "Sorted") {
		return nil
	}
	if inner, ok := call.Args[0].(*ast.CallExpr); ok {
		if selector, ok := inner.Fun.(*ast.SelectorExpr); ok {
			if pkg, _ := usedName(info, selector); pkg == "maps" {
				return selector.Sel
			}
		}
	}
	return nil
}

// mayBe reports whether a type is a T, or is a type parameter whose constraint names one.
func mayBe[T types.Type](t types.Type) bool {
	if t == nil {
		return false
	}
	switch t := t.Underlying().(type) {
	case *types.Interface:
		return slices.ContainsFunc(slices.Collect(t.EmbeddedTypes()), mayBe[T])
	case *types.Union:
		matches := func(term *types.Term) bool { return mayBe[T](term.Type()) }
		return slices.ContainsFunc(slices.Collect(t.Terms()), matches)
	}
	_, is := t.Underlying().(T)
	return is
}

// nondeterminism says what is wrong with one piece of syntax, or "".
func nondeterminism(info *types.Info, node ast.Node) string {
	const channel = "a channel: use a callback"
	switch node := node.(type) {
	case *ast.GoStmt:
		return "a go statement: use Loop.Offload"
	case *ast.SelectStmt:
		return "a select statement: use a callback"
	case *ast.ChanType, *ast.SendStmt:
		return channel
	case *ast.UnaryExpr:
		if node.Op == token.ARROW {
			return channel
		}
	case *ast.RangeStmt:
		if mayBe[*types.Chan](info.TypeOf(node.X)) {
			return channel
		}
		if mayBe[*types.Map](info.TypeOf(node.X)) {
			return "range over a map: use slices.Sorted(maps.Keys(m)), or keep a slice"
		}
	case *ast.ImportSpec:
		imported := strings.Trim(node.Path.Value, "\"`")
		for banned, advice := range bannedImports {
			if within(imported, banned) {
				return fmt.Sprintf("import of %s: %s", imported, advice)
			}
		}
	case *ast.Ident:
		pkg, name := usedName(info, node)
		if advice := bannedFunction(pkg, name); advice != "" {
			return fmt.Sprintf("%s.%s: %s", pkg, name, advice)
		}
	}
	return ""
}

func (tr tree) fileViolations(info *types.Info, file *ast.File) (violations []string) {
	sorted := map[ast.Node]bool{}
	for node := range ast.Preorder(file) {
		if call, ok := node.(*ast.CallExpr); ok {
			sorted[sortedIterator(info, call)] = true
		}
		if problem := nondeterminism(info, node); problem != "" && !sorted[node] {
			violations = append(violations, fmt.Sprintf("%s: %s", tr.positions.Position(node.Pos()), problem))
		}
	}
	return violations
}

func loopViolations(t *testing.T, tr tree, exempt map[string]string) (violations []string) {
	needed := map[string]bool{}
	for dir, sources := range tr.packages() {
		if !slices.ContainsFunc(loopDirs, func(loopDir string) bool { return within(dir, loopDir) }) {
			continue
		}
		built, info := tr.typeCheck(t, sources)
		for _, s := range built {
			found := tr.fileViolations(info, s.syntax)
			for entry := range exempt {
				if len(found) > 0 && within(s.path, entry) {
					found, needed[entry] = nil, true
				}
			}
			violations = append(violations, found...)
		}
		for _, s := range sources { // A file for another system is taken at its word.
			if !slices.ContainsFunc(built, func(b source) bool { return b.path == s.path }) {
				needed[s.path] = true
			}
		}
	}
	for entry := range exempt {
		if !needed[entry] {
			violations = append(violations, entry+" needs no exemption: remove it from offLoop")
		}
	}
	return violations
}

func TestLoopCodeIsDeterministic(t *testing.T) {
	report(t, loopViolations(t, projectTree(t), offLoop))
}

func TestTheLoopRuleRejectsExamples(t *testing.T) {
	for _, example := range []struct{ imports, body, want string }{
		{``, `go f()`, "go statement"},
		{``, `select {}`, "select statement"},
		{``, `_ = make(chan int)`, "a channel"},
		{`"context"`, `<-context.Background().Done()`, "a channel"},
		{`"context"`, `for range context.Background().Done() {}`, "a channel"},
		{`"context"`, `_ = context.WithTimeout`, "context.WithTimeout"},
		{`"sync"`, `var _ sync.Mutex`, "import of sync"},
		{`"sync/atomic"`, `var _ atomic.Bool`, "import of sync/atomic"},
		{`"time"`, `time.Now()`, "time.Now"},
		{`clock "time"`, `_ = clock.Since`, "time.Since"},
		{`. "time"`, `Sleep(1)`, "time.Sleep"},
		{`"time"`, `time.After(1)`, "time.After"},
		{`"time"`, `time.AfterFunc(1, f)`, "time.AfterFunc"},
		{`"time"`, `time.NewTicker(1)`, "time.NewTicker"},
		{`"time"`, `time.Unix(0, 0).After(time.Time{}.Add(time.Second))`, ""},
		{`"math/rand"`, `rand.Intn(2)`, "math/rand.Intn"},
		{`"math/rand/v2"`, `rand.N(2)`, "math/rand/v2.N"},
		{`"math/rand/v2"`, `rand.New(rand.NewPCG(1, 2)).IntN(2)`, ""},
		{`"crypto/rand"`, `rand.Text()`, "import of crypto/rand"},
		{`"hash/maphash"`, `maphash.MakeSeed()`, "maphash.MakeSeed"},
		{`"os"`, `os.Getpid()`, "import of os"},
		{`"syscall"`, `syscall.Getpid()`, "syscall.Getpid"},
		{`"syscall"`, `_ = syscall.ECONNRESET`, ""},
		{`"net"`, `_ = net.Dial`, "net.Dial"},
		{`"net"`, `net.JoinHostPort("a", "1")`, ""},
		{``, `for range m {}`, "range over a map"},
		{``, `type named map[int]int; for range named(m) {}`, "range over a map"},
		{``, `}; func g[M ~map[int]int](m M) { for range m {}`, "range over a map"},
		{``, `for range []int{m[0]} {}`, ""},
		{`"maps"`, `for range maps.All(m) {}`, "maps.All"},
		{`"maps"; "slices"`, `slices.Collect(maps.Values(m))`, "maps.Values"},
		{`"maps"; "slices"`, `keys := maps.Keys(m); slices.Sorted(keys)`, "maps.Keys"},
		{`"maps"; "slices"`, `slices.Sorted(maps.Keys(m))`, ""},
		{`"cmp"; "maps"; "slices"`, `slices.SortedFunc(maps.Values(m), cmp.Compare)`, ""},
	} {
		text := fmt.Sprintf("package a; import (%s); var m map[int]int; func f() { %s }",
			example.imports, example.body)
		tr := newTree(t, map[string]string{"node/a.go": text})
		expect(t, text, loopViolations(t, tr, nil), example.want)
	}
}

func TestWhereTheLoopRuleApplies(t *testing.T) {
	const bad, good = "package a; func f() { go f() }", "package a"
	exempt := map[string]string{"storage/os.go": "an example"}
	for file, want := range map[string]string{
		"storage/a.go": "go statement", "checker/a.go": "go statement", "sim/world/a.go": "go statement",
		"sim/workload/a.go": "go statement", "node/kafka/a.go": "go statement",
		"node/a_test.go": "", "transport/tcp/a.go": "",
	} {
		tr := newTree(t, map[string]string{file: bad, "storage/os.go": `package a; import _ "os"`})
		expect(t, file, loopViolations(t, tr, exempt), want)
	}
	tr := newTree(t, map[string]string{"storage/os.go": good})
	expect(t, "a stale exemption", loopViolations(t, tr, exempt), "needs no exemption")
}
