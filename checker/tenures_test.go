package checker

import "testing"

func TestTenures(t *testing.T) {
	for name, c := range map[string]struct {
		second Tenure
		broken bool
	}{
		"granted in the middle of the first":     {Tenure{Group: "group", Granted: span(4, 5)}, true},
		"granted after the first was last heard": {Tenure{Group: "group", Granted: span(9, 11)}, false},
		"a late answer from before the first":    {Tenure{Group: "group", Granted: span(0, 5)}, false},
		"in another group":                       {Tenure{Group: "other", Granted: span(4, 5)}, false},
		"of a topic that was made again":         {Tenure{Group: "group", Granted: span(4, 5), Incarnation: [16]byte{1}}, false},
	} {
		var s story
		s.three()
		c.second.Client, c.second.Partition = "second", orders
		s.RecordTenure(&c.second)
		s.RecordTenure(&Tenure{Client: "first", Group: "group", Partition: orders, Granted: span(1, 2), Vouched: span(0, 10).End})
		if report := Check(&s.History); report.breaks(OneOwner) != c.broken {
			t.Errorf("%s: %v", name, report.Violations)
		}
	}
}
