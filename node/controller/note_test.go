package controller

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"tercet/node/shard"
)

// note is about no topic if the name is empty.
func note(topic, key, text string) Command {
	n := &Note{Key: key, Text: text}
	if topic != "" {
		n.Topic = new(idOf(topic))
	}
	return Command{Note: n}
}

func TestNotes(t *testing.T) {
	const name = "%RETRY%a|b"
	r := newRig(t, genesisOf(1, 1))
	r.do(create(name, 1, 1), note("", "x/2", "two"), note("", "x/1", "one"), note("", "y", "other"), note(name, "k", "old"))
	before := r.Topic(name)
	r.restart()
	r.do(note("", "y", ""), note("", "never", ""), note(name, "k", "new"), note(name, "gone", "1"), note(name, "gone", ""), grow(name, 2))
	for range 2 {
		wantEqual(t, "keys", r.NoteKeys(""), []string{"x/1", "x/2"})
		wantEqual(t, "keys with a prefix", r.NoteKeys("x/2"), []string{"x/2"})
		wantEqual(t, "a text", r.Note("x/1"), "one")
		owner, _ := r.TopicOfPartition(1)
		wantEqual(t, "the topic's notes", owner.Notes, map[string]string{"k": "new"})
		r.restart()
	}
	held := r.Topic(name)
	r.do(note(name, "k", "newer"), remove(name), create(name, 1, 1))
	wantEqual(t, "topics that were handed out", before.Notes["k"]+" "+held.Notes["k"], "old new")
	wantEqual(t, "the notes of a new topic of that name", len(r.Topic(name).Notes), 0)
	wantEqual(t, "Kafka refuses the name", errors.Is(CheckKafkaName(name), ErrInvalidName), true)
}

func TestNoteLimits(t *testing.T) {
	r := newRig(t, genesisOf(1, 1))
	r.do(create("a", 1, 1))
	for i := range maxNotesPerTopic {
		r.do(note("a", fmt.Sprint(i), "text"))
	}
	for i := range MaxNotes {
		r.notes[fmt.Sprint(i)] = "text"
	}
	wantEqual(t, "an unknown topic", r.submit(note("b", "k", "text").Encode()).Err, ErrUnknownTopic)
	for _, topic := range []string{"", "a"} {
		wantEqual(t, "one too many", r.submit(note(topic, "new", "text").Encode()).Err, ErrLimit)
		wantEqual(t, "too long", r.submit(note(topic, "0", strings.Repeat("x", MaxNoteBytes)).Encode()).Err, ErrLimit)
		r.do(note(topic, "0", strings.Repeat("x", MaxNoteBytes-1)), note(topic, "new", ""), note(topic, "1", ""), note(topic, "new", "text"))
	}
}

func TestChangedAfter(t *testing.T) {
	r := newRig(t, genesisOf(1, 1))
	changed := func(index uint64) string { return fmt.Sprint(r.ChangedAfter(index)) }
	first := r.do(create("b", 1, 1), create("c", 1, 1), create("d", 1, 1)).Index
	r.submit(create("d", 1, 1).Encode())
	last := r.do(grow("c", 2), create("a", 1, 1), remove("a"), note("b", "k", "text"), note("", "d", "text")).Index
	wantEqual(t, "since the first", changed(first), "[a b c] true")
	wantEqual(t, "since the last", changed(last), "[] true")
	r.restart()
	wantEqual(t, "after a restart", changed(first), "[] false")
	next := r.do(grow("d", 2)).Index
	wantEqual(t, "from before the restart", changed(first), "[d] false")
	wantEqual(t, "from after it", changed(next-1), "[d] true")
}

// An entry holds many commands, so the journal can be cut in the middle of one.
func TestAFullJournalNeverPassesForComplete(t *testing.T) {
	const perEntry, entries = 3, maxJournalEntries
	m := NewMachine(genesisOf(1, 1))
	for i := range perEntry * entries {
		topic := &Topic{Name: fmt.Sprint(i), ID: idOf(fmt.Sprint(i))}
		m.put(topic)
		m.Apply(&shard.Applying{Index: uint64(1 + i/perEntry)}, note(topic.Name, "k", "text").Encode())
	}
	oldest := uint64(entries)
	for _, known := m.ChangedAfter(oldest - 1); known && oldest > 1; _, known = m.ChangedAfter(oldest - 1) {
		oldest--
	}
	names, _ := m.ChangedAfter(oldest)
	wantEqual(t, "the changes since the oldest known entry", len(names), perEntry*int(entries-oldest))
	if len(names) < maxJournalEntries/2-perEntry || len(m.journal.entries) > maxJournalEntries {
		t.Errorf("it knows %d changes, and keeps %d", len(names), len(m.journal.entries))
	}
}
