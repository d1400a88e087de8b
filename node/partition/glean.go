package partition

import (
	"encoding/binary"
	"maps"
	"slices"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/node/txn"
	"tercet/storage/batch"
	"tercet/storage/codec"
	"tercet/storage/commitlog"
	"tercet/storage/index"
)

// Adrift is the base of a [Piece] whose offsets cannot be known.
const Adrift = -1

// A Piece is where one batch should lie. A piece of no bytes is a gap that names no message.
type Piece struct {
	Partition             controller.PartitionID
	Base, Count, StoredAt int64
	Place                 commitlog.Place
}

func (e extent) piece(id controller.PartitionID) Piece {
	return Piece{Partition: id, Base: e.base, Count: e.count, StoredAt: e.storedAt, Place: e.place}
}

// IndexedPieces visits every batch in the index, deleted ones too. It blocks.
func IndexedPieces(store index.Store, visit func(Piece)) error {
	return scanRuns(store, []byte{shard.SpaceBatches}, []byte{shard.SpaceBatches + 1}, func(key []byte, run []extent) bool {
		for _, e := range run {
			visit(e.piece(controller.PartitionID(binary.BigEndian.Uint64(key[1:]))))
		}
		return true
	})
}

// BundledPieces visits the batches of a bundle that lies at the place, without verifying them. It reports
// whether the bundle parses to its end.
func BundledPieces(encoded []byte, at commitlog.Place, visit func(Piece, batch.Batch)) bool {
	r := codec.NewReader(encoded)
	r.Version(formatVersion)
	id := controller.PartitionID(r.Uint())
	var batches []batch.Batch
	extents := decodeExtents(r, nil, func(place *commitlog.Place) {
		if body := r.Bytes(); r.Err() == nil {
			*place, batches = at.Slice(len(encoded)-r.Len()-len(body), len(body)), append(batches, body)
		}
	})
	for i, b := range batches {
		visit(extents[i].piece(id), b)
	}
	return r.Finish() == nil
}

// Gleaned is what a [Gleaner] knows of one partition.
type Gleaned struct {
	ID controller.PartitionID
	// Span is at most the true start and end.
	Span
	Dropped bool

	// Aborts has all that have been seen, since the log may still hold what compaction has removed.
	Aborts Aborts

	home *GleanedShard
	// adrift is set once a lost entry may have moved the end, and doubtful once one may have changed a producer.
	adrift, doubtful bool
	openAtLoss       []Open
}

func (p *Gleaned) setAdrift() {
	if own := p.home.machine.partitions[p.ID]; !p.adrift && own != nil {
		p.openAtLoss = slices.Clone(own.open)
	}
	p.adrift, p.home.drifting = true, true
}

// A Gleaner stands in for the machines of all the shards of a stopped node. It tells where each batch lies,
// keeps none in memory, and takes those that follow a lost entry.
type Gleaner struct {
	// HighestCreated is the highest id that any shard was ordered to create.
	HighestCreated controller.PartitionID

	found  func(Piece)
	shards map[shard.ID]*GleanedShard
	// partitions has no holding logs.
	partitions map[controller.PartitionID]*Gleaned
	strays     strays
}

// A GleanedShard stands in for one shard's machine.
type GleanedShard struct {
	*Gleaner
	machine *Machine
	lossy   bool
	// drifting is set once any of its partitions is adrift.
	drifting bool
	// rescued is set once it has applied an entry whose time is not known.
	rescued bool
	// tracing takes over the held messages from the machine once a command about them may have been missed.
	tracing *tracing
}

// NewGleaner calls found for each batch that is applied, in order.
func NewGleaner(found func(Piece)) *Gleaner {
	return &Gleaner{
		found: found, shards: map[shard.ID]*GleanedShard{}, partitions: map[controller.PartitionID]*Gleaned{},
		strays: strays{seen: map[uint64]bool{}},
	}
}

// NewMachine returns a shard's machine, in place of any earlier one.
func (g *Gleaner) NewMachine(id shard.ID) *GleanedShard {
	g.shards[id] = &GleanedShard{Gleaner: g, machine: NewMachine()}
	return g.shards[id]
}

// Partition returns what is known of one, which may be nothing but its id.
func (g *Gleaner) Partition(id controller.PartitionID) *Gleaned {
	if g.partitions[id] == nil {
		g.partitions[id] = &Gleaned{ID: id}
	}
	return g.partitions[id]
}

// WasDropped reports whether a shard is known to have deleted the partition.
func (g *Gleaner) WasDropped(id controller.PartitionID) bool {
	return g.partitions[id] != nil && g.partitions[id].Dropped
}

// Partitions lists them by id.
func (g *Gleaner) Partitions() (all []*Gleaned) {
	for _, id := range slices.Sorted(maps.Keys(g.partitions)) {
		all = append(all, g.partitions[id])
	}
	return all
}

// Lose notes that a shard has missed an entry, and returns the partitions that it may have added to.
func (g *Gleaner) Lose(id shard.ID) (affected []controller.PartitionID) {
	s := g.shards[id]
	if s == nil {
		return nil
	}
	s.lossy = true
	s.startTracing()
	for _, p := range s.machine.Partitions() {
		if !IsHolding(p.id) {
			g.partitions[p.id].setAdrift()
			affected = append(affected, p.id)
		}
	}
	return affected
}

// Unsure reports whether the shard has missed an entry, or some offsets.
func (s *GleanedShard) Unsure() bool { return s.lossy || s.drifting }

// Span ends where the offsets stop being certain, so that a queue settles no message in another's place.
func (s *GleanedShard) Span(id controller.PartitionID) (span Span, exists bool) {
	if s.machine.partitions[id] == nil || IsHolding(id) {
		return Span{}, false
	}
	return s.Partition(id).Span, true
}

// MayRefuse is given an append that may never have taken effect, and so leaves later offsets unknown.
func (s *GleanedShard) MayRefuse(command []byte) {
	if c, ok := parseCommand(command); ok && c.verb == verbAppend && s.machine.partitions[c.partition] != nil {
		s.Partition(c.partition).setAdrift()
	}
}

// Save does nothing.
func (s *GleanedShard) Save(shard.StateWriter) {}

// Restore implements [shard.Machine].
func (s *GleanedShard) Restore(key, value []byte) error {
	err := s.machine.Restore(key, value)
	if err != nil || key[0] != keyPartition && key[0] != keyAborted && key[0] != keyLingering {
		return err
	}
	if p := s.machine.partitions[controller.PartitionID(binary.BigEndian.Uint64(key[1:]))]; key[0] != keyPartition {
		s.Partition(p.id).Aborts = slices.Clip(p.aborts)
	} else if !IsHolding(p.id) {
		*s.Partition(p.id) = Gleaned{ID: p.id, Span: Span{From: p.start, To: p.end}, home: s}
		s.HighestCreated = max(s.HighestCreated, p.id)
	}
	return nil
}

// Apply gives no results.
func (s *GleanedShard) Apply(at *shard.Applying, command []byte) []byte {
	r := codec.NewReader(command)
	verb := r.Byte()
	if verb == controller.OrderEnsure || verb == controller.OrderDrop {
		ids, _ := controller.DecodeOrder(command) // an intact order parses
		for _, id := range ids {
			known := s.Partition(id)
			known.home, known.Dropped, s.HighestCreated = s, verb == controller.OrderDrop, max(s.HighestCreated, id)
		}
		return s.machine.Apply(at, command)
	}
	if isAboutHeld(verb) {
		s.applyHeld(at, command)
		return nil
	}
	if verb == txn.VerbMarker {
		s.applyMarker(at, command)
		return nil
	}
	r.Version(formatVersion)
	id := controller.PartitionID(r.Uint())
	if r.Err() != nil || s.open(id) == nil {
		return nil
	}
	p, known := s.open(id), s.Partition(id)
	switch c, ok := parseCommand(command); {
	case ok && c.batch.ProducerID() >= 0 && (known.adrift || known.doubtful):
		b := c.batch
		if _, _, err := p.screen(b); err != nil {
			// What it follows may be what was lost.
			known.setAdrift()
			_ = s.machine.enlist(p, b, c.ticket, at) // if that fails, nothing vouches for the batch
			s.machine.remember(p, b, at.Index)
			p.append(extent{count: int64(b.Count()), place: at.Place.Slice(len(command)-len(b), len(b))}, at)
		}
	case verb == verbTrim && known.adrift:
		// Retention's own trims, which have a time, are never beyond the true end.
		offset, firstTime := r.Int(), r.Int()
		if firstTime != 0 || offset <= p.end {
			known.From = max(known.From, offset)
		}
		return nil
	}
	s.machine.Apply(at, command)
	s.report(p)
	return nil
}

// open returns an ordinary partition of the shard, or nil. A lost entry may have made one that is not known.
func (s *GleanedShard) open(id controller.PartitionID) *Partition {
	if IsHolding(id) {
		return nil
	}
	if s.machine.partitions[id] == nil && s.lossy && !s.Partition(id).Dropped {
		known := s.Partition(id)
		s.machine.put(newPartition(id))
		known.home = s
		known.setAdrift()
	}
	return s.machine.partitions[id]
}

// report passes on the batches that an ordinary partition has just taken, and forgets them.
func (s *GleanedShard) report(p *Partition) {
	known := s.Partition(p.id)
	for _, e := range p.recent {
		piece := e.piece(p.id)
		if known.adrift {
			piece.Base = Adrift
		} else {
			known.To = p.end
		}
		s.found(piece)
	}
	p.recent, p.unsavedProducers, known.From = nil, nil, max(known.From, p.start)
}
