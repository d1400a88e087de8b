package partition

import (
	"encoding/binary"
	"slices"

	"tercet/node/controller"
	"tercet/node/shard"
	"tercet/storage/codec"
	"tercet/storage/index"
	"tercet/transport/failpoint"
)

// The first byte of each key of replicated state, and what the key and its value hold.
const (
	// partition id: start, end, maxTime, written, firstTime, firstPosition, count x (epoch, offset)
	keyPartition byte = 1
	// partition id, producer id: epoch, lastIndex, count x (sequence, count, offset)
	keyProducer byte = 2
	// page number: a page of the schedule of held messages
	keyHeld byte = 3
)

func partitionKey(first byte, id controller.PartitionID) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 25), first), uint64(id))
}

func withNumber(key []byte, number int64) []byte {
	return binary.BigEndian.AppendUint64(key, uint64(number))
}

// Save implements [shard.Machine]. It also indexes the new batches.
func (m *Machine) Save(w shard.StateWriter) {
	for _, id := range m.abandoned {
		deletePrefix(w.Batch, runsPrefix(id))
	}
	for _, p := range m.unsaved {
		p.unsaved = false
		if p.dropped {
			w.Delete(partitionKey(keyPartition, p.id))
			deletePrefix(w.Batch, slices.Concat(w.Prefix, partitionKey(keyProducer, p.id)))
			deletePrefix(w.Batch, runsPrefix(p.id))
			continue
		}
		w.Set(partitionKey(keyPartition, p.id), p.encode())
		p.saveProducers(w)
		w.AfterCommit(p.saveIndex(w.Batch))
	}
	m.abandoned, m.unsaved = nil, nil
	m.held.Save(func(number int64, page []byte) {
		if key := withNumber([]byte{keyHeld}, number); page != nil && !failpoint.Bug("forget-held-messages") {
			w.Set(key, page)
		} else {
			w.Delete(key)
		}
	})
}

func deletePrefix(changes *index.Batch, prefix []byte) {
	changes.DeleteRange(prefix, index.PrefixEnd(prefix))
}

func (p *Partition) saveProducers(w shard.StateWriter) {
	for _, id := range p.unsavedProducers {
		key := withNumber(partitionKey(keyProducer, p.id), id)
		if known := p.producers[id]; known != nil && !failpoint.Bug("forget-producer-state") {
			known.unsaved = false
			w.Set(key, known.encode())
		} else {
			w.Delete(key)
		}
	}
	p.unsavedProducers = nil
}

func (p *Partition) encode() []byte {
	var w codec.Writer
	w.Byte(formatVersion)
	w.Int(p.start)
	w.Int(p.end)
	w.Int(p.maxTime)
	w.Int(p.written)
	w.Int(p.firstTime)
	w.Int(p.firstPosition)
	w.Count(len(p.epochs))
	for _, start := range p.epochs {
		w.Int(int64(start.epoch))
		w.Int(start.offset)
	}
	return w.Buf
}

func decodePartition(id controller.PartitionID, value []byte) (*Partition, error) {
	r := codec.NewReader(value)
	r.Version(formatVersion)
	p := &Partition{
		id: id, start: r.Int(), end: r.Int(), maxTime: r.Int(), written: r.Int(), firstTime: r.Int(), firstPosition: r.Int(),
	}
	for range r.Count() {
		p.epochs = append(p.epochs, epochStart{epoch: int32(r.Int()), offset: r.Int()})
	}
	p.indexed = Span{From: p.start, To: p.end}
	return p, r.Finish()
}

func (known *producer) encode() []byte {
	var w codec.Writer
	w.Byte(formatVersion)
	w.Int(int64(known.epoch))
	w.Uint(known.lastIndex)
	w.Count(len(known.batches))
	for _, sent := range known.batches {
		w.Int(int64(sent.sequence))
		w.Int(int64(sent.count))
		w.Int(sent.offset)
	}
	return w.Buf
}

// Restore implements [shard.Machine].
func (m *Machine) Restore(key, value []byte) error {
	if len(key) < 9 {
		return codec.ErrMalformed
	}
	id := controller.PartitionID(binary.BigEndian.Uint64(key[1:]))
	r := codec.NewReader(value)
	r.Version(formatVersion)
	switch p := m.partitions[id]; {
	case key[0] == keyPartition && len(key) == 9:
		p, err := decodePartition(id, value)
		if m.partitions[id] = p; IsHolding(id) {
			m.holding = p
		}
		return err
	case key[0] == keyHeld && len(key) == 9 && m.holding != nil:
		return m.held.Restore(int64(id), value, m.holding.end)
	case key[0] == keyProducer && len(key) == 17 && p != nil:
		known := &producer{epoch: int16(r.Int()), lastIndex: r.Uint()}
		for range r.Count() {
			known.batches = append(known.batches, sentBatch{sequence: int32(r.Int()), count: int32(r.Int()), offset: r.Int()})
		}
		if len(known.batches) == 0 {
			return codec.ErrMalformed
		}
		m.addProducer(p, int64(binary.BigEndian.Uint64(key[9:])), known)
	default:
		return codec.ErrMalformed
	}
	return r.Finish()
}
