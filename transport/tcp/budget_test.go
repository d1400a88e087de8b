package tcp

import (
	"errors"
	"slices"
	"testing"
	"time"

	"tercet/transport"
)

func (s *server) awaitWaiting(p *pool, count int32) {
	s.t.Helper()
	eventually(s.t, func() bool { return p.waiting.Load() == count })
}

func TestAFullBudgetHoldsBackOnlyLargeBudgetedFrames(t *testing.T) {
	s := newServer(t, func(l *Limits) { l.BudgetBytes = 250_000 })
	frame := frameSized(100_000)
	holder, waiter := s.connect(wide), s.connect(wide)
	holder.send(frame, frame)
	next(t, holder.frames)
	next(t, holder.frames)
	waiter.send(frame, frame)
	s.awaitWaiting(s.network.budget.all, 1)

	small, peer := s.connect(wide), s.connect(transport.Window{Frames: 8, Bytes: 1 << 20})
	small.send(frameSized(smallFrameBytes))
	next(t, small.frames)
	peer.send(frameSized(1 << 20))
	next(t, peer.frames)
	quiet(t, waiter.frames)

	s.do(func() { holder.conn.Release(len(frame)) })
	next(t, waiter.frames)
	quiet(t, waiter.frames)
	s.do(func() { holder.conn.Close(); holder.conn.Release(len(frame)) })
	next(t, waiter.frames)

	waiter.send(frame)
	s.awaitWaiting(s.network.budget.all, 1)
	s.do(waiter.conn.Close)
	eventually(t, func() bool { return hasRoom(s.network.budget.all, 250_000) })
}

func TestAFrameLargerThanTheBudgetGetsThroughAlone(t *testing.T) {
	s := newServer(t, func(l *Limits) { l.BudgetBytes, l.PaceInterval = 1<<20, patience })
	first, giant, last := s.connect(wide), s.connect(wide), s.connect(wide)
	first.send(frameSized(100_000))
	next(t, first.frames)
	giant.send(frameSized(3 << 20))
	s.awaitWaiting(s.network.budget.all, 1)
	s.do(func() { first.conn.Release(100_000) })
	next(t, giant.frames)

	last.send(frameSized(100_000))
	s.awaitWaiting(s.network.budget.all, 1)
	s.do(func() { giant.conn.Release(3 << 20) })
	next(t, last.frames)
}

func TestASlowHolderIsClosedOnlyWhileOthersWait(t *testing.T) {
	s := newServer(t, func(l *Limits) { l.BudgetBytes, l.PaceInterval = 1<<20, 5*time.Millisecond })
	slow, waiter := s.connect(wide), s.connect(wide)
	slow.send(frameSized(1 << 20)[:50_000])
	eventually(t, func() bool { return !hasRoom(s.network.budget.all, 1) })
	quiet(t, slow.closed)

	waiter.send(frameSized(100_000))
	if cause := next(t, slow.closed); !errors.Is(cause, ErrStalled) {
		t.Fatalf("the cause is %v", cause)
	}
	next(t, waiter.frames)
}

func TestStalledSendersDoNotDelayOrdinaryFrames(t *testing.T) {
	// Nobody is closed for slowness here, so the ordinary frame must not have to wait at all.
	s := newServer(t, func(l *Limits) { l.BudgetBytes, l.PaceInterval = 8<<20, time.Hour })
	ordinary, huge := frameSized(1<<20), frameSized(4<<20)
	for range 20 {
		s.connect(wide).send(ordinary[:100])
		s.connect(wide).send(huge[:50_000])
	}
	s.awaitWaiting(s.network.budget.arrivingHuge, 19)
	l := s.connect(wide)
	l.send(ordinary)
	next(t, l.frames)
}

// announcing tells of each frame as it is decoded.
type announcing struct {
	sized
	decoded chan struct{}
}

func (a announcing) Decode(frame []byte) (any, error) {
	a.decoded <- struct{}{}
	return a.sized.Decode(frame)
}

func TestSmallFramesDoNotPileUpBeforeABusyLoop(t *testing.T) {
	const room = maxQueuedBytes / smallFrameBytes
	s, decoded := newServer(t, nil), make(chan struct{}, 2*room)
	s.decoder = announcing{decoded: decoded}
	l := s.connect(transport.Window{Frames: 4 * room, Bytes: 4 * maxQueuedBytes})
	busy := make(chan struct{})
	s.loop.Post(func() { <-busy })
	func() {
		defer close(busy)
		l.send(slices.Repeat([][]byte{frameSized(smallFrameBytes)}, 2*room)...)
		for range room {
			next(t, decoded)
		}
		quiet(t, decoded)
	}()
	for range 2 * room {
		next(t, l.frames)
	}
}
