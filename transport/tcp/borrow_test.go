package tcp

import (
	"bytes"
	"io"
	"runtime"
	"testing"
	"time"
	"weak"
)

func TestAClientThatDoesNotReadPinsOnlyWhatItIsOwed(t *testing.T) {
	s := newServer(t, func(l *Limits) { l.Borrow = time.Millisecond })
	l := s.connect(wide)
	want := frameSized(24 << 20)
	// The first entry's message is in the writer's hand when it has to wait, and the second comes later.
	for _, before := range [][]byte{want, nil} {
		var pinned weak.Pointer[byte]
		s.do(func() {
			entry := frameSized(1 << 20)
			pinned, want = weak.Make(&entry[0]), append(want, entry[100:700]...)
			l.conn.Send(before, entry[100:700])
		})
		eventually(t, func() bool { runtime.GC(); return pinned.Value() == nil })
	}
	got := make([]byte, len(want))
	if _, err := io.ReadFull(l.client, got); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("the bytes differ (error %v)", err)
	}
}
