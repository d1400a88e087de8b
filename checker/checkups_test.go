package checker

import (
	"testing"
	"time"
)

func TestCheckupsAreHeldToTheTruth(t *testing.T) {
	for name, example := range map[string]struct {
		change func(*Checkup)
		want   string
	}{
		"right":          {func(*Checkup) {}, ""},
		"silent":         {func(c *Checkup) { c.Answered = false }, DoctorAnswers},
		"slow":           {func(c *Checkup) { c.End = time.Minute }, DoctorAnswers},
		"misses a node":  {func(c *Checkup) { c.Calm, c.Down = false, []int32{2} }, DoctorFinds},
		"names a node":   {func(c *Checkup) { c.Calm, c.Down, c.BlamedNodes = false, []int32{2}, []int32{2} }, ""},
		"misses quorum":  {func(c *Checkup) { c.Calm, c.Down, c.BlamedNodes = false, []int32{2, 3}, []int32{2, 3} }, DoctorFinds},
		"misses a clock": {func(c *Checkup) { c.LeastSkew, c.MostSkew = time.Minute, time.Minute }, DoctorFinds},
		"blames a clock": {func(c *Checkup) { c.BlamedClocks = []int32{2} }, DoctorIsFair},
		"cries wolf":     {func(c *Checkup) { c.QuorumsHealthy = false }, DoctorIsFair},
	} {
		c, h, v := Checkup{Node: 1, Nodes: 3, Answered: true, QuorumsHealthy: true, Calm: true}, &History{}, &verdict{counts: map[string]int{}}
		example.change(&c)
		h.RecordCheckup(c)
		checkCheckups(h, v)
		var got string
		for _, violation := range v.violations {
			got += violation.Promise
		}
		if got != example.want {
			t.Errorf("%s: got %q, want %q", name, got, example.want)
		}
	}
}
