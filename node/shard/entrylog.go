package shard

import (
	"fmt"
	"slices"
	"sort"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"tercet/storage/commitlog"
)

// keptSlots is how many checkpointed entries stay in the window, for followers that lag a little.
const keptSlots = 1024

// An entryLog is one shard's view of the commit log: the term of every entry, and the places of
// the newest. The places of older ones are in the index.
//
// window[i] is entry first+i. Entries up to indexed are in a checkpoint, or one being written, and
// only those ever leave the window.
type entryLog struct {
	terms   []termStart
	first   uint64
	window  []slot
	indexed uint64
}

// A termStart is the first entry of a term.
type termStart struct{ index, term uint64 }

type slot struct {
	place commitlog.Place
	// entry is held until it is applied. After that the log's cache decides what stays in memory.
	entry *pb.Entry
}

func (l *entryLog) last() uint64 { return l.first + uint64(len(l.window)) - 1 }

// append voids the entries from this one's index on, and adds it.
func (l *entryLog) append(entry *pb.Entry, place commitlog.Place) {
	index := entry.GetIndex()
	if index <= l.indexed || index > l.last()+1 {
		panic(fmt.Sprintf("shard: entry %d is outside (%d, %d]", index, l.indexed, l.last()+1))
	}
	clear(l.window[index-l.first:])
	l.window = append(l.window[:index-l.first], slot{place: place, entry: entry})
	for len(l.terms) > 0 && l.terms[len(l.terms)-1].index >= index {
		l.terms = l.terms[:len(l.terms)-1]
	}
	if l.termAt(index) != entry.GetTerm() {
		l.terms = append(l.terms, termStart{index: index, term: entry.GetTerm()})
	}
}

func (l *entryLog) termAt(index uint64) uint64 {
	after := sort.Search(len(l.terms), func(i int) bool { return l.terms[i].index > index })
	if after == 0 {
		return 0
	}
	return l.terms[after-1].term
}

// release lets go of an entry that is being applied, and returns its place.
func (l *entryLog) release(index uint64) commitlog.Place {
	s := &l.window[index-l.first]
	s.entry = nil
	return s.place
}

// shrink drops old slots, of those up to the index, whose places can now be read from the index.
func (l *entryLog) shrink(through uint64) {
	if through+1 > l.first+keptSlots {
		count := through + 1 - l.first - keptSlots
		l.window = slices.Clone(l.window[count:])
		l.first += count
	}
}

// raftStorage is a replica as Raft's [raft.Storage]. It never blocks: for an entry that is not in
// memory it starts a read, and tells Raft to try later.
type raftStorage struct{ *Replica }

func (s raftStorage) InitialState() (*pb.HardState, *pb.ConfState, error) {
	state := &pb.HardState{Term: new(s.term), Vote: new(s.vote), Commit: new(s.commit)}
	return state, s.members.confState(), nil
}

func (s raftStorage) FirstIndex() (uint64, error) { return 1, nil }

func (s raftStorage) LastIndex() (uint64, error) { return s.log.last(), nil }

func (s raftStorage) Term(index uint64) (uint64, error) {
	if index > s.log.last() {
		return 0, raft.ErrUnavailable
	}
	return s.log.termAt(index), nil
}

func (s raftStorage) Entries(low, high, maxSize uint64) ([]*pb.Entry, error) {
	var entries []*pb.Entry
	var size uint64
	for index := low; index < high; index++ {
		entry := s.entryInMemory(index)
		if entry == nil {
			break
		}
		if size += uint64(len(entry.Data)) + entryOverheadBytes; size > maxSize && len(entries) > 0 {
			break
		}
		entries = append(entries, entry)
	}
	if len(entries) == 0 {
		s.prefetch(low)
		return nil, raft.ErrCompacted
	}
	s.catchUp.consumed(low + uint64(len(entries)))
	return entries, nil
}

// Snapshot is what Raft asks for after ErrCompacted. Refusing makes it ask for the entries again.
func (s raftStorage) Snapshot() (*pb.Snapshot, error) {
	return nil, raft.ErrSnapshotTemporarilyUnavailable
}

// entryOverheadBytes is charged for each entry, so that a run of empty ones is bounded too.
const entryOverheadBytes = 32

func (r *Replica) entryInMemory(index uint64) *pb.Entry {
	if l := &r.log; index >= l.first {
		s := l.window[index-l.first]
		if s.entry != nil {
			return s.entry
		}
		if data, ok := r.host.Store.Log.Cached(s.place); ok {
			return newEntry(l.termAt(index), index, data)
		}
	}
	return r.catchUp.entry(index)
}

func newEntry(term, index uint64, data []byte) *pb.Entry {
	// One allocation for the entry and the numbers that it points to.
	e := &struct {
		entry       pb.Entry
		term, index uint64
	}{term: term, index: index}
	e.entry.Term, e.entry.Index, e.entry.Data = &e.term, &e.index, data
	return &e.entry
}
