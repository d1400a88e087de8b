package partition

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"

	"tercet/node/controller"
	"tercet/node/shard"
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

	home *gleanedShard
	// adrift is set once a lost entry may have moved the end, and doubtful once one may have changed a producer.
	adrift, doubtful bool
}

// A Gleaner stands in for the machines of all the shards of a stopped node. It tells where each batch lies,
// keeps none in memory, and takes those that follow a lost entry.
type Gleaner struct {
	// HighestCreated is the highest id that any shard was ordered to create.
	HighestCreated controller.PartitionID

	found      func(Piece)
	shards     map[shard.ID]*gleanedShard
	partitions map[controller.PartitionID]*Gleaned
}

type gleanedShard struct {
	*Gleaner
	machine *Machine
	lossy   bool
}

// NewGleaner calls found for each batch that is applied, in order.
func NewGleaner(found func(Piece)) *Gleaner {
	return &Gleaner{found: found, shards: map[shard.ID]*gleanedShard{}, partitions: map[controller.PartitionID]*Gleaned{}}
}

// NewMachine returns a shard's machine, in place of any earlier one.
func (g *Gleaner) NewMachine(id shard.ID) shard.Machine {
	g.shards[id] = &gleanedShard{Gleaner: g, machine: NewMachine()}
	return g.shards[id]
}

// Partition returns what is known of one, which may be nothing but its id.
func (g *Gleaner) Partition(id controller.PartitionID) *Gleaned {
	if g.partitions[id] == nil {
		g.partitions[id] = &Gleaned{ID: id}
	}
	return g.partitions[id]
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
	for _, p := range s.machine.Partitions() {
		g.partitions[p.id].adrift, affected = true, append(affected, p.id)
	}
	return affected
}

func (s *gleanedShard) Save(shard.StateWriter) {}

func (s *gleanedShard) Restore(key, value []byte) error {
	err := s.machine.Restore(key, value)
	if err == nil && key[0] == keyPartition {
		p := s.machine.partitions[controller.PartitionID(binary.BigEndian.Uint64(key[1:]))]
		*s.Partition(p.id) = Gleaned{ID: p.id, Span: Span{From: p.start, To: p.end}, home: s}
		s.HighestCreated = max(s.HighestCreated, p.id)
	}
	return err
}

func (s *gleanedShard) Apply(at *shard.Applying, command []byte) []byte {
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
	r.Version(formatVersion)
	id := controller.PartitionID(r.Uint())
	p := s.machine.partitions[id]
	if r.Err() != nil || p == nil && (!s.lossy || s.Partition(id).Dropped) {
		return nil
	}
	known := s.Partition(id)
	if p == nil {
		p, known.home, known.adrift = newPartition(id), s, true
		s.machine.partitions[id] = p
	}
	switch b := batch.Batch(command[len(command)-r.Len():]); {
	case verb == verbAppend && len(b) >= batch.HeaderSize && b.ProducerID() >= 0 && (known.adrift || known.doubtful):
		if _, _, err := p.screen(b); err != nil {
			// What it follows may be what was lost.
			known.adrift = true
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
	for _, e := range p.recent {
		piece := e.piece(id)
		if known.adrift {
			piece.Base = Adrift
		} else {
			known.To = p.end
		}
		s.found(piece)
	}
	p.recent, p.unsavedProducers, known.From = nil, nil, max(known.From, p.start)
	return nil
}

// Rescue applies the commands of a damaged entry, if the damage lies in batches whose counts still hold.
// Otherwise it changes nothing, and reports false.
func (g *Gleaner) Rescue(id shard.ID, commands []shard.Command) bool {
	s, explained := g.shards[id], false
	var touched []controller.PartitionID
	for _, c := range commands {
		if c.Kind == shard.KindGroups {
			continue
		}
		partition, b := parseAppend(c.Body)
		if s == nil || c.Kind != shard.KindPartitions || b == nil || s.machine.partitions[partition] == nil {
			return false
		}
		const lastOffsetDeltaAt = 23
		if b.Count() < 1 || int32(binary.BigEndian.Uint32(b[lastOffsetDeltaAt:])) != b.Count()-1 {
			return false
		}
		explained, touched = explained || b.Verify() != nil, append(touched, partition)
	}
	if !explained {
		return false
	}
	for _, partition := range touched {
		g.partitions[partition].doubtful = true
	}
	for _, c := range commands {
		if c.Kind == shard.KindPartitions {
			s.Apply(&c.Applying, c.Body)
		}
	}
	return true
}

func parseAppend(command []byte) (controller.PartitionID, batch.Batch) {
	r := codec.NewReader(command)
	verb := r.Byte()
	r.Version(formatVersion)
	id := controller.PartitionID(r.Uint())
	if r.Err() != nil || verb != verbAppend || r.Len() < batch.HeaderSize {
		return 0, nil
	}
	return id, command[len(command)-r.Len():]
}

// Carve searches bytes that no checksum vouches for, and applies the appends whose batches are intact.
func (g *Gleaner) Carve(damaged []byte, place commitlog.Place, timeMillis int64) {
	const lengthAt, lengthEnd = 8, 12
	for at := 0; ; {
		skip := bytes.Index(damaged[at:], []byte{verbAppend, formatVersion})
		if skip < 0 {
			return
		}
		start := at + skip
		at = start + 1
		id, b := parseAppend(damaged[start:])
		if b == nil {
			continue
		}
		size := lengthEnd + int(binary.BigEndian.Uint32(b[lengthAt:]))
		if size < batch.HeaderSize || size > len(b) {
			continue
		}
		end := len(damaged) - len(b) + size
		var frame codec.Writer
		frame.Count(end - start)
		if !bytes.HasSuffix(damaged[:start], frame.Buf) && b[:size].Verify() != nil {
			continue
		}
		// Going on from its end keeps a message's contents from passing for a command.
		at = end
		if b[:size].Verify() != nil {
			continue
		}
		where := place.Slice(start, end-start)
		if known := g.Partition(id); known.home != nil {
			known.adrift = true
			known.home.Apply(&shard.Applying{TimeMillis: timeMillis, Place: where}, damaged[start:end])
		} else {
			g.found(Piece{
				Partition: id, Base: Adrift, Count: int64(b.Count()), StoredAt: timeMillis, Place: place.Slice(end-size, size),
			})
		}
	}
}
