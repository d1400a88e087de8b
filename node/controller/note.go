package controller

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The limits on notes.
const (
	MaxNoteBytes     = 1024
	MaxNotes         = 100_000
	maxNotesPerTopic = 8
)

// A Note is a setting that only one front end understands, and that every node must know. Its JSON form is
// stored.
type Note struct {
	// Topic, if set, is what the note is about. The note is deleted with it.
	Topic *TopicID `json:"topic,omitempty"`
	Key   string   `json:"key"`
	// Text is empty to delete the note.
	Text string `json:"text,omitempty"`
}

// Note returns the text of a note that is about no topic, or "".
func (m *Machine) Note(key string) string { return m.notes[key] }

// NoteKeys lists, in order, the keys of such notes that have the prefix.
func (m *Machine) NoteKeys(prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.notes)), func(key string) bool { return !strings.HasPrefix(key, prefix) })
}

func (m *Machine) planNote(n *Note) (plan, error) {
	notes, limit, p := m.notes, MaxNotes, plan{shards: m.shards}
	if n.Topic != nil {
		if m.topicsByID[*n.Topic] == nil {
			return plan{}, ErrUnknownTopic
		}
		p.topic = new(*m.topicsByID[*n.Topic])
		notes, limit = p.topic.Notes, maxNotesPerTopic
	}
	if len(n.Key)+len(n.Text) > MaxNoteBytes || n.Text != "" && notes[n.Key] == "" && len(notes) >= limit {
		return plan{}, fmt.Errorf("%w: it keeps %d such settings, of up to %d bytes", ErrLimit, limit, MaxNoteBytes)
	}
	if p.topic != nil {
		p.topic.Notes = map[string]string{}
		maps.Copy(p.topic.Notes, notes)
		n.writeTo(p.topic.Notes)
	}
	return p, nil
}

func (m *Machine) setNote(n *Note) {
	n.writeTo(m.notes)
	m.unsavedNotes[n.Key] = struct{}{}
}

func (n *Note) writeTo(notes map[string]string) {
	if notes[n.Key] = n.Text; n.Text == "" {
		delete(notes, n.Key)
	}
}
