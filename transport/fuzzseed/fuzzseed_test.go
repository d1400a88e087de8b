package fuzzseed

import (
	"slices"
	"testing"
)

type corpus []string

func (c *corpus) Add(args ...any) { *c = append(*c, string(args[0].([]byte))) }

func TestMutationsRepeatAndVary(t *testing.T) {
	var first, second corpus
	seeds := [][]byte{[]byte("the first of the seeds"), []byte("and another one")}
	Add(&first, seeds...)
	Add(&second, seeds...)
	if !slices.Equal(first, second) || first[0] != "the first of the seeds" {
		t.Error("two runs differ, or a seed was changed")
	}
	if distinct := len(slices.Compact(slices.Sorted(slices.Values(first)))); distinct < Mutations*3/4 {
		t.Errorf("only %d inputs are distinct", distinct)
	}
}

var kept []byte

func TestAllocatedCounts(t *testing.T) {
	if got := Allocated(func() { kept = make([]byte, 1<<20) }); got < len(kept) {
		t.Errorf("counted %d bytes", got)
	}
}
