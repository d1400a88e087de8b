package queue

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"tercet/storage/codec"
)

const offsets = 40

// drawSpan may give one that is empty, or runs backwards.
func drawSpan(t *rapid.T) Span {
	from := rapid.Int64Range(0, offsets).Draw(t, "from")
	return Span{From: from, To: min(from+rapid.Int64Range(-2, 12).Draw(t, "length"), offsets)}
}

// spansWhere is the one valid form of a set of small offsets.
func spansWhere(end int64, has func(int64) bool) (s Spans) {
	for offset := range end {
		if last := len(s) - 1; has(offset) && last >= 0 && s[last].To == offset {
			s[last].To++
		} else if has(offset) {
			s = append(s, One(offset))
		}
	}
	return s
}

func TestSpansAreASetOfOffsets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s Spans
		model := map[int64]bool{}
		for range 40 {
			span, adds := drawSpan(t), rapid.Bool().Draw(t, "adds")
			if adds {
				s.Add(span)
			} else {
				s.Remove(span)
			}
			for offset := span.From; offset < span.To; offset++ {
				if model[offset] = true; !adds {
					delete(model, offset)
				}
			}
			wantAlike(t, "the set", s, spansWhere(offsets, func(offset int64) bool { return model[offset] }))
			wantEqual(t, "its count", s.Count(), int64(len(model)))
			for offset := int64(-1); offset <= offsets; offset++ {
				wantEqual(t, "it has an offset", s.Has(offset), model[offset])
			}
			bounds := drawSpan(t)
			wantAlike(t, "a part", s.Within(bounds),
				spansWhere(bounds.To, func(offset int64) bool { return model[offset] && offset >= bounds.From }))

			var w codec.Writer
			s.encode(&w)
			r := codec.NewReader(w.Buf)
			wantAlike(t, "what is decoded", decodeSpans(r), s)
			must(t, r.Finish())
		}
	})
}

func TestTalliesAreAMapOfOffsets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var tallies Tallies
		model := map[int64]int64{}
		for range 40 {
			if span := drawSpan(t); rapid.IntRange(0, 3).Draw(t, "removes") == 3 {
				tallies.Remove(span)
				maps.DeleteFunc(model, func(offset, _ int64) bool { return span.From <= offset && offset < span.To })
			} else {
				model[span.From] = rapid.Int64Range(1, 9).Draw(t, "returns")
				tallies.Set(Tally{Offset: span.From, Returns: model[span.From]})
			}
			var want Tallies
			for _, offset := range slices.Sorted(maps.Keys(model)) {
				want = append(want, Tally{Offset: offset, Returns: model[offset]})
			}
			wantAlike(t, "the tallies", tallies, want)
			bounds := drawSpan(t)
			wantAlike(t, "a part", tallies.Within(bounds),
				slices.DeleteFunc(want, func(tally Tally) bool { return tally.Offset < bounds.From || tally.Offset >= bounds.To }))
			for offset := int64(-1); offset <= offsets+1; offset++ {
				wantEqual(t, "one tally", tallies.Of(offset), model[offset])
			}

			var w codec.Writer
			tallies.encode(&w)
			r := codec.NewReader(w.Buf)
			wantAlike(t, "what is decoded", decodeTallies(r), tallies)
			must(t, r.Finish())
		}
	})
}
