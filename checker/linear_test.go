package checker

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

// sound tells the story of a correct broker. Operation i takes effect at time i, somewhere within a span
// that overlaps its neighbours', and some writes go unanswered or are dropped.
func sound(rng *rand.Rand, operations int) (s *story, log []uint64, tag uint64) {
	s = &story{}
	for i := 1; i <= operations; i++ {
		at, id := float64(i)/10, uint64(i)
		during := span(at-rng.Float64()*min(at, 0.5), at+rng.Float64()*0.5)
		outcome, effective := Acked, true
		if rng.IntN(5) == 0 {
			outcome, effective, during.End = Unknown, rng.IntN(2) == 0, during.Start
		}
		switch rng.IntN(4) {
		case 0:
			s.try(s.batch("producer", false, id), 0, during, outcome, int64(len(log)))
			if effective {
				log = append(log, id)
			}
		case 1:
			if s.commit(during, id, outcome); effective {
				tag = id
			}
		case 2:
			s.end(span(during.Start.Seconds(), at+0.3), int64(len(log)))
		case 3:
			s.readCommit(span(during.Start.Seconds(), at+0.3), tag)
		}
	}
	s.drain(log...)
	return s, log, tag
}

func TestAcceptsConcurrentHistoriesAndFindsStaleReadsInThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		s, log, tag := sound(rng, rapid.IntRange(1, 400).Draw(t, "operations"))
		if got := Check(&s.History).Violations; len(got) > 0 {
			t.Fatalf("a sound history was rejected: %q", got)
		}
		s.end(span(2000, 2001), int64(len(log))-1)
		s.commit(span(2000, 2001), 1<<20, Acked)
		s.readCommit(span(2002, 2003), tag)
		s.readCommit(span(1998, 1999), tag)
		got := Check(&s.History)
		if !got.breaks(LinearLog) || !got.breaks(LinearCommits) {
			t.Fatalf("a stale read was missed: %q", got.Violations)
		}
		if again := Check(&s.History); !reflect.DeepEqual(got, again) {
			t.Fatalf("the report changed from %+v to %+v", got, again)
		}
	})
}

func BenchmarkCheck(b *testing.B) {
	s, _, _ := sound(rand.New(rand.NewPCG(1, 0)), 3000)
	for b.Loop() {
		Check(&s.History)
	}
}
