package interop

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// suiteDir is where the Makefile copies amqp091-go, and builds its tests.
var suiteDir = filepath.Join(cache, "amqp091-go")

// TestAMQPLibrarySuite runs those of amqp091-go's own tests that need a server. It runs alone, since some of them give
// the server only 200 ms, and other tests keep the disk busy.
func TestAMQPLibrarySuite(t *testing.T) {
	tests := libraryTests(t, func(test *ast.FuncDecl) bool { return !mentions(test, "rabbitmqctl") && !awaitsRecovery(test) })
	onEachAMQPCluster(t, func(r *rig, addresses []string) { r.runLibraryTests(tests, "AMQP_URL="+amqpURL(addresses[0])) })
}

// awaitsRecovery finds the tests that have the management routes close their connections, and the one that watches
// a recovered channel for 15 s.
func awaitsRecovery(test *ast.FuncDecl) bool {
	return mentions(test, "dropConnection", "notifyTimeout")
}

// TestAMQPLibraryRecovery runs those that await a recovery. With three nodes, they use the management routes of one
// that they are not connected to. They mostly wait, so all run at once, in processes of their own.
func TestAMQPLibraryRecovery(t *testing.T) {
	t.Parallel()
	tests := libraryTests(t, awaitsRecovery)
	var running sync.WaitGroup
	for _, r := range []*rig{newTercetRig(t, 1), newTercetRig(t, 3).settleLeaders()} {
		nodes, size := r.cluster.Nodes, len(r.cluster.Nodes)
		for i, test := range tests {
			near, far := nodes[i%size], nodes[(i+1)%size]
			running.Go(func() {
				subtest(t, fmt.Sprint(size, "-nodes/", test), func(t *testing.T) {
					(&rig{T: t}).runLibraryTests([]string{test}, "AMQP_URL="+amqpURL(near.AMQPAddress()), "MANAGEMENT_URL="+far.URL())
				})
			})
		}
	}
	running.Wait()
}

func (r *rig) runLibraryTests(tests []string, env ...string) {
	cmd := exec.CommandContext(r.Context(), filepath.Join(suiteDir, "suite.test"), "-test.v", "-test.timeout=2m",
		"-test.run=^("+strings.Join(tests, "|")+")$")
	cmd.Env = append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		r.Error(err)
	}
	for _, test := range tests {
		if !strings.Contains(string(output), "--- PASS: "+test+" ") {
			r.Errorf("%s did not pass", test)
		}
	}
	if r.Failed() {
		r.Logf("%s", output)
	}
}

// libraryTests chooses among the tests in the files that have the integration tag.
func libraryTests(t *testing.T, chosen func(*ast.FuncDecl) bool) (tests []string) {
	for _, name := range []string{"connection_test.go", "integration_test.go", "recovery_test.go"} {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(suiteDir, name), nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, declaration := range file.Decls {
			function, ok := declaration.(*ast.FuncDecl)
			if ok && strings.HasPrefix(function.Name.Name, "Test") && function.Name.Name != "TestMain" && chosen(function) {
				tests = append(tests, function.Name.Name)
			}
		}
	}
	if len(tests) == 0 {
		t.Fatal("the library has no such tests")
	}
	return tests
}

func mentions(function *ast.FuncDecl, names ...string) bool {
	for node := range ast.Preorder(function) {
		if identifier, ok := node.(*ast.Ident); ok && slices.Contains(names, identifier.Name) {
			return true
		}
	}
	return false
}
