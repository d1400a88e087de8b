package checker

import "testing"

func TestAnswersAboutLagAreChecked(t *testing.T) {
	for name, c := range map[string]struct {
		question Question
		broken   string
	}{
		"true":                {Question{Answers: 1, Lags: []Lag{{Messages: 12, Seconds: 3, Final: true, Unread: "t"}, {Final: true}}}, ""},
		"lost with its node":  {Question{Orphaned: true}, ""},
		"never answered":      {Question{}, AnsweredOnce},
		"answered twice":      {Question{Answers: 2, Orphaned: true}, AnsweredOnce},
		"negative":            {Question{Answers: 1, Lags: []Lag{{Messages: -1}}}, LagIsSane},
		"an age without lag":  {Question{Answers: 1, Lags: []Lag{{Seconds: 1}}}, LagIsSane},
		"a partition missing": {Question{Answers: 1, Lags: []Lag{{Messages: 7, Final: true, Unread: "t"}}}, LagIsTrue},
		"behind when drained": {Question{Answers: 1, Lags: []Lag{{Messages: 1, Final: true}}}, LagIsTrue},
	} {
		h := &History{drains: []Drain{{Partition: Partition{"t", 0}, End: 7}, {Partition: Partition{"t", 1}, First: 1, End: 6}}}
		*h.RecordQuestion(0, 1, name) = c.question
		v, got := &verdict{counts: map[string]int{}}, ""
		if checkLags(h, v); len(v.violations) > 0 {
			got = v.violations[0].Promise
		}
		if got != c.broken {
			t.Errorf("%s: broke %q, want %q", name, got, c.broken)
		}
	}
}
