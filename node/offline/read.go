package offline

import (
	"cmp"
	"errors"
	"io/fs"
	"iter"

	"tercet/node/controller"
	"tercet/node/partition"
	"tercet/node/queue"
	"tercet/node/txn"
	"tercet/storage/batch"
	"tercet/storage/commitlog"
)

const (
	none        = -1
	wereSettled = ", but the queue had settled these"
)

// A reading goes through one partition in order. Batches that are adrift go between those with offsets,
// by the time at which they were stored.
type reading struct {
	*survey
	name Messages
	// lane is set for a queue's own partition.
	lane *queue.Lane
	take func(offset, original int64, b batch.Batch) error

	// next is the offset after all that has been kept or given up.
	next int64
	// renumbered is the first offset that may not be the original. Guessed is one that may yet prove to be.
	renumbered, guessed int64
	// failed is a piece for which another copy may follow.
	failed  *partition.Piece
	failure error
	err     error
	// undecided lists the transactions that have been noted.
	undecided map[txn.Ticket]bool
}

// read gives take every intact batch of a partition, and reports the rest.
func (s *survey) read(topic *controller.Topic, index int32, take func(int64, batch.Batch) error) (*reading, error) {
	r := &reading{
		survey: s, name: Messages{Topic: topic.Name, Partition: index},
		take: func(offset, _ int64, b batch.Batch) error { return take(offset, b) },
	}
	s.Partitions++
	return r, r.run(topic.Partitions[index].ID)
}

func (r *reading) run(id controller.PartitionID) error {
	s := r.survey
	p := s.state.gleaner.Partition(id)
	r.next, r.renumbered, r.guessed, r.undecided = p.From, none, none, map[txn.Ticket]bool{}
	pull, stop := iter.Pull(s.catalog.pieces(listAdrift, p.ID))
	defer stop()
	adrift, more := pull()
	// covered is next, in the original numbering.
	covered := p.From
	giveUp := func() {
		if r.failed != nil {
			covered = r.failed.Base + r.failed.Count
			r.keep(*r.failed, r.anchor(*r.failed, p.From), nil, r.failure)
			r.failed = nil
		}
	}
	for piece := range s.catalog.pieces(listAnchored, p.ID) {
		if r.failed != nil && r.failed.Base != piece.Base {
			giveUp()
		}
		// Only the first batch can straddle the start.
		if piece.Base+piece.Count <= covered || piece.Base < covered && covered > p.From {
			continue
		}
		for ; more && r.err == nil && r.precedes(adrift, piece); adrift, more = pull() {
			r.keepAdrift(adrift)
		}
		if b, err := s.load(piece); err != nil {
			r.failed, r.failure = &piece, err
		} else {
			r.failed, covered = nil, piece.Base+piece.Count
			r.keep(piece, r.anchor(piece, p.From), b, nil)
		}
		if r.err != nil {
			return r.err
		}
	}
	giveUp()
	if s.state.cut[p.ID] {
		r.lose("", max(p.From, p.To), 0, "entries of its shard are lost, and may have held messages")
	}
	for ; more && r.err == nil; adrift, more = pull() {
		r.keepAdrift(adrift)
	}
	r.doubt(r.guessed)
	r.skipTo(p.To)
	return cmp.Or(r.err, s.catalog.err)
}

func (r *reading) precedes(adrift, anchored partition.Piece) bool {
	return adrift.StoredAt < anchored.StoredAt ||
		adrift.StoredAt == anchored.StoredAt && r.next+adrift.Count <= anchored.Base
}

// anchor returns the offset for a piece that knows its own, which it gets unless that is taken.
func (r *reading) anchor(piece partition.Piece, start int64) int64 {
	if piece.Base != r.next {
		r.doubt(r.guessed)
	}
	r.guessed = none
	if r.next == start && piece.Base < start {
		return piece.Base
	}
	if r.skipTo(piece.Base); r.next > piece.Base {
		r.doubt(r.next)
	}
	return r.next
}

func (r *reading) doubt(offset int64) {
	if r.renumbered == none {
		r.renumbered = offset
	}
}

func (r *reading) skipTo(offset int64) {
	if offset <= r.next {
		return
	}
	cause := "this node has no copy"
	if !r.indexSound {
		cause = "not in the log: lost, or deleted earlier"
	}
	if r.countWanted(r.next, offset) == 0 {
		cause += wereSettled
	}
	r.lose("", r.next, offset, cause)
	r.next = offset
}

func (r *reading) keepAdrift(piece partition.Piece) {
	b, err := r.load(piece)
	if len(b) > 0 && r.bundled[piece.Partition] && r.catalog.isBundled(piece, b) {
		return
	}
	if r.guessed == none {
		r.guessed = r.next
	}
	r.keep(piece, r.next, b, err)
}

func (r *reading) keep(piece partition.Piece, offset int64, b batch.Batch, failure error) {
	from := max(offset, r.next)
	r.next = offset + piece.Count
	wanted := r.next - from
	if piece.Base != partition.Adrift {
		wanted = r.countWanted(piece.Base+from-offset, piece.Base+piece.Count)
	}
	switch {
	case failure != nil && wanted == 0:
		r.lose(r.dir.describeSegment(piece.Place.Segment), from, r.next, failure.Error()+wereSettled)
	case failure != nil:
		r.lose(r.dir.describeSegment(piece.Place.Segment), from, r.next, failure.Error())
	case len(b) == 0 || wanted == 0:
	case r.isWithheld(piece, b, from):
	case r.lane != nil:
		r.QueuedMessages += wanted
		r.err = cmp.Or(r.err, r.take(offset, piece.Base, b))
	default:
		r.Messages, r.Bytes = r.Messages+min(wanted, int64(b.Count())), r.Bytes+int64(len(b))
		r.err = cmp.Or(r.err, r.take(offset, piece.Base, b))
	}
}

// isWithheld reports whether a batch is a marker, or of a transaction that is not known to have committed.
func (r *reading) isWithheld(piece partition.Piece, b batch.Batch, from int64) bool {
	standing, ticket := r.state.gleaner.Partition(piece.Partition).StandingOf(piece.Base, b)
	switch {
	case standing != partition.Undecided:
		return standing == partition.Void
	case ticket == txn.Ticket{}:
		r.lose("", from, r.next, "whether their transaction committed is lost")
	case r.state.isCommitted(ticket):
		return false
	case !r.undecided[ticket]:
		r.undecided[ticket] = true
		r.note("transaction %q had not committed, so its messages in topic %q, partition %d, are left out", ticket.Name, r.name.Topic, r.name.Partition)
	}
	return true
}

// countWanted leaves out what a queue has settled.
func (r *reading) countWanted(from, to int64) int64 {
	if r.lane == nil {
		return to - from
	}
	return unsettled(r.lane, queue.Span{From: from, To: to}).Count()
}

// lose reports the offsets in [from, to). A to of zero is not known.
func (r *reading) lose(file string, from, to int64, cause string) {
	r.add(Problem{File: file, Cause: cause, Messages: r.name.span(from, to)})
}

// load returns nothing for a gap. Its errors leave out the place, so that neighbours are reported as one.
func (s *survey) load(piece partition.Piece) (batch.Batch, error) {
	if piece.Place.Length == 0 {
		return nil, nil
	}
	raw, err := s.reader.Read(piece.Place)
	if damage, ok := errors.AsType[*commitlog.DamageError](err); ok {
		err = damage.Cause
	}
	switch b := batch.Batch(raw); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("the file is missing")
	case err != nil:
		return nil, err
	case b.Verify() != nil:
		return nil, errors.New("a batch fails its checksum")
	case b.Offsets() != piece.Count:
		return nil, errors.New("another batch lies in its place")
	default:
		return b, nil
	}
}
