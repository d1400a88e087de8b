package partition

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"tercet/node/txn"
	"tercet/storage/batch"
)

const (
	// MaxProducers bounds the (producer, partition) pairs that one shard remembers. Beyond it, the
	// quarter that has been idle longest is forgotten.
	MaxProducers = 50_000
	// rememberedBatches is how many requests a Kafka client may have in flight.
	rememberedBatches = 5
)

// A producer is what one partition remembers of an idempotent producer.
type producer struct {
	epoch int16
	// lastIndex is the Raft index of its last append or marker.
	lastIndex uint64
	// batches ends with the newest. It is empty only after a marker.
	batches []sentBatch
	// ended is the serial number of its last marker, or zero.
	ended   int64
	unsaved bool
}

type sentBatch struct {
	sequence, count int32
	offset          int64
}

// next wraps to zero, as sequence numbers do.
func (s sentBatch) next() int32 { return (s.sequence + s.count) & math.MaxInt32 }

// screen returns the offset of a batch that was appended before, or why a new one cannot be.
func (p *Partition) screen(b batch.Batch) (offset int64, repeated bool, err error) {
	known, expected := p.producers[b.ProducerID()], int32(0)
	isNew := known == nil || len(known.batches) == 0
	switch {
	case known != nil && b.ProducerEpoch() < known.epoch:
		return 0, false, ErrStaleProducerEpoch
	case isNew && b.BaseSequence() != 0:
		// Kafka would let it start anywhere. But if its first batch was refused and its second
		// taken, the first could only be written out of order.
		return 0, false, ErrUnknownProducer
	case isNew || b.ProducerEpoch() > known.epoch:
	default:
		for _, sent := range known.batches {
			if sent.sequence == b.BaseSequence() && sent.count == b.Count() {
				return sent.offset, true, nil
			}
		}
		expected = known.batches[len(known.batches)-1].next()
	}
	if b.BaseSequence() != expected {
		return 0, false, ErrOutOfSequence
	}
	return 0, false, nil
}

// remember notes a batch that is about to be appended.
func (m *Machine) remember(p *Partition, b batch.Batch, index uint64) {
	known := m.noteProducer(p, b.ProducerID(), index)
	if known.epoch != b.ProducerEpoch() {
		known.epoch, known.batches = b.ProducerEpoch(), known.batches[:0]
	}
	if len(known.batches) == rememberedBatches {
		known.batches = slices.Delete(known.batches, 0, 1)
	}
	known.batches = append(known.batches, sentBatch{sequence: b.BaseSequence(), count: b.Count(), offset: p.end})
}

// noteProducer returns a producer that is about to change.
func (m *Machine) noteProducer(p *Partition, id int64, index uint64) *producer {
	known := p.producers[id]
	if known == nil {
		if m.producers >= m.maxProducers {
			m.forgetIdleProducers()
		}
		known = &producer{batches: make([]sentBatch, 0, rememberedBatches)}
		m.addProducer(p, id, known)
	}
	known.lastIndex = index
	if !known.unsaved {
		known.unsaved = true
		p.unsavedProducers = append(p.unsavedProducers, id)
	}
	return known
}

func (m *Machine) addProducer(p *Partition, id int64, state *producer) {
	if p.producers == nil {
		p.producers = map[int64]*producer{}
	}
	p.producers[id] = state
	m.producers++
}

func (m *Machine) forgetIdleProducers() {
	type pair struct {
		partition *Partition
		id        int64
		lastIndex uint64
	}
	pairs := make([]pair, 0, m.producers)
	for _, partitionID := range slices.Sorted(maps.Keys(m.partitions)) {
		p := m.partitions[partitionID]
		for _, id := range slices.Sorted(maps.Keys(p.producers)) {
			if p.openIndex(id) < 0 {
				pairs = append(pairs, pair{partition: p, id: id, lastIndex: p.producers[id].lastIndex})
			}
		}
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Compare(a.lastIndex, b.lastIndex) })
	for _, idle := range pairs[:(len(pairs)+3)/4] {
		p := idle.partition
		delete(p.producers, idle.id)
		p.unsavedProducers = append(p.unsavedProducers, idle.id)
		m.producers--
		m.touch(p)
	}
}

// A Writer describes an idempotent producer of a partition.
type Writer struct {
	txn.Producer
	// LastSequence is -1 if it has written nothing in its epoch.
	LastSequence int32
}

// Writers lists the producers that the partition remembers, by id.
func (p *Partition) Writers() (writers []Writer) {
	for _, id := range slices.Sorted(maps.Keys(p.producers)) {
		known := p.producers[id]
		w := Writer{Producer: txn.Producer{ID: id, Epoch: known.epoch}, LastSequence: -1}
		if last := len(known.batches) - 1; last >= 0 {
			w.LastSequence = (known.batches[last].next() - 1) & math.MaxInt32
		}
		writers = append(writers, w)
	}
	return writers
}
