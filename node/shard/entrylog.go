package shard

import (
	"fmt"
	"slices"
	"sort"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"tercet/storage/commitlog"
	"tercet/transport/probe"
)

const (
	// A shard keeps [Options.KeptEntries] applied entries for followers that lag, up to keptBytes of
	// them. For a follower that is catching up, it keeps patienceFactor times as much.
	keptBytes      = 256 << 20
	patienceFactor = 4
	// keptTerms is how many terms are remembered from before the window.
	keptTerms = 256
)

// An entryLog is one shard's view of the commit log: the places of its newest entries, and the terms
// of some more. A follower that needs an older entry gets a snapshot.
//
// window[i] is entry first+i. Those up to released have been applied, and only they leave the window.
type entryLog struct {
	terms    []termStart
	first    uint64
	window   []slot
	released uint64
	// releasedBytes is the size of the applied entries in the window.
	releasedBytes int
}

// A termStart is the first entry of a term.
type termStart struct{ index, term uint64 }

type slot struct {
	place commitlog.Place
	// entry is held until it is applied. After that the log's cache decides what stays in memory.
	entry *pb.Entry
	// bulk is nil unless the entry is a stand-in.
	bulk     *bulk
	isChange bool
}

func (l *entryLog) last() uint64 { return l.first + uint64(len(l.window)) - 1 }

// append voids the entries from this one's index on, and adds it.
func (l *entryLog) append(entry *pb.Entry, place commitlog.Place) *slot {
	index := entry.GetIndex()
	if index <= l.released || index > l.last()+1 {
		panic(fmt.Sprintf("shard: entry %d is outside (%d, %d]", index, l.released, l.last()+1))
	}
	clear(l.window[index-l.first:])
	l.window = append(l.window[:index-l.first],
		slot{place: place, entry: entry, isChange: entry.GetType() == pb.EntryConfChange})
	for len(l.terms) > 0 && l.terms[len(l.terms)-1].index >= index {
		l.terms = l.terms[:len(l.terms)-1]
	}
	if l.termAt(index) != entry.GetTerm() {
		l.terms = append(l.terms, termStart{index: index, term: entry.GetTerm()})
	}
	return &l.window[index-l.first]
}

func (l *entryLog) termAt(index uint64) uint64 {
	after := sort.Search(len(l.terms), func(i int) bool { return l.terms[i].index > index })
	if after == 0 {
		return 0
	}
	return l.terms[after-1].term
}

// release lets go of an entry that is being applied, and returns its slot as it was.
func (l *entryLog) release(index uint64) slot {
	s := l.window[index-l.first]
	l.window[index-l.first], l.released = slot{place: s.place, isChange: s.isChange}, index
	l.releasedBytes += int(s.place.Length)
	return s
}

// forgetThrough drops the applied entries up to the index.
func (l *entryLog) forgetThrough(index uint64) {
	for ; l.first <= min(index, l.released); l.first++ {
		l.releasedBytes -= int(l.window[0].place.Length)
		l.window = l.window[1:]
	}
	if extra := len(l.terms) - keptTerms; extra > 0 && l.terms[extra].index < l.first {
		l.terms = slices.Delete(l.terms, 0, extra)
	}
}

func (r *Replica) forgetEntries() {
	h, l := r.host, &r.log
	if h.Probe.Force(probe.ForgetEntries) {
		l.forgetThrough(l.released)
	}
	// A replica that starts empty must not replay its way through seats that the shard has since left.
	if r.members.move > 0 {
		l.forgetThrough(1)
	}
	for l.first <= l.released {
		factor := 1
		if r.office != nil && r.office.oldestNeeded != 0 && r.office.oldestNeeded <= l.first {
			factor = patienceFactor
		}
		if int(l.released+1-l.first) <= factor*h.KeptEntries && l.releasedBytes <= factor*keptBytes {
			return
		}
		l.forgetThrough(l.first)
	}
}

// raftStorage is a replica as Raft's [raft.Storage]. It never blocks: for an entry that is not in
// memory it starts a read, and tells Raft to try later.
type raftStorage struct{ *Replica }

func (s raftStorage) InitialState() (*pb.HardState, *pb.ConfState, error) {
	state := &pb.HardState{Term: new(s.term), Vote: new(s.vote), Commit: new(s.commit)}
	return state, s.members.confState(), nil
}

func (s raftStorage) FirstIndex() (uint64, error) { return s.log.first, nil }

func (s raftStorage) LastIndex() (uint64, error) { return s.log.last(), nil }

func (s raftStorage) Term(index uint64) (uint64, error) {
	if index > s.log.last() {
		return 0, raft.ErrUnavailable
	}
	if index+1 < s.log.first {
		return 0, raft.ErrCompacted
	}
	return s.log.termAt(index), nil
}

func (s raftStorage) Entries(low, high, maxSize uint64) ([]*pb.Entry, error) {
	if low < s.log.first {
		return nil, raft.ErrCompacted
	}
	var entries []*pb.Entry
	var size uint64
	for index := low; index < high; index++ {
		if size += uint64(s.log.window[index-s.log.first].place.Length) + entryOverheadBytes; size > maxSize && len(entries) > 0 {
			break
		}
		entry := s.entryInMemory(index)
		if entry == nil {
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
// The leader sees for itself when a follower needs a snapshot.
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
			return newEntry(s.isChange, l.termAt(index), index, data)
		}
	}
	return r.catchUp.entry(index)
}

func newEntry(isChange bool, term, index uint64, data []byte) *pb.Entry {
	// One allocation for the entry and the numbers that it points to.
	e := &struct {
		entry       pb.Entry
		term, index uint64
	}{term: term, index: index}
	e.entry.Term, e.entry.Index, e.entry.Data = &e.term, &e.index, data
	if isChange {
		e.entry.Type = pb.EntryConfChange.Enum()
	}
	return &e.entry
}
