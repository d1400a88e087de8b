package checker

import (
	"testing"
	"time"
)

func TestAccess(t *testing.T) {
	type change struct {
		at      time.Duration
		revokes bool
		outcome Outcome
	}
	grant, revoke := change{10, false, Acked}, change{30, true, Acked}
	for name, test := range map[string]struct {
		changes []change
		at      time.Duration
		served  bool
		want    string
	}{
		"served with the right":            {[]change{grant, revoke}, 20, true, ""},
		"served within the bound":          {[]change{grant, revoke}, 41, true, ""},
		"served beyond the bound":          {[]change{grant, revoke}, 42, true, RevokedInTime},
		"served after a doubtful revoke":   {[]change{grant, {30, true, Unknown}}, 90, true, ""},
		"served by a grant that came late": {[]change{{5, false, Unknown}, grant, revoke}, 90, true, ""},
		"served after a second grant":      {[]change{grant, revoke, {50, false, Acked}}, 90, true, ""},
		"served with no grant":             {nil, 20, true, NeverGranted},
		"served before the grant":          {[]change{grant}, 5, true, NeverGranted},
		"served after a refused grant":     {[]change{{10, false, Refused}}, 20, true, NeverGranted},
		"refused with no grant":            {nil, 20, false, ""},
		"refused just after the grant":     {[]change{grant}, 20, false, ""},
		"refused with the right":           {[]change{grant, revoke}, 25, false, RightsHonoured},
		"refused during the revocation":    {[]change{grant, revoke}, 30, false, ""},
	} {
		h, v := &History{}, &verdict{counts: map[string]int{}}
		h.RecordRightChange("another", false, 0)
		for _, c := range test.changes {
			recorded := h.RecordRightChange("alice", c.revokes, c.at*time.Second)
			recorded.End, recorded.Outcome = recorded.Start+time.Second, c.outcome
		}
		h.RecordRightUse(RightUse{Span: Span{test.at * time.Second, (test.at + 1) * time.Second}, User: "alice", Served: test.served})
		got := ""
		if checkAccess(h, v); len(v.violations) > 0 {
			got = v.violations[0].Promise
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
