package amqp

import (
	"time"

	"tercet/node/amqp091"
	"tercet/node/exchange"
)

// A binding that was made through another node must route the next publish here. So a command that reads the
// topology first waits for a round of catching up that began after it arrived. One round serves all that wait.

const (
	freshRetry = 20 * time.Millisecond
	// queueTrust is how long after a round a queue is taken to exist. It is less than a deletion waits for the
	// queue's shard, which from then on refuses messages by itself.
	queueTrust = 1500 * time.Millisecond
	// Trust that is used this close to its end is renewed, so that steady publishes never wait for a round.
	trustRenewal = queueTrust / 3
)

type freshness struct {
	// Rounds are counted from 1. finished is the last that succeeded.
	started, finished uint64
	// trustedUntil is queueTrust after the start of that one.
	trustedUntil time.Duration
	running      bool
	waiting      []*channel
}

// next is the first round that covers a command that arrives now.
func (f *freshness) next() uint64 { return f.started + 1 }

func (s *Server) isFresh(cmd *command) bool { return s.fresh.finished >= cmd.round }

// knows reports whether a queue can be used with no round. Until the first, it may be one that a restart has ended.
func (s *Server) knows(queue exchange.Name) bool {
	left := s.fresh.trustedUntil - s.Loop.Uptime()
	if 0 < left && left < trustRenewal {
		s.startRound()
	}
	return left > 0 && s.Broker.Queue(queue) != nil
}

// awaitFresh pauses a channel until the round that is running, or the next, has ended.
func (s *Server) awaitFresh(ch *channel) {
	ch.busy, s.fresh.waiting = true, append(s.fresh.waiting, ch)
	s.startRound()
}

func (s *Server) startRound() {
	f := &s.fresh
	if f.running {
		return
	}
	f.running = true
	s.Loop.Later(func() {
		f.started++
		began := s.Loop.Uptime()
		s.Broker.Freshen(func(err error) {
			if err == nil {
				f.finished, f.trustedUntil = f.started, began+queueTrust
				s.Loop.Later(func() { s.endRound(nil) })
			} else {
				s.Loop.After(freshRetry, func() { s.endRound(err) })
			}
		})
	})
}

func (s *Server) endRound(err error) {
	waiting := s.fresh.waiting
	s.fresh.running, s.fresh.waiting = false, nil
	for _, ch := range waiting {
		if err != nil && len(ch.commands) > 0 && s.Loop.Uptime()-ch.commands[0].arrivedAt > isolationPatience {
			ch.current = ch.commands[0].method.ID()
			ch.fail(amqp091.InternalError.Errorf("this node cannot learn the cluster's queues and exchanges: %v", err))
		}
		ch.resume()
	}
}
