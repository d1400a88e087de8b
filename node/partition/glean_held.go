package partition

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"tercet/node/shard"
	"tercet/node/timer"
	"tercet/storage/batch"
)

// A Waiting is a message that a stopped node still holds.
type Waiting struct {
	timer.Held
	// Body is in a holding log. If its base is known it has no place, since any piece with that base is a copy.
	Body Piece
}

// A tracing follows a shard's held messages past a lost entry. An id is an offset of the holding log, so those
// from known on can no longer be worked out. Their messages are recognised by their bodies and their tokens.
type tracing struct {
	known int64
	// waiting has its own numbers from known on, of which next is the first that is unused.
	waiting map[int64]*Waiting
	next    int64
	// These list the numbers from known on. The message may have gone.
	byBody  map[uint64][]int64
	byToken map[uint32][]int64
	// released has the true ids, so that a command that was repeated counts once.
	released map[int64]bool
}

// strays are the bodies that a lost entry has left with no target.
type strays struct {
	pieces []Piece
	// seen has every body that is accounted for, here or by a tracing.
	seen map[uint64]bool
}

// fingerprint leaves out the header, which a release changes.
func fingerprint(b batch.Batch) uint64 { return xxhash.Sum64(b[batch.HeaderSize:]) }

// see reports whether the body is new.
func (s *strays) see(b batch.Batch) bool {
	key := fingerprint(b)
	isNew := !s.seen[key]
	s.seen[key] = true
	return isNew
}

func (s *strays) add(c parsed, at *shard.Applying) {
	if s.see(c.batch) {
		s.pieces = append(s.pieces, c.adriftBody(at))
	}
}

func (c parsed) adriftBody(at *shard.Applying) Piece {
	return Piece{Partition: c.partition, Base: Adrift, Count: 1, StoredAt: at.TimeMillis, Place: c.placeOfBatch(at.Place)}
}

func (s *GleanedShard) scheduled(yield func(Waiting) bool) {
	for h := range s.machine.held.All {
		if !yield(Waiting{Held: h, Body: Piece{Partition: s.machine.holding.id, Base: s.machine.held.OffsetOf(h.ID), Count: 1}}) {
			return
		}
	}
}

func (s *GleanedShard) startTracing() {
	if s.tracing != nil {
		return
	}
	t := &tracing{
		waiting: map[int64]*Waiting{}, byBody: map[uint64][]int64{}, byToken: map[uint32][]int64{}, released: map[int64]bool{},
	}
	if s.machine.holding != nil {
		t.known, t.next = s.machine.holding.end, s.machine.holding.end
	}
	for w := range s.scheduled {
		t.waiting[w.ID] = &w
	}
	s.tracing = t
}

func (s *GleanedShard) applyHeld(at *shard.Applying, command []byte) {
	c, ok := parseCommand(command)
	switch {
	case !ok:
		return
	case s.tracing != nil:
		s.trace(c, at)
		return
	}
	applying := *at
	h, held := s.machine.held.Get(c.held.ID)
	if held && c.verb == verbRelease && s.rescued {
		// Either time may be a stand-in, and a leader proposes no release before its own clock says so.
		applying.StampMillis = max(at.StampMillis, h.DueMillis)
	}
	s.machine.Apply(&applying, command)
	if held && c.verb == verbRelease {
		s.report(s.machine.partitions[h.Target])
	}
	if holding := s.machine.holding; holding != nil {
		for _, e := range holding.recent {
			s.found(e.piece(holding.id))
		}
		holding.recent = nil
	}
}

func (s *GleanedShard) trace(c parsed, at *shard.Applying) {
	t := s.tracing
	switch {
	case c.verb == verbHold:
		s.traceHold(c, at)
	case c.verb == verbDecide:
		w := t.find(c.held.ID, t.byToken[c.held.Token], func(w *Waiting) bool { return w.Undecided && w.Token == c.held.Token })
		if w != nil && c.commit {
			w.Undecided, w.DueMillis = false, at.StampMillis
		} else if w != nil {
			delete(t.waiting, w.ID)
		}
	case c.batch != nil && c.term == at.Term && !t.released[c.held.ID]:
		s.traceBody(c, at)
	}
}

func (s *GleanedShard) traceHold(c parsed, at *shard.Applying) {
	if s.open(c.held.Target) == nil {
		if !s.lossy { // it was carved, so the target may be what is damaged
			s.strays.add(c, at)
		}
		return
	}
	t, w := s.tracing, &Waiting{Held: c.held, Body: c.adriftBody(at)}
	w.ID, w.Bytes, w.DueMillis = t.next, uint32(len(c.batch)), max(w.DueMillis, at.StampMillis+c.delayMillis)
	t.waiting[w.ID], t.next = w, t.next+1
	s.strays.see(c.batch)
	t.byBody[fingerprint(c.batch)] = append(t.byBody[fingerprint(c.batch)], w.ID)
	if w.Undecided {
		t.byToken[w.Token] = append(t.byToken[w.Token], w.ID)
	}
}

// traceBody takes a move or a release. A release shows that the message was committed, even if that entry is lost.
func (s *GleanedShard) traceBody(c parsed, at *shard.Applying) {
	t := s.tracing
	w := t.find(c.held.ID, t.byBody[fingerprint(c.batch)], func(w *Waiting) bool { return int(w.Bytes) == len(c.batch) })
	if w == nil {
		s.strays.add(c, at)
		return
	}
	if s.strays.see(c.batch); c.verb == verbMove {
		w.Body = c.adriftBody(at)
		return
	}
	delete(t.waiting, w.ID)
	t.released[c.held.ID] = true
	if target := s.open(w.Target); target != nil {
		s.Partition(w.Target).setAdrift()
		target.append(extent{count: 1, place: c.placeOfBatch(at.Place)}, at)
		s.report(target)
	}
}

// find goes by the id if that is known, and otherwise by the candidates.
func (t *tracing) find(id int64, candidates []int64, fits func(*Waiting) bool) *Waiting {
	if id < t.known {
		candidates = []int64{id}
	}
	for _, number := range candidates {
		if w := t.waiting[number]; w != nil && fits(w) {
			return w
		}
	}
	return nil
}

// Waiting lists the held messages of every shard as they fall due. Some may be for deleted partitions.
func (g *Gleaner) Waiting() (all []Waiting) {
	for _, id := range slices.Sorted(maps.Keys(g.shards)) {
		s := g.shards[id]
		if s.tracing == nil {
			all = slices.AppendSeq(all, s.scheduled)
			continue
		}
		for _, number := range slices.Sorted(maps.Keys(s.tracing.waiting)) {
			all = append(all, *s.tracing.waiting[number])
		}
	}
	slices.SortFunc(all, func(a, b Waiting) int {
		return cmp.Or(cmp.Compare(a.DueMillis, b.DueMillis), cmp.Compare(a.Body.Partition, b.Body.Partition), cmp.Compare(a.ID, b.ID))
	})
	return all
}

// AddCopy is given an intact body that the cleaner or a repair wrote, after all entries have been applied. It
// becomes a stray if the entry that held it is lost.
func (g *Gleaner) AddCopy(piece Piece, body batch.Batch) {
	if g.MayStray(piece) && g.strays.see(body) {
		g.strays.pieces = append(g.strays.pieces, piece)
	}
}

// MayStray reports whether a piece of a holding log lies beyond what its shard's schedule accounts for.
func (g *Gleaner) MayStray(piece Piece) bool {
	s := g.shards[shard.ID(piece.Partition)]
	return s == nil || s.tracing != nil && (piece.Base == Adrift || piece.Base >= s.tracing.known)
}

// Strays lists the held messages whose partitions are not known.
func (g *Gleaner) Strays() []Piece { return g.strays.pieces }
