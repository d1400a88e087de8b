package interop

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
)

// A failed test dumps long logs, and CI may keep only what comes just before a "--- FAIL" line. So a test's last
// output repeats its first failure, or that of a subtest.
var (
	// firstFailures is by the name of the test.
	firstFailures sync.Map
	// repeating holds each *testing.T that will repeat its failure.
	repeating sync.Map
)

// repeatFailureLast must come before any clean-up that logs, since the first to be registered runs last.
func repeatFailureLast(t *testing.T) {
	if _, already := repeating.LoadOrStore(t, true); already {
		return
	}
	t.Cleanup(func() {
		repeating.Delete(t)
		if failure, found := firstFailures.LoadAndDelete(t.Name()); found {
			t.Log("the first failure was in", failure)
		}
	})
}

// subtest is t.Run. Go prints a subtest's "--- FAIL" only when the topmost test ends, so that repeats the failure too.
func subtest(t *testing.T, name string, body func(*testing.T)) {
	repeatFailureLast(t)
	t.Run(name, body)
}

// noted keeps a failure for the test and its ancestors, and returns it.
func (r *rig) noted(message string) string {
	var places []string
	for depth := 2; ; depth++ {
		_, file, line, found := runtime.Caller(depth)
		if !found {
			break
		}
		if strings.HasSuffix(file, "_test.go") {
			places = append(places, fmt.Sprint(path.Base(file), ":", line))
		}
	}
	failure := fmt.Sprintf("%s, at %s:\n%.1500s", r.Name(), strings.Join(places, " < "), message)
	for name := r.Name(); name != "."; name = path.Dir(name) {
		firstFailures.LoadOrStore(name, failure)
	}
	return message
}

func (r *rig) Error(args ...any) {
	r.Helper()
	r.T.Error(r.noted(fmt.Sprint(args...)))
}

func (r *rig) Errorf(format string, args ...any) {
	r.Helper()
	r.T.Error(r.noted(fmt.Sprintf(format, args...)))
}

func (r *rig) Fatal(args ...any) {
	r.Helper()
	r.T.Fatal(r.noted(fmt.Sprint(args...)))
}

func (r *rig) Fatalf(format string, args ...any) {
	r.Helper()
	r.T.Fatal(r.noted(fmt.Sprintf(format, args...)))
}

func TestTheFirstFailureIsPrintedLast(t *testing.T) {
	const variable = "INTEROP_FAILS"
	if os.Getenv(variable) != "" {
		subtest(t, "outer", func(t *testing.T) {
			shared := newTercetRig(t, 1).cluster
			subtest(t, "inner", func(t *testing.T) {
				r := &rig{T: t, cluster: shared}
				r.Error("the cause")
				r.Fatal("a consequence")
			})
		})
		return
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$", "-tercet="+*binary)
	cmd.Env = append(os.Environ(), variable+"=1")
	output, _ := cmd.CombinedOutput()
	if !regexp.MustCompile(`(?s)--- node 1.*/outer/inner, at failure_test.go:\d+:\s+the cause\n--- FAIL`).Match(output) {
		t.Fatalf("the output does not end with the first failure:\n%s", output)
	}
}
