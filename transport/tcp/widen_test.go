package tcp

import (
	"testing"

	"tercet/transport"
)

func TestWideningTheWindowResumesReading(t *testing.T) {
	s := newServer(t, nil)
	l := s.connect(transport.Window{Frames: 1, Bytes: 1})
	l.send(frameSized(100), frameSized(100), frameSized(100))
	next(t, l.frames)
	quiet(t, l.frames)
	s.do(func() { l.conn.Widen(2, 1<<20) })
	next(t, l.frames)
	quiet(t, l.frames)
}
