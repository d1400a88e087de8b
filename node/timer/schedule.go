// Package timer is the record of one shard's held messages: those that are to be appended to a partition
// later, either at a time or once someone has decided that they should be.
//
// It holds no bodies. Those lie in a hidden partition of the shard, the holding log, one to an offset, so
// they are replicated, repaired and cleaned like any others. Package partition keeps both in step.
package timer

import "tercet/node/controller"

const (
	// MaxHeld bounds one shard's held messages. Apply enforces it.
	MaxHeld = 4_000_000

	pageEntries = 64

	// The holding log may be this much larger than twice what is held, before the oldest are moved.
	slackBytes   = 16 << 20
	slackEntries = 1 << 16
)

// A Held is one message.
type Held struct {
	// ID is the offset at which it entered the holding log. It outlasts moves.
	ID int64
	// Target is the partition that it is for, in the same shard. It is never zero.
	Target controller.PartitionID
	// DueMillis is when to append it or, while it is undecided, when to ask about it.
	DueMillis int64
	// Position counts the bytes that the holding log took before it.
	Position int64
	Bytes    uint32
	// Token must come with a decision, so that none is ever taken for another message.
	Token uint32
	// Checks counts the times that it was asked about.
	Checks    uint16
	Undecided bool
}

// A page holds the entries of pageEntries offsets in a row. Those with no target are vacant.
type page struct {
	entries [pageEntries]Held
	used    int
}

// A Schedule is replicated state, apart from its queue.
type Schedule struct {
	// pages has only those that are in use, by number.
	pages map[int64]*page
	// moved gives the offsets of the messages that are no longer at their ID.
	moved map[int64]int64
	// first is the lowest offset in use, and end follows the highest. They mean nothing while count is zero.
	first, end int64
	count      int
	bytes      int64
	perTarget  map[controller.PartitionID]int
	unsaved    map[int64]struct{}
	// queue is nil except on the leader.
	queue *Queue
}

// NewSchedule returns an empty one.
func NewSchedule() *Schedule {
	return &Schedule{
		pages: map[int64]*page{}, moved: map[int64]int64{},
		perTarget: map[controller.PartitionID]int{}, unsaved: map[int64]struct{}{},
	}
}

// Len is the number of held messages.
func (s *Schedule) Len() int { return s.count }

// First is the lowest offset that is needed, if anything is held.
func (s *Schedule) First() (offset int64, held bool) { return s.first, s.count > 0 }

// OffsetOf is where a held message lies now.
func (s *Schedule) OffsetOf(id int64) int64 {
	if offset, moved := s.moved[id]; moved {
		return offset
	}
	return id
}

// Get returns the message, if it is still held.
func (s *Schedule) Get(id int64) (Held, bool) {
	if h := s.at(s.OffsetOf(id)); h != nil && h.ID == id {
		return *h, true
	}
	return Held{}, false
}

func (s *Schedule) at(offset int64) *Held {
	if p := s.pages[offset/pageEntries]; offset >= 0 && p != nil && p.entries[offset%pageEntries].Target != 0 {
		return &p.entries[offset%pageEntries]
	}
	return nil
}

// Add notes a message at an offset beyond all others.
func (s *Schedule) Add(offset int64, h Held) {
	s.place(offset, h)
	s.unsaved[offset/pageEntries] = struct{}{}
	s.queue.add(h.ID, h.DueMillis)
}

func (s *Schedule) place(offset int64, h Held) {
	p := s.pages[offset/pageEntries]
	if p == nil {
		p = new(page)
		s.pages[offset/pageEntries] = p
	}
	if s.count == 0 {
		s.first = offset
	}
	if h.ID != offset {
		s.moved[h.ID] = offset
	}
	p.entries[offset%pageEntries], s.end = h, offset+1
	p.used++
	s.count++
	s.bytes += int64(h.Bytes)
	s.perTarget[h.Target]++
}

// Update replaces what [Schedule.Get] returned. Only the time, the checks and the decision may differ.
func (s *Schedule) Update(h Held) {
	offset := s.OffsetOf(h.ID)
	*s.at(offset) = h
	s.unsaved[offset/pageEntries] = struct{}{}
	s.queue.add(h.ID, h.DueMillis)
}

// Remove forgets a message that is held.
func (s *Schedule) Remove(id int64) {
	offset := s.OffsetOf(id)
	number, h := offset/pageEntries, s.at(offset)
	if s.perTarget[h.Target]--; s.perTarget[h.Target] == 0 {
		delete(s.perTarget, h.Target)
	}
	s.count--
	s.bytes -= int64(h.Bytes)
	*h = Held{}
	delete(s.moved, id)
	s.unsaved[number] = struct{}{}
	if s.pages[number].used--; s.pages[number].used == 0 {
		delete(s.pages, number)
	}
	if offset == s.first && s.count > 0 {
		s.first = s.nextFrom(offset)
	}
}

// nextFrom is the first offset in use from this one on, or end.
func (s *Schedule) nextFrom(offset int64) int64 {
	for ; offset < s.end && s.at(offset) == nil; offset++ {
		if s.pages[offset/pageEntries] == nil {
			offset |= pageEntries - 1
		}
	}
	return min(offset, s.end)
}

// All yields the messages in the order of the holding log. The visitor may remove the one that it is given.
func (s *Schedule) All(yield func(Held) bool) {
	for offset := s.nextFrom(s.first); offset < s.end && yield(*s.at(offset)); {
		offset = s.nextFrom(offset + 1)
	}
}

// EachFor visits the offsets in [from, to) whose messages are held for the target. It looks at no more than most, and
// returns where it stopped.
func (s *Schedule) EachFor(target controller.PartitionID, from, to, most int64, visit func(offset int64)) int64 {
	if s.perTarget[target] == 0 {
		return to
	}
	to = min(to, from+most)
	for offset := from; offset < to; offset++ {
		if h := s.at(offset); h != nil && h.Target == target {
			visit(offset)
		}
	}
	return to
}

// RemoveTargets forgets the messages for partitions that have been deleted.
func (s *Schedule) RemoveTargets(targets []controller.PartitionID) {
	affected := map[controller.PartitionID]bool{}
	for _, target := range targets {
		if s.perTarget[target] > 0 {
			affected[target] = true
		}
	}
	if len(affected) == 0 {
		return
	}
	for h := range s.All {
		if affected[h.Target] {
			s.Remove(h.ID)
		}
	}
}

// Pins reports whether a message, with those after it, keeps a holding log that is mostly spent from being
// trimmed. Moving such messages to its end costs no more, over time, than was spent. The log's end is given
// as an offset and a position.
func (s *Schedule) Pins(h Held, end, written int64) bool {
	return written-h.Position > 2*s.bytes+slackBytes || end-s.OffsetOf(h.ID) > 2*int64(s.count)+slackEntries
}
