package cluster

import (
	"errors"
	"syscall"
	"testing"
)

// The kernel refuses the second claim, so another process's would fail too.
func TestThePortsOfANodeThatIsDownStayItsOwnUntilTheClusterCloses(t *testing.T) {
	c, err := New(t.Context(), Tercet{}, 1, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	offset := c.Nodes[0].offset
	for _, overlapping := range []int{offset, offset + kafkaPort - peerPort} {
		if err := claim(overlapping); !errors.Is(err, syscall.EADDRINUSE) {
			t.Errorf("claiming offset %d beside %d got %v", overlapping, offset, err)
		}
	}
	if err := errors.Join(c.Close(), claim(offset)); err != nil {
		t.Error(err)
	}
}
