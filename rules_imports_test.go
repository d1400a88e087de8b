package tercet_test

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
)

// layers lists the components from the top down. One may import itself and those of lower rows.
var layers = [][]string{
	{"cmd", "e2e"},
	{"scenarios"},
	{"sim"},
	{"checker"},
	{"node/offline"},
	{"node"},
	{"node/admin"},
	{"node/operator", "node/console"},
	{"node/kafka", "node/rocketmq", "node/amqp"},
	{"node/nameserver", "node/share", "node/doctor", "node/definitions"},
	{"node/remoting", "node/amqp091"},
	{"node/broker"},
	{"node/upkeep", "node/presence", "node/lease"},
	{"node/queue"},
	{"node/partition", "node/group"},
	{"node/timer", "node/txn"},
	{"node/controller"},
	{"node/shard", "node/exchange", "node/auth"},
	{"node/peer", "node/api", "node/rate", "node/await", "node/egress"},
	{"storage"},
	{"transport", "spelling", "docs"},
}

// testsMayImport reports whether a component's tests may reach up for a package: any may run in the
// simulated world, and a part of the node may be tested in a whole one.
func testsMayImport(from, imported string) bool {
	return imported == "sim/world" || imported == "node" && strings.HasPrefix(from, "node/")
}

// componentOf returns a directory's component and its row in layers, or -1 if it has none.
func componentOf(dir string) (component string, row int) {
	parts := strings.Split(dir, "/")
	if component = parts[0]; component == "node" && len(parts) > 1 {
		component += "/" + parts[1]
	}
	holds := func(row []string) bool { return slices.Contains(row, component) }
	return component, slices.IndexFunc(layers, holds)
}

func importViolations(tr tree) (violations []string) {
	for _, s := range tr.sources {
		dir := path.Dir(s.path)
		if s.syntax == nil || dir == "." && s.isTest() {
			continue
		}
		from, fromRow := componentOf(dir)
		if fromRow < 0 {
			violations = append(violations, fmt.Sprintf("%s: give %s a place in layers", s.path, from))
			continue
		}
		for _, spec := range s.syntax.Imports {
			imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, "\"`"), "tercet/")
			to, toRow := componentOf(imported)
			var problem string
			switch {
			case !ours || to == from:
			case from == "checker":
				problem = "the checker must share no code with what it checks"
			case toRow <= fromRow && (!s.isTest() || !testsMayImport(from, imported)):
				problem = fmt.Sprintf("%s is not below %s", to, from)
			}
			if problem != "" {
				violations = append(violations, fmt.Sprintf("%s imports %s: %s", s.path, imported, problem))
			}
		}
	}
	return violations
}

func TestImportsPointDown(t *testing.T) {
	report(t, importViolations(projectTree(t)))
}

func TestTheImportRuleRejectsExamples(t *testing.T) {
	for _, example := range []struct{ file, imported, want string }{
		{"cmd/tercet/a.go", "node/admin", ""},
		{"node/a.go", "node/kafka", ""},
		{"node/peer/a.go", "storage/codec", ""},
		{"storage/a.go", "storage/disk", ""},
		{"storage/a_test.go", "sim/world", ""},
		{"storage/a.go", "sim/world", "not below"},
		{"storage/a_test.go", "sim/workload", "not below"},
		{"transport/tcp/a.go", "storage", "not below"},
		{"node/a.go", "checker", "not below"},
		{"node/admin/a.go", "node", "not below"},
		{"node/admin/a_test.go", "node", ""},
		{"storage/a_test.go", "node", "not below"},
		{"node/shard/a.go", "node/controller", "not below"},
		{"node/group/a.go", "node/partition", "not below"},
		{"checker/a.go", "storage/batch", "share no code"},
		{"node/novel/a.go", "transport", "a place in layers"},
		{"novel/a.go", "transport", "a place in layers"},
	} {
		text := fmt.Sprintf("package a\nimport _ %q", "tercet/"+example.imported)
		violations := importViolations(newTree(t, map[string]string{example.file: text}))
		expect(t, example.file+" importing "+example.imported, violations, example.want)
	}
}
