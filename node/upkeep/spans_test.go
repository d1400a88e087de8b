package upkeep

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"tercet/node/partition"
)

const universe = 24

// A bitSet has a bit for each offset.
type bitSet uint32

func bitsOf(span partition.Span) (set bitSet) {
	for offset := span.From; offset < span.To; offset++ {
		set |= 1 << offset
	}
	return set
}

func (b bitSet) spans() (s spans) {
	for offset := range int64(universe) {
		switch last := len(s) - 1; {
		case b&(1<<offset) == 0:
		case last >= 0 && s[last].To == offset:
			s[last].To++
		default:
			s = append(s, partition.Span{From: offset, To: offset + 1})
		}
	}
	return s
}

func TestSpansFollowTheModel(t *testing.T) {
	offsets, sets := rapid.Int64Range(0, universe), rapid.Uint32Max(1<<universe-1)
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			set, other := bitSet(sets.Draw(t, "set")), bitSet(sets.Draw(t, "other"))
			s, span := set.spans(), partition.Span{From: offsets.Draw(t, "from"), To: offsets.Draw(t, "to")}
			check := func(operation string, got spans, want bitSet) {
				if !slices.Equal(got, want.spans()) || !slices.Equal(s, set.spans()) {
					t.Fatalf("%v %s gave %v and left %v; want %v", set.spans(), operation, got, s, want.spans())
				}
			}
			check("with", s.with(span), set|bitsOf(span))
			check("within", s.within(span), set&bitsOf(span))
			check("without", s.without(other.spans()...), set&^other)
		}
	})
}
