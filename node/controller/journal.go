package controller

import "slices"

const maxJournalEntries = 2048

// A journal lists the topics that were changed last. It is not replicated state.
type journal struct {
	// from is the first entry of the log whose changes are all listed, or zero before any is applied.
	from    uint64
	entries []journalEntry
}

type journalEntry struct {
	index uint64
	topic string
}

func (j *journal) begin(index uint64) {
	if j.from == 0 {
		j.from = index
	}
}

func (j *journal) add(index uint64, topic string) {
	if len(j.entries) == maxJournalEntries {
		const dropped = maxJournalEntries / 2
		j.from, j.entries = j.entries[dropped-1].index+1, slices.Delete(j.entries, 0, dropped)
	}
	j.entries = append(j.entries, journalEntry{index, topic})
}

// ChangedAfter lists, by name, the topics that were made, changed or deleted after an entry of the log, if
// that is still known.
func (m *Machine) ChangedAfter(index uint64) (names []string, known bool) {
	j := &m.journal
	for i := len(j.entries) - 1; i >= 0 && j.entries[i].index > index; i-- {
		names = append(names, j.entries[i].topic)
	}
	slices.Sort(names)
	return slices.Compact(names), j.from != 0 && j.from <= index+1
}
