// Package offline checks and salvages the data directory of a node that is stopped. It never writes there.
//
// Both jobs start with a survey. It restores the last checkpoint if the index is sound, applies the entries
// after it, or else all that survive, and notes in a scratch catalog where each batch lies. Memory so grows
// with partitions, groups and held messages, and not with the messages in topics.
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
	Topic       string `json:"topic"`
	Partition   int32  `json:"partition"`
	FirstOffset int64  `json:"first_offset"`
	LastOffset  int64  `json:"last_offset"`
}

func (m *Messages) String() string {
	offsets := fmt.Sprintf("offsets %d to %d", m.FirstOffset, m.LastOffset)
	if m.LastOffset < 0 {
		offsets = fmt.Sprintf("from offset %d", m.FirstOffset)
	} else if m.LastOffset == m.FirstOffset {
		offsets = fmt.Sprintf("offset %d", m.FirstOffset)
	}
	return fmt.Sprintf("topic %q, partition %d, %s", m.Topic, m.Partition, offsets)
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
	// HeldMessages counts the delayed and undecided messages, which are in no topic yet.
	HeldMessages int `json:"held_messages,omitempty"`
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
		if last.Messages != nil && last.File == p.File && last.Cause == p.Cause && last.Topic == p.Topic &&
			last.Partition == p.Partition && last.LastOffset >= 0 && last.LastOffset+1 == p.FirstOffset {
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
