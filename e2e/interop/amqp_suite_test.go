package interop

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	// Half of partlyManagedTest's subtests have the management API drop their connection.
	partlyManagedTest = "TestChannelRecoveryRestoresQosInEveryTopologyRecoveryMode"
	managedSubtests   = partlyManagedTest + "/.*/ConnectionDrop"
)

// suiteDir is where the Makefile copies amqp091-go, and builds its tests.
var suiteDir = filepath.Join(cache, "amqp091-go")

// TestAMQPLibrarySuite runs those of amqp091-go's own tests that need a server. It runs alone, since some of them give
// the server only 200 ms, and other tests keep the disk busy.
func TestAMQPLibrarySuite(t *testing.T) {
	tests, managed := libraryTests(t)
	t.Logf("%d tests; %d more call rabbitmqctl or the management API: %v", len(tests), len(managed), managed)
	onEachAMQPCluster(t, func(r *rig, addresses []string) {
		cmd := exec.CommandContext(r.Context(), filepath.Join(suiteDir, "suite.test"), "-test.v", "-test.timeout=2m",
			"-test.run=^("+strings.Join(tests, "|")+")$", "-test.skip="+managedSubtests)
		cmd.Env = append(os.Environ(), "AMQP_URL="+amqpURL(addresses[0]))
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
	})
}

// libraryTests lists the tests in the files that have the integration tag, and sets apart those that need RabbitMQ's
// own tools.
func libraryTests(t *testing.T) (tests, managed []string) {
	for _, name := range []string{"connection_test.go", "integration_test.go", "recovery_test.go"} {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(suiteDir, name), nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, declaration := range file.Decls {
			function, ok := declaration.(*ast.FuncDecl)
			if !ok || !strings.HasPrefix(function.Name.Name, "Test") || function.Name.Name == "TestMain" {
				continue
			}
			if test := function.Name.Name; test != partlyManagedTest && mentions(function, "rabbitmqctl", "dropConnection") {
				managed = append(managed, test)
			} else {
				tests = append(tests, test)
			}
		}
	}
	return tests, managed
}

func mentions(function *ast.FuncDecl, names ...string) bool {
	for node := range ast.Preorder(function) {
		if identifier, ok := node.(*ast.Ident); ok && slices.Contains(names, identifier.Name) {
			return true
		}
	}
	return false
}
