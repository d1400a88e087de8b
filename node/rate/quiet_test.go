package rate

import (
	"slices"
	"testing"
	"time"
)

func TestRefusedLinesDoNotLengthenThePause(t *testing.T) {
	var quiet Quiet
	var allowed []time.Duration
	for _, now := range []time.Duration{0, 0, 9, 10, 19, 35, 44, 45} {
		if quiet.Allows(now, 10) {
			allowed = append(allowed, now)
		}
	}
	if want := []time.Duration{0, 10, 35, 45}; !slices.Equal(allowed, want) {
		t.Errorf("lines were allowed at %v, want %v", allowed, want)
	}
}
