package rocketmq

import (
	"time"

	"tercet/node/auth"
	"tercet/node/remoting"
)

const (
	// quotaPatience is how long a request waits for its user's quota. Producers give up after 3 s, and would then
	// send again what may yet be stored.
	quotaPatience = 2 * time.Second
	// quotaRetry is the longest that a request waits without looking at its quota and its rights again.
	quotaRetry = time.Second
)

// pace calls done once the user has paid for its earlier bytes, or with the reason why the request cannot go on.
func (r *request) pace(direction auth.Direction, done func(error)) {
	s, wait := r.conn.server, r.session.Charge(direction, 0)
	// Nobody hears the refusal of a one-way request. It waits for as long as it takes nothing that others need.
	patient := r.IsOneWay() && r.size <= smallFrame && !r.conn.closed && s.unanswered <= maxUnansweredForPulls
	switch {
	case wait == 0:
		done(r.authorize())
	case r.age()+wait > quotaPatience && !patient:
		done(refuse(remoting.Unavailable, "user %q is over its byte-rate quota; try again in %v", r.session.User(), wait.Round(time.Millisecond)))
	default:
		s.Loop.After(min(wait, quotaRetry), func() { r.pace(direction, done) })
	}
}

// paced makes a handler wait for the quota.
func paced(direction auth.Direction, handle func(*Server, *request)) func(*Server, *request) {
	return func(s *Server, r *request) {
		r.pace(direction, func(err error) {
			if !r.failed(err) {
				handle(s, r)
			}
		})
	}
}

// chargeFor counts messages that are about to be handed out.
func (r *request) chargeFor(messages ...[]byte) [][]byte {
	size := 0
	for _, message := range messages {
		size += len(message)
	}
	r.session.Charge(auth.Out, size)
	return messages
}

// throttle holds a pull whose user is over its quota, for as long as its client waits. It never fails one.
func (p *pulling) throttle() (held bool) {
	wait := p.session.Charge(auth.Out, 0)
	if wait == 0 {
		return false
	}
	if left := max(p.hold, quotaPatience) - p.age(); left > 0 {
		p.conn.server.Loop.After(min(wait, left, quotaRetry), p.advance)
	} else {
		p.respond(remoting.PullAgain, "the user is over its byte-rate quota", p.offset)
	}
	return true
}
