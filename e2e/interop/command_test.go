package interop

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tercet/e2e/cluster"
)

// tercetAt runs a command against one node, with the input, and returns what it prints. An error has its complaint.
func (r *rig) tercetAt(node *cluster.Node, input string, args ...string) (string, error) {
	cmd := exec.CommandContext(r.Context(), *binary, slices.Concat(args, []string{"--server", node.URL()})...)
	var complaint strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaint
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("tercet %q: %w: %s", args, err, &complaint)
	}
	return string(output), err
}

// tercet runs a command against the first node, and fails the test if it fails.
func (r *rig) tercet(args ...string) string {
	r.Helper()
	output, err := r.tercetAt(r.cluster.Nodes[0], "", args...)
	r.must(err)
	return output
}

// tercetJSON runs a command against the first node with --json, and decodes what it prints.
func (r *rig) tercetJSON(answer any, args ...string) error {
	output, err := r.tercetAt(r.cluster.Nodes[0], "", slices.Concat(args, []string{"--json"})...)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(output), answer)
}

// newSecret returns the path of a new secret's file.
func newSecret(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "secret")
	if output, err := exec.CommandContext(t.Context(), *binary, "secret", "create", path).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return path
}
