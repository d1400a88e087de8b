package main

import (
	"slices"
	"testing"
)

func TestAStrandNoticesWrongAndMissingMessages(t *testing.T) {
	s := newStrand("test", 2, 64)
	var bodies [][]byte
	for range 5 {
		serial, _, body := s.next()
		s.answered(serial, serial != 3)
		bodies = append(bodies, body)
	}
	changed := slices.Clone(bodies[4])
	changed[63]++
	for _, step := range []struct {
		name              string
		lane              int
		body              []byte
		redelivered, good bool
		awaited           int
	}{
		{"a message", 0, bodies[2], false, true, 3},
		{"a copy", 0, bodies[2], false, false, 3},
		{"an earlier one", 0, bodies[0], false, false, 3},
		{"a redelivered copy", 0, bodies[2], true, true, 3},
		{"one of another lane", 1, bodies[4], false, false, 3},
		{"a changed one", 0, changed, false, false, 3},
		{"a short one", 0, bodies[4][:63], false, false, 3},
		{"a refused one", 1, bodies[3], false, true, 3},
		{"the last", 0, bodies[4], false, true, 2},
	} {
		if err := s.arrived(step.lane, step.body, step.redelivered); (err == nil) != step.good || s.awaited() != step.awaited {
			t.Errorf("%s: %v, and %d are awaited", step.name, err, s.awaited())
		}
	}
}
