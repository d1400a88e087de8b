package main

import "testing"

func TestThePacerGivesGarbageRoomOnlyWhileBusy(t *testing.T) {
	p := &pacer{garbage: 256 << 20}
	var allocated uint64
	expect := func(more, live uint64, wantPercent int, wantCalmed bool) {
		t.Helper()
		allocated += more
		if percent, calmed := p.next(allocated, live); percent != wantPercent || calmed != wantCalmed {
			t.Fatalf("got %d and %v, want %d and %v", percent, calmed, wantPercent, wantCalmed)
		}
	}
	expect(1<<20, 8<<20, 100, false)
	expect(100<<20, 0, 1200, false)
	expect(1000<<20, 0, 6400, false)
	expect(1000<<20, 128<<20, 200, false)
	expect(1000<<20, 600<<20, 100, false)
	for range calmIntervals - 1 {
		expect(0, 8<<20, 400, false)
	}
	expect(0, 8<<20, 100, true)
	expect(0, 8<<20, 100, false)
}
