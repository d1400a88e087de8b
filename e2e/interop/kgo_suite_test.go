package interop

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var kgoTests = flag.String("kgo", "", "run those of franz-go's own tests that match this; `make kgo-suite` sets it")

// TestFranzGoSuite runs franz-go's pkg/kgo tests. They take KGO_TEST_RECORDS and the like from the environment.
// A test that skips itself because the broker lacks a feature counts as failed.
func TestFranzGoSuite(t *testing.T) {
	if *kgoTests == "" {
		t.Skip("`make kgo-suite` runs this")
	}
	// One of the tests reads the package's source.
	source, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.Dir}}", "github.com/twmb/franz-go/pkg/kgo").Output()
	suite, pathErr := filepath.Abs(filepath.Join(cache, "kgo.test"))
	if err := errors.Join(err, pathErr); err != nil {
		t.Fatal(err)
	}
	for _, nodes := range []int{1, 3} {
		subtest(t, fmt.Sprint(nodes, "-nodes"), func(t *testing.T) {
			r := newRig(t, franzGo, nodes).settleLeaders()
			cmd := exec.CommandContext(t.Context(), suite, "-test.v", "-test.timeout=30m", "-test.run="+*kgoTests)
			cmd.Dir = strings.TrimSpace(string(source))
			cmd.Env = append([]string{"KGO_LOG_LEVEL=none"}, os.Environ()...)
			cmd.Env = append(cmd.Env, "KGO_SEEDS="+r.bootstrap(), fmt.Sprint("KGO_TEST_RF=", nodes))
			output, err := cmd.CombinedOutput()
			passed := strings.Count(string(output), "\n--- PASS: ")
			lacking := regexp.MustCompile(`.*broker does not support.*`).FindAllString(string(output), -1)
			t.Logf("%d tests passed", passed)
			if err != nil || passed == 0 || len(lacking) > 0 {
				noise := regexp.MustCompile(`(?m)^ *(=== |--- PASS|\S+ deleting ).*\n`)
				r.Errorf("the suite ended with %v, and %d tests lack a feature:\n%s", err, len(lacking), noise.ReplaceAll(output, nil))
			}
		})
	}
}
