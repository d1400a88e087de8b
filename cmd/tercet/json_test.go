package main

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
)

func TestJSONHasNothingThatATerminalObeys(t *testing.T) {
	const text = "é\u009b2J\x7f\u202e\x1b\n\U000e0001"
	for _, write := range []func(io.Writer, any) error{printJSON, printJSONLine} {
		var out strings.Builder
		var back []string
		if err := write(&out, []string{text}); err != nil || json.Unmarshal([]byte(out.String()), &back) != nil || back[0] != text {
			t.Fatalf("%q came back as %q: %v", out.String(), back, err)
		}
		if flat := strings.ReplaceAll(out.String(), "\n", ""); printable(flat) != flat || !strings.Contains(flat, "é") {
			t.Errorf("got %q", flat)
		}
	}
}
