package broker

import (
	"maps"
	"time"
)

const (
	maxSetbacks = 10_000
	// setbackGrace is how long after its next try a message may yet be heard to have failed again.
	setbackGrace = 30 * time.Second
)

// A Setback is a message that a guest of a group has failed, and sent back to be tried again.
type Setback struct {
	Topic, MessageID string
	Failures         int64
	// Wait is how long it is until the next try.
	Wait time.Duration
}

type setback struct {
	Setback
	dueAt time.Duration
}

// NoteSetback keeps, for operators, the message that a group has failed most often. With last, it is not tried again.
func (g Group) NoteSetback(s Setback, last bool) {
	b, now := g.broker, g.broker.loop.Uptime()
	if b.setbacks == nil {
		b.setbacks = map[string]setback{}
	}
	switch worst, found := g.Setback(); {
	case last:
		if worst.MessageID == s.MessageID {
			delete(b.setbacks, g.name)
		}
	case found && worst.Failures > s.Failures:
	case found || len(b.setbacks) < maxSetbacks:
		b.setbacks[g.name] = setback{s, now + s.Wait}
	default:
		maps.DeleteFunc(b.setbacks, func(_ string, old setback) bool { return now > old.dueAt+setbackGrace })
	}
}

// Setback is the worst that this node has heard of, unless its next try is long past.
func (g Group) Setback() (_ Setback, found bool) {
	s, found := g.broker.setbacks[g.name]
	left := s.dueAt - g.broker.loop.Uptime()
	s.Wait = max(left, 0)
	return s.Setback, found && left > -setbackGrace
}
