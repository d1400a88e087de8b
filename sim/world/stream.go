package world

import (
	"errors"
	"io"
	"syscall"
	"time"
)

const (
	// A stream that is held for a time in this range, drawn for each hold, times out.
	shortestPatience = 4 * time.Second
	longestPatience  = 40 * time.Second
	// longestRetransmit bounds how long held bytes wait after their link heals.
	longestRetransmit = 200 * time.Millisecond
)

// A stream is one direction of a connection. It keeps the sender's own slices, and tracks them
// by position: read <= arrived <= taken <= sent, and taken - read is at most a socket buffer.
type stream struct {
	world    *World
	link     *link
	from, to *conn

	chunks [][]byte // chunks[head:] are the bytes from read to sent
	head   int

	sent    int // given to Send
	taken   int // accepted by the sender's operating system
	arrived int // at the receiver's
	read    int

	packets     []int // for each packet on the way, the position at which it ends
	lastArrival time.Duration
	held        bool
	holds       int // how often it has been held; tells a stale timeout from a live one
	awaitsFlush bool

	// ending is io.EOF or a reset, once that is on its way behind the packets. It is the last
	// packet, and ended says that it has arrived.
	ending error
	ended  bool
}

func join(from, to *conn, l *link) {
	s := &stream{world: l.from.world, link: l, from: from, to: to}
	from.out, to.in = s, s
}

// transmit sends as much as the socket buffer has room for.
func (s *stream) transmit() {
	if s.ending != nil || s.from.gone {
		return
	}
	w := s.world
	if size := min(s.sent-s.taken, w.Tuning.SocketBytes-(s.taken-s.read)); size > 0 {
		if size > 1 && w.chance(w.Tuning.SplitChance) {
			s.launch(s.taken + 1 + w.rand.IntN(size-1))
		}
		s.taken += size
		s.launch(s.taken)
	}
	if s.taken == s.sent {
		s.from.drained()
	}
	s.resetIfUnwanted()
}

// resetIfUnwanted tells a sender that is waiting for room that its reader has closed.
func (s *stream) resetIfUnwanted() {
	if back := s.to.out; s.to.gone && s.taken < s.sent && errors.Is(back.ending, io.EOF) {
		back.ending, back.ended = nil, false
		back.finish(syscall.ECONNRESET)
	}
}

// launch joins a packet to the one before if it catches up with it. Otherwise splits would wear a
// full window down to packets of one byte.
func (s *stream) launch(end int) {
	w := s.world
	arrival := w.now + w.packetDelay()
	if last := len(s.packets) - 1; last >= 0 && (s.held || arrival <= s.lastArrival) {
		s.packets[last] = end
		return
	}
	s.packets = append(s.packets, end)
	if !s.held {
		s.lastArrival = max(s.lastArrival, arrival)
		w.queue.push(s.lastArrival, s)
	}
}

// finish ends the stream, after the bytes that are on the way.
func (s *stream) finish(how error) {
	if s.ending == nil {
		s.ending = how
		s.launch(s.taken)
	}
}

// abort resets the stream, and loses the bytes that are on the way.
func (s *stream) abort() {
	s.loseInFlight()
	s.ending, s.ended = nil, false
	s.finish(syscall.ECONNRESET)
}

func (s *stream) loseInFlight() {
	s.packets, s.taken, s.ending = s.packets[:0], s.arrived, nil
}

// run is the arrival of the oldest packet.
func (s *stream) run() {
	if s.held || len(s.packets) == 0 {
		return
	}
	if s.link.blocked() {
		s.hold()
		return
	}
	s.arrived = s.packets[0]
	s.packets = s.packets[:copy(s.packets, s.packets[1:])]
	s.ended = s.ending != nil && len(s.packets) == 0
	switch {
	case !s.to.closed:
		s.to.process.deliver(s.to)
	case s.to.gone && s.to.out.ending == nil:
		s.to.out.abort() // a host that was off no longer knows the connection
	}
}

func (s *stream) hold() {
	w := s.world
	s.held = true
	s.holds++
	s.link.held = append(s.link.held, s)
	hold := s.holds
	w.After(shortestPatience+w.upTo(longestPatience-shortestPatience), func() {
		if s.held && s.holds == hold && !s.from.closed {
			w.Stats.StreamTimeouts++
			s.from.process.deliver(call(func() { s.from.fail(syscall.ETIMEDOUT) }))
		}
	})
}

func (s *stream) release() {
	s.held = false
	s.lastArrival = max(s.lastArrival, s.world.now+s.world.upTo(longestRetransmit))
	for range s.packets {
		s.world.queue.push(s.lastArrival, s)
	}
}

// readInto fills as much of p as has arrived.
func (s *stream) readInto(p []byte) int {
	size := min(len(p), s.arrived-s.read)
	for rest := p[:size]; len(rest) > 0; {
		n := copy(rest, s.chunks[s.head])
		rest = rest[n:]
		if s.chunks[s.head] = s.chunks[s.head][n:]; len(s.chunks[s.head]) == 0 {
			s.chunks[s.head] = nil
			s.head++
		}
	}
	if 2*s.head >= len(s.chunks) {
		s.chunks = s.chunks[:copy(s.chunks, s.chunks[s.head:])]
		s.head = 0
	}
	s.read += size
	return size
}

func (s *stream) wasReset() bool { return s.ended && !errors.Is(s.ending, io.EOF) }
