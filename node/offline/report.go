// Package offline checks and salvages the data directory of a node that is stopped. It never writes there.
//
// Both jobs start with a survey. It restores the last checkpoint if the index is sound, applies the entries
// after it, or else all that survive, and notes in a scratch catalog where each batch lies. Memory so grows
// with partitions, groups, queues and held messages, and not with the messages in topics and queues.
package offline

import (
	"fmt"
	"strings"
)

// maxProblems bounds a report.
const maxProblems = 10_000

// A Problem is damage to a file, to some messages, or both.
type Problem struct {
	// File is relative to the data directory.
	File string `json:"file,omitempty"`
	*Messages
	Cause string `json:"cause"`
}

// Messages names some offsets of a partition. LastOffset is -1 if it is not known how far they go.
type Messages struct {
	Topic string `json:"topic,omitempty"`
	// A partition that is no topic's is a queue's, or has the delayed messages of an exchange.
	Vhost       string `json:"vhost,omitempty"`
	Queue       string `json:"queue,omitempty"`
	Exchange    string `json:"exchange,omitempty"`
	Partition   int32  `json:"partition"`
	FirstOffset int64  `json:"first_offset"`
	LastOffset  int64  `json:"last_offset"`
}

// span names the offsets in [from, to) of the same partition.
func (m Messages) span(from, to int64) *Messages {
	m.FirstOffset, m.LastOffset = from, to-1
	return &m
}

func (m Messages) owner() string {
	switch {
	case m.Topic != "":
		return fmt.Sprintf("topic %q", m.Topic)
	case m.Vhost == "":
		return fmt.Sprintf("share group and topic %q", m.Queue)
	case m.Exchange != "":
		return fmt.Sprintf("delaying exchange %q in vhost %q", m.Exchange, m.Vhost)
	}
	return fmt.Sprintf("queue %q in vhost %q", m.Queue, m.Vhost)
}

func (m Messages) partition() string {
	if m.Topic == "" && m.Partition == 0 {
		return m.owner()
	}
	return fmt.Sprintf("%s, partition %d", m.owner(), m.Partition)
}

func (m Messages) String() string {
	offsets := fmt.Sprintf("offsets %d to %d", m.FirstOffset, m.LastOffset)
	if m.LastOffset < 0 {
		offsets = fmt.Sprintf("from offset %d", m.FirstOffset)
	} else if m.LastOffset == m.FirstOffset {
		offsets = fmt.Sprintf("offset %d", m.FirstOffset)
	}
	return m.partition() + ", " + offsets
}

func (p Problem) String() string {
	var parts []string
	if p.File != "" {
		parts = append(parts, p.File)
	}
	if p.Messages != nil {
		parts = append(parts, p.Messages.String())
	}
	return strings.Join(append(parts, strings.Join(strings.Fields(p.Cause), " ")), ": ")
}

// A Report says what was read intact, and what was not.
type Report struct {
	NodeID     int32 `json:"node_id"`
	Topics     int   `json:"topics"`
	Partitions int   `json:"partitions"`
	Messages   int64 `json:"messages"`
	Bytes      int64 `json:"bytes"`
	// HeldMessages counts the delayed and undecided messages, which are in no topic or queue yet.
	HeldMessages int `json:"held_messages,omitempty"`
	Exchanges    int `json:"exchanges,omitempty"`
	Bindings     int `json:"bindings,omitempty"`
	Queues       int `json:"queues,omitempty"`
	// QueuedMessages counts those that are not settled, in queues that read no topic or on their way from one.
	QueuedMessages int64 `json:"queued_messages,omitempty"`
	// GroupOffsets counts the committed offsets that a salvage kept.
	GroupOffsets int       `json:"group_offsets,omitempty"`
	Problems     []Problem `json:"problems"`
	// Unlisted counts the problems beyond the most that a report holds.
	Unlisted int `json:"unlisted_problems,omitempty"`
	// Renumbered lists the messages that a salvage kept in order, but perhaps under other offsets.
	Renumbered []*Messages `json:"renumbered,omitempty"`
	// Notes are worth knowing, and are not damage.
	Notes []string `json:"notes"`
}

// add joins a problem to the one before it, if it continues that.
func (r *Report) add(p Problem) {
	if n := len(r.Problems); n > 0 && p.Messages != nil && p.LastOffset >= 0 {
		last := r.Problems[n-1]
		if last.Messages != nil && last.File == p.File && last.Cause == p.Cause && *last.span(0, 0) == *p.span(0, 0) &&
			last.LastOffset >= 0 && last.LastOffset+1 == p.FirstOffset {
			last.LastOffset = p.LastOffset
			return
		}
	}
	if len(r.Problems) == maxProblems {
		r.Unlisted++
		return
	}
	r.Problems = append(r.Problems, p)
}

func (r *Report) note(format string, args ...any) {
	if len(r.Notes) < maxProblems {
		r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
	}
}
