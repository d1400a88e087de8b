package checker

import (
	"slices"
	"time"
)

// A Survey is what a name server listed once it had been given time to converge, and what was true.
type Survey struct {
	At     time.Duration
	Server string
	// Listed and Actual name each broker and each topic once, in any order.
	Listed, Actual []string
}

// RecordSurvey records the last answer of a name server in one state of the cluster.
func (h *History) RecordSurvey(survey Survey) { h.surveys = append(h.surveys, survey) }

// Differences returns what the name server listed wrongly, and what it left out.
func (s Survey) Differences() (extra, missing []string) {
	missing = slices.Clone(s.Actual)
	for _, item := range s.Listed {
		if at := slices.Index(missing, item); at >= 0 {
			missing = slices.Delete(missing, at, at+1)
		} else {
			extra = append(extra, item)
		}
	}
	return extra, missing
}

func checkSurveys(h *History, v *verdict) {
	for _, survey := range h.surveys {
		if extra, missing := survey.Differences(); len(extra)+len(missing) > 0 {
			v.broken(RoutesConverge, "at %s, %s still listed %q, and lacked %q", seconds(survey.At), survey.Server, extra, missing)
		}
	}
}
