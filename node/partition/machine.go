// Package partition is the state machine that turns a shard's entries into partitions: it gives
// each batch its offsets, and recognises the batches that an idempotent producer sends twice.
//
// A batch stays where Raft wrote it, in the commit log. A partition only remembers its place:
// in memory at first, and in the index from the next checkpoint on. A [Reader] follows the places.
package partition

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/node/timer"
	"tercet/node/txn"
	"tercet/storage/batch"
	"tercet/storage/codec"
)

// The reasons for which an append or a read is refused.
var (
	ErrOutOfSequence      = errors.New("the batch does not follow the producer's last one")
	ErrUnknownProducer    = errors.New("the partition does not know the producer, which must start at sequence 0")
	ErrStaleProducerEpoch = errors.New("the producer has moved on to a later epoch")
	ErrOffsetOutOfRange   = errors.New("the partition has no such offset")
	ErrDamaged            = errors.New("stored messages cannot be read")
	// ErrAbsent is about a partition that the shard has yet to create, or has dropped. Either way
	// the client should look at its metadata again.
	ErrAbsent = fmt.Errorf("%w: the partition is being created or deleted", shard.ErrNotLeader)
)

// An append command, and its result:
//
//	+------+---------+--------------+-------+     +---------+-------------+
//	| verb | version | partition id | batch |     | refusal | base offset |
//	+------+---------+--------------+-------+     +---------+-------------+
const (
	verbAppend       byte = 16
	verbTrim         byte = 17
	verbSkip         byte = 18 // has an offset in place of the batch
	verbAppendWithin byte = 25 // has a transaction's ticket before the batch
	formatVersion    byte = 1
)

// refusals numbers the errors in results, from 1. Results are replicated state, so it only grows.
var refusals = []error{
	codec.ErrMalformed, ErrAbsent, ErrOutOfSequence, ErrStaleProducerEpoch, ErrUnknownProducer, ErrOffsetOutOfRange,
	ErrTooManyHeld, ErrNotHeld, txn.ErrInvalidState, txn.ErrEnded, ErrTooManyTransactions,
}

// Machine holds the partitions of one shard.
type Machine struct {
	partitions map[controller.PartitionID]*Partition
	// sorted is nil, or has them by id. Each census needs that, and sorting 200,000 holds the loop up.
	sorted []*Partition
	// producers is the sum over the partitions. It is at most maxProducers.
	producers, maxProducers int
	// open and aborted are sums over the partitions too. transacting has those with an open transaction.
	open, aborted int
	transacting   map[controller.PartitionID]*Partition
	// planned has the partitions that have a [Plan].
	planned map[controller.PartitionID]*Partition
	// holding is one of the partitions, or nil until a message is held. It starts at the first that held has.
	holding *Partition
	held    *timer.Schedule

	// unsaved and changed list partitions, dropped ones too, since the last Save and TakeChanged.
	unsaved, changed []*Partition
	// suspects has every occupied partition, and those that have changed since it was last pruned.
	suspects []*Partition
	// abandoned lists the partitions that a snapshot lacks, and whose batches the index still has.
	abandoned []controller.PartitionID
}

var (
	_ shard.Machine       = (*Machine)(nil)
	_ shard.PartedMachine = (*Machine)(nil)
)

// NewMachine returns a machine with no partitions.
func NewMachine() *Machine {
	return &Machine{
		partitions: map[controller.PartitionID]*Partition{}, transacting: map[controller.PartitionID]*Partition{},
		planned: map[controller.PartitionID]*Partition{}, maxProducers: MaxProducers, held: timer.NewSchedule(),
	}
}

// Partition returns the partition, or nil.
func (m *Machine) Partition(id controller.PartitionID) *Partition { return m.partitions[id] }

// Span returns the offsets that a queue may read, if the partition exists.
func (m *Machine) Span(id controller.PartitionID) (span Span, exists bool) {
	if p := m.partitions[id]; p != nil {
		return Span{From: p.start, To: p.Stable()}, true
	}
	return Span{}, false
}

// Partitions lists the partitions, by id.
func (m *Machine) Partitions() []*Partition {
	if m.sorted == nil {
		m.sorted = byID(m.partitions)
	}
	return slices.Clone(m.sorted)
}

func (m *Machine) put(p *Partition) { m.partitions[p.id], m.sorted = p, nil }

// Planned lists those that are compacted, by id.
func (m *Machine) Planned() []*Partition { return byID(m.planned) }

func byID(partitions map[controller.PartitionID]*Partition) []*Partition {
	return slices.SortedFunc(maps.Values(partitions), func(a, b *Partition) int { return cmp.Compare(a.id, b.id) })
}

func newCommand(verb byte, id controller.PartitionID) codec.Writer {
	w := codec.Writer{Buf: append(make([]byte, 0, 8), verb, formatVersion)}
	w.Uint(uint64(id))
	return w
}

// AppendHead is what goes before a batch to make the command that appends it.
func AppendHead(id controller.PartitionID) []byte { return newCommand(verbAppend, id).Buf }

// SkipCommand makes the offset the partition's end, leaving a gap. Salvage uses it to keep offsets.
func SkipCommand(id controller.PartitionID, offset int64) []byte {
	w := newCommand(verbSkip, id)
	w.Int(offset)
	return w.Buf
}

// DecodeResult returns the offset of an appended batch's first record, or the start after a [Trim].
func DecodeResult(result []byte) (baseOffset int64, err error) {
	r := codec.NewReader(result)
	code, baseOffset := int(r.Byte()), r.Int()
	switch {
	case r.Finish() != nil || code > len(refusals):
		return 0, fmt.Errorf("the shard's answer: %w", codec.ErrMalformed)
	case code > 0:
		return 0, refusals[code-1]
	}
	return baseOffset, nil
}

func encodeResult(baseOffset int64, err error) []byte {
	w := codec.Writer{Buf: make([]byte, 1, 8)}
	for i := 0; err != nil && w.Buf[0] == 0; i++ {
		if errors.Is(err, refusals[i]) {
			w.Buf[0] = byte(i + 1)
		}
	}
	w.Int(baseOffset)
	return w.Buf
}

// Apply runs a command, or an order from the controller.
func (m *Machine) Apply(at *shard.Applying, command []byte) []byte {
	r := codec.NewReader(command)
	verb := r.Byte()
	if verb == controller.OrderEnsure || verb == controller.OrderDrop {
		m.obey(verb, command)
		return nil
	}
	if verb == txn.VerbMarker {
		return encodeResult(0, m.applyMarker(at, command))
	}
	r.Version(formatVersion)
	id := controller.PartitionID(r.Uint())
	p := m.partitions[id]
	switch {
	case r.Err() != nil || verb < verbAppend || verb > verbReport:
		return encodeResult(0, codec.ErrMalformed)
	case isAboutHeld(verb):
		return encodeResult(m.applyHeld(verb, id, r, command, at))
	case p == nil || IsHolding(id):
		return encodeResult(0, ErrAbsent)
	}
	var ticket *txn.Ticket
	switch verb {
	case verbAppendWithin:
		ticket = new(txn.ReadTicket(r))
	case verbPlan:
		return encodeResult(0, m.applyPlan(p, r, at))
	case verbReport:
		return encodeResult(0, m.applyReport(p, r))
	case verbTrim:
		defer m.forgetAborts(p)
		m.touch(p)
		return encodeResult(p.trim(r))
	case verbSkip:
		offset := r.Int()
		if r.Finish() != nil || offset <= p.end {
			return encodeResult(0, ErrOffsetOutOfRange)
		}
		m.touch(p)
		return encodeResult(p.append(extent{count: offset - p.end, maxTime: -1}, at), nil)
	}
	headSize := len(command) - r.Len()
	return encodeResult(m.appendBatch(p, command[headSize:], ticket, at, headSize))
}

// ApplyParted implements [shard.PartedMachine].
func (m *Machine) ApplyParted(at *shard.Applying, head, body []byte) []byte {
	r := codec.NewReader(head)
	verb := r.Byte()
	r.Version(formatVersion)
	id := controller.PartitionID(r.Uint())
	var ticket *txn.Ticket
	if verb == verbAppendWithin {
		ticket = new(txn.ReadTicket(r))
	}
	if p := m.partitions[id]; (verb == verbAppend || ticket != nil) && r.Finish() == nil && p != nil && !IsHolding(id) {
		return encodeResult(m.appendBatch(p, body, ticket, at, len(head)))
	}
	return m.Apply(at, slices.Concat(head, body))
}

func (m *Machine) appendBatch(p *Partition, b batch.Batch, ticket *txn.Ticket, at *shard.Applying, headSize int) (int64, error) {
	if len(b) < batch.HeaderSize || b.Count() < 1 || b.Offsets() < 1 {
		return 0, codec.ErrMalformed
	}
	if ticket != nil && (ticket.ID < 0 || ticket.ID != b.ProducerID()) {
		return 0, codec.ErrMalformed
	}
	if b.ProducerID() >= 0 {
		if offset, repeated, err := p.screen(b); repeated || err != nil {
			return offset, err
		}
		if err := m.enlist(p, b, ticket, at); err != nil {
			return 0, err
		}
		m.remember(p, b, at.Index)
	}
	m.touch(p)
	e := extent{count: b.Offsets(), maxTime: b.MaxTimestamp(), place: at.Place.Slice(headSize, len(b))}
	return p.append(e, at), nil
}

func (m *Machine) obey(verb byte, order []byte) {
	ids, err := controller.DecodeOrder(order)
	if err != nil {
		return
	}
	for _, id := range ids {
		switch p := m.partitions[id]; {
		case IsHolding(id):
		case verb == controller.OrderEnsure && p == nil:
			m.put(newPartition(id))
			m.touch(m.partitions[id])
		case verb == controller.OrderDrop && p != nil:
			delete(m.partitions, id)
			m.sorted = nil
			delete(m.transacting, id)
			delete(m.planned, id)
			m.producers, m.open, m.aborted = m.producers-len(p.producers), m.open-len(p.open), m.aborted-p.sharedAborts()
			p.dropped = true
			m.touch(p)
		}
	}
	if verb == controller.OrderDrop {
		m.held.RemoveTargets(ids)
		m.trimHolding()
	}
}

func (m *Machine) touch(p *Partition) {
	m.suspect(p)
	if !p.unsaved {
		p.unsaved = true
		m.unsaved = append(m.unsaved, p)
	}
	if !p.changed {
		p.changed = true
		m.changed = append(m.changed, p)
	}
}

// TakeChanged visits the partitions that have grown or been dropped since the last call.
func (m *Machine) TakeChanged(visit func(controller.PartitionID)) {
	for _, p := range m.changed {
		p.changed = false
		visit(p.id)
	}
	clear(m.changed)
	m.changed = m.changed[:0]
}
