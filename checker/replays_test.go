package checker

import (
	"slices"
	"testing"
	"time"
)

func TestReplaysAreJudged(t *testing.T) {
	const s = time.Second
	reported := ReplayStep{Span: Span{3 * s, 4 * s}, Offsets: []int64{7}, Outcome: Acked}
	beside, again, filtered := reported, reported, reported
	beside.End, again.Span, filtered.Class = 5*s, Span{5 * s, 6 * s}, 2
	cutShort, tooLate := ReplayStep{Span: Span{2 * s, never}}, ReplayStep{Span: Span{5 * s, never}}
	for name, c := range map[string]struct {
		steps    []ReplayStep
		listedAt time.Duration
		resting  []string
		want     []string
	}{
		"left alone":            {resting: []string{"dead"}},
		"replayed":              {steps: []ReplayStep{reported}, resting: []string{"work"}},
		"cut short, and rerun":  {steps: []ReplayStep{cutShort, reported}, resting: []string{"work", "work"}},
		"two at once":           {steps: []ReplayStep{reported, beside}, resting: []string{"work", "work"}},
		"lost":                  {steps: []ReplayStep{cutShort}, want: []string{DeadLettersKept}},
		"reported, and not out": {steps: []ReplayStep{reported}, resting: []string{"dead"}, want: []string{ReplayedArrive}},
		"still listed":          {steps: []ReplayStep{reported}, listedAt: 5 * s, resting: []string{"work"}, want: []string{ReplayedArrive}},
		"to a bystander":        {steps: []ReplayStep{reported}, resting: []string{"work", "other"}, want: []string{OnlyToOrigin}},
		"past the filter":       {steps: []ReplayStep{cutShort, filtered}, resting: []string{"work"}, want: []string{OnlyToOrigin}},
		"doubled":               {steps: []ReplayStep{reported, tooLate}, resting: []string{"work", "work"}, want: []string{ReplayedOnce}},
		"reported twice":        {steps: []ReplayStep{reported, again}, resting: []string{"work"}, want: []string{ReplayedOnce}},
	} {
		h, v := &History{}, &verdict{counts: map[string]int{}}
		h.RecordDoomed(Doomed{ID: 1, Store: "dead", Origin: "work", Class: 1})
		h.RecordListed(Listed{Span: Span{c.listedAt, c.listedAt + s}, ID: 1, Offset: 7})
		for _, step := range c.steps {
			step.Store = "dead"
			*h.RecordReplayStep("", 0, 0) = step
		}
		h.RecordResting(map[uint64][]string{1: c.resting})
		checkReplays(h, v)
		if !slices.EqualFunc(v.violations, c.want, func(got Violation, want string) bool { return got.Promise == want }) {
			t.Errorf("%s: got %q, want %q", name, v.violations, c.want)
		}
	}
}
