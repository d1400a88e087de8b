package partition

import (
	"errors"
	"slices"
	"sort"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/node/txn"
	"tercet/storage/batch"
	"tercet/transport/failpoint"
)

// The limits on one shard. Each counts a transaction once for each of its partitions.
const (
	// MaxOpen bounds the transactions that have written and not ended.
	MaxOpen = 20_000
	// From PurgeAborted on, aborted records are removed, so that their transactions can be forgotten. At MaxAborted
	// no more can open.
	PurgeAborted = 25_000
	MaxAborted   = 250_000
)

// ErrTooManyTransactions refuses a transaction's first write to a partition.
var ErrTooManyTransactions = errors.New("the shard has too many open or aborted transactions")

// An Open is a transaction that has written to the partition, from the offset First on, and has not ended.
type Open struct {
	txn.Open
	First int64
}

// An Aborted is a transaction whose batches, from First up to its Marker, count for nothing.
type Aborted struct {
	Producer, First, Marker int64
	// stable is the partition's firstOpen just after the marker. No later one of the list began before it.
	stable int64
}

// Aborts are in the order of their markers. The elements never change, so a reader can keep the list.
type Aborts []Aborted

func (a Aborts) from(offset int64) Aborts {
	return a[sort.Search(len(a), func(i int) bool { return a[i].Marker >= offset }):]
}

func (a Aborts) below(offset int64) Aborts { return a[:len(a)-len(a.from(offset))] }

// Within lists those that overlap the span.
func (a Aborts) Within(span Span) (found Aborts) {
	for _, aborted := range a.from(span.From) {
		if aborted.First < span.To {
			found = append(found, aborted)
		}
		if aborted.stable >= span.To {
			break
		}
	}
	return found
}

// find returns the transaction of the batch at an offset, if that was aborted.
func (a Aborts) find(offset int64, b batch.Batch) (_ Aborted, found bool) {
	if len(b) == 0 || !b.Transactional() || b.IsMarker() {
		return Aborted{}, false
	}
	for _, aborted := range a.from(offset) {
		if aborted.Producer == b.ProducerID() {
			return aborted, aborted.First <= offset
		}
		if aborted.stable > offset {
			break
		}
	}
	return Aborted{}, false
}

// Has reports whether a batch is of one of them.
func (a Aborts) Has(s Stored) bool {
	_, aborted := a.find(s.BaseOffset, s.Batch)
	return aborted
}

// Hides reports whether a batch below the stable offset is a marker, or was aborted.
func (a Aborts) Hides(offset int64, b batch.Batch) bool {
	_, aborted := a.find(offset, b)
	return aborted || b.IsMarker()
}

// AppendHeadWithin is [AppendHead] for a batch of a transaction.
func AppendHeadWithin(id controller.PartitionID, ticket txn.Ticket) []byte {
	w := newCommand(verbAppendWithin, id)
	ticket.Write(&w)
	return w.Buf
}

// Stable is the offset before which every transaction has ended.
func (p *Partition) Stable() int64 {
	if failpoint.Bug("read-past-stable-offset") {
		return p.end
	}
	return max(p.start, p.firstOpen())
}

// firstOpen is where the oldest open transaction began, even if that has been deleted.
func (p *Partition) firstOpen() int64 {
	if len(p.open) == 0 {
		return p.end
	}
	return p.open[0].First
}

// Aborts lists the aborted transactions of which some replica may have records. A reader must take it before it
// reads, since one can be forgotten meanwhile.
func (p *Partition) Aborts() Aborts { return p.aborts }

// OpenOf returns a producer's open transaction.
func (p *Partition) OpenOf(producerID int64) (_ Open, found bool) {
	if at := p.openIndex(producerID); at >= 0 {
		return p.open[at], true
	}
	return Open{}, false
}

func (p *Partition) openIndex(producerID int64) int {
	return slices.IndexFunc(p.open, func(o Open) bool { return o.ID == producerID })
}

// EachOpen visits the shard's open transactions.
func (m *Machine) EachOpen(visit func(controller.PartitionID, Open)) {
	for _, p := range byID(m.transacting) {
		for _, open := range p.open {
			visit(p.id, open)
		}
	}
}

// enlist admits a batch that is about to be appended. Only one of a transaction has a ticket.
func (m *Machine) enlist(p *Partition, b batch.Batch, ticket *txn.Ticket, at *shard.Applying) error {
	open, isOpen := p.OpenOf(b.ProducerID())
	switch known := p.producers[b.ProducerID()]; {
	case ticket == nil && isOpen:
		return txn.ErrInvalidState
	case ticket == nil || isOpen && open.Serial == ticket.Serial:
		return nil
	case isOpen || known != nil && ticket.Serial <= known.ended && !failpoint.Bug("append-after-marker"):
		return txn.ErrEnded
	case m.open >= MaxOpen || m.aborted >= MaxAborted:
		return ErrTooManyTransactions
	}
	p.open = append(p.open, Open{Open: txn.Open{Ticket: *ticket, SinceMillis: at.StampMillis}, First: p.end})
	m.transacting[p.id] = p
	m.open++
	return nil
}

func (m *Machine) applyMarker(at *shard.Applying, command []byte) error {
	marker, b, err := txn.DecodeMarker(command)
	for _, id := range marker.Partitions {
		if p := m.partitions[id]; p != nil && !IsHolding(id) {
			m.mark(p, marker, extent{count: 1, maxTime: b.MaxTimestamp(), place: at.Place.Slice(len(command)-len(b), len(b))}, at)
		}
	}
	return err
}

// mark appends a marker only where it ends something. Consumers would take any other for the end of the producer's
// next transaction.
func (m *Machine) mark(p *Partition, marker txn.Marker, e extent, at *shard.Applying) {
	m.touch(p)
	known := m.noteProducer(p, marker.ID, at.Index)
	if known.ended = max(known.ended, marker.Serial); marker.Epoch > known.epoch && !failpoint.Bug("append-after-marker") {
		known.epoch, known.batches = marker.Epoch, known.batches[:0]
	}
	i := p.openIndex(marker.ID)
	if i < 0 || p.open[i].Serial != marker.Serial {
		return
	}
	first := p.open[i].First
	if p.open, m.open = slices.Delete(p.open, i, i+1), m.open-1; len(p.open) == 0 {
		delete(m.transacting, p.id)
	}
	if offset := p.append(e, at); !marker.Commit {
		p.aborts = append(p.aborts, Aborted{Producer: marker.ID, First: first, Marker: offset, stable: p.firstOpen()})
		m.aborted++
	}
}
