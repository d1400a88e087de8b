package tcp

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"tercet/transport"
)

type borrowing struct{ sized }

func (borrowing) KeepsNoFrame()                    {}
func (borrowing) Decode(frame []byte) (any, error) { return bytes.Clone(frame), nil }

func TestFramesSurviveAnyCutting(t *testing.T) { cutFrames(t, sized{}) }

func TestLentFramesSurviveAnyCutting(t *testing.T) { cutFrames(t, borrowing{}) }

func cutFrames(t *testing.T, decoder transport.Decoder) {
	s := newServer(t, nil)
	s.decoder = decoder
	l := s.connect(wide)
	sizes := rapid.OneOf(rapid.IntRange(4, 64), rapid.IntRange(readBufferBytes-4, readBufferBytes+4),
		rapid.IntRange(smallFrameBytes-2, 2*smallFrameBytes), rapid.IntRange(aheadBytes-4, 2*aheadBytes))
	rapid.Check(t, func(r *rapid.T) {
		var frames [][]byte
		for _, size := range rapid.SliceOfN(sizes, 1, 8).Draw(r, "sizes") {
			frames = append(frames, frameSized(size))
		}
		for stream := slices.Concat(frames...); len(stream) > 0; {
			cut := rapid.IntRange(1, len(stream)).Draw(r, "cut")
			if _, err := l.client.Write(stream[:cut]); err != nil {
				r.Fatal(err)
			}
			stream = stream[cut:]
		}
		for i, want := range frames {
			if !bytes.Equal(next(t, l.frames), want) {
				r.Fatalf("frame %d differs", i)
			}
			s.do(func() { l.conn.Release(len(want)) })
		}
	})
}

func TestTheCauseOfAnEndComesLastAndOnce(t *testing.T) {
	is := func(want error) func(error) bool { return func(err error) bool { return errors.Is(err, want) } }
	says := func(want string) func(error) bool {
		return func(err error) bool { return strings.Contains(err.Error(), want) }
	}
	s := newServer(t, nil)
	bystander := s.connect(wide)
	for name, test := range map[string]struct {
		tail    []byte
		matches func(error) bool
	}{
		"between frames":   {nil, is(io.EOF)},
		"inside a prefix":  {[]byte{0, 0}, is(io.ErrUnexpectedEOF)},
		"inside a frame":   {frameSized(100)[:50], is(io.ErrUnexpectedEOF)},
		"in a large frame": {frameSized(100_000)[:readBufferBytes], is(io.ErrUnexpectedEOF)},
		"oversized":        {[]byte{0x7f, 0, 0, 0}, is(errRefused)},
		"undersized":       {[]byte{0, 0, 0, 3}, says("less than its prefix")},
		"undecodable":      {frameOf("refuse"), is(errRefused)},
		"decoder panic":    {frameOf("panic"), says("decoder bug")},
	} {
		l := s.connect(wide)
		if _, err := l.client.Write(append(frameOf("first"), test.tail...)); err != nil {
			t.Fatal(err)
		}
		l.client.Close()
		if cause := next(t, l.closed); !test.matches(cause) {
			t.Errorf("%s: the cause is %v", name, cause)
		}
		s.do(func() { l.conn.Release(9); l.conn.Send([]byte("x")); l.conn.Close() })
		if len(l.frames) != 1 || len(l.closed) != 0 {
			t.Errorf("%s: %d frames and %d more causes", name, len(l.frames), len(l.closed))
		}
	}
	bystander.send(frameOf("alive"))
	next(t, bystander.frames)
	s.do(bystander.conn.Close)
	eventually(t, func() bool { return hasRoom(s.network.budget.all, s.network.limits.BudgetBytes) })
}

func TestTheWindowStopsReading(t *testing.T) {
	s := newServer(t, nil)
	for _, window := range []transport.Window{{Frames: 2, Bytes: 1 << 20}, {Frames: 100, Bytes: 101}} {
		l := s.connect(window)
		l.send(frameSized(100), frameSized(100), frameSized(100), frameSized(100))
		next(t, l.frames)
		next(t, l.frames)
		quiet(t, l.frames)
		s.do(func() { l.conn.Release(100) })
		next(t, l.frames)
		quiet(t, l.frames)
	}
}

func TestSendKeepsOrderAndReportsTheDrain(t *testing.T) {
	s := newServer(t, nil)
	l := s.connect(wide)
	large := frameSized(24 << 20)
	want := slices.Clone(large)
	drained := make(chan int, 2)
	s.do(func() {
		l.conn.Send(nil, large)
		if unsent := l.conn.Unsent(); unsent != len(large) {
			t.Errorf("Unsent is %d", unsent)
		}
		l.conn.OnDrain(func() { t.Error("a replaced function ran") })
		l.conn.OnDrain(func() { drained <- l.conn.Unsent() })
	})
	parts := make([][]byte, 2)
	for i := range 1500 {
		s.do(func() { parts[0], parts[1] = large[i:i+1], large[:3]; l.conn.Send(parts...) })
		want = append(append(want, large[i]), large[:3]...)
	}
	quiet(t, drained)
	got := make([]byte, len(want))
	if _, err := io.ReadFull(l.client, got); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("the bytes differ (error %v)", err)
	}
	if unsent := next(t, drained); unsent != 0 {
		t.Fatalf("drained with %d unsent", unsent)
	}

	s.do(func() {
		returned := false
		l.conn.OnDrain(func() {
			if returned {
				drained <- 0
			}
		})
		returned = true
	})
	next(t, drained)
}

func TestCloseSendsWhatIsQueuedDespiteUnreadInput(t *testing.T) {
	s := newServer(t, func(l *Limits) { l.Linger = patience })
	l := s.connect(transport.Window{Frames: 1, Bytes: 1})
	if _, err := l.client.Write(slices.Concat(frameOf("read"), frameSized(20_000))); err != nil {
		t.Fatal(err)
	}
	next(t, l.frames)
	want := frameSized(8 << 20)
	s.do(func() {
		l.conn.Send(want)
		l.conn.OnDrain(func() { t.Error("OnDrain ran after Close") })
		l.conn.Close()
		l.conn.Close()
		l.conn.Send([]byte("too late"))
	})
	if got, err := io.ReadAll(l.client); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("read %d of %d bytes: %v", len(got), len(want), err)
	}
	quiet(t, l.closed)
	quiet(t, l.frames)
}

func TestCloseGivesUpOnAnEndThatDoesNotRead(t *testing.T) {
	s := newServer(t, func(l *Limits) { l.Linger = 20 * time.Millisecond })
	l := s.connect(wide)
	s.do(func() { l.conn.Send(make([]byte, 32<<20)); l.conn.Close() })
	eventually(t, func() bool { return s.listener.open.Load() == 0 })
}

func TestStalledEndsAreClosedAndIdleOnesAreNot(t *testing.T) {
	s := newServer(t, func(l *Limits) {
		l.PaceInterval, l.ReadStall = 10*time.Millisecond, 200*time.Millisecond
		l.WriteStall = 20 * time.Millisecond
	})
	idle := s.connect(wide)
	idle.send(frameSized(100_000))
	next(t, idle.frames)

	deaf := s.connect(wide)
	s.do(func() { deaf.conn.Send(make([]byte, 32<<20)) })
	stalled := []*link{deaf}
	for _, sent := range []int{2, 100, 50_000} {
		l := s.connect(wide)
		l.send(frameSized(100_000)[:sent])
		stalled = append(stalled, l)
	}
	for i, l := range stalled {
		if cause := next(t, l.closed); !errors.Is(cause, ErrStalled) {
			t.Errorf("connection %d: the cause is %v", i, cause)
		}
	}
	quiet(t, idle.closed)
}

func TestTheConnectionLimit(t *testing.T) {
	s := newServer(t, func(l *Limits) { l.Connections = 2 })
	first, _ := s.connect(wide), s.connect(wide)
	if _, err := s.dial().Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Fatalf("a connection over the limit got %v", err)
	}
	first.client.Close()
	eventually(t, func() bool { return s.listener.open.Load() == 1 })
	s.connect(wide)
}

func TestListenersShareALimitButCannotLockEachOtherOut(t *testing.T) {
	first := newServer(t, func(l *Limits) { l.AllConnections = assuredConnections + 1 })
	other, err := first.network.Listen("127.0.0.1:0", func(c transport.Conn) { first.accepted <- c })
	if err != nil {
		t.Fatal(err)
	}
	defer first.do(other.Close)
	second := &server{t: t, loop: first.loop, network: first.network, accepted: first.accepted, listener: other.(*listener)}
	for _, s := range []*server{first, second} {
		for range assuredConnections {
			s.connect(wide)
		}
	}
	for _, s := range []*server{first, second} {
		if _, err := s.dial().Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Fatalf("a connection over the shared limit got %v", err)
		}
	}
}

func TestDialListenAndCloseTheListener(t *testing.T) {
	s := newServer(t, nil)
	dial := func() (conn transport.Conn, err error) {
		done := make(chan struct{})
		s.do(func() {
			s.network.Dial(s.address(), func(c transport.Conn, e error) { conn, err = c, e; close(done) })
		})
		next(t, done)
		return conn, err
	}
	conn, err := dial()
	if err != nil || conn.RemoteAddress() != s.address() {
		t.Fatalf("dialed %v: %v", conn, err)
	}
	accepted := s.start(nil, next(t, s.accepted), wide)

	if _, err := s.network.Listen(s.address(), nil); !errors.Is(err, syscall.EADDRINUSE) {
		t.Fatalf("a second Listen gave %v", err)
	}
	s.do(s.listener.Close)
	if conn, err := dial(); conn != nil || err == nil {
		t.Fatal("dialed a closed listener")
	}

	s.do(func() { conn.Send(frameOf("still open")); conn.Close() })
	next(t, accepted.frames)
	if cause := next(t, accepted.closed); !errors.Is(cause, io.EOF) {
		t.Fatalf("the cause is %v", cause)
	}
}

// The socket fills up in the middle of one of these, and the writer takes over from the loop.
func TestSmallWritesKeepOrderWhenTheSocketFills(t *testing.T) {
	s := newServer(t, nil)
	l := s.connect(wide)
	part := frameSized(maxQuickWriteBytes/2 - 1)
	var want []byte
	for waiting := 0; waiting <= len(part); want = append(want, part...) {
		s.do(func() { waiting = l.conn.Unsent(); l.conn.Send(part[:7], part[7:]) })
	}
	got := make([]byte, len(want))
	if _, err := io.ReadFull(l.client, got); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("the bytes differ (error %v)", err)
	}
}

func TestAClosedConnectionReturnsItsBuffer(t *testing.T) {
	s := newServer(t, nil)
	l := s.connect(transport.Window{Frames: 1, Bytes: 1})
	if _, err := l.client.Write(bytes.Repeat(frameSized(readBufferBytes), 3)); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		next(t, l.frames)
		s.do(func() { l.conn.Release(readBufferBytes) })
	}
	next(t, l.frames)
	s.do(l.conn.Close)
	buffers := s.network.ahead
	eventually(t, func() bool { return int64(len(buffers.free)) == buffers.made.Load() })
}
