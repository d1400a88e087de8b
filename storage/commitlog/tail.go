package commitlog

import (
	"bytes"
	"sort"
)

// tailEntryBytes is what one entry costs beyond its body, with the slack of the slice that holds it.
const tailEntryBytes = 96

// leastTailShare of its limit is what a tail keeps while every reader is close behind the writers.
const leastTailShare = 8

// A tail keeps the newest bodies in memory, oldest first. Up to its limit, it keeps twice as much as readers have lately
// reached back for.
type tail struct {
	entries []tailEntry
	bytes   int
	limit   int

	// A period lasts until the limit has been added twice over.
	added          int
	current, prior readings
}

// readings is what the readers of one period did.
type readings struct {
	reach int
	// beyond counts the bytes that were wanted from further back than the limit.
	beyond int64
}

// noteReach hears of a reader so many bytes before the log's end. No tail would help one that is beyond the limit.
func (t *tail) noteReach(depth int64, wanted uint32) {
	if depth > int64(t.limit) {
		t.current.beyond += int64(wanted)
	} else {
		t.current.reach = max(t.current.reach, int(depth))
	}
}

// outrun reports whether readers have lately wanted more than a little of what is beyond the limit.
func (t *tail) outrun() bool { return t.current.beyond+t.prior.beyond > int64(t.limit) }

func (t *tail) wanted() int {
	return min(max(t.limit/leastTailShare, 2*t.current.reach, 2*t.prior.reach), t.limit)
}

// A tailEntry is a body, or one part of it.
type tailEntry struct {
	start Position
	body  []byte
}

func (t *tail) add(start Position, body []byte, more ...Part) {
	t.addPart(start, body)
	start.Offset += uint32(len(body))
	for _, part := range more {
		t.addPart(start, part.Bytes)
		start.Offset += uint32(len(part.Bytes))
	}
}

func (t *tail) addPart(start Position, body []byte) {
	t.entries = append(t.entries, tailEntry{start: start, body: body})
	t.bytes += len(body) + tailEntryBytes
	if t.added += len(body) + tailEntryBytes; t.added >= 2*t.limit {
		t.added, t.current, t.prior = 0, readings{}, t.current
	}
}

// trim drops the oldest bodies until the rest fit. Those from written on stay whatever their size,
// since the disk cannot serve them yet.
func (t *tail) trim(written Position) {
	// An empty body can start exactly where the written part ends.
	for wanted := t.wanted(); t.bytes > wanted && !written.before(t.entries[0].start); {
		t.bytes -= len(t.entries[0].body) + tailEntryBytes
		t.entries[0] = tailEntry{}
		t.entries = t.entries[1:]
	}
}

// find copies the bytes only if they lie in more than one part.
func (t *tail) find(place Place) ([]byte, bool) {
	start := place.start()
	after := sort.Search(len(t.entries), func(i int) bool { return start.before(t.entries[i].start) })
	if after == 0 {
		return nil, false
	}
	entry := t.entries[after-1]
	from := int64(place.Offset) - int64(entry.start.Offset)
	to := from + int64(place.Length)
	if entry.start.Segment != place.Segment || from > int64(len(entry.body)) {
		return nil, false
	}
	if to <= int64(len(entry.body)) {
		return entry.body[from:to:to], true
	}
	parts, found := [][]byte{entry.body[from:]}, uint32(len(entry.body[from:]))
	for _, next := range t.entries[after:] {
		if next.start != (Position{Segment: place.Segment, Offset: place.Offset + found}) {
			break
		}
		part := next.body[:min(uint32(len(next.body)), place.Length-found)]
		if parts, found = append(parts, part), found+uint32(len(part)); found == place.Length {
			return bytes.Join(parts, nil), true
		}
	}
	return nil, false
}
