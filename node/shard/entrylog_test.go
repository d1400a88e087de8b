package shard

import (
	"testing"

	"pgregory.net/rapid"

	"tercet/storage/commitlog"
)

func TestAnEntryLogFollowsTheModel(t *testing.T) {
	type modelled struct {
		term  uint64
		place commitlog.Place
	}
	rapid.Check(t, func(t *rapid.T) {
		l, model := entryLog{first: 1}, []modelled{{}}
		var written, applied, forgotten uint64
		for range rapid.IntRange(1, 20).Draw(t, "steps") {
			last := uint64(len(model) - 1)
			if rapid.IntRange(0, 2).Draw(t, "apply") == 0 {
				for through := rapid.Uint64Range(applied, last).Draw(t, "applied"); applied < through; {
					if applied++; l.release(applied).place != model[applied].place {
						t.Fatalf("entry %d has the wrong place", applied)
					}
				}
				through := rapid.Uint64Range(0, last).Draw(t, "forgotten")
				l.forgetThrough(through)
				forgotten = max(forgotten, min(through, applied))
			} else {
				// A new leader may overwrite with a term that is lower than the one it voids.
				model = model[:last+1-rapid.Uint64Range(0, last-applied).Draw(t, "voided")]
				term := max(model[len(model)-1].term+rapid.Uint64Range(0, 2).Draw(t, "terms"), 1)
				for range rapid.SampledFrom([]int{1, 2, 5, 40}).Draw(t, "entries") {
					written++
					place := commitlog.Place{Segment: written, Length: 3}
					l.append(newEntry(false, term, uint64(len(model)), nil), place)
					model = append(model, modelled{term, place})
				}
			}

			if l.last() != uint64(len(model)-1) || l.first != forgotten+1 || l.releasedBytes != 3*int(applied-forgotten) {
				t.Fatalf("the window is %d to %d with %d applied bytes; %d of %d are applied, and %d forgotten",
					l.first, l.last(), l.releasedBytes, applied, len(model)-1, forgotten)
			}
			terms := 0
			for index := uint64(1); index <= l.last(); index++ {
				want := model[index]
				if want.term != model[index-1].term {
					terms++
				}
				if got := l.termAt(index); got != want.term {
					t.Fatalf("entry %d is of term %d, want %d", index, got, want.term)
				}
				if index < l.first {
					continue
				}
				s := l.window[index-l.first]
				if s.place != want.place || (s.entry == nil) != (index <= applied) {
					t.Fatalf("entry %d has slot %+v, want %+v", index, s, want.place)
				}
			}
			if len(l.terms) != terms {
				t.Fatalf("%d terms are listed, want %d", len(l.terms), terms)
			}
		}
	})
}

func TestAnEntryLogRefusesGapsAndRewritingWhatIsApplied(t *testing.T) {
	for index, wantPanic := range map[uint64]bool{2: true, 3: false, 4: false, 5: true} {
		l := entryLog{first: 1, window: make([]slot, 3, 9), released: 2}
		func() {
			defer func() {
				if cause := recover(); (cause != nil) != wantPanic {
					t.Errorf("appending entry %d: panic %v", index, cause)
				}
			}()
			l.append(newEntry(false, 1, index, nil), commitlog.Place{})
		}()
	}
}
