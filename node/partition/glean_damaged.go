package partition

import (
	"bytes"
	"encoding/binary"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/node/timer"
	"tercet/node/txn"
	"tercet/storage/batch"
	"tercet/storage/codec"
	"tercet/storage/commitlog"
)

// A parsed is an append, or a command about a held message, as far as a [Gleaner] needs to know it.
type parsed struct {
	verb      byte
	partition controller.PartitionID
	ticket    *txn.Ticket
	// held has the fields that the command gives.
	held        timer.Held
	delayMillis int64
	term        uint64
	commit      bool
	// batch is the rest of the bytes, if the command ends with one.
	batch batch.Batch
}

func parseCommand(command []byte) (c parsed, ok bool) {
	r := codec.NewReader(command)
	c.verb = r.Byte()
	r.Version(formatVersion)
	if c.partition = controller.PartitionID(r.Uint()); c.verb == verbAppendWithin {
		c.verb, c.ticket = verbAppend, new(txn.ReadTicket(r))
	}
	if IsHolding(c.partition) == (c.verb == verbAppend) {
		return c, false
	}
	switch c.verb {
	case verbAppend:
	case verbHold:
		c.held.Target, c.held.DueMillis, c.delayMillis = controller.PartitionID(r.Uint()), r.Int(), r.Int()
		c.held.Undecided, c.held.Token = r.Bool(), uint32(r.Uint())
	case verbRelease, verbMove:
		c.held.ID, c.term = r.Int(), r.Uint()
	case verbDecide:
		c.held.ID, c.held.Token, c.commit = r.Int(), uint32(r.Uint()), r.Bool()
		return c, r.Finish() == nil
	case verbPostpone:
		c.held.ID, c.term, c.held.DueMillis, _ = r.Int(), r.Uint(), r.Int(), r.Bool()
		return c, r.Finish() == nil
	case verbDiscard:
		c.held.ID, c.term = r.Int(), r.Uint()
		return c, r.Finish() == nil
	default:
		return c, false
	}
	c.batch = command[len(command)-r.Len():]
	return c, r.Err() == nil && len(c.batch) >= batch.HeaderSize
}

// A Letter is a batch on its way from one shard to a partition.
type Letter struct {
	Target controller.PartitionID
	Batch  batch.Batch
	// Hold is set if it is to wait first.
	Hold *Hold
}

// ParseLetter reads a command that appends or holds a batch.
func ParseLetter(command []byte) (letter Letter, ok bool) {
	c, ok := parseCommand(command)
	if c.verb == verbHold {
		return Letter{Target: c.held.Target, Batch: c.batch, Hold: &Hold{DueMillis: c.held.DueMillis, DelayMillis: c.delayMillis}}, ok
	}
	return Letter{Target: c.partition, Batch: c.batch}, ok && c.verb == verbAppend
}

// placeOfBatch is given the place of the whole command.
func (c parsed) placeOfBatch(command commitlog.Place) commitlog.Place {
	return command.Slice(int(command.Length)-len(c.batch), len(c.batch))
}

// standIn replaces the time of a damaged entry, which is that of an earlier one. A held message is stamped just
// before it is proposed, and again before its release.
func (c parsed) standIn(at shard.Applying) *shard.Applying {
	if c.verb != verbAppend && c.batch != nil && c.batch.Verify() == nil {
		at.TimeMillis = max(at.TimeMillis, c.batch.MaxTimestamp())
	}
	at.StampMillis = at.TimeMillis
	return &at
}

// Rescue applies the commands of a damaged entry, if the damage lies in batches whose counts still hold.
// Otherwise it changes nothing, and reports false.
func (g *Gleaner) Rescue(id shard.ID, commands []shard.Command) bool {
	s, explained := g.shards[id], false
	var touched []controller.PartitionID
	for _, command := range commands {
		if command.Kind == shard.KindGroups {
			continue
		}
		c, ok := parseCommand(command.Body)
		switch {
		case s == nil || command.Kind != shard.KindPartitions || !ok:
			return false
		case c.verb == verbAppend && s.machine.partitions[c.partition] != nil:
			touched = append(touched, c.partition)
		case c.partition != HoldingID(id):
			return false
		case c.batch == nil:
			continue
		}
		if c.batch.Count() < 1 || c.batch.Offsets() != int64(c.batch.Count()) {
			return false
		}
		explained = explained || c.batch.Verify() != nil
	}
	if !explained {
		return false
	}
	s.rescued = true
	for _, partition := range touched {
		g.partitions[partition].doubtful = true
	}
	for _, command := range commands {
		if command.Kind == shard.KindPartitions {
			c, _ := parseCommand(command.Body)
			s.Apply(c.standIn(command.Applying), command.Body)
		}
	}
	return true
}

// Carve searches bytes that no checksum vouches for, and applies the commands whose batches are intact.
func (g *Gleaner) Carve(damaged []byte, place commitlog.Place, timeMillis int64) {
	const lengthAt, lengthEnd = 8, 12
	for start := 0; start+1 < len(damaged); start++ {
		if verb := damaged[start]; verb < verbAppend || verb > verbMove && verb != verbAppendWithin || damaged[start+1] != formatVersion {
			continue
		}
		c, ok := parseCommand(damaged[start:])
		if !ok || c.batch == nil {
			continue
		}
		size := lengthEnd + int(binary.BigEndian.Uint32(c.batch[lengthAt:]))
		if size < batch.HeaderSize || size > len(c.batch) {
			continue
		}
		end := len(damaged) - len(c.batch) + size
		var frame codec.Writer
		frame.Count(end - start)
		if c.batch = c.batch[:size]; c.batch.Verify() == nil {
			at := shard.Applying{TimeMillis: timeMillis, Term: c.term, Place: place.Slice(start, end-start)}
			g.applyCarved(c, c.standIn(at), damaged[start:end])
		} else if !bytes.HasSuffix(damaged[:start], frame.Buf) {
			continue
		}
		// Going on from its end keeps a message's contents from passing for a command.
		start = end - 1
	}
}

func (g *Gleaner) applyCarved(c parsed, at *shard.Applying, command []byte) {
	if c.verb != verbAppend {
		if s := g.shards[shard.ID(c.partition)]; s != nil {
			s.startTracing()
			s.Apply(at, command)
		} else {
			g.strays.add(c, at)
		}
	} else if known := g.Partition(c.partition); known.home != nil {
		known.setAdrift()
		known.home.Apply(at, command)
	} else {
		g.found(Piece{
			Partition: c.partition, Base: Adrift, Count: int64(c.batch.Count()), StoredAt: at.TimeMillis, Place: c.placeOfBatch(at.Place),
		})
	}
}
