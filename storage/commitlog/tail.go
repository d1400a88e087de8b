package commitlog

import "sort"

// tailEntryBytes is what one entry costs beyond its body, with the slack of the slice that holds it.
const tailEntryBytes = 96

// A tail keeps the newest bodies in memory, oldest first.
type tail struct {
	entries []tailEntry
	bytes   int
	limit   int
}

type tailEntry struct {
	start Position
	body  []byte
}

func (t *tail) add(start Position, body []byte) {
	t.entries = append(t.entries, tailEntry{start: start, body: body})
	t.bytes += len(body) + tailEntryBytes
}

// trim drops the oldest bodies until the rest fit. Those from written on stay whatever their size,
// since the disk cannot serve them yet.
func (t *tail) trim(written Position) {
	// An empty body can start exactly where the written part ends.
	for t.bytes > t.limit && !written.before(t.entries[0].start) {
		t.bytes -= len(t.entries[0].body) + tailEntryBytes
		t.entries[0] = tailEntry{}
		t.entries = t.entries[1:]
	}
}

func (t *tail) find(place Place) ([]byte, bool) {
	start := place.start()
	after := sort.Search(len(t.entries), func(i int) bool { return start.before(t.entries[i].start) })
	if after == 0 {
		return nil, false
	}
	entry := t.entries[after-1]
	from := int64(place.Offset) - int64(entry.start.Offset)
	to := from + int64(place.Length)
	if entry.start.Segment != place.Segment || to > int64(len(entry.body)) {
		return nil, false
	}
	return entry.body[from:to:to], true
}
