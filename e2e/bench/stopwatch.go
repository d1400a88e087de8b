package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const (
	// pacedRate is the messages a second at which latency is measured.
	pacedRate     = 1500
	pacedInterval = time.Second / pacedRate
)

// A stopwatch offers messages at a fixed rate, and times each from when it was due until a consumer has it. So a
// sender that is held up counts against the broker. A nil one ignores what it is told.
type stopwatch struct {
	mutex     sync.Mutex
	lastDue   time.Time
	inFlight  map[uint64]time.Time
	latencies samples // in milliseconds
}

// due returns when the next message should have been sent.
func (s *stopwatch) due() time.Time {
	if s == nil {
		return time.Time{}
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.lastDue = s.lastDue.Add(pacedInterval)
	return s.lastDue
}

// sending is called before the send. The messages that open connections come before any offer, and are not timed.
func (s *stopwatch) sending(id uint64, due time.Time) {
	if s == nil {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.inFlight != nil {
		s.inFlight[id] = due
	}
}

func (s *stopwatch) received(id uint64) {
	if s == nil {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if due, timed := s.inFlight[id]; timed {
		s.latencies = append(s.latencies, milliseconds(time.Since(due)))
	}
}

// offer lets a flow send one message at each interval, and returns their latencies. It uses a timer of the
// kernel's, since Go's wake an idle program up to a millisecond late, which is more than some brokers take.
func (s *stopwatch) offer(duration time.Duration, run flow) (samples, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	timer := os.NewFile(uintptr(fd), "timer")
	defer func() { _ = timer.Close() }()
	count := max(int(duration/pacedInterval), 1)
	ticks, interval := make(chan bool, count), unix.NsecToTimespec(int64(pacedInterval))
	s.mutex.Lock()
	s.inFlight, s.latencies = make(map[uint64]time.Time, count), make(samples, 0, count)
	s.lastDue = time.Now()
	s.mutex.Unlock()
	if err := unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Interval: interval, Value: interval}, nil); err != nil {
		return nil, err
	}
	var ticker errgroup.Group
	ticker.Go(func() error { return tick(timer, ticks) })
	if err := errors.Join(run(func() bool { return <-ticks }), ticker.Wait()); err != nil {
		return nil, err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.latencies) < count {
		return nil, fmt.Errorf("only %d of %d messages were timed", len(s.latencies), count)
	}
	return s.latencies, nil
}

// tick sends as many ticks as the channel has room for, each when it is due.
func tick(timer *os.File, ticks chan<- bool) error {
	defer close(ticks)
	var expirations [8]byte
	for left := uint64(cap(ticks)); left > 0; {
		if _, err := timer.Read(expirations[:]); err != nil {
			return err
		}
		for range min(binary.NativeEndian.Uint64(expirations[:]), left) {
			ticks <- true
			left--
		}
	}
	return nil
}
