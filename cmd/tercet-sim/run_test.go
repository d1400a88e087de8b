package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"tercet/sim"
)

func TestMain(m *testing.M) {
	sim.TuneHeap()
	m.Run()
}

func execute(args ...string) (stdout, stderr string, err error) {
	var out, errOut strings.Builder
	root := newRootCommand()
	root.SetArgs(append([]string{"run"}, args...))
	root.SetOut(&out)
	root.SetErr(&errOut)
	err = root.Execute()
	return out.String(), errOut.String(), err
}

func wantText(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%.2000s", want, text)
		}
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestLinesAreOrderedAndASeedReplaysAlone(t *testing.T) {
	dir := t.TempDir()
	stdout, stderr, err := execute("--seeds", "3", "--first-seed", "5", "--out", dir)
	if err != nil {
		t.Fatal(err, stderr)
	}
	lines := regexp.MustCompile(`(?m)^ok .* seed=(\d+) trace=[0-9a-f]{16} acked=\d{4,} .*\n`).
		FindAllStringSubmatch(stdout, -1)
	if len(lines) != 3 || lines[0][1]+lines[1][1]+lines[2][1] != "567" {
		t.Fatalf("unexpected output:\n%s", stdout)
	}
	wantText(t, stderr, "3 passed, 0 failed", "Faults fired", "operations", "marks reached", "Not reached")

	alone, _, err := execute("--seed", "6", "--trace", "--out", dir)
	if err != nil || alone != lines[1][0] {
		t.Fatalf("alone: %s (%v), in the batch: %s", alone, err, lines[1][0])
	}
	wantText(t, readFile(t, filepath.Join(dir, "mix-6.txt")), "Every promise was kept", "healing every fault")
}

func TestPlantedFailureIsReported(t *testing.T) {
	dir := t.TempDir()
	stdout, stderr, err := execute("testdata/lying-disk.toml", "--seed", "1", "--out", dir)
	if err == nil || err.Error() != "1 of 1 runs failed" {
		t.Fatalf("got %v", err)
	}
	const replay = "run testdata/lying-disk.toml --seed 1"
	base := filepath.Join(dir, "lying-disk-1")
	wantText(t, stdout, "FAIL scenario=lying-disk seed=1 ")
	wantText(t, stderr, "Broken promise: ", replay, base+".txt", base+".html")
	wantText(t, readFile(t, base+".txt"), "Broken promise: ", replay, "power-loss (all)")
	wantText(t, readFile(t, base+".html"), "Broken promise: ", "node3: power-loss (all)", "&lt;b&gt;lie")

	shrunk := regexp.MustCompile(`run (\S+\.toml --seed \d+ --shrink=false)`).FindStringSubmatch(stderr)
	if shrunk == nil {
		t.Fatalf("no command for the shrunk failure in:\n%s", stderr)
	}
	wantText(t, shrunk[1], base+".toml")
	stdout, _, _ = execute(append(strings.Fields(shrunk[1]), "--out", dir)...)
	wantText(t, stdout, "FAIL scenario=lying-disk-1 ")
}

func TestBadArguments(t *testing.T) {
	t.Chdir("../..")
	for args, want := range map[string]string{
		"leader-crush":                      "one of: ",
		"missing.toml":                      "missing.toml: no such file",
		"go.mod":                            "go.mod:1: ",
		"--all leader-crash":                "not both",
		"--seeds 0":                         "--seeds must be from 1",
		"--seed 1 --seeds 2":                "seed seeds",
		"--first-seed 18446744073709551615": "lower --first-seed",
	} {
		if _, _, err := execute(strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
